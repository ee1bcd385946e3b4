"""How many weights may stay and where, and the masks that obey that."""

import math
from collections.abc import Sequence
from functools import partial

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from jaxsparse.core import xla
from jaxsparse.core.pytree import pytree, static
from jaxsparse.core.selection import top_masks
from jaxsparse.core.status import Status
from jaxsparse.optim.patterns import NOfM, group_means, sharded_alike, spread
from jaxsparse.optim.redundancy import harms_of_removal
from jaxsparse.optim.ties import Shape, Ties


@pytree
class LeafBudgets:
    """A budget, laid over the selected leaves.

    Leaves that compete for one count form a pool: all if `shared`, or else each alone. Vectors have an
    item for each leaf, and count the weights of its whole pool.

    Attributes:
        budget: The weights that stay in the end.
        valid: False if a traced budget cannot be met. `budget` is then the nearest that can.
        groups: For each leaf, the shape of the weights that share a gate.
        ties: With these, a layer stands for a leaf here, and a unit for a weight.
    """

    budget: Array
    valid: Array
    shapes: tuple[Shape, ...] = static()
    groups: tuple[Shape, ...] = static()
    shared: bool = static()
    runs: NOfM | None = static()
    ties: Ties | None = static()
    whole_units: bool = static()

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

    def scores(self, values: Sequence[Array]) -> list[Array]:
        """From a value for each weight, one for each gate: their mean, or for tied units their sum."""
        return self.ties.totals(values) if self.ties else list(map(group_means, values, self.groups))

    def worth(
        self, scores: Sequence[Array], present: Sequence[Array], weights: Sequence[Array]
    ) -> list[Array]:
        """The scores of the gates that are `present`, and 0 for others. A whole unit's allows for twins."""
        if self.whole_units:
            own = [((leaf, int(np.argmax(score.shape))),) for leaf, score in enumerate(scores)]
            scores = [
                sharded_alike(
                    partial(harms_of_removal, axes=[axis for _, axis in layer]),
                    score,
                    kept,
                    *(weights[leaf] for leaf, _ in layer),
                )
                for score, kept, layer in zip(
                    scores, present, self.ties.layers if self.ties else own, strict=True
                )
            ]
        return [jnp.where(kept, score + 1e-37, 0) for kept, score in zip(present, scores, strict=True)]

    def keep(self, scores: Sequence[Array], count: Array) -> list[Array]:
        """Masks over the gates with the highest scores, which hold `count` weights or as many as fit."""
        if runs := self.runs:
            finite = (jnp.nan_to_num(score.astype(jnp.float32)) for score in scores)
            scores = [jnp.where(runs.best(score), jnp.inf, score) for score in xla.stored(list(finite))]
        return top_masks(scores, count, self.costs, self.pool)

    def by_leaf(self, masks: Sequence[Array]) -> list[Array]:
        """Masks over the gates as a state holds them: one for each selected leaf."""
        return self.ties.by_leaf(masks) if self.ties else list(masks)

    def by_gate(self, masks: Sequence[Array]) -> list[Array]:
        """The inverse of `by_leaf`."""
        return self.ties.by_layer(masks) if self.ties else list(masks)

    def by_weight(self, gates: Sequence[Array]) -> list[Array]:
        """A state's gates, each so that it broadcasts to its leaf."""
        return list(gates) if self.ties else list(map(spread, gates, self.shapes))
