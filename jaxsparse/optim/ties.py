"""Hidden units whose weights lie in several leaves."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral

import jax.numpy as jnp
from jax import Array

Shape = tuple[int, ...]


@dataclass(frozen=True, init=False)
class TiedUnits:
    """Keep whole units, with all that belongs to them: weights in, bias, norm scale and weights out.

    Give a dict for each layer, from a leaf's path (as `summary` prints it) to its axis over the units.
    The budget then counts units, and a list of budgets has one for each layer.

    >>> units = TiedUnits({"w1": 1, "b1": 0, "w2": 0}, {"w2": 1, "b2": 0, "w3": 0})
    """

    layers: tuple[tuple[tuple[str, int], ...], ...]

    def __init__(self, *layers: Mapping[str, int]) -> None:
        if not layers or not all(
            isinstance(layer, Mapping)
            and layer
            and all(isinstance(axis, Integral) for axis in layer.values())
            for layer in layers
        ):
            raise ValueError("TiedUnits needs a dict for each layer, from the path of a leaf to an axis")
        object.__setattr__(self, "layers", tuple(tuple(layer.items()) for layer in layers))

    @property
    def paths(self) -> set[str]:
        return {path for layer in self.layers for path, _ in layer}

    def kept(self, masks: Mapping[str, Array]) -> list[Array]:
        """For each layer a mask over its units, from the leaves' masks by path."""
        return self.over({path: mask.shape for path, mask in masks.items()}).by_layer(list(masks.values()))

    def over(self, shapes: Mapping[str, Shape]) -> "Ties":
        """The ties between the leaves with these paths and shapes."""
        if missing := sorted(self.paths - set(shapes)):
            raise ValueError(f"TiedUnits names {missing}, but the leaves are {list(shapes)}")
        places, layers = list(shapes), []
        for layer in self.layers:
            for path, axis in layer:
                if not -len(shapes[path]) <= axis < len(shapes[path]):
                    raise ValueError(f"leaf {path!r} of the shape {shapes[path]} has no axis {axis}")
            if len(set((lengths := {path: shapes[path][axis] for path, axis in layer}).values())) > 1:
                raise ValueError(f"the tied axes of one layer differ in length: {lengths}")
            layers.append(tuple((places.index(path), axis % len(shapes[path])) for path, axis in layer))
        if len(set(ends := [end for layer in layers for end in layer])) < len(ends):
            raise ValueError("an axis is tied in two layers; name all that shares its units in one dict")
        return Ties(tuple(layers), tuple(shapes.values()))


@dataclass(frozen=True)
class Ties:
    """For each layer its (leaf, axis) pairs, where `shapes` has the leaves' shapes."""

    layers: tuple[tuple[tuple[int, int], ...], ...]
    shapes: tuple[Shape, ...]

    @property
    def units(self) -> tuple[Shape, ...]:
        """The shape of each layer's gates."""
        return tuple((self.shapes[leaf][axis],) for (leaf, axis), *_ in self.layers)

    def totals(self, values: Sequence[Array]) -> list[Array]:
        """For each layer, the sum over each unit's weights."""
        return [
            functools.reduce(jnp.add, (values[leaf].sum(self._others(leaf, axis)) for leaf, axis in layer))
            for layer in self.layers
        ]

    def by_leaf(self, masks: Sequence[Array]) -> list[Array]:
        """For each leaf a mask that broadcasts to it: a weight stays if all its units do."""
        kept = [jnp.ones((1,) * len(shape), bool) for shape in self.shapes]
        for mask, layer in zip(masks, self.layers, strict=True):
            for leaf, axis in layer:
                kept[leaf] &= jnp.expand_dims(mask, self._others(leaf, axis))
        return kept

    def by_layer(self, masks: Sequence[Array]) -> list[Array]:
        """The inverse of `by_leaf`."""
        return [total > 0 for total in self.totals(masks)]

    def _others(self, leaf: int, axis: int) -> tuple[int, ...]:
        return tuple(other for other in range(len(self.shapes[leaf])) if other != axis)
