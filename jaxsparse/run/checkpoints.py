"""A folder that holds a sweep's finished chunks, and says which sweep they belong to."""

import functools
import hashlib
import json
import os
import types
import zipfile
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxsparse.core.files import atomic_write

_FORMAT = 1


def fingerprint(value: Any) -> str:
    """A digest of arrays, settings and functions that is the same in every process."""
    digest = hashlib.sha256()
    _absorb(digest, value, depth=0)
    return digest.hexdigest()


def _absorb(digest: Any, value: Any, depth: int) -> None:
    parts: Any = ()
    if isinstance(value, jax.Array) and jax.numpy.issubdtype(value.dtype, jax.dtypes.prng_key):
        value = jax.random.key_data(value)
    if isinstance(value, jax.Array | np.ndarray):
        digest.update(f"{value.dtype}{value.shape}".encode())
        digest.update(np.ascontiguousarray(value).data)
    elif isinstance(value, types.FunctionType):
        # An optax optimiser keeps its rates in closures.
        digest.update(value.__qualname__.encode())
        parts = [cell.cell_contents for cell in value.__closure__ or ()] if depth < 12 else ()
    elif isinstance(value, functools.partial):
        parts = value.func, value.args, value.keywords
    elif isinstance(value, dict):
        parts = [(str(name), item) for name, item in value.items()]
    elif isinstance(value, tuple | list):
        digest.update(f"[{len(value)}".encode())
        parts = value
    elif isinstance(value, np.generic | int | float | str | None):
        digest.update(f"{value};".encode())
    elif isinstance(value, type):
        digest.update(value.__qualname__.encode())
    else:
        digest.update(type(value).__qualname__.encode())
        parts = [vars(value)] if hasattr(value, "__dataclass_fields__") else ()
    for part in parts:
        _absorb(digest, part, depth + 1)


class Checkpoint:
    """Opens `folder` for the sweep that `identity` describes, and refuses one made for another.

    `chunks` is the chunk size of each group of settings. A folder keeps the sizes that it began with.
    """

    def __init__(self, folder: str | os.PathLike[str], identity: dict[str, Any], chunks: list[int]) -> None:
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        path = self.folder / "sweep.json"
        digests = {name: fingerprint(value) for name, value in identity.items()}
        if not path.exists():
            # Another host may have written both since the line above.
            if any(self.folder.glob("runs-*.npz")) and not path.exists():
                raise ValueError(f"the checkpoint {folder} has lost its sweep.json; use another folder")
            with atomic_write(path) as file:
                file.write(json.dumps({"format": _FORMAT, "identity": digests, "chunks": chunks}).encode())
        try:
            stored = json.loads(path.read_bytes())
            version, known, self.chunks = stored["format"], dict(stored["identity"]), list(stored["chunks"])
        except (ValueError, KeyError, TypeError) as error:
            raise ValueError(f"{path} is not a sweep's checkpoint; use another folder") from error
        if version != _FORMAT:
            raise ValueError(f"the checkpoint {folder} has format {version}; upgrade jaxsparse to resume it")
        if changed := [name for name, digest in digests.items() if known.get(name) != digest]:
            raise ValueError(
                f"the checkpoint {folder} belongs to a sweep with other {', '.join(changed)}; "
                "use another folder, or delete this one"
            )

    def _path(self, group: int, runs: range) -> Path:
        return self.folder / f"runs-{group}-{runs.start}-{runs.stop}.npz"

    def read(self, group: int, runs: range) -> list[np.ndarray] | None:
        """A chunk's arrays, or None if it has to be computed."""
        try:
            with self._path(group, runs).open("rb") as file, np.load(file) as arrays:
                return list(arrays.values())
        except (FileNotFoundError, zipfile.BadZipFile, EOFError):
            return None

    def write(self, group: int, runs: range, arrays: list[np.ndarray]) -> None:
        with atomic_write(self._path(group, runs)) as file:
            np.savez(file, *arrays)
