"""What a cell's text means as a number."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from jaxsparse.io.tables.reading import GAPS, Reading

# How a cell is written, as bits. A plain whole number and a gap have none.
WORD = 1
POINT, COMMA = 2, 4
"""The decimal mark that it shows, as 1.5 and 1,234,567 show a point."""
SURE = 8
"""It can be no list or section number, as 1,2 and 1.2 can: it has thousands, a sign or a leading zero."""
GROUPED = 16
UNCLEAR = {".": 32, ",": 64}
"""1.234 and 1,234."""


def _grammar(mark: str, thousands: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}({thousands}\d\d)*({thousands}\d{{3}})+"
    return rf"(?i)^[+-]?(((\d+|{grouped})({mark}\d*)?|{mark}\d+)(e[+-]?\d+)?|inf|infinity|nan)$"


_WITH_POINT, _WITH_COMMA = _grammar(r"\.", ","), _grammar(",", r"\.")
_UNCLEAR = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"
_SURE, _GROUPED = r"(?i)^[+-]|^0?[.,]|[.,]0|e", r"[.,].*[.,]"
_NUMBER_LIKE = r"^[^\pL:/]*\d[^\pL:/]*([eEdD][+-]?\d+\)?)?$"
_SPACES = "[ \u00a0\u202f'’]"
# How spreadsheets and instruments dress a number, and the plain way to write each.
_DRESSINGS = (
    ("[−–]", "-"),
    (rf"^([(+-]?)[$€£¥₹]{_SPACES}*", r"\1"),
    (rf"{_SPACES}*[$€£¥₹](\)?)$", r"\1"),
    (r"^\((.*)\)$", r"-\1"),
    (r"^(.*)-$", r"-\1"),
    (rf"{_SPACES}?%$", "e-2"),
    (r"(\d)[dD]([+-]\d+)$", r"\1e\2"),
    *[(rf"^([+-]?\d+){_SPACES}(\d{{3}})\b", r"\1\2")] * 4,
)


def parse(cells: pa.Array, gaps: Sequence[str] = GAPS) -> tuple[NDArray[np.float64], NDArray[np.uint8]]:
    """The value (NaN if none) and the bits of each trimmed cell. An unclear mark is taken as a decimal mark.

    >>> parse(pa.array(["1,5", "1,234.5", "(2)", "12%", "?"]))[0].tolist()
    [1.5, 1234.5, -2.0, 0.12, nan]
    """
    coded = pc.dictionary_encode(cells)
    texts = coded.dictionary
    gap, point = flags(pc.is_in(texts, pa.array(gaps, pa.string()))), matches(texts, _WITH_POINT)
    if (dressed := ~point & matches(texts, _NUMBER_LIKE)).any():
        plain = texts.filter(dressed)
        for pattern, replacement in _DRESSINGS:
            plain = pc.replace_substring_regex(plain, pattern, replacement)
        texts, point[dressed] = (
            pc.replace_with_mask(texts, pa.array(dressed), plain),
            matches(plain, _WITH_POINT),
        )
    unclear, has_comma = matches(texts, _UNCLEAR), matches(texts, ",")
    comma = np.where(unclear, has_comma, ~point & matches(texts, _WITH_COMMA)) & ~gap
    point &= ~comma & ~gap
    values = np.full(len(texts), np.nan)
    for chosen, thousands in ((point, ","), (comma, ".")):
        spelled = pc.replace_substring(pc.replace_substring(texts.filter(chosen), thousands, ""), ",", ".")
        values[chosen] = pc.cast(spelled, pa.float64()).to_numpy()
    grouped = matches(texts, _GROUPED)
    clear = np.where(comma, COMMA, POINT) | SURE * (grouped | matches(texts, _SURE)) | GROUPED * grouped
    marks = np.where(unclear, np.where(comma, UNCLEAR[","], UNCLEAR["."]), clear * matches(texts, "[.,]"))
    kinds = np.where(point | comma, marks, WORD * ~gap).astype(np.uint8)
    return values[coded.indices], kinds[coded.indices]


def settle(
    shown: Any, columns: Mapping[int, tuple[Any, Any]], delimiter: str, reading: Reading
) -> str | None:
    """Decide, in place, whether the 1.234 and 1,234 in these columns are about one or about a thousand.

    The user decides, or else the column's other cells, or else the rest of the file if that leaves no doubt.
    A cell that nothing decides stays unclear, which is an error only if its column is used. `shown` has the
    bits of each of the file's columns. It gives the decimal mark, if a model must remember it.
    """
    points, commas = (shown[shown & bit > 0] for bit in (POINT, COMMA))
    # A delimiter vouches for the mark that goes with it. Elsewhere 1,2 may be a list, and 1.2 a section.
    if len(points) and len(commas):
        mark = None
    elif len(commas):
        mark = "," if delimiter == ";" or (delimiter != "," and (commas & SURE).any()) else None
    elif len(points):
        mark = "." if delimiter == "," or (points & SURE).any() else None
    else:
        mark = None if (reading.usual, delimiter) in ((".", ";"), (",", ",")) else reading.usual
    # Semicolons come from places where 1.234 is a thousand. Elsewhere it needs no proof.
    is_plain = len(points) or (delimiter != ";" and reading.usual != ",")
    is_plain = is_plain and (delimiter == "," or not len(commas))
    needed = {"," if mark == "," else None}
    for index, (values, kinds) in columns.items():
        own = reading.decimal or {POINT: ".", COMMA: ",", 0: mark}.get(shown[index] & (POINT | COMMA))
        for written, bit in UNCLEAR.items():
            cells = kinds == bit
            if own not in (written, None):
                values[cells], kinds[cells] = np.rint(1000 * values[cells]), GROUPED
            elif own or (written == "." and is_plain):
                kinds[cells] = 0
        needed.add(own if (kinds & GROUPED).any() else None)
    return reading.decimal or (needed.pop() if len(needed := needed - {None}) == 1 else None)


def matches(cells: pa.Array, pattern: str) -> NDArray[np.bool_]:
    return flags(pc.match_substring_regex(cells, pattern))


def flags(array: pa.Array) -> NDArray[np.bool_]:
    return np.array(array, bool)
