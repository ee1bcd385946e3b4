"""The gate rule of `dilute`. A parameter is y = s·w, a gate s times a weight w."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array

from jaxsparse.core import xla
from jaxsparse.core.batching import any_run
from jaxsparse.core.gates import double_well_slope
from jaxsparse.core.pytree import select
from jaxsparse.optim.budgets import LeafBudgets
from jaxsparse.optim.patterns import spread

T = TypeVar("T")

GATING = 0.8  # the share of `steps` in which gates move
_FALLING = 0.8  # the share of that in which their sum falls to the budget
_SALIENCY, _WELL = 0.1, 0.5
_OPEN = 1e-3  # a weight is not recovered from its parameter through a smaller gate


class Gated(NamedTuple):
    """Gates and weights of the selected leaves, and the shift of the last projection."""

    gates: list[Array]
    weights: list[Array]
    shift: Array


@jax.jit
def open_gates(budgets: LeafBudgets, params: list[Array]) -> Gated:
    """Equal gates, and the weights that leave the parameters as they are."""
    first = _first_gate(budgets)
    gates = [jnp.zeros_like(y) + first[i] for i, y in enumerate(budgets.means(params))]
    return Gated(gates, [y / first[i] for i, y in enumerate(params)], jnp.zeros_like(first))


@jax.jit
def default_rate(budgets: LeafBudgets, progress: Array, steps: Array) -> Array:
    """A rate that rises as the gates thin out, and is lower in a long run, where noise has time to add up.

    Its limit falls, so that the gates of a very sparse model settle before they are rounded.
    """
    density = budgets.total(_count(budgets, progress)) / float(budgets.leaf_sizes.sum())
    return jnp.minimum(0.2 * density**-0.85 / jnp.sqrt(steps), 0.08 - 0.05 * progress)


def shrunk(move: Array, weight: Array, steps: Array) -> Array:
    """`move` with a decay of the weight, which would otherwise grow to make up for its closing gate.

    The decay is never larger than the move, so it cannot outweigh an optimiser that takes small steps.
    """
    return move - jnp.clip(jnp.minimum(3 / steps, 1e-3) * weight, -jnp.abs(move), jnp.abs(move))


@jax.jit
def move_gates(
    budgets: LeafBudgets,
    gated: Gated,
    params: list[Array],
    grads: list[Array],
    rate: Array,
    progress: Array,
    fixed: Array,
) -> Gated:
    """One step while `progress` is below 1; then round the gates to a mask, unless it is `fixed` already."""

    moving, hardening = progress < 1, (progress >= 1) & ~fixed

    def anneal(gated: Gated) -> Gated:
        # The parameters are the truth: the user may have loaded or clipped them since the last update.
        weights = []
        for y, w, s in zip(params, gated.weights, map(spread, gated.gates, budgets.shapes), strict=True):
            recover = moving & (s > _OPEN)
            weights.append(jnp.where(recover, y, w) / jnp.where(recover, s, 1))
        slopes = budgets.means([g * w for g, w in zip(grads, weights, strict=True)])
        count = _count(budgets, progress)
        # One scale for all gates: a scale for each, as in Adam, would hide which gates matter.
        # The clip keeps each square finite.
        squares = sum(
            cost * xla.sum_of(lambda d: jnp.clip(d * d, 0, 1e30), d)
            for cost, d in zip(budgets.costs, slopes, strict=True)
        )
        gain = jax.lax.rsqrt(squares / budgets.total(count))
        # A gate that the loss is sensitive to drifts open, whichever way each batch pushes it.
        pushes = [jnp.where(jnp.isfinite(gain), gain * (d - _SALIENCY * jnp.abs(d)), 0) for d in slopes]
        moved = [
            s - rate * (push + _WELL * progress * double_well_slope(s)).astype(s.dtype)
            for s, push in zip(gated.gates, pushes, strict=True)
        ]
        projected = budgets.project(moved, gated.gates, count, gated.shift)
        gates, shift = select(moving, projected, (gated.gates, gated.shift))
        return Gated(gates, weights, shift)

    def harden(gates: list[Array]) -> list[Array]:
        sizes = budgets.means([jnp.abs(y) for y in params])
        # Size decides between gates that are tied, or nearly.
        masks = budgets.keep(
            [s + 1e-3 * y / (1 + y) for s, y in zip(gates, sizes, strict=True)], budgets.budget
        )
        return [jnp.where(hardening, mask, s) for mask, s in zip(masks, gates, strict=True)]

    gated = _if_any_run(moving, anneal, gated)
    return gated._replace(gates=_if_any_run(hardening, harden, gated.gates))


def _if_any_run(condition: Array, change: Callable[[T], T], value: T) -> T:
    """`change(value)` if any run of a `vmap` needs it. A loop, since a branch would copy the arrays."""

    def once(carry: tuple[Array, T]) -> tuple[Array, T]:
        return jnp.array(False), change(carry[1])

    result: T = jax.lax.while_loop(lambda carry: carry[0], once, (any_run(condition), value))[1]
    return result


def _first_gate(budgets: LeafBudgets) -> Array:
    """A weight grows as its gate opens. That suits a very sparse model, and upsets a mildly pruned one."""
    return jnp.maximum(0.5, (budgets.budget / budgets.size) ** 0.15).astype(jnp.float32)


def _count(budgets: LeafBudgets, progress: Array) -> Array:
    """The sum of the gates, which falls geometrically to the budget."""
    first, last = (
        _first_gate(budgets) * budgets.size,
        jnp.maximum(budgets.budget, 1).astype(jnp.float32),
    )
    return first * (last / first) ** jnp.minimum(progress / _FALLING, 1)
