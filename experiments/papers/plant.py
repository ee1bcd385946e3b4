"""The 2019 paper's plant: Tables 1 and 2, and Figures 4 to 8."""

import functools

import jax
import numpy as np

import jaxsparse as js
from experiments.papers.report import SPREAD, Report, number, spread
from experiments.papers.scale import Scale
from experiments.papers.seeds import link_counts, mse, sweep
from jaxsparse.plots.canvas import BLUE, COLOURS, GREY, ORANGE, new_figure
from jaxsparse.run.results import Sweep
from jaxsparse.solvers.base import Solver
from jaxsparse.solvers.network.course import Course

PRINTED, DENSE, DEFAULT = "as printed", "dense S-LINN, 8 units", "default"
LINKS = 39
NAMES = "y(t)", "y(t−1)", "u(t)"

PAPER_CASES = (
    ("A", "43-50-39", 2.06e-5, 1.96e-5),
    ("B", "43-51-39", 1.05e-5, 4.01e-5),
    ("C", "43-51-38", 4.88e-6, 3.67e-6),
)
PAPER_METHODS = (
    ("standard RBF", "", 0.695),
    ("standard SVR", "", 0.445),
    ("SVR with prior knowledge", "", 0.354),
    ("LCRBF", "", 0.273),
    ("CP-NN", "2 → 9 units", 1.25e-4),
    ("CP-NN", "20 → 10 units", 1.04e-4),
    ("AGPNNC", "2 → 10 units", 1.71e-4),
    ("AGPNNC", "20 → 10 units", 1.23e-4),
    ("S-LINN", "8 units", 3.82e-5),
    ("sS-LINN", "39", 2.01e-5),
)


def solvers(scale: Scale) -> dict[str, Solver]:
    methods = {
        PRINTED: js.SelfOrganisingDevelopment((50,), scale.epochs),
        DENSE: js.SelfOrganisingDevelopment.dense((8,), epochs=scale.epochs),
        DEFAULT: js.Development(LINKS, course=Course(iterations=1) if scale.quick else Course()),
    }
    return scale.methods(methods, when_quick=(PRINTED, DEFAULT))


@functools.cache
def rows(*, test: bool = False, random_input: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """One recording serves all seeds and methods."""
    with jax.enable_x64(True):
        X, y = js.datasets.plant(test=test, random_input=random_input)
    return np.asarray(X), np.asarray(y)


@functools.cache
def trained(scale: Scale, method: str, *, random_input: bool) -> Sweep:
    return sweep(solvers(scale)[method], rows(random_input=random_input), scale.seeds)


def _with_root(error: float) -> tuple[str, str]:
    return number(error), f"{error**0.5:.4f}"


def case_table(runs: Sweep, report: Report) -> None:
    """The paper shows three runs without saying how it chose them. Ours are the first three seeds."""
    train, test = mse(runs, *rows()), mse(runs, *rows(test=True))
    cases = [(f"*paper, case {name}*", links, a, b) for name, links, a, b in PAPER_CASES]
    for seed in range(3):
        counts = runs[seed].history.connections
        cases.append((f"seed {seed}", f"{counts[0]}-{counts.max()}-{counts[-1]}", train[seed], test[seed]))
    header = ["run", "links", "training MSE", "training RMSE", "test MSE", "test RMSE"]
    lines = [[name, links, *_with_root(a), *_with_root(b)] for name, links, a, b in cases]
    report.table("slinn table 1", header, lines)


def draw_cases(runs: Sweep, report: Report) -> None:
    (X, y), time = rows(test=True), np.arange(801, 1001)
    figure = new_figure(11, 6)
    for seed, (outputs, errors, curve) in enumerate(figure.subplots(3, 3, sharex="col", sharey="col")):
        predicted = runs[seed].model(X)
        outputs.plot(time, y, color=GREY, label="plant")
        outputs.plot(time, predicted, ".", color=BLUE, markersize=3, label="network")
        outputs.set_ylabel(f"seed {seed}: y(t+1)")
        errors.plot(time, predicted - y, color=BLUE, linewidth=0.8)
        errors.set_ylabel("test error")
        js.plots.learning_curve(runs[seed], ax=curve)
        curve.set(xlabel="", ylabel="training MSE")
    for ax, label in ((outputs, "t"), (errors, "t"), (curve, "epoch")):
        ax.set_xlabel(label)
    figure.axes[0].legend(frameon=False, ncols=2, loc="lower center", bbox_to_anchor=(0.5, 0.95))
    report.figure("slinn-figures-5-7", figure)


def draw_early_epochs(runs: Sweep, report: Report) -> None:
    history = jax.tree.map(lambda leaf: leaf[:, :200], runs.stacked().history)
    epochs = 1 + np.arange(history.loss.shape[1])
    figure = new_figure(7.5, 3.4)
    ax = figure.subplots()
    band = np.percentile(history.loss, [10, 90], axis=0)
    ax.fill_between(epochs, *band, color=GREY, alpha=0.3, linewidth=0, label="all seeds, 10% to 90%")
    for seed, colour in enumerate((BLUE, COLOURS[2], COLOURS[3])):
        ax.plot(epochs, history.loss[seed], color=colour, linewidth=1, label=f"seed {seed}")
    ax.set(xlabel="epoch", ylabel="training MSE", yscale="log")
    ax.legend(frameon=False, ncols=4, loc="lower center", bbox_to_anchor=(0.5, 1))
    links = ax.twinx()
    links.plot(epochs, history.connections[0], color=ORANGE, drawstyle="steps-mid")
    links.set_ylim(0, 55)
    links.set_ylabel("connections", color=ORANGE)
    report.figure("slinn-figure-8", figure)


def remake(scale: Scale, report: Report) -> None:
    found = {method: trained(scale, method, random_input=False) for method in solvers(scale)}
    case_table(found[PRINTED], report)
    quoted = [[f"*{name} (quoted)*", size, number(error)] for name, size, error in PAPER_METHODS]
    ours = [[name, link_counts(runs), *spread(mse(runs, *rows(test=True)))] for name, runs in found.items()]
    report.table("slinn table 2", ["method", "links", f"test MSE: {SPREAD[0]}", *SPREAD[1:]], quoted + ours)
    report.figure("slinn-figure-4", js.plots.network(found[PRINTED][0].model, NAMES))
    draw_cases(found[PRINTED], report)
    draw_early_epochs(found[PRINTED], report)
