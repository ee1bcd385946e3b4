"""Networks too large for Levenberg-Marquardt: minibatch descent under `optim.dilute`."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax

from jaxsparse.core.batching import when
from jaxsparse.core.budget import bucket
from jaxsparse.core.data import Data, as_data, draw_rows
from jaxsparse.core.outliers import gross_residuals, is_central
from jaxsparse.core.pytree import is_traced, pytree, static
from jaxsparse.core.scaling import Scaling
from jaxsparse.core.status import Status
from jaxsparse.models.architecture import Activation, Architecture
from jaxsparse.models.network import Network, propagate
from jaxsparse.optim import dilute, masks
from jaxsparse.solvers.base import Result
from jaxsparse.solvers.network.base import NetworkSolver, Record, Unscaler
from jaxsparse.solvers.network.rewiring import grow, mend, pad

_SUSPECTING, _DILUTING, _POLISHING = 2, 16, 4  # rounds
_RESUMED_SHARE, _WIDEST = 0.2, 4096


class Problem(NamedTuple):
    """`ends` is the running share of the row weights, by which batches are drawn."""

    rows: Data
    ends: Array
    varying: Array
    unscaler: Unscaler


class MinibatchState(NamedTuple):
    """`network` is of standardised data. `steps` is the number of batches in a round."""

    network: Network
    diluting: Any
    polishing: Any
    steps: Array
    round: Array
    status: Array


@pytree
class MinibatchDilution(NetworkSolver):
    """Train a dense network with AdamW while its gates anneal to `budget` links, and then polish it.

    It takes the settings of `Development` that describe the network. A step costs what a dense one does.

    Args:
        steps: the number of batches in all.
        rate: the learning rate. It falls to 0 while polishing.
        decay: AdamW's weight decay.
        batch: the rows in a batch, drawn by weight.
        capacity: the largest budget that the compiled code serves; by default this one alone.
        trim: as for `Development`. Each round then passes all rows through the network.
    """

    inhibition: bool = static(default=False)
    activation: Activation = static(default="relu")
    steps: Any = 3000
    rate: Any = 0.01
    decay: Any = 0.1
    batch: int = static(default=64)
    capacity: int | None = static(default=None)
    max_budget: int = static(init=False)

    revision = 2
    shares_capacity = True

    def __post_init__(self) -> None:
        super().__post_init__()
        known = 0 if is_traced(self.budget) else int(np.max(self.budget))
        object.__setattr__(self, "max_budget", self.capacity or known)

    @property
    def max_iterations(self) -> int:
        return _DILUTING + _POLISHING

    def default_width(self, inputs: int, outputs: int) -> int:
        return min(bucket(3 * self.max_budget // (inputs + outputs), smallest=64), _WIDEST)

    def working_bytes(self, data: Data) -> int:
        return (2 * data.X.size + 16 * self.architecture(data).max_links) * data.X.dtype.itemsize

    def init(self, data: Sequence[Any], key: Array) -> tuple[Problem, MinibatchState]:
        data = as_data(data)
        rows, unscaler = self.standardised(data)
        architecture, dtype = unscaler.architecture, rows.X.dtype
        problem = Problem(
            rows, jnp.cumsum(rows.weight) / rows.weight.sum(), jnp.abs(rows.X).max(0) > 0, unscaler
        )
        # Links to the next layer start at random, and span links at 0.
        adjacent = architecture.target_layer - architecture.source_layer[:, None] == 1
        bound = np.sqrt(3 / np.array(architecture.sizes))[architecture.source_layer, None].astype(dtype)
        weights = bound * adjacent * jax.random.uniform(key, architecture.shape, dtype, -1, 1)
        weights = weights.at[: architecture.inputs].multiply(problem.varying[:, None])
        bias, scaling = jnp.zeros(architecture.shape[1], dtype), Scaling.identity(architecture.inputs, dtype)
        network = Network(weights, bias, jnp.asarray(architecture.allowed), scaling, architecture)
        return problem, self._start(network, self.steps, self._first_status(data, architecture.max_links))

    def step(self, problem: Problem, state: MinibatchState, key: Array) -> tuple[MinibatchState, Record]:
        architecture, links = state.network.architecture, state.network.connections.astype(jnp.int32)

        if self.trim:
            rows = problem.rows
            _, outputs = propagate(architecture, state.network.weights, state.network.bias[:, None], rows.X.T)
            judged = (rows.weight > 0) & is_central(rows.X, state.network.used_inputs)
            gross = gross_residuals(outputs, rows.y.T, judged, suspected=state.round < _SUSPECTING)
            problem = problem._replace(ends=jnp.cumsum(rows.weight * ~gross))

        def descend(optimiser: Any, inner: Any, network: Network, mask: Any) -> tuple[Network, Any]:
            def update(i: Array, carry: tuple[Any, Any]) -> tuple[Any, Any]:
                parameters, inner = carry
                slopes = jax.grad(self._batch_loss)(
                    parameters, architecture, problem, jax.random.fold_in(key, i)
                )
                slopes = slopes if mask is None else jax.tree.map(jnp.multiply, slopes, mask)
                moves, inner = optimiser.update(slopes, inner, parameters)
                return optax.apply_updates(parameters, moves), inner

            (blocks, bias), inner = lax.fori_loop(0, state.steps, update, (_parameters(network), inner))
            return dataclasses.replace(network, weights=_joined(architecture, blocks), bias=bias), inner

        def thin(state: MinibatchState) -> MinibatchState:
            network, inner = descend(self._diluter(state.steps), state.diluting, state.network, None)
            network = dataclasses.replace(network, mask=_joined(architecture, masks(inner)[0]))
            return state._replace(network=network, diluting=inner)

        def repair(network: Network) -> Network:
            whole = mend(network, problem.varying)
            slopes, _ = jax.grad(self._batch_loss)(_parameters(whole), architecture, problem, key)
            return grow(
                whole, jnp.abs(_joined(architecture, slopes)), self._budget(architecture), problem.varying
            )

        def polish(state: MinibatchState) -> MinibatchState:
            network = when(state.round == _DILUTING, repair, state.network)
            mask = _blocks(architecture, network.mask), network.bias_mask
            network, inner = descend(self._polisher(state.steps), state.polishing, network, mask)
            return state._replace(network=network, polishing=inner)

        state = when(state.round >= _DILUTING, polish, when(state.round < _DILUTING, thin, state))
        loss = self._batch_loss(_parameters(state.network), architecture, problem, key)
        return state._replace(round=state.round + 1), Record(
            self._recorded(loss, architecture.outputs), links
        )

    def finish(self, problem: Problem, state: MinibatchState) -> Result:
        network = pad(state.network, self._budget(state.network.architecture), problem.varying)
        return Result(problem.unscaler.model(network), state, Status.ended(state.status))

    def resume(self, problem: Problem, state: MinibatchState) -> MinibatchState:
        """Dilute again from the present weights, in a fifth of the steps."""
        return self._start(state.network, _RESUMED_SHARE * self.steps, Status.reopened(state.status))

    def _start(self, network: Network, total: Any, status: Array) -> MinibatchState:
        steps = jnp.maximum(total // self.max_iterations, 1).astype(jnp.int32)
        diluting, polishing = (
            make(steps).init(_parameters(network)) for make in (self._diluter, self._polisher)
        )
        return MinibatchState(network, diluting, polishing, steps, jnp.int32(0), status)

    def _budget(self, architecture: Architecture) -> Array:
        return jnp.clip(self.budget, 0, architecture.max_links).astype(jnp.int32)

    def _diluter(self, steps: Array) -> Any:
        return dilute(
            optax.adamw(self.rate, weight_decay=self.decay), jnp.asarray(self.budget), _DILUTING * steps
        )

    def _polisher(self, steps: Array) -> Any:
        def rate(count: Array) -> Any:
            return self.rate * (1 - count / (_POLISHING * steps))

        return optax.adamw(rate, weight_decay=self.decay)

    def _batch_loss(self, parameters: Any, architecture: Architecture, problem: Problem, key: Array) -> Array:
        """The mean loss of a random batch."""
        (blocks, bias), rows = parameters, problem.rows
        batch = draw_rows(problem.ends, key, self.batch)
        _, outputs = propagate(architecture, _joined(architecture, blocks), bias[:, None], rows.X[batch].T)
        return self.row_loss.value(outputs, rows.y[batch].T).sum(0).mean()


def _extents(architecture: Architecture) -> list[tuple[slice, slice]]:
    """The rows and columns of the links out of each layer."""
    starts = np.cumsum((0, *architecture.sizes)).tolist()
    columns = [start - architecture.inputs for start in starts[1:]]
    return [
        (slice(starts[i], starts[i + 1]), slice(columns[i], columns[-1 if architecture.span else i + 1]))
        for i in range(len(architecture.sizes) - 1)
    ]


def _blocks(architecture: Architecture, table: Array) -> list[Array]:
    return [table[extent] for extent in _extents(architecture)]


def _joined(architecture: Architecture, blocks: list[Array]) -> Array:
    margins = [
        ((0, 0), (columns.start, architecture.shape[1] - columns.stop))
        for _, columns in _extents(architecture)
    ]
    return jnp.concatenate(list(map(jnp.pad, blocks, margins)))


def _parameters(network: Network) -> tuple[list[Array], Array]:
    return _blocks(network.architecture, network.weights), network.bias
