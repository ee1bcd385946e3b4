"""The network that development starts from."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxsparse.core.scaling import Scaling
from jaxsparse.models.architecture import Architecture
from jaxsparse.models.network import Network


def seedling(
    key: Array,
    plan: Architecture,
    links: ArrayLike,
    dtype: jnp.dtype,
    *,
    fan_in: ArrayLike = 3,
    rewiring: ArrayLike = 0.1,
    gain: ArrayLike = 1.0,
) -> Network:
    """At most `links` links of a rewired lattice, all on complete paths through the hidden layers.

    Each layer uses its first units, as many as can have `fan_in` links in; if that is all of them, they get more.
    Unit j takes sources fan_in·j, fan_in·j + 1, … round the layer before, and each of these links moves to a
    random source with chance `rewiring`. With one hidden layer, its unused width does not change the result.
    """
    weights, mask = jnp.zeros(plan.shape, dtype), jnp.zeros(plan.shape, bool)
    bias = jnp.zeros(plan.shape[1], dtype)
    starts, left, sources = np.cumsum((0, *plan.sizes)), jnp.asarray(links), jnp.asarray(plan.inputs)
    for layer, width in enumerate(plan.hidden):
        before, is_last = plan.sizes[layer], layer == len(plan.hidden) - 1
        share = left * width // sum(plan.hidden[layer:])
        onward = min(plan.outputs, 3) if is_last else 1
        least = jnp.minimum(fan_in, sources)
        units = jnp.clip(share // (least + onward), sources > 0, width * (sources > 0))
        fan = jnp.clip(share // jnp.maximum(units, 1) - onward, 1, jnp.where(units == width, sources, least))

        draw = jax.random.uniform(jax.random.fold_in(key, layer), (width, 3 * before + 1 + plan.outputs))
        stay, order, value, offset, out = jnp.split(draw.astype(dtype), np.cumsum([before] * 3 + [1]), axis=1)
        j, i = jnp.arange(width)[:, None], jnp.arange(before)
        regular = ((i - fan * j) % jnp.maximum(sources, 1) < fan) & (stay >= rewiring)
        score = jnp.where(i < sources, order + regular, -1)
        linked = (jnp.argsort(jnp.argsort(-score, axis=1), axis=1) < fan) & (j < units)
        if layer:
            # Every unit of the layer before needs a way onwards.
            linked |= (i < sources) & (i % jnp.maximum(units, 1) == j) & ~linked.any(0)
        rows, columns = (
            slice(starts[layer], starts[layer + 1]),
            slice(*(starts[layer + 1 : layer + 3] - plan.inputs)),
        )
        mask = mask.at[rows, columns].set(linked.T)
        weights = weights.at[rows, columns].set((gain * (value - 0.5) * jnp.sqrt(12 / fan).astype(dtype)).T)
        bias = bias.at[columns].set((offset[:, 0] - 0.5) * 12**0.5 * (j[:, 0] < units))
        if is_last:
            feeds = ((jnp.arange(plan.outputs) - onward * j) % plan.outputs < onward) & (j < units)
            mask = mask.at[starts[-3] : starts[-2], plan.units :].set(feeds)
            weights = weights.at[starts[-3] : starts[-2], plan.units :].set((out - 0.5) * 0.35)
        left, sources = links - mask.sum(), units
    return Network(jnp.where(mask, weights, 0), bias, mask, Scaling.identity(plan.inputs, dtype), plan)
