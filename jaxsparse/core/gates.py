"""Gates in [0, 1] that sum to a budget, and their rounding to a mask."""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike


def double_well(gates: Array) -> Array:
    """s²(1−s)²: zero only where a gate is shut or open (eq. 6 of the perceptron paper)."""
    return jnp.square(gates * (1 - gates))


def double_well_slope(gates: Array) -> Array:
    """Half the derivative of `double_well` (eq. 7c)."""
    return gates * (gates - 1) * (2 * gates - 1)


def top_mask(scores: Array, count: ArrayLike) -> Array:
    """True for exactly the `count` highest scores along the last axis; of equal scores the first wins."""
    order = jnp.argsort(-scores, axis=-1, stable=True)
    kept = jnp.broadcast_to(jnp.arange(scores.shape[-1]) < count, scores.shape)
    return jnp.put_along_axis(jnp.zeros(scores.shape, bool), order, kept, axis=-1, inplace=False)
