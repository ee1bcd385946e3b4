"""A user's own model after pruning."""

from typing import Any

import numpy as np

from jaxsparse.core.pytree import discrete, pytree, static


@pytree
class Pruned:
    """What `Pruning` fits. Give `params` to your own forward pass.

    Attributes:
        params: like those that `init` made, with 0 for each pruned weight.
        mask: a tree of bool like `params`; true throughout a leaf that is not pruned.
        connections: the weights kept in the pruned leaves, or for `TiedUnits` the units.
        selected: the paths of the pruned leaves, with their places in `jax.tree.leaves(params)`.
    """

    params: Any
    mask: Any = discrete(bool)
    connections: Any = discrete(np.int32)
    selected: tuple[tuple[str, int], ...] = static()
