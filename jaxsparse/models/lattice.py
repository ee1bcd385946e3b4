"""Layered small-world masks: a regular lattice of complete paths, some of whose links then move."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from numpy.typing import NDArray

from jaxsparse.core.selection import top_mask
from jaxsparse.models.architecture import Architecture


def lattice_place(source: Any, unit: Any, fan_in: Any, sources: Any) -> Any:
    """The regular lattice: which of a unit's links comes from this source. It has those under `fan_in`.

    Unit j takes the sources fan_in·j, fan_in·j + 1, …, round the layer before.
    """
    return (source - fan_in * unit) % sources


def lattice_order(architecture: Architecture, fan_in: int = 3) -> NDArray[np.int32]:
    """(sources, targets): each link's place in the order in which the regular lattice is laid.

    First come the links from inputs to outputs. Then unit after unit, taking the layers in turn, gets one
    link onwards and `fan_in` links from the layer before. Other allowed links follow, and places where no
    link may be come last.
    """
    first, units = architecture.inputs, architecture.units
    turn = np.full(architecture.shape, np.inf)
    turn[:first, units:] = -1
    starts = np.cumsum((0, *architecture.sizes))
    for layer, width in enumerate(architecture.hidden, start=1):
        before, after = architecture.sizes[layer - 1], architecture.sizes[layer + 1]
        j = np.arange(width)
        moment = j + layer / len(architecture.sizes)
        np.minimum.at(turn, (starts[layer] + j, starts[layer + 1] - first + j % after), moment)
        place = lattice_place(np.arange(before)[:, None], j, fan_in, before)
        incoming = turn[starts[layer - 1] : starts[layer], starts[layer] - first : starts[layer + 1] - first]
        np.minimum(incoming, moment + 1e-6 * (place + 1), out=incoming, where=place < fan_in)
    order = np.lexsort((turn.ravel(), ~architecture.allowed.ravel()))
    return np.argsort(order).reshape(turn.shape).astype(np.int32)


def small_world_mask(
    key: Array, architecture: Architecture, links: ArrayLike, rewiring: ArrayLike = 0.1, *, add: bool = False
) -> Array:
    """The first `links` links of the lattice, each moved to a random free place with chance `rewiring`.

    With `add`, the old link stays beside the new one (Newman-Watts, and not Watts-Strogatz).

    >>> int(small_world_mask(jax.random.key(0), Architecture(3, (50,), 1), 43).sum())
    43
    """
    regular = (jnp.asarray(lattice_order(architecture)) < links) & architecture.allowed
    free = ~regular & architecture.allowed
    draw = jax.random.uniform(key, regular.shape)
    moves = jnp.minimum(jnp.sum(regular & (draw < rewiring)), free.sum())

    def lowest(among: Array) -> Array:
        return top_mask(jnp.where(among, -draw, -jnp.inf).ravel(), moves).reshape(draw.shape)

    return (regular if add else regular & ~lowest(regular)) | lowest(free)
