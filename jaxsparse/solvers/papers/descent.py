"""An epoch of descent that works on the units which have links, and skips the rest."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax

from jaxsparse.core.batching import any_run
from jaxsparse.models.architecture import Architecture
from jaxsparse.models.inhibition import lateral_band, lateral_weights
from jaxsparse.models.network import Network
from jaxsparse.solvers.papers.backpropagation import Learner, Samples, Wiring, learn
from jaxsparse.solvers.papers.links import Links

# At the paper's density, under a quarter of the units keep a link. Where more do, all units are computed.
_SHARE_OF_UNITS = 0.3


class Structure(NamedTuple):
    """What follows from a mask.

    Attributes:
        mask: the links and biases that exist.
        places: a fixed number of units from each hidden layer, first those with links, in their order.
        crowded: whether a unit with links found no place.
    """

    mask: Links
    places: dict[int, Array]
    crowded: Array

    @classmethod
    def of(cls, network: Network) -> "Structure":
        architecture, places, crowded = network.architecture, {}, jnp.array(False)
        layers = jnp.split(network.used_units, np.cumsum(architecture.hidden))[:-1]
        for layer, used in enumerate(layers, start=1):
            room = int(np.ceil(len(used) * _SHARE_OF_UNITS))
            places[layer] = jnp.argsort(~used, stable=True)[:room]
            crowded |= used.sum() > room
        return cls(Links.split(architecture, network.mask, network.bias_mask), places, crowded)


def _lateral(width: int, places: Array, dtype: Any) -> Array | None:
    """The strengths of inhibition between the units at these places; see `Wiring`."""
    band = lateral_band(width)
    band = band[band > np.finfo(dtype).eps / 2]
    if len(band) == 0:
        return None
    offsets = np.delete(np.arange(-len(band), len(band) + 1), len(band))
    # Past either end the kernel meets no activity, so any strength will do there.
    neighbours = np.clip(offsets[:, None] + np.arange(len(places)), 0, len(places) - 1)
    strengths: Array = lateral_weights(band.astype(dtype), places, places[neighbours])
    return strengths


def descend(
    architecture: Architecture,
    optimiser: optax.GradientTransformation,
    samples: Samples,
    structure: Structure,
    rate: Array,
    learner: Learner,
) -> tuple[Learner, Array]:
    """Learn from each sample in turn. Also gives the weighted sum of the squared errors met."""
    dtype = samples.x.dtype

    def wiring(mask: Links, places: dict[int, Array]) -> Wiring:
        inhibited = enumerate(architecture.hidden, start=1) if architecture.inhibition else ()
        lateral = {layer: _lateral(width, places[layer], dtype) for layer, width in inhibited}
        return Wiring(jax.tree.map(lambda kept: kept.astype(dtype), mask), lateral, rate)

    def on_all_units(learner: Learner) -> tuple[Learner, Array]:
        places = {layer: jnp.arange(width) for layer, width in enumerate(architecture.hidden, start=1)}
        return learn(optimiser, samples, wiring(structure.mask, places), learner)

    def on_linked_units(learner: Learner) -> tuple[Learner, Array]:
        mask, places, _ = structure
        taken = jax.tree.map(lambda a: a.take(places) if _is_links(a) else a, learner, is_leaf=_is_links)
        taken, errors = learn(optimiser, samples, wiring(mask.take(places), places), taken)
        return jax.tree.map(
            lambda old, new: old.put(places, new) if _is_links(old) else new,
            learner,
            taken,
            is_leaf=_is_links,
        ), errors

    result: tuple[Learner, Array] = lax.cond(
        any_run(structure.crowded), on_all_units, on_linked_units, learner
    )
    return result


def _is_links(node: Any) -> bool:
    """An optimiser's state holds `Links` wherever it has a value for each weight."""
    return isinstance(node, Links)
