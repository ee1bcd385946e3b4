"""Gross errors: a few values that stand further from the rest than the rest's own tail explains."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsparse.core.scaling import namespace

MOST_ISOLATED = 32
LARGEST = 2 * MOST_ISOLATED + 1
"""How many of the largest values `fence` reads."""

# A power-law tail opens a gap this wide in about 1% of samples, and a lighter tail in fewer.
_SURPRISE, _LEAST_RATIO = 5.0, 2.0
_GROSS_DEVIATIONS = 2.0


def fence(largest: Any, count: Any) -> Any:
    """The largest value that is not isolated, from the falling (…, LARGEST) sizes of `count` values.

    The k largest are isolated if the ratio of the last of them to the next is at least 2, and too large for
    the tail index that Hill's estimator finds in the next √count. k is at most about √count / 4: more rows
    than that are a population. Values that stand out only from zeros, as rare events do, are not isolated.

    >>> sizes = np.r_[50, np.linspace(3, 1, LARGEST - 1)]
    >>> float(fence(sizes, 400)), float(fence(2.0 ** -np.arange(LARGEST), 400))
    (3.0, 1.0)
    """
    xp = namespace(largest)
    k, logs = np.arange(1, MOST_ISOLATED + 1), xp.log(xp.where(largest > 0, largest, xp.nan))
    window = xp.clip(xp.ceil(count**0.5), 1, MOST_ISOLATED).astype(np.int32)
    sums = xp.cumsum(logs, -1)
    tail = (sums[..., k + window - 1] - sums[..., k - 1]) / window - logs[..., k + window]
    gap = logs[..., k - 1] - logs[..., k]
    isolated = (gap > _SURPRISE * tail) & (gap > np.log(_LEAST_RATIO)) & (4 * k <= window + 3)
    return xp.where(isolated, largest[..., k], largest[..., :1]).min(-1)


def fence_of(sizes: Any, count: Any) -> Any:
    """`fence` for each row of (…, values) sizes, of which `count` are real and the rest 0."""
    xp = namespace(sizes)
    sizes = xp.pad(sizes, [*[(0, 0)] * (sizes.ndim - 1), (0, max(LARGEST - sizes.shape[-1], 0))])
    if xp is jnp:
        return fence(lax.top_k(sizes, LARGEST)[0], count)
    return fence(np.sort(np.partition(sizes, -LARGEST)[..., -LARGEST:])[..., ::-1], count)


def gross_residuals(residuals: Array, spread: Any = 1.0) -> Array:
    """(rows,) bool, from (outputs, rows) residuals that are 0 where a row does not count.

    The residual must also pass two standard deviations of the target, its `spread`. Smaller ones do little
    harm, and in data without noise they mark the rows that have most to teach.
    """
    xp = namespace(residuals)
    sizes = xp.abs(residuals / spread).astype(np.float32)
    gross: Array = (sizes > xp.maximum(fence_of(sizes, sizes.any(0).sum()), _GROSS_DEVIATIONS)[:, None]).any(
        0
    )
    return gross
