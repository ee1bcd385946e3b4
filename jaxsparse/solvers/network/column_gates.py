"""A ranking of a table's columns: gates on them are diluted while a small dense network trains."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax

from jaxsparse.core.arrays import exact_arithmetic
from jaxsparse.core.data import Data, draw_rows
from jaxsparse.core.programs import Program
from jaxsparse.optim import dilute, masks
from jaxsparse.solvers.network.base import NetworkSolver

_UNITS, _BATCH, _RATE, _DECAY = 32, 64, 0.01, 0.1


class _Parameters(NamedTuple):
    """`first` leads to the ReLU units and then straight to the outputs."""

    gates: Any
    first: Any
    bias: Any
    second: Any


@Program
def steps_open(solver: NetworkSolver, data: Data, labels: Any, budget: Any, steps: Any, key: Array) -> Array:
    """For each label, how long its gate stayed open as all but `budget` were shut, and then its last size.

    The inputs with one label share a gate. Only the solver's loss and its scaling of the rows are used.
    """
    rows, unscaler = solver.standardised(data)
    inputs, outputs, dtype = len(labels), unscaler.architecture.outputs, rows.X.dtype
    varies = jnp.zeros(inputs, bool).at[labels].max(jnp.abs(rows.X).max(0) > 0)
    keys, ends = jax.random.split(key, 3), jnp.cumsum(rows.weight)
    first = jax.random.normal(keys[0], (inputs, _UNITS), dtype) / jnp.sqrt(varies.sum(dtype=dtype) + 1)
    second = jax.random.normal(keys[1], (_UNITS, outputs), dtype) / float(np.sqrt(_UNITS))
    start = _Parameters(
        varies.astype(dtype),
        jnp.pad(first, ((0, 0), (0, outputs))),
        jnp.zeros(_UNITS + outputs, dtype),
        second,
    )

    def loss(parameters: _Parameters, batch: Array) -> Array:
        drive = (rows.X[batch] * parameters.gates[labels]) @ parameters.first + parameters.bias
        scores = jax.nn.relu(drive[:, :_UNITS]) @ parameters.second + drive[:, _UNITS:]
        return solver.row_loss.value(scores.T, rows.y[batch].T).sum(0).mean()

    is_gates = _Parameters(True, False, False, False)
    optimiser = dilute(optax.adamw(_RATE, weight_decay=_DECAY), budget, steps, where=is_gates)

    def update(step: Array, carry: tuple[_Parameters, Any, Array]) -> tuple[_Parameters, Any, Array]:
        parameters, state, count = carry
        slopes = jax.grad(loss)(parameters, draw_rows(ends, jax.random.fold_in(keys[2], step), _BATCH))
        moves, state = optimiser.update(slopes, state, parameters)
        return optax.apply_updates(parameters, moves), state, count + masks(state).gates

    with exact_arithmetic():
        end, _, count = lax.fori_loop(
            0, steps, update, (start, optimiser.init(start), jnp.zeros(inputs, dtype))
        )
    return jnp.where(varies, count + jnp.tanh(jnp.abs(end.gates)), -1)
