"""A table as read from a file, whose columns can be had as numbers or as text."""

import dataclasses
import difflib
import re
import unicodedata
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from jaxsparse.core.texts import fold
from jaxsparse.io.tables.names import listed
from jaxsparse.io.tables.numbers import MISSING, Kind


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
    def has_words(self) -> NDArray[np.bool_]:
        """(columns,): whether any cell is neither a number nor missing."""
        return np.asarray((self.kinds == Kind.WORD).any(0))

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
        for index in np.flatnonzero((kinds == Kind.WORD).any(0) & (kinds <= Kind.WORD).all(0)).tolist():
            truth = pc.index_in(pc.utf8_lower(self.cells(names[index])), pa.array(["false", "true"]))
            values[:, index] = truth.to_numpy()
            kinds[~np.isnan(values[:, index]), index] = Kind.WHOLE
        self.refuse(names, kinds == Kind.WORD, f"is not a number{advice}")
        self.refuse(names, np.isinf(values), "is not a finite number")
        self.refuse(
            names,
            kinds >= Kind.UNCLEAR_POINT,
            "may be in thousands or in thousandths; name the decimal mark with --decimal . or --decimal ,",
        )
        if not gaps:
            self.refuse(names, kinds == Kind.GAP, "is missing, and this column may have no gaps")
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

    def refuse(self, names: Sequence[str], faulty: NDArray[np.bool_], cause: str) -> None:
        """Raise an error that names the first of these (rows, names) cells, if there is one."""
        if faulty.any():
            row, column = divmod(int(faulty.argmax()), len(names))
            cell = listed([self.cells(names[column])[row].as_py()])
            raise ValueError(f"{self.source}, row {self.rows[row]}, column {names[column]!r}: {cell} {cause}")
