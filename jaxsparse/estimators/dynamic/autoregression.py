"""The autoregressive filter that whitens a model's errors."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from jaxsparse.estimators.dynamic.recordings import Signal

MOST_ORDER = 8
# In standard deviations of the output. Smaller errors are those of rounding.
LEAST_SPREAD = 1e-6


def autoregression(
    errors: Sequence[Signal], weights: Sequence[Signal], most: int = MOST_ORDER
) -> tuple[Signal, float]:
    """The filter of the order that the BIC chooses, and the standard deviation of its innovations.

    `errors` are series of one output. NaN is a missing one.
    """
    long_enough = [(own, weight) for own, weight in zip(errors, weights, strict=True) if len(own) > most]
    rows = np.vstack(
        [np.empty((0, most + 1)), *(sliding_window_view(own, most + 1)[:, ::-1] for own, _ in long_enough)]
    )
    weight = np.concatenate([[], *(weight[most:] for _, weight in long_enough)])
    counted = (weight > 0) & ~np.isnan(rows).any(1)
    if most and counted.sum() < 10 * most:
        return autoregression(errors, weights, most // 2)
    rows, weight, count = rows[counted], weight[counted], max(counted.sum(), 1)
    moments = (rows.T * weight) @ rows / count + LEAST_SPREAD**2 * np.eye(most + 1)
    filters = [np.linalg.solve(moments[1:end, 1:end], moments[0, 1:end]) for end in range(1, most + 2)]
    variances = np.array([moments[0, 0] - own @ moments[0, 1 : len(own) + 1] for own in filters])
    order = np.argmin(count * np.log(variances) + np.arange(most + 1) * np.log(count))
    return filters[order], float(np.sqrt(variances[order]))


def stacked_filters(filters: Sequence[Signal]) -> Signal:
    """(outputs, the highest order)."""
    return np.array([np.pad(own, (0, max(map(len, filters)) - len(own))) for own in filters])


def innovations(errors: Signal, filters: Signal) -> Signal:
    """(samples, outputs): what each output's filter leaves of its errors."""
    return np.column_stack(
        [np.convolve(own, np.r_[1, -taps])[: len(own)] for own, taps in zip(errors.T, filters, strict=True)]
    )
