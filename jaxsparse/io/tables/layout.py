"""Which rows are the header and the data, and which are titles, units, comments and footnotes."""

import logging
import re
from collections.abc import Collection, Iterator
from itertools import chain
from typing import NamedTuple

from jaxsparse.io.tables.head import COMMENT, Head, filled_width
from jaxsparse.io.tables.names import counted, listed

log = logging.getLogger(__name__)

_HEAD_ROWS, _FEWEST_HEAD_ROWS, _HEAD_CELLS = 200, 16, 100_000
_FOOTNOTE = re.compile(r"[*(©#].* |[^\W\d][\w ]*: |(\S+ ){4}")


class Row(NamedTuple):
    line: int
    cells: list[str]


class Layout(NamedTuple):
    """`first` holds the first rows of data, trimmed. `body` yields them all, from the line `start` on."""

    header: list[str] | None
    width: int
    start: int
    first: list[Row]
    body: Iterator[Row]

    def records(self) -> Iterator[Row]:
        """The data, all of one width. Trailing separators may come and go; any other difference stops."""
        least = self.width if self.header is None else filled_width(self.header)
        comments: list[Row] = []
        footnotes: list[Row] = []
        for row in self.body:
            cells = row.cells
            if len(cells) != self.width and not filled_width(cells):
                continue
            if len(cells) != self.width and COMMENT.match(cells[0].strip()):
                comments.append(row)
            elif is_footnote(cells, self.width) or (footnotes and not filled_width(cells)):
                footnotes.append(row)
            else:
                # What looked like footnotes was not at the foot.
                yield from (self._padded(each, least) for each in (*footnotes, row))
                footnotes.clear()
        note_skipped(comments, "of comment")
        note_skipped(footnotes, "below the data")

    def _padded(self, row: Row, least: int) -> Row:
        if len(row.cells) == self.width:
            return row
        if len(row.cells) < least or filled_width(row.cells) > self.width:
            raise ValueError(
                f"row {row.line} has {counted(len(row.cells), 'cell')}, but the table has "
                f"{counted(least, 'column')}; mend the row, or check --delimiter and --skip"
            )
        return Row(row.line, (row.cells + [""] * self.width)[: self.width])


def lay_out(rows: Iterator[Row], delimiter: str, header: bool | None, expected: Collection[str]) -> Layout:
    """Find the header, and where the data starts.

    Args:
        rows: every row of the file.
        delimiter: what parted their cells.
        header: whether the first row is the header, if the user has said.
        expected: folded names that the header is likely to hold.
    """
    seen, first = [], []
    for row in rows:
        seen.append(row)
        if filled_width(row.cells):
            first.append(Row(row.line, [cell.strip() for cell in row.cells]))
        if len(first) >= min(max(_HEAD_CELLS // (len(row.cells) + 1), _FEWEST_HEAD_ROWS), _HEAD_ROWS):
            break
    if not first:
        raise ValueError("the file is empty")
    head = Head([row.cells for row in first], delimiter == " ", expected)
    place, start = head.split() if header is None else (0, 1) if header else (None, 0)
    note_skipped([row for index, row in enumerate(first[:start]) if index != place], "above the data")
    names, above = None if place is None else head.names(place), first[start - 1].line if start else 0
    width, seen = head.width if names is None else len(names), [row for row in seen if row.line > above]
    line = next((row.line for row in seen if len(row.cells) == width or filled_width(row.cells)), 0)
    return Layout(names, width, line, first[start:], chain(seen, rows))


def is_footnote(cells: list[str], width: int) -> bool:
    return width > 1 and filled_width(cells) == 1 and _FOOTNOTE.match(cells[0].strip()) is not None


def note_skipped(rows: list[Row], where: str) -> None:
    if texts := [" ".join(filter(None, row.cells)) for row in rows]:
        log.info(f"Skipped {counted(len(rows), 'row')} {where}, from row {rows[0].line}: {listed(texts, 2)}.")
