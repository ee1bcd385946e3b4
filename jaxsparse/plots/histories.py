"""How a run went."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from jaxsparse.core.status import Status
from jaxsparse.plots.canvas import BLUE, COLOURS, GREY, ORANGE, canvas, labels, scale_for
from jaxsparse.run.loop import Run

_MOST_NAMED_GATES = 12
_MEANINGS = {"J": "squared error J", "E": "penalised error E", "r": "penalty r"}


def learning_curve(run: Run, field: str | None = None, *, every: int = 1, ax: Axes | None = None) -> Figure:
    """The loss at each iteration, with the connection count on a second axis.

    Args:
        run: one run, or a stack such as `runs.stacked(budget=3)`. A stack shows the median of its usable
            runs, in a band from the 10th to the 90th percentile.
        field: the part of the history to show; by default the first, which is the solver's loss.
        every: the sweep's `history_every`, if histories were thinned.
        ax: axes to draw on.
    """
    field = field or run.history._fields[0]
    steps, loss = _record(run, field, every)
    if loss.ndim != 2:
        raise ValueError(f"{field!r} is not one number for each iteration")
    figure, ax = canvas(ax)
    _draw_spread(ax, steps, loss, BLUE)
    ax.set(xlabel="iteration", yscale=scale_for(loss))
    ax.set_ylabel(_MEANINGS.get(field, field.replace("_", " ")), color=BLUE)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    ax.grid(alpha=0.25)
    if "connections" in run.history._fields:
        second = ax.twinx()
        _draw_spread(second, *_record(run, "connections", every), ORANGE, step="mid")
        second.set_ylabel("connections", color=ORANGE)
        second.set_ylim(0, 1.05 * second.get_ylim()[1])
        second.yaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
        second.spines["top"].set_visible(False)
    return figure


def gates(run: Run, names: Sequence[str] | None = None, *, every: int = 1, ax: Axes | None = None) -> Figure:
    """The path of each gate of a `DynamicDilution` run, towards 0 or 1.

    Args:
        run: one run.
        names: a name for each input. The threshold's gate, which comes first, needs none.
        every: the sweep's `history_every`, if histories were thinned.
        ax: axes to draw on.
    """
    if np.ndim(run.status):
        raise ValueError("this is a stack of runs; pick one, as with runs[0]")
    steps, (paths,) = _record(run, "s", every)
    count = paths.shape[1]
    titles = ["threshold", *labels(names, count - 1)] if names is not None else labels(None, count, "s")
    # Among many gates, only those that end open are told apart.
    named = np.flatnonzero((paths[-1] > 0.5) | (count <= len(COLOURS)))[:_MOST_NAMED_GATES]
    figure, ax = canvas(ax)
    ax.plot(steps, np.delete(paths, named, axis=1), color=GREY, linewidth=0.7, alpha=0.6)
    lines = []
    for place, gate in enumerate(named):
        lap, colour = divmod(place, len(COLOURS))
        lines += ax.plot(steps, paths[:, gate], "--" if lap else "-", color=COLOURS[colour])
    ax.legend(lines, [titles[gate] for gate in named], frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    ax.set(xlabel="epoch", ylabel="gate")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    ax.grid(alpha=0.25)
    return figure


def _record(run: Run, field: str, every: int) -> tuple[np.ndarray, np.ndarray]:
    """The iterations that were made, and one part of the history as (runs, iterations, …)."""
    if field not in run.history._fields:
        raise ValueError(f"this run's history has no {field!r}; it holds {', '.join(run.history._fields)}")
    values, iterations = np.asarray(getattr(run.history, field), float), np.atleast_1d(run.iterations)
    if np.ndim(run.status):
        usable = np.asarray(Status.usable(run.status))
        if not usable.any():
            raise ValueError("every run failed")
        values, iterations = values[usable], iterations[usable]
    else:
        values = values[None]
    steps = np.arange(1, iterations.max() + 1, every)[: values.shape[1]]
    if not len(steps):
        raise ValueError("this run has no history: it made no step, or its sweep had history_every=0")
    return steps, values[:, : len(steps)]


def _draw_spread(ax: Axes, steps: np.ndarray, values: np.ndarray, colour: str, step: Any = None) -> None:
    ax.plot(steps, np.median(values, axis=0), color=colour, drawstyle=f"steps-{step}" if step else "default")
    if len(values) > 1:
        low, high = np.percentile(values, [10, 90], axis=0)
        ax.fill_between(steps, low, high, color=colour, alpha=0.2, linewidth=0, step=step)
