"""What a table model makes of each column, and how well its predictions come true."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jaxsparse.io.fitted import model_of
from jaxsparse.io.stored.estimators import task_of
from jaxsparse.plots.canvas import BLUE, COLOURS, GREY, canvas, label, new_figure

_ACROSS, _MOST_LEVELS, _BARS = 4, 30, 24
_Z = 1.96


def _task(fitted: Any) -> str:
    model_of(fitted)
    if (task := task_of(fitted)) in (None, "identification"):
        raise TypeError(f"this plot needs an estimator of a table, not a {type(fitted).__name__}")
    return str(task)


def effects(fitted: Any, columns: Any = None, *, top: int = 12, refits: int | None = None) -> Figure:
    """A panel for each kept column: its effect on the score, in a 95% band, over where the training rows lie.

    An effect is measured from the column's median or reference level. A network has its other columns there.

    Args:
        fitted: a linear or network estimator.
        columns: the names of those to draw; by default the `top` with the largest effects.
        top: how many are drawn by default.
        refits: as for `summary`, whose bootstrap refits give the bands. With 0 none is made.
    """
    from jaxsparse.estimators.summary import effects_in, output_names

    task, found = _task(fitted), {each.name: each for each in effects_in(fitted, refits)}
    names = list(found)[:top] if columns is None else [str(name) for name in np.atleast_1d(columns)]
    if absent := [name for name in names if name not in found]:
        raise ValueError(f"the model does not use {absent[0]!r}; it uses {list(found)[:20]}")
    if not names:
        raise ValueError("the model uses no column, so it has no effect to draw")
    across, down = min(len(names), _ACROSS), -(-len(names) // _ACROSS)
    figure = new_figure(0.8 + 3 * across, 3 * down)
    panels = figure.subplots(down, across, squeeze=False).ravel()
    outputs = output_names(fitted, found[names[0]].effect.shape[1])
    for name, ax in zip(names, panels, strict=False):
        texts = fitted.coding_.levels[found[name].profile.column] if fitted.coding_ else None
        _draw_effect(canvas(ax)[1], found[name], texts, outputs)
    for ax in panels[len(names) :]:
        ax.remove()
    ratio = fitted._loss().ratio
    plain = "score" if task == "classification" else label(fitted.target_name_ or "the prediction")
    figure.supylabel(f"log {ratio}" if ratio else f"change in {plain}", fontsize="medium")
    if 1 < len(outputs) <= len(COLOURS):
        lines = panels[0].get_legend_handles_labels()[0]
        figure.legend(
            lines, map(label, outputs), loc="outside upper center", ncols=len(outputs), frameon=False
        )
    return figure


def _draw_effect(ax: Axes, each: Any, texts: Any, outputs: list[Any]) -> None:
    name, (_, places, _, counts, *_), effect, bands = each
    spread = ax.inset_axes((0, 0, 1, 0.15), sharex=ax, zorder=0)
    spread.set_axis_off()
    if texts is None:
        line, apart = np.flatnonzero(~np.isnan(places)), np.flatnonzero(np.isnan(places))
        edges = places[line]
        where = np.where(np.isnan(places), edges[-1] + 0.12 * (np.ptp(edges) or 1), places)
        if len(line) > 3:
            even = np.linspace(edges[0], edges[-1], _BARS + 1)
            below = np.interp(even[1:], edges, np.cumsum(counts[line]))
            spread.stairs(np.diff(below, prepend=0), even, fill=True, color=GREY, alpha=0.4)
        else:
            spread.vlines(edges, 0, counts[line], color=GREY, alpha=0.4, linewidth=8)
        for place in apart:
            ax.annotate(
                "missing",
                (where[place], effect[place].max()),
                (4, 4),
                textcoords="offset points",
                rotation=90,
            )
    else:
        line, apart = np.zeros(0, int), np.sort(np.argsort(-counts, kind="stable")[:_MOST_LEVELS])
        where = np.searchsorted(apart, places)
        spread.bar(where[apart], counts[apart], color=GREY, alpha=0.4)
        ax.set_xticks(
            where[apart], [label(texts[i]) for i in apart], rotation=90 * (len(apart) > 3), fontsize=8
        )
    ax.axhline(0, color=GREY, linewidth=0.8)
    for output in range(len(outputs)):
        colour = COLOURS[output % len(COLOURS)]
        ax.plot(where[line], effect[line, output], color=colour, label="score")
        ax.plot(where[apart], effect[apart, output], "o", color=colour, markersize=4)
        if bands:
            low, high = bands.effect[..., output]
            ax.fill_between(where[line], low[line], high[line], color=colour, alpha=0.2, linewidth=0)
            ax.vlines(where[apart], low[apart], high[apart], color=colour)
    ax.margins(y=0.2)
    ax.set_xlabel(label(name) + (f"\nkept in {bands.kept:.0%} of refits" if bands else ""))


def calibration(
    fitted: Any,
    X: Any,
    y: Any,
    *,
    bins: int = 10,
    time: Any = None,
    exposure: Any = None,
    ax: Axes | None = None,
) -> Figure:
    """What was observed against what was predicted, with 95% intervals. Give rows that it did not train on.

    The rows are put in bins of equal size by their prediction: the second class's probability, or with more
    classes the likeliest one's; the mean; or for survival the chance of an event by `time`.

    Args:
        fitted: a linear or network estimator with one target.
        X: the inputs.
        y: the targets, as `fit` takes them.
        bins: how many points.
        time: for survival; by default the median time of an event in `y`.
        exposure: for the Poisson loss.
        ax: axes to draw on.
    """
    from sklearn.utils import check_consistent_length, column_or_1d

    from jaxsparse.estimators.survival import kaplan_meier, time_and_event

    task, what = _task(fitted), "probability"
    if task == "survival":
        seen = time_and_event(y)
        fitted._loss().check_targets(seen)
        time = np.median(seen[seen[:, 1] > 0, 0]) if time is None else time
        predicted, what = 1 - fitted.predict_survival(X, time)[:, 0], f"chance of an event by {time:g}"
        if np.isnan(predicted).any():
            raise ValueError(f"time {time:g} is past the last that training saw")
    elif task == "classification":
        chances, y = fitted.predict_proba(X), column_or_1d(y)
        if unknown := set(y.tolist()) - set(fitted.classes_.tolist()):
            raise ValueError(f"y holds {unknown.pop()!r}, which is none of the model's classes")
        check_consistent_length(chances, y)
        which = np.ones(len(y), int) if chances.shape[1] == 2 else chances.argmax(1)
        predicted, seen = chances[np.arange(len(y)), which], 1.0 * (y == fitted.classes_[which])
    else:
        predicted, seen, what = (
            column_or_1d(fitted.predict(X, exposure)),
            column_or_1d(y, dtype=float),
            "mean",
        )
    check_consistent_length(predicted, seen)
    # Equal predictions share a bin, or the order of the rows would show.
    which = np.searchsorted(np.sort(predicted), predicted) * bins // len(predicted)
    points = []
    for rows in (which == number for number in np.unique(which)):
        mean, count = (
            kaplan_meier(seen[rows], time) if task == "survival" else (seen[rows].mean(), rows.sum())
        )
        if task == "regression":
            centre, half = mean, _Z * seen[rows].std() / np.sqrt(max(count - 1, 1))
        else:
            # Wilson's interval, which holds near 0 and 1.
            mean, pull = 1 - mean if task == "survival" else mean, _Z**2 / count
            centre, half = (
                (mean + pull / 2) / (1 + pull),
                np.sqrt(pull * mean * (1 - mean) + pull**2 / 4) / (1 + pull),
            )
        points.append((predicted[rows].mean(), mean, centre - half, centre + half))
    expected, observed, low, high = np.transpose(points)
    figure, ax = canvas(ax, 4.6, 4.4)
    ax.axline((expected.mean(), expected.mean()), slope=1, color=GREY, linestyle=":")
    ax.plot(expected, observed, "o-", color=BLUE, markersize=4)
    ax.vlines(expected, low, high, color=BLUE)
    ax.set(xlabel=f"predicted {what}", ylabel="observed")
    return figure
