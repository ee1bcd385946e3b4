"""A sweep's data: fixed, or drawn for each seed by a function whose arguments may be swept too."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

import jax
from jax import Array

from jaxsparse.core.programs import Program


@Program
def _drawn(root: Array, seed: int, *, make_data: Callable[[Array], Any]) -> Any:
    return make_data(jax.random.fold_in(root, seed))


def takes(data: Any, name: str) -> bool:
    """Whether `data` is a function with this argument beside its key."""
    try:
        return callable(data) and bool(inspect.signature(data).bind_partial(None, **{name: None}))
    except TypeError:
        return False


class Source:
    """`data` as a user gave it. A function gets those of the `arguments` that it takes."""

    def __init__(self, data: Any, arguments: Mapping[str, Any], root: Array) -> None:
        own = {name: value for name, value in arguments.items() if takes(data, name)}
        self.make_data = functools.partial(data, **own) if own else data if callable(data) else None
        self._root = root
        self._first = _drawn(root, 0, make_data=self.make_data) if self.make_data else data

    def __call__(self, seed: int) -> Any:
        return _drawn(self._root, seed, make_data=self.make_data) if self.make_data and seed else self._first
