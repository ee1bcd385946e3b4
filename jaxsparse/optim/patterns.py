"""Shapes in which weights are kept or pruned together."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from numbers import Integral

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsparse.optim.ties import Shape, TiedUnits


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

    def best(self, scores: Array) -> Array:
        """True for the `n` highest scores of each run; of equal ones the first wins."""
        axis = _axis_of(scores.shape, self.axis)

        def choose(scores: Array) -> Array:
            runs = scores.reshape(*scores.shape[:axis], -1, self.m, *scores.shape[axis + 1 :])
            place = lax.broadcasted_iota(jnp.int32, runs.shape, axis + 1)
            # Runs are short, so comparing all pairs is quicker than a sort.
            others = enumerate(jnp.split(runs, self.m, axis + 1))
            ahead = sum(jnp.int32(jnp.where(i < place, other >= runs, other > runs)) for i, other in others)
            return jnp.reshape(ahead < self.n, scores.shape)

        return sharded_alike(choose, scores)


Pattern = Blocks | Units | NOfM | TiedUnits


def _axis_of(leaf: Shape, axis: int) -> int:
    if not -len(leaf) <= axis < len(leaf):
        raise ValueError(f"the shape {leaf} has no axis {axis}")
    return axis % len(leaf)


def sharded_alike(function: Callable[..., Array], leaf: Array, *others: Array) -> Array:
    """Explicit sharding refuses to split or join an axis, unless it is told how the result is sharded."""
    shardings = [jax.typeof(each).sharding for each in (leaf, *others)]
    mesh = next((sharding.mesh for sharding in shardings if any(sharding.spec)), None)
    if mesh is None:
        return function(leaf, *others)
    with jax.sharding.use_abstract_mesh(mesh):
        result: Array = jax.sharding.auto_axes(function, out_sharding=shardings[0].spec)(leaf, *others)
    return result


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
            groups = sharded_alike(partial(jnp.repeat, repeats=size // groups.shape[axis], axis=axis), groups)
    return groups
