"""Second-order estimates of what exchanging a kept group for another would gain."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxsparse.core.linalg import cholesky, invert_factor
from jaxsparse.solvers.linear.matrix import Groups, StandardisedMatrix
from jaxsparse.solvers.linear.newton import Fit, Objective, hessian_factor

_CANDIDATES = 64


class Swaps(NamedTuple):
    """The most promising swaps, best first: the group to add, the one to drop, and the estimated fall."""

    add: Array
    drop: Array
    gain: Array

    @classmethod
    def none(cls, groups: Groups, dtype: Any) -> "Swaps":
        nobody = jnp.zeros(min(_CANDIDATES, groups.count), jnp.int32)
        return cls(nobody, nobody, jnp.full(len(nobody), -jnp.inf, dtype))

    def compatible(self) -> Array:
        """The swaps that can be made at once: the best one for each dropped group."""
        return ~jnp.tril(self.drop[:, None] == self.drop, -1).any(1)

    def apply(self, mask: Array, chosen: Array) -> Array:
        groups = jnp.where(chosen, jnp.stack([self.add, self.drop]), len(mask))
        return mask.at[groups].set(jnp.array([[True], [False]]), mode="drop")


def estimate_swaps(
    matrix: StandardisedMatrix,
    groups: Groups,
    objective: Objective,
    inputs: Array,
    fit: Fit,
    free: Array,
    forced: Array,
) -> Swaps:
    """With H the Hessian on the kept inputs A, D the curvature and g the gradient, let C = AᵀDX, B = H⁻¹C,
    q = xᵀDx + ridge − CᵀB and h = diag(H⁻¹). Putting j in the place of i then gains

        (g_j − B_ij·w_i/h_i)² / (2(q_j + B_ij²/h_i)) − w_i²/(2h_i),

    summed over outputs. That is exact for the squared loss. For groups h is a block, and the inputs of the
    new group are taken one by one.
    """
    active = matrix.gather(inputs)
    terms = objective.terms(fit.scores)
    factor = hessian_factor(objective, active, terms.curvature)
    root = invert_factor(factor)
    inverse = root.mT @ root

    cross = matrix.rmatvec(terms.curvature[:, None] * active)
    explained = inverse @ cross
    energy = matrix.energy(terms.curvature, cross[:, 0])
    noise = 64 * jnp.finfo(active.dtype).eps * jnp.abs(energy)
    unexplained = jnp.maximum(energy - (cross * explained).sum(1), noise) + objective.ridge
    gradient = matrix.rmatvec(terms.slope)

    owner = jnp.asarray(groups.of_input).at[inputs].get(mode="fill", fill_value=groups.count)
    removable = ~forced.at[owner].get(mode="fill", fill_value=True)
    weights, explained, inverse = fit.weights[:, 1:, None], explained[:, 1:], inverse[:, 1:, 1:]
    if groups.single:
        scale = lax.rsqrt(jnp.diagonal(inverse, axis1=1, axis2=2))[..., None]
        weights, explained = weights * scale, explained * scale
        relief, freed, cost = explained * weights, explained**2, weights**2
    else:
        same = (owner[:, None] == owner).astype(active.dtype)
        whiten = invert_factor(cholesky(inverse * same))
        weights, explained = whiten @ weights, whiten @ explained
        relief, freed, cost = same @ (explained * weights), same @ explained**2, same @ weights**2
    added = ((gradient[:, None] - relief) ** 2 / (unexplained[:, None] + freed)).sum(0)
    gains = jnp.where(removable[:, None], (groups.total(added) - cost.sum(0)) / 2, -jnp.inf)
    best = gains.max(0)
    gain, add = lax.top_k(jnp.where(free & ~jnp.isnan(best), best, -jnp.inf), min(_CANDIDATES, groups.count))
    return Swaps(add, owner[gains[:, add].argmax(0)].astype(jnp.int32), gain)
