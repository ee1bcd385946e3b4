"""Which of a file's first rows is the header, and where the data starts."""

import re
from collections import Counter
from collections.abc import Collection

import numpy as np
import pyarrow as pa

from jaxsparse.core.texts import fold
from jaxsparse.io.tables.numbers import WORD, parse

COMMENT = re.compile(r"[#%]+(\s+|$)|```|sep=")
_COLUMNS_SEEN = 100


def filled_width(cells: list[str]) -> int:
    """The length of a row without its empty cells at the end."""
    return next((index for index in range(len(cells), 0, -1) if cells[index - 1].strip()), 0)


class Head:
    """The first rows that are not empty. The later half of them shows what a row of data looks like.

    The header is the fullest row above the data that has words where the data has numbers.

    Args:
        rows: their trimmed cells.
        spaced: whether spaces part the cells, so that a title falls into cells too.
        expected: folded names that the header is likely to hold.
    """

    def __init__(self, rows: list[list[str]], spaced: bool, expected: Collection[str]) -> None:
        self.rows, self.spaced, self.expected = rows, spaced, expected
        later = range(len(rows) // 2, len(rows))
        lengths = Counter(len(rows[index]) for index in later)
        self.width = max(lengths, key=lambda length: (lengths[length], length))
        typical = [index for index in later if len(rows[index]) == self.width]
        self.sample = [rows[index] for index in typical]
        self.filled = max(map(filled_width, self.sample))
        self.usually_filled = np.median([sum(map(bool, row)) for row in self.sample]).item()
        seen = min(self.width, _COLUMNS_SEEN)
        cells = [cell for row in rows for cell in (row[:seen] + [""] * seen)[:seen]]
        self.values, kinds = (part.reshape(len(rows), seen) for part in parse(pa.array(cells, pa.string())))
        self.number, word = ~np.isnan(self.values), kinds == WORD
        self.numeric = self.number[typical].sum(0) > word[typical].sum(0)
        # For each row, the numbers and the words that it has in the numeric columns.
        self.numbers, self.words = self.number[:, self.numeric].sum(1), word[:, self.numeric].sum(1)

    def split(self) -> tuple[int | None, int]:
        """The header's index, if there is one, and that of the first row of data."""
        data = next((index for index in range(len(self.rows)) if self._is_surely_data(index)), 0)
        offered = [index for index in range(data + 1) if self._may_be_header(index, data)]
        if not offered:
            return None, next((index for index in range(data) if self._may_be_data(index)), data)
        place = max(offered, key=lambda i: (self._fits(i), self._is_expected(i), len({*self.rows[i], ""}), i))
        start = place + 1
        while start < data and self._is_units(start):
            start += 1
        return place, start

    def names(self, index: int) -> list[str]:
        """A header's cells, one for each column."""
        names = list(self.rows[index])
        if names[0] in ("#", "%") and self.spaced and len(names) > self.width:  # as numpy.savetxt writes it
            del names[0]
        names[0] = re.sub(r"^# +(?!of )", "", names[0])
        if len(names) == self.filled - 1 and self._has_row_names():  # as R writes it
            names.insert(0, "")
        return names

    def _has_row_names(self) -> bool:
        first = [row[0] for row in self.sample]
        if not self.numeric[0]:
            return len(set(first)) == len(first)
        return all(map(str.isdecimal, first)) and bool((np.diff([float(cell) for cell in first]) == 1).all())

    def _fits(self, index: int) -> bool:
        names = self.names(index)
        return filled_width(names) <= self.width and len(names) >= self.filled

    def _is_remark(self, index: int) -> bool:
        first = self.rows[index][0]
        return first.endswith(":") or (COMMENT.match(first) is not None and not self._fits(index))

    def _is_full(self, index: int) -> bool:
        """Whether a row is about as full as the data, as a title padded with empty cells is not."""
        cells = self.rows[index]
        return (
            not self._is_remark(index) and 2 * (sum(map(bool, cells)) + (not cells[0])) > self.usually_filled
        )

    def _is_expected(self, index: int) -> bool:
        return any(fold(name) in self.expected for name in self.names(index))

    def _is_surely_data(self, index: int) -> bool:
        has_numbers = not self.numeric.any() or (self.numbers[index] and not self.words[index])
        return bool(has_numbers) and self._is_full(index) and self._fits(index)

    def _may_be_data(self, index: int) -> bool:
        """Whether a row could be data with gaps, a stray word or a cell too few."""
        is_near = not self.words[index] and abs(len(self.rows[index]) - self.width) == 1
        if self._is_remark(index) or not (self._fits(index) or is_near):
            return False
        if self.numbers[index]:
            return bool(self.numbers[index] >= self.words[index]) and not self._rises(index)
        return not self.words[index] and self._is_full(index) and self._fits(index)

    def _rises(self, index: int, least: int = 3) -> bool:
        """Whether a row's numbers rise as years or wavelengths do, while those of the data do not."""
        steps, later = (np.diff(self.values[row, self.number[row]]) for row in (index, -1))
        return len(steps) >= least - 1 and bool((steps > 0).all() and not (later > 0).all())

    def _may_be_header(self, index: int, data: int) -> bool:
        if not self._is_full(index) or (self.spaced and not self._fits(index)):
            return False
        # A record may hold a column's name as a category.
        if self._is_expected(index) and (index < data or not any(map(self._is_expected, range(data)))):
            return True
        if index < data:
            return bool(self.words[index]) and not self._may_be_data(index)
        if not self.numbers[index]:
            return self._is_new(index, range(len(self.numeric)))
        numbers = self.values[index, self.number[index]]
        # Years, or the names that pandas gives to an array's columns.
        counts = (np.diff(numbers) == 1).all() and (1900 <= numbers[0] <= 2100 or self.rows[index][0] == "0")
        return self._rises(index, least=3 if counts else 10)

    def _is_new(self, index: int, columns: Collection[int]) -> bool:
        """Whether a row's cells in these columns are absent from the rows below."""
        cells, below = self.rows[index], self.rows[index + 1 :]
        written = [column for column in columns if column < len(cells) and cells[column]]
        return not any(row[column : column + 1] == [cells[column]] for column in written for row in below)

    def _is_units(self, index: int) -> bool:
        if self._is_remark(index):
            return True
        cells = self.rows[index]
        # One bare word may as well be a stray one in the first row of data.
        marks = self.words[index] + sum(cell.startswith(("-", "[", "(")) for cell in cells)
        return (
            not self.numbers[index]
            and marks > 1
            and self._is_new(index, np.flatnonzero(~self.numeric).tolist())
        )
