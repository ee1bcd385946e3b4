"""Compiled code on disk. It is only a cache: whatever goes wrong with it costs a compilation, and no more."""

import contextlib
import dataclasses
import functools
import hashlib
import itertools
import os
import pickle
import platform
import sys
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jaxlib.version
import numpy as np
from jax.experimental import serialize_executable
from numpy._core._multiarray_umath import __cpu_features__
from platformdirs import user_cache_path

from jaxsparse.core import xla
from jaxsparse.core.files import atomic_write

_MOST_BYTES = 2**28
_PACKAGE = Path(__file__).parents[1]
_DIGEST_BYTES = hashlib.sha256().digest_size


class Executable(NamedTuple):
    """Compiled code from leaves to leaves, and the pytree structure of its result."""

    compiled: Any
    structure: Any

    def __call__(self, leaves: list[Any]) -> Any:
        return self.structure.unflatten(self.compiled(*leaves))


def name_of(call: Any, device: Any) -> str | None:
    """The entry for this description of a call. None if a user's code is in it, which may change unseen."""
    try:
        text = _spelled(call)
    except _Foreign:
        return None
    machine = device.client.platform_version, device.device_kind, device.id, os.environ.get("XLA_FLAGS")
    return hashlib.sha256(repr((text, machine, _environment(), _SOURCE)).encode()).hexdigest() + ".program"


def holds(name: str | None) -> bool:
    return (path := _path(name)) is not None and os.path.isfile(path)


def load(name: str | None, device: Any) -> Executable | None:
    """None if there is no sound entry."""
    if (path := _path(name)) is None:
        return None
    # Neither pickle nor XLA says what it raises.
    with contextlib.suppress(Exception):
        content = path.read_bytes()
        if content[:_DIGEST_BYTES] == _checksum(path, content[_DIGEST_BYTES:]):
            (code, inputs, outputs), structure = pickle.loads(content[_DIGEST_BYTES:])
            with xla.loading():
                compiled = serialize_executable.deserialize_and_load(
                    code, inputs, outputs, device.client, [device]
                )
            with contextlib.suppress(OSError):
                os.utime(path)
            return Executable(compiled, structure)
    return None


def save(name: str | None, executable: Executable) -> None:
    """Call it before the code's first run: after that, XLA refuses to serialise a sort."""
    # After an edit, the code that was imported may no longer be the code that the name stands for.
    if (path := _path(name, create=True)) is None or _source_digest() != _SOURCE:
        return
    with contextlib.suppress(Exception):
        content = pickle.dumps((serialize_executable.serialize(executable.compiled), executable.structure))
        with atomic_write(path) as file:
            file.write(_checksum(path, content) + content)
        _evict(path.parent)


def _path(name: str | None, create: bool = False) -> Path | None:
    """Entries are code that will be run, so their folder must be the user's alone."""
    config: Any = jax.config
    if name is None or not config.jax_enable_compilation_cache:
        return None
    given = config.jax_compilation_cache_dir
    folder = Path(given, "jaxsparse") if given and "://" not in given else user_cache_path("jaxsparse")
    try:
        if create:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        found = folder.stat()
    except OSError:
        return None
    is_own = os.name != "posix" or (found.st_uid == os.getuid() and not found.st_mode & 0o022)
    return folder / name if is_own else None


def _checksum(path: Path, content: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + content).digest()


def _evict(folder: Path) -> None:
    """Delete the entries that were used longest ago, and what a killed process left half written."""
    config: Any = jax.config
    room = config.jax_compilation_cache_max_size
    room = _MOST_BYTES if room < 0 else room
    files = {path: path.stat() for path in folder.iterdir() if path.suffix in (".program", ".partial")}
    for path in sorted(files, key=lambda path: -files[path].st_mtime):
        if (room := room - files[path].st_size) < 0:
            path.unlink(missing_ok=True)


class _Foreign(Exception):
    """A value's behaviour is not fixed by this package's source."""


def _spelled(value: Any) -> str:
    """A text that is the same in every process."""
    if isinstance(value, jax.tree_util.PyTreeDef):
        return _spelled((value.node_data(), value.children()))
    if isinstance(value, np.dtype | np.generic | range) or type(value) in (type(None), bool, int, float, str):
        return repr(value)
    if isinstance(value, type):
        if (package := value.__module__.partition(".")[0]) not in ("builtins", "optax", _PACKAGE.name):
            raise _Foreign
        return f"{value.__module__}.{value.__qualname__} {getattr(sys.modules[package], '__version__', '')}"
    if isinstance(value, tuple | list | dict) or dataclasses.is_dataclass(value):
        fields = vars(value) if dataclasses.is_dataclass(value) else value
        parts = fields.items() if isinstance(fields, dict) else fields
        return f"{_spelled(type(value))}({', '.join(map(_spelled, parts))})"
    raise _Foreign


@functools.cache
def _environment() -> tuple[Any, ...]:
    libraries = sys.version, jax.__version__, jaxlib.version.__version__, np.__version__
    return *libraries, platform.machine(), platform.system(), __cpu_features__, _processor()


def _processor() -> list[str]:
    """What Linux says of it. That is more than NumPy knows, and machines of a cluster share a home."""
    with contextlib.suppress(OSError), open("/proc/cpuinfo") as lines:
        first = itertools.takewhile(str.strip, lines)
        return [line for line in first if line.startswith(("model", "flags", "Features", "CPU part"))]
    return []


def _source_digest() -> str:
    digest = hashlib.sha256()
    for path in sorted(_PACKAGE.rglob("*.py")):
        with contextlib.suppress(OSError):
            digest.update(path.read_bytes())
    return digest.hexdigest()


_SOURCE = _source_digest()
