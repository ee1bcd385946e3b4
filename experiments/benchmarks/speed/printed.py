"""Sweeps of the two printed rules, beside the same rules in scalar C."""

import ctypes
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from experiments.benchmarks.speed.harness import Row, Side, Work

ROWS, BUDGET = 50, 3


def _planes(inputs: int) -> Any:
    import jaxsparse as js

    coefficients = np.r_[0.25, 1, 0, 1, np.zeros(inputs - 3)]
    return lambda key: js.datasets.plane(key, rows=ROWS, coefficients=coefficients)


def _missed(gates: np.ndarray) -> float:
    """The share of runs whose first four gates do not end at [1, 1, 0, 1]."""
    return float(((gates[:, :4] > 0.5) != [1, 1, 0, 1]).any(1).mean())


def dilution_sweep(seeds: int, inputs: int, history_every: int = 1) -> Work:
    import jaxsparse as js

    solver, planes = js.DynamicDilution(BUDGET), _planes(inputs)
    return Work(
        lambda: js.sweep(solver, planes, seeds=seeds, history_every=history_every),
        lambda runs: _missed(runs.stacked().state.s),
    )


def dilution_in_c(seeds: int, inputs: int) -> Work:
    """On the sweep's own data, which is made before the clock starts. It keeps no history."""
    import jax

    X, y = jax.vmap(lambda seed: _planes(inputs)(jax.random.fold_in(jax.random.key(0), seed)))(
        np.arange(seeds)
    )
    Z = (np.where(y > 0, 1, -1)[..., None] * np.concatenate([np.ones_like(X[..., :1]), X], -1)).astype(
        np.float32
    )
    with tempfile.TemporaryDirectory() as folder:
        source, built = Path(__file__).with_name("dynamic_dilution.c"), Path(folder, "rule.so")
        options = "-O3", "-march=native", "-shared", "-fPIC", f"-DWIDTH={inputs + 1}"
        subprocess.run(["cc", *options, source, "-o", built], check=True)
        library = ctypes.CDLL(str(built))
    margins, gates = np.empty(ROWS, np.float32), np.empty((seeds, inputs + 1), np.float32)
    arguments = Z.ctypes, seeds, ROWS, ctypes.c_float(BUDGET), min(200, 1800 // (inputs + 2))
    return Work(
        lambda: library.sweep(*arguments, margins.ctypes, gates.ctypes), lambda _: _missed(gates), False
    )


def self_organising(ours: bool, seeds: int) -> Work:
    from experiments.benchmarks.speed import self_organising as rule

    run = rule.in_jax if ours else rule.in_c
    return Work(lambda: run(seeds), lambda outcome: float(np.median(outcome.test_mse)), ours)


def development() -> Work:
    import jax

    import jaxsparse as js

    jax.config.update("jax_enable_x64", True)
    data, (X_test, y_test) = js.datasets.plant(), js.datasets.plant(test=True)
    return Work(
        lambda: jax.block_until_ready(js.fit(js.Development(39), data)),
        lambda run: float(((run.model(X_test) - y_test) ** 2).mean()),
    )


def rows() -> Iterator[Row]:
    for seeds, inputs in ((1000, 3), (50, 3), (1000, 31), (777, 9)):
        sides = (Side(make, (seeds, inputs), cores=1) for make in (dilution_sweep, dilution_in_c))
        yield Row(f"`DynamicDilution` sweep, {seeds:,} seeds, {inputs} inputs", "C, one core each", *sides)
    many = Side(dilution_sweep, (100_000, 3))
    yield Row("`DynamicDilution` sweep, 100,000 seeds", "itself on one core", many, many._replace(cores=1))
    lean = Side(dilution_sweep, (100_000, 3, 0))
    yield Row("the same, with no history", "C on one core", lean, Side(dilution_in_c, (100_000, 3), 1))
    sides = (Side(self_organising, (ours, 50), cores=1) for ours in (True, False))
    yield Row("`SelfOrganisingDevelopment` sweep, 50 seeds", "C, one core each", *sides)
    yield Row(
        "one `Development` fit of the plant",
        "the printed rule in C",
        Side(development),
        Side(self_organising, (False, 1)),
    )
