"""Control flow that stays real under `vmap`, where `lax.cond` would run both branches."""

from collections.abc import Callable
from typing import TypeVar

import jax
from jax import Array, lax

from jaxsparse.core.arrays import or_on_numpy, xp
from jaxsparse.core.pytree import select

T = TypeVar("T")


@jax.custom_batching.custom_vmap
def _any_run(flags: Array) -> Array:
    return flags


@_any_run.def_vmap
def _any_over_batch(size: int, batched: list[bool], flags: Array) -> tuple[Array, bool]:
    return _any_run(flags.any(0)), False


@or_on_numpy(lambda flags: flags)
def in_any_run(flags: Array) -> Array:
    """Whether each flag holds in any run of the enclosing `vmap`s; the result is the same for all of them."""
    found: Array = _any_run(flags)
    return found


def any_run(flags: Array) -> Array:
    """Whether any flag does."""
    return in_any_run(xp.any(flags))


@or_on_numpy(lambda condition, change, value: change(value) if condition else value)
def when(condition: Array, change: Callable[[T], T], value: T) -> T:
    """`change(value)` where `condition` holds, else `value`. It costs nothing if no run needs it."""
    result: T = lax.cond(any_run(condition), lambda v: select(condition, change(v), v), lambda v: v, value)
    return result
