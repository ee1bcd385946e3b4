"""What a sweep found."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter, StrMethodFormatter

from jaxsparse.core.status import Status
from jaxsparse.models.narx import NARX
from jaxsparse.plots.canvas import BLUE, COLOURS, GREY, canvas, label, labels, scale_for
from jaxsparse.run.results import Sweep


def error_against_budget(result: Any, *, metric: str | None = None, ax: Axes | None = None) -> Figure:
    """The mean error at each budget, in a band of one standard deviation over seeds and folds.

    Args:
        result: a `Sweep` over "budget", or an estimator that chose its budget. Other swept settings get a
            curve each.
        metric: "validation_loss", "validation_error" or "train_loss"; by default the first that there is.
        ax: axes to draw on.
    """
    curve = (
        result.summary() if isinstance(result, Sweep) else pd.DataFrame(getattr(result, "cv_results_", {}))
    )
    if "budget" not in curve:
        raise ValueError("this needs a sweep over 'budget', or an estimator that chose among several budgets")
    known = [name for name in ("validation_loss", "validation_error", "train_loss") if name in curve]
    metric = metric or known[0]
    if metric not in known:
        raise ValueError(f"metric must be one of {known}, not {metric!r}")
    others = [name for name in result.settings[0] if name != "budget"] if isinstance(result, Sweep) else []
    titles = [_title({name: row[name] for name in others}) for row in curve.to_dict("records")]
    figure, ax = canvas(ax)
    for index, (title, part) in enumerate(curve.groupby(np.array(titles), sort=False)):
        _draw_curve(ax, part.sort_values("budget"), metric, title, COLOURS[index % len(COLOURS)])
    if metric == "validation_loss" and "train_loss" in known and not others:
        ordered = curve.sort_values("budget")
        ax.plot(ordered["budget"], ordered["train_loss"], "--", color=GREY, label="train loss")
    if hasattr(result, "budget_"):
        ax.axvline(result.budget_, ymax=0.8, color="black", linestyle=":", label=f"chosen: {result.budget_}")
    if failed := int(np.sum(curve.get("failed", 0))):
        ax.set_title(f"{failed} failed runs are left out", loc="right", fontsize="small")
    ax.set(xlabel="budget", ylabel=metric.replace("_", " "))
    ax.set(xscale=scale_for(curve["budget"]), yscale=scale_for(curve[metric]))
    if ax.get_xscale() == "linear":
        ax.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    ax.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    ax.grid(alpha=0.25)
    ax.legend(frameon=False)
    return figure


def _title(setting: dict[str, Any]) -> str:
    return ", ".join(label(f"{name}={value}") for name, value in setting.items())


def _draw_curve(ax: Axes, curve: pd.DataFrame, metric: str, title: str, colour: str) -> None:
    budget, mean, spread = curve["budget"], curve[metric], curve.get(f"{metric}_std", 0)
    name = title or metric.replace("_", " ") + (" ± 1 std. dev." if np.any(spread) else "")
    ax.plot(budget, mean, "o-", color=colour, markersize=4, label=name)
    # A skewed spread would reach below 0, where no error is and a logarithmic axis cannot follow.
    floor = mean.min() / 3 if scale_for(mean) == "log" else 0
    ax.fill_between(budget, np.maximum(mean - spread, floor), mean + spread, color=colour, alpha=0.2, lw=0)


def selection_frequency(
    runs: Sweep, names: Sequence[str] | None = None, *, top: int = 25, ax: Axes | None = None, **setting: Any
) -> Figure:
    """How often each input was kept: bars for one setting, and a map for several.

    Args:
        runs: a sweep of linear models, networks or NARX models.
        names: a name for each of the models' inputs.
        top: the most inputs to show, the most often kept first.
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
    shares = np.stack([_shares(runs.stacked(**own)) for own in chosen], axis=1)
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


def _shares(run: Any) -> np.ndarray:
    """(inputs,): the share of the usable runs in a stack that kept each; NaN if all failed."""
    model = run.model.network if isinstance(run.model, NARX) else run.model
    used = np.asarray(model.used_inputs)[Status.usable(run.status)]
    return np.asarray(used.mean(0) if len(used) else np.full(used.shape[1], np.nan))
