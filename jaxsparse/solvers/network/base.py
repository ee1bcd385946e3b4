"""What the solvers that fit a network to a table, on a budget, have in common."""

import abc
import dataclasses
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxsparse.core.budget import budget_fits, check_budget
from jaxsparse.core.data import Data, check_labels, labels_fit, signs
from jaxsparse.core.pytree import pytree, static
from jaxsparse.core.scaling import Scaling
from jaxsparse.core.status import Status
from jaxsparse.models.architecture import Activation, Architecture, layer_widths
from jaxsparse.models.network import Network
from jaxsparse.solvers.base import Solver
from jaxsparse.solvers.network.table_objective import row_losses


@pytree
class Unscaler:
    """What turns a network of standardised data into one of the user's."""

    inputs: Scaling
    outputs: Scaling | None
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
    loss: str = static(default="squared")
    classes: int = static(default=2)
    span: bool = static(default=True)
    inhibition: bool = static(default=True)
    activation: Activation = static(default="sigmoid")

    def __post_init__(self) -> None:
        if self.loss not in ("squared", "logistic"):
            raise ValueError(f"loss must be 'squared' or 'logistic', not {self.loss!r}")
        if self.classes < 2:
            raise ValueError(f"classes must be at least 2, not {self.classes}")
        check_budget(self.budget)
        if self.hidden is not None:
            object.__setattr__(self, "hidden", layer_widths(self.hidden))

    @abc.abstractmethod
    def default_width(self, inputs: int, outputs: int) -> int:
        """The units in the one hidden layer, where `hidden` is not given."""

    @abc.abstractmethod
    def resume(self, state: Any) -> Any:
        """A state from which a few steps bring a run that had a larger budget down to this one."""

    @property
    def n_classes(self) -> int | None:
        return self.classes if self.loss == "logistic" else None

    def architecture(self, data: Data) -> Architecture:
        """The network that this data gets."""
        rows, inputs = data.X.shape
        outputs = data.y.size // rows if self.loss == "squared" or self.classes == 2 else self.classes
        hidden = (self.default_width(inputs, outputs),) if self.hidden is None else self.hidden
        return Architecture(inputs, hidden, outputs, self.span, self.inhibition, self.activation)

    def check(self, data: Data) -> None:
        architecture = self.architecture(data)
        layers = "-".join(map(str, architecture.sizes))
        check_budget(self.budget, architecture.max_links, of=f"possible links in a {layers} network")
        if self.n_classes:
            check_labels(data, self.classes)

    def row_losses(self, model: Network, data: Data) -> Array:
        return self.output_losses(model(data.X).reshape(len(data.X), -1), data.y)

    def output_losses(self, outputs: Array, y: Array) -> Array:
        """(rows,) from (rows, outputs): the squared error, as a mean over outputs, or the cross-entropy."""
        losses = row_losses(outputs.T, self._targets(y).T, self.loss == "logistic")
        return losses / (2 if self.n_classes else outputs.shape[1])

    def _targets(self, y: Array) -> Array:
        return signs(y, self.classes) if self.n_classes else y.reshape(len(y), -1)

    def _standardised(self, data: Data) -> tuple[Data, Unscaler]:
        """Scaled rows with (rows, outputs) targets, and the way back. Rows of weight 0 become 0."""
        counted = data.weight[:, None] > 0
        X, targets = jnp.where(counted, data.X, 0), jnp.where(counted, self._targets(data.y), 0)
        inputs = Scaling.learn(X, data.weight)
        outputs = None if self.n_classes else Scaling.learn(targets, data.weight)
        targets = targets if outputs is None else outputs.apply(targets)
        # Weights count as repeats. But if they are shares, they must not make the rows seem few.
        weight = data.weight * jnp.maximum(counted.sum() / data.weight.sum(), 1)
        scaled = Data(jnp.where(counted, inputs.apply(X), 0), jnp.where(counted, targets, 0), weight)
        return scaled, Unscaler(
            inputs, outputs, self.architecture(data), targets.shape[1:] == (1,) and data.y.ndim == 1
        )

    def _first_status(self, data: Data, most: Any) -> Array:
        status = jnp.where(budget_fits(self.budget, most), Status.RUNNING, Status.BAD_BUDGET)
        if self.n_classes:
            status = jnp.where(labels_fit(data, self.classes), status, Status.BAD_DATA)
        return status.astype(jnp.int32)
