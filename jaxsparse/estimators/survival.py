"""Survival data: a time and an event for each row."""

import re
import warnings
from typing import Any

import numpy as np
import pandas as pd

from jaxsparse.core.losses import Cox
from jaxsparse.estimators.frames import as_pandas, numbers_of

_TIME = re.compile(r"(?i)(.*[\W_])?(\w{0,4}time|duration|tenure)([\W_].*)?")
_EVENT = re.compile(r"(?i)(.*[\W_])?(event|status|death|died|dead|censor\w*)([\W_].*)?")


def _named(y: Any) -> pd.DataFrame | None:
    if isinstance(y, np.ndarray) and y.dtype.names:
        return pd.DataFrame(y)
    return y if isinstance(y, pd.DataFrame) else None


def time_and_event(y: Any) -> np.ndarray:
    """(rows, 2), from a frame or structured array with these two names, or with two columns, one of bools."""
    if (frame := _named(as_pandas(y))) is not None:
        frame = frame.rename(columns=lambda name: str(name).lower())
        is_bool = [dtype.kind == "b" for dtype in frame.dtypes]
        if all(list(frame).count(name) == 1 for name in ("time", "event")):
            return numbers_of(frame[["time", "event"]])
        if sorted(is_bool) == [False, True] and not any("censor" in name for name in frame):
            return numbers_of(frame.iloc[:, np.argsort(is_bool)])
    found = f"a {type(y).__name__}" if frame is None else f"one with {list(frame)[:10]}"
    raise ValueError(f"y must be a frame or a structured array with `time` and `event`, not {found}")


def refuse_survival(y: Any) -> None:
    """For a regressor: as two outputs, censored times would count as if they were complete."""
    advice = "fit survival data with SparseCox, and two outputs under other names or as a plain array"
    if (frame := _named(y)) is not None and frame.shape[1] == 2:
        first, second = map(str, frame)
        pairs = (first, second), (second, first)
        if frame is not y or any(_TIME.fullmatch(one) and _EVENT.fullmatch(other) for one, other in pairs):
            raise ValueError(f"y holds {first!r} and {second!r}, like a time and an event; {advice}")


def warn_of_survival(y: np.ndarray) -> None:
    """The same, where only the values suggest it."""
    if y.shape[1:] == (2,) and y.min() >= 0 and sorted(len(pd.unique(each)) > 2 for each in y.T) == [0, 1]:
        warnings.warn(
            "y looks like a time and an event, and is fitted as two outputs; for survival data use SparseCox",
            stacklevel=2,
        )


def _earlier(keys: np.ndarray, risk: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """(2, rows): the weight of the rows with a lower key and risk (a tie as half); and with any risk."""
    order, rows = np.argsort(keys), len(keys)
    count, rank = np.searchsorted(keys[order], keys), np.unique(risk, return_inverse=True)[1]
    lower = np.zeros(rows)
    # The first `count` rows of the order are a union of blocks whose sizes are powers of two.
    for power in range(rows.bit_length()):
        cells = (np.arange(rows) >> power) * rows + rank[order]
        ranked = np.argsort(cells)
        cells, sums = cells[ranked], np.r_[0, np.cumsum(weight[order][ranked])]
        start = ((count >> power) - 1) * rows
        first, below, up_to = (sums[np.searchsorted(cells, start + edge)] for edge in (0, rank, rank + 1))
        lower += (count >> power & 1) * ((below + up_to) / 2 - first)
    return np.stack([lower, np.r_[0, np.cumsum(weight[order])][count]])


def ordered_pairs(y: np.ndarray, risk: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """(2, rows): of the pairs that a row is in whose order is known, those that `risk` gets right, and all.

    A row that is censored at the time of an event has survived it.
    """
    time, event = y.T
    keys = 2 * np.unique(-time, return_inverse=True)[1] + event
    return np.asarray(
        weight * (event * _earlier(keys, risk, weight) + _earlier(-keys, -risk, weight * event))
    )


def concordance(y: np.ndarray, risk: np.ndarray, weight: np.ndarray) -> float:
    """Harrell's index."""
    Cox().check_targets(y)
    right, pairs = ordered_pairs(y, risk, weight).sum(1)
    return float(right / pairs) if pairs else np.nan


def survival_at(baseline: np.ndarray, risk: np.ndarray, times: Any) -> np.ndarray:
    """(rows, times), from `Cox.baseline`. Past the last time that training saw, nothing is known: NaN."""
    times = np.atleast_1d(np.asarray(times, float))
    hazard = np.r_[0, baseline[1]][np.searchsorted(baseline[0], times, side="right")]
    with np.errstate(divide="ignore", over="ignore"):
        survival = np.exp(-np.exp(risk[:, None] + np.log(hazard)))
    return np.where(times <= baseline[0, -1], survival, np.nan)


def kaplan_meier(y: np.ndarray, time: float) -> tuple[float, float]:
    """The share with no event by this time, and how many uncensored rows would know it as well."""
    times, events = np.unique(y[(y[:, 1] > 0) & (y[:, 0] <= time), 0], return_counts=True)
    at_risk = len(y) - np.searchsorted(np.sort(y[:, 0]), times)
    survival = float(np.prod(1 - events / at_risk))
    if not 0 < survival < 1:
        return survival, float(max(events.sum(), np.sum(y[:, 0] >= time), 1))
    # From Greenwood's variance.
    return survival, float((1 - survival) / survival / np.sum(events / at_risk / (at_risk - events)))
