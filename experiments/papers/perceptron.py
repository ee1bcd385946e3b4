"""The perceptron paper: experiments 1 to 3, Tables 1 and 2, Figures 1 and 2."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

import jaxsparse as js
from experiments.papers.report import Report, percent
from experiments.papers.scale import Scale
from experiments.papers.seeds import by_seed
from jaxsparse.datasets import plane, random_coefficients, random_plane
from jaxsparse.plots.canvas import BLUE, COLOURS, ORANGE, new_figure
from jaxsparse.run.loop import Run
from jaxsparse.solvers.base import Solver

PRINTED, NEW_WEIGHTS, STATIC, DEFAULT = (
    "as printed",
    "with `new_weights`",
    "static, smallest deleted",
    "default",
)
ACCURACY = "test accuracy: mean", "median", "10th to 90th percentile"
_FIGURE_SEEDS = 50
_remembered = functools.cache(by_seed)

second_plane = functools.partial(plane, rows=100, coefficients=(0.0, 1.0, 0.0, 0.0))


class Trials(NamedTuple):
    """By seed: the run, its test accuracy (0 if it failed), and whether it kept each of w₀…w₃."""

    runs: Run
    accuracy: np.ndarray
    kept: np.ndarray

    def ended_on(self, kept: Any) -> np.ndarray:
        return np.asarray((self.kept == kept).all(1))


def solvers(budget: int) -> dict[str, Solver]:
    """The default keeps its intercept for free, so it gets one input fewer than the paper's P."""
    return {
        PRINTED: js.DynamicDilution(budget),
        NEW_WEIGHTS: js.DynamicDilution(budget, new_weights=True),
        STATIC: js.StaticDilution(budget),
        DEFAULT: js.AnnealedDilution(max(budget - 1, 1)),
    }


def trials(solver: Solver, make_data: Callable[..., Any], seeds: int) -> Trials:
    runs = js.sweep(solver, make_data, seeds=seeds).stacked()
    X, y = _remembered(make_data, seeds, test=True)
    usable = js.Status.usable(runs.status)
    scores = np.einsum("sri,si->sr", X, runs.model.coef) + runs.model.intercept[:, None]
    free_intercept = isinstance(solver, js.AnnealedDilution)
    kept = np.insert(runs.model.mask, 0, True, axis=1) if free_intercept else runs.state.mask
    return Trials(runs, ((scores > 0) == (y > 0)).mean(1) * usable, kept & usable[:, None])


def accuracies(found: Trials) -> list[str]:
    low, high = np.percentile(found.accuracy, [10, 90], method="nearest")
    return [percent(found.accuracy), f"{np.median(found.accuracy):.0%}", f"{low:.0%} to {high:.0%}"]


def first_experiment(scale: Scale, report: Report) -> None:
    seeds = scale.perceptron_seeds
    found = {name: trials(solver, plane, seeds) for name, solver in solvers(3).items()}
    rows = [["*paper (one run)*", "yes", "", "98%"]]
    for name, one in found.items():
        right, threshold = (percent(one.ended_on(kept)) for kept in ([1, 1, 0, 1], [0, 1, 1, 1]))
        rows.append([name, right, threshold, *accuracies(one), percent(one.accuracy > 0.97)])
    header = ["method", "deletes w₂ (right)", "deletes w₀", *ACCURACY, "runs at 98% or more"]
    report.table("perceptron experiment 1", header, rows)

    rows = [
        [f"w{'₀₁₂₃'[index]}", f"{quoted}%", *accuracies(trials(js.StaticDilution(3, index), plane, seeds))]
        for index, quoted in enumerate((85, 78, 92, 61))
    ]
    report.table("perceptron table 1", ["deleted", "*paper (one run)*", *ACCURACY], rows)
    dynamic = {name.replace("`", ""): found[name].runs for name in (PRINTED, NEW_WEIGHTS)}
    draw_errors(dynamic, report)
    draw_gates(dynamic, report)


def draw_errors(dynamic: dict[str, Run], report: Report) -> None:
    figure = new_figure(9, 3)
    for ax, (name, runs) in zip(figure.subplots(1, 2, sharey=True), dynamic.items(), strict=True):
        for label, colour, errors in (("E", ORANGE, runs.history.E), ("J", BLUE, runs.history.J)):
            low, median, high = np.percentile(errors, [10, 50, 90], axis=0)
            epochs = 1 + np.arange(len(median))
            ax.plot(epochs, median, color=colour, label=label)
            ax.fill_between(epochs, low, high, color=colour, alpha=0.2, linewidth=0)
        ax.set(title=name, xlabel="epoch", yscale="log")
        ax.legend(frameon=False)
    report.figure("perceptron-figure-1", figure)


def draw_gates(dynamic: dict[str, Run], report: Report) -> None:
    figure = new_figure(11, 3)
    first, *others = figure.subplots(1, 3, sharex=True, sharey=True)
    js.plots.gates(jax.tree.map(lambda leaf: leaf[0], dynamic[PRINTED]), ax=first)
    first.set_title(f"{PRINTED}, seed 0")
    for ax, (name, runs) in zip(others, dynamic.items(), strict=True):
        paths = runs.history.s[:_FIGURE_SEEDS]
        for gate, colour in ((1, ORANGE), (2, COLOURS[2])):
            ax.plot(
                1 + np.arange(paths.shape[1]), paths[:, :, gate].T, color=colour, alpha=0.4, linewidth=0.8
            )
        ax.set(title=f"{name}, {len(paths)} seeds", xlabel="epoch")
    first.set_xlim(0, 80)
    report.figure("perceptron-figure-2", figure)


def second_experiment(scale: Scale, report: Report) -> None:
    seeds = scale.perceptron_seeds
    rows: list[list[object]] = []
    for budget, deleted in ((3, "2"), (2, "2, 3"), (1, "0, 2, 3")):
        rows.append([budget, "*paper (one run)*", "yes", deleted, "100%"])
        for name, solver in scale.methods(solvers(budget), when_quick=(PRINTED,)).items():
            if name == DEFAULT and budget == 1:
                continue
            one = trials(solver, second_plane, seeds)
            patterns, counts = np.unique(one.kept, axis=0, return_counts=True)
            usual = ", ".join(map(str, np.flatnonzero(~patterns[counts.argmax()])))
            usual += f" ({counts.max() / seeds:.0%})"
            rows.append([budget, name, percent(one.kept[:, 1]), usual, *accuracies(one)])
    report.table("perceptron table 2", ["P", "method", "keeps w₁", "most often deleted", *ACCURACY], rows)


def third_experiment(scale: Scale, report: Report) -> None:
    seeds = scale.perceptron_seeds
    a, (_, labels) = by_seed(random_coefficients, seeds), by_seed(random_plane, seeds)
    two_classes = np.ptp(labels, axis=1) > 0
    clear = two_classes & (a[:, 0] != 0) & ((a == 0) | (np.abs(a) > 1)).all(1)
    subsets = {"all planes": np.full(seeds, True), "two classes": two_classes, "clear planes": clear}
    rows = [["*paper (100 planes)*", "100%"]]
    for name, solver in scale.methods(solvers(3), when_quick=(PRINTED,)).items():
        one = trials(solver, random_plane, seeds)
        right = [percent(one.ended_on(a != 0)[subset]) for subset in subsets.values()]
        rows.append([name, *right, percent(one.accuracy[two_classes])])
    header = [f"right weight deleted: {name} ({subset.sum()})" for name, subset in subsets.items()]
    header[1:] = [title.partition(": ")[2] for title in header[1:]]
    report.table("perceptron experiment 3", ["method", *header, "mean test accuracy, two classes"], rows)


def remake(scale: Scale, report: Report) -> None:
    for experiment in (first_experiment, second_experiment, third_experiment):
        experiment(scale, report)
