"""Every way of holding rows out. A fold is (2, rows): how often each row trains, and validates."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import jax
import numpy as np
from jax import Array

_INNER_FOLDS, _MOST_NESTED_FOLDS, _STRETCHES = 4, 20, 5
_RESAMPLED_STRETCHES = 20


@dataclass(frozen=True)
class Splitting:
    """How the rows of one data set may be held out.

    Attributes:
        cv: a count, a scikit-learn splitter, or a sequence of (training rows, validation rows).
        X: what a splitter is given, with `y` and `groups`.
        labels: each row's class. A count of folds is stratified by them.
        groups: a label for each row. A count of folds keeps each group's rows together.
        times: anything that sorts, for each row. A count of folds then trains on earlier rows alone.
        copies: a label for each row. Without groups or times, a count of folds keeps each label together.
        rows: where only some rows are to be split, a bool for each of those of `X`, `groups` and `times`.
    """

    cv: Any
    X: Any = None
    y: Any = None
    labels: Any = None
    groups: Any = None
    times: Any = None
    copies: Any = None
    rows: Any = None

    def __post_init__(self) -> None:
        if isinstance(self.cv, Iterator):
            object.__setattr__(self, "cv", list(self.cv))

    def folds(self, weight: np.ndarray, key: Array, *, at_most: bool = False) -> np.ndarray:
        """(folds, 2, rows). A count shuffles by `key` and skips rows of weight 0.

        With `at_most`, a count that is more than the rows allow is lowered.
        """
        if isinstance(self.cv, Integral):
            return self._counted(int(self.cv), weight > 0, key, at_most).astype(np.uint16)
        if self.times is not None:
            raise ValueError("times need a count of folds; a splitter makes its own order")
        counts = self._given(len(weight))
        # Rows of weight 0 are as good as absent, and so is a fold that they leave empty.
        if not len(counts := counts[(counts @ weight > 0).all(1)]):
            raise ValueError("no fold has weight both to train on and to validate on")
        return np.asarray(counts)

    def inner(self, weight: np.ndarray, key: Array) -> np.ndarray:
        """Folds within a fold, whose training rows are those with a weight. There may be none."""
        splitting = replace(self, cv=_INNER_FOLDS)
        if not isinstance(self.cv, Integral):
            # Cutting down the splitter's own folds keeps whatever it keeps apart.
            outer = self._given(len(weight)) * (weight > 0)
            outer = outer[outer.any(2).all(1)]
            if 0 < len(outer) <= _MOST_NESTED_FOLDS:
                return np.asarray(outer[::-1][:_INNER_FOLDS])
            order = np.arange(len(weight if self.rows is None else self.rows))
            splitting = replace(splitting, times=order if self.groups is None else None)
        try:
            return splitting.folds(weight, key, at_most=True)
        except _TooFew:
            return np.zeros((0, 2, len(weight)), np.uint16)

    def resamples(self, units: np.ndarray, observations: np.ndarray, key: Array) -> Iterator[np.ndarray]:
        """Bootstrap samples without end: how often each row is drawn, for each time that it was seen.

        Whole groups are drawn, or else stretches of time, or else the `observations` of the rows with one of
        the labels `units`.
        """
        if self.groups is not None or self.times is not None:
            units = self._ranks("times" if self.groups is None else "groups", len(units))
            if self.groups is None:
                units = blocks(units.max() + 1, _RESAMPLED_STRETCHES)[units]
        units = np.unique(units, return_inverse=True)[1]
        is_plain = self.groups is None and self.times is None
        sizes = np.bincount(units, observations) if is_plain else np.ones(units.max() + 1)
        random = np.random.default_rng(np.asarray(jax.random.key_data(key)))
        while True:
            yield (random.multinomial(round(sizes.sum()), sizes / sizes.sum()) / sizes)[units]

    def _given(self, rows: int) -> np.ndarray:
        pairs = self.cv
        if hasattr(pairs, "split") and not isinstance(pairs, str):
            pairs = pairs.split(self.X, self.y, *(() if self.groups is None else (self.groups,)))
        elif isinstance(pairs, str) or not np.iterable(pairs):
            raise ValueError(f"folds must be a count, a splitter or (train, validation) pairs, not {pairs!r}")
        index = np.arange(rows if self.rows is None else len(self.rows))
        counts = [[np.bincount(index[part], minlength=len(index)) for part in pair] for pair in pairs]
        if not np.size(counts) or not np.any(counts, axis=2).all():
            raise ValueError("every fold needs rows to train on and rows to validate on")
        return np.array(counts, "u2").reshape(-1, 2, len(index))[..., self._wanted]

    @property
    def _wanted(self) -> Any:
        return np.s_[:] if self.rows is None else self.rows

    def _ranks(self, name: str, rows: int) -> np.ndarray:
        values, rows = np.asarray(getattr(self, name)), rows if self.rows is None else len(self.rows)
        if values.shape != (rows,):
            raise ValueError(
                f"{name} needs one value for each of the {rows} rows, not the shape {values.shape}"
            )
        try:
            distinct, ranks = np.unique(values[self._wanted], return_inverse=True)
        except TypeError as error:
            raise ValueError(f"{name} holds missing values, or values of mixed kinds: {error}") from error
        if (distinct != distinct).any():
            raise ValueError(f"{name} holds missing values")
        return ranks

    def _counted(self, count: int, counted: np.ndarray, key: Array, at_most: bool) -> np.ndarray:
        name = "times" if self.times is not None else "rows" if self.groups is None else "groups"
        if name == "rows":
            unit = np.arange(len(counted)) if self.copies is None else self.copies
        else:
            unit = self._ranks(name, len(counted))
        units, first = np.unique(unit[counted], return_index=True)
        most = len(units) - (name == "times")
        asked, count = count, min(count, most) if at_most and count >= 2 else count
        if not (1 if at_most and name == "times" else 2) <= count <= most:
            raise _TooFew(
                f"cannot make {asked} folds: it takes at least 2, and there are {len(units)} {name} to deal"
            )
        if name == "times":
            return self._forward(count, unit, counted)
        order = np.random.default_rng(np.asarray(jax.random.key_data(key))).permutation(len(units))
        if self.labels is not None:
            order = order[np.argsort(self.labels[counted][first][order], kind="stable")]
        fold_of = np.full(unit.max() + 1, -1)
        fold_of[units[order]] = np.arange(len(units)) % count
        held = (fold_of[unit] == np.arange(count)[:, None]) & counted
        return np.stack([~held, held], axis=1)

    def _forward(self, count: int, time: np.ndarray, counted: np.ndarray) -> np.ndarray:
        """The times in `count` + 1 blocks. Each but the first, from the last back, follows its training."""
        times = np.unique(time[counted])
        block = blocks(len(times), count + 1)[np.searchsorted(times, time).clip(max=len(times) - 1)]
        number = np.arange(count, 0, -1)[:, None]
        train, held = (block < number) & counted, (block == number) & counted
        if self.groups is not None:
            group = self._ranks("groups", len(counted))
            train &= [~np.isin(group, group[rows]) for rows in held]
            if not train.any(1).all():
                raise _TooFew("the groups last so long that no fold can be both later and of new groups")
        return np.stack([train, held], axis=1)


class _TooFew(ValueError):
    """The rows do not allow the folds asked for."""


def blocks(length: int, count: int) -> np.ndarray:
    """For each of `length` places in a row, which of `count` equal blocks it is in."""
    return np.arange(length) * count // max(length, 1)


def stretches(length: int, share: int, count: int = _STRETCHES) -> np.ndarray:
    """One `share`-th of a record, held out in stretches spread over it: each sample's stretch, or −1.

    >>> stretches(12, 3, count=2).tolist()
    [-1, -1, -1, -1, 0, 0, -1, -1, -1, -1, 1, 1]
    """
    share = min(share, length)
    stretch, place = np.divmod(blocks(length, min(count, length // share) * share), share)
    return np.where(place == share - 1, stretch, -1)


def enough_of(folds: np.ndarray, rows: int) -> np.ndarray:
    """The first folds, as few as validate on this many rows."""
    return folds[: np.searchsorted(np.count_nonzero(folds[:, 1], axis=1).cumsum(), rows) + 1]


def repeats(folds: np.ndarray) -> float:
    """How often these folds validate on a row that they use at all. Dealing rows again adds no evidence."""
    counts = folds[..., 1, :].reshape(-1, folds.shape[-1]) > 0
    return float(counts.sum() / counts.any(0).sum())
