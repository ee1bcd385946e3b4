"""Which rows are the header and the data, and which are titles, units, totals and footnotes."""

import logging
import re
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from jaxsparse.io.tables.formats import Row
from jaxsparse.io.tables.names import counted, fold, listed
from jaxsparse.io.tables.numbers import Kind, parse

log = logging.getLogger(__name__)

_HEAD_ROWS, _HEAD_COLUMNS, _FOOT_ROWS = 200, 100, 10
_COMMENT = re.compile(r"[#%]+(\s+|$)|```|sep=")
_SUMMARY = re.compile(r"((grand )?totals?|sum|summe|gesamt|mean|average):?")


class Layout(NamedTuple):
    header: list[str] | None
    width: int
    rows: Iterator[Row]


def lay_out(rows: Iterator[Row], delimiter: str, header: bool | None, expected: Collection[str]) -> Layout:
    """Find the header, and the data rows below it, all of one width.

    Args:
        rows: every row of the file.
        delimiter: what parted their cells.
        header: whether the first row is the header, if the user has said.
        expected: folded names that the header is likely to hold.
    """
    rows = _without_empty(rows)
    first = [Row(line, [cell.strip() for cell in cells]) for line, cells in islice(rows, _HEAD_ROWS)]
    if not first:
        raise ValueError("the file is empty")
    head = _Head(first, delimiter == " ", expected)
    place, start = head.split() if header is None else (0, 1) if header else (None, 0)
    if skipped := [row for index, row in enumerate(first[:start]) if index != place]:
        _note_skipped(skipped, "above the data")
    names = None if place is None else head.names(place)
    width = head.width if names is None else len(names)
    body = _without_foot(chain(first[start:], rows), width)
    return Layout(names, width, _of_width(body, width, width if names is None else _filled_width(names)))


class _Head:
    """The first rows of a file. The later half of them shows what a row of data looks like."""

    def __init__(self, rows: list[Row], spaced: bool, expected: Collection[str]) -> None:
        self.rows, self.spaced, self.expected = [row.cells for row in rows], spaced, expected
        later = range(len(rows) // 2, len(rows))
        lengths = Counter(len(self.rows[index]) for index in later)
        self.width = max(lengths, key=lambda length: (lengths[length], length))
        typical = [index for index in later if len(self.rows[index]) == self.width]
        self.sample = [self.rows[index] for index in typical]
        self.filled = max(map(_filled_width, self.sample))
        shown = min(self.width, _HEAD_COLUMNS)
        cells = [cell for row in self.rows for cell in (row[:shown] + [""] * shown)[:shown]]
        kinds = parse(pa.array(cells, pa.string()))[1].reshape(len(rows), shown)
        self.number, self.word = kinds >= Kind.WHOLE, kinds == Kind.WORD
        self.numeric = self.number[typical].sum(0) > self.word[typical].sum(0)

    def split(self) -> tuple[int | None, int]:
        """The header's index, if there is one, and that of the first row of data."""
        data = next((index for index in range(len(self.rows)) if self._is_data(index)), 0)
        offered = [index for index in range(data + 1) if self._may_be_header(index, data)]
        if not offered:
            return None, next((i for i in range(data) if self._is_full(i) and self._has_values(i)), data)
        place = max(offered, key=lambda i: (self._fits(i), self._is_expected(i), len({*self.rows[i], ""}), i))
        start = place + 1
        while start < data and self._is_units(start):
            start += 1
        return place, start

    def names(self, index: int) -> list[str]:
        """The header's cells, one for each column."""
        names = list(self.rows[index])
        if comment := _COMMENT.match(names[0]):  # as numpy.savetxt writes it
            if self.spaced and len(names) > self.width:
                del names[0]
            elif names[0].startswith("#") and comment.end() < len(names[0]):
                names[0] = names[0][comment.end() :]
        if len(names) == self.filled - 1 and self._has_row_names():  # as R writes it
            names.insert(0, "")
        return names

    def _has_row_names(self) -> bool:
        first = [row[0] for row in self.sample]
        if not self.numeric[0]:
            return len(set(first)) == len(first)
        return all(map(str.isdecimal, first)) and (np.diff([float(cell) for cell in first]) == 1).all().item()

    def _fits(self, index: int) -> bool:
        names = self.names(index)
        return _filled_width(names) <= self.width and len(names) >= self.filled

    def _is_full(self, index: int) -> bool:
        """Whether a row is about as full as the data; a title padded with empty cells is not."""
        least = min(sum(map(bool, row)) for row in self.sample)
        cells = self.rows[index]
        remark = cells[0].endswith(":") or (_COMMENT.match(cells[0]) and not self._fits(index))
        return not remark and 2 * (sum(map(bool, cells)) + (not cells[0])) > least

    def _is_data(self, index: int) -> bool:
        if not self._is_full(index) or _COMMENT.match(self.rows[index][0]) or not self._fits(index):
            return False
        if not self.numeric.any():
            return True
        return bool(self.number[index].any() and not self.word[index, self.numeric].any())

    def _has_values(self, index: int) -> bool:
        """Whether numbers fill half of the numeric columns, without rising as years or wavelengths do."""
        numbers, words = self.number[index, self.numeric], self.word[index, self.numeric]
        if len(self.rows[index]) < self.filled or not numbers.any() or numbers.sum() < words.sum():
            return False
        cells = np.array(self.rows[index][: len(self.numeric)] + [""] * len(self.numeric))[
            : len(self.numeric)
        ]
        steps = np.diff(parse(pa.array(cells[self.number[index]], pa.string()))[0])
        return not (len(steps) >= 2 and (steps > 0).all())

    def _is_expected(self, index: int) -> bool:
        return any(fold(name) in self.expected for name in self.names(index))

    def _is_new(self, index: int, columns: Collection[int]) -> bool:
        """Whether a row's words in these columns are absent from the data below."""
        cells = self.rows[index]
        below = self.rows[index + 1 :]
        return not any(
            cell and any(row[column : column + 1] == [cell] for row in below)
            for column in columns
            for cell in cells[column : column + 1]
        )

    def _may_be_header(self, index: int, data: int) -> bool:
        if not self._is_full(index) or (self.spaced and not self._fits(index)):
            return False
        if self._is_expected(index):
            return True
        if index < data:
            return bool(self.word[index].any()) and not self._has_values(index)
        counting = [str(position) for position in range(self.width)]
        if self.width > 2 and self.rows[index] == counting:  # as pandas names an array's columns
            return True
        return not self.number[index].any() and self._is_new(index, range(len(self.numeric)))

    def _is_units(self, index: int) -> bool:
        cells = self.rows[index]
        if _COMMENT.match(cells[0]) and not self._fits(index):
            return True
        if self.number[index, self.numeric].any() or not (
            self.word[index, self.numeric].any() or "-" in cells
        ):
            return False
        return self._is_new(index, np.flatnonzero(~self.numeric).tolist())


def _filled_width(cells: list[str]) -> int:
    return next((index for index in range(len(cells), 0, -1) if cells[index - 1].strip()), 0)


def _without_empty(rows: Iterator[Row]) -> Iterator[Row]:
    empty = between = 0
    after_data = False
    for row in rows:
        if not any(map(str.strip, row.cells)):
            empty += after_data
            continue
        between, empty = between + empty, 0
        after_data = after_data or any(cell[-1:].isdigit() for cell in row.cells[1:] or row.cells)
        yield row
    if between:
        log.info(f"Skipped {counted(between, 'empty row')} within the table.")


def _without_foot(rows: Iterator[Row], width: int) -> Iterator[Row]:
    """Hold the last rows back, and drop those of them that are totals or footnotes."""
    last: list[Row] = []
    summaries = 0
    for row in rows:
        last.append(row)
        if len(last) > _FOOT_ROWS:
            summaries += _is_summary(last[0])
            yield last.pop(0)
    end = len(last)
    while end > 1 and (_is_summary(last[end - 1]) or _is_footnote(last[end - 1], width)):
        end -= 1
    # "Total" or "Average" is a category like any other if the data has it too.
    if summaries or any(map(_is_summary, last[:end])):
        end = max([end, *(index + 1 for index, row in enumerate(last) if _is_summary(row))])
    yield from last[:end]
    if last[end:]:
        _note_skipped(last[end:], "below the data")


def _is_summary(row: Row) -> bool:
    return _SUMMARY.fullmatch(next(filter(str.strip, row.cells)).strip().lower()) is not None


def _is_footnote(row: Row, width: int) -> bool:
    first = row.cells[0].strip()
    if _COMMENT.match(first) and len(row.cells) != width:
        return True
    return (
        width > 1 and _filled_width(row.cells) == 1 and re.search(r"[^\W\d]{2}.* |\d \w+", first) is not None
    )


def _of_width(rows: Iterator[Row], width: int, least: int) -> Iterator[Row]:
    """Trailing separators may come and go. Any other difference in length would shift cells, so it stops."""
    comments = []
    for row in rows:
        if len(row.cells) == width:
            yield row
        elif len(row.cells) >= least and _filled_width(row.cells) <= width:
            yield Row(row.line, (row.cells + [""] * width)[:width])
        elif _COMMENT.match(row.cells[0]):
            comments.append(row)
        else:
            raise ValueError(
                f"row {row.line} has {counted(len(row.cells), 'cell')}, but the table has "
                f"{counted(least, 'column')}; mend the row, or check --delimiter and --skip"
            )
    if comments:
        _note_skipped(comments, "of comment")


def _note_skipped(rows: list[Row], where: str) -> None:
    texts = [" ".join(filter(None, row.cells)) for row in rows]
    log.info(f"Skipped {counted(len(rows), 'row')} {where}, from row {rows[0].line}: {listed(texts, 2)}.")
