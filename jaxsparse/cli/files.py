"""Where a command's results go, and the model that it reads."""

import codecs
import io
import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import jaxsparse
from jaxsparse.core.files import atomic_write
from jaxsparse.io.writing import write_csv


def load_model(path: Path) -> Any:
    fitted = jaxsparse.load(path)
    if isinstance(fitted, jaxsparse.Sweep | jaxsparse.Pruned):
        held = "a sweep" if isinstance(fitted, jaxsparse.Sweep) else "the parameters of your own model"
        raise ValueError(f"{path} holds {held}, which no command runs; open it with jaxsparse.load")
    return fitted


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[str | Path | None]) -> None:
    """Refuse, before any work is done, an output that cannot be written or would replace an input."""
    sources = [source for source in inputs if source is not None]
    taken = set()
    for path in outputs:
        if path is None or str(path) == "-":
            continue
        if path.is_file() and any(_is_same(path, source) for source in sources):
            raise ValueError(f"{path} is an input of this command, and is not overwritten; name another file")
        if path.is_dir():
            raise ValueError(f"cannot write {path}: it is a folder")
        if not path.parent.is_dir():
            raise ValueError(f"cannot write {path}: there is no folder {path.parent}")
        if not os.access(path if path.exists() else path.parent, os.W_OK):
            raise ValueError(f"cannot write {path}: permission denied")
        if path.resolve() in taken:
            raise ValueError(f"two outputs are both named {path}")
        taken.add(path.resolve())


def _is_same(path: Path, source: str | Path) -> bool:
    try:
        return os.path.samestat(path.stat(), os.stat(sys.stdin.fileno() if str(source) == "-" else source))
    except OSError:  # An input that is not there is reported when it is read.
        return False


def write_columns(out: Path | None, names: Sequence[str], columns: Sequence[Any]) -> None:
    """NumPy columns as UTF-8 CSV, to `out` or to standard output."""
    # /dev/stdout may lead to a file that the shell is appending to, which must not be replaced.
    if out is None or str(out) in ("-", "/dev/stdout"):
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")
        write_csv(sys.stdout, names, columns)
        return
    with atomic_write(out) as file:
        write_csv(codecs.getwriter("utf-8")(file), names, columns)
