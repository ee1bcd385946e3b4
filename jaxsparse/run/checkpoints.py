"""A folder that holds a sweep's finished chunks, and says which sweep and which algorithm they are from."""

import contextlib
import json
import os
import warnings
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import jax
import numpy as np

from jaxsparse.core.files import atomic_write
from jaxsparse.run import format_1

T = TypeVar("T")

_FORMAT = 2


class Checkpoint:
    """Opens `folder` for one sweep, and refuses one made for another.

    Args:
        identity: the sweep's parts, by name, as JSON.
        algorithm: a name that changes whenever the same sweep would give other results. Chunks of another
            algorithm stay where they are, and this one's go into a folder of that name beside them.
        chunks: the chunk size of each group of settings. A folder keeps the sizes that it began with.
        then: those parts that format 1 took digests of.
        unchanged: whether the algorithm is still that of format 1.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str],
        identity: dict[str, Any],
        algorithm: str,
        chunks: Sequence[int] = (),
        *,
        then: Mapping[str, Any],
        unchanged: bool = False,
    ) -> None:
        self.folder = Path(folder)
        record = {"format": _FORMAT, "algorithm": algorithm, "identity": identity, "chunks": list(chunks)}
        stored = self._open(record)
        self._compare(stored, format_1.digests(then) if stored["format"] == 1 else identity)
        if stored["format"] == 1 and unchanged:
            stored = record | {"chunks": stored["chunks"]}
            # A finished sweep can still be read from a folder that cannot be written.
            with contextlib.suppress(OSError):
                self._write_record(stored)
        if stored.get("algorithm") != algorithm:
            self.folder /= algorithm
            if not self.folder.exists():
                warnings.warn(
                    f"the checkpoint {folder} is from a version of jaxsparse whose results differ, so the "
                    f"runs are computed again, into {self.folder}. The old chunks are kept",
                    stacklevel=3,
                )
            stored = self._open(record)
            self._compare(stored, identity)
        self.chunks: list[int] = stored["chunks"]

    def read(self, name: str, index: Mapping[str, Any], like: T) -> T | None:
        """The chunk of the runs that `index` lists, as a pytree like `like`; None if it must be computed."""
        names, structure = _named(like)
        try:
            with self._path(name).open("rb") as file, np.load(file) as stored:
                if "arr_0" in stored and len(stored) == len(names):  # format 1 holds its arrays by position
                    return structure.unflatten(stored.values())  # type: ignore[no-any-return]
                if all(np.array_equal(stored[column], values) for column, values in index.items()):
                    return structure.unflatten(stored[name] for name in names)  # type: ignore[no-any-return]
        except (FileNotFoundError, zipfile.BadZipFile, EOFError, KeyError, ValueError):
            pass
        return None

    def write(self, name: str, index: Mapping[str, Any], chunk: Any) -> None:
        """Arrays go by their path in the pytree, such as `run.model.mask`, beside the columns of `index`."""
        with atomic_write(self._path(name)) as file:
            np.savez(file, **index, **_named(chunk)[0])

    def _path(self, name: str) -> Path:
        return self.folder / f"runs-{name}.npz"

    def _write_record(self, record: dict[str, Any]) -> None:
        with atomic_write(self.folder / "sweep.json") as file:
            file.write(json.dumps(record, indent=1).encode())

    def _open(self, record: dict[str, Any]) -> dict[str, Any]:
        """The folder's record; `record` becomes that of a new folder."""
        self.folder.mkdir(parents=True, exist_ok=True)
        path = self.folder / "sweep.json"
        if not path.exists():
            # Another host may have written both since the line above.
            if any(self.folder.glob("runs-*.npz")) and not path.exists():
                raise ValueError(f"the checkpoint {self.folder} has lost its sweep.json; use another folder")
            self._write_record(record)
        try:
            stored: dict[str, Any] = json.loads(path.read_bytes())
            if stored["format"] <= _FORMAT:
                return stored | {"identity": dict(stored["identity"]), "chunks": list(stored["chunks"])}
        except (ValueError, KeyError, TypeError) as error:
            raise ValueError(f"{path} is not a sweep's checkpoint; use another folder") from error
        raise ValueError(
            f"the checkpoint {self.folder} has format {stored['format']}; upgrade jaxsparse to resume it"
        )

    def _compare(self, stored: dict[str, Any], identity: Mapping[str, Any]) -> None:
        if changed := [name for name, value in identity.items() if stored["identity"].get(name) != value]:
            raise ValueError(
                f"the checkpoint {self.folder} belongs to a sweep with other {', '.join(changed)}; "
                "use another folder, or delete this one"
            )


def _named(tree: Any) -> tuple[dict[str, Any], Any]:
    leaves, structure = jax.tree.flatten_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator="."): leaf for path, leaf in leaves}, structure
