"""Gross errors: a few values that stand further from the rest than the rest's own tail explains."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxsparse.core.scaling import namespace

MOST_ISOLATED = 32
LARGEST = 2 * MOST_ISOLATED + 1
"""How many of the largest values `fence` reads."""

# A power-law tail opens a gap this wide in 1% to 3% of samples, and a lighter tail in fewer.
_SURPRISE, _LEAST_RATIO = 5.0, 2.0
_GROSS_DEVIATIONS, _REMOTE_DEVIATIONS = 2.0, 6.0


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
    isolated = (gap > _SURPRISE * tail) & (gap > np.log(_LEAST_RATIO)) & (k <= _most(xp, count))
    return xp.where(isolated, largest[..., k], largest[..., :1]).min(-1)


def fence_of(sizes: Any, count: Any) -> Any:
    """`fence` for each row of (…, values) sizes, of which `count` are real and the rest 0."""
    return fence(_largest(sizes), count)


def is_central(standardised: Any, used: Any) -> Any:
    """Whether a row's `used` inputs lie among the others'. No neighbours contradict a remote row."""
    return (abs(standardised * used) < _REMOTE_DEVIATIONS).all(-1)


def gross_residuals(outputs: Any, targets: Any, counted: Any, suspected: Any = False) -> Any:
    """(rows,) bool, from (outputs, rows) predictions and targets, and a bool for each row to judge.

    An isolated residual must also pass two standard deviations of the predictions. Smaller ones do little
    harm, and in data without noise they mark the rows that have most to teach. With `suspected`, the tail
    is not asked: it is enough to be among the few largest, and twice the next.
    """
    xp, count = namespace(outputs, targets), counted.sum().clip(1)
    sizes = (xp.abs(outputs - targets) * counted).astype(np.float32)
    largest, spread = (
        _largest(sizes),
        (xp.square(outputs - (outputs @ counted)[:, None] / count) @ counted / count) ** 0.5,
    )
    bound = xp.where(suspected, _LEAST_RATIO * largest[:, _most(xp, count)], fence(largest, count))
    return (sizes > xp.maximum(bound, _GROSS_DEVIATIONS * spread)[:, None]).any(0)


def _most(xp: Any, count: Any) -> Any:
    return xp.clip(xp.ceil(count**0.5 / 4), 1, MOST_ISOLATED).astype(np.int32)


def _largest(sizes: Any) -> Any:
    xp = namespace(sizes)
    sizes = xp.pad(sizes, [*[(0, 0)] * (sizes.ndim - 1), (0, max(LARGEST - sizes.shape[-1], 0))])
    if xp is jnp:
        return lax.top_k(sizes, LARGEST)[0]
    return np.sort(np.partition(sizes, -LARGEST)[..., -LARGEST:])[..., ::-1]
