"""The default fit on simulated plants, beside a long ARX and a fit that is told the true orders.

    python -m experiments.benchmarks.identification.simulated [--draws 0 1 2] [--seeds 5] [--kinds ...]

A figure is 100·(1 − RMSE / standard deviation) of a free run on a new open-loop record without noise.
"""

import argparse
import time
from typing import Any

import numpy as np
from scipy.optimize import least_squares
from scipy.signal import lfilter

import jaxsparse as js
from experiments.benchmarks.identification import peers
from experiments.benchmarks.identification.cases import Case, Recording, Signal, free_run_rmse
from experiments.benchmarks.identification.plants import KINDS, Plant, draw

LONG = Case("", 0, range(1, 51), range(1, 51), 100)


def fit_percent(model: Any, max_lag: int, test: Recording) -> float:
    rmse = free_run_rmse(model, LONG, test, max_lag)
    return float(np.mean(100 * (1 - rmse / test.y[LONG.warm_up :].std(0))))


def told_the_orders(plant: Plant, train: Recording, test: Recording) -> float:
    """A Box-Jenkins fit that knows each order and delay, and that the plant starts at rest.

    It starts at the true parameters, so it has no local minimum to fear.
    """
    fits = []
    for row, y, y_test in zip(plant.linear, train.y.T, test.y.T, strict=True):
        truth = np.concatenate([np.r_[g.b, g.a] for g in row] + [[0, -plant.colour]])
        is_free = (
            np.concatenate([np.r_[g.b != 0, np.arange(len(g.a)) > 0] for g in row] + [[1, plant.colour]]) != 0
        )
        ends = np.cumsum([len(part) for g in row for part in g])

        def model(free: Signal, u: Signal, known: Any = (truth, is_free, ends)) -> tuple[Signal, float]:
            values = known[0].copy()
            values[known[1]] = free
            *parts, (offset, pole) = np.split(values, known[2])
            return offset + sum(map(lfilter, parts[::2], parts[1::2], u.T)), pole

        def residuals(free: Signal, y: Signal = y, model: Any = model) -> Signal:
            simulated, pole = model(free, train.u)
            return np.clip(np.nan_to_num(lfilter([1, pole], 1, y - simulated)), -1e6, 1e6)

        found = least_squares(residuals, truth[is_free], method="lm", x_scale="jac", diff_step=1e-10).x
        error = (model(found, test.u)[0] - y_test)[LONG.warm_up :]
        fits.append(100 * (1 - np.sqrt(np.mean(error**2)) / y_test[LONG.warm_up :].std()))
    return float(np.mean(fits))


def problem(kind: str, number: int) -> tuple[Plant, Recording, Recording]:
    random = np.random.default_rng([KINDS.index(kind), number])
    plant = draw(kind, random)
    return plant, plant.record(random), plant.record(random, clean=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--draws", type=int, nargs="+", default=[100, 101], help="0 to 9 served tuning")
    parser.add_argument("--seeds", type=int, default=5, help="values of random_state; the worst is shown")
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS)
    given = parser.parse_args()
    print(f"| plant | SparseNARX | long ARX | true orders | links | CPU s |\n|{'---|' * 6}")
    for kind in given.kinds:
        rows = []
        for number in given.draws:
            plant, train, test = problem(kind, number)
            runs = []
            for seed in range(given.seeds):
                start = time.process_time()
                ours = js.SparseNARX(random_state=seed).fit(*train)
                runs.append(
                    (fit_percent(ours, ours.max_lag_, test), ours.budget_, time.process_time() - start)
                )
            arx = fit_percent(peers.ARX(LONG, train), LONG.max_lag, test)
            told = told_the_orders(plant, train, test) if plant.linear else np.nan
            rows.append((min(runs)[0], arx, told, min(runs)[1], np.median(runs, axis=0)[2]))
        columns = zip(np.transpose(rows), (1, 1, 1, 0, 1), strict=True)
        cells = [", ".join(f"{value:.{digits}f}" for value in own) for own, digits in columns]
        print("|", " | ".join([kind, *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
