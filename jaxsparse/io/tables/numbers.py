"""What a cell's text means as a number."""

import enum
import logging
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

log = logging.getLogger(__name__)

MISSING = ("", "?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "\\N")
# Among numbers these are gaps too. Among words they may be meant: "+" and "-", "None" and "Mild".
_GAPS = (*MISSING, "-", "--", "–", "—", ".", "None", "na")
_LONGEST_GAP = max(len(gap.encode()) for gap in _GAPS)


class Kind(enum.IntEnum):
    """How a cell is written. Those from `WHOLE` on are numbers."""

    GAP = 0
    WORD = 1
    WHOLE = 2
    POINT = 3  # 1.5 and 1,234,567 show that the decimal mark is a point
    COMMA = 4  # 1,5 and 1.234.567 show that it is a comma
    UNCLEAR_POINT = 5  # 1.234
    UNCLEAR_COMMA = 6  # 1,234


def _grammar(mark: str, thousands: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}({thousands}\d\d)*({thousands}\d{{3}})+"
    return rf"(?i)^[+-]?(((\d+|{grouped})({mark}\d*)?|{mark}\d+)(e[+-]?\d+)?|inf|infinity|nan)$"


_WITH_POINT, _WITH_COMMA = _grammar(r"\.", ","), _grammar(",", r"\.")
_UNCLEAR = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"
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


def parse(cells: pa.Array) -> tuple[NDArray[np.float64], NDArray[np.uint8]]:
    """The value (NaN if none) and `Kind` of each trimmed cell. An unclear mark is taken as a decimal mark.

    >>> parse(pa.array(["1,5", "1,234.5", "(2)", "12%", "?"]))[0].tolist()
    [1.5, 1234.5, -2.0, 0.12, nan]
    """
    gap = np.zeros(len(cells), bool)
    brief = np.flatnonzero(pc.binary_length(cells).to_numpy() <= _LONGEST_GAP)
    gap[brief] = _flags(pc.is_in(cells.take(brief), pa.array(_GAPS)))
    cells = pc.if_else(gap, "nan", cells) if gap.any() else cells
    bare = _parse_bare(cells)
    cells, values, comma, word = bare or _parse_dressed(cells)
    kinds = np.where(np.isnan(values), np.uint8(Kind.GAP), np.uint8(Kind.WHOLE))
    marked = _flags(pc.match_substring(cells, ".")) if bare else _matches(cells, "[.,]")
    np.copyto(kinds, np.uint8(Kind.POINT), where=marked)
    kinds[comma] = Kind.COMMA
    short = np.flatnonzero(marked & (np.abs(values) >= 1) & (pc.binary_length(cells).to_numpy() <= 8))
    unclear = short[_matches(cells.take(short), _UNCLEAR)]
    kinds[unclear] = np.where(comma[unclear], Kind.UNCLEAR_COMMA, Kind.UNCLEAR_POINT)
    kinds[word] = Kind.WORD
    return values, kinds


def _parse_bare(cells: pa.Array) -> tuple[pa.Array, Any, Any, Any] | None:
    """`_parse_dressed` for cells that are all bare numbers, as most are; else None."""
    try:
        pc.cast(cells[:1000], pa.float64())  # A cast is slow to fail, so a few cells go first.
        values = pc.cast(cells, pa.float64()).to_numpy()
    except pa.ArrowInvalid:
        return None
    return cells, values, np.zeros(len(cells), bool), np.zeros(len(cells), bool)


def _parse_dressed(cells: pa.Array) -> tuple[pa.Array, Any, Any, Any]:
    """The cells undressed, their values, which have a decimal comma, and which are no numbers."""
    point = _matches(cells, _WITH_POINT)
    dressed = ~point & ~_matches(cells, _WITH_COMMA)
    coded = pc.dictionary_encode(cells.filter(dressed))
    plain = coded.dictionary
    for pattern, replacement in _DRESSINGS:
        plain = pc.replace_substring_regex(plain, pattern, replacement)
    cells = pc.replace_with_mask(cells, pa.array(dressed), plain.take(coded.indices))
    point[dressed] = _matches(plain, _WITH_POINT)[coded.indices.to_numpy()]
    word = dressed & ~point
    word[dressed] &= ~_matches(plain, _WITH_COMMA)[coded.indices.to_numpy()]
    comma = ~point & ~word
    with_comma = np.flatnonzero(point & _flags(pc.match_substring(cells, ",")))
    comma[with_comma] = _matches(cells.take(with_comma), _UNCLEAR)
    point &= ~comma
    values = np.full(len(cells), np.nan)
    for chosen, thousands in ((point, ","), (comma, ".")):
        spelled = pc.replace_substring(pc.replace_substring(cells.filter(chosen), thousands, ""), ",", ".")
        values[chosen] = pc.cast(spelled, pa.float64()).to_numpy()
    return cells, values, comma, word


def settle_marks(
    values: NDArray[np.float64], kinds: NDArray[np.uint8], delimiter: str, decimal: str | None
) -> None:
    """Decide, in place, whether 1.234 and 1,234 are about one or about a thousand.

    `decimal` decides, or else the other cells of the column, or else the rest of the file. A cell that
    nothing decides keeps its unclear kind, and is an error only if its column is used.
    """
    point, comma = (kinds == Kind.POINT).any(0), (kinds == Kind.COMMA).any(0)
    if comma.any():
        log.info("Numbers such as 1,5 are read with a decimal comma.")
    silent = ~point & ~comma
    file_point = point.any() and not comma.any()
    file_comma = comma.any() and not point.any() and delimiter != ","
    point, comma = point & ~comma | silent & file_point, comma & ~point | silent & file_comma
    # Semicolons come from places where 1.234 is a thousand. Elsewhere it needs no proof.
    by_default = silent & ~comma & (delimiter != ";") & (delimiter == "," or not (kinds == Kind.COMMA).any())
    if decimal is not None:
        point, comma = np.full_like(point, decimal == "."), np.full_like(comma, decimal == ",")
    for unclear, fraction, thousands in (
        (Kind.UNCLEAR_POINT, point | by_default, comma),
        (Kind.UNCLEAR_COMMA, comma, point),
    ):
        cells = kinds == unclear
        values[cells & thousands] = np.rint(1000 * values[cells & thousands])
        kinds[cells & (fraction | thousands)] = Kind.WHOLE


def _matches(cells: pa.Array, pattern: str) -> NDArray[np.bool_]:
    return _flags(pc.match_substring_regex(cells, pattern))


def _flags(array: pa.Array) -> NDArray[np.bool_]:
    flags: NDArray[np.bool_] = array.to_numpy(zero_copy_only=False)
    return flags
