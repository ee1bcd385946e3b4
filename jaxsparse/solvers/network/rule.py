"""One round of development on any objective: fit, weigh the evidence, then grow or prune."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxsparse.core.batching import any_run, when
from jaxsparse.core.pytree import pytree, static
from jaxsparse.models.architecture import Architecture
from jaxsparse.models.network import Network
from jaxsparse.solvers.network.levenberg_marquardt import (
    Descent,
    Linearisation,
    covariance_of,
    levenberg_marquardt,
)
from jaxsparse.solvers.network.objective import Objective, Slots
from jaxsparse.solvers.network.pruning import prune
from jaxsparse.solvers.network.rewiring import grow

_LITTLE_NOISE = 0.1

KINDS = ("of a hidden unit", "input to output", "output bias")
"""The kinds of parameter that each have their own ridge. On linear data the first shuts the units off."""


class Growth(NamedTuple):
    """A network under development.

    Attributes:
        ridge: (kinds,): the penalty on each of `KINDS`, per squared weight.
        loss: the objective's loss after the last fit, before any pruning.
        stalled: whether that fit could gain no more.
        inputs: (inputs,) bool, those that may get links.
    """

    network: Network
    ridge: Array
    damping: Array
    loss: Array
    stalled: Array
    inputs: Array

    @classmethod
    def start(cls, network: Network, ridge: ArrayLike = 0.01, inputs: Array | bool = True) -> Growth:
        """`network` must be 0 off its mask, and have no link on a broken path."""
        one = jnp.ones((), network.weights.dtype)
        strengths = jnp.broadcast_to(jnp.asarray(ridge, one.dtype), len(KINDS))
        usable = jnp.broadcast_to(inputs, network.architecture.inputs)
        return cls(network, strengths, one, one * jnp.inf, jnp.bool_(False), usable)


@pytree
class Penalty:
    """How the ridge of each kind falls on the slots, and how the evidence sets it.

    Attributes:
        of_kind: (kinds, slots) bool; an idle slot has no kind.
        part: (slots,) or 1, the share of its kind's ridge that a slot gets.
        bounds: the least and the greatest ridge.
        caution: the most by which the first kind's ridge exceeds what the evidence asks.
    """

    of_kind: Array
    part: Any
    bounds: tuple[ArrayLike, ArrayLike]
    caution: float = static()

    @classmethod
    def of(
        cls, kinds: Array, count: int, slots: Slots, bounds: Any, caution: float, part: Any = 1
    ) -> Penalty:
        return cls((kinds == jnp.arange(count)[:, None]) & slots.active, part, bounds, caution)

    def of_slots(self, strengths: Array) -> Array:
        ridge: Array = self.part * jnp.sum(self.of_kind * strengths[:, None], axis=0) + ~self.of_kind.any(0)
        return ridge

    def by_evidence(
        self,
        objective: Objective,
        strengths: Array,
        ridge: Array,
        theta: Array,
        loss: Array,
        covariance: Array,
    ) -> Array:
        """MacKay's rule: the ridge is the noise variance over the variance of the determined weights."""
        determined = jnp.sum(self.of_kind * jnp.clip(1 - ridge * jnp.diagonal(covariance), 0, 1), axis=1)
        squares = jnp.sum(self.of_kind * self.part * jnp.square(theta), axis=1)
        estimate = objective.noise(loss, determined.sum()) * determined / jnp.where(squares > 0, squares, 1)
        # The evidence cannot see that units were picked to fit the noise. That matters if there is noise.
        unexplained = loss / objective.observations
        caution = self.caution ** (unexplained / (unexplained + _LITTLE_NOISE))
        estimate *= jnp.where(jnp.arange(len(estimate)) == 0, caution, 1)
        estimate = jnp.where(jnp.isfinite(estimate) & (squares > 0), estimate, strengths)
        low, high = self.bounds
        return jnp.where(estimate <= low, low, jnp.where(estimate >= high, high, estimate))


def kinds_of(architecture: Architecture, slots: Slots) -> Array:
    to_output = jnp.where(
        slots.source < architecture.inputs, 1, jnp.where(slots.source < architecture.shape[0], 0, 2)
    )
    return jnp.where(slots.target < architecture.units, 0, to_output)


def _fit(
    objective: Objective, growth: Growth, slots: Slots, ridge: Array, size: int, **settings: Any
) -> tuple[Descent, Array]:
    """Fit in the first `size` slots, and give the result and its covariance at full length."""
    network, used, spare = growth.network, slots.first(size), len(ridge) - size

    def linearise(theta: Array) -> Linearisation:
        loss, gradient, curvature = objective.linearise(used.write(network, theta), used)
        both = used.active & used.active[:, None]
        return Linearisation(loss, jnp.where(used.active, gradient, 0), jnp.where(both, curvature, 0))

    end = levenberg_marquardt(
        lambda theta: objective.loss(used.write(network, theta)),
        linearise,
        used.read(network),
        ridge=ridge[:size],
        damping=jnp.minimum(growth.damping, 1),
        **settings,
    )
    covariance = covariance_of(end.curvature, ridge[:size])
    return end._replace(theta=jnp.pad(end.theta, (0, spare)), curvature=end.loss), jnp.pad(
        covariance, (0, spare)
    )


def refit(
    objective: Objective,
    growth: Growth,
    slots: Slots,
    penalty: Penalty,
    sizes: tuple[int, ...],
    **settings: Any,
) -> tuple[Growth, Array]:
    """Take Levenberg-Marquardt steps, and re-estimate the ridge. It also gives the weights' covariance."""
    strengths = jnp.clip(growth.ridge, *penalty.bounds)
    ridge = penalty.of_slots(strengths)
    fits = [functools.partial(_fit, objective, growth, slots, ridge, size, **settings) for size in sizes]
    end, covariance = lax.switch(
        sum(any_run(slots.active[size]).astype(jnp.int32) for size in sizes[:-1]), fits
    )
    strengths = penalty.by_evidence(objective, strengths, ridge, end.theta, end.loss, covariance)
    network = slots.write(growth.network, end.theta)
    return Growth(network, strengths, end.damping, end.loss, end.stalled, growth.inputs), covariance


def develop(
    objective: Objective,
    growth: Growth,
    *,
    links: ArrayLike,
    budget: ArrayLike,
    iterations: ArrayLike,
    sizes: tuple[int, ...],
    ridge_range: tuple[ArrayLike, ArrayLike] = (1e-9, 10.0),
    tolerance: ArrayLike = 0.0,
    kinds: Callable[[Architecture, Slots], Array] = kinds_of,
    pruner: Callable[..., Network] | None = None,
    share: Array | None = None,
    caution: float = 1.0,
) -> Growth:
    """Take Levenberg-Marquardt steps, re-estimate the ridge, and then grow or prune towards `links`.

    Pruning may end below `links`; the next round grows that back. So a course ends with two rounds or more at
    its budget. With `links` equal to the present count, a round only fits.

    Args:
        links: the count to move to after the fit.
        budget: the count that the course will end on.
        iterations: at least 1.
        sizes: lengths of the parameter vector, rising. A fit uses the least that holds the links and biases,
            and the last must always do. Each is compiled.
        ridge_range: the least and the greatest ridge, as scalars or for each of `KINDS`.
        tolerance: the fit stops at a step that gains less than this fraction.
        kinds: gives the place in `growth.ridge` of each slot; by default, its place in `KINDS`.
        pruner: takes the first six arguments of `prune`, in its place.
        share: (inputs,), the part of the ridge that each input's span links get; by default all of it.
        caution: the most by which the first kind's ridge exceeds what the evidence asks.
    """
    architecture = growth.network.architecture
    slots = Slots.of(growth.network, sizes[-1])
    part: Any = 1
    if share is not None:
        part = jnp.where(
            slots.target < architecture.units, 1, share.at[slots.source].get(mode="fill", fill_value=1)
        )
    penalty = Penalty.of(kinds(architecture, slots), len(growth.ridge), slots, ridge_range, caution, part)
    growth, covariance = refit(
        objective, growth, slots, penalty, sizes, iterations=iterations, tolerance=tolerance
    )
    network, count = growth.network, growth.network.connections

    def cut(*arguments: Any) -> Network:
        return pruner(*arguments) if pruner else prune(*arguments, objective.thinned().loss)  # type: ignore[call-arg]

    network = when(
        count < links, lambda net: grow(net, objective.link_scores(net), links, growth.inputs), network
    )
    network = when(
        count > links, lambda net: cut(net, slots, covariance, links, budget, growth.inputs), network
    )
    damping = jnp.where(count == links, growth.damping, jnp.maximum(growth.damping, 1e-4))
    return growth._replace(network=network, damping=damping)
