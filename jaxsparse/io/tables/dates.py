"""A column of dates or times, as numbers that sort."""

import re
import warnings

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.tseries.api import guess_datetime_format

from jaxsparse.io.tables.inputs import is_text
from jaxsparse.io.tables.names import listed
from jaxsparse.io.tables.table import Table

_SAMPLES = 12
_SHORT_YEAR = re.compile(r"(?i)^(\d\d?[-/.]\d\d?[-/.]|(?:\d\d?[- ])?[a-z]{3,}[- ])(\d\d)(?=$| \d+:)")
_PERIOD = r"\d{4}\W?[QMW]\d\d?"
_CLOCKS = ("%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M %p", "%I:%M:%S %p")


def read_times(table: Table, name: str) -> NDArray[np.float64]:
    """For each row, its time: seconds for a date, and else as written; NaN where the cell is empty."""
    if not is_text(table, name):
        return table.numbers([name], advice=", as the other times are")[:, 0]
    cells = table.texts(name).cat
    readings = [np.append(times, np.nan)[cells.codes] for times in _readings(cells.categories)]
    unread = [np.isnan(times) & (cells.codes >= 0).to_numpy() for times in readings]
    whole = [times for times, failed in zip(readings, unread, strict=True) if not failed.any()]
    if not whole:
        row = int(min(unread, key=np.sum).argmax())
        raise ValueError(
            f"{table.source}, row {table.rows[row]}, column {name!r}: "
            f"{listed([table.cells(name)[row].as_py()])} is no date or time, or is not written as the others"
        )
    whole = [times for times in whole if is_in_order(times)] or whole
    ranks = [np.unique(times, return_inverse=True)[1] for times in whole]
    if any(not np.array_equal(own, ranks[0]) for own in ranks):
        raise ValueError(
            f"{table.source}: the dates in {name!r} may have the day or the month first, and their order "
            "depends on which; sort the rows by date, or write dates as 2024-01-31"
        )
    # Taken for the month, the day would put a month between two nights.
    return np.asarray(min(whole, key=lambda times: np.nanmax(times) - np.nanmin(times)))


def is_in_order(times: NDArray[np.float64]) -> bool:
    """Whether the times that are there never fall, or never rise."""
    steps = np.diff(times[~np.isnan(times)])
    return bool((steps >= 0).all() or (steps <= 0).all())


def _readings(texts: pd.Index) -> list[NDArray[np.float64]]:
    """The texts' times under each format that some of them suggest. One format must serve a whole column."""
    if texts.str.fullmatch(_PERIOD).all():
        parts = texts.str.extract(r"(\d{4})\D+(\d+)").astype(float)
        return [(np.ptp(parts[1]) * parts[0] + parts[0] + parts[1]).to_numpy()]
    samples = texts[:: max(len(texts) // _SAMPLES, 1)]
    formats = dict.fromkeys(["ISO8601", *(found for text in samples for found in _formats(text))])
    parsed = (pd.to_datetime(texts, format=found, errors="coerce", utc=True) for found in formats)
    return [(times - pd.Timestamp(0, tz="UTC").as_unit("s")).total_seconds().to_numpy() for times in parsed]


def _formats(text: str) -> list[str]:
    if re.match(r"\d\d?:", text):
        return list(_CLOCKS)
    # pandas guesses no format for a year of two digits, nor for a month without a day.
    long, is_short = _SHORT_YEAR.subn(r"\g<1>20\2", text)
    if month := re.fullmatch(r"[^\W\d]{3,}(\W)\d{4}", long):
        return [f"{name}{month[1]}%{'y' if is_short else 'Y'}" for name in ("%b", "%B")]
    with warnings.catch_warnings(action="ignore"):
        guesses = [guess_datetime_format(long, dayfirst=first) for first in (False, not text[:4].isdigit())]
    return [found.replace("%Y", "%y") if is_short else found for found in guesses if found]
