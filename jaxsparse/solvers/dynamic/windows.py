"""A long record cut into lanes that are simulated side by side."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxsparse.core.budget import bucket
from jaxsparse.core.pytree import pytree

# A group of lanes is worked on at once. Its size bounds the memory that a Jacobian takes.
_GROUP_SAMPLES = 16_384
_FEWEST_LANES = 4


@pytree
class Windows:
    """Standardised signals, in groups of lanes. A lane starts from the outputs measured before it.

    Attributes:
        signals: (groups, channels, max_lag + steps, lanes); outputs first, and 0 in a gap.
        live: (groups, steps, lanes); 0 where a sample or its lags lie in a gap. A simulation restarts there.
        weight: (groups, steps, lanes), how much each sample's error counts.
    """

    signals: Any
    live: Any
    weight: Any


def cut(
    signals: NDArray[np.float64],
    live: NDArray[np.bool_],
    weights: NDArray[np.float64],
    max_lag: int,
    steps: int,
    most: int | None = None,
) -> Windows:
    """Windows of about `steps` samples, which hold each counted sample once.

    Windows overlap: each first runs through some samples that do not count, so that the noise in its measured
    start has died away when the counting begins.

    Args:
        signals: (samples, channels), outputs first.
        live: (samples,), the samples whose lags cross no gap.
        weights: (samples,), how much each live sample's error counts; 0 for the others.
        max_lag: the largest lag.
        steps: the length of a lane. A record that is not much longer becomes one lane.
        most: keep only about this many samples, in lanes spread over the record.
    """
    first, end = int(np.argmax(live)), len(live) - int(np.argmax(live[::-1]))
    if end - first <= 2 * steps:
        steps, run_in = bucket(end - first, 256, 4), 0
    else:
        run_in = steps // 8
    starts = np.arange(first, end - run_in, steps - run_in)
    rows = starts + np.arange(-max_lag, steps)[:, None]
    inside = rows[max_lag:] < end
    rows = np.minimum(rows, end - 1)
    weight = weights[rows[max_lag:]] * inside
    weight[:run_in, 1:] = 0
    signals, kept = np.nan_to_num(signals), np.arange(len(starts))
    if most is not None and len(kept) > (wanted := max(most // steps, _FEWEST_LANES)):
        kept = np.flatnonzero(weight.any(0))
        kept = kept[_spread(signals[rows[:, kept]], min(wanted, len(kept)))]
    groups = -(-len(kept) // max(_GROUP_SAMPLES // steps, _FEWEST_LANES))
    lanes = -(-len(kept) // groups)

    def grouped(array: NDArray[Any]) -> NDArray[np.float64]:
        padded = np.zeros((*array.shape[:-1], groups * lanes))
        padded[..., : len(kept)] = array
        return np.moveaxis(padded.reshape(*array.shape[:-1], groups, lanes), -2, 0)

    rows = rows[:, kept]
    return Windows(
        grouped(signals.T[:, rows]),
        grouped(live[rows[max_lag:]] & inside[:, kept]),
        grouped(weight[:, kept]),
    )


def _spread(windows: NDArray[np.float64], wanted: int) -> NDArray[np.int_]:
    """Of each of `wanted` runs of lanes, the one that reaches furthest: extremes shape a nonlinear model."""
    reach = np.abs(windows).max(axis=0).sum(axis=1)
    return np.array([run[np.argmax(reach[run])] for run in np.array_split(np.arange(len(reach)), wanted)])
