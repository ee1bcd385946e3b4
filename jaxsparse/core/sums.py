"""Sums over arrays that do not fit a cache."""

from collections.abc import Callable

import jax
from jax import Array

_LARGE, _FOLDS = 2**17, 8


def sum_of(term: Callable[[Array], Array], values: Array) -> Array:
    """`term(values).sum()`, for an elementwise `term`.

    A CPU would write all the terms to memory and read them back. Adding slices first leaves an eighth.
    """
    rows = len(values) // _FOLDS if values.size >= _LARGE and jax.default_backend() == "cpu" else 0
    if not rows:
        return term(values).sum()
    folded = sum(term(values[i * rows : (i + 1) * rows]) for i in range(1, _FOLDS))
    return (term(values[:rows]) + folded).sum() + term(values[_FOLDS * rows :]).sum()
