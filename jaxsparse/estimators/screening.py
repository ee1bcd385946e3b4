"""Choosing the inputs of a wide table. Growth by gradient misses those that matter only together."""

import dataclasses

import jax
import numpy as np
from jax import Array

from jaxsparse.core import xla
from jaxsparse.core.budget import bucket
from jaxsparse.core.data import Data
from jaxsparse.core.pytree import entry, on_host
from jaxsparse.estimators.preparation import on_columns, padded
from jaxsparse.run.folds import enough_of
from jaxsparse.run.path import follow
from jaxsparse.run.progress import Progress
from jaxsparse.solvers.network.development import Development
from jaxsparse.solvers.network.minibatch import MinibatchDilution

MOST_UNSCREENED = 32
_UNITS, _NETWORKS, _FEWEST_LINKS = 32, 2, 128
_ENOUGH_HELD_OUT, _PATIENCE = 100, 3

_row_losses = xla.jit(Development.row_losses)


def in_float32(data: Data) -> Data:
    """For minibatches, which gain nothing from more digits."""
    return Data(*(part.astype(np.float32, copy=False) for part in data))


def screened_width(solver: Development, inputs: int) -> int:
    """The columns of the narrow table: as many as the links could use."""
    return bucket(min(inputs, solver.max_budget), smallest=MOST_UNSCREENED)


def rank_inputs(solver: Development, data: Data, key: Array) -> np.ndarray:
    """The inputs, best first, by the paths that they keep in small ReLU networks trained under dilution."""
    inputs, strength = data.X.shape[1], 0.0
    links = min(max(solver.max_budget, _FEWEST_LINKS), inputs * _UNITS)
    steps = int(np.clip(4 * np.count_nonzero(data.weight), 600, 3000))
    screen = MinibatchDilution(links, (_UNITS,), solver.loss, solver.classes, steps=steps)
    rows = in_float32(data)
    for seed in range(_NETWORKS):
        network = on_host(entry(follow(screen, rows, jax.random.fold_in(key, seed), [links]).model, 0))
        squares = np.square(network.weights)
        onward = squares[inputs:, _UNITS:].sum(1)
        strength += squares[:inputs, :_UNITS] @ onward + squares[:inputs, _UNITS:].sum(1)
    return np.argsort(-np.asarray(strength), kind="stable")


def choose_inputs(
    solver: Development, data: Data, folds: np.ndarray, key: Array, progress: Progress | None
) -> np.ndarray:
    """The best ranked inputs: the fewest that do as well as any on the held-out rows of the first `folds`."""
    y, width = np.asarray(data.y), screened_width(solver, data.X.shape[1])
    counts = _counts(solver, data, min(width, data.X.shape[1]))
    folds = (folds * np.asarray(data.weight)).astype(data.X.dtype)
    folds = folds[[bool(part.any(1).all() and np.ptp(y[part[0] > 0]) > 0) for part in folds]]
    if not len(folds := enough_of(folds, _ENOUGH_HELD_OUT)):
        return rank_inputs(solver, data, key)[: counts[0]]
    parts = [data._replace(weight=train) for train, _ in folds]
    ranks = [rank_inputs(solver, part, key) for part in parts]
    quick = dataclasses.replace(
        solver, course=dataclasses.replace(solver.course, iterations=max(solver.course.iterations // 2, 1))
    )
    held_out = np.concatenate([validation for _, validation in folds])
    share, losses = held_out / held_out.sum(), []

    def losses_with(part: Data, columns: np.ndarray) -> Array:
        narrow = on_columns(part, padded(columns, width, constant_values=-1))
        return _row_losses(solver, entry(follow(quick, narrow, key, [solver.budget]).model, 0), narrow)

    for place, count in enumerate(counts):
        losses.append(
            np.concatenate([losses_with(part, rank[:count]) for part, rank in zip(parts, ranks, strict=True)])
        )
        if progress:
            progress(place + 1, len(counts))
        best = int(np.argmin(losses @ share))
        if place - best >= _PATIENCE:
            break
    excess = np.array(losses) - losses[best]
    mean = excess @ share
    error = np.sqrt(np.square(excess - mean[:, None]) @ np.square(share))
    # One fold has vouched for its own ranking. Several are used on small tables, which need every row.
    rank = ranks[0] if len(ranks) == 1 else rank_inputs(solver, data, key)
    return rank[: counts[int(np.argmax(mean <= error))]]


def _counts(solver: Development, data: Data, most: int) -> list[int]:
    """Steps of about √2, from the fewest inputs that give the budget room."""
    architecture = solver.architecture(data._replace(X=data.X[:, : screened_width(solver, data.X.shape[1])]))
    rungs = sorted(
        {min(most, count) for count in (3, 5, *(round(7 * 2 ** (half / 2)) for half in range(20)))}
    )
    return [n for n in rungs if dataclasses.replace(architecture, inputs=n).max_links >= solver.budget]
