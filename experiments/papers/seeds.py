"""Running a solver for many seeds, and scoring every one of them."""

import contextlib
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

import jaxsparse as js
from jaxsparse.run.results import Sweep
from jaxsparse.solvers.base import Solver


def by_seed(make: Callable[..., Any], seeds: int, **options: Any) -> Any:
    """What `make` gives for the key of each seed of a sweep."""
    each = jax.vmap(lambda seed: make(jax.random.fold_in(jax.random.key(0), seed), **options))
    return jax.device_get(jax.jit(each)(np.arange(seeds)))


def precision(solver: Solver) -> contextlib.AbstractContextManager[Any]:
    """float64 for the default network solver, as its estimator uses; float32 for the printed rule."""
    return jax.enable_x64(isinstance(solver, js.Development))  # type: ignore[no-any-return]


def sweep(solver: Solver, data: Any, seeds: int) -> Sweep:
    with precision(solver):
        runs: Sweep = js.sweep(solver, data, seeds=seeds)
    return runs


def usable_seeds(runs: Sweep) -> list[int]:
    return [seed for seed, status in enumerate(runs.stacked().status) if js.Status.usable(status)]


def mse(runs: Sweep, X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """By seed, on shared rows or on rows with a leading axis of seeds. It is infinite for a failed run."""
    X, y = np.broadcast_to(X, (len(runs), *X.shape[-2:])), np.broadcast_to(y, (len(runs), y.shape[-1]))
    errors = np.full(len(runs), np.inf)
    for seed in usable_seeds(runs):
        errors[seed] = np.mean(np.square(runs[seed].model(X[seed]) - y[seed]))
    return errors


def link_counts(runs: Sweep) -> str:
    """The final counts that occur."""
    return ", ".join(map(str, np.unique(runs.stacked().model.connections)))
