"""Which inputs are kept or dropped together."""

from __future__ import annotations

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsparse.core.arrays import scattered, segment_sum, xp
from jaxsparse.core.budget import bucket
from jaxsparse.core.pytree import is_traced


def dense_labels(groups: Any) -> Any:
    """Any labels as numbers from 0, with none skipped."""
    if is_traced(groups):
        return jnp.unique(groups, return_inverse=True, size=len(groups))[1].astype(np.int32)
    return np.unique(groups, return_inverse=True)[1].astype(np.int32)


class GroupSizes(NamedTuple):
    """All that compiled code knows of the groups: room for so many, and for so many inputs in those kept."""

    groups: int
    most_inputs: int

    @classmethod
    def of(cls, labels: np.ndarray | None, capacity: int, shared: bool) -> GroupSizes | None:
        """With `shared` there is room for a group an input, so that tables of one width share code."""
        if labels is None:
            return None
        if is_traced(labels):
            return cls(len(labels), len(labels))
        sizes = np.sort(np.bincount(labels))[::-1]
        most = min(bucket(int(sizes[:capacity].sum()), steps=4), len(labels))
        return cls(len(labels) if shared else len(sizes), most)


class Groups(NamedTuple):
    """`of_input` has a label below `size` for each input. If `single`, each input is its own group."""

    of_input: Array
    size: int
    most_inputs: int
    single: bool

    @classmethod
    def of(cls, labels: Any, sizes: GroupSizes) -> Groups:
        of_input = xp.arange(sizes.groups, dtype=np.int32) if labels is None else xp.asarray(labels)
        return cls(of_input, *sizes, labels is None)

    def total(self, values: Array) -> Array:
        """Sum (…, inputs) to (…, groups)."""
        return values if self.single else segment_sum(values, self.of_input, self.size)

    def spread(self, values: Array) -> Array:
        """Repeat (…, groups) to (…, inputs)."""
        return values if self.single else values.take(self.of_input, -1, mode="clip")

    def shared(self, values: Array) -> Array:
        """For each of (…, inputs), the sum over its group."""
        return self.spread(self.total(values))

    def norms(self, weights: Array) -> Array:
        """The size of each group's (outputs, inputs) weights."""
        return xp.sqrt(self.total((weights**2).sum(0)))

    def holding(self, inputs: Array) -> Array:
        """(groups,) bool: the groups of these inputs, given as indices or as a bool for each of the first."""
        marked = xp.zeros(len(self.of_input), np.int32)
        if inputs.dtype == bool:
            marked = xp.append(inputs, marked)[: len(marked)]
        elif inputs.size:
            marked = scattered(marked, inputs, 1)
        return self.total(marked) > 0
