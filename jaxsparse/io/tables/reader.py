"""From a file to a `Table`."""

import contextlib
import dataclasses
import functools
import io
import logging
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jaxsparse.core.texts import fold
from jaxsparse.io.tables.bulk import Bulk, delimited, parquet
from jaxsparse.io.tables.layout import lay_out
from jaxsparse.io.tables.names import counted, positional, tidy_names
from jaxsparse.io.tables.numbers import parse, settle
from jaxsparse.io.tables.reading import MISSING, Reading
from jaxsparse.io.tables.source import STANDARD_INPUT, Opener, chunks, first_bytes, opener_of
from jaxsparse.io.tables.table import Table
from jaxsparse.io.tables.text import Text
from jaxsparse.io.tables.totals import without_totals
from jaxsparse.io.tables.workbook import WORKBOOK_SIGNATURES, workbook_rows

log = logging.getLogger(__name__)

_BATCH_CELLS = 200_000


def read_table(
    path: str | Path | bytes, reading: Reading | None = None, expected: Iterable[str] = (), source: str = ""
) -> Table:
    """Read delimited text, a workbook or Parquet, compressed or not.

    Args:
        path: the file, "-" for standard input, or unpacked bytes. The contents decide the format.
        reading: what the user has said about it.
        expected: column names that the caller will ask for. They tell the header from titles and units.
        source: what messages call it; by default its path.

    Raises:
        ValueError: naming the file and the cause.
    """
    source, reading = (
        source or ("standard input" if str(path) == STANDARD_INPUT else str(path)),
        reading or Reading(),
    )
    # A number is a column's position, unless it is a year.
    names = {fold(name) for name in expected if not re.fullmatch(r"(?!(19|20)\d\d$)[-+\d.\s]*", name)}
    with _naming(source):
        opener = functools.partial(io.BytesIO, path) if isinstance(path, bytes) else opener_of(path, reading)
        return without_totals(_table(source, opener, reading, names), reading.totals)


@contextlib.contextmanager
def _naming(source: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, pa.ArrowException) as error:
        raise ValueError(f"{source}: {error}") from error


def _table(source: str, opener: Opener, reading: Reading, expected: set[str]) -> Table:
    if not (start := first_bytes(opener)):
        raise ValueError("the file is empty")
    text, missing = None, MISSING
    if start.startswith(b"PAR1"):
        # It has a mark of its own for a missing cell.
        bulk, missing = parquet(opener, reading), ("",)  # type: ignore[assignment]
    elif start.startswith(WORKBOOK_SIGNATURES):
        rows = workbook_rows(b"".join(chunks(opener, reading)), reading)
        bulk = delimited(lay_out(rows, ",", reading.header, expected), None, reading)
    else:
        text = Text.of(opener, reading, expected)
        bulk = delimited(
            lay_out(text.rows(reading.skip), text.delimiter, reading.header, expected), text, reading
        )
    parsed, shown = _second_look(bulk, reading)
    decimal = settle(shown, parsed, text.delimiter if text else ",", reading)
    names = [*(bulk.header or [""] * len(bulk.columns))]
    table = Table(
        source,
        names,
        bulk.header is not None,
        bulk,
        parsed,
        missing if reading.na is None else reading.gaps,
        decimal,
    )
    # Trailing separators leave columns with neither a name nor cells.
    while len(names) > 1 and not names[-1] and table.gaps_at(len(names) - 1).all():
        names.pop()
    if bulk.header is None:
        log.info(
            f"No header was found: the columns are named by position, up to {positional(len(names) - 1)}."
        )
    return _without_spacers(dataclasses.replace(table, names=tidy_names(names)), np.array(bulk.blank, int))


def _second_look(bulk: Bulk, reading: Reading) -> tuple[dict[int, tuple[Any, Any]], np.ndarray]:
    """The values and bits of the cells in each column of text, and the bits of every column."""
    texts = [index for index, column in enumerate(bulk.columns) if column.type == "string"]
    parsed: dict[int, tuple[Any, Any]] = {}
    shown, size = bulk.shown.copy(), _BATCH_CELLS // len(bulk.rows) + 1
    for batch in (texts[start : start + size] for start in range(0, len(texts), size)):
        cells = pa.concat_arrays([chunk for index in batch for chunk in bulk.columns[index].chunks])
        parts = parse(pc.utf8_trim_whitespace(cells).fill_null(""), reading.gaps)
        values, kinds = (part.reshape(len(batch), -1) for part in parts)
        parsed |= dict(zip(batch, zip(values, kinds, strict=True), strict=True))
        shown[batch] = np.bitwise_or.reduce(kinds, axis=1)
    return parsed, shown


def _without_spacers(table: Table, blank: np.ndarray) -> Table:
    """Rows of empty cells may be records if there is one column, or each has gaps in other rows too."""
    places = range(len(table.names))
    if not len(blank) or len(places) == 1 or all(table.gaps_at(place).sum() > len(blank) for place in places):
        return table
    kept = np.delete(np.arange(len(table)), blank)
    if len(within := blank[blank < kept[-1]]):
        log.info(f"Skipped {counted(len(within), 'row')} of empty cells, from row {table.rows[within[0]]}.")
    return dataclasses.replace(table, records=kept)
