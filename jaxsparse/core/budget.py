"""Checks and array sizes for a budget, which may be traced."""

from numbers import Integral
from typing import Any

import numpy as np
from jax import Array

from jaxsparse.core.arrays import xp
from jaxsparse.core.pytree import is_traced


def check_budget(budget: Any, most: float = np.inf, *, least: int = 0, of: str = "connections") -> None:
    """Raise an error that names the cause, unless the budget is in range or is traced."""
    if is_traced(budget):
        return
    value = np.asarray(budget)
    if value.dtype.kind not in "iuf" or not np.isfinite(value).all() or (value % 1).any():
        raise ValueError(f"budget must be a whole number, not {budget!r}")
    if (value < least).any():
        problem = "is negative" if (value < 0).any() else "is too small"
        raise ValueError(f"budget {budget} {problem}: the minimum is {least}")
    if (value > most).any():
        raise ValueError(f"budget {budget} is too large: the maximum is {most}, the number of {of}")


def check_count(name: str, value: Any, least: int = 1) -> None:
    """The same for a setting that is never traced."""
    if not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}")


def budget_fits(budget: Any, most: Any, *, least: Any = 0) -> Array:
    """The checks of `check_budget`, for a traced budget."""
    return xp.asarray((budget >= least) & (budget <= most) & (budget % 1 == 0))


def bucket(size: int, smallest: int = 8, steps: int = 2) -> int:
    """Round up to one of `steps` sizes in each doubling, so that like sizes share a compilation.

    >>> [bucket(size) for size in (1, 9, 13, 25, 100)]
    [8, 12, 16, 32, 128]
    """
    if size <= smallest:
        return smallest
    stride = max(2 ** ((size - 1).bit_length() - 1) // steps, 1)
    return int(-(-size // stride) * stride)
