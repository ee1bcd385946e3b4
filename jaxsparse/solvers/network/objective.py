"""What the development rule asks of a fitting problem, and the derivatives of a network that answer it."""

from __future__ import annotations

import abc
import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxsparse.core import xla
from jaxsparse.models.network import Network, propagate
from jaxsparse.solvers.network.levenberg_marquardt import Linearisation


class Slots(NamedTuple):
    """The parameters that exist, as a list of fixed length with the active ones first.

    Slot q is the link `weights[source[q], target[q]]`; a source one past the last is the target's bias.
    """

    source: Array
    target: Array
    active: Array

    @classmethod
    def of(cls, network: Network, size: int) -> Slots:
        exists = jnp.concatenate([network.mask, network.bias_mask[None]])
        place = jnp.cumsum(exists.ravel(), dtype=jnp.int32)
        entries = jnp.arange(exists.size, dtype=jnp.int32)
        index = (
            jnp.zeros(size, jnp.int32)
            .at[jnp.where(exists.ravel(), place - 1, size)]
            .set(entries, mode="drop")
        )
        return cls(*jnp.divmod(index, exists.shape[1]), jnp.arange(size) < place[-1])

    def first(self, size: int) -> Slots:
        return Slots(*(part[:size] for part in self))

    def read(self, network: Network) -> Array:
        """θ; 0 in idle slots."""
        table = jnp.concatenate([network.weights, network.bias[None]])
        return jnp.where(self.active, table[self.source, self.target], 0)

    def scatter(self, values: Array, shape: tuple[int, int]) -> Array:
        """(sources + 1, targets): the active slots' values in place, the biases last, and 0 elsewhere."""
        table = jnp.zeros((shape[0] + 1, shape[1]), values.dtype)
        return table.at[jnp.where(self.active, self.source, len(table)), self.target].set(values, mode="drop")

    def write(self, network: Network, theta: Array) -> Network:
        """The network with θ in these slots, and 0 in all other places."""
        table = self.scatter(theta, network.architecture.shape)
        return dataclasses.replace(network, weights=table[:-1], bias=table[-1])


class Objective(abc.ABC):
    """A loss on a network, as a pytree. The weights are 0 off the mask, and the scaling is not used."""

    @property
    @abc.abstractmethod
    def observations(self) -> Array:
        """The number of residuals, counted by weight."""

    @abc.abstractmethod
    def loss(self, network: Network) -> Array:
        """The sum of squared residuals, or the deviance. It may be infinite or NaN."""

    @abc.abstractmethod
    def linearise(self, network: Network, slots: Slots) -> Linearisation:
        """The loss, Jᵀr and JᵀJ over the slots. What it gives for an idle slot is ignored."""

    @abc.abstractmethod
    def link_scores(self, network: Network) -> Array:
        """(sources, targets): how much each absent link promises, such as the size of its gradient."""

    def thinned(self) -> Objective:
        """This objective on part of its data, if that is quicker. It need only show gross harm."""
        return self

    def noise(self, loss: Array, parameters: Array) -> Array:
        """The variance of a residual, given how many parameters the data has determined."""
        # Each counts twice: its place was chosen to fit the data, as well as its value.
        return loss / jnp.maximum(self.observations - 2 * parameters, self.observations / 10)


class Pass(NamedTuple):
    """A forward pass over a block of rows, with rows on the last axis.

    Attributes:
        activity: (sources + 1, rows): the inputs, the hidden units, and the biases' row of ones.
        outputs: (outputs, rows).
        back: from a direction d, (outputs, rows), to ∂(d·outputs)/∂(each target's drive), (targets, rows).
    """

    activity: Array
    outputs: Array
    back: Callable[[Array], Array]

    @classmethod
    def of(cls, network: Network, inputs: Array) -> Pass:
        """`inputs` is (inputs, rows), and scaled."""
        rows = inputs.shape[1]
        outputs, pull, hidden = jax.vjp(
            lambda bias: propagate(network.architecture, network.weights, bias, inputs)[::-1],
            jnp.broadcast_to(network.bias[:, None], (len(network.bias), rows)),
            has_aux=True,
        )
        activity = jnp.concatenate([inputs, hidden, jnp.ones((1, rows), inputs.dtype)])
        return cls(activity, outputs, lambda direction: pull(direction)[0])

    def jacobian(self, slots: Slots, direction: Array) -> Array:
        """(slots, rows): each row's ∂(direction·outputs)/∂θ."""
        return xla.rows_at(self.activity, slots.source) * xla.rows_at(self.back(direction), slots.target)
