"""Tables with fewer rows that a solver cannot tell from the one given."""

from typing import Any

import numpy as np
from scipy.linalg import helmert

from jaxsparse.core.data import Data
from jaxsparse.estimators.preparation import dense, row_slices


def merged(data: Data) -> Data:
    """The same table in the same shape, with its rows sorted and each repeat added to the first one's weight.

    A network's training magnifies rounding. In this form, weights and repeats give it the very same numbers.
    """
    X, y, weight = map(np.asarray, data)
    counted = np.flatnonzero(weight)
    _, first, same = np.unique(np.c_[X, y][counted], axis=0, return_index=True, return_inverse=True)
    rows = np.pad(counted[first], (0, len(X) - len(first)), mode="edge")
    return Data._make((X[rows], y[rows], np.bincount(same, weight[counted], len(X)).astype(weight.dtype)))


def gram_equivalent_rows(data: Data) -> Data:
    """A table with one more row than it has columns, and the same weighted means and covariances.

    Least squares on any of the inputs cannot tell the two tables apart.
    """
    X: Any = data.X
    y, weight = map(np.asarray, data[1:])
    share, counted = weight / weight.sum(dtype=float), np.argmax(weight > 0)
    # Measured from a row that counts, a constant column is exactly 0.
    origin = np.append(dense(X[[counted]]), y[counted]).astype(float)
    mean, moments = np.zeros_like(origin), np.zeros((len(origin), len(origin)))
    for block in row_slices(X):
        cells = np.column_stack([dense(X[block]), y[block]]) - origin
        mean += share[block] @ cells
        cells *= np.sqrt(share[block, None])
        moments += cells.T @ cells
    varies, count = np.diag(moments) > 0, len(origin) + 1
    root = np.linalg.cholesky(moments - np.outer(mean, mean) + np.diag(1e-12 * np.diag(moments) + ~varies))
    rows = (origin + mean + np.sqrt(count) * varies * (root @ helmert(count)).T).astype(X.dtype)
    inputs, targets = np.hsplit(rows, [X.shape[1]])
    return Data._make(
        (inputs, targets.reshape(count, *y.shape[1:]), np.full(count, weight.sum() / count, X.dtype))
    )
