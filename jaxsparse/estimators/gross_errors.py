"""Keeping a few mistyped cells from deciding a model."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from jaxsparse.core.outliers import LARGEST, MOST_ISOLATED, fence, fence_of
from jaxsparse.estimators.preparation import dense, robust_scaling, sampled

# Of a normal column, in standard deviations.
_MEDIAN_DEVIATION = 0.6745
_BATCH_CELLS = 2**22


class Cleaned(NamedTuple):
    """`X` with the median at its isolated `cells`, (cells, 2), and a bool for each wrong target."""

    X: Any
    cells: np.ndarray
    wrong: np.ndarray


def cleaned(X: Any, y: np.ndarray | None, first: np.ndarray) -> Cleaned:
    """`y` is None for labels. `first` is that of `Repeats`: equal rows count once."""
    distinct = np.flatnonzero(first == np.arange(len(first)))
    far = np.zeros(len(first), bool)
    if y is not None:
        targets = y.reshape(len(y), -1)
        far = (targets != _without_isolated(targets, distinct)).any(1)
    true = _explained(X, distinct[far[distinct]], distinct) if far.any() else distinct[:0]
    true = np.isin(first, true)
    changed, places = X, [np.zeros((0, 2), int)]
    for columns in _reaching_far(X, distinct):
        cells = dense(X[:, columns])
        mended = np.where(true[:, None], cells, _without_isolated(cells, distinct))
        if len(moved := np.argwhere(mended != cells)):
            changed = X.copy() if changed is X else changed
            places.append(np.column_stack([moved[:, 0], columns[moved[:, 1]]]))
            changed[*places[-1].T] = mended[mended != cells]
    return Cleaned(changed, np.concatenate(places), far & ~true)


def _without_isolated(columns: np.ndarray, distinct: np.ndarray) -> np.ndarray:
    centre = np.median(columns[distinct], axis=0)
    reach = fence_of(np.abs(columns[distinct] - centre).T, len(distinct))
    return np.where(np.abs(columns - centre) > reach, centre, columns)


def _reaching_far(X: Any, distinct: np.ndarray) -> list[np.ndarray]:
    """In batches, the columns that could hold an isolated cell. Most tables have few."""
    if sparse.issparse(X):
        return _batches(X, _reaching_far_from_zero(X[distinct].tocsc()))
    scaling, ends = robust_scaling(sampled(X, distinct))[0], np.stack([X.min(0), X.max(0)])
    # An isolated cell lies well past the largest of as many normal ones.
    near = 1.5 * np.sqrt(2 * np.log(len(distinct))) / _MEDIAN_DEVIATION
    return _batches(X, np.flatnonzero(np.abs(scaling.apply(ends)).max(0) > near))


def _reaching_far_from_zero(X: Any) -> np.ndarray:
    """Where most of a CSC array's column is 0, that is its median, and its non-zeros tell."""
    counts = np.diff(X.indptr)
    # With fewer non-zeros, the tail that a cell would stand out from reaches down to 0.
    columns = np.flatnonzero(counts > min(X.shape[0] ** 0.5, MOST_ISOLATED))
    largest = np.zeros((len(columns), LARGEST))
    for row, column in zip(largest, columns, strict=True):
        sizes = np.sort(np.abs(X.data[X.indptr[column] : X.indptr[column + 1]]))[::-1][:LARGEST]
        row[: len(sizes)] = sizes
    reaching = columns[fence(largest, X.shape[0]) < largest[:, 0]]
    return np.union1d(reaching, np.flatnonzero(2 * counts >= X.shape[0]))


def _batches(X: Any, columns: np.ndarray) -> list[np.ndarray]:
    size = max(_BATCH_CELLS // X.shape[0], 1)
    return [columns[start : start + size] for start in range(0, len(columns), size)]


def _explained(X: Any, far: np.ndarray, distinct: np.ndarray) -> np.ndarray:
    """Those of the rows with a far target that an input sets apart too, such as a rare category."""
    explained, telling = np.zeros(len(far), bool), np.arange(X.shape[1])
    if sparse.issparse(X):
        # A 0 sets no row apart in a column that is mostly 0.
        common = 2 * np.bincount(X[distinct].indices, minlength=len(telling)) >= len(distinct)
        telling = np.union1d(X[far].indices, telling[common])
    for columns in _batches(X, telling):
        cells = dense(X[:, columns]).astype(float)
        squares = np.square(cells - cells[distinct].mean(0))
        explained |= (3 * len(far) * squares[far] > squares[distinct].sum(0)).any(1)
    return far[explained]
