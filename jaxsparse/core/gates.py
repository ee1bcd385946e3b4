"""Gates in [0, 1] that sum to a budget, and their rounding to a mask."""

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike


def double_well(gates: Array) -> Array:
    """s²(1−s)²: zero only where a gate is shut or open (eq. 6 of the perceptron paper)."""
    return jnp.square(gates * (1 - gates))


def double_well_slope(gates: Array) -> Array:
    """Half the derivative of `double_well` (eq. 7c)."""
    return gates * (gates - 1) * (2 * gates - 1)


def top_mask(scores: Array, count: ArrayLike, most: int | None = None) -> Array:
    """True for exactly the `count` highest scores along the last axis; of equal scores the first wins.

    `most` is a bound on a traced count, which saves sorting all the scores.
    """
    _, order = lax.top_k(scores, min(most or scores.shape[-1], scores.shape[-1]))
    kept = jnp.broadcast_to(jnp.arange(order.shape[-1]) < count, order.shape)
    return jnp.put_along_axis(jnp.zeros(scores.shape, bool), order, kept, axis=-1, inplace=False)
