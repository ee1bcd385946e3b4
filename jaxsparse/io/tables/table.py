"""A table as read from a file, whose columns can be had as numbers or as text."""

import dataclasses
import difflib
import logging
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from jaxsparse.io.tables.formats import WORKBOOK_SIGNATURES, Row, text_rows, workbook_rows
from jaxsparse.io.tables.layout import lay_out
from jaxsparse.io.tables.names import fold, listed, positional, tidy_names
from jaxsparse.io.tables.numbers import MISSING, Kind, parse, settle_marks
from jaxsparse.io.tables.reading import Reading
from jaxsparse.io.tables.source import STANDARD_INPUT, read_bytes

log = logging.getLogger(__name__)

_BLOCK_CELLS = 200_000


@dataclasses.dataclass(frozen=True, eq=False)
class Table:
    """Cells under names. A fault in a column is an error only once that column is asked for.

    Attributes:
        source: the file's name, for messages.
        names: the columns' names; `column1`, `column2`… where the file gives none.
        has_header: whether the file names its columns.
        rows: (rows,), each row's number as an editor or a spreadsheet shows it.
        values: (rows, columns), NaN where a cell is no number.
        kinds: (rows, columns), each cell's `Kind`.
        blocks: the cells' text, row after row.
    """

    source: str
    names: Sequence[str]
    has_header: bool
    rows: NDArray[np.int64]
    values: NDArray[np.float64]
    kinds: NDArray[np.uint8]
    blocks: Sequence[pa.Array]

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def places(self) -> dict[str, int]:
        """The index of each name."""
        return {name: index for index, name in enumerate(self.names)}

    @cached_property
    def _by_folded_name(self) -> dict[str, list[str]]:
        groups: dict[str, list[str]] = {}
        for name in self.names:
            groups.setdefault(fold(name), []).append(name)
        return groups

    def match(self, name: str) -> str | None:
        """The column with this name, whatever its case and spacing; None if there is none."""
        matches = [name] if name in self.places else self._by_folded_name.get(fold(name), [])
        if len(matches) > 1:
            raise ValueError(f"{self.source}: {name!r} could be any of the columns {listed(matches)}")
        return matches[0] if matches else None

    def find(self, name: str) -> str:
        """The column that a user means: by name, or by position (1 is the first, -1 the last)."""
        if (match := self.match(name)) is not None:
            return match
        if re.fullmatch(r"-?\d+", name.strip()) and 1 <= abs(position := int(name)) <= len(self.names):
            return self.names[position - (position > 0)]
        close = difflib.get_close_matches(fold(name), self._by_folded_name, n=1)
        advice = f"its columns are {listed(self.names, 20)}"
        if not self.has_header:
            advice = f"it has no header, so give a position from 1 to {len(self.names)}"
        elif close:
            advice = f"did you mean {self._by_folded_name[close[0]][0]!r}?"
        raise ValueError(f"{self.source} has no column {name!r}; {advice}")

    def numbers(self, names: Sequence[str], *, gaps: bool = True, advice: str = "") -> NDArray[np.float64]:
        """(rows, names), with NaN for missing cells. A column of true and false gives 1 and 0.

        Args:
            names: exact names, as `find` gives them.
            gaps: whether cells may be missing.
            advice: added to the message about a cell that is no number.
        """
        places = [self.places[name] for name in names]
        values, kinds = self.values.take(places, axis=1), self.kinds.take(places, axis=1)
        for index in np.flatnonzero((kinds == Kind.WORD).any(0) & (kinds <= Kind.WORD).all(0)):
            truth = pc.index_in(pc.utf8_lower(self.cells(names[index])), pa.array(["false", "true"]))
            values[:, index] = truth.to_numpy()
            kinds[~np.isnan(values[:, index]), index] = Kind.WHOLE
        self._refuse(names, kinds == Kind.WORD, f"is not a number{advice}")
        self._refuse(names, np.isinf(values), "is not a finite number")
        self._refuse(
            names,
            kinds >= Kind.UNCLEAR_POINT,
            "may be in thousands or in thousandths; name the decimal mark with --decimal . or --decimal ,",
        )
        if not gaps:
            self._refuse(names, kinds == Kind.GAP, "is missing, and this column may have no gaps")
        return values

    def texts(self, name: str) -> pd.Series:
        """A column as categories, with NaN for missing cells, indexed by `rows`."""
        coded = pc.dictionary_encode(self.cells(name).combine_chunks())
        found = [unicodedata.normalize("NFC", text) for text in coded.dictionary.to_pylist()]
        distinct = pd.Categorical([None if text in MISSING else text for text in found])
        return pd.Series(distinct.take(coded.indices.to_numpy()), self.rows, name=name)

    def cells(self, name: str) -> pa.ChunkedArray:
        """A column's cells as they are written."""
        first, width = self.places[name], len(self.names)
        return pa.chunked_array(block.take(np.arange(first, len(block), width)) for block in self.blocks)

    def _refuse(self, names: Sequence[str], faulty: NDArray[np.bool_], cause: str) -> None:
        if faulty.any():
            row, column = divmod(int(faulty.argmax()), len(names))
            cell = listed([self.cells(names[column])[row].as_py()])
            raise ValueError(f"{self.source}, row {self.rows[row]}, column {names[column]!r}: {cell} {cause}")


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
    names = {fold(name) for name in expected if not re.fullmatch(r"[-+\d.\s]*", name)}
    try:
        header, lines, blocks, delimiter = _cells(read_bytes(path, reading), reading, names)
        if not len(lines):
            raise ValueError("it has no rows of data")
        return _table(source, header, lines, blocks, delimiter, reading)
    except (ValueError, pa.ArrowException) as error:
        raise ValueError(f"{source}: {error}") from error


def _cells(
    data: bytes, reading: Reading, expected: set[str]
) -> tuple[list[str] | None, NDArray[np.int64], list[pa.Array], str]:
    """The header, the rows' numbers, blocks of their cells, and the delimiter (a comma for typed formats)."""
    if not data:
        raise ValueError("the file is empty")
    if data.startswith(b"PAR1"):
        header, blocks = _parquet_blocks(data, reading)
        return header, np.arange(sum(map(len, blocks)) // len(header)) + 1, blocks, ","
    if data.startswith(WORKBOOK_SIGNATURES):
        rows, delimiter = workbook_rows(data, reading), ","
    else:
        rows, delimiter = text_rows(data, reading, expected)
    reading.check_cells(data.count(b"\n"))
    layout = lay_out(rows, delimiter, reading.header, expected)
    lines: list[int] = []
    blocks = []
    for batch in _batches(layout.rows, _BLOCK_CELLS // layout.width + 1):
        lines += [row.line for row in batch]
        reading.check_cells(len(lines) * layout.width)
        cells = pa.array(list(chain.from_iterable(row.cells for row in batch)), pa.large_string())
        blocks.append(pc.utf8_trim_whitespace(cells).cast(pa.string()))
    return layout.header, np.array(lines, np.int64), blocks, delimiter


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


def _table(
    source: str,
    header: list[str] | None,
    lines: NDArray[np.int64],
    blocks: list[pa.Array],
    delimiter: str,
    reading: Reading,
) -> Table:
    size = sum(map(len, blocks))
    values, kinds = np.empty(size), np.empty(size, np.uint8)
    for block, end in zip(blocks, np.cumsum([len(block) for block in blocks]), strict=True):
        values[end - len(block) : end], kinds[end - len(block) : end] = parse(block)
    values, kinds = values.reshape(len(lines), -1), kinds.reshape(len(lines), -1)
    settle_marks(values, kinds, delimiter, reading.decimal)
    width = values.shape[1]
    # Trailing separators leave columns with neither a name nor cells.
    while width > 1 and not (header and header[width - 1]) and (kinds[:, width - 1] == Kind.GAP).all():
        width -= 1
    if width < values.shape[1]:
        kept = np.arange(values.shape[1]) < width
        blocks = [block.filter(np.resize(kept, len(block))) for block in blocks]
    if header is None:
        log.info(f"No header was found: the columns are named by position, up to {positional(width - 1)}.")
    names = tidy_names((header or [""] * width)[:width])
    return Table(source, names, header is not None, lines, values[:, :width], kinds[:, :width], blocks)
