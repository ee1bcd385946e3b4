"""The gate rule of `dilute`. A parameter is y = s·w, a gate s times a weight w."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array

from jaxsparse.core.batching import any_run
from jaxsparse.core.pytree import select
from jaxsparse.optim import sensitivity
from jaxsparse.optim.budgets import LeafBudgets
from jaxsparse.optim.sensitivity import Sensitivity

T = TypeVar("T")

GATING = 0.8  # the share of `steps` in which gates move
# The power of the sensitivity in a saliency, and the batches after which it has half of that.
_POWER, _BATCHES = 0.75, 10
_PULL = 0.5  # on a pruned weight, towards 0, as a share of the optimiser's step
_DECAY = 3.0  # of a kept weight, over all `steps`


class Gated(NamedTuple):
    """The gates of the selected leaves, and what they are ranked by."""

    gates: list[Array]
    sensitivities: list[Sensitivity]


@jax.jit
def move_gates(
    budgets: LeafBudgets,
    gated: Gated,
    weights: list[Array],
    grads: list[Array],
    step: Array,
    length: Array,
    rate: Array,
    running: Array,
) -> Gated:
    """Now and then, open the gates of the most salient weights and shut the others; for good at `length`."""
    # Ranking takes many passes over the weights, so a longer run does it more seldom.
    period = jnp.ceil(jnp.sqrt(length) / 5).astype(jnp.int32)
    last = step >= length
    due = running & (last | ((length - step) % period == 0))

    def rank(gated: Gated) -> Gated:
        known = sensitivity.observed(gated.sensitivities, grads, budgets.by_weight(gated.gates))
        # A few batches say less than the trained weights do.
        earlier = jnp.float32((step - 1) // period)
        power = _POWER * earlier / (earlier + _BATCHES)
        scores = budgets.scores(
            [
                jnp.square(w * sensitivity.of_weights(one, w, power))
                for w, one in zip(weights, known, strict=True)
            ]
        )
        if budgets.whole_units:
            # The gradient of a unit that is gone says nothing of its worth.
            scores = budgets.worth(scores, budgets.by_gate([s > 0 for s in gated.gates]), weights)
        wanted = budgets.keep(scores, _count(budgets, jnp.float32(step) / length, last))
        reach = jnp.where(last, 1, rate * period)
        gates = [
            jnp.clip(s + jnp.where(kept, reach, -reach), 0, 1).astype(s.dtype)
            for s, kept in zip(gated.gates, budgets.by_leaf(wanted), strict=True)
        ]
        return select(due, Gated(gates, known), gated)

    return _if_any_run(due, rank, gated)


def pulled(move: Array, weight: Array, gate: Array, steps: Array, boldness: Array) -> Array:
    """A weight's step while gates move: the optimiser's, less a pull towards 0 that is never as large.

    The pull keeps a pruned weight from returning on noise, and lets a kept one forget a random start.
    """
    size = jnp.abs(move)
    decay = jnp.minimum(jnp.minimum(_DECAY / steps, size) * jnp.abs(weight), _PULL * size)
    return jnp.where(
        gate == 1, move - jnp.sign(weight) * decay, boldness * (move - jnp.sign(weight) * _PULL * size)
    )


def _if_any_run(condition: Array, change: Callable[[T], T], value: T) -> T:
    """`change(value)` if any run of a `vmap` needs it. A loop, since a branch would copy the arrays."""

    def once(carry: tuple[Array, T]) -> tuple[Array, T]:
        return jnp.array(False), change(carry[1])

    result: T = jax.lax.while_loop(lambda carry: carry[0], once, (any_run(condition), value))[1]
    return result


def _count(budgets: LeafBudgets, progress: Array, last: Array) -> Array:
    """The weights kept. Its logarithm falls to the budget's along a parabola."""
    least = jnp.maximum(budgets.budget, 1)
    spare = least * jnp.expm1(jnp.square(1 - progress) * jnp.log(budgets.size / least))
    return budgets.budget + jnp.where(last, 0, spare).astype(jnp.int32)
