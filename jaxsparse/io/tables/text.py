"""Delimited text: its encoding, its delimiter, and its rows one by one."""

from __future__ import annotations

import contextlib
import csv
import functools
import io
import logging
import re
from collections.abc import Collection, Generator, Iterator
from itertools import islice
from typing import NamedTuple

import chardet

from jaxsparse.core.texts import fold
from jaxsparse.io.tables.layout import Row
from jaxsparse.io.tables.names import listed
from jaxsparse.io.tables.reading import Reading
from jaxsparse.io.tables.source import Opener, chunks

log = logging.getLogger(__name__)

# One accented letter among digits is too little to tell code pages apart, so only the commonest is on offer.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_DELIMITERS, _ONE_COLUMN = ",;\t| ", "\x1f"
_SAMPLE_LINES, _SAMPLE_CHARACTERS, _LONGEST_LINE = 100, 20_000, 1 << 26
# As in "1,5 2,25 7": spaces part the cells, and the commas are decimal marks.
_SPACED_NUMBERS = re.compile(r"(?i)([+-]?\d+(,\d+)?(e[+-]?\d+)?( +|$)){2,}")


class Text(NamedTuple):
    """`length` counts the lines up to the last that is not empty. PyArrow can read what `is_plain`."""

    open: Opener
    encoding: str
    delimiter: str
    length: int
    is_plain: bool

    @classmethod
    def of(cls, opener: Opener, reading: Reading, expected: Collection[str]) -> Text:
        feeds, returns, sample, chunk, has_nul = 0, 0, b"", b"", False
        for chunk in chunks(opener, reading):
            feeds += chunk.count(b"\n")
            returns += 0 if feeds else chunk.count(b"\r")
            reading.check_cells(feeds)
            has_nul = has_nul or b"\0" in chunk
            if not sample or (sample.isascii() and not chunk.isascii()):
                sample = sample[:_SAMPLE_CHARACTERS] + chunk
        spare = chunk[len(chunk.rstrip(b"\r\n")) :].count(b"\n" if feeds else b"\r")
        text = cls(opener, reading.encoding or _encoding(sample), "", (feeds or returns) - spare + 1, True)
        with contextlib.closing(text.lines()) as lines:
            head = islice(filter(str.strip, islice(lines, reading.skip, None)), _SAMPLE_LINES)
            if not (first := [line.strip(" \n") for line in head]):
                raise ValueError("the file is empty")
        delimiter = reading.delimiter or (
            _ONE_COLUMN if fold(first[0].strip('"')) in expected else _delimiter(first)
        )
        reading.check_cells(max(line.count(delimiter) for line in first))
        is_plain = not has_nul and not any(f'{delimiter} "' in line for line in first)
        if delimiter != " ":
            return text._replace(delimiter=delimiter, is_plain=is_plain)
        reading.check_cells((text.length - reading.skip - len(first)) * len(first[-1].split()))
        copy = io.BytesIO()
        copy.writelines(map(_squeezed, text.lines()))
        return cls(functools.partial(io.BytesIO, copy.getvalue()), "utf-8", " ", text.length, is_plain)

    def lines(self) -> Generator[str, None, None]:
        try:
            with self.open() as stream, io.TextIOWrapper(stream, self.encoding) as decoded:
                while line := decoded.readline(_LONGEST_LINE):
                    if len(line) == _LONGEST_LINE:
                        raise ValueError(f"a line is longer than {_LONGEST_LINE:,} characters")
                    yield line.removeprefix("\ufeff").replace("\0", "")
        except LookupError as error:
            raise ValueError(f"--encoding {self.encoding} is not a known text encoding") from error
        except UnicodeError as error:
            raise ValueError(
                f"it is not {self.encoding} text; name its --encoding, such as cp1251"
            ) from error

    def rows(self, skip: int) -> Iterator[Row]:
        lines = islice(self.lines(), skip, None)
        # Strict, so that a quote left open cannot swallow the rows below it.
        reader, line = (
            csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True, strict=True),
            skip + 1,
        )
        try:
            for cells in reader:
                yield Row(line, cells)
                line = skip + reader.line_num + 1
        except csv.Error as error:
            raise ValueError(
                f"row {line} has a misplaced or unclosed quote, or a huge cell ({error})"
            ) from error


def _squeezed(line: str) -> bytes:
    """With one space between its cells. Where it has quotes, the spaces may be within a cell."""
    cells = line.encode().replace(b"\t", b" ")
    return (cells.strip() if '"' in line else b" ".join(cells.split())) + b"\n"


def _encoding(sample: bytes) -> str:
    encoding = chardet.detect(sample, include_encodings=_ENCODINGS, max_bytes=len(sample) + 1)["encoding"]
    if encoding is None:
        raise ValueError("it is not text, a workbook or Parquet; if it is text, name its --encoding")
    if not (sample.isascii() or encoding.lower().startswith("utf")):
        log.info(f"The text is read as {encoding}; if names look wrong, give --encoding.")
    return encoding


def _delimiter(lines: list[str]) -> str:
    # A delimiter parts the rows themselves, not just the words of a title.
    later = lines[len(lines) // 2 :]
    offered = [mark for mark in _DELIMITERS if 3 * sum(mark in line for line in later) > len(later)]
    if offered == [",", " "] and all(map(_SPACED_NUMBERS.fullmatch, later)):
        return " "
    if len(offered) < 2:
        return offered[0] if offered else _ONE_COLUMN
    from clevercsv import Detector  # Slow to import, and most files leave no choice.

    sample = "\n".join(lines[: max(_SAMPLE_CHARACTERS // len(lines[-1]), 4)])
    dialect = Detector().detect(sample, delimiters=offered)
    if dialect is None or not dialect.delimiter:
        raise ValueError(f"any of {listed(offered)} could part the columns; say which with --delimiter")
    return dialect.delimiter
