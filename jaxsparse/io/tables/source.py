"""A file's bytes as a stream that can be read again: unpacked, and within the size limit."""

import bz2
import contextlib
import functools
import gzip
import io
import lzma
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

from jaxsparse.io.tables.reading import Reading

STANDARD_INPUT = "-"

_PACKINGS: dict[bytes, Any] = {rb"\x1f\x8b": gzip, rb"BZh\d1AY": bz2, rb"\xfd7zXZ": lzma}
_CHUNK = 1 << 20

Opener = Callable[[], contextlib.AbstractContextManager[IO[bytes]]]


def opener_of(path: str | Path, reading: Reading) -> Opener:
    """For a file, or for standard input as "-"."""
    raw: Any = functools.partial(open, path, "rb")
    if str(path) != STANDARD_INPUT and Path(path).is_file():
        reading.check_bytes(Path(path).stat().st_size)
    else:
        # A pipe can be read only once.
        pipe = (lambda: contextlib.nullcontext(sys.stdin.buffer)) if str(path) == STANDARD_INPUT else raw
        raw = functools.partial(io.BytesIO, b"".join(chunks(pipe, reading)))
    start = first_bytes(raw)
    packing = next((module for mark, module in _PACKINGS.items() if re.match(mark, start)), None)

    @contextlib.contextmanager
    def unpacked() -> Iterator[IO[bytes]]:
        try:
            with raw() as file, packing.open(file) as stream:  # type: ignore[union-attr]
                yield stream
        except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
            raise ValueError(f"the compressed file is damaged or cut short ({error})") from error

    return unpacked if packing else raw


def first_bytes(opener: Opener) -> bytes:
    with opener() as stream:
        return stream.read(8)


def chunks(opener: Opener, reading: Reading) -> Iterator[bytes]:
    """All the bytes, for as long as they are within the limit."""
    size = 0
    with opener() as stream:
        while chunk := stream.read(_CHUNK):
            reading.check_bytes(size := size + len(chunk))
            yield chunk
