"""How a table's text columns and missing cells become numbers."""

from __future__ import annotations

import dataclasses
import itertools
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaxsparse.core.texts import are_identifiers, respellings, spelling
from jaxsparse.estimators.curves import knots_of
from jaxsparse.estimators.frames import (
    NUMERIC_KINDS,
    in_columns,
    numbers_of,
    spells_numbers,
    texts_of,
    unique_names,
)
from jaxsparse.estimators.preparation import MOST_CELLS

OTHER = "(other)"
"""The level that rare texts share, where together they are not rare."""

_FEWEST_OBSERVATIONS, _FEWEST_GAPS = 3, 10
_UNKNOWN = -1
_MISSING = "is missing (NaN); pass missing='median' to fill such cells"

Cells = NDArray[np.float64]
"""(rows, columns): numbers as they are, and texts by their place in `levels` or −1; NaN where missing."""


class Term(NamedTuple):
    """A coded column: its table column's number, or that clipped to a `piece`; or 1 for a `text` or a gap."""

    column: int
    text: int | None = None
    piece: tuple[float, float] | None = None
    is_gap: bool = False


@dataclasses.dataclass(frozen=True)
class Coding:
    """One-hot coding, curves and the filling of gaps, as learnt from training rows.

    The fields are plain data: `Coding(**dataclasses.asdict(coding))` survives a trip through JSON.

    Attributes:
        columns: the table's column names.
        levels: for each column, its sorted texts, or None for numbers. Two texts make one coded column,
            which is 1 for the second; more make one each.
        fills: for each column, what a missing cell becomes: the median, or the most common text.
            None where a missing cell is an error.
        pooled: for each column, whether it had texts too rare for a level, so that new ones are no surprise.
            None in a file of format 1, where a new text counts as missing.
        knots: by the index of each number that has a curve, its rising knots. It makes a coded column for
            each piece, which is the number clipped to that piece.
        flagged: the indices of the numbers whose missing cells have a level: one more coded column.

    >>> table = pd.DataFrame({"size": [1.0, None, 5.0], "colour": ["red", "blue", "red"]})
    >>> coding = Coding.learn(table)
    >>> coding.names, coding.encode(table).tolist()
    (('size', 'colour=red'), [[1.0, 1.0], [3.0, 0.0], [5.0, 1.0]])
    """

    columns: Sequence[str]
    levels: Sequence[Sequence[str] | None]
    fills: Sequence[float | str | None]
    pooled: Sequence[bool] | None = None
    knots: Mapping[int, Sequence[float]] = dataclasses.field(default_factory=dict)
    flagged: Sequence[int] = ()

    def __post_init__(self) -> None:
        levels = tuple(None if texts is None else tuple(texts) for texts in self.levels)
        pooled = None if self.pooled is None else tuple(map(bool, self.pooled))
        vars(self).update(columns=tuple(self.columns), levels=levels, fills=tuple(self.fills), pooled=pooled)
        knots = {int(index): tuple(map(float, own)) for index, own in self.knots.items()}
        vars(self).update(knots=knots, flagged=tuple(self.flagged))
        if {len(part) for part in (levels, self.fills, pooled) if part is not None} != {len(self.columns)}:
            raise ValueError("a coding needs levels and a fill for each of its columns")
        for name, texts, fill in zip(self.columns, self.levels, self.fills, strict=True):
            fits = isinstance(fill, int | float) and np.isfinite(fill) if texts is None else fill in texts
            if texts == () or not (fits or fill is None):
                raise ValueError(f"column {name!r} cannot be filled with {fill!r}")
        for index in (*knots, *self.flagged):
            is_number = index in range(len(levels)) and levels[index] is None
            steps = np.diff(knots.get(index, (0, 1)))
            if not (is_number and len(steps) and ((steps > 0) & (steps < np.inf)).all()):
                raise ValueError(f"column {index} cannot have a curve with the knots {knots.get(index)}")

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

    def with_curves(self, cells: Cells, observations: np.ndarray) -> Coding:
        """The coding with knots for its numbers, and a level for their gaps where those are common."""
        knots, flagged = {}, []
        for index in (index for index, texts in enumerate(self.levels) if texts is None):
            present = ~np.isnan(cells[:, index])
            if own := knots_of(cells[present, index], observations[present]):
                knots[index] = own
            if present.any() and observations[~present].sum() > _FEWEST_GAPS - 0.5:
                flagged.append(index)
        return dataclasses.replace(self, knots=knots, flagged=flagged)

    @cached_property
    def terms(self) -> list[Term]:
        """What each coded column is."""
        terms, flagged = [], set(self.flagged)
        for index, texts in enumerate(self.levels):
            if texts is not None:
                terms += [Term(index, text) for text in _coded(texts)]
            else:
                pieces = itertools.pairwise(self.knots[index]) if index in self.knots else [None]
                terms += [Term(index, piece=piece) for piece in pieces]
                terms += [Term(index, is_gap=True)] * (index in flagged)
        return terms

    def name_of(self, term: Term, column: str | None = None) -> str:
        """Such as `colour=red`, `age[40, 55]` or `age=(missing)`. `column` replaces the column's own name."""
        column = self.columns[term.column] if column is None else column
        if term.piece:
            knots = self.knots[term.column]
            digits = next(n for n in range(6, 18) if len({f"{knot:.{n}g}" for knot in knots}) == len(knots))
            return f"{column}[{term.piece[0]:.{digits}g}, {term.piece[1]:.{digits}g}]"
        if term.text is not None:
            return f"{column}={self._texts[term.column][term.text]}"
        return f"{column}=(missing)" if term.is_gap else column

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The coded columns' names."""
        return tuple(map(self.name_of, self.terms))

    @cached_property
    def groups(self) -> NDArray[np.intp]:
        """For each coded column, the index of the table column that it comes from."""
        return np.array([term.column for term in self.terms], np.intp)

    def inputs_of(self, index: int) -> slice:
        """The coded columns of a table column."""
        return slice(*np.searchsorted(self.groups, [index, index + 1]).tolist())

    @cached_property
    def curves(self) -> list[tuple[slice, int]]:
        """For each number that makes several coded columns: those, and how many of them are pieces."""
        indices = sorted({*self.knots, *self.flagged})
        return [(self.inputs_of(index), len(self.knots.get(index, (0, 1))) - 1) for index in indices]

    @cached_property
    def is_level(self) -> NDArray[np.bool_]:
        """For each coded column, whether it is a random effect: one of three levels or more, or a bend."""
        is_level = np.bincount(self.groups)[self.groups] > 1
        is_level[[inputs.start for inputs, _ in self.curves]] = False
        return np.asarray(is_level)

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
        frame = in_columns(frame, [self.columns[index] for index in wanted])
        place = {index: position for position, index in enumerate(wanted)}
        numeric = [index for index in wanted if self.levels[index] is None]
        cells = numbers = numbers_of(frame.iloc[:, [place[index] for index in numeric]])
        if len(numeric) < len(self.columns):
            cells = np.zeros((len(frame), len(self.columns)))
            cells[:, numeric] = numbers
        for index in self._texts.keys() & wanted:
            cells[:, index] = self._codes(index, frame.iloc[:, place[index]])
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
            raise ValueError(f"coding would make over {MOST_CELLS:,} cells; drop or coarsen {widest!r}")
        if (gaps := np.isnan(cells)).any():
            pairs = zip(self.levels, self.fills, strict=True)
            fills = [fill if texts is None or fill is None else texts.index(fill) for texts, fill in pairs]
            cells = np.where(gaps, np.array(fills, float), cells)
        if not (expanded := {*self._texts, *self.knots, *self.flagged}):
            return cells
        coded = cells[:, self.groups]
        for index in expanded:
            coded[:, self.inputs_of(index)] = self.column(index, cells[:, index], gaps[:, index])
        return coded

    def column(self, index: int, filled: np.ndarray, gaps: np.ndarray) -> NDArray[np.float64]:
        """One column's coded columns, from its cells with the `gaps` filled."""
        if index in self._texts:
            return _one_hot(filled, self._texts[index], self.new_text(index))
        knots = self.knots.get(index, (-np.inf, np.inf))
        pieces = np.clip(filled[:, None], knots[:-1], knots[1:])
        return np.column_stack([pieces, gaps]) if index in self.flagged else pieces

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
                filled = np.where(gaps[:, index], fill, cells[:, index])
                changes[index] = self.column(index, filled, gaps[:, index])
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
            coded[:, self.inputs_of(index)] = values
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
