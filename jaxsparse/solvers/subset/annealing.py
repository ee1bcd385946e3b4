"""The proximal map that learns gates together with weights."""

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

_BISECTIONS = 12


def open_gates(strength: Array, pressure: Array, budget: ArrayLike, forced: Array) -> Array:
    """Gates `clip((strength/τ − pressure)/(1 − pressure), 0, 1)`, with τ such that they sum to the budget."""
    relative = strength / jnp.maximum(strength.sum(), 1e-30)

    def gates(log_gain: Array) -> Array:
        return jnp.where(forced, 1, jnp.clip((relative * jnp.exp(log_gain) - pressure) / (1 - pressure), 0, 1))

    def halve(_: Array, bounds: tuple[Array, Array]) -> tuple[Array, Array]:
        low, high = bounds
        middle = (low + high) / 2
        too_many = gates(middle).sum() > budget
        return jnp.where(too_many, low, middle), jnp.where(too_many, middle, high)

    widest = jnp.array(-8, strength.dtype), jnp.array(24, strength.dtype)
    fewer, more = map(gates, lax.fori_loop(0, _BISECTIONS, halve, widest))
    # The sum is all but linear between the bounds, so the rest of the way is one step.
    gap = jnp.maximum(more.sum() - fewer.sum(), 1e-30)
    return fewer + jnp.clip((budget - fewer.sum()) / gap, 0, 1) * (more - fewer)


def shrinkage(gates: Array, pressure: Array) -> Array:
    """What the penalty r/2·s(1−s)w² leaves of a gradient step on y = s·w; `pressure` is r times the step."""
    return gates / (gates + pressure * (1 - gates))
