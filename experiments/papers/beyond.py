"""What the 2019 paper did not try: the plant under random input, and an ablation at equal link count."""

import dataclasses
from typing import Any

import numpy as np
from scipy import stats

import jaxsparse as js
from experiments.papers import plant
from experiments.papers.plant import DEFAULT, LINKS, PRINTED
from experiments.papers.report import SPREAD, Report, number, spread
from experiments.papers.scale import Scale
from experiments.papers.seeds import link_counts, mse, sweep, usable_seeds
from jaxsparse.models.lags import Lags
from jaxsparse.models.narx import DivergenceError
from jaxsparse.plots.canvas import BLUE, GREY, ORANGE, new_figure
from jaxsparse.run.results import Sweep

LAGS = Lags.of(2, 1, n_outputs=1, n_inputs=1)

# Settings of the printed rule, and of the default where it has the part. All end on 39 links.
# The default's units start with all three inputs, so here it has nothing to rewire.
ABLATIONS: dict[str, tuple[dict[str, Any], dict[str, Any] | None]] = {
    "no lateral inhibition": ({"inhibition": False}, {"inhibition": False}),
    "no span links": ({"span": False, "density": 43 / 200}, {"span": False}),
    "regular start (p = 0)": ({"rewiring": 0.0}, None),
    "random start (p = 1)": ({"rewiring": 1.0}, None),
    "units ranked at random": ({"by_contribution": False}, None),
    "no growth or pruning": ({"density": LINKS / 203, "peak": 1.0, "final": 1.0}, None),
}


def free_runs(runs: Sweep) -> np.ndarray:
    """(seeds, steps): each network fed its own outputs under the random test input; infinite if it fails."""
    X, y = plant.rows(test=True, random_input=True)
    u, start = np.pad(X[:, 2], 1), X[0, 1::-1]
    simulated = np.full((len(runs), len(y)), np.inf)
    for seed in usable_seeds(runs):
        try:
            simulated[seed] = js.NARX(runs[seed].model, LAGS).simulate(u, start)[2:]
        except DivergenceError:
            continue
    return simulated


def random_input(scale: Scale, report: Report) -> None:
    X, y = plant.rows(test=True, random_input=True)
    figure = new_figure(11, 3.2)
    states, signals = figure.subplots(1, 2, width_ratios=[1, 2.6])
    signals.plot(y[:80], color=GREY, linewidth=4, alpha=0.6, label="plant")
    lines = []
    for is_random, name, colour in ((True, "random", BLUE), (False, "sine", ORANGE)):
        states.plot(*plant.rows(random_input=is_random)[0].T[:2], ".", color=colour, markersize=3)
        for method in plant.solvers(scale):
            runs = plant.trained(scale, method, random_input=is_random)
            simulated = free_runs(runs)
            lines.append(
                [name, method, *spread(mse(runs, X, y))[:3], *spread(np.square(simulated - y).mean(1))]
            )
            if method == PRINTED:
                signals.plot(simulated[0, :80], color=colour, linewidth=1, label=f"trained on {name} input")
    header = [
        "trained on",
        "method",
        f"one step: {SPREAD[0]}",
        *SPREAD[1:3],
        f"free run: {SPREAD[0]}",
        *SPREAD[1:],
    ]
    report.table("random input", header, lines)
    states.set(xlabel="y(t)", ylabel="y(t−1)", title="training rows")
    signals.set(xlabel="step", ylabel="y")
    signals.legend(frameon=False, ncols=3, loc="lower center", bbox_to_anchor=(0.5, 1))
    report.figure("random-input", figure)


def ratio(errors: np.ndarray, full: np.ndarray) -> str:
    """The ratio of two medians, with its 95% bootstrap interval over seeds."""

    def of_medians(a: np.ndarray, b: np.ndarray, axis: int = -1) -> Any:
        return np.median(a, axis) / np.median(b, axis)

    rng = np.random.default_rng(0)
    low, high = stats.bootstrap((errors, full), of_medians, method="percentile", rng=rng).confidence_interval
    failed = f", {np.isinf(errors).sum()} failed" if np.isinf(errors).any() else ""
    return f"×{of_medians(errors, full):.2f} ({low:.2f} to {high:.2f}){failed}"


def ablation(scale: Scale, report: Report) -> None:
    lines = {name: [name] for name in ("complete: median test MSE", *ABLATIONS)}
    columns = (PRINTED, False), (PRINTED, True), (DEFAULT, True)
    for method, is_random in columns:
        test = plant.rows(test=True, random_input=is_random)
        full = mse(plant.trained(scale, method, random_input=is_random), *test)
        lines["complete: median test MSE"].append(number(float(np.median(full))))
        complete = plant.solvers(scale)[method]
        for name, (printed, default) in ABLATIONS.items():
            settings = printed if method == PRINTED else default
            solver = dataclasses.replace(complete, **(settings or {}))  # type: ignore[type-var]
            compiles_anew = not {"inhibition", "span"}.isdisjoint(settings or {})
            if settings is None or (scale.quick and compiles_anew):
                lines[name].append("")
                continue
            runs = sweep(solver, plant.rows(random_input=is_random), scale.seeds)
            if link_counts(runs) != str(LINKS):
                raise RuntimeError(f"{method}, {name}: ended on {link_counts(runs)} links, not {LINKS}")
            lines[name].append(ratio(mse(runs, *test), full))
    header = [f"{method}, {'random' if is_random else 'sine'} input" for method, is_random in columns]
    report.table("ablation", ["change", *header], lines.values())


def remake(scale: Scale, report: Report) -> None:
    random_input(scale, report)
    ablation(scale, report)
