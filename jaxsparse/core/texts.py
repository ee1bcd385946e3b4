"""When two texts are one category, and when a column of texts has no categories."""

import unicodedata
from collections.abc import Mapping

FEW_KINDS = 10


def fold(text: str) -> str:
    """`text` without the differences of case, spacing and Unicode form that people do not mean."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def spelling(text: str) -> str:
    """What the spellings of one category have in common."""
    # A code such as 2 comes back as 2.0 from any tool that has seen a gap in its column.
    return fold(text).removesuffix(".").removesuffix(".0") or text


def respellings(counts: Mapping[str, float]) -> dict[str, str]:
    """For each text that is another spelling of a more common one, that one.

    >>> respellings({"yes": 9, "YES.": 1, "AA": 50, "aa": 40, "Aa": 1})
    {'YES.': 'yes'}
    """
    usual: dict[str, str] = {}
    merged = {}
    for text in sorted(counts, key=lambda text: (-counts[text], text)):
        first = usual.setdefault(spelling(text), text)
        # In short codes the case may be meant, as in the genotypes AA, Aa and aa.
        is_word = len(text) > 2 or spelling(text) in ("no", "ok")
        if text != first and (is_word or 10 * counts[text] < counts[first]):
            merged[text] = first
    # Where two spellings are meant, a third cannot be told to belong to either.
    meant = {spelling(text) for text in counts if text not in merged and usual[spelling(text)] != text}
    return {text: first for text, first in merged.items() if spelling(text) not in meant}


def are_identifiers(kinds: int, cells: float) -> bool:
    """Whether so many different texts in so many cells name the rows, and do not sort them into kinds."""
    return kinds >= cells > 3 or kinds > max(FEW_KINDS, cells / 2)
