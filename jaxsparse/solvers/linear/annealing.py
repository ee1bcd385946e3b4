"""Gates learnt with the weights, by accelerated proximal steps.

With y = s∘w the objective is Σ loss + α/2·|y|² + r/2·Σ s(1−s)w², over gates 0 ≤ s ≤ 1 that sum to the budget.
"""

from typing import NamedTuple

from jax import Array
from jax.typing import ArrayLike

from jaxsparse.core.arrays import fori_loop, xp
from jaxsparse.solvers.linear.search import Search, Subset

_BISECTIONS = 12


class Momentum(NamedTuple):
    """What a step remembers of the last: its weights, where it took its gradient, and 1 / its length."""

    weights: Array
    probe: Array
    gradient: Array
    stiffness: Array


def open_gates(strength: Array, pressure: Array, budget: ArrayLike, forced: Array) -> Array:
    """Gates `clip((strength/τ − pressure)/(1 − pressure), 0, 1)`, with τ such that they sum to the budget."""
    rise = strength / xp.maximum(strength.sum(), 1e-30) / (1 - pressure)
    shut, least = pressure / (1 - pressure), forced.astype(strength.dtype)

    def gates(log_gain: Array) -> Array:
        return xp.minimum(xp.maximum(rise * xp.exp(log_gain) - shut, least), 1)

    def halve(_: Array, bounds: tuple[Array, Array]) -> tuple[Array, Array]:
        low, high = bounds
        middle = (low + high) / 2
        too_many = gates(middle).sum() > budget
        return xp.where(too_many, low, middle), xp.where(too_many, middle, high)

    widest = xp.array(-8, strength.dtype), xp.array(24, strength.dtype)
    fewer, more = map(gates, fori_loop(_BISECTIONS, halve, widest))
    # The sum is all but linear between the bounds, so the rest of the way is one step.
    gap = xp.maximum(more.sum() - fewer.sum(), 1e-30)
    return fewer + xp.clip((budget - fewer.sum()) / gap, 0, 1) * (more - fewer)


def anneal(
    search: Search, subset: Subset, last: Momentum, count: Array, r: Array, unit: Array, budget: ArrayLike
) -> tuple[Subset, Momentum, Array, Array]:
    """Step number `count`: the new weights, momentum and gates, and the strength that ranks each group.

    `unit` bounds the loss's curvature along one input.
    """
    matrix, groups, objective = search.matrix, search.groups, search.objective
    probe = subset.weights + count / (count + 3) * (subset.weights - last.weights)
    terms = objective.terms(matrix.matvec(probe) + subset.intercept[:, None])
    gradient = matrix.rmatvec(terms.slope) + objective.ridge * probe

    # The curvature met along the last step is far below XᵀX's top eigenvalue once the weights are sparse and
    # most rows clear their margin. The first step only measures it.
    moved = probe - last.probe
    met = (moved * (gradient - last.gradient)).sum() / xp.maximum((moved**2).sum(), 1e-30)
    stiffness = xp.maximum(xp.maximum(1.5 * met, unit), xp.where(count > 1, 0.7 * last.stiffness, 0))
    stiffness = xp.where(count > 0, stiffness, 1000 * unit)

    stepped, pressure = probe - gradient / stiffness, r / stiffness
    strength = groups.norms(stepped)
    gates = open_gates(strength, pressure, budget, search.forced)
    # An exponential's curvature has no bound.
    bend = xp.maximum(terms.curvature.sum(-1), matrix.weight.sum())
    annealed = subset._replace(
        weights=stepped * groups.spread(gates / (gates + pressure * (1 - gates))),
        intercept=subset.intercept - terms.slope.sum(-1) / bend,
        value=terms.value.sum() + (objective.ridge * probe**2).sum() / 2,
    )
    return annealed, Momentum(subset.weights, probe, gradient, stiffness), gates, strength
