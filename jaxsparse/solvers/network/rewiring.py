"""Adding links, and mending paths."""

import dataclasses

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxsparse.models.inhibition import activate
from jaxsparse.models.network import Network


def grow(network: Network, scores: Array, links: ArrayLike, inputs: Array | bool = True) -> Network:
    """Add links at weight 0, best score first, until there are `links`.

    They join only units in use and the `inputs` marked. Where such places run out, the count stays short.
    """
    architecture, live = network.architecture, network.used_units
    sources = jnp.concatenate([jnp.broadcast_to(inputs, architecture.inputs), live])
    targets = jnp.concatenate([live, jnp.ones(architecture.outputs, bool)])
    return _add(network, jnp.nan_to_num(scores), sources[:, None] & targets, links)


def pad(network: Network, links: ArrayLike, inputs: Array | bool = True) -> Network:
    """Meet a count that complete paths cannot, with links of weight 0. Unmarked `inputs` get them last."""
    architecture = network.architecture
    wanted = jnp.concatenate(
        [jnp.broadcast_to(inputs, architecture.inputs), jnp.ones(architecture.units, bool)]
    )
    return _add(network, wanted[:, None].astype(jnp.float32), True, links)


def _add(network: Network, scores: Array, places: Array | bool, links: ArrayLike) -> Network:
    architecture = network.architecture
    free = places & ~network.mask & architecture.allowed

    def take_best(_: Array, left: Array) -> Array:
        return left.at[jnp.argmax(left)].set(-jnp.inf)

    wanted = jnp.minimum(links - network.connections, free.sum())
    left = lax.fori_loop(0, wanted, take_best, jnp.where(free, scores, -jnp.inf).ravel())
    return dataclasses.replace(network, mask=network.mask | (free & (left.reshape(free.shape) == -jnp.inf)))


def mend(network: Network, inputs: Array) -> Network:
    """Drop links on broken paths, or from unmarked `inputs`. A unit with no input goes into the biases."""
    architecture, mask = (
        network.architecture,
        network.mask & jnp.pad(inputs, (0, network.architecture.units), constant_values=True)[:, None],
    )
    weights, bias = network.weights * mask, network.bias
    layers = [
        architecture.source_layer[architecture.inputs :] == layer + 1
        for layer in range(len(architecture.hidden))
    ]
    for members in layers:
        constant = members & ~mask[:, : architecture.units].any(0)
        bias += (constant * activate(bias[: architecture.units], architecture.activation)) @ weights[
            architecture.inputs :
        ]
        mask &= ~jnp.pad(constant, (architecture.inputs, 0))[:, None]
    for members in reversed(layers):
        mask &= ~jnp.pad(members & ~mask[architecture.inputs :].any(1), (0, architecture.outputs))
    whole = dataclasses.replace(network, bias=bias, mask=mask)
    weights, bias = whole.masked()
    return dataclasses.replace(whole, weights=weights, bias=bias)
