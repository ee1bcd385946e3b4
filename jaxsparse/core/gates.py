"""The penalty that drives gates to 0 or 1."""

import jax.numpy as jnp
from jax import Array


def double_well(gates: Array) -> Array:
    """s²(1−s)²: zero only where a gate is shut or open (eq. 6 of the perceptron paper)."""
    return jnp.square(gates * (1 - gates))


def double_well_slope(gates: Array) -> Array:
    """Half the derivative of `double_well` (eq. 7c)."""
    return gates * (gates - 1) * (2 * gates - 1)
