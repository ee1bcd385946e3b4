"""Local search over subsets of a fixed size."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxsparse.core.batching import when
from jaxsparse.core.losses import winners
from jaxsparse.core.pytree import select
from jaxsparse.solvers.linear.matrix import Groups, StandardisedMatrix
from jaxsparse.solvers.linear.newton import Fit, Objective, refit
from jaxsparse.solvers.linear.swaps import Swaps, estimate_swaps

_TOLERANCE = 1e-5
_MOST_EASING, _FEW_WRONG, _ROWS_AN_INPUT = 1e-4, 0.03, 20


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
    capacity: int

    def _inputs(self, mask: Array) -> Array:
        """The kept inputs, padded with an index past the end."""
        kept = self.groups.spread(mask)
        found, inputs = lax.top_k(kept.astype(jnp.float32), self.groups.widest(self.capacity))
        return jnp.where(found > 0, inputs, len(kept))

    def _packed(self, subset: Subset, inputs: Array) -> Array:
        weights = subset.weights.at[:, inputs].get(mode="fill", fill_value=0)
        return jnp.concatenate([subset.intercept[:, None], weights], axis=1)

    def _unpacked(self, like: Subset, mask: Array, inputs: Array, fit: Fit) -> Subset:
        weights = jnp.zeros_like(like.weights).at[:, inputs].set(fit.weights[:, 1:], mode="drop")
        return Subset(mask, weights, fit.weights[:, 0], fit.value)

    def improve(self, subset: Subset, unfitted: Array, wanted: Array) -> tuple[Subset, Array]:
        """A subset with a lower objective, if one is found, and whether it was.

        The most promising swaps are first tried all at once, then fewer of them, then the best few alone.
        An `unfitted` subset is only refitted.
        """
        scores, inputs = (
            self.matrix.matvec(subset.weights) + subset.intercept[:, None],
            self._inputs(subset.mask),
        )
        current = Fit(self._packed(subset, inputs), scores, subset.value)
        free = self.allowed & ~subset.mask
        swaps = when(
            ~unfitted & wanted,
            lambda _: estimate_swaps(
                self.matrix, self.groups, self.objective, inputs, current, free, self.forced
            ),
            Swaps.none(self.groups, scores.dtype),
        )
        # The estimate is exact for single inputs under the squared loss; otherwise runners-up may do better.
        exact = self.objective.loss.quadratic and self.groups.single
        alone = 1 if exact else 3 if self.groups.single else 6
        enough = _TOLERANCE * subset.value
        n_singles = (swaps.gain[:alone] > (enough if exact else -jnp.inf)).sum()
        joint = swaps.compatible() & (swaps.gain > enough)
        rank = joint.cumsum()

        def attempt(carry: tuple[Subset, Array, Array, Array]) -> tuple[Subset, Array, Array, Array]:
            _, _, at_once, tried = carry
            chosen = jnp.where(at_once > 1, joint & (rank <= at_once), jnp.arange(len(joint)) == tried)
            mask = swaps.apply(subset.mask, chosen & ~unfitted)
            inputs = self._inputs(mask)
            active, start = self.matrix.gather(inputs), self._packed(subset, inputs)
            fit = refit(self.objective, active, start, scores, _TOLERANCE, subset.value)
            # Swaps made together may overlap; they must gain at least half of what the best promises alone.
            needed = jnp.where(at_once > 1, jnp.maximum(enough, swaps.gain[0] / 2), enough)
            better = unfitted | (fit.value < subset.value - needed)
            return self._unpacked(subset, mask, inputs, fit), better, at_once // 3, tried + (at_once <= 1)

        def hopeful(carry: tuple[Subset, Array, Array, Array]) -> Array:
            _, better, _, tried = carry
            return wanted & ~better & (unfitted | (tried < n_singles))

        start = subset, jnp.array(False), rank[-1], jnp.int32(0)
        found, better, _, _ = lax.while_loop(hopeful, attempt, start)
        return select(better, found, subset), better

    def polish(self, subset: Subset) -> tuple[Subset, Array]:
        """The final weights, and their scores. The ridge is eased where it holds back an exact fit."""
        objective, inputs = self.objective, self._inputs(subset.mask)
        active, start = self.matrix.gather(inputs), self._packed(subset, inputs)
        scores = start @ active

        def eased(easing: ArrayLike) -> Fit:
            return refit(objective._replace(ridge=easing * objective.ridge), active, start, scores, 1e-7)

        if objective.loss.n_classes is None:
            fit = eased(_MOST_EASING)
        else:
            fit = _refit_low_ridge(
                objective, Fit(start, scores, subset.value), eased, jnp.sum(inputs < len(self.matrix.mean))
            )
        return self._unpacked(subset, subset.mask, inputs, fit), fit.scores


def _refit_low_ridge(objective: Objective, fit: Fit, eased: Callable[[Array], Fit], inputs: Array) -> Fit:
    """The fit with a far smaller ridge, if few rows are wrong and it mends most; else with the usual one."""
    labels, rows = winners(2 * objective.targets - 1), objective.weight.sum()

    def wrong(fit: Fit) -> Array:
        return jnp.sum(objective.weight * (winners(fit.scores) != labels))

    def attempt(carry: tuple[Array, Array, Fit]) -> tuple[Array, Array, Fit]:
        _, easing, _ = carry
        found = eased(easing)
        return (easing < 1) & ~(3 * wrong(found) <= wrong(fit)), jnp.ones_like(easing), found

    # The gap between separable classes narrows as inputs / rows, and the ridge that suits it as the square.
    least = jnp.clip(jnp.square(4 * inputs / rows), _MOST_EASING, 1e-2)
    # With few rows for each input, classes that overlap can be separated by chance.
    few = jnp.where(rows >= _ROWS_AN_INPUT * inputs, _FEW_WRONG * rows, 0)
    first = jnp.where(wrong(fit) <= few, least, 1).astype(rows.dtype)
    sharp: Fit = lax.while_loop(lambda carry: carry[0], attempt, (jnp.array(True), first, fit))[2]
    return sharp
