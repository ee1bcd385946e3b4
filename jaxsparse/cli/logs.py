"""Tables as recordings: their time column, and the readings that are left out."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from jaxsparse.cli.terminal import note
from jaxsparse.estimators.dynamic.recordings import Recordings
from jaxsparse.estimators.dynamic.spikes import spikes
from jaxsparse.estimators.dynamic.timing import TIME_NAME, Clock, clock_of
from jaxsparse.io.tables import Table
from jaxsparse.io.tables.dates import is_in_order, read_times
from jaxsparse.io.tables.inputs import DATE_NAME, holds_dates, is_text
from jaxsparse.io.tables.names import counted, listed

_DAY = 86_400
_MOSTLY = 0.9


def read_clock(table: Table, signals: Sequence[str], time: str | None, no_time: bool) -> Clock | None:
    """By the column that is named, or else by one that is found among those that are no signal."""
    if no_time and time is not None:
        raise ValueError("--no-time takes the rows as they stand, so it does not go with --time")
    try:
        name = None if no_time else _time_column(table, signals) if time is None else table.find(time)
        if name is None:
            return None
        clock = clock_of(
            _times(table, name), lambda row: f"{table.source}, row {table.rows[row]}, column {name!r}"
        )
    except ValueError as error:
        advice = ". --time names another column, and --no-time takes the rows as they stand"
        raise ValueError(f"{error}{advice * (time is None)}") from None
    facts = [f"a sample time of {clock.sample_time or 1:.6g}"]
    facts += [counted(clock.length - len(table), "outage")] * (clock.length > len(table))
    facts += ["another order than the file's"] * bool((np.diff(clock.places) < 0).any())
    note(f"{table.source}: {name!r} gives {', and '.join(facts)}.")
    return clock


def _times(table: Table, name: str) -> np.ndarray:
    times = read_times(table, name)
    is_time_of_day = is_text(table, name) and np.nanmax(times) - np.nanmin(times) < _DAY
    return np.unwrap(times, period=_DAY) if is_time_of_day and not np.isnan(times).any() else times


def _time_column(table: Table, signals: Sequence[str]) -> str | None:
    """Of several, the finest."""
    found = {}
    for name in (name for name in table.names if name not in signals):
        is_dated = is_text(table, name) and holds_dates(table.texts(name).cat.categories)
        if is_dated or (
            not is_text(table, name) and (TIME_NAME.fullmatch(name) or DATE_NAME.fullmatch(name))
        ):
            times = _times(table, name)
            # A `t` that goes up and down is a temperature.
            if not np.isnan(times).all() and (name != "t" or abs(np.sign(np.diff(times)).mean()) > _MOSTLY):
                found[name] = times
    if not found:
        return None
    counts = {name: len(np.unique(times)) for name, times in found.items()}
    name = max(counts, key=counts.__getitem__)
    if (
        2 * counts[name] <= len(table) + 2
        and is_in_order(found[name])
        and not found[name][0] > found[name][-1]
    ):
        note(f"{table.source}: {name!r} is too coarse to time the samples, so rows are taken as they stand.")
        return None
    return name


def without_spikes(data: Recordings, tables: Sequence[Table], outputs: Sequence[str]) -> Recordings:
    """With a note that names their rows."""
    found = spikes(data)
    cells = [(*data.locate(int(sample)), output) for sample, output in np.argwhere(found)]
    for number, output in sorted({(number, output) for number, _, output in cells}):
        rows = [
            str(tables[number].rows[row]) for own, row, column in cells if (own, column) == (number, output)
        ]
        note(
            f"{tables[number].source}: {outputs[output]!r} has {counted(len(rows), 'isolated reading')} "
            f"that the inputs cannot explain. Left out: row {listed(rows).replace(chr(39), '')}."
        )
    return data.without(found)
