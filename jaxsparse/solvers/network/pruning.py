"""Pruning by the optimal brain surgeon, which leaves no link on a broken path."""

import dataclasses
import functools
from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxsparse.core.pytree import select
from jaxsparse.models.architecture import Architecture
from jaxsparse.models.network import Network
from jaxsparse.solvers.network.objective import Slots

# The next fit makes up for a removal that adds less than this share of the loss.
_HARMLESS = 0.25


class _Roles(NamedTuple):
    """By slot: on a broken path; the only link into, or out of, a unit that the budget needs."""

    loose: Array
    guarded: Array


class _Surgery(NamedTuple):
    theta: Array
    covariance: Array
    active: Array
    roles: _Roles


def _survey(
    architecture: Architecture, slots: Slots, active: Array, budget: ArrayLike, inputs: Array
) -> _Roles:
    is_link = slots.source < architecture.shape[0]
    unit = np.arange(architecture.units, dtype=np.int32)[:, None]
    enters, leaves = (slots.target == unit) & active, (slots.source == unit + architecture.inputs) & active
    fan_in = jnp.sum(enters & is_link, axis=1, keepdims=True, dtype=jnp.int32)
    fan_out = jnp.sum(leaves, axis=1, keepdims=True, dtype=jnp.int32)
    live = (fan_in > 0) & (fan_out > 0)

    layers = np.arange(len(architecture.sizes))
    member = (architecture.target_layer[: architecture.units, None] == layers).astype(np.int32)
    gap = np.abs(layers - layers[:, None])
    joined = (gap > 0 if architecture.span else gap == 1).astype(np.int32)
    ends = inputs * (layers == 0) + architecture.outputs * (layers == layers[-1])
    widths = ends + jnp.sum(member * live, axis=0)
    partners = jnp.sum(joined * widths, axis=1)
    needed = (
        jnp.sum(widths * partners) // 2 - partners[architecture.target_layer[: architecture.units], None]
        < budget
    )
    last = (enters & is_link & (fan_in == 1)) | (leaves & (fan_out == 1))
    return _Roles(((enters | leaves) & ~live).any(0), (last & needed).any(0))


def _saliency(surgery: _Surgery) -> Array:
    finfo = jnp.finfo(surgery.theta.dtype)
    variance = jnp.maximum(jnp.diagonal(surgery.covariance), finfo.tiny)
    return jnp.fmin(jnp.square(surgery.theta) / variance, finfo.max / 4)


def _cut(surgery: _Surgery, q: Array, survey: Callable[[Array], _Roles]) -> _Surgery:
    """Take out slot q, and move the others to make up for it."""
    theta, covariance, active, _ = surgery
    variance, row = jnp.maximum(jnp.diagonal(covariance), jnp.finfo(theta.dtype).tiny), covariance[q]
    # Rounding can spoil the downdated matrix; the others then do better to stay where they are.
    pull = jnp.where(jnp.square(row) <= 2 * variance * variance[q], row / variance[q], 0)
    active &= jnp.arange(len(active)) != q
    theta = jnp.where(active, theta - theta[q] * pull, 0)
    return _Surgery(theta, covariance - pull[:, None] * row, active, survey(active))


def prune(
    network: Network,
    slots: Slots,
    covariance: Array,
    links: ArrayLike,
    budget: ArrayLike,
    inputs: Array | bool = True,
    loss: Callable[[Network], Array] | None = None,
    spared: Array | bool = False,
) -> Network:
    """Remove links, one at a time, until at most `links` are left.

    The link that goes has the least θ²/A, A being the diagonal of `covariance`. A unit left with no input or
    no output goes whole, so the count may end below `links`. Enough units stay for `grow` to reach `budget`
    again, from the `inputs` marked. Slots that are `spared` go last.

    θ²/A can miss the harm a thousandfold, when the other weights must move far to make up for a link. So,
    given the `loss`, a harmful removal is undone, and ranked by what was measured.
    """
    architecture, huge = network.architecture, jnp.finfo(covariance.dtype).max
    is_link, usable = (
        slots.source < architecture.shape[0],
        jnp.broadcast_to(inputs, architecture.inputs).sum(),
    )
    survey = functools.partial(_survey, architecture, slots, budget=budget, inputs=usable)

    def removed(surgery: _Surgery, first: Array) -> _Surgery:
        def cut(rest: _Surgery) -> _Surgery:
            least = jnp.argmin(jnp.where(rest.roles.loose, _saliency(rest), jnp.inf))
            return _cut(rest, jnp.where(rest.active[first], first, least), survey)

        return lax.while_loop(lambda rest: rest.active[first] | rest.roles.loose.any(), cut, surgery)

    def attempt(carry: tuple[_Surgery, Array, Array]) -> tuple[_Surgery, Array, Array]:
        before, old, harms = carry
        rank = jnp.where(before.roles.guarded | spared, huge / 2, jnp.maximum(_saliency(before), harms))
        rank = jnp.where(before.active & is_link, rank, jnp.inf)
        q = jnp.argmin(rank)
        after = removed(before, q)
        new = old if loss is None else loss(slots.write(network, after.theta))
        harm = jnp.fmin(new - old, huge / 4)
        undone = (harms[q] == 0) & (harm > jnp.maximum(rank.at[q].set(jnp.inf).min(), _HARMLESS * old))
        return select(undone, (before, old, harms.at[q].set(harm)), (after, new, harms))

    start = _Surgery(slots.read(network), covariance, slots.active, survey(slots.active))
    first = (
        start,
        jnp.asarray(0 if loss is None else loss(network), covariance.dtype),
        jnp.zeros_like(start.theta),
    )
    end, _, _ = lax.while_loop(lambda carry: jnp.sum(carry[0].active & is_link) > links, attempt, first)
    mask = slots.scatter(end.active, architecture.shape)[:-1]
    return dataclasses.replace(slots.write(network, end.theta), mask=mask)
