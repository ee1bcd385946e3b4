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

from jaxsparse.core.texts import are_identifiers, respellings, spelling
from jaxsparse.estimators.frames import NUMERIC_KINDS, numbers_of, spells_numbers, texts_of, unique_names
from jaxsparse.estimators.preparation import MOST_CELLS

OTHER = "(other)"
"""The level that rare texts share, where together they are not rare."""

_FEWEST_OBSERVATIONS = 3
_UNKNOWN = -1
_MISSING = "is missing (NaN); pass missing='median' to fill such cells"

Cells = NDArray[np.float64]
"""(rows, columns): numbers as they are, and texts by their place in `levels` or −1; NaN where missing."""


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
        pooled: for each column, whether it had texts too rare for a level, so that new ones are no surprise.
            None in a file of format 1, where a new text counts as missing.

    >>> table = pd.DataFrame({"size": [1.0, None, 5.0], "colour": ["red", "blue", "red"]})
    >>> coding = Coding.learn(table)
    >>> coding.names, coding.encode(table).tolist()
    (('size', 'colour=red'), [[1.0, 1.0], [3.0, 0.0], [5.0, 1.0]])
    """

    columns: Sequence[str]
    levels: Sequence[Sequence[str] | None]
    fills: Sequence[float | str | None]
    pooled: Sequence[bool] | None = None

    def __post_init__(self) -> None:
        levels = tuple(None if texts is None else tuple(texts) for texts in self.levels)
        pooled = None if self.pooled is None else tuple(map(bool, self.pooled))
        vars(self).update(columns=tuple(self.columns), levels=levels, fills=tuple(self.fills), pooled=pooled)
        if {len(part) for part in (levels, self.fills, pooled) if part is not None} != {len(self.columns)}:
            raise ValueError("a coding needs levels and a fill for each of its columns")
        for name, texts, fill in zip(self.columns, self.levels, self.fills, strict=True):
            fits = isinstance(fill, int | float) and np.isfinite(fill) if texts is None else fill in texts
            if texts == () or not (fits or fill is None):
                raise ValueError(f"column {name!r} cannot be filled with {fill!r}")

    @classmethod
    def learn(cls, frame: pd.DataFrame, weight: Any = None, *, fill: bool = True) -> Coding:
        """The coding with a level for every text. With `fill=False`, missing cells are refused."""
        frame, weight = frame.infer_objects(), np.ones(len(frame)) if weight is None else weight
        levels: list[Any] = [None] * frame.shape[1]
        fills = np.full(len(levels), None)
        for index in np.flatnonzero([dtype.kind not in NUMERIC_KINDS for dtype in frame.dtypes]):
            counts, cells = _count_texts(frame.iloc[:, index], weight), frame.iloc[:, index]
            # Decimals, and measurements that were read as strings, are numbers. A few codes are not.
            if not (spells_numbers(cells) and are_identifiers(len(counts), cells.count())):
                levels[index] = sorted(counts) or [""]
                fills[index] = max(levels[index], key=counts.__getitem__) if fill else None
        if fill:
            numeric = np.array([texts is None for texts in levels], bool)
            fills[numeric] = _medians(numbers_of(frame.iloc[:, numeric]), weight).tolist()
        return cls(unique_names(frame), levels, fills.tolist(), [False] * len(levels))

    def pooling(self, cells: Cells, observations: np.ndarray) -> tuple[Coding, Cells]:
        """The coding without the levels that have too few observations, and `cells` under it.

        A column of near-unique texts keeps none, and is then constant.
        """
        levels, fills, pooled = list(self.levels), list(self.fills), [False] * len(self.fills)
        cells = cells.copy() if self._texts else cells
        for index, texts in self._texts.items():
            present = ~np.isnan(cells[:, index])
            codes = cells[present, index].astype(int)
            counts = np.bincount(codes, observations[present], len(texts))
            common = _is_common(counts) & (not are_identifiers(len(texts), counts.sum()))
            if common.all():
                continue
            kept = {texts[place] for place in np.flatnonzero(common).tolist()}
            levels[index] = own = sorted(
                kept | {OTHER} if _is_common(counts[~common].sum()) or not kept else kept
            )
            place = {text: number for number, text in enumerate(own)}
            cells[present, index] = np.array([place.get(text, _UNKNOWN) for text in texts])[codes]
            fills[index], pooled[index] = fills[index] if fills[index] in (None, *own) else own[0], True
        return Coding(self.columns, levels, fills, pooled), cells

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The coded columns' names, such as `colour=red`."""
        return tuple(
            name
            for column, texts in zip(self.columns, self.levels, strict=True)
            for name in ([column] if texts is None else [f"{column}={texts[i]}" for i in _coded(texts)])
        )

    @cached_property
    def groups(self) -> NDArray[np.intp]:
        """For each coded column, the index of the table column that it comes from."""
        widths = [1 if texts is None else len(_coded(texts)) for texts in self.levels]
        return np.repeat(np.arange(len(self.columns)), widths)

    @cached_property
    def is_level(self) -> NDArray[np.bool_]:
        """For each coded column, whether it is one of a text column's three levels or more."""
        return np.asarray(np.bincount(self.groups)[self.groups] > 1)

    def new_text(self, index: int) -> NDArray[np.float64]:
        """What a text with no level counts as in this column: a share of each level, or NaN for an error."""
        texts, fill = self._texts[index], self.fills[index]
        if fill is None and not (self.pooled and self.pooled[index]):
            return np.full(len(texts), np.nan)
        return _pooled(texts, np.ones(len(texts), bool)) if self.pooled else 1.0 * (np.array(texts) == fill)

    def encode(self, frame: pd.DataFrame, needed: Any = None) -> NDArray[np.float64]:
        """(rows, coded columns). Columns are matched by name, and texts whatever their case.

        Args:
            frame: the table.
            needed: a bool for each of `columns`. The others may be absent, and their coding means nothing.
        """
        return self.expand(self.cells(frame, needed))

    def cells(self, frame: pd.DataFrame, needed: Any = None) -> Cells:
        """The frame's cells, checked."""
        wanted = range(len(self.columns)) if needed is None else np.flatnonzero(needed).tolist()
        place = {name: position for position, name in enumerate(unique_names(frame))}
        if absent := [self.columns[index] for index in wanted if self.columns[index] not in place]:
            raise ValueError(f"the table lacks columns that the model needs: {str(absent[:10])[1:-1]}")
        numeric = [index for index in wanted if self.levels[index] is None]
        cells = numbers = numbers_of(frame.iloc[:, [place[self.columns[index]] for index in numeric]])
        if len(numeric) < len(self.columns):
            cells = np.zeros((len(frame), len(self.columns)))
            cells[:, numeric] = numbers
        for index in self._texts.keys() & wanted:
            cells[:, index] = self._codes(index, frame.iloc[:, place[self.columns[index]]])
        if not np.isfinite(cells).all():
            refused = np.isinf(cells) | (np.isnan(cells) & [fill is None for fill in self.fills])
            for row, column in np.argwhere(refused)[:1]:
                cause = _MISSING if np.isnan(cells[row, column]) else "is infinity"
                raise ValueError(f"row {frame.index[row]} of column {self.columns[column]!r} {cause}")
        return cells

    def expand(self, cells: Cells) -> NDArray[np.float64]:
        """(rows, coded columns)."""
        if len(cells) * len(self.groups) > MOST_CELLS:
            widest = self.columns[int(np.bincount(self.groups).argmax())]
            raise ValueError(
                f"one-hot coding would make over {MOST_CELLS:,} cells; drop or coarsen {widest!r}"
            )
        if (gaps := np.isnan(cells)).any():
            pairs = zip(self.levels, self.fills, strict=True)
            fills = [fill if texts is None or fill is None else texts.index(fill) for texts, fill in pairs]
            cells = np.where(gaps, np.array(fills, float), cells)
        coded = cells[:, self.groups] if self._texts else cells
        for index, texts in self._texts.items():
            coded[:, self.groups == index] = _one_hot(cells[:, index], texts, self.new_text(index))
        return coded

    def recoded(
        self, cells: Cells, coded: Any, weight: np.ndarray, observations: np.ndarray
    ) -> NDArray[np.float64] | None:
        """`coded`, made from `cells`, as the rows with a `weight` alone would have it; None if the same.

        The fills are theirs, and so is the choice of the levels to pool. The coded columns stay.
        """
        gaps, training, changes = np.isnan(cells), weight > 0, {}
        for index in np.flatnonzero(gaps.any(0)).tolist():
            if index not in self._texts:
                fill = _medians(cells[training, index, None], weight[training])
                changes[index] = np.where(gaps[:, [index]], fill, coded[:, self.groups == index])
        for index, texts in self._texts.items():
            codes, known = cells[:, index].copy(), training & (cells[:, index] >= 0)
            seen, sums = (
                np.bincount(codes[known].astype(int), by[known], len(texts)) for by in (observations, weight)
            )
            common = _is_common(seen) | (np.array(texts) == OTHER) | (sums == sums.max())
            if gaps[:, index].any() or not common.all():
                codes[np.isin(codes, np.flatnonzero(~common))] = _UNKNOWN
                codes[gaps[:, index]] = sums.argmax()
                changes[index] = _one_hot(codes, texts, _pooled(texts, common))
        if not changes:
            return None
        coded = coded.copy()
        for index, values in changes.items():
            coded[:, self.groups == index] = values
        return np.asarray(coded)

    @cached_property
    def _texts(self) -> dict[int, Sequence[str]]:
        return {index: texts for index, texts in enumerate(self.levels) if texts is not None}

    def _codes(self, index: int, cells: pd.Series) -> NDArray[np.float64]:
        (codes, found), texts = texts_of(cells), self._texts[index]
        place = {text: number for number, text in enumerate(texts)}
        if new := [text for text in found if text not in place]:
            alike = Counter(map(spelling, texts))
            spelt = {spelling(text): place[text] for text in texts if alike[spelling(text)] == 1}
            place |= {text: spelt.get(spelling(text), _UNKNOWN) for text in new}
        if (unseen := [text for text in new if place[text] == _UNKNOWN]) and not (
            self.pooled and self.pooled[index]
        ):
            cause = f"column {cells.name!r} holds text that training never saw ({str(unseen[:3])[1:-1]})"
            if self.fills[index] is None:
                raise ValueError(f"{cause}; pass missing='median' to count it as the average of the others")
            taken = "the average of the others" if self.pooled else f"{self.fills[index]!r}, the most common"
            warnings.warn(f"{cause}; it counts as {taken}", stacklevel=2)
        # A missing cell has the code -1, which picks the last entry.
        return np.array([*(place[text] for text in found), np.nan])[codes]


def _coded(texts: Sequence[str]) -> range:
    return range(len(texts) == 2, len(texts))


def _is_common(observations: Any) -> Any:
    return observations > _FEWEST_OBSERVATIONS - 0.5


def _pooled(texts: Sequence[str], common: np.ndarray) -> NDArray[np.float64]:
    """The share of each level in a text that has none of its own."""
    members = np.array(texts) == OTHER if OTHER in texts else common
    return np.asarray(members / members.sum())


def _one_hot(codes: np.ndarray, texts: Sequence[str], unknown: np.ndarray) -> NDArray[np.float64]:
    coded = _coded(texts)
    return np.where(codes[:, None] == _UNKNOWN, unknown[coded.start :], codes[:, None] == np.array(coded))


def _count_texts(cells: pd.Series, weight: np.ndarray) -> Counter[str]:
    """The weight of each text, under its most common spelling."""
    codes, found = texts_of(cells)
    counts: Any = Counter()
    for text, total in zip(found, np.bincount(codes + 1, weight)[1:].tolist(), strict=True):
        counts[text] += total
    for text, usual in respellings(counts).items():
        counts[usual] += counts.pop(text)
    return counts  # type: ignore[no-any-return]


def _medians(numbers: NDArray[np.float64], weight: np.ndarray) -> NDArray[np.float64]:
    """By column, over the finite cells, as if the weights were repeats; 0 for a column that has none."""
    numbers = np.where(np.isfinite(numbers), numbers, np.nan)
    # One sort serves all columns, where nanmedian would loop over them in Python.
    ordered = np.sort(numbers, axis=0)
    counts = np.count_nonzero(~np.isnan(ordered), axis=0)
    middle = [(counts - 1) // 2, counts // 2]
    if np.ptp(weight):
        summed = np.cumsum(weight[np.argsort(numbers, axis=0)] * ~np.isnan(ordered), axis=0)
        # Rounding in the weights must not decide on which side of a tie the median falls.
        middle = [(summed < summed[-1] * (0.5 + slack)).sum(0) for slack in (-1e-12, 1e-12)]
    medians: NDArray[np.float64] = np.nan_to_num(np.take_along_axis(ordered, np.stack(middle), axis=0)).mean(
        0
    )
    return medians
