"""Choosing the inputs of a wide table. Growth by gradient misses those that matter only together."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jax import Array

from jaxsparse.core.arrays import on_numpy
from jaxsparse.core.budget import bucket
from jaxsparse.core.data import Data
from jaxsparse.core.keys import folded
from jaxsparse.core.losses import as_loss
from jaxsparse.core.pytree import entry, on_host
from jaxsparse.estimators.preparation import on_columns, padded
from jaxsparse.run.folds import enough_of
from jaxsparse.run.path import follow
from jaxsparse.run.progress import Progress
from jaxsparse.run.scores import scores_of_each
from jaxsparse.solvers.linear.annealed_dilution import AnnealedDilution
from jaxsparse.solvers.network.development import Development
from jaxsparse.solvers.network.minibatch import MinibatchDilution
from jaxsparse.solvers.traits import Traits

MOST_UNSCREENED = 32
_UNITS, _NETWORKS, _FEWEST_LINKS = 32, 2, 128
_ENOUGH_HELD_OUT, _PATIENCE = 100, 3
_MOST_LINEAR = 24

TraitsOf = Callable[[Data, np.ndarray], Traits]
"""The traits of a table that holds these of the user's columns."""


class _Candidates(NamedTuple):
    """The inputs of the linear model, which all stay, and all inputs as `rank_inputs` orders them."""

    linear: np.ndarray
    rank: np.ndarray

    def first(self, count: int, width: int) -> np.ndarray:
        ranked = self.rank[:count]
        return np.concatenate([self.linear, ranked[~np.isin(ranked, self.linear)]])[:width]


def in_float32(data: Data) -> Data:
    """For minibatches, which gain nothing from more digits."""
    return Data(*(part.astype(np.float32, copy=False) for part in data))


def screened_width(solver: Development, inputs: int) -> int:
    """The columns of the narrow table: as many as the links could use."""
    return bucket(min(inputs, solver.max_budget), smallest=MOST_UNSCREENED)


def linear_inputs(solver: Development, data: Data, traits: Traits, key: Array) -> np.ndarray:
    """The inputs of the least-squares model that gains most over what as many inputs of noise would."""
    inputs, rows = np.count_nonzero(np.ptp(data.X, axis=0)), float(data.weight.sum())
    if not (most := int(min(_MOST_LINEAR, solver.budget, rows // 4, inputs))):
        return np.zeros(0, int)
    with on_numpy():
        targets = as_loss(solver.loss, solver.classes).targets(data.y).T
    outputs = solver.n_classes - 1 if solver.n_classes else targets.shape[1]
    linear = AnnealedDilution(
        most, "squared", capacity=_MOST_LINEAR, traits=traits._replace(bounds=None, levels=None)
    )
    data, sizes = data._replace(X=np.clip(data.X, *traits.bounds), y=targets), np.arange(most, -1, -1)
    models = follow(linear, data, key, sizes.tolist()).model
    losses = scores_of_each(linear, models, data, None)["train_loss"][: most + 1]
    # The k-th best input of noise gains about 2·log(inputs / k) + 1 for each output. AIC asks for 2 more.
    chance = np.cumsum(np.r_[0, 2 * np.log(inputs / np.arange(1, most + 1)) + outputs + 2])[sizes]
    best = np.argmin(rows * outputs * np.log(losses + 1e-12 * losses[-1] + 1e-300) + chance)
    return np.flatnonzero(models.mask[best])


def rank_inputs(solver: Development, data: Data, traits: Traits, key: Array) -> np.ndarray:
    """The inputs, best first, by the paths that they keep in small ReLU networks trained under dilution."""
    inputs, strength = data.X.shape[1], 0.0
    links = min(max(solver.max_budget, _FEWEST_LINKS), inputs * _UNITS)
    steps = int(np.clip(4 * np.count_nonzero(data.weight), 600, 3000))
    screen = MinibatchDilution(links, (_UNITS,), solver.loss, solver.classes, steps=steps, traits=traits)
    rows = in_float32(data)
    for seed in range(_NETWORKS):
        network = on_host(entry(follow(screen, rows, folded(key, seed), [links]).model, 0))
        squares = np.square(network.weights)
        onward = squares[inputs:, _UNITS:].sum(1)
        strength += squares[:inputs, :_UNITS] @ onward + squares[:inputs, _UNITS:].sum(1)
    return np.argsort(-np.asarray(strength), kind="stable")


def choose_inputs(
    solver: Development,
    data: Data,
    traits_of: TraitsOf,
    folds: np.ndarray,
    key: Array,
    progress: Progress | None,
) -> np.ndarray:
    """The linear model's inputs, and as few of the best ranked as the held-out rows of `folds` need."""
    y, width = np.asarray(data.y), screened_width(solver, data.X.shape[1])
    counts = _counts(solver, data, min(width, data.X.shape[1]))
    folds = (folds * np.asarray(data.weight)).astype(data.X.dtype)
    folds = folds[[bool(part.any(1).all() and np.ptp(y[part[0] > 0]) > 0) for part in folds]]

    def candidates(part: Data, rank: np.ndarray | None = None) -> _Candidates:
        traits = traits_of(part, np.arange(data.X.shape[1]))
        rank = rank_inputs(solver, part, traits, key) if rank is None else rank
        return _Candidates(linear_inputs(solver, part, traits, key), rank)

    if not len(folds := enough_of(folds, _ENOUGH_HELD_OUT)):
        return candidates(data).first(counts[0], width)
    offers = [candidates(data._replace(weight=train)) for train, _ in folds]
    course = dataclasses.replace(solver.course, iterations=max(solver.course.iterations // 2, 1))
    held_out = np.concatenate([validation for _, validation in folds])
    share, losses = held_out / held_out.sum(), []

    def losses_with(fold: np.ndarray, kept: np.ndarray) -> Array:
        columns = padded(kept, width, constant_values=-1)
        narrow = on_columns(data._replace(weight=fold[0]), columns)
        quick = dataclasses.replace(solver, course=course, traits=traits_of(narrow, columns))
        model = entry(follow(quick, narrow, key, [solver.budget], repeated=True).model, 0)
        with on_numpy():
            return quick.row_losses(model, narrow._replace(weight=fold[1]))

    for place, count in enumerate(counts):
        each = zip(folds, offers, strict=True)
        losses.append(np.concatenate([losses_with(fold, offer.first(count, width)) for fold, offer in each]))
        if progress:
            progress(place + 1, len(counts))
        best = int(np.argmin(losses @ share))
        if place - best >= _PATIENCE:
            break
    excess = np.array(losses) - losses[best]
    mean = excess @ share
    error = np.sqrt(np.square(excess - mean[:, None]) @ np.square(share))
    # One fold has vouched for its own ranking. Several are used on small tables, which need every row.
    final = candidates(data, offers[0].rank if len(offers) == 1 else None)
    return final.first(counts[int(np.argmax(mean <= error))], width)


def _counts(solver: Development, data: Data, most: int) -> list[int]:
    """Steps of about √2, from the fewest inputs that give the budget room."""
    architecture = solver.architecture(data._replace(X=data.X[:, : screened_width(solver, data.X.shape[1])]))
    rungs = sorted(
        {min(most, count) for count in (3, 5, *(round(7 * 2 ** (half / 2)) for half in range(20)))}
    )
    return [n for n in rungs if dataclasses.replace(architecture, inputs=n).max_links >= solver.budget]
