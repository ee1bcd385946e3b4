"""The 2019 paper's sinC function: Table 3 and Figure 9."""

import numpy as np

import jaxsparse as js
from experiments.papers.report import SPREAD, Report, number, spread
from experiments.papers.scale import Scale
from experiments.papers.seeds import by_seed, link_counts, mse, precision, sweep
from jaxsparse.datasets import sinc
from jaxsparse.plots.canvas import BLUE, GREY, new_figure
from jaxsparse.run.results import Sweep

PAPER_METHODS = (
    ("sparse optimisation", "", 0.0662, 0.0139),
    ("BP", "", 0.0582, 0.0757),
    ("WDBP", "", 0.0347, 0.0464),
    ("SGLBP", "", 0.0191, 0.0280),
    ("S-LINN", "", 0.0137, 0.0141),
    ("sS-LINN", "about 12", 0.0102, 0.0113),
)


def clean(X: np.ndarray) -> np.ndarray:
    return np.asarray(np.sinc(X[..., 0] / np.pi))


def draw(found: dict[str, Sweep], report: Report) -> None:
    X = np.linspace(-10, 10, 400)[:, None]
    figure = new_figure(11, 4.2)
    panels = figure.subplots(2, len(found), sharex=True, sharey="row", squeeze=False, height_ratios=[3, 2]).T
    for (curves, errors), (name, runs) in zip(panels, found.items(), strict=True):
        predicted = np.column_stack([runs[seed].model(X) for seed in range(len(runs))])
        curves.plot(X, clean(X), color=GREY, linewidth=4, alpha=0.5)
        curves.plot(X, predicted, color=BLUE, linewidth=0.5, alpha=0.4)
        errors.plot(X, predicted - clean(X)[:, None], color=BLUE, linewidth=0.5, alpha=0.4)
        curves.set_title(name)
        errors.set_xlabel("x")
    panels[0, 0].set_ylabel("sin(x)/x, and each seed")
    panels[0, 1].set_ylabel("error")
    report.figure("slinn-figure-9", figure)


def remake(scale: Scale, report: Report) -> None:
    # The paper does not give its dense network's size. Six units have the nearest count from above.
    solvers = {
        "as printed": js.SelfOrganisingDevelopment((30,), scale.epochs),
        "dense S-LINN, 6 units": js.SelfOrganisingDevelopment.dense((6,), epochs=scale.epochs),
        "default": js.Development(12),
    }
    lines = [[f"*{name} (quoted)*", size, *map(number, errors)] for name, size, *errors in PAPER_METHODS]
    lines = [[name, size, train, "", test] for name, size, train, test in lines]
    found = {}
    for name, solver in scale.methods(solvers, when_quick=("as printed",)).items():
        found[name] = runs = sweep(solver, sinc, scale.seeds)
        with precision(solver):
            (X, y), test_rows = by_seed(sinc, scale.seeds), by_seed(sinc, scale.seeds, test=True)
        train = [number(np.sqrt(mse(runs, X, target)).mean()) for target in (y, clean(X))]
        lines.append([name, link_counts(runs), *train, *spread(np.sqrt(mse(runs, *test_rows)))])
    header = ["method", "links", "mean training RMSE", "against clean values", f"test RMSE: {SPREAD[0]}"]
    report.table("slinn table 3", [*header, *SPREAD[1:]], lines)
    draw(found, report)
