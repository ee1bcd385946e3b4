"""What the solvers that fit a network to a table, on a budget, have in common."""

import abc
import dataclasses
import math
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxsparse.core.arrays import xp
from jaxsparse.core.budget import budget_fits, check_budget
from jaxsparse.core.data import Data
from jaxsparse.core.losses import Loss, as_loss
from jaxsparse.core.outliers import gross_residuals, is_central
from jaxsparse.core.pytree import pytree, static
from jaxsparse.core.scaling import Scaling
from jaxsparse.core.status import Status
from jaxsparse.models.architecture import Activation, Architecture, layer_widths
from jaxsparse.models.network import Network
from jaxsparse.solvers.base import Solver, given_loss
from jaxsparse.solvers.traits import Traits

# The standard deviation of a level that holds a fifteenth of the rows.
_LEVEL_SCALE = 0.25


@pytree
class Unscaler:
    """What turns a network of standardised data into one of the user's."""

    inputs: Scaling
    outputs: Scaling
    architecture: Architecture = static()
    flat: bool = static()

    def model(self, network: Network) -> Network:
        return dataclasses.replace(network, flat=self.flat).rescaled(self.inputs, self.outputs)


class Record(NamedTuple):
    """A row of the history: the mean training loss, on standardised targets, and the links that gave it."""

    loss: Array
    connections: Array


@pytree
class NetworkSolver(Solver):
    """The settings that say which network is fitted, and to which loss."""

    budget: Any
    hidden: Any = static(default=None)
    loss: str | Loss = static(default="squared")
    classes: int = static(default=2)
    span: bool = static(default=True)
    inhibition: bool = static(default=True)
    activation: Activation = static(default="sigmoid")
    trim: bool = static(default=False, kw_only=True)
    traits: Traits | None = dataclasses.field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if not self.row_loss.separable:
            raise ValueError(f"a network takes its rows in blocks, and {self.loss} is not a sum over rows")
        check_budget(self.budget)
        if self.hidden is not None:
            object.__setattr__(self, "hidden", layer_widths(self.hidden))

    @abc.abstractmethod
    def default_width(self, inputs: int, outputs: int) -> int:
        """The units in the one hidden layer, where `hidden` is not given."""

    @property
    def n_classes(self) -> int | None:
        return self.row_loss.n_classes

    def architecture(self, data: Data) -> Architecture:
        """The network that this data gets."""
        inputs, outputs = data.X.shape[1], math.prod(self.row_loss.shape(data.y))
        hidden = (self.default_width(inputs, outputs),) if self.hidden is None else self.hidden
        return Architecture(inputs, hidden, outputs, self.span, self.inhibition, self.activation)

    def check(self, data: Data) -> None:
        architecture = self.architecture(data)
        layers = "-".join(map(str, architecture.sizes))
        check_budget(self.budget, architecture.max_links, of=f"possible links in a {layers} network")
        self.row_loss.check(data)

    def given_code(self, data: Data, key: Array) -> Any:
        return given_loss(self.row_loss, data)

    def row_losses(self, model: Network, data: Data) -> Array:
        scores = model(data.X).reshape(len(data.X), -1).T
        targets = self.row_loss.targets(data.y)
        losses = self.row_loss.metric(scores, targets, data.weight)
        if not self.trim:
            return losses
        judged = (data.weight > 0) & is_central(model.scaling.apply(data.X), model.used_inputs)
        return xp.where(gross_residuals(scores, targets, judged), 0, losses)

    @property
    def row_loss(self) -> Loss:
        return as_loss(self.loss, self.classes)

    def standardised(self, data: Data) -> tuple[Data, Unscaler]:
        """Scaled rows with (rows, outputs) targets, and the way back. Rows of weight 0 become 0."""
        loss, counted = self.row_loss, data.weight[:, None] > 0
        X, targets = jnp.where(counted, data.X, 0), jnp.where(counted.T, loss.targets(data.y), 0)
        inputs, outputs = self._input_scaling(X, data.weight), loss.scaling(targets, data.weight)
        X, targets = (
            jnp.where(counted, part, 0) for part in (inputs.apply(X), loss.scaled(targets, outputs).T)
        )
        # Weights count as repeats. But if they are shares, they must not make the rows seem few.
        # The estimators, which give traits, have already set their unit.
        weight = data.weight * (1 if self.traits else jnp.maximum(counted.sum() / data.weight.sum(), 1))
        return Data(X, targets, weight), Unscaler(
            inputs, outputs, self.architecture(data), not loss.shape(data.y)
        )

    def _input_scaling(self, X: Array, weight: Array) -> Scaling:
        if self.traits is None:
            return Scaling.learn(X, weight)
        scaling = Scaling.learn(jnp.clip(X, *self.traits.bounds), weight)
        # All levels have one scale, so that the ridge is on their effects, and shrinks a rare one most.
        shared = self.traits.levels & ((scaling.apply(X) != 0) & (weight[:, None] > 0)).any(0)
        return Scaling(scaling.mean, jnp.where(shared, _LEVEL_SCALE, scaling.scale))

    def _recorded(self, mean_loss: Array, outputs: int) -> Array:
        """The history's loss, from the mean `value` of a row. For least squares it is the squared error."""
        return mean_loss * (2 / outputs if self.row_loss.quadratic else 1)

    def _first_status(self, data: Data, most: Any) -> Array:
        status: Array = Status.first(budget_fits(self.budget, most), self.row_loss.accepts(data))
        return status
