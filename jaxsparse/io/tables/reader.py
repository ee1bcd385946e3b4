"""From a file to a `Table`."""

import contextlib
import dataclasses
import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jaxsparse.core.texts import fold
from jaxsparse.io.tables.formats import WORKBOOK_SIGNATURES, Row, text_rows, workbook_rows
from jaxsparse.io.tables.layout import lay_out
from jaxsparse.io.tables.names import counted, listed, positional, tidy_names
from jaxsparse.io.tables.numbers import Kind, parse, settle_marks
from jaxsparse.io.tables.reading import Reading
from jaxsparse.io.tables.source import STANDARD_INPUT, read_bytes
from jaxsparse.io.tables.table import Table

log = logging.getLogger(__name__)

_BLOCK_CELLS = 200_000


class _Cells(NamedTuple):
    """Formats that type their numbers count as comma-separated, since they write a decimal point."""

    header: list[str] | None
    lines: Sequence[int]
    blocks: list[pa.Array]
    delimiter: str = ","
    blank: Sequence[int] = ()


def read_table(path: str | Path, reading: Reading | None = None, expected: Iterable[str] = ()) -> Table:
    """Read delimited text, a workbook or Parquet, compressed or not; "-" is standard input.

    Args:
        path: the file. Its contents decide its format, not its name.
        reading: what the user has said about it.
        expected: column names that the caller will ask for. They tell the header from titles and units.

    Raises:
        ValueError: naming the file and the cause.
    """
    source = "standard input" if str(path) == STANDARD_INPUT else str(path)
    reading = reading or Reading()
    with _naming(source):
        data = read_bytes(path, reading)
    return parse_table(data, source, reading, expected)


def parse_table(data: bytes, source: str, reading: Reading, expected: Iterable[str] = ()) -> Table:
    """`read_table` for bytes that are at hand and unpacked."""
    names = {fold(name) for name in expected if not re.fullmatch(r"[-+\d.\s]*", name)}
    with _naming(source):
        cells = _cells(data, reading, names)
        if not cells.lines:
            raise ValueError("it has no rows of data")
        return _table(source, cells, reading)


@contextlib.contextmanager
def _naming(source: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, pa.ArrowException) as error:
        raise ValueError(f"{source}: {error}") from error


def _cells(data: bytes, reading: Reading, expected: set[str]) -> _Cells:
    if not data:
        raise ValueError("the file is empty")
    if data.startswith(b"PAR1"):
        header, blocks = _parquet_blocks(data, reading)
        return _Cells(header, range(1, sum(map(len, blocks)) // len(header) + 1), blocks)
    if is_workbook := data.startswith(WORKBOOK_SIGNATURES):
        rows, delimiter = workbook_rows(data, reading), ","
    else:
        rows, delimiter = text_rows(data, reading, expected)
    line_ends = 0 if is_workbook else data.count(b"\n") or data.count(b"\r")
    reading.check_cells(line_ends)
    layout = lay_out(rows, delimiter, reading.header, expected)
    reading.check_cells(line_ends * layout.width)
    lines: list[int] = []
    blocks = []
    for batch in _batches(layout.rows, _BLOCK_CELLS // layout.width + 1):
        lines += [row.line for row in batch]
        reading.check_cells(len(lines) * layout.width)
        cells = pa.array(list(chain.from_iterable(row.cells for row in batch)), pa.large_string())
        blocks.append(pc.utf8_trim_whitespace(cells).cast(pa.string()))
    return _Cells(layout.header, lines, blocks, delimiter, layout.blank)


def _batches(rows: Iterator[Row], size: int) -> Iterator[list[Row]]:
    return iter(lambda: list(islice(rows, size)), [])


def _parquet_blocks(data: bytes, reading: Reading) -> tuple[list[str], list[pa.Array]]:
    from pyarrow.parquet import ParquetFile

    file = ParquetFile(pa.BufferReader(data))
    facts, names = file.metadata, file.schema_arrow.names
    reading.check_cells(facts.num_rows * facts.num_columns)
    reading.check_bytes(sum(facts.row_group(index).total_byte_size for index in range(facts.num_row_groups)))
    if nested := [field.name for field in file.schema_arrow if pa.types.is_nested(field.type)]:
        log.info(f"Left out, since they hold lists or records: {listed(nested)}.")
    # pandas stores its row labels as a column with a made-up name.
    kept = [i for i, name in enumerate(names) if name not in nested and not name.startswith("__index_level_")]
    if not kept:
        raise ValueError("it has no columns")
    blocks = []
    for batch in file.iter_batches(max(_BLOCK_CELLS // len(names), 256)):
        cells = pa.concat_arrays([batch.column(index).cast(pa.string()) for index in kept]).fill_null("")
        by_row = np.arange(len(cells)).reshape(len(kept), -1).T.ravel()
        blocks.append(pc.utf8_trim_whitespace(cells.take(by_row)))
    return [names[index] for index in kept], blocks


def _table(source: str, cells: _Cells, reading: Reading) -> Table:
    header, lines, blocks, delimiter, blank = cells
    width = sum(map(len, blocks)) // len(lines)
    values, kinds = np.empty((len(lines), width)), np.empty((len(lines), width), np.uint8)
    for block, end in zip(blocks, np.cumsum([len(block) for block in blocks]), strict=True):
        part = slice(end - len(block), end)
        values.ravel()[part], kinds.ravel()[part] = parse(block)
    settle_marks(values, kinds, delimiter, reading.decimal)
    # Trailing separators leave columns with neither a name nor cells.
    while width > 1 and not (header and header[width - 1]) and (kinds[:, width - 1] == Kind.GAP).all():
        width -= 1
    if width < values.shape[1]:
        kept = np.arange(values.shape[1]) < width
        blocks = [block.filter(np.resize(kept, len(block))) for block in blocks]
    if header is None:
        log.info(f"No header was found: the columns are named by position, up to {positional(width - 1)}.")
    names = tidy_names((header or [""] * width)[:width])
    table = Table(
        source, names, header is not None, np.array(lines), values[:, :width], kinds[:, :width], blocks
    )
    return _with_blank_rows(table, blank) if blank else table


def _with_blank_rows(table: Table, blank: Sequence[int]) -> Table:
    """Put back the rows whose cells are all empty, if they may be records with everything missing.

    That is so where there is one column, or each has gaps in other rows too. Else they are spacers.
    """
    width = len(table.names)
    if width > 1 and not (table.kinds == Kind.GAP).any(0).all():
        if within := [line for line in blank if line < table.rows[-1]]:
            log.info(f"Skipped {counted(len(within), 'row')} of empty cells, from row {within[0]}.")
        return table
    places = np.searchsorted(table.rows, blank)
    order = np.insert(np.arange(len(table)), places, len(table))
    cells = pa.chunked_array([*table.blocks, pa.array([""] * width)]).cast(pa.large_string())
    return dataclasses.replace(
        table,
        rows=np.insert(table.rows, places, blank),
        values=np.insert(table.values, places, np.nan, axis=0),
        kinds=np.insert(table.kinds, places, Kind.GAP, axis=0),
        blocks=[cells.take((order[:, None] * width + np.arange(width)).ravel()).combine_chunks()],
    )
