"""Arrays for a solver, made on the host: scaled and padded."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_random_state

from jaxsparse.core import xla
from jaxsparse.core.budget import bucket
from jaxsparse.core.data import Data
from jaxsparse.core.keys import key_from
from jaxsparse.core.scaling import Scaling, take

MOST_CELLS = 2**31
"""The most rows times columns of a table that is made dense."""

_SAMPLED_ROWS = 256
_BLOCK_CELLS = 2**16


def key_of(random_state: Any) -> Any:
    """A JAX key from what scikit-learn takes as a `random_state`."""
    is_seed = isinstance(random_state, Integral)
    return key_from(int(random_state if is_seed else check_random_state(random_state).randint(2**31)))


def check_cells(X: Any) -> None:
    if X.shape[0] * X.shape[1] > MOST_CELLS:
        raise ValueError(
            f"X has {X.shape[0]} x {X.shape[1]} cells; this fit is dense and takes at most {MOST_CELLS}. "
            "Only the linear models keep a sparse matrix sparse, if it has no missing cell"
        )


def canonical(X: Any) -> Any:
    """A copy of a sparse matrix that stores each non-zero once, and nothing else."""
    X = sparse.csr_array(X, copy=True)
    X.sum_duplicates()
    X.eliminate_zeros()
    return X


def dense(X: Any) -> np.ndarray:
    return np.asarray(X.toarray() if sparse.issparse(X) else X)


def row_slices(X: Any, cells: int = _BLOCK_CELLS) -> Iterator[slice]:
    """Runs of rows that fit a cache."""
    step = max(cells // X.shape[1], 1)
    return (slice(start, min(start + step, X.shape[0])) for start in range(0, X.shape[0], step))


def padded(values: np.ndarray, length: int, axis: int = 0, **how: Any) -> np.ndarray:
    """`np.pad` at the end of one axis, to this length."""
    widths = [(0, 0)] * values.ndim
    widths[axis] = 0, length - values.shape[axis]
    return np.pad(values, widths, **how)


def on_columns(data: Data, columns: np.ndarray) -> Data:
    """The table of these columns, with zeros where one is −1. A sparse table takes no −1."""
    X: Any = data.X
    return data._replace(X=X[:, columns] if sparse.issparse(X) else take(np.asarray(X), columns))


def in_float32(data: Data) -> Data:
    """For minibatches, which gain nothing from more digits."""
    return Data(*(part.astype(np.float32, copy=False) for part in data))


def sampled(X: Any, rows: np.ndarray, columns: np.ndarray | None = None) -> np.ndarray:
    """A few of these rows, evenly spread, in float64. Of given `columns`, there are several rows for each."""
    count = (
        max(min(_SAMPLED_ROWS, _BLOCK_CELLS // X.shape[1]), 16) if columns is None else 4 * len(columns) + 64
    )
    few = rows[:: -(-len(rows) // count)]
    return dense(X[few] if columns is None else X[np.ix_(few, columns)]).astype(np.float64)


def robust_scaling(sample: np.ndarray) -> tuple[Scaling, np.ndarray]:
    """Each column's median and the median distance of the cells that differ from it; whether any does."""
    columns = np.sort(sample.T)
    centre = columns[:, len(sample) // 2]
    distances = np.sort(np.abs(columns - centre[:, None]))
    differing = np.count_nonzero(distances, axis=1)
    spread = distances[np.arange(len(centre)), -1 - differing // 2]
    return Scaling(centre, np.where(differing, spread, 1)), differing > 0


def scaled_inputs(X: Any, scaling: Scaling, dtype: Any, length: int, width: int) -> np.ndarray:
    """Scale in float64, where a timestamp keeps its digits, and pad with zeros to (length, width)."""
    scaled = xla.aligned_zeros((length, width), dtype)
    for block in row_slices(X):
        np.multiply(dense(X[block]) - scaling.mean, 1 / scaling.scale, out=scaled[block, : X.shape[1]])
    return scaled


def scaled_nonzeros(X: Any) -> tuple[Any, Scaling]:
    """A CSR array in float64 with each column's largest size scaled to 1, and that scaling."""
    sizes = np.zeros(X.shape[1])
    np.maximum.at(sizes, X.indices, np.abs(X.data, dtype=float))
    scaling = Scaling(np.zeros_like(sizes), np.where(sizes > 0, sizes, 1))
    return sparse.csr_array((X.data / scaling.scale[X.indices], X.indices, X.indptr), X.shape), scaling


def padded_length(rows: int, width: int) -> int:
    """The rows of a solver's table. Like tables get the same, and so share a compilation."""
    return bucket(rows, smallest=256, steps=1 if rows * width <= 2**15 else 8)


def rough_scaling(columns: np.ndarray, weight: np.ndarray) -> Scaling:
    """Rounded to ten bits, so that it does not depend on the order in which the rows were summed."""
    exact = Scaling.learn(columns, weight)
    fraction, exponent = np.frexp(exact.scale)
    step = np.ldexp(1.0, exponent - 10)
    return Scaling(np.rint(exact.mean / step) * step, np.rint(fraction * 1024) * step)


def of_width(data: Data, inputs: int) -> Data:
    """With no cells and so many inputs: enough for a solver to work out its architecture."""
    return data._replace(X=np.empty((0, inputs)))  # type: ignore[arg-type]
