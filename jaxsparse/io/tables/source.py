"""A file's bytes, unpacked and within the size limit."""

import bz2
import gzip
import io
import lzma
import re
import sys
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

from jaxsparse.io.tables.reading import Reading

STANDARD_INPUT = "-"

_PACKINGS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d1AY": bz2.open,
    rb"\xfd7zXZ": lzma.open,
}
_CHUNK = 1 << 24


def read_bytes(path: str | Path, reading: Reading) -> bytes:
    """The contents of `path`, or of standard input for "-"."""
    if str(path) == STANDARD_INPUT:
        data = _drain(sys.stdin.buffer, reading)
    else:
        reading.check_bytes(Path(path).stat().st_size)
        with open(path, "rb") as file:
            data = _drain(file, reading)
    for signature, unpack in _PACKINGS.items():
        if re.match(signature, data):
            try:
                # Seeking keeps nothing, so a small file that unpacks to too much costs no memory.
                reading.check_bytes(unpack(io.BytesIO(data)).seek(reading.max_bytes + 1))
                return _drain(unpack(io.BytesIO(data)), reading)
            except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
                raise ValueError(f"the compressed file is damaged or cut short ({error})") from error
    return data


def _drain(stream: IO[bytes], reading: Reading) -> bytes:
    data = io.BytesIO()
    while chunk := stream.read(_CHUNK):
        data.write(chunk)
        reading.check_bytes(data.tell())
    return data.getvalue()
