"""The one training loop."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsparse.core.batching import any_run
from jaxsparse.core.compiling import quick_jit
from jaxsparse.core.data import Data, as_data, is_sound
from jaxsparse.core.pytree import pytree, select
from jaxsparse.core.status import Status
from jaxsparse.solvers.base import Solver

Progress = Callable[[int, int], None]
"""Called on the host with the work done and the work in all."""

_PROGRESS_BLOCKS = 50


@pytree
class Run:
    """A finished fit.

    Attributes:
        model: call it on raw inputs; it has `mask` and `connections`.
        state: the solver's final state.
        history: a pytree of arrays with a row for each iteration. Rows past `iterations` repeat the last one.
        status: a `Status` code.
        iterations: the steps taken.
    """

    model: Any
    state: Any
    history: Any
    status: Array
    iterations: Array


class _Carry(NamedTuple):
    state: Any
    history: Any
    iterations: Array
    # One clock serves all runs of a vmap, so the history is written in place.
    clock: Array


def _start(solver: Solver, data: Data, key: Array) -> tuple[Any, _Carry]:
    with jax.default_matmul_precision("highest"):
        problem, state = solver.init(data, key)
        _, record = _step.eval_shape(solver, problem, state, key)
    history = jax.tree.map(lambda leaf: jnp.zeros((solver.max_iterations, *leaf.shape), leaf.dtype), record)
    return problem, _Carry(state, history, jnp.int32(0), jnp.int32(0))


@jax.jit
def _step(solver: Solver, problem: Any, state: Any, key: Array) -> tuple[Any, Any]:
    # Jitted so that finding the history's shape and running the loop share one trace.
    return solver.step(problem, state, key)


def _advance(solver: Solver, problem: Any, carry: _Carry, key: Array, until: Any) -> _Carry:
    def unfinished(carry: _Carry) -> Array:
        return jnp.logical_and(carry.clock < until, any_run(carry.state.status == Status.RUNNING))

    def iterate(carry: _Carry) -> _Carry:
        running = carry.state.status == Status.RUNNING
        state, record = _step(solver, problem, carry.state, jax.random.fold_in(key, carry.clock + 1))
        history = jax.tree.map(
            lambda rows, row: lax.dynamic_update_index_in_dim(rows, row, carry.clock, 0),
            carry.history,
            record,
        )
        return _Carry(
            select(running, state, carry.state), history, carry.iterations + running, carry.clock + 1
        )

    with jax.default_matmul_precision("highest"):
        return lax.while_loop(unfinished, iterate, carry)


def _finish(solver: Solver, data: Data, problem: Any, carry: _Carry) -> Run:
    with jax.default_matmul_precision("highest"):
        model, state, status = solver.finish(problem, carry.state)
    finite = jnp.stack([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(model)]).all()
    status = jnp.where(Status.usable(status) & ~finite, Status.DIVERGED, status)
    status = jnp.where(is_sound(data), status, Status.BAD_DATA).astype(jnp.int32)
    rows = jnp.minimum(jnp.arange(solver.max_iterations), jnp.maximum(carry.iterations - 1, 0))
    return Run(model, state, jax.tree.map(lambda leaf: leaf[rows], carry.history), status, carry.iterations)


@quick_jit
def train(solver: Solver, data: Data, key: Array) -> Run:
    """`fit` without its checks and defaults."""
    problem, carry = _start(solver, data, key)
    return _finish(solver, data, problem, _advance(solver, problem, carry, key, solver.max_iterations))


_start_alone, _advance_alone, _finish_alone = quick_jit(_start), quick_jit(_advance), quick_jit(_finish)


def _train_in_blocks(solver: Solver, data: Data, key: Array, progress: Progress) -> Run:
    total = solver.max_iterations
    block = -(-total // _PROGRESS_BLOCKS)
    progress(0, total)
    problem, carry = _start_alone(solver, data, key)
    for done in range(0, total, block):
        until = min(done + block, total)
        carry = jax.block_until_ready(_advance_alone(solver, problem, carry, key, until))
        progress(until, total)
    return _finish_alone(solver, data, problem, carry)


def fit(
    solver: Solver, data: Sequence[Any], key: Array | None = None, *, progress: Progress | None = None
) -> Run:
    """Train one model. This is a pure function: it works under `jax.jit` and `jax.vmap`.

    Args:
        solver: the algorithm and its settings.
        data: `(X, y)`, or `(X, y, weight)` with a weight for each row.
        key: the source of all randomness; `jax.random.key(0)` by default.
        progress: called between blocks of iterations with (done, total). Not under `jit` or `vmap`.

    Raises:
        ValueError: for bad data or a bad budget. Where these are traced, the run's status says so instead.
    """
    rows = as_data(data)
    solver = solver.sized(rows)
    solver.check(rows)
    key = jax.random.key(0) if key is None else key
    if progress is not None:
        return _train_in_blocks(solver, rows, key, progress)
    return train(solver, rows, key)
