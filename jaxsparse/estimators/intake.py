"""From what a user passes to `fit`, to rows that are coded, weighed and free of gross errors."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import _safe_indexing, check_consistent_length, indexable
from sklearn.utils.validation import _check_sample_weight, _num_samples

from jaxsparse.core.losses import Loss, Poisson
from jaxsparse.estimators.coding import Cells, Coding
from jaxsparse.estimators.frames import as_pandas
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
            weight = weight * ~wrong
        if coding is not None and cells is not None and len(far):
            is_number = np.array([texts is None for texts in coding.levels])[coding.groups[far[:, 1]]]
            mended, far[:, 1] = X[*far[is_number].T], coding.groups[far[:, 1]]
            cells = cells.copy()
            cells[*far[is_number].T] = mended
        return cls(X, weight, repeats, coding, cells, far)

    def with_curves(self) -> Rows:
        if self.coding is None or self.cells is None:
            return self
        coding = self.coding.with_curves(self.cells, self.repeats.observations)
        return replace(self, X=coding.expand(self.cells), coding=coding)

    def recoded(self, counts: np.ndarray) -> np.ndarray | None:
        """`X` as coded by rows that train so often; None if that is `X`."""
        if self.coding is None or self.cells is None:
            return None
        return self.coding.recoded(
            self.cells, self.X, self.weight * counts, self.repeats.observations * counts
        )


def checked_exposure(exposure: Any, rows: int, loss: Loss) -> np.ndarray:
    """(rows,), from a number or from one for each row."""
    if not isinstance(loss, Poisson):
        raise ValueError("exposure is for counts, and needs loss='poisson'")
    values = np.asarray(as_pandas(exposure), float)
    if values.shape not in ((), (rows,)):
        raise ValueError(
            f"exposure needs one value for each of the {rows} rows, not the shape {values.shape}"
        )
    return np.broadcast_to(values, rows)


def as_rates(y: np.ndarray, exposure: np.ndarray) -> np.ndarray:
    """Counts for each unit of their exposure."""
    if len(bad := exposure[~((exposure > 0) & (exposure < np.inf))]):
        raise ValueError(
            f"exposure must be above 0, but it holds {bad[0]:g}; drop such rows, or weigh them 0"
        )
    return np.asarray(y / exposure)
