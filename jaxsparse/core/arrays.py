"""Arrays and loops that are JAX's, or within `on_numpy` NumPy's, so that one solver runs with or without XLA.

`xp` is `jax.numpy` or `numpy`. The functions here are what the two do not spell alike.
"""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

P = ParamSpec("P")
T = TypeVar("T")


class _Current(threading.local):
    library: Any = jnp


class _Namespace:
    def __getattr__(self, name: str) -> Any:
        return getattr(_current.library, name)


_current = _Current()
if TYPE_CHECKING:
    xp = jnp
else:
    xp = _Namespace()


@contextlib.contextmanager
def on_library(library: Any) -> Iterator[None]:
    """`xp` is this library, in this thread."""
    before, _current.library = _current.library, library
    try:
        yield
    finally:
        _current.library = before


@contextlib.contextmanager
def on_numpy() -> Iterator[None]:
    """As in JAX, an overflow or a division by zero is no cause for a warning."""
    with on_library(np), np.errstate(all="ignore"):
        yield


@contextlib.contextmanager
def standard_promotion() -> Iterator[None]:
    """Our code broadcasts and mixes types, whatever a user forbids in their own."""
    with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
        yield


@contextlib.contextmanager
def exact_arithmetic() -> Iterator[None]:
    """`standard_promotion`, and products with all their digits, which accelerators drop by default."""
    with standard_promotion(), jax.default_matmul_precision("highest"):
        yield


def is_numpy() -> bool:
    return _current.library is np


def or_on_numpy(twin: Callable[..., Any]) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """Decorate a JAX function with what takes its place within `on_numpy`."""

    def decorate(function: Callable[P, T]) -> Callable[P, T]:
        @functools.wraps(function)
        def call(*arguments: P.args, **keywords: P.kwargs) -> T:
            return (twin if is_numpy() else function)(*arguments, **keywords)

        return call

    return decorate


def traced_once(function: Callable[P, T]) -> Callable[P, T]:
    """`jax.jit`, for a part that a program calls in several places."""
    return or_on_numpy(function)(jax.jit(function))


def zeros_like_result(function: Callable[..., T], *arguments: Any) -> T:
    """NumPy finds the shapes by calling the function."""
    result = function(*arguments) if is_numpy() else jax.eval_shape(function, *arguments)
    zeros: T = jax.tree.map(lambda leaf: xp.zeros(leaf.shape, leaf.dtype), result)
    return zeros


def while_loop(going: Callable[[T], Any], advance: Callable[[T], T], carry: T) -> T:
    if not is_numpy():
        return lax.while_loop(going, advance, carry)
    while going(carry):
        carry = advance(carry)
    return carry


def fori_loop(count: Any, advance: Callable[[Any, T], T], carry: T) -> T:
    """`advance(i, carry)` for each i from 0 to `count` − 1."""
    if not is_numpy():
        return lax.fori_loop(0, count, advance, carry)  # type: ignore[no-any-return]
    for index in np.arange(count, dtype=np.int32):
        carry = advance(index, carry)
    return carry


def stacked(trees: list[T]) -> T:
    """One pytree of NumPy arrays, with an entry for each of these."""
    stack: T = jax.tree.map(lambda *leaves: np.stack(leaves), *trees)
    return stack


def map_over(function: Callable[[Any], T], stack: Any) -> T:
    """`lax.map`."""
    if not is_numpy():
        return lax.map(function, stack)  # type: ignore[no-any-return]
    leaves, structure = jax.tree.flatten(stack)
    return stacked([function(jax.tree.unflatten(structure, each)) for each in zip(*leaves, strict=True)])


def top_k(values: Array, count: int) -> tuple[Array, Array]:
    """The highest values along the last axis, and their indices. Of equal ones the first wins."""
    if not is_numpy():
        return lax.top_k(values, count)
    order = xp.argsort(-values, stable=True)[..., :count].astype(np.int32)
    return xp.take_along_axis(values, order, -1), order


def inner(left: Array, right: Array) -> Array:
    """The products over the last axes. `np.inner` does not use BLAS's matrix product past two axes."""
    if not is_numpy():
        return jnp.inner(left, right)
    length = left.shape[-1]
    return (left.reshape(-1, length) @ right.reshape(-1, length).T).reshape(
        left.shape[:-1] + right.shape[:-1]
    )


def gathered(values: Array, index: Array, fill: Any = 0) -> Array:
    """`values[..., index]`, with `fill` where an index is past the end."""
    if not is_numpy():
        return jnp.asarray(values).at[..., index].get(mode="fill", fill_value=fill)
    return xp.where(index < values.shape[-1], values.take(index, -1, mode="clip"), fill)


def scattered(values: Array, index: Array, new: Any) -> Array:
    """A copy with `new` at `[..., index]`. An index one past the end is skipped."""
    if not is_numpy():
        return jnp.asarray(values).at[..., index].set(new, mode="drop")
    longer: Any = np.concatenate([values, values[..., :1]], -1)
    longer[..., index] = new
    return longer[..., :-1]  # type: ignore[no-any-return]


def with_row(rows: Any, index: Any, row: Array) -> Any:
    """`rows` with one replaced. NumPy changes them in place, so the caller must own them."""
    if not is_numpy():
        return lax.dynamic_update_index_in_dim(rows, row, index, 0)
    rows[index] = row
    return rows


def segment_sum(values: Array, labels: Array, count: int) -> Array:
    """(…, count): the sum of the (…, labels) values with each label."""
    shape = (*values.shape[:-1], count)
    if not is_numpy():
        return jnp.zeros(shape, values.dtype).at[..., labels].add(values)
    rows = values.size // len(labels)
    bins = count * np.arange(rows)[:, None] + labels
    return xp.bincount(bins.ravel(), values.ravel(), rows * count).reshape(shape).astype(values.dtype)
