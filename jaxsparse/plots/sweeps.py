"""What a sweep found."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter, StrMethodFormatter

from jaxsparse.core.status import Status
from jaxsparse.models.narx import NARX
from jaxsparse.models.pruned import Pruned
from jaxsparse.plots.canvas import BLUE, COLOURS, GREY, canvas, label, labels, scale_for
from jaxsparse.run.results import Sweep

_USUAL_METRICS = ("validation_loss", "test_loss", "train_loss")


def error_against(result: Any, setting: str, *, metric: str | None = None, ax: Axes | None = None) -> Figure:
    """The mean error at each value of a swept setting, in a band of one standard deviation over runs.

    Args:
        result: a `Sweep`, or an estimator that chose its budget. Other swept settings get a curve each.
        setting: a name in the sweep's `over`.
        metric: a loss, error or metric of the summary, such as "test_loss"; by default the first there is of
            "validation_loss", "test_loss" and "train_loss".
        ax: axes to draw on.
    """
    is_sweep = isinstance(result, Sweep)
    curve = result.summary() if is_sweep else pd.DataFrame(getattr(result, "cv_results_", {}))
    swept = list(result.settings[0]) if is_sweep else ["budget"]
    if setting not in swept or setting not in curve:
        raise ValueError(
            f"this needs a sweep over {setting!r}, or an estimator that chose among several budgets"
        )
    known = [name for name in curve if f"{name}_std" in curve or name in _USUAL_METRICS]
    metric = metric or next(name for name in _USUAL_METRICS if name in known)
    if metric not in known:
        raise ValueError(f"metric must be one of {known}, not {metric!r}")
    others = [name for name in swept if name != setting and curve[name].map(str).nunique() > 1]
    titles = [_title({name: row[name] for name in others}) for row in curve.to_dict("records")]
    figure, ax = canvas(ax)
    curve = curve.assign(place=_places(ax, curve[setting]), title=titles)
    for index, (title, part) in enumerate(curve.groupby("title", sort=False)):
        _draw_curve(ax, part.sort_values("place"), metric, str(title), COLOURS[index % len(COLOURS)])
    if metric in _USUAL_METRICS[:2] and "train_loss" in known and not others:
        ordered = curve.sort_values("place")
        ax.plot(ordered["place"], ordered["train_loss"], "--", color=GREY, label="train loss")
    if hasattr(result, "budget_"):
        ax.axvline(result.budget_, ymax=0.8, color="black", linestyle=":", label=f"chosen: {result.budget_}")
    if failed := int(np.sum(curve.get("failed", 0))):
        ax.set_title(f"{failed} failed runs are left out", loc="right", fontsize="small")
    ax.set(xlabel=label(setting), ylabel=label(metric.replace("_", " ")), yscale=scale_for(curve[metric]))
    ax.grid(alpha=0.25)
    ax.legend(frameon=False)
    return figure


def error_against_budget(result: Any, *, metric: str | None = None, ax: Axes | None = None) -> Figure:
    """`error_against(result, "budget")`."""
    return error_against(result, "budget", metric=metric, ax=ax)


def _places(ax: Axes, values: pd.Series) -> np.ndarray:
    """Where each value lies on the horizontal axis, which is set up for them."""
    if values.dtype.kind not in "iuf" or values.isna().any():
        places, texts = pd.factorize(values.map(str))
        ax.set_xticks(range(len(texts)), list(map(label, texts)))
        return np.asarray(places)
    ax.set_xscale(scale_for(values))
    if ax.get_xscale() == "linear":
        ax.xaxis.set_major_locator(MaxNLocator(integer=values.dtype.kind != "f", steps=[1, 2, 5, 10]))
    ax.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    return np.asarray(values)


def _title(setting: dict[str, Any]) -> str:
    return ", ".join(label(f"{name}={value}") for name, value in setting.items())


def _draw_curve(ax: Axes, curve: pd.DataFrame, metric: str, title: str, colour: str) -> None:
    place, mean, spread = curve["place"], curve[metric], curve.get(f"{metric}_std", 0)
    name = title or label(metric.replace("_", " ")) + (" ± 1 std. dev." if np.any(spread) else "")
    ax.plot(place, mean, "o-", color=colour, markersize=4, label=name)
    # A skewed spread would reach below 0, where no error is and a logarithmic axis cannot follow.
    floor = mean.min() / 3 if scale_for(mean) == "log" else 0 if mean.min() >= 0 else -np.inf
    ax.fill_between(place, np.maximum(mean - spread, floor), mean + spread, color=colour, alpha=0.2, lw=0)


def selection_frequency(
    runs: Sweep,
    names: Sequence[str] | None = None,
    *,
    top: int = 25,
    leaf: str | None = None,
    ax: Axes | None = None,
    **setting: Any,
) -> Figure:
    """How often each input was kept: bars for one setting, and a map for several.

    Args:
        runs: a sweep.
        names: a name for each of the models' inputs.
        top: the most inputs to show, the most often kept first.
        leaf: for `Pruning`, the path of the leaf whose first axis is over the inputs; by default the first
            that is pruned.
        ax: axes to draw on.
        **setting: swept values, such as `budget=3`, to count only their runs.
    """
    chosen = [
        own
        for own in runs.settings
        if all(name in own and np.array_equal(own[name], value) for name, value in setting.items())
    ]
    if not chosen:
        raise ValueError(f"no run has {setting}; the sweep was over {list(runs.settings[0])}")
    shares = np.stack([_shares(runs.stacked(**own), leaf) for own in chosen], axis=1)
    kept = np.nansum(shares, 1)
    order = np.argsort(-kept, kind="stable")[: min(top, max(np.count_nonzero(kept), 1))]
    figure, ax = canvas(ax, height=1.3 + 0.22 * max(len(order), 5))
    what, percent = "share of runs that kept the input", PercentFormatter(1)
    if len(chosen) == 1:
        ax.barh(range(len(order)), shares[order, 0], color=BLUE)
        ax.set(xlim=(0, 1), ylim=(len(order) - 0.4, -0.6), xlabel=what)
        ax.xaxis.set_major_formatter(percent)
    else:
        image = ax.imshow(shares[order], cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="none")
        figure.colorbar(image, ax=ax, label=what, format=percent)
        swept, ticks = [name for name in chosen[0] if name not in setting], range(len(chosen))
        ticks = ticks[:: -(-len(chosen) // 12)]
        ax.set_xticks(ticks, ["\n".join(label(chosen[tick][name]) for name in swept) for tick in ticks])
        ax.set_xlabel(", ".join(swept))
    ax.set_yticks(range(len(order)), np.array(labels(names, len(shares)))[order])
    if len(order) < np.count_nonzero(kept):
        ax.set_title(f"{len(order)} of the {np.count_nonzero(kept)} ever kept", loc="right", fontsize="small")
    return figure


def _shares(run: Any, leaf: str | None) -> np.ndarray:
    """(inputs,): the share of the usable runs in a stack that kept each; NaN if all failed."""
    model = run.model.network if isinstance(run.model, NARX) else run.model
    used = _used_rows(model, leaf) if isinstance(model, Pruned) else getattr(model, "used_inputs", model.mask)
    used = np.asarray(used)[Status.usable(run.status)]
    return np.asarray(used.mean(0) if len(used) else np.full(used.shape[1], np.nan))


def _used_rows(models: Pruned, leaf: str | None) -> Any:
    """(runs, rows): whether each row of a pruned leaf keeps a weight."""
    places = dict(models.selected)
    if leaf is not None and leaf not in places:
        raise ValueError(f"leaf must be one of {list(places)}, not {leaf!r}")
    mask = jax.tree.leaves(models.mask)[models.selected[0][1] if leaf is None else places[leaf]]
    return mask.reshape(*mask.shape[:2], -1).any(-1)
