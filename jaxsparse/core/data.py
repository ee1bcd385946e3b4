"""Rows, targets and row weights, and the checks that every solver needs of them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import sparse

from jaxsparse.core.arrays import xp
from jaxsparse.core.pytree import is_traced
from jaxsparse.core.scaling import namespace


class Data(NamedTuple):
    """`X` is (rows, inputs), `y` is (rows,) or (rows, outputs), and `weight` is (rows,).

    A weight counts as repeats of its row. A row of weight 0 has no effect: folds and padding are such rows.
    """

    X: Array
    y: Array
    weight: Array


def as_data(data: Sequence[Any], keep_sparse: bool = False) -> Data:
    """`(X, y)` or `(X, y, weight)` as arrays of one float type. Values are checked unless they are traced.

    With `keep_sparse`, `X` may be a SciPy sparse matrix, and stays one.
    """
    if not isinstance(data, tuple | list) or len(data) not in (2, 3):
        raise TypeError("data must be (X, y) or (X, y, weight)")
    if sparse.issparse(data[0]) and not keep_sparse:
        raise ValueError(
            "X is a sparse matrix, which only AnnealedDilution takes, with one of its own losses"
        )
    parts: list[Any] = [
        sparse.csr_array(data[0]) if sparse.issparse(data[0]) else _array(data[0]),
        *map(_array, data[1:]),
    ]
    for name, part in zip(Data._fields, parts, strict=False):
        if not (jnp.issubdtype(part.dtype, jnp.floating) or part.dtype.kind in "biu"):
            raise ValueError(
                f"{name} must hold real numbers, not {part.dtype}; the estimators take any labels"
            )
    X = parts[0]
    if X.ndim != 2:
        raise ValueError(f"X must have the shape (rows, inputs), not {X.shape}")
    rows = X.shape[0]
    if 0 in X.shape:
        raise ValueError(f"X has no {'rows' if rows == 0 else 'columns'}")
    dtype = jax.dtypes.canonicalize_dtype(np.float32 if X.dtype == np.float32 else np.float64)
    if len(parts) == 2:
        parts.append(np.ones(rows, dtype))
    for name, part, axes in (("y", parts[1], (1, 2)), ("weight", parts[2], (1,))):
        if part.ndim not in axes or len(part) != rows:
            raise ValueError(f"X has {rows} rows, but {name} has the shape {part.shape}")
    with np.errstate(over="ignore"):
        checked = Data(*(part if part.dtype == dtype else part.astype(dtype) for part in parts))
    for name, part in zip(Data._fields, checked, strict=True):
        if not is_traced(part) and not np.isfinite(_stored(part)).all():
            raise ValueError(f"{name} holds NaN, infinity or a value too large for {dtype}")
    if not is_traced(checked.weight) and not _weights_count(np.asarray(checked.weight)):
        raise ValueError("weights must not be negative, nor all zero")
    return checked


def as_arrays(tree: Any) -> Any:
    """A pytree with an array for each frame, series or list of numbers."""

    def is_numbers(node: Any) -> bool:
        return isinstance(node, list) and all(map(np.isscalar, jax.tree.leaves(node)))

    return jax.tree.map(_array, tree, is_leaf=is_numbers)


def as_rows(tree: Any) -> Any:
    """A pytree of arrays with rows first, checked as `as_data` checks its own."""
    rows = as_arrays(tree)
    leaves = {f"data{jax.tree_util.keystr(path)}": leaf for path, leaf in jax.tree.leaves_with_path(rows)}
    counts = {leaf.shape[:1] for leaf in leaves.values()}
    if len(counts) != 1 or counts & {(), (0,)}:
        shapes = {name: leaf.shape for name, leaf in leaves.items()}
        raise ValueError(f"data must be arrays with the same rows on their first axis, not {shapes}")
    for name, leaf in leaves.items():
        if not (jnp.issubdtype(leaf.dtype, jnp.number) or leaf.dtype == bool):
            raise ValueError(f"{name} must hold numbers, not {leaf.dtype}")
        if not is_traced(leaf) and not np.isfinite(leaf).all():
            raise ValueError(f"{name} holds NaN or infinity")
    return rows


def size_in_bytes(tree: Any) -> int:
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


def draw_rows(ends: Array, key: Array, count: int) -> Array:
    """The indices of random rows, drawn by weight. `ends` is the running sum of the weights."""
    draws = jax.random.uniform(key, (count,), ends.dtype) * ends[-1]
    # Rounding may carry a draw to the very end, where rows of weight 0 may lie.
    return jnp.minimum(jnp.searchsorted(ends, draws, side="right"), jnp.searchsorted(ends, ends[-1]))


def _array(part: Any) -> Any:
    return part if isinstance(part, jax.Array) else np.asarray(part)


def _stored(part: Any) -> Any:
    return part.data if sparse.issparse(part) else part


def _weights_count(weight: Any) -> Any:
    return (weight >= 0).all() & (weight > 0).any()


def is_sound(data: Data) -> Array:
    """The value checks of `as_data`, for traced data."""
    # A sum is finite only if its terms are, and it needs no array of flags.
    total = (data.X @ xp.ones(data.X.shape[1], data.X.dtype)).sum() + data.y.sum() + data.weight.sum()
    return xp.logical_and(xp.isfinite(total), _weights_count(data.weight))


def labels_fit(data: Data, classes: int) -> Any:
    """Whether the labels are ±1 or 0/1 (two classes) or 0…classes−1, with at least two classes present."""
    where = namespace(data.y, data.weight).where
    counted = data.weight > 0
    low, high = where(counted, data.y, np.inf).min(), where(counted, data.y, -np.inf).max()
    if classes == 2:
        return ((low == 0) | (low == -1)) & (high == 1) & ((data.y == low) | (data.y == 1) | ~counted).all()
    return (low >= 0) & (low < high) & (high < classes) & (data.y % 1 == 0).all()


def check_labels(data: Data, classes: int) -> None:
    """Raise an error that names the cause, unless the labels fit or are traced."""
    if data.y.ndim != 1:
        raise ValueError(f"class labels must have the shape (rows,), not {data.y.shape}")
    if is_traced(data.y, data.weight):
        return
    y, weight = np.asarray(data.y), np.asarray(data.weight)
    if labels_fit(data._replace(y=y, weight=weight), classes):  # type: ignore[arg-type]
        return
    found = np.unique(y[weight > 0])
    if len(found) == 1:
        raise ValueError(f"y holds one class only ({found[0]:g}); at least two are needed")
    raise ValueError(
        f"y holds {len(found)} values from {found[0]:g} to {found[-1]:g}, which are not labels of {classes} "
        "classes. Label two classes ±1 or 0/1; label more 0…C−1 and pass classes=C; "
        "for regression pass loss='squared'"
    )
