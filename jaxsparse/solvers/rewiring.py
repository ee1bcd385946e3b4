"""Growth and pruning that leave no link on a broken path."""

import dataclasses
import functools
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxsparse.models.architecture import Architecture
from jaxsparse.models.inhibition import activate
from jaxsparse.models.network import Network
from jaxsparse.solvers.objective import Slots


def grow(network: Network, scores: Array, links: ArrayLike, inputs: Array | bool = True) -> Network:
    """Add links at weight 0, best score first, until there are `links`.

    They join only units in use and the `inputs` marked. Where such places run out, the count stays short.
    """
    plan, live = network.architecture, network.used_units
    sources = jnp.concatenate([jnp.broadcast_to(inputs, plan.inputs), live])
    targets = jnp.concatenate([live, jnp.ones(plan.outputs, bool)])
    return _add(network, jnp.nan_to_num(scores), sources[:, None] & targets, links)


def pad(network: Network, links: ArrayLike, inputs: Array | bool = True) -> Network:
    """Meet a count that complete paths cannot, with links of weight 0. Unmarked `inputs` get them last."""
    plan = network.architecture
    wanted = jnp.concatenate([jnp.broadcast_to(inputs, plan.inputs), jnp.ones(plan.units, bool)])
    return _add(network, wanted[:, None].astype(jnp.float32), True, links)


def _add(network: Network, scores: Array, places: Array | bool, links: ArrayLike) -> Network:
    plan = network.architecture
    free = places & ~network.mask & plan.allowed

    def take_best(_: Array, left: Array) -> Array:
        return left.at[jnp.argmax(left)].set(-jnp.inf)

    wanted = jnp.minimum(links - network.connections, free.sum())
    left = lax.fori_loop(0, wanted, take_best, jnp.where(free, scores, -jnp.inf).ravel())
    return dataclasses.replace(network, mask=network.mask | (free & (left.reshape(free.shape) == -jnp.inf)))


def mend(network: Network, inputs: Array) -> Network:
    """Drop links on broken paths, or from unmarked `inputs`. A unit with no input goes into the biases."""
    plan, mask = (
        network.architecture,
        network.mask & jnp.pad(inputs, (0, network.architecture.units), constant_values=True)[:, None],
    )
    weights, bias = network.weights * mask, network.bias
    layers = [plan.source_layer[plan.inputs :] == layer + 1 for layer in range(len(plan.hidden))]
    for members in layers:
        constant = members & ~mask[:, : plan.units].any(0)
        bias += (constant * activate(bias[: plan.units], plan.activation)) @ weights[plan.inputs :]
        mask &= ~jnp.pad(constant, (plan.inputs, 0))[:, None]
    for members in reversed(layers):
        mask &= ~jnp.pad(members & ~mask[plan.inputs :].any(1), (0, plan.outputs))
    whole = dataclasses.replace(network, bias=bias, mask=mask)
    weights, bias = whole.masked()
    return dataclasses.replace(whole, weights=weights, bias=bias)


class _Surgery(NamedTuple):
    theta: Array
    covariance: Array
    active: Array
    loose: Array
    guarded: Array


def _survey(
    plan: Architecture, slots: Slots, active: Array, budget: ArrayLike, inputs: Array
) -> tuple[Array, Array]:
    """The slots on a broken path, and those whose loss would leave too few units to hold the budget."""
    is_link = slots.source < plan.shape[0]
    unit = np.arange(plan.units, dtype=np.int32)[:, None]
    enters, leaves = (slots.target == unit) & active, (slots.source == unit + plan.inputs) & active
    fan_in = jnp.sum(enters & is_link, axis=1, keepdims=True, dtype=jnp.int32)
    fan_out = jnp.sum(leaves, axis=1, keepdims=True, dtype=jnp.int32)
    live = (fan_in > 0) & (fan_out > 0)

    layers = np.arange(len(plan.sizes))
    member = (plan.target_layer[: plan.units, None] == layers).astype(np.int32)
    gap = np.abs(layers - layers[:, None])
    joined = (gap > 0 if plan.span else gap == 1).astype(np.int32)
    ends = inputs * (layers == 0) + plan.outputs * (layers == layers[-1])
    widths = ends + jnp.sum(member * live, axis=0)
    partners = jnp.sum(joined * widths, axis=1)
    needed = jnp.sum(widths * partners) // 2 - partners[plan.target_layer[: plan.units], None] < budget
    last = (enters & is_link & (fan_in == 1)) | (leaves & (fan_out == 1))
    return ((enters | leaves) & ~live).any(0), (last & needed).any(0)


def prune(
    network: Network,
    slots: Slots,
    covariance: Array,
    links: ArrayLike,
    budget: ArrayLike,
    inputs: Array | bool = True,
) -> Network:
    """Remove links, one at a time, by the optimal brain surgeon, until at most `links` are left.

    The link that goes has the least θ²/A, A being the diagonal of `covariance`, and the others move to make
    up for it. A unit left with no input or no output goes whole, so the count may end below `links`. Enough
    units stay for `grow` to reach `budget` again, from the `inputs` marked.
    """
    plan = network.architecture
    is_link = slots.source < plan.shape[0]
    survey = functools.partial(
        _survey, plan, slots, budget=budget, inputs=jnp.broadcast_to(inputs, plan.inputs).sum()
    )

    def unfinished(surgery: _Surgery) -> Array:
        return (jnp.sum(surgery.active & is_link) > links) | surgery.loose.any()

    def cut(surgery: _Surgery) -> _Surgery:
        theta, spread, active, loose, guarded = surgery
        finfo = jnp.finfo(theta.dtype)
        variance = jnp.maximum(jnp.diagonal(spread), finfo.tiny)
        saliency = jnp.fmin(jnp.square(theta) / variance, finfo.max / 4)
        rank = jnp.where(active & is_link, jnp.where(guarded, finfo.max / 2, saliency), jnp.inf)
        q = jnp.argmin(jnp.where(loose, -1 / (1 + saliency), rank))
        active = active & (jnp.arange(len(active)) != q)
        # Rounding can spoil the downdated matrix; the others then do better to stay where they are.
        row = spread[q]
        sound = jnp.square(row) <= 2 * variance * variance[q]
        pull = jnp.where(sound, row / variance[q], 0)
        theta = jnp.where(active, theta - theta[q] * pull, 0)
        return _Surgery(theta, spread - pull[:, None] * row, active, *survey(active))

    start = _Surgery(slots.read(network), covariance, slots.active, *survey(slots.active))
    end = lax.while_loop(unfinished, cut, start)
    mask = slots.spread(end.active, plan.shape)[:-1]
    return dataclasses.replace(slots.write(network, end.theta), mask=mask)
