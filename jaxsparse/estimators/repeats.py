"""How much evidence weighted and repeated rows hold.

A whole weight is the same as repeats of its row. Repeats are new observations only as far as rows could
coincide by chance, as they do in a table of a few categories. Measurements do not, so there neither a second
copy of the table nor the unit of its weights adds evidence.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from jaxsparse.core.outliers import fence_of
from jaxsparse.estimators.preparation import dense, row_slices

_FEW_ROWS = 32
# The parts of a row depend on each other, and counts scatter, so rows coincide more often than expected.
_LEEWAY = 3.9


class Repeats(NamedTuple):
    """For each row: the first that is equal to it, and the independent observations that it stands for."""

    first: np.ndarray
    observations: np.ndarray

    @classmethod
    def of(cls, X: Any, y: np.ndarray, weight: np.ndarray) -> Repeats:
        """`X` and `y` are numbers, and every weight is above 0."""
        rows, y = len(y), y.reshape(len(y), -1)
        counts = np.ones(rows) if (weight % 1).any() else weight
        if counts.max() == 1 and any(len(pd.unique(dense(part[:, :1]).ravel())) == rows for part in (X, y)):
            return cls(np.arange(rows), counts)
        varying = np.flatnonzero(dense(X.max(0)).ravel() != dense(X.min(0)).ravel())
        parts = [_digests(X, columns) for columns in np.array_split(varying, 2)]
        parts.append(_digests(y, np.arange(y.shape[1])))
        _, first, same = np.unique(
            parts[0] + 3 * parts[1] + 5 * parts[2], return_index=True, return_inverse=True
        )
        observations = totals = np.bincount(same, counts)
        # One input of a few values has no parts that could be seen to combine.
        if totals.max() > 1 and (len(varying) > 1 or len(first) > _FEW_ROWS):
            observations = np.minimum(_by_chance([part[first] for part in parts], totals), totals)
        return cls(first[same], (observations / totals)[same] * counts)

    def unit(self, weight: np.ndarray) -> float:
        """The weight of one observation: Kish's design effect, but for a few rows that are far heavier."""
        totals, observations = (
            np.bincount(self.first, part * (weight > 0)) for part in (weight, self.observations)
        )
        totals, each = totals[totals > 0], totals[totals > 0] / observations[totals > 0]
        return float(np.average(np.minimum(each, fence_of(each, len(each))), weights=totals))

    @property
    def copies(self) -> np.ndarray | None:
        """A label for each row that it shares with its mere copies, or None if there are none."""
        rows = np.arange(len(self.first))
        is_copied = np.bincount(self.first, self.observations)[self.first] < 2
        labels = np.where(is_copied, self.first, rows)
        return None if (labels == rows).all() else labels


def _digests(X: Any, columns: np.ndarray) -> np.ndarray:
    """A hash of each row's cells in these columns."""
    odd = 2 * np.random.default_rng(0).integers(2**63, size=len(columns), dtype=np.uint64) + np.uint64(1)
    if sparse.issparse(X):
        # The hash of 0 is 0.
        X = X[:, columns]
        return np.asarray(sparse.csr_array((pd.util.hash_array(X.data), X.indices, X.indptr), X.shape) @ odd)
    # Adding 0 makes −0 and 0 the same bits.
    blocks = (X[rows][:, columns] + 0.0 for rows in row_slices(X))
    return np.concatenate([pd.util.hash_array(block.ravel()).reshape(block.shape) @ odd for block in blocks])


def _by_chance(parts: list[np.ndarray], totals: np.ndarray) -> np.ndarray:
    """How often chance could give each distinct row, if its parts, two halves of X and y, were drawn apart.

    A true sample has either met most of the rows that can be drawn, or met many of its rows only once. The
    expected count is cut by as much as the table falls short of both.
    """
    chance = np.ones(len(totals))
    for part in parts:
        same = np.unique(part, return_inverse=True)[1]
        chance *= np.bincount(same, totals / totals.sum())[same]
    return np.asarray(1 + np.floor(_LEEWAY * totals.sum() * chance * max(chance.sum(), np.mean(totals == 1))))
