"""Which columns can be inputs, and whether each holds numbers or text."""

import logging
import re
from collections import defaultdict
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from jaxsparse.core.texts import FEW_KINDS, are_identifiers, respellings
from jaxsparse.io.tables.names import counted, listed, positional
from jaxsparse.io.tables.reading import MISSING
from jaxsparse.io.tables.table import Table

log = logging.getLogger(__name__)

MOST_CATEGORIES = 200

IDENTIFIER_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|uid|uuid)|id[\W_].*|(row|record|case|sample|patient|serial)[\W_]?(id|no|nr|number)\.?"
    r"|unnamed: \d+)|.*[a-z](Id|ID)"
)
_COUNTER_NAME = re.compile(
    r"(?i)index|idx|row|#|obs|record|case|sample|subject|patient|serial"
    r"|(.*[\W_])?(no|nr|key|code( number)?)\.?"
)
DATE_NAME = re.compile(r"(?i)(.*[\W_])?(date|datum)")
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    rf"(?i)([a-z]{{3,9}},? )?(\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d){{1,2}}|\d{{4}}-[01]\d"
    rf"|(\d\d?[- ])?{_MONTH}[- ](\d\d?,? )?\d{{2,4}}|\d\d?:\d\d(:[\d.,]+)?)([ T].*)?"
)
# Years, spreadsheet days, 20240131 and Unix times all lie above this, and few durations do.
EARLIEST = 1800
_DATES, _IDENTIFIERS = "dates or times", "identifiers"


def input_frame(
    table: Table, names: Sequence[str], *, text: Collection[str] = (), wanted: Collection[str] = ()
) -> pd.DataFrame:
    """Those of `names` that can be inputs, as floats or categories, indexed by row number.

    Args:
        table: the table.
        names: the columns on offer.
        text: columns that hold categories, whatever they look like.
        wanted: columns that are not to be left out as identifiers or dates.
    """
    texts, numeric = {}, []
    left_out = defaultdict(list)
    for name in names:
        cells = tidy_texts(table, name, name in text) if name in text or is_text(table, name) else None
        if name in text or name in wanted:
            reason = None
        elif table.gaps_at(table.places[name]).all():
            reason = "empty"
        else:
            reason = _fault_of_numbers(table, name) if cells is None else _fault_of_texts(cells)
        if reason:
            left_out[reason].append(name)
        elif cells is None:
            numeric.append(name)
        else:
            texts[name] = cells
    for reason, columns in left_out.items():
        log.info(f"Left out as {reason}: {listed(columns)}.")
    if not numeric and not texts:
        raise ValueError(f"{table.source} has no column that can be an input")
    advice = "; mend or empty the cell, or give the column to --text or --drop"
    frame = pd.DataFrame(table.numbers(numeric, advice=advice), table.rows, numeric, copy=False)
    if not texts:
        return frame
    log.info(f"One-hot coded as text: {listed(list(texts))}.")
    frame = pd.concat([frame, pd.DataFrame(texts)], axis=1)
    return frame[[name for name in names if name in frame]]


def is_text(table: Table, name: str) -> bool:
    """Whether a column holds categories, as against numbers with perhaps some stray words."""
    if table.is_typed(table.places[name]) or not (word := table.words(name)).any():
        return False
    if not (number := ~np.isnan(values := table.floats(name))).any():
        return True
    if word.sum() <= number.sum() and word.sum() < max(3, 0.05 * number.sum()):
        return False
    # Many different numbers beside a few recurring words, such as "<0.1", are still measurements.
    return len(np.unique(values[number])) <= FEW_KINDS or table.texts(name)[word].nunique() > FEW_KINDS


def tidy_texts(table: Table, name: str, as_written: bool = False) -> pd.Series:
    """A column as categories, where "yes", "Yes" and "YES." are one, under its most common spelling.

    Taken `as_written`, a word such as NA is a category, unless the user has said that it means a gap.
    """
    cells = table.texts(name, MISSING if as_written and table.missing is MISSING else ())
    merged = respellings(cells.value_counts().to_dict())
    if not merged:
        return cells
    text, first = next(iter(merged.items()))
    log.info(
        f"In {name!r}, {counted(len(merged), 'spelling')} joined a more common one: {text!r} is {first!r}."
    )
    return cells.map(lambda text: merged.get(text, text), na_action="ignore").astype("category")


def holds_dates(texts: Sequence[str]) -> bool:
    """Whether these distinct texts look like dates or times."""
    return bool(np.mean([_DATE.fullmatch(text) is not None for text in texts[:100]]) > 0.8)


def _fault_of_texts(cells: pd.Series) -> str | None:
    found = cells.cat.categories
    if holds_dates(found):
        return _DATES
    if are_identifiers(len(found), cells.count()):
        return _IDENTIFIERS
    return f"text of more than {MOST_CATEGORIES} kinds" if len(found) > MOST_CATEGORIES else None


def _fault_of_numbers(table: Table, name: str) -> str | None:
    """A name only confirms what the values suggest."""
    place = table.places[name]
    unnamed, is_named = name == positional(place), IDENTIFIER_NAME.fullmatch(name)
    if DATE_NAME.fullmatch(name) and not (table.floats(name) < EARLIEST).any():
        return _DATES
    if not (unnamed or place == 0 or is_named or _COUNTER_NAME.fullmatch(name)):
        return None
    values = (values := table.floats(name))[np.isfinite(values)]
    if len(values) < 4 or (values % 1).any():
        return None
    distinct, steps = len(np.unique(values)), np.diff(values)
    is_long, counts_rows = values.min() >= 10_000, (steps == 1).all()
    # Serial numbers are long, or stand in order, or leave few gaps from their start on.
    is_dense = np.ptp(values) < 2 * distinct and (values.min() <= 1 or distinct == len(values))
    is_serial = is_long or (steps >= 0).all() or (steps <= 0).all() or is_dense
    if is_named:
        is_run = distinct == 1 + np.count_nonzero(steps)
        return (
            _IDENTIFIERS if distinct > min(2 * FEW_KINDS, len(values) / 2) and (is_serial or is_run) else None
        )
    if _COUNTER_NAME.fullmatch(name) or (unnamed and place == 0 and table.has_header):
        return _IDENTIFIERS if distinct == len(values) and is_serial else None
    # With no name to go by, only long serial numbers, or a count of the rows beside other inputs, are sure.
    if unnamed and ((is_long and distinct > 0.9 * len(values)) or (counts_rows and len(table.names) > 2)):
        return _IDENTIFIERS
    if counts_rows:
        log.info(f"Column {name!r} counts the rows; if it is no input, --drop it.")
    return None
