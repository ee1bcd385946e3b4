"""Recognising a sweep in another process: settings by name, and data and code by digest."""

import dataclasses
import functools
import hashlib
import types
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from jaxsparse.core.data import Data
from jaxsparse.core.keys import key_from
from jaxsparse.solvers.base import Solver


def describe(value: Any) -> Any:
    """Settings as JSON. A field at its default is left out, so that a new one changes no description."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        given = {"type": type(value).__name__}
        for field in dataclasses.fields(value):
            default = field.default_factory() if callable(field.default_factory) else field.default
            if field.init and (own := describe(getattr(value, field.name))) != describe(default):
                given[field.name] = own
        return given
    if isinstance(value, dict):
        return {str(name): describe(item) for name, item in value.items()}
    if isinstance(value, tuple | list | range):
        return [describe(item) for item in value]
    if hasattr(value, "__array__") and not isinstance(value, type):
        array = np.asarray(value)
        return describe(array.tolist()) if array.dtype.hasobject or array.size <= 16 else fingerprint(array)
    if isinstance(value, float) and not np.isfinite(value):
        return str(value)
    return value if isinstance(value, int | float | str | None) else fingerprint(value)


def code_digest(solvers: Sequence[Solver], data: Data) -> dict[str, str]:
    """The part of an identity for the user's functions, if there are any: a digest of what they trace to.

    It changes with a function's body, and with the helpers, globals and arrays that it reads.
    """
    texts, key = {}, key_from(0)
    for solver in solvers:
        # The solver's numbers are in the identity already.
        if (structure := jax.tree.structure(solver)) not in texts:
            traced = jax.jit(lambda data, key, solver=solver: solver.given_code(data, key)).trace(data, key)
            texts[structure] = traced.lower().as_text() if jax.tree.leaves(traced.out_info) else ""
    return (
        {"code in its loss, model or optimiser": fingerprint(list(texts.values()))}
        if any(texts.values())
        else {}
    )


def fingerprint(value: Any, fields_of: Callable[[Any], dict[str, Any]] = vars) -> str:
    """A digest of arrays, settings and functions. Checkpoints hold these, so it must never change."""
    digest = hashlib.sha256()

    def absorb(value: Any, depth: int) -> None:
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
            parts = [fields_of(value)] if hasattr(value, "__dataclass_fields__") else ()
        for part in parts:
            absorb(part, depth + 1)

    absorb(value, 0)
    return digest.hexdigest()
