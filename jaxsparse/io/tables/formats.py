"""Delimited text and workbooks, as numbered rows of text cells."""

import csv
import io
import logging
import re
import zipfile
from collections.abc import Collection, Iterator
from itertools import islice
from typing import Any, NamedTuple

import chardet

from jaxsparse.core.texts import fold
from jaxsparse.io.tables.names import listed
from jaxsparse.io.tables.reading import Reading

log = logging.getLogger(__name__)

WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")

# One accented letter among digits is too little to tell code pages apart, so only the commonest is on offer.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_DELIMITERS = ",;\t| "
_ONE_COLUMN = "\x1f"
_SAMPLE_LINES, _SAMPLE_CHARACTERS = 100, 20_000
_LONGEST_LINE = 1 << 26
# As in "1,5 2,25 7": spaces part the cells, and the commas are decimal marks.
_SPACED_NUMBERS = re.compile(r"(?i)([+-]?\d+(,\d+)?(e[+-]?\d+)?( +|$)){2,}")


class Row(NamedTuple):
    line: int
    cells: list[str]


def text_rows(data: bytes, reading: Reading, expected: Collection[str]) -> tuple[Iterator[Row], str]:
    """The rows of delimited text, and the delimiter."""
    encoding = reading.encoding or _encoding(data)
    head = islice(_lines(data, encoding), reading.skip, reading.skip + _SAMPLE_LINES)
    delimiter = reading.delimiter or _delimiter([line for line in head if line.strip()], expected)
    lines = _lines(data, encoding)
    if delimiter == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    else:
        reading.check_cells(data.count(delimiter.encode()))
    return _split(islice(lines, reading.skip, None), delimiter, reading.skip), delimiter


def _encoding(data: bytes) -> str:
    encoding = chardet.detect(data, include_encodings=_ENCODINGS, max_bytes=len(data))["encoding"]
    if encoding is None:
        raise ValueError("it is not text, a workbook or Parquet; if it is text, name its --encoding")
    if not (data.isascii() or encoding.lower().startswith("utf")):
        log.info(f"The text is read as {encoding}; if names look wrong, give --encoding.")
    return encoding


def _lines(data: bytes, encoding: str) -> Iterator[str]:
    try:
        stream = io.TextIOWrapper(io.BytesIO(data), encoding)
        while line := stream.readline(_LONGEST_LINE):
            if len(line) == _LONGEST_LINE:
                raise ValueError(f"a line is longer than {_LONGEST_LINE:,} characters")
            yield line.removeprefix("\ufeff").replace("\0", "")
    except LookupError as error:
        raise ValueError(f"--encoding {encoding} is not a known text encoding") from error
    except UnicodeError as error:
        raise ValueError(f"it is not {encoding} text; name its --encoding, such as cp1251") from error


def _delimiter(lines: list[str], expected: Collection[str]) -> str:
    if not lines:
        raise ValueError("the file is empty")
    # A delimiter parts the rows themselves, not just the words of a title.
    later = lines[len(lines) // 2 :]
    offered = [
        mark for mark in _DELIMITERS if 3 * sum(mark in line.strip(" \n") for line in later) > len(later)
    ]
    if not offered or fold(lines[0].strip('"\n')) in expected:
        return _ONE_COLUMN
    if len(offered) > 1:
        offered = [mark for mark in offered if _frees_a_name(mark, lines, expected)] or offered
    if offered == [",", " "] and all(_SPACED_NUMBERS.fullmatch(line.strip()) for line in later):
        return " "
    if len(offered) == 1:
        return offered[0]
    from clevercsv import Detector  # Slow to import, and most files leave no choice.

    sample = (later if len(lines) > 5 else lines)[: max(_SAMPLE_CHARACTERS // len(lines[-1]), 4)]
    dialect = Detector().detect("".join(sample), delimiters=offered)
    if dialect is None or not dialect.delimiter:
        raise ValueError(f"any of {listed(offered)} could part the columns; say which with --delimiter")
    return dialect.delimiter


def _frees_a_name(mark: str, lines: list[str], expected: Collection[str]) -> bool:
    """Whether cutting at this mark leaves an expected name whole in a cell."""
    cells = (cell for line in lines[: len(lines) // 2 + 1] for cell in line.split(mark))
    return bool(expected) and any(fold(cell).strip('"') in expected for cell in cells)


def _split(lines: Iterator[str], delimiter: str, skipped: int) -> Iterator[Row]:
    # Strict, so that a quote left open cannot swallow the rows below it.
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = skipped + 1
    try:
        for cells in reader:
            yield Row(line, cells)
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"row {line} has a misplaced or unclosed quote, or a huge cell ({error})") from error


def workbook_rows(data: bytes, reading: Reading) -> Iterator[Row]:
    """The rows of one sheet: the one asked for, or the first visible one that is not empty."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    try:
        if data.startswith(b"PK"):
            _check_archive(data, reading)
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        names = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
        if reading.sheet is not None:
            names = [sheet.name for sheet in sheets if fold(sheet.name) == fold(reading.sheet)]
            if not names:
                raise ValueError(f"no sheet is named {reading.sheet!r}; it has {listed(book.sheet_names)}")
        loaded = (book.get_sheet_by_name(name, load_merged_cells=False) for name in names)
        sheet = next((sheet for sheet in loaded if sheet.height), None)
    except (CalamineError, zipfile.BadZipFile) as error:
        raise ValueError(f"it is not a workbook that can be read; unpack a zip first ({error})") from error
    if sheet is None:
        raise ValueError("the sheet is empty")
    if len(names) > 1:
        log.info(f"Sheet {sheet.name!r} is read, of {listed(names)}; --sheet picks another.")
    reading.check_cells((sheet.total_height + 1) * (sheet.total_width + 1))
    grid: Iterator[list[Any]] = sheet.iter_rows(preserve_errors=True)
    rows = islice(enumerate(grid, 1), reading.skip, None)
    return (Row(line, [_spelled(cell) for cell in cells]) for line, cells in rows)


def _check_archive(data: bytes, reading: Reading) -> None:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        reading.check_bytes(sum(member.file_size for member in archive.infolist()))
        # A sheet is loaded as a full grid, so one stray cell in a far corner would take all memory.
        for name in archive.namelist():
            with archive.open(name) as member:
                corner = re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', member.read(4096))
            if corner:
                width = sum((letter - ord("@")) * 26**power for power, letter in enumerate(corner[1][::-1]))
                reading.check_cells(width * int(corner[2]))


def _spelled(cell: Any) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    # An error such as #DIV/0! has a `value`; like a truth value, it is spelled as the sheet shows it.
    return str(cell).upper() if isinstance(cell, bool) else str(getattr(cell, "value", cell))
