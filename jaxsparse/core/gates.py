"""Gates in [0, 1]: the penalty that drives them to 0 or 1, and their projection onto a given sum."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxsparse.core import xla

_MOST_PASSES = 40


def double_well(gates: Array) -> Array:
    """s²(1−s)²: zero only where a gate is shut or open (eq. 6 of the perceptron paper)."""
    return jnp.square(gates * (1 - gates))


def double_well_slope(gates: Array) -> Array:
    """Half the derivative of `double_well` (eq. 7c)."""
    return gates * (gates - 1) * (2 * gates - 1)


class Mass(NamedTuple):
    """The sum of the gates at some shift, and how many lie between 0 and 1: the rate at which it falls."""

    total: Array
    slope: Array


def mass(shifted: Array, axis: int | None = None) -> Mass:
    """The `Mass` of `clip(shifted, 0, 1)`."""

    def gates(part: Array) -> Array:
        return jnp.clip(part, 0, 1)

    def inside(part: Array) -> Array:
        return ((part > 0) & (part < 1)).astype(part.dtype)

    return Mass(
        *(xla.sum_of(term, shifted) if axis is None else term(shifted).sum(axis) for term in (gates, inside))
    )


def find_shift(
    measure: Callable[[Array], Mass],
    target: Array,
    start: Array,
    pool: Callable[[Array], Array] = lambda part: part,
    tolerance: float = 0.01,
) -> tuple[Array, Array]:
    """The shift at which `clip(v - shift, 0, 1)`, the projection of `v`, has the wanted sum.

    This is Newton's method, kept in a bracket. It needs no sort, and from a good `start` it takes one pass.

    Args:
        measure: Gives the mass of each part at an array of shifts, one for each part.
        target: The wanted sum for each part's pool.
        start: The first shifts tried, such as those of the last step.
        pool: Gives each part the sum over the parts that it shares a target with.
        tolerance: The relative error in the sum at which one more Newton step, unchecked, ends the search.

    Returns:
        The shifts, and the sum that each part is expected to have there.
    """

    def improve(carry: tuple[Array, ...]) -> tuple[Array, ...]:
        shift, low, high, _, _, passes = carry
        found = measure(shift)
        excess, slope = pool(found.total) - target, pool(found.slope)
        low, high = jnp.where(excess > 0, shift, low), jnp.where(excess < 0, shift, high)
        newton = shift + excess / jnp.maximum(slope, 1)
        # Where few gates are on the slope, Newton's step is far too long.
        reach = 1 + jnp.abs(shift)
        newton = jnp.clip(newton, shift - reach, shift + reach)
        close = ~(jnp.abs(excess) > tolerance * jnp.maximum(target, 1))
        bracketed = jnp.isfinite(high - low)
        fallback = jnp.where(bracketed, (low + high) / 2, shift + jnp.sign(excess) * reach)
        trusted = (slope > 0) & (newton > low) & (newton < high)
        moved = jnp.where(trusted, newton, jnp.where(close, shift, fallback))
        return moved, low, high, found.total - found.slope * (moved - shift), close.all(), passes + 1

    def searching(carry: tuple[Array, ...]) -> Array:
        return ~carry[4] & (carry[5] < _MOST_PASSES)

    far = jnp.full_like(start, jnp.inf)
    first: tuple[Array, ...] = (start, -far, far, jnp.zeros_like(start), jnp.array(False), jnp.array(0))
    shift, _, _, totals, _, _ = lax.while_loop(searching, improve, first)
    return shift, totals
