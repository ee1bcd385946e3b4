"""Second-order estimates of what exchanging a kept group for another would gain."""

from typing import Any, NamedTuple

from jax import Array

from jaxsparse.core.arrays import gathered, inner, scattered, top_k, xp
from jaxsparse.core.batching import when
from jaxsparse.core.linalg import cholesky, invert_factor
from jaxsparse.solvers.linear.groups import Groups
from jaxsparse.solvers.linear.matrix import StandardisedMatrix
from jaxsparse.solvers.linear.newton import Fit, gram, hessian_factor
from jaxsparse.solvers.linear.objective import Objective

_CANDIDATES = 64


class Swaps(NamedTuple):
    """The most promising swaps, best first: the group to add, the one to drop, and the estimated fall.

    Attributes:
        strength: (inputs,): the α with which a level would enter.
        double: (2, 2): two groups that promise more together than the two to drop for them are worth;
            past the end if there are none.
    """

    add: Array
    drop: Array
    gain: Array
    strength: Array
    double: Array

    @classmethod
    def none(cls, groups: Groups, dtype: Any) -> "Swaps":
        nobody = xp.zeros(min(_CANDIDATES, groups.size), xp.int32)
        gain, strength = xp.full(len(nobody), -xp.inf, dtype), xp.ones(len(groups.of_input), dtype)
        return cls(nobody, nobody, gain, strength, xp.full((2, 2), groups.size, xp.int32))

    def compatible(self) -> Array:
        """The swaps that can be made at once: the best one for each dropped group."""
        return ~xp.tril(self.drop[:, None] == self.drop, -1).any(1)

    def apply(self, mask: Array, chosen: Array, doubly: Array) -> Array:
        """The mask after the `chosen` swaps, or after the double one."""
        single = xp.where(chosen & ~doubly, xp.stack([self.add, self.drop]), len(mask))
        groups = xp.concatenate([single, xp.where(doubly, self.double, len(mask))], axis=1)
        return scattered(mask, groups, xp.array([[True], [False]]))


def estimate_swaps(
    matrix: StandardisedMatrix,
    groups: Groups,
    objective: Objective,
    inputs: Array,
    active: Array,
    fit: Fit,
    free: Array,
    forced: Array,
    pairs: Array | None,
) -> Swaps:
    """With H the Hessian on the kept inputs A, D the curvature and g the gradient, let C = AᵀDX, B = H⁻¹C,
    q = xᵀDx + ridge − CᵀB and h = diag(H⁻¹). Putting j in the place of i then gains

        (g_j − B_ij·w_i/h_i)² / (2(q_j + B_ij²/h_i)) − w_i²/(2h_i),

    summed over outputs. That is exact for the squared loss. For groups h is a block, and the inputs of the
    new group are taken one by one. Random effects pay their price on entering, and get it back on leaving.
    """
    kept, swaps = objective.on(inputs), Swaps.none(groups, fit.value.dtype)
    terms = objective.terms(fit.scores)
    factor = hessian_factor(objective, gram(active, terms.curvature), kept.penalties(fit.strength))
    root = invert_factor(factor)
    inverse = root.mT @ root

    cross = matrix.rmatvec(terms.curvature[:, None] * active)
    explained = inverse @ cross
    energy = matrix.energy(terms.curvature, cross[:, 0])
    noise = 64 * xp.finfo(active.dtype).eps * xp.abs(energy)
    unexplained = xp.maximum(energy - (cross * explained).sum(1), noise) + objective.ridge
    gradient = matrix.rmatvec(terms.slope)

    def joint_gains(_: Array) -> Array:
        first, second = (matrix.gather(side, clipped=True)[1:] for side in sides)
        shared = inner(terms.curvature, first * second)
        shared -= (cross[..., sides[0]] * explained[..., sides[1]]).sum(1)
        return _joint_gain(gradient[:, sides.T], unexplained[:, sides.T], shared)

    if pairs is not None:
        sides = pairs.T
        together = when(pairs.any(), joint_gains, xp.zeros(len(pairs), active.dtype))
    entering = leaving = xp.zeros(1, active.dtype)
    if objective.effects is not None and kept.effects is not None:
        worth = objective.noise(fit.value)
        swaps = swaps._replace(
            strength=objective.effects.promising(groups.shared, gradient, unexplained, worth)
        )
        unexplained += swaps.strength * objective.effects.unit
        entering = 2 * worth * len(gradient) * objective.effects.price(swaps.strength)
        leaving = 2 * worth * len(gradient) * kept.effects.price(fit.strength)[1:]

    owner = gathered(groups.of_input, inputs, groups.size)
    removable = ~gathered(forced, owner, True)
    weights, explained, inverse = fit.weights[:, 1:, None], explained[:, 1:], inverse[:, 1:, 1:]
    if groups.single:
        scale = 1 / xp.sqrt(xp.diagonal(inverse, axis1=1, axis2=2))[..., None]
        weights, explained = weights * scale, explained * scale
        relief, freed, cost = explained * weights, explained**2, (weights**2).sum((0, 2)) - leaving
    else:
        same = (owner[:, None] == owner).astype(active.dtype)
        whiten = invert_factor(cholesky(inverse * same))
        weights, explained = whiten @ weights, whiten @ explained
        relief, freed = same @ (explained * weights), same @ explained**2
        cost = same @ ((weights**2).sum((0, 2)) - leaving)
    added = ((gradient[:, None] - relief) ** 2 / (unexplained[:, None] + freed)).sum(0) - entering
    gains = xp.where(removable[:, None], (groups.total(added) - cost[:, None]) / 2, -xp.inf)
    best = gains.max(0)
    gain, add = top_k(xp.where(free & ~xp.isnan(best), best, -xp.inf), min(_CANDIDATES, groups.size))
    swaps = swaps._replace(add=add, drop=owner[gains[:, add].argmax(0)].astype(xp.int32), gain=gain)
    if pairs is None:
        return swaps
    labels = groups.of_input[pairs]
    together = xp.where(free[labels].all(1) & (labels[:, 0] != labels[:, 1]), together, -xp.inf)
    cost = xp.where(removable, cost / 2, xp.inf)
    others = xp.where(owner == owner[cost.argmin()], xp.inf, cost)
    double = xp.stack([labels[together.argmax()], owner[xp.stack([cost.argmin(), others.argmin()])]])
    pays = together.max() > cost.min() + others.min()
    return swaps._replace(double=xp.where(pays, double, groups.size).astype(xp.int32))


def _joint_gain(gradient: Array, curvature: Array, shared: Array) -> Array:
    """(pairs,): the fall from adding both inputs of a pair: that of the first, then of the second's rest."""
    overlap = shared / curvature[..., 0]
    rest = curvature[..., 1] - overlap * shared
    second = xp.where(rest > 0, (gradient[..., 1] - overlap * gradient[..., 0]) ** 2 / rest, 0)
    return (gradient[..., 0] ** 2 / curvature[..., 0] + second).sum(0) / 2
