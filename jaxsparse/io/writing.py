"""Files that appear whole or not at all, and CSV that a spreadsheet cannot take for formulas."""

import contextlib
import csv
import os
import re
import secrets
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TextIO

# A number or a lone sign is no formula, and must come back as it went in.
_FORMULA = re.compile(r"(?![-+]?[\d.]*([eE][-+]?\d+)?\Z)(\s*[-+=@]|[\t\r])")


@contextlib.contextmanager
def atomic(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path with the same suffix, which takes the place of `path` if the block succeeds."""
    path = Path(path)
    if path.exists() and not path.is_file():  # A pipe or /dev/stdout must be written to, not replaced.
        yield path
        return
    if not path.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {path.parent}")
    path = path.resolve()
    scratch = path.with_name(f".{secrets.token_hex(8)}{path.suffix}")
    try:
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, scratch)
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def inert(cell: Any) -> Any:
    """Text that would start a formula, behind the apostrophe that spreadsheets read as "this is text".

    >>> [inert(cell) for cell in ("=1+1", "-1", "+", -2.5)]
    ["'=1+1", '-1', '+', -2.5]
    """
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def write_csv(stream: TextIO, names: Sequence[str], columns: Sequence[Any]) -> None:
    """Write NumPy columns under a header; floats keep all their digits."""
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(map(inert, names))
    cells = [part.tolist() if part.dtype.kind in "biuf" else map(inert, part.tolist()) for part in columns]
    writer.writerows(zip(*cells, strict=True))
