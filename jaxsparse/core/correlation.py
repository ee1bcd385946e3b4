"""The correlation of one signal with the past of another."""

from collections.abc import Sequence

import numpy as np


def correlations(now: np.ndarray, earlier: np.ndarray, lags: Sequence[int] | np.ndarray) -> np.ndarray:
    """Of now(t) with earlier(t − lag), for each lag. NaN is a gap, and a constant signal gives 0."""
    margin = int(np.abs(lags).max(initial=0))
    count, now, padded = np.isfinite(now).sum(), _standardised(now), np.pad(_standardised(earlier), margin)
    return np.array([now @ padded[margin - lag :][: len(now)] / max(count, 1) for lag in lags])


def _standardised(signal: np.ndarray) -> np.ndarray:
    values = signal[np.isfinite(signal)]
    if not len(values) or np.ptp(values) == 0:
        return np.zeros(len(signal))
    return np.where(np.isfinite(signal), (signal - values.mean()) / values.std(), 0)
