"""Per-sample loops at the speed of compiled scalar code, times the width of a vector unit."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax.experimental.xla_metadata import set_xla_metadata

T = TypeVar("T")


def to_last_axis(tree: T, batched: Any, size: int) -> T:
    """In a batching rule: move the runs last. An array without runs gets a last axis of `size`."""

    def last(leaf: Any, has_runs: bool) -> Any:
        if has_runs:
            return jnp.moveaxis(leaf, 0, -1)
        return jnp.broadcast_to(jnp.expand_dims(leaf, -1), (*jnp.shape(leaf), size))

    moved: T = jax.tree.map(last, tree, batched)
    return moved


def from_last_axis(tree: Any) -> tuple[Any, Any]:
    """What a batching rule returns for arrays that have their runs last."""
    return jax.tree.map(lambda leaf: jnp.moveaxis(leaf, -1, 0), tree), jax.tree.map(lambda _: True, tree)


def runs_last(function: Callable[[Any, Any], T]) -> Callable[[Any, Any], T]:
    """Under `vmap`, call `function(fixed, state)` once, with the runs on a new last axis of every array.

    `vmap` puts runs first, so a sum over a few weights cannot use vector lanes; with runs last, each lane
    holds a run. `function` must index and reduce leading axes only. An array of `fixed` that all runs share
    gets a last axis of length 1 and is not copied.
    """
    wrapped = jax.custom_batching.custom_vmap(function)

    @wrapped.def_vmap
    def over_runs(size: int, batched: list[Any], fixed: Any, state: Any) -> tuple[Any, Any]:
        fixed, state = to_last_axis(fixed, batched[0], 1), to_last_axis(state, batched[1], size)
        return from_last_axis(wrapped(fixed, state))

    return wrapped


def one_kernel(function: Callable[..., T]) -> Callable[..., T]:
    """Ask XLA's CPU backend to compile `function`, loops and all, as one kernel.

    Otherwise each small operation of each pass is dispatched alone. It must hold no batched matrix product.
    """

    def marked(*arguments: Any) -> T:
        result: T = set_xla_metadata(
            jax.jit(function)(*arguments), xla_cpu_small_call="true", inlineable="false"
        )
        return result

    def run(*arguments: Any) -> T:
        result: T = jax.lax.platform_dependent(*arguments, cpu=marked, default=function)
        return result

    return run
