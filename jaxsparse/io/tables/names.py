"""Column names: how they are tidied, compared and listed."""

import logging
import unicodedata
from collections import Counter
from collections.abc import Sequence

log = logging.getLogger(__name__)


def positional(index: int) -> str:
    """The name of a column that has none; people count from 1."""
    return f"column{index + 1}"


def tidy_names(cells: Sequence[str]) -> list[str]:
    """Distinct names for a header's cells."""
    names: dict[str, None] = {}
    seen: Counter[str] = Counter()
    renamed = []
    for index, cell in enumerate(cells):
        name = base = unicodedata.normalize("NFC", cell).strip() or positional(index)
        while name in names:
            seen[base] += 1
            name = f"{base} ({seen[base] + 1})"
        if name != base:
            renamed.append(name)
        names[name] = None
    if renamed:
        log.info(f"Some column names repeat; the later ones are called {listed(renamed)}.")
    return list(names)


def listed(names: Sequence[str], most: int = 8) -> str:
    """Quoted names for a message, cut short if they are many or long.

    >>> listed(["a", "b", "c"], most=2)
    "'a', 'b' and 1 more"
    """
    shown = ", ".join(repr(name if len(name) <= 80 else name[:80] + "…") for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def counted(count: int, noun: str) -> str:
    """
    >>> counted(1, "row"), counted(1200, "row")
    ('1 row', '1,200 rows')
    """
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
