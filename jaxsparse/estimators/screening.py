"""Choosing the inputs of a wide table. Growth by gradient misses those that matter only together."""

import dataclasses
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxsparse.core.budget import bucket
from jaxsparse.core.data import Data
from jaxsparse.estimators.network_training import Tick, descend, on_columns, part_of, row_scores
from jaxsparse.run.folds import make_folds
from jaxsparse.solvers.network.development import Development
from jaxsparse.solvers.network.minibatch import MinibatchDilution

MOST_UNSCREENED = 32
_UNITS, _NETWORKS, _FEWEST_LINKS = 32, 2, 128
_FOLDS, _ENOUGH_HELD_OUT, _PATIENCE = 4, 100, 3


def screened_width(solver: Development, inputs: int) -> int:
    """The columns of the narrow table: as many as the links could use."""
    return bucket(min(inputs, solver.slots), smallest=MOST_UNSCREENED)


def rank_inputs(solver: Development, data: Data, key: Array, tick: Tick) -> np.ndarray:
    """The inputs, best first, by the paths that they keep in small ReLU networks trained under dilution."""
    inputs, strength = data.X.shape[1], 0.0
    links = min(max(solver.slots, _FEWEST_LINKS), inputs * _UNITS)
    steps = int(np.clip(4 * np.count_nonzero(data.weight), 600, 3000))
    screen = MinibatchDilution(links, (_UNITS,), solver.loss, solver.classes, steps=steps)
    rows = Data(*(part.astype(np.float32, copy=False) for part in data))
    for seed in range(_NETWORKS):
        ticks = part_of(tick, seed, _NETWORKS)
        (network,) = descend(screen, rows, jax.random.fold_in(key, seed), [links], ticks)
        squares = np.square(network.weights)
        onward = squares[inputs:, _UNITS:].sum(1)
        strength += squares[:inputs, :_UNITS] @ onward + squares[:inputs, _UNITS:].sum(1)
    return np.argsort(-np.asarray(strength), kind="stable")


def choose_inputs(solver: Development, data: Data, key: Array, tick: Tick) -> np.ndarray:
    """The best ranked inputs: the fewest that do as well as any on held-out rows."""
    y, weight = np.asarray(data.y), np.asarray(data.weight)
    rows, width = np.count_nonzero(weight), screened_width(solver, data.X.shape[1])
    counts = _counts(solver, data, min(width, data.X.shape[1]))
    folds = make_folds(min(_FOLDS, rows), y, weight, bool(solver.n_classes), key) * weight
    folds = [fold for fold in folds if not solver.n_classes or np.ptp(y[fold[0] > 0]) > 0]
    if not folds:
        return rank_inputs(solver, data, key, tick)[: counts[0]]
    folds = folds[: -(-_ENOUGH_HELD_OUT * _FOLDS // rows)]
    parts = [data._replace(weight=train) for train, _ in folds]
    ranks = [
        rank_inputs(solver, part, key, part_of(tick, place, 2 * len(parts)))
        for place, part in enumerate(parts)
    ]
    quick = dataclasses.replace(
        solver, course=dataclasses.replace(solver.course, iterations=max(solver.course.iterations // 2, 1))
    )
    held_out = np.concatenate([validation for _, validation in folds])
    share, losses = held_out / held_out.sum(), []

    def losses_with(part: Data, columns: np.ndarray) -> Any:
        (network,) = on_columns(quick, part, columns, width, key, [solver.budget], None)
        return row_scores(solver, network, part)["loss"]

    for place, count in enumerate(counts):
        losses.append(
            np.concatenate([losses_with(part, rank[:count]) for part, rank in zip(parts, ranks, strict=True)])
        )
        if tick:
            tick(0.5 + (place + 1) / (2 * len(counts)))
        best = int(np.argmin(losses @ share))
        if place - best >= _PATIENCE:
            break
    excess = np.array(losses) - losses[best]
    mean = excess @ share
    error = np.sqrt(np.square(excess - mean[:, None]) @ np.square(share))
    # One fold has vouched for its own ranking. Several are used on small tables, which need every row.
    rank = ranks[0] if len(ranks) == 1 else rank_inputs(solver, data, key, None)
    return rank[: counts[int(np.argmax(mean <= error))]]


def _counts(solver: Development, data: Data, most: int) -> list[int]:
    """Steps of about √2, from the fewest inputs that give the budget room."""
    architecture = solver.architecture(data._replace(X=data.X[:, : screened_width(solver, data.X.shape[1])]))
    rungs = sorted(
        {min(most, count) for count in (3, 5, *(round(7 * 2 ** (half / 2)) for half in range(20)))}
    )
    return [n for n in rungs if dataclasses.replace(architecture, inputs=n).max_links >= solver.budget]
