"""How many weights may stay and where, and the nearest gates or masks that obey that."""

import math
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from jaxsparse.core.gates import Mass, find_shift, mass
from jaxsparse.core.pytree import pytree, static
from jaxsparse.core.selection import top_mask, top_masks
from jaxsparse.core.status import Status
from jaxsparse.optim.patterns import NOfM, Shape, group_means


@pytree
class LeafBudgets:
    """A budget, laid over the selected leaves.

    Leaves that compete for one count form a pool: all if `shared`, or else each alone. Vectors have an
    item for each leaf, and count the weights of its whole pool.

    Attributes:
        budget: The weights that stay in the end.
        valid: False if a traced budget cannot be met. `budget` is then the nearest that can.
        groups: For each leaf, the shape of the weights that share a gate.
    """

    budget: Array
    valid: Array
    shapes: tuple[Shape, ...] = static()
    groups: tuple[Shape, ...] = static()
    shared: bool = static()
    runs: NOfM | None = static()

    @property
    def costs(self) -> list[int]:
        """The weights behind one gate of each leaf."""
        return list(map(math.prod, self.groups))

    @property
    def leaf_sizes(self) -> NDArray[np.int32]:
        return np.array(list(map(math.prod, self.shapes)), np.int32)

    @property
    def size(self) -> NDArray[np.int32]:
        """The weights that exist."""
        return np.full_like(self.leaf_sizes, self.leaf_sizes.sum()) if self.shared else self.leaf_sizes

    def status(self, fixed: Array) -> Array:
        """The `Status` of a run whose mask is or is not `fixed`."""
        ended = jnp.where(self.valid, Status.CONVERGED, Status.BAD_BUDGET)
        return jnp.where(fixed, ended, Status.RUNNING).astype(jnp.int32)

    def pool(self, by_leaf: Array) -> Array:
        """Give each leaf the sum over its pool."""
        return jnp.full_like(by_leaf, by_leaf.sum()) if self.shared else by_leaf

    def total(self, by_pool: Any) -> Any:
        """The sum over all pools."""
        return by_pool[0] if self.shared else by_pool.sum()

    def means(self, values: Sequence[Array]) -> list[Array]:
        """The mean over each group of weights that share a gate."""
        return list(map(group_means, values, self.groups))

    def keep(self, scores: Sequence[Array], count: Array) -> list[Array]:
        """Masks over the groups with the highest scores, which hold `count` weights or as many as fit."""
        if runs := self.runs:
            each = -(-count // (self.size // runs.m))
            return [runs.from_runs(top_mask(runs.to_runs(score), each[i])) for i, score in enumerate(scores)]
        return top_masks(scores, count, self.costs, self.pool)

    def project(
        self, moved: Sequence[Array], gates: Sequence[Array], count: Array, shift: Array
    ) -> tuple[list[Array], Array]:
        """The gates nearest to `moved` that let `count` weights through, and the shift to try next time."""
        if runs := self.runs:
            each = count / (self.size // runs.m)
            return [
                runs.from_runs(_project_runs(runs.to_runs(v), each[i])) for i, v in enumerate(moved)
            ], shift
        costs = jnp.asarray(self.costs, shift.dtype)

        def measure(shift: Array) -> Mass:
            masses = [mass(leaf - shift[i]) for i, leaf in enumerate(moved)]
            return Mass(*(costs * jnp.stack(part).astype(shift.dtype) for part in zip(*masses, strict=True)))

        # The sum need not be exact: the next step projects again, and the final rounding counts.
        shift, totals = find_shift(measure, count, shift, self.pool, tolerance=0.03)
        # A layer that closed would cut off every gradient, so its last gates wait where they are.
        starved = totals < costs / 2
        return [
            jnp.where(starved[i], old, jnp.clip(new - shift[i], 0, 1))
            for i, (new, old) in enumerate(zip(moved, gates, strict=True))
        ], shift


def _project_runs(runs: Array, count: Array) -> Array:
    start = jnp.zeros_like(runs[..., 0])
    shift, _ = find_shift(lambda shift: mass(runs - shift[..., None], -1), count.astype(runs.dtype), start)
    return jnp.clip(runs - shift[..., None], 0, 1)
