"""CSV that a spreadsheet cannot take for formulas."""

import csv
import re
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

# A number or a lone sign is no formula, and must come back as it went in.
_FORMULA = re.compile(r"(?![-+]?[\d.]*([eE][-+]?\d+)?\Z)(\s*[-+=@]|[\t\r])")


def inert(cell: Any) -> Any:
    """Text that would start a formula, behind the apostrophe that spreadsheets read as "this is text".

    >>> [inert(cell) for cell in ("=1+1", "-1", "+", -2.5)]
    ["'=1+1", '-1', '+', -2.5]
    """
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def write_csv(stream: Any, names: Sequence[str], columns: Sequence[Any]) -> None:
    """Write NumPy columns under a header; floats keep all their digits."""
    # Older versions of `csv` quote a carriage return only if its lines end in one.
    writer = csv.writer(SimpleNamespace(write=lambda line: stream.write(line.removesuffix("\r\n") + "\n")))
    writer.writerow(map(inert, names))
    cells = [part.tolist() if part.dtype.kind in "biuf" else map(inert, part.tolist()) for part in columns]
    writer.writerows(zip(*cells, strict=True))
