"""From time stamps to the order of the samples, the sample time and the outages."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

TIME_NAME = re.compile(
    r"(?i)((?-i:t)|time|time[\W_]?stamp|date[\W_]?time)([\W_]+(m?s|secs?|seconds|min|h|utc)\W*)?"
)
# In samples. Jitter under a quarter is accepted, and the rest allows for the error of the fitted clock.
_MOST_JITTER, _MOST_ODD = 0.3, 0.499
# After so many samples a logger may resume in any phase. So many slow steps in a row are another rate.
_LONG_OUTAGE = 10


class Clock(NamedTuple):
    """`places` says where each row stands in time order, where an outage takes one place."""

    places: NDArray[np.int_]
    sample_time: float | None

    @classmethod
    def even(cls, length: int) -> Clock:
        return cls(np.arange(length), None)

    @property
    def length(self) -> int:
        return int(self.places.max(initial=-1)) + 1


def clock_of(times: NDArray[np.float64], where: Callable[[int], str]) -> Clock:
    """`where` names a row, for a message.

    >>> clock_of(np.array([9.0, 8.5, 8.0, 1.0, 0.5, 0.0]), str)
    Clock(places=array([6, 5, 4, 2, 1, 0]), sample_time=0.5)
    """
    if not np.isfinite(times).all():
        raise ValueError(f"{where(int(np.isfinite(times).argmin()))}: the time is missing")
    if len(times) < 2:
        return Clock.even(len(times))
    order = np.argsort(times, stable=True)
    elapsed = times[order] - times[order[0]]
    steps = np.diff(elapsed)
    if not steps.all():
        raise ValueError(
            f"{where(int(order[1:][steps == 0].min()))}: an earlier row has the same time. Drop repeated "
            "rows, give separate runs as separate recordings, or log the time more finely"
        )
    step = float(np.quantile(steps, 0.5, method="lower"))
    step = float(steps[np.abs(steps / step - 1) < 0.5].mean())
    counts = np.maximum(np.rint(steps / step), 1)
    part = np.r_[0, np.cumsum(counts > _LONG_OUTAGE)]
    ticks, elapsed = (_centred(values, part) for values in (np.r_[0, np.cumsum(counts)], elapsed))
    odd = np.where(counts > _LONG_OUTAGE, 0, np.abs(steps / step - counts))
    step = float(ticks @ elapsed / (ticks @ ticks))
    slow = np.convolve(counts > 1, np.ones(_LONG_OUTAGE))[_LONG_OUTAGE - 1 :] == _LONG_OUTAGE
    if slow.any() or odd.max() > _MOST_ODD or np.abs(elapsed / step - ticks).max() > _MOST_JITTER:
        first = int((slow if slow.any() else odd >= 0.9 * odd.max()).argmax())
        raise ValueError(
            f"{where(int(order[first + 1]))}: the sampling is uneven. This sample comes "
            f"{steps[first]:.6g} after the one before, where the usual step is {np.median(steps):.6g}. "
            "Resample to an even rate"
        )
    places = np.empty(len(times), int)
    places[order] = np.r_[0, np.cumsum(1 + (counts > 1))]
    return Clock(places, float(f"{step:.10g}"))


def _centred(values: NDArray[np.float64], part: NDArray[np.int_]) -> NDArray[np.float64]:
    return np.asarray(values - (np.bincount(part, values) / np.bincount(part))[part])


def timed(signal: Any, where: str) -> Clock | None:
    """The clock in a pandas object's index or in its column of dates; None if it has none."""
    if not isinstance(signal, pd.DataFrame | pd.Series):
        return None
    index = next((pd.Index(signal[name]) for name in date_columns(signal)), signal.index)
    if isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex | pd.PeriodIndex) and len(index):
        stamps = index.to_timestamp() if isinstance(index, pd.PeriodIndex) else index
        times = (stamps - stamps.min()).total_seconds().to_numpy()
        if index.freq is not None and len(index) > 1 and not isinstance(index, pd.PeriodIndex):
            # Working days are even by their own calendar.
            times = np.sign(times[1] - times[0]) * np.median(np.abs(np.diff(times))) * np.arange(len(times))
    elif index.dtype.kind in "iuf" and TIME_NAME.fullmatch(str(index.name)):
        times = (index - index.min()).to_numpy(float, na_value=np.nan)
    else:
        return None
    return clock_of(times, lambda row: f"row {row}{where}, at {index[row]}")


def date_columns(signal: Any) -> list[Any]:
    """Those of a frame's columns that hold dates or durations."""
    kinds = signal.dtypes.items() if isinstance(signal, pd.DataFrame) else ()
    return [name for name, kind in kinds if kind.kind in "mM"]


def shared_sample_time(clocks: list[float | None]) -> float | None:
    """That of all the recordings that have one."""
    known = [one for one in clocks if one is not None]
    if known and max(known) > 1.05 * min(known):
        raise ValueError(
            f"the sample times differ: {min(known):.6g} and {max(known):.6g}. Resample to one rate"
        )
    return known[0] if known else None
