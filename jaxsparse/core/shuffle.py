"""A random order of rows without a sort, which on a CPU costs as much as learning from them."""

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxsparse.core import xla

# An index escapes every swap with chance 2⁻²⁴.
_ROUNDS = 24


def shuffled(key: Array, count: ArrayLike, length: int) -> Array:
    """0…length−1 with the first `count` in random order, which does not depend on `length`.

    This is the swap-or-not shuffle: each round pairs index i with pivot − i, modulo the count, and tosses a
    coin for each pair. Every index finds its place alone, so the work is all in vector lanes.
    """
    size = jnp.maximum(jnp.asarray(count), 1).astype(jnp.uint32)
    index = jnp.arange(length, dtype=jnp.uint32)
    pivots, salts = jax.random.bits(key, (2, _ROUNDS), jnp.uint32)
    order: Array = xla.one_kernel(_swapped)(index, size, pivots % size, salts)
    return jnp.where(index < size, order, index).astype(jnp.int32)


def _swapped(index: Array, size: Array, pivots: Array, salts: Array) -> Array:
    def swap(order: Array, draws: tuple[Array, Array]) -> tuple[Array, None]:
        pivot, salt = draws
        # Of the two differences, the one that wraps below 0 is the larger.
        partner = jnp.minimum(pivot - order, pivot + size - order)
        return jnp.where(_coin(jnp.maximum(order, partner) ^ salt), partner, order), None

    return lax.scan(swap, index, (pivots, salts))[0]


def _coin(value: Array) -> Array:
    mixed = value * jnp.uint32(0x85EBCA6B)
    return jnp.greater_equal((mixed ^ (mixed >> 15)) * jnp.uint32(0xC2B2AE35), jnp.uint32(2**31))
