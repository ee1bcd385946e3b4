"""Which rows are the header and the data, and which are titles, units, totals and footnotes."""

import logging
import re
from collections.abc import Collection, Iterator
from itertools import chain, islice
from typing import NamedTuple

from jaxsparse.io.tables.formats import Row
from jaxsparse.io.tables.head import COMMENT, Head, filled_width
from jaxsparse.io.tables.names import counted, listed

log = logging.getLogger(__name__)

_HEAD_ROWS, _FOOT_ROWS = 200, 10
_TOTAL, _MEAN = re.compile(r"((grand )?totals?|sum|summe|gesamt):?"), re.compile(r"(mean|average):?")
_FOOTNOTE = re.compile(r"[*(©#].* |[^\W\d][\w ]*: |(\S+ ){4}")


class Layout(NamedTuple):
    """`blank` fills as `rows` is read, with the numbers of the rows that hold only empty cells."""

    header: list[str] | None
    width: int
    rows: Iterator[Row]
    blank: list[int]


def lay_out(rows: Iterator[Row], delimiter: str, header: bool | None, expected: Collection[str]) -> Layout:
    """Find the header, and the data rows below it, all of one width.

    Args:
        rows: every row of the file.
        delimiter: what parted their cells.
        header: whether the first row is the header, if the user has said.
        expected: folded names that the header is likely to hold.
    """
    blank: list[int] = []
    rows = _without_empty(rows, blank)
    first = [Row(line, [cell.strip() for cell in cells]) for line, cells in islice(rows, _HEAD_ROWS)]
    if not first:
        raise ValueError("the file is empty")
    head = Head([row.cells for row in first], delimiter == " ", expected)
    place, start = head.split() if header is None else (0, 1) if header else (None, 0)
    if skipped := [row for index, row in enumerate(first[:start]) if index != place]:
        _note_skipped(skipped, "above the data")
    blank[:] = [line for line in blank if not start or line > first[start - 1].line]
    names = None if place is None else head.names(place)
    width = head.width if names is None else len(names)
    body = _without_foot(chain(first[start:], rows), width)
    least = width if names is None else filled_width(names)
    return Layout(names, width, _of_width(body, width, least), blank)


def _without_empty(rows: Iterator[Row], blank: list[int]) -> Iterator[Row]:
    width = 0
    for row in rows:
        if any(map(str.strip, row.cells)):
            width = len(row.cells)
            yield row
        elif row.cells and len(row.cells) == width:
            blank.append(row.line)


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
    label = next(filter(str.strip, row.cells)).strip().lower()
    return bool(_TOTAL.fullmatch(label) or (_MEAN.fullmatch(label) and not all(row.cells)))


def _is_footnote(row: Row, width: int) -> bool:
    first = row.cells[0].strip()
    if COMMENT.match(first) and len(row.cells) != width:
        return True
    return width > 1 and filled_width(row.cells) == 1 and _FOOTNOTE.match(first) is not None


def _of_width(rows: Iterator[Row], width: int, least: int) -> Iterator[Row]:
    """Trailing separators may come and go. Any other difference in length would shift cells, so it stops."""
    comments = []
    for row in rows:
        if len(row.cells) == width:
            yield row
        elif len(row.cells) >= least and filled_width(row.cells) <= width:
            yield Row(row.line, (row.cells + [""] * width)[:width])
        elif COMMENT.match(row.cells[0]):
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
