"""A table as read from a file, whose columns can be had as numbers or as text."""

import dataclasses
import difflib
import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from jaxsparse.core.texts import fold
from jaxsparse.io.tables.bulk import Bulk
from jaxsparse.io.tables.names import listed
from jaxsparse.io.tables.numbers import UNCLEAR, WORD


@dataclasses.dataclass(frozen=True, eq=False)
class Table:
    """Cells under names. A fault in a column is an error only once that column is asked for.

    Attributes:
        source: the file's name, for messages.
        names: the columns' names; `column1`, `column2`… where the file gives none.
        has_header: whether the file names its columns.
        parsed: by the index of each column of text, its cells' values and bits.
        missing: the words that mean a missing cell.
        decimal: the decimal mark, if another file of this kind could be misread without it.
        records: which of the bulk's rows are records.
    """

    source: str
    names: Sequence[str]
    has_header: bool
    bulk: Bulk
    parsed: Mapping[int, tuple[Any, Any]]
    missing: Sequence[str]
    decimal: str | None
    records: Any = dataclasses.field(default_factory=lambda: slice(None))

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def rows(self) -> NDArray[np.int64]:
        """Each row's number, as an editor or a spreadsheet shows it."""
        return np.asarray(self.bulk.rows[self.records])

    @cached_property
    def places(self) -> dict[str, int]:
        """The index of each name."""
        return {name: index for index, name in enumerate(self.names)}

    @cached_property
    def _codes(self) -> list[float]:
        """Numbers that mean a missing cell, such as −999, however they are written."""
        return [float(word) for word in self.missing if re.fullmatch(r"-?\d*\.?\d+", word)]

    def is_typed(self, place: int) -> bool:
        """Whether the bulk holds this column as numbers."""
        kind = self.bulk.columns[place].type
        return bool(pa.types.is_floating(kind) or pa.types.is_integer(kind))

    def floats_at(self, place: int) -> NDArray[np.float64]:
        """A column's values, unchecked: NaN where a cell is no number."""
        if place in self.parsed or self.is_typed(place):
            own = self.parsed[place][0] if place in self.parsed else self.bulk.columns[place].to_numpy()
            values = np.asarray(own[self.records], float)
            return np.where(np.isin(values, self._codes), np.nan, values) if self._codes else values
        return np.full(len(self), np.nan)

    def kinds_at(self, place: int) -> NDArray[np.uint8]:
        """A column's bits. A date, a truth value or a category of a typed file is a word."""
        if self.is_typed(place):
            return np.zeros(len(self), np.uint8)
        own = (
            self.parsed[place][1]
            if place in self.parsed
            else WORD * np.array(self.bulk.columns[place].is_valid())
        )
        return np.asarray(own[self.records], np.uint8)

    def gaps_at(self, place: int) -> NDArray[np.bool_]:
        return np.asarray(np.isnan(self.floats_at(place)) & (self.kinds_at(place) != WORD))

    def floats(self, name: str) -> NDArray[np.float64]:
        return self.floats_at(self.places[name])

    def words(self, name: str) -> NDArray[np.bool_]:
        """Which cells are neither a number nor missing."""
        return np.asarray(self.kinds_at(self.places[name]) == WORD)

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
        values = np.empty((len(names), len(self)))
        for name, own in zip(names, values, strict=True):
            own[:] = self.floats(name)
            if not self.is_typed(self.places[name]):
                self._check_texts(name, own, advice)
        self.refuse(names, np.isinf(values.T), "is not a finite number")
        if not gaps:
            self.refuse(names, np.isnan(values.T), "is missing, and this column may have no gaps")
        return values.T

    def _check_texts(self, name: str, values: np.ndarray, advice: str) -> None:
        kinds = self.kinds_at(self.places[name])[:, None]
        if (kinds == WORD).any() and np.isnan(values).all():
            cells = pc.utf8_lower(self.cells(name))
            values[:] = pc.index_in(cells, pa.array(["false", "true"])).to_numpy()
        self.refuse([name], (kinds == WORD) & np.isnan(values[:, None]), f"is not a number{advice}")
        cause = "may be in thousands or in thousandths; name the decimal mark with --decimal . or --decimal ,"
        self.refuse([name], kinds >= UNCLEAR["."], cause)

    def texts(self, name: str, meant: Collection[str] = ()) -> pd.Series:
        """A column as categories, with NaN for missing cells. A word that is `meant` is no missing cell."""
        coded, missing = (
            pc.dictionary_encode(self.cells(name).combine_chunks()),
            set(self.missing) - set(meant),
        )
        found = [unicodedata.normalize("NFC", text) for text in coded.dictionary.to_pylist()]
        distinct = pd.Categorical([None if not text or text in missing else text for text in found])
        return pd.Series(distinct.take(coded.indices.to_numpy()), self.rows, name=name)

    def cells(self, name: str) -> pa.ChunkedArray:
        """A column's cells as they are written."""
        place = self.places[name]
        column = self.bulk.columns[place] if place in self.parsed else self.bulk.written(place)
        column = column[self.records] if isinstance(self.records, slice) else column.take(self.records)
        return pc.utf8_trim_whitespace(column).fill_null("")

    def refuse(self, names: Sequence[str], faulty: NDArray[np.bool_], cause: str) -> None:
        """Raise an error that names the first of these (rows, names) cells, if there is one."""
        if faulty.any():
            row, column = divmod(int(faulty.argmax()), len(names))
            cell = listed([self.cells(names[column])[row].as_py()])
            raise ValueError(f"{self.source}, row {self.rows[row]}, column {names[column]!r}: {cell} {cause}")
