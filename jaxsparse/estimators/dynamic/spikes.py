"""Isolated readings of an output that the inputs cannot explain, such as a sensor's −999."""

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import median_filter

from jaxsparse.estimators.dynamic.recordings import Recordings

# A spike leaves its neighbours by so many of the signal's larger steps, and by this share of its range.
_STEPS, _RANGE = 8.0, 0.5
_LONGEST = 3  # samples in a row
_FEWEST_SAMPLES, _MOST_LAGS, _MOST_ROWS = 30, 50, 4000


def spikes(data: Recordings) -> NDArray[np.bool_]:
    """(samples, outputs)."""
    found = np.zeros(data.y.shape, bool)
    for output, signal in enumerate(data.y.T):
        rows = np.flatnonzero(~np.isnan(signal) & ~np.isnan(data.u).any(1))
        if len(rows) < _FEWEST_SAMPLES:
            continue
        smooth = median_filter(signal[rows], 2 * _LONGEST + 1, mode="mirror")
        jumps = signal[rows] - smooth
        limit = max(_STEPS * np.quantile(np.abs(np.diff(signal[rows])), 0.95), _RANGE * np.ptp(smooth))
        if (is_far := np.abs(jumps) > limit).any():
            found[rows[is_far], output] = _unexplained(
                data, rows, np.clip(jumps, -limit, limit) if limit else jumps, is_far
            )
    return found


def _unexplained(
    data: Recordings, rows: NDArray[np.int_], jumps: np.ndarray, is_far: NDArray[np.bool_]
) -> np.ndarray:
    """For each far jump, whether most of it is left by a regression on the inputs, as an impulse's is not."""
    chosen = is_far | (np.arange(len(rows)) % -(-len(rows) // _MOST_ROWS) == 0)
    lags = np.arange(min(_MOST_LAGS, chosen.sum() // (10 * max(data.u.shape[1], 1))))
    u = np.nan_to_num(data.u - np.median(data.u[rows], axis=0))
    columns = u[np.maximum(rows[chosen, None] - lags, 0)].reshape(chosen.sum(), -1)
    columns /= np.maximum(np.abs(columns).max(0, initial=0), np.finfo(float).tiny)
    left = jumps[chosen] - columns @ np.linalg.lstsq(columns, jumps[chosen])[0]
    return np.asarray((np.abs(left) > 0.5 * np.abs(jumps[chosen]))[is_far[chosen]])
