"""The network that development starts from."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxsparse.core.scaling import Scaling
from jaxsparse.core.selection import top_mask
from jaxsparse.models.architecture import Architecture
from jaxsparse.models.lattice import lattice_place
from jaxsparse.models.network import Network

_FAN = 3
# In a narrower layer inhibition reaches less far, so the width would change what the units compute.
_NARROWEST = 12


def units_for(links: int, inputs: int, outputs: int) -> int:
    """The width of a lone hidden layer past which an initial network with this many links does not change."""
    return max(links // (min(inputs, _FAN) + min(outputs, _FAN)), _NARROWEST)


def initial_network(
    key: Array,
    architecture: Architecture,
    links: ArrayLike,
    dtype: Any,
    *,
    rewiring: ArrayLike = 0.1,
    gain: ArrayLike = 2.0,
    inputs: Array | None = None,
) -> Network:
    """About `links` links of a rewired lattice, all on complete paths through the hidden layers.

    Each layer uses its first units, as many as can have three links in; a layer too narrow for its share
    gives each more. Each link in moves with chance `rewiring`. The count passes `links` only to keep one unit
    in each layer.

    Args:
        gain: the standard deviation of a unit's drive, for standardised sources.
        inputs: (inputs,) bool, those that may have links.
    """
    outputs = architecture.outputs
    usable = jnp.ones(architecture.inputs, bool) if inputs is None else inputs
    # A row for each unit, so that a wider layer starts with the same: bias, weights out, and three a source.
    columns = 1 + outputs + 3 * max(architecture.sizes[:-2], default=0)
    draws = jax.random.uniform(key, (architecture.units, columns), jnp.float32).astype(dtype)
    weights, mask = jnp.zeros(architecture.shape, dtype), jnp.zeros(architecture.shape, bool)
    bias = jnp.zeros(architecture.shape[1], dtype)
    starts = np.cumsum((0, *architecture.sizes))
    for layer, width in enumerate(architecture.hidden):
        here = slice(starts[layer + 1] - architecture.inputs, starts[layer + 2] - architecture.inputs)
        before, is_last = slice(starts[layer], starts[layer + 1]), layer == len(architecture.hidden) - 1
        offset, out, rest = jnp.split(draws[here], [1, 1 + outputs], axis=1)
        stay, order, value = jnp.split(rest[:, : 3 * architecture.sizes[layer]], 3, axis=1)

        sources, onward = usable.sum(), min(outputs, _FAN) if is_last else 1
        share, least = (links - mask.sum()) // (len(architecture.hidden) - layer), jnp.clip(sources, 1, _FAN)
        wanted = share // (least + onward)
        units = jnp.clip(wanted, 1, width) * (sources > 0) * jnp.greater(links, 0)
        fan = jnp.where(wanted > width, jnp.minimum(share // width - onward, sources), least)

        j, i = jnp.arange(width)[:, None], jnp.cumsum(usable) - 1
        regular = (lattice_place(i, j, fan, jnp.maximum(sources, 1)) < fan) & (stay >= rewiring)
        linked = top_mask(jnp.where(usable, order + regular, -1), fan) & (j < units)
        if layer:
            # Every unit of the layer before needs a way onwards.
            linked |= usable & (i % jnp.maximum(units, 1) == j) & ~linked.any(0)
        spread = (gain * jnp.sqrt(12 / jnp.maximum(fan, 1))).astype(dtype)
        mask, weights = (
            mask.at[before, here].set(linked.T),
            weights.at[before, here].set(spread * (value.T - 0.5)),
        )
        usable = j[:, 0] < units
        bias = bias.at[here].set((offset[:, 0] - 0.5) * 12**0.5 * usable)
        if is_last:
            feeds = (lattice_place(np.arange(outputs), j, onward, outputs) < onward) & (j < units)
            mask = mask.at[-width:, architecture.units :].set(feeds)
            weights = weights.at[-width:, architecture.units :].set((out - 0.5) * 0.35)
    return Network(
        jnp.where(mask, weights, 0), bias, mask, Scaling.identity(architecture.inputs, dtype), architecture
    )
