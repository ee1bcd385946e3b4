"""Results on standard output; notes and progress on standard error. Users' text is never taken as markup."""

import json
import math
import sys
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

# The overrides and isolates that reorder a line on screen.
_REORDERING = {*map(chr, range(0x202A, 0x202F)), *map(chr, range(0x2066, 0x206A))}
_PIPE_WIDTH = 10_000


def plain(text: object) -> str:
    """`text` with line breaks and terminal codes spelled out.

    >>> print(plain("a\\nb"))
    a\\nb
    """
    return "".join(
        ascii(character)[1:-1]
        if unicodedata.category(character) in ("Cc", "Cs", "Zl", "Zp") or character in _REORDERING
        else character
        for character in str(text)
    )


def say(line: str = "") -> None:
    """A line of the result."""
    print(plain(line))


def note(line: object) -> None:
    """A line about the work, kept apart from the result."""
    print(plain(line), file=sys.stderr)


def print_json(result: Mapping[str, Any]) -> None:
    """One JSON object. NumPy values become plain ones, and a number that is not finite becomes null."""
    print(json.dumps(_jsonable(result), allow_nan=False))


def _jsonable(value: Any) -> Any:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, Mapping):
        return {str(key): _jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [_jsonable(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def print_table(
    headings: Sequence[str], rows: Iterable[Sequence[object]], *, left: Sequence[int] = (0,)
) -> None:
    """Aligned columns: those in `left` to the left, the others to the right. Floats show five digits."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, heading in enumerate(headings):
        table.add_column(Text(plain(heading)), justify="left" if index in left else "right", overflow="fold")
    for row in rows:
        table.add_row(*(Text(f"{cell:.5g}" if isinstance(cell, float) else plain(cell)) for cell in row))
    Console(width=None if sys.stdout.isatty() else _PIPE_WIDTH).print(table)
