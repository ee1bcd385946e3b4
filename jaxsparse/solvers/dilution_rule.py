"""One epoch of the perceptron paper's rule. Arrays may carry runs on further, trailing axes."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsparse.core.gates import double_well, double_well_slope
from jaxsparse.core.lanes import one_kernel, runs_last
from jaxsparse.solvers.papers.perceptron import Samples


class Rule(NamedTuple):
    """The rates β1, β2 and β3, the budget P and the penalty r."""

    margin_rate: Array
    weight_rate: Array
    gate_rate: Array
    budget: Array
    r: Array


def present(
    rule: Rule, w: Array, s: Array, z: Array, margin: Array, weight: Array, new_weights: bool
) -> tuple[Array, Array, Array]:
    """Learn from one sign-normalised sample (eqs. 8 and 9); its row weight scales all three rates."""
    error = (z * (s * w)).sum(0) - margin
    # The margin absorbs part of the error, but only while it stays positive.
    moved = margin + weight * rule.margin_rate * error
    margin = jnp.where(moved > 0, moved, margin)
    error = jnp.where(moved > 0, error * (1 - weight * rule.margin_rate), error)
    learnt = w - weight * rule.weight_rate * error * s * z
    pull = error * (learnt if new_weights else w) * z
    penalty = rule.r * (double_well_slope(s) + (s.sum(0) - rule.budget))
    return learnt, s - weight * rule.gate_rate * (pull + penalty), margin


def _epoch(
    new_weights: bool, fixed: tuple[Samples, Rule], state: tuple[Array, Array, Array]
) -> tuple[Array, ...]:
    (Z, weight), rule = fixed
    # On a GPU each pass of a loop launches kernels, which takes longer than they run.
    unroll = 10 if jax.default_backend() == "gpu" else 1

    def sample(
        carry: tuple[Array, Array], row: tuple[Array, Array, Array]
    ) -> tuple[tuple[Array, Array], Array]:
        w, s, margin = present(rule, *carry, *row, new_weights)
        return (w, s), margin

    (w, s), b = lax.scan(sample, state[:2], (Z, state[2], weight), unroll=unroll)
    y = s * w

    def add_error(total: Array, row: tuple[Array, Array, Array]) -> tuple[Array, None]:
        z, margin, weight = row
        return total + weight * ((z * y).sum(0) - margin) ** 2, None

    J, _ = lax.scan(add_error, jnp.zeros_like(b[0]), (Z, b, weight), unroll=unroll)
    return w, s, b, J, J + rule.r * (double_well(s).sum(0) + (s.sum(0) - rule.budget) ** 2)


@functools.cache
def epoch(new_weights: bool) -> Callable[[Any, Any], tuple[Array, ...]]:
    """The function from `(samples, rule), (w, s, b)` to the new w, s and b, and their J and E (eq. 6)."""
    return runs_last(one_kernel(functools.partial(_epoch, new_weights)))
