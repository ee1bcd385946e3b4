"""How a table's text columns and missing cells become numbers."""

from __future__ import annotations

import dataclasses
import warnings
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaxsparse.estimators.preparation import MOST_CELLS

_NUMERIC_KINDS = "biuf"


@dataclasses.dataclass(frozen=True)
class Coding:
    """One-hot coding and the filling of gaps, as learnt from training rows.

    The fields are plain data: `Coding(**dataclasses.asdict(coding))` survives a trip through JSON.

    Attributes:
        columns: the table's column names.
        levels: for each column, its sorted texts, or None for numbers. Two texts make one coded column,
            which is 1 for the second; more make one each.
        fills: for each column, what a missing cell becomes: the median, or the most common text.
            None where a missing cell is an error.

    >>> table = pd.DataFrame({"size": [1.0, None, 5.0], "colour": ["red", "blue", "red"]})
    >>> coding = Coding.learn(table)
    >>> coding.names, coding.encode(table).tolist()
    (('size', 'colour=red'), [[1.0, 1.0], [3.0, 0.0], [5.0, 1.0]])
    """

    columns: Sequence[str]
    levels: Sequence[Sequence[str] | None]
    fills: Sequence[float | str | None]

    def __post_init__(self) -> None:
        levels = tuple(None if texts is None else tuple(texts) for texts in self.levels)
        self.__dict__.update(columns=tuple(self.columns), levels=levels, fills=tuple(self.fills))
        if not len(self.columns) == len(self.levels) == len(self.fills):
            raise ValueError("a coding needs levels and a fill for each of its columns")
        for name, texts, fill in zip(self.columns, self.levels, self.fills, strict=True):
            fits = isinstance(fill, int | float) and np.isfinite(fill) if texts is None else fill in texts
            if texts == () or not (fits or fill is None):
                raise ValueError(f"column {name!r} cannot be filled with {fill!r}")

    @classmethod
    def learn(cls, frame: pd.DataFrame, *, fill: bool = True) -> Coding:
        """The coding of `frame`. With `fill=False`, `encode` refuses missing cells."""
        frame = frame.infer_objects()
        columns = _unique_names(frame)
        numeric = np.array([dtype.kind in _NUMERIC_KINDS for dtype in frame.dtypes], bool)
        levels: list[Any] = [None] * len(columns)
        fills = np.full(len(columns), None)
        if fill:
            fills[numeric] = _medians(_numbers(frame.iloc[:, numeric])).tolist()
        for index in np.flatnonzero(~numeric):
            counts = _count_texts(frame.iloc[:, index])
            levels[index] = sorted(counts) or [""]
            fills[index] = max(levels[index], key=counts.__getitem__) if fill else None
        return cls(columns, levels, fills.tolist())

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The coded columns' names, such as `colour=red`."""
        return tuple(
            name
            for column, texts in zip(self.columns, self.levels, strict=True)
            for name in ([column] if texts is None else [f"{column}={text}" for text in _coded(texts)])
        )

    @cached_property
    def groups(self) -> NDArray[np.intp]:
        """For each coded column, the index of the table column that it comes from."""
        widths = [1 if texts is None else len(_coded(texts)) for texts in self.levels]
        return np.repeat(np.arange(len(self.columns)), widths)

    def encode(self, frame: pd.DataFrame, needed: Any = None) -> NDArray[np.float64]:
        """(rows, coded columns). Columns are matched by name.

        Args:
            frame: the table. A text that training never saw counts as missing, with a warning.
            needed: a bool for each of `columns`. The others may be absent, and come out as 0.
        """
        wanted = range(len(self.columns)) if needed is None else np.flatnonzero(needed).tolist()
        place = {name: position for position, name in enumerate(_unique_names(frame))}
        if absent := [self.columns[index] for index in wanted if self.columns[index] not in place]:
            raise ValueError(f"the table lacks columns that the model needs: {str(absent[:10])[1:-1]}")
        numeric = [index for index in wanted if self.levels[index] is None]
        numbers = self._filled(frame.iloc[:, [place[self.columns[index]] for index in numeric]], numeric)
        if len(numeric) == len(self.groups):
            return numbers
        if len(frame) * len(self.groups) > MOST_CELLS:
            widest = self.columns[int(np.bincount(self.groups).argmax())]
            raise ValueError(
                f"one-hot coding would make over {MOST_CELLS:,} cells; drop or coarsen {widest!r}"
            )
        coded = np.zeros((len(frame), len(self.groups)))
        coded[:, np.searchsorted(self.groups, numeric)] = numbers
        for index in wanted:
            if (texts := self.levels[index]) is not None:
                cells = frame.iloc[:, place[self.columns[index]]]
                coded[:, self.groups == index] = _one_hot(cells, texts, self.fills[index])
        return coded

    def recoded(self, frame: pd.DataFrame, coded: Any, training: Any) -> NDArray[np.float64] | None:
        """`coded`, which is `encode(frame)`, as the `training` rows alone would have it; None if the same.

        The fills are theirs, and a text that they lack counts as missing. The coded columns stay.
        """
        is_text = np.array([texts is not None for texts in self.levels])
        hot = np.flatnonzero(is_text[self.groups])
        differs = frame.isna().any().to_numpy(copy=True)
        differs[self.groups[hot[np.ptp(coded[:, hot][training], axis=0) == 0]]] = True
        if not (places := np.flatnonzero(differs).tolist()):
            return None
        part = frame.iloc[:, places].set_axis([self.columns[place] for place in places], axis=1)
        fills: list[float | str] = []
        for name, place in zip(part.columns, places, strict=True):
            if (texts := self.levels[place]) is None:
                fills.append(_medians(_numbers(part[[name]])[training]).item())
                continue
            cells = part[name].astype("category")
            counts = _count_texts(cells[training])
            fills.append(max(texts, key=counts.__getitem__))
            # The categories of a column that is typed so are known without its rows.
            part[name] = cells if part[name].dtype == "category" else cells.where(cells.isin(cells[training]))
        coded = coded.copy()
        own = Coding(part.columns, [self.levels[place] for place in places], fills)
        coded[:, differs[self.groups]] = own.encode(part)
        return np.asarray(coded)

    def _filled(self, frame: pd.DataFrame, indices: Sequence[int]) -> NDArray[np.float64]:
        numbers = _numbers(frame)
        if np.isfinite(numbers).all():
            return numbers
        numbers = np.where(np.isnan(numbers), np.array([self.fills[i] for i in indices], float), numbers)
        if not np.isfinite(numbers).all():
            row, column = np.argwhere(~np.isfinite(numbers))[0]
            cause = _MISSING if np.isnan(numbers[row, column]) else "is infinity"
            raise ValueError(f"row {frame.index[row]} of column {frame.columns[column]!r} {cause}")
        return numbers


_MISSING = "is missing (NaN); pass missing='median' to fill such cells"


def _coded(texts: Sequence[str]) -> Sequence[str]:
    return texts[1:] if len(texts) == 2 else texts


def _unique_names(frame: pd.DataFrame) -> list[str]:
    names = [str(name) for name in frame.columns.tolist()]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"more than one column is named {repeated[0]!r}")
    return names


def _numbers(frame: pd.DataFrame) -> NDArray[np.float64]:
    for position, dtype in enumerate(frame.dtypes):
        if dtype.kind not in _NUMERIC_KINDS:
            _refuse_times(frame.iloc[:, position])
            _refuse_words(frame.iloc[:, position])
    numbers: NDArray[np.float64] = frame.to_numpy(np.float64, na_value=np.nan)
    return numbers


def _medians(numbers: NDArray[np.float64]) -> NDArray[np.float64]:
    """By column, over the finite cells; 0 for a column that has none."""
    finite = np.isfinite(numbers)
    # One sort serves all columns, where nanmedian would loop over them in Python.
    ordered = np.sort(np.where(finite, numbers, np.nan), axis=0)
    counts = finite.sum(0)
    middle = np.take_along_axis(ordered, np.stack([(counts - 1) // 2, counts // 2]), axis=0)
    medians: NDArray[np.float64] = np.nan_to_num(middle).mean(0)
    return medians


def _refuse_times(cells: pd.Series) -> None:
    if cells.dtype.kind in "mMc":
        raise ValueError(f"column {cells.name!r} holds {cells.dtype}: turn it into real numbers, or drop it")


def _refuse_words(cells: pd.Series) -> None:
    words = cells[pd.to_numeric(cells.astype(object), errors="coerce").isna() & cells.notna()]
    if len(words):
        raise ValueError(f"row {words.index[0]} of column {cells.name!r} is {words.iloc[0]!r}, not a number")


def _count_texts(cells: pd.Series) -> Counter[str]:
    _refuse_times(cells)
    cells = cells.dropna()
    # A stray word must not turn measurements into categories, unless the caller has typed them so.
    if cells.dtype != "category" and pd.to_numeric(cells, errors="coerce").notna().mean() > 0.5:
        _refuse_words(cells)
    # Categories that these rows lack are counted too, so that every fold of a table has one width.
    counts: Counter[str] = Counter()
    for cell, count in cells.value_counts().items():
        counts[_text(cell)] += count
    return counts


def _text(cell: Any) -> str:
    # pandas turns a column of whole numbers into floats when one cell is missing.
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def _one_hot(cells: pd.Series, texts: Sequence[str], fill: Any) -> NDArray[np.bool_]:
    codes, found = pd.factorize(cells)
    position = {text: index for index, text in enumerate(texts)}
    if unseen := [text for text in map(_text, found) if text not in position]:
        cause = f"column {cells.name!r} holds text that training never saw ({str(unseen[:3])[1:-1]})"
        if fill is None:
            raise ValueError(f"{cause}; pass missing='median' to count it as the most common text")
        warnings.warn(f"{cause}; it counts as {fill!r}, the most common", stacklevel=2)
    if fill is None and (codes < 0).any():
        raise ValueError(f"row {cells.index[np.argmin(codes)]} of column {cells.name!r} {_MISSING}")
    default = position.get(fill, 0)
    # A missing cell has the code -1, which picks the last entry.
    chosen = np.array([*(position.get(_text(text), default) for text in found), default])[codes]
    hot: NDArray[np.bool_] = chosen[:, None] == [position[text] for text in _coded(texts)]
    return hot
