"""A network's links as the paper writes them: a matrix for each pair of layers."""

from __future__ import annotations

import itertools
from collections.abc import Mapping

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsparse.core.pytree import pytree
from jaxsparse.models.architecture import Architecture

BIAS = -1
"""The layer of one constant unit, whose links are the biases."""

Places = Mapping[int, Array]
"""Some units of each hidden layer, by the layer's number."""


@pytree
class Links:
    """`blocks[α, β]` is (n_α, n_β): a value for each link from layer α to layer β. Inputs are layer 0."""

    blocks: dict[tuple[int, int], Array]

    @classmethod
    def split(cls, architecture: Architecture, matrix: Array, bias: Array) -> Links:
        """From the layout of `Network`."""
        blocks = {}
        for target, (rows, columns) in _layout(architecture).items():
            blocks[target] = bias[None, columns] if target[0] == BIAS else matrix[rows, columns]
        return cls(blocks)

    def join(self, architecture: Architecture) -> tuple[Array, Array]:
        """The matrix and the biases in the layout of `Network`."""
        matrix = jnp.zeros(architecture.shape, self.blocks[BIAS, 1].dtype)
        for pair, place in _layout(architecture).items():
            if pair[0] != BIAS:
                matrix = matrix.at[place].set(self.blocks[pair])
        targets = range(1, len(architecture.sizes))
        return matrix, jnp.concatenate([self.blocks[BIAS, target][0] for target in targets])

    def take(self, places: Places) -> Links:
        """The links among these hidden units, the inputs and the outputs."""
        return Links({pair: block[_index(places, *pair)] for pair, block in self.blocks.items()})

    def put(self, places: Places, taken: Links) -> Links:
        """These links, with new values for those that `take` gave."""
        return Links(
            {
                pair: block.at[_index(places, *pair)].set(taken.blocks[pair])
                for pair, block in self.blocks.items()
            }
        )


def _layout(architecture: Architecture) -> dict[tuple[int, int], tuple[slice, slice]]:
    """The rows and columns of each block in `Network.weights`."""
    edges = np.cumsum((0, *architecture.sizes)).tolist()
    first = architecture.inputs
    return {
        (source, target): (
            slice(edges[source], edges[source + 1]),
            slice(edges[target] - first, edges[target + 1] - first),
        )
        for source, target in itertools.combinations(range(BIAS, len(architecture.sizes)), 2)
        if target > 0 and (architecture.span or source in (BIAS, target - 1))
    }


def _index(places: Places, source: int, target: int) -> tuple[Array | slice, Array | slice]:
    if source in places and target in places:
        return places[source][:, None], places[target]
    return places.get(source, slice(None)), places.get(target, slice(None))
