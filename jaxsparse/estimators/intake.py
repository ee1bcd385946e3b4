"""From what a user passes to `fit`, to rows that are coded, weighed and free of gross errors."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import _safe_indexing, check_consistent_length, indexable
from sklearn.utils.validation import _check_sample_weight, _num_samples

from jaxsparse.estimators.coding import Cells, Coding
from jaxsparse.estimators.gross_errors import cleaned
from jaxsparse.estimators.repeats import Repeats


def counted_rows(X: Any, y: Any, sample_weight: Any) -> tuple[Any, Any, np.ndarray | None, np.ndarray | None]:
    """`X`, `y` and the weights without the rows of weight 0, and a bool for each row if there are such.

    They go before anything is checked or learnt, so that they may hold anything.
    """
    if sample_weight is None:
        return X, y, None, None
    weight = _check_sample_weight(sample_weight, np.empty((_num_samples(X), 0)), ensure_non_negative=True)
    if not weight.any():
        raise ValueError("sample_weight is zero for every row")
    if weight.all() or y is None or sparse.issparse(y):
        return X, y, weight, None
    check_consistent_length(X, y)
    X, y = (_safe_indexing(part, np.flatnonzero(weight)) for part in indexable(X, y))
    return X, y, weight[weight > 0], weight > 0


@dataclass(frozen=True)
class Rows:
    """Coded inputs with their weights.

    Attributes:
        weight: as given, and 0 where the target is a gross error.
        cells: what `coding` made `X` from, if there is a coding.
        far: (cells, 2), the row and the user's column of each isolated far cell.
    """

    X: Any
    weight: np.ndarray
    repeats: Repeats
    coding: Coding | None
    cells: Cells | None
    far: np.ndarray

    @classmethod
    def of(
        cls, X: Any, y: np.ndarray, weight: np.ndarray, coding: Coding | None, clean: bool, regression: bool
    ) -> Rows:
        """`X` is checked numbers, or the cells of `coding`. `clean` says whether to look for gross errors."""
        repeats, cells, far = Repeats.of(X, y, weight), None, np.zeros((0, 2), int)
        if coding is not None:
            coding, cells = coding.pooling(X, repeats.observations)
            X = coding.expand(cells)
        if clean:
            X, far, wrong = cleaned(X, y if regression else None, repeats.first)
            weight, far[:, 1] = weight * ~wrong, far[:, 1] if coding is None else coding.groups[far[:, 1]]
        return cls(X, weight, repeats, coding, cells, far)

    def recoded(self, counts: np.ndarray) -> np.ndarray | None:
        """`X` as coded by rows that train so often; None if that is `X`."""
        if self.coding is None or self.cells is None:
            return None
        return self.coding.recoded(
            self.cells, self.X, self.weight * counts, self.repeats.observations * counts
        )
