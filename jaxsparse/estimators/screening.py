"""Choosing the columns that a network reads. Growth by gradient misses those that matter only together."""

import abc
import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
from jax import Array

from jaxsparse.core.arrays import on_numpy
from jaxsparse.core.budget import bucket
from jaxsparse.core.data import Data
from jaxsparse.core.pytree import entry
from jaxsparse.estimators.preparation import in_float32, of_width, on_columns, padded
from jaxsparse.estimators.rankings import additive_columns, gated_columns, linear_inputs
from jaxsparse.run.folds import enough_of
from jaxsparse.run.path import follow
from jaxsparse.run.progress import Progress
from jaxsparse.solvers.network.development import Development
from jaxsparse.solvers.traits import Traits

MOST_UNSCREENED = 32
_ENOUGH_HELD_OUT, _FEWEST_TRIED = 100, 8

TraitsOf = Callable[[Data, np.ndarray], Traits]
"""The traits of a table that holds these of the user's columns."""


class Screen(abc.ABC):
    """Offers sets of inputs, each for a table of `width` columns, from which held-out rows choose."""

    width: int
    patience: float = np.inf
    """After so many offers that do no better, the rest are not tried."""

    @abc.abstractmethod
    def ranking(self, solver: Any, data: Data, traits: Traits, key: Array) -> np.ndarray:
        """What the gates make of these rows."""

    @abc.abstractmethod
    def offers(
        self, solver: Any, data: Data, traits: Traits, ranking: np.ndarray, key: Array
    ) -> list[np.ndarray]:
        """As many on any rows of the table. Where two do about as well, the earlier is taken."""

    def _has_room(self, solver: Any, data: Data, inputs: int) -> bool:
        """Whether the budget's links fit, if only so many of the `width` inputs are there."""
        architecture = solver.architecture(of_width(data, self.width))
        return bool(dataclasses.replace(architecture, inputs=inputs).max_links >= solver.budget)


class WideScreen(Screen):
    """For a wide table: the linear model's inputs, and ever more of those that the gates rank first."""

    patience = 3

    def __init__(self, solver: Development, inputs: int) -> None:
        # As many as the links could use.
        self.width = bucket(min(inputs, solver.max_budget), smallest=MOST_UNSCREENED)

    def ranking(self, solver: Any, data: Data, traits: Traits, key: Array) -> np.ndarray:
        return gated_columns(solver, data, traits, np.arange(data.X.shape[1]), 3, key)

    def offers(
        self, solver: Any, data: Data, traits: Traits, ranking: np.ndarray, key: Array
    ) -> list[np.ndarray]:
        linear, most = linear_inputs(solver, data, traits, key), min(self.width, len(ranking))
        # Steps of about √2, from the fewest inputs that give the budget room.
        counts = sorted({min(most, n) for n in (3, 5, *(round(7 * 2 ** (half / 2)) for half in range(20)))})
        roomy = (n for n in counts if self._has_room(solver, data, n))
        return [_joined(linear, ranking[:count])[: self.width] for count in roomy]


class ColumnScreen(Screen):
    """For at most `most` columns: those of a sum of curves, and then ever more of the gates' in their place.

    `labels` gives each input's column.
    """

    def __init__(self, labels: np.ndarray, most: int) -> None:
        self.labels, self.most = labels, most
        sizes = np.sort(np.bincount(labels))
        self.fewest_inputs, inputs = int(sizes[:most].sum()), int(sizes[-most:].sum())
        self.width = bucket(inputs, steps=1) if inputs > 2 else inputs

    def ranking(self, solver: Any, data: Data, traits: Traits, key: Array) -> np.ndarray:
        return gated_columns(solver, data, traits, self.labels, self.most, key)

    def offers(
        self, solver: Any, data: Data, traits: Traits, ranking: np.ndarray, key: Array
    ) -> list[np.ndarray]:
        most = self.most
        fewer = [
            count
            for count in (most // 4, most // 2)
            if count >= _FEWEST_TRIED and self._has_room(solver, data, count)
        ]
        shares = [(count, count // 2) for count in fewer] + [
            (most, most * part // 4) for part in (4, 3, 2, 0)
        ]
        sizes = sorted({size for _, size in shares} - {0}, reverse=True)
        additive = {0: ranking[:0], **additive_columns(solver, data, traits, self.labels, sizes, key)}
        chosen = (_joined(additive[size], ranking)[:count] for count, size in shares)
        return [np.flatnonzero(np.isin(self.labels, columns)) for columns in chosen]


def _joined(first: np.ndarray, then: np.ndarray) -> np.ndarray:
    return np.concatenate([first, then[~np.isin(then, first)]])


def choose_inputs(
    screen: Screen,
    solver: Any,
    data: Data,
    traits_of: TraitsOf,
    folds: np.ndarray,
    key: Array,
    progress: Progress | None,
) -> np.ndarray:
    """The first offer whose network is within one standard error of the best, on the `folds`."""
    y, folds = np.asarray(data.y), (folds * np.asarray(data.weight)).astype(data.X.dtype)
    folds = folds[[bool(part.any(1).all() and np.ptp(y[part[0] > 0]) > 0) for part in folds]]

    def offered(part: Data, ranking: np.ndarray | None = None) -> tuple[np.ndarray, list[np.ndarray]]:
        traits = traits_of(part, np.arange(data.X.shape[1]))
        ranking = screen.ranking(solver, part, traits, key) if ranking is None else ranking
        return ranking, screen.offers(solver, part, traits, ranking, key)

    if not len(folds := enough_of(folds, _ENOUGH_HELD_OUT)):
        return offered(data)[1][0]
    rankings, offers = zip(*(offered(data._replace(weight=train)) for train, _ in folds), strict=True)
    held_out = np.concatenate([validation for _, validation in folds])
    share, losses, known = held_out / held_out.sum(), [], {}

    def losses_with(fold: int, kept: np.ndarray) -> Array:
        if (name := (fold, kept.tobytes())) not in known:
            columns = padded(kept, screen.width, constant_values=-1)
            narrow = on_columns(data._replace(weight=folds[fold, 0]), columns)
            known[name] = _held_out_losses(solver, narrow, traits_of(narrow, columns), folds[fold, 1], key)
        return known[name]

    for place, each in enumerate(zip(*offers, strict=True)):
        losses.append(np.concatenate([losses_with(fold, kept) for fold, kept in enumerate(each)]))
        if progress:
            progress(place + 1, len(offers[0]))
        best = int(np.argmin(np.nan_to_num(losses @ share, nan=np.inf)))
        if place - best >= screen.patience:
            break
    excess = np.array(losses) - losses[best]
    mean = excess @ share
    error = np.sqrt(np.square(excess - mean[:, None]) @ np.square(share))
    # One fold has vouched for its own ranking. Several are used on small tables, which need every row.
    return offered(data, rankings[0] if len(folds) == 1 else None)[1][int(np.argmax(mean <= error))]


def _held_out_losses(solver: Any, data: Data, traits: Traits, held_out: Any, key: Array) -> Array:
    """Each row's loss under a fit of half the usual length."""
    if isinstance(solver, Development):
        shorter = {
            "course": dataclasses.replace(solver.course, iterations=max(solver.course.iterations // 2, 1))
        }
    else:
        shorter, data = {"steps": solver.steps // 2}, in_float32(data)
    quick = dataclasses.replace(solver, traits=traits, **shorter)
    model = entry(follow(quick, data, key, [solver.budget], repeated=True).model, 0)
    with on_numpy():
        losses: Array = quick.row_losses(model, data._replace(weight=held_out))
    return losses
