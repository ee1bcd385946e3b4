"""Local search over subsets of a fixed size."""

from typing import NamedTuple

from jax import Array

from jaxsparse.core.arrays import gathered, scattered, top_k, while_loop, xp
from jaxsparse.core.batching import when
from jaxsparse.core.pytree import select
from jaxsparse.solvers.linear.constraints import constrained
from jaxsparse.solvers.linear.groups import Groups
from jaxsparse.solvers.linear.matrix import StandardisedMatrix
from jaxsparse.solvers.linear.newton import Fit, refit
from jaxsparse.solvers.linear.objective import Objective
from jaxsparse.solvers.linear.polish import Polish
from jaxsparse.solvers.linear.sparse import SparseMatrix, estimate_on_shortlist
from jaxsparse.solvers.linear.swaps import Swaps, estimate_swaps

_TOLERANCE, _LAST_TOLERANCE = 1e-5, 1e-10


class Subset(NamedTuple):
    """The groups kept, (outputs, inputs) weights, the intercepts and the objective."""

    mask: Array
    weights: Array
    intercept: Array
    value: Array


class Search(NamedTuple):
    matrix: StandardisedMatrix
    groups: Groups
    objective: Objective
    forced: Array
    allowed: Array
    pairs: Array | None
    constraints: Array | None

    def _constrained(
        self, objective: Objective, inputs: Array, active: Array, fit: Fit, tolerance: float
    ) -> Fit:
        if self.constraints is None:
            return fit
        own = xp.pad(gathered(self.constraints * self.matrix.gain, inputs), ((0, 0), (1, 0)))
        return constrained(objective, active, fit, own, tolerance)

    def _inputs(self, mask: Array) -> Array:
        """The kept inputs, padded with an index past the end."""
        kept = self.groups.spread(mask)
        found, inputs = top_k(kept.astype(xp.float32), self.groups.most_inputs)
        return xp.where(found > 0, inputs, len(kept))

    def _packed(self, subset: Subset, inputs: Array) -> Array:
        weights = gathered(subset.weights, inputs)
        return xp.concatenate([subset.intercept[:, None], weights], axis=1)

    def _unpacked(self, like: Subset, mask: Array, inputs: Array, fit: Fit) -> Subset:
        weights = scattered(xp.zeros_like(like.weights), inputs, fit.weights[:, 1:])
        return Subset(mask, weights, fit.weights[:, 0], fit.value)

    def _fit(self, subset: Subset) -> tuple[Array, Array, Fit]:
        """The kept inputs, their active matrix, and the subset as a fit on it."""
        inputs = self._inputs(subset.mask)
        active, weights = self.matrix.gather(inputs), self._packed(subset, inputs)
        scores = weights @ active
        _, strength = self.objective.on(inputs).at(weights, scores)
        return inputs, active, Fit(weights, scores, subset.value, strength)

    def improve(self, subset: Subset, unfitted: Array, wanted: Array) -> tuple[Subset, Array]:
        """A subset with a lower objective, if one is found, and whether it was.

        The most promising swaps are first tried all at once, then fewer of them, then the best few alone,
        and last two inputs that help only together. An `unfitted` subset is only refitted.
        """
        inputs, active, current = self._fit(subset)
        scores = current.scores
        if self.matrix.unclipped is None:
            # Annealing leaves weights on inputs that are not kept.
            scores = self.matrix.matvec(subset.weights) + subset.intercept[:, None]
        free = self.allowed & ~subset.mask
        estimate = estimate_on_shortlist if isinstance(self.matrix, SparseMatrix) else estimate_swaps
        swaps = when(
            ~unfitted & wanted,
            lambda _: estimate(
                self.matrix,
                self.groups,
                self.objective,
                inputs,
                active,
                current,
                free,
                self.forced,
                self.pairs,
            ),
            Swaps.none(self.groups, scores.dtype),
        )
        # The estimate is exact for single inputs under the squared loss; otherwise runners-up may do better.
        exact = self.objective.loss.quadratic and self.groups.single and self.constraints is None
        alone = 1 if exact else 3 if self.groups.single else 6
        if self.constraints is not None:
            # The estimate does not know of them, so any input under one may fail its promise.
            alone += int(self.groups.holding(self.constraints.any(0)).sum())
        enough = _TOLERANCE * xp.abs(subset.value)
        n_singles = (swaps.gain[:alone] > (enough if exact else -xp.inf)).sum()
        joint = swaps.compatible() & (swaps.gain > enough)
        rank, n_doubles = joint.cumsum(), swaps.double[0, 0] < self.groups.size
        own = scattered(swaps.strength, inputs, current.strength[1:])
        strength = xp.where(unfitted, swaps.strength, own)

        def attempt(carry: tuple[Subset, Array, Array, Array]) -> tuple[Subset, Array, Array, Array]:
            _, _, at_once, tried = carry
            chosen = xp.where(at_once > 1, joint & (rank <= at_once), xp.arange(len(joint)) == tried)
            mask = swaps.apply(subset.mask, chosen & ~unfitted, ~unfitted & (tried == n_singles))
            inputs = self._inputs(mask)
            objective, weights = self.objective.on(inputs), self._packed(subset, inputs)
            start = Fit(
                weights, scores, subset.value, strength.take(xp.append(xp.int32(0), inputs), mode="clip")
            )
            active = self.matrix.gather(inputs)
            fit = refit(objective, active, start, _TOLERANCE, subset.value)
            fit = self._constrained(objective, inputs, active, fit, _TOLERANCE)
            # Swaps made together may overlap; they must gain at least half of what the best promises alone.
            needed = xp.where(at_once > 1, xp.maximum(enough, swaps.gain[0] / 2), enough)
            better = unfitted | (fit.value < subset.value - needed)
            return self._unpacked(subset, mask, inputs, fit), better, at_once // 3, tried + (at_once <= 1)

        def hopeful(carry: tuple[Subset, Array, Array, Array]) -> Array:
            _, better, _, tried = carry
            return wanted & ~better & (unfitted | (tried < n_singles + n_doubles))

        start = subset, xp.array(False), rank[-1], xp.int32(0)
        found, better, _, _ = while_loop(hopeful, attempt, start)
        return select(better, found, subset), better

    def finish(self, subset: Subset, polish: Polish) -> tuple[Subset, Array]:
        """The final weights, and their scores."""
        inputs, active, fit = self._fit(subset)
        objective = self.objective.on(inputs)
        fit, ridge = polish(objective, active, fit)
        fit = self._constrained(objective._replace(ridge=ridge), inputs, active, fit, _LAST_TOLERANCE)
        return self._unpacked(subset, subset.mask, inputs, fit), fit.scores
