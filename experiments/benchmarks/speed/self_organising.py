"""The 2019 paper's rule on its plant: `js.sweep` beside dense scalar C.

For one core each: `taskset -c 0 python -m experiments.benchmarks.speed.self_organising`.
"""

import argparse
import ctypes
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

import jaxsparse as js
from jaxsparse.core.scaling import Scaling

UNITS = 50


class Outcome(NamedTuple):
    """The wall time of all seeds, and each seed's test MSE and final link count."""

    seconds: float
    test_mse: np.ndarray
    connections: np.ndarray


def in_c(seeds: int = 50, epochs: int = 3000) -> Outcome:
    """Build the C rule and run the seeds in turn. Building is not timed."""
    X, y, X_test, y_test = (
        np.array(a, np.float32) for a in (*js.datasets.plant(), *js.datasets.plant(test=True))
    )
    scaling = Scaling.learn(X, np.ones_like(y))
    predicted, links = np.empty((seeds, len(y_test)), np.float32), np.empty(seeds, np.intc)
    order = np.empty(len(y), np.intc)
    arguments = (
        scaling.apply(X),
        y,
        len(y),
        scaling.apply(X_test),
        len(y_test),
        seeds,
        epochs,
        order,
        predicted,
        links,
    )
    with tempfile.TemporaryDirectory() as folder:
        source, built = Path(__file__).with_suffix(".c"), Path(folder, "rule.so")
        options = "-O3", "-march=native", "-shared", "-fPIC", f"-DINPUTS={X.shape[1]}", f"-DUNITS={UNITS}"
        subprocess.run(["cc", *options, source, "-o", built, "-lm"], check=True)
        library = ctypes.CDLL(str(built))
    start = time.perf_counter()
    library.sweep(*(a.ctypes if isinstance(a, np.ndarray) else a for a in arguments))
    return Outcome(time.perf_counter() - start, np.square(predicted - y_test).mean(1), links)


def in_jax(seeds: int = 50, epochs: int = 3000) -> Outcome:
    """One `js.sweep`. The first call includes compilation."""
    rows, (X_test, y_test) = js.datasets.plant(), map(np.asarray, js.datasets.plant(test=True))
    start = time.perf_counter()
    runs = js.sweep(js.SelfOrganisingDevelopment((UNITS,), epochs), rows, seeds=seeds, progress=False)
    seconds = time.perf_counter() - start
    predicted = np.array([runs[seed].model(X_test) for seed in range(seeds)])
    return Outcome(seconds, np.square(predicted - y_test).mean(1), runs.stacked().model.connections)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=50)
    parser.add_argument("--epochs", type=int, default=3000)
    options = parser.parse_args()
    for name, run in (("C", in_c), ("js.sweep, cold", in_jax), ("js.sweep, warm", in_jax)):
        seconds, errors, links = run(options.seeds, options.epochs)
        print(
            f"{name:16}{seconds:7.2f} s   median test MSE {np.median(errors):.2e}   links {np.unique(links)}"
        )


if __name__ == "__main__":
    main()
