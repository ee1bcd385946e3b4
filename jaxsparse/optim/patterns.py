"""Shapes in which weights are kept or pruned together."""

from dataclasses import dataclass
from numbers import Integral

import jax.numpy as jnp
from jax import Array

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Blocks:
    """Keep whole blocks of this shape, which tile the last axes of each selected leaf."""

    shape: Shape

    def __post_init__(self) -> None:
        if not isinstance(self.shape, tuple) or not all(
            isinstance(n, Integral) and n > 0 for n in self.shape
        ):
            raise ValueError(f"a block's shape must be a tuple of positive integers, not {self.shape!r}")

    def group(self, leaf: Shape) -> Shape:
        """The shape of the weights that share a gate."""
        block = (1,) * (len(leaf) - len(self.shape)) + self.shape
        if len(block) != len(leaf) or any(size % side for size, side in zip(leaf, block, strict=True)):
            raise ValueError(f"blocks of {self.shape} do not tile the shape {leaf}")
        return block


@dataclass(frozen=True)
class Units:
    """Keep whole units or channels: all the weights that share an index on `axis`.

    Outputs lie on axis -1 in Flax and in `x @ W`, and on axis 0 in Equinox.
    """

    axis: int = -1

    def group(self, leaf: Shape) -> Shape:
        """The shape of the weights that share a gate."""
        kept = _axis_of(leaf, self.axis)
        return tuple(1 if axis == kept else size for axis, size in enumerate(leaf))


@dataclass(frozen=True)
class NOfM:
    """Keep `n` of each run of `m` weights along `axis`, which should be the axis of the inputs.

    Inputs lie on axis -2 in Flax and in `x @ W`, and on axis 1 in Equinox.
    """

    n: int
    m: int
    axis: int = -2

    def __post_init__(self) -> None:
        if not (isinstance(self.n, Integral) and isinstance(self.m, Integral) and 0 < self.n <= self.m):
            raise ValueError(f"N:M needs integers with 0 < n <= m, not {self.n}:{self.m}")

    def group(self, leaf: Shape) -> Shape:
        """The shape of the weights that share a gate."""
        if leaf[_axis_of(leaf, self.axis)] % self.m:
            raise ValueError(f"axis {self.axis} of the shape {leaf} is not a multiple of {self.m}")
        return (1,) * len(leaf)

    def to_runs(self, leaf: Array) -> Array:
        """The leaf with each run on a new last axis."""
        moved = jnp.moveaxis(leaf, self.axis, -1)
        return moved.reshape(*moved.shape[:-1], -1, self.m)

    def from_runs(self, runs: Array) -> Array:
        """The inverse of `to_runs`."""
        return jnp.moveaxis(runs.reshape(*runs.shape[:-2], -1), -1, self.axis)


Pattern = Blocks | Units | NOfM


def _axis_of(leaf: Shape, axis: int) -> int:
    if not -len(leaf) <= axis < len(leaf):
        raise ValueError(f"the shape {leaf} has no axis {axis}")
    return axis % len(leaf)


def group_means(leaf: Array, group: Shape) -> Array:
    """The mean of each group. The result has as many axes as the leaf."""
    for axis, side in enumerate(group):
        if side == leaf.shape[axis]:
            leaf = leaf.mean(axis, keepdims=True)
        elif side > 1:
            leaf = leaf.reshape(*leaf.shape[:axis], -1, side, *leaf.shape[axis + 1 :]).mean(axis + 1)
    return leaf


def spread(groups: Array, shape: Shape) -> Array:
    """Give each weight its group's value. The result broadcasts to `shape`."""
    for axis, size in enumerate(shape):
        if 1 < groups.shape[axis] < size:
            groups = jnp.repeat(groups, size // groups.shape[axis], axis)
    return groups
