"""The bulk of a table, parsed once by PyArrow."""

import array
import contextlib
import csv
import functools
import io
import itertools
import logging
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from jaxsparse.io.tables.layout import Layout, is_footnote
from jaxsparse.io.tables.names import listed
from jaxsparse.io.tables.numbers import COMMA, POINT, matches, parse
from jaxsparse.io.tables.reading import Reading
from jaxsparse.io.tables.source import Opener
from jaxsparse.io.tables.text import Text

log = logging.getLogger(__name__)

_MOST_RETRIES, _LEAST_BLOCK, _MOST_BLOCK, _BLOCK_ROWS = 3, 1 << 20, 1 << 27, 1024


class Bulk(NamedTuple):
    """Typed columns. Those left as text need a second look.

    Attributes:
        rows: each row's number.
        written: from a column's index to its cells as the file has them, if it is not text already.
        shown: for each column, the bits of its first cells.
        blank: the places of the rows whose cells are all empty.
    """

    header: list[str] | None
    rows: np.ndarray
    columns: list[pa.ChunkedArray]
    written: Callable[[int], pa.ChunkedArray]
    shown: np.ndarray
    blank: Sequence[int] = ()


def delimited(layout: Layout, text: Text | None, reading: Reading) -> Bulk:
    """From the file itself, if each of its lines is a record; and else from a copy in which each row is."""
    if not layout.first:
        raise ValueError("it has no rows of data")
    delimiter, lines = text.delimiter if text else ",", text.length - layout.start + 1 if text else 0
    reading.check_cells(lines * layout.width)
    if text and text.is_plain:
        with contextlib.suppress(pa.ArrowInvalid, UnicodeError):
            bulk = _parsed(layout, text, layout.start - 1, delimiter, reading)
            if len(bulk.rows) == lines and not _needs_tidying(bulk.columns):
                return bulk
    rows, blank, copy = array.array("q"), [], io.BytesIO()
    writer = csv.writer(io.TextIOWrapper(copy, "utf-8", newline="", write_through=True))
    for line, cells in layout.records():
        if not any(map(str.strip, cells)):
            blank.append(len(rows))
        rows.append(line)
        writer.writerow(cells)
    tidy = Text(functools.partial(io.BytesIO, copy.getvalue()), "utf-8", ",", len(rows), False)
    return _parsed(layout, tidy, 0, delimiter, reading)._replace(rows=np.array(rows), blank=blank)


def _needs_tidying(columns: list[pa.ChunkedArray]) -> bool:
    """Whether the last row is a footnote, or any row has nothing in it."""
    last = (column[-1].as_py() for column in columns)
    if is_footnote(["" if cell is None else str(cell) for cell in last], len(columns)):
        return True
    empty = pa.scalar(True)
    for column in columns:
        own = pc.equal(pc.utf8_trim_whitespace(column), "") if column.type == "string" else column.is_null()
        if not pc.any(empty := pc.and_(empty, own)).as_py():
            return False
    return True


def _parsed(layout: Layout, text: Text, skip: int, delimiter: str, reading: Reading) -> Bulk:
    types, mark, shown = _types(layout, delimiter, reading)
    names = list(map(str, range(layout.width)))
    longest = max(sum(map(len, row.cells)) + len(row.cells) for row in layout.first)
    block = min(max(_BLOCK_ROWS * longest, _LEAST_BLOCK), _MOST_BLOCK)
    reading_options = pyarrow.csv.ReadOptions(
        block_size=block, skip_rows=skip, column_names=names, encoding=text.encoding
    )
    parsing = pyarrow.csv.ParseOptions(delimiter=text.delimiter, newlines_in_values=not text.is_plain)

    def read(types: dict[str, Any]) -> pa.Table:
        converting = pyarrow.csv.ConvertOptions(
            column_types=types, include_columns=list(types), null_values=reading.gaps, decimal_point=mark
        )
        with text.open() as stream:
            return pyarrow.csv.read_csv(_native(stream), reading_options, parsing, converting)

    for attempt in itertools.count():
        try:
            columns = read(dict(zip(names, types, strict=True))).columns
            break
        except pa.ArrowInvalid as error:
            # A later cell is not as the first ones were, so its column is left as text.
            if (
                not (failed := re.match(r"In CSV column #(\d+)", str(error)))
                or types[int(failed[1])] == "string"
            ):
                raise
            types = [
                "string" if attempt >= _MOST_RETRIES or name == failed[1] else own
                for name, own in zip(names, types, strict=True)
            ]
    written = functools.cache(lambda index: read({names[index]: "string"}).column(0))
    return Bulk(layout.header, layout.start + np.arange(len(columns[0])), columns, written, shown)


def _types(layout: Layout, delimiter: str, reading: Reading) -> tuple[list[str], str, np.ndarray]:
    """By the first rows: each column's type, the decimal mark, and how each column's numbers are written.

    A column is parsed as floats only if that cannot take a mark of thousands for a decimal one.
    """
    rows = [(row.cells + [""] * layout.width)[: layout.width] for row in layout.first]
    cells = pa.array(itertools.chain.from_iterable(rows), pa.string())
    values, kinds = (part.reshape(len(rows), -1) for part in parse(cells, reading.gaps))
    shown = np.bitwise_or.reduce(kinds)
    mark = reading.decimal or ("," if np.sum(shown & COMMA > 0) > np.sum(shown & POINT > 0) else ".")
    is_bare = matches(cells, rf"^[+-]?\d*[{mark}]?\d*([eE][+-]?\d+)?$").reshape(kinds.shape)
    is_plain = np.where(np.isnan(values), kinds == 0, is_bare).all(0)
    is_sure = bool(reading.decimal) or (delimiter == "," and mark == "." and reading.usual != ",")
    floats = is_plain & (is_sure | (shown & (POINT if mark == "." else COMMA) > 0))
    return (
        np.where(floats, "float64", np.where(is_plain & (shown == 0), "int64", "string")).tolist(),
        mark,
        shown,
    )


def parquet(opener: Opener, reading: Reading) -> Bulk:
    from pyarrow.parquet import ParquetFile

    with opener() as stream:
        file = ParquetFile(_native(stream), pre_buffer=False)
        facts = file.metadata
        reading.check_cells(facts.num_rows * facts.num_columns)
        reading.check_bytes(
            sum(facts.row_group(index).total_byte_size for index in range(facts.num_row_groups))
        )
        table = file.read()
    # pandas stores its row labels as a column with a made-up name.
    fields = {i: field for i, field in enumerate(table.schema) if not field.name.startswith("__index_level_")}
    columns = {index: _plain(table.column(index)) for index in fields}
    if odd := [fields.pop(index).name for index, column in columns.items() if column is None]:
        log.info(f"Left out, since they hold neither numbers nor text: {listed(odd)}.")
    if not fields or not len(table):
        raise ValueError(f"it has no {'rows of data' if fields else 'columns'}")
    kept = [columns[index] for index in fields]
    header, rows = [field.name for field in fields.values()], 1 + np.arange(len(table))
    return Bulk(header, rows, kept, lambda index: kept[index].cast("string"), np.zeros(len(kept), np.uint8))


def _native(stream: Any) -> Any:
    """PyArrow reads a file of its own opening without Python's lock."""
    return pa.OSFile(stream.name) if isinstance(stream, io.BufferedReader) else stream


def _plain(column: Any) -> Any:
    """As numbers, text, or something else that can be written as text; else None."""
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    if pa.types.is_decimal(kind) or pa.types.is_float16(kind) or pa.types.is_null(kind):
        return column.cast("float64")
    if str(kind) in ("string", "large_string", "string_view"):
        return column if pa.types.is_dictionary(column.type) else column.cast("string")
    is_plain = pa.types.is_primitive(kind) and not pa.types.is_interval(kind)
    return column.cast("int64" if pa.types.is_duration(kind) else kind) if is_plain else None
