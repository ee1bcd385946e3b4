"""The one training loop: it steps a run, or all runs of a `vmap`, until it has finished."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
from jax import Array

from jaxsparse.core import xla
from jaxsparse.core.arrays import exact_arithmetic, traced_once, while_loop, with_row, xp, zeros_like_result
from jaxsparse.core.batching import any_run
from jaxsparse.core.data import Data
from jaxsparse.core.implicit import constant
from jaxsparse.core.pytree import pytree, select
from jaxsparse.core.status import Status
from jaxsparse.solvers.base import Solver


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


class Task(NamedTuple):
    """What stays the same from step to step. `sound` says whether the data was finite and had weight."""

    solver: Solver
    problem: Any
    key: Any
    sound: Array


class Carry(NamedTuple):
    """One `clock` serves all runs of a `vmap`, so that the history is written in place."""

    state: Any
    iterations: Array
    history: Any
    clock: Array


@traced_once
def step(task: Task, clock: Array, state: Any) -> tuple[Any, Any]:
    """The next state and a record; a finished run keeps its state."""
    key: Any = None if task.key is None else jax.random.fold_in(task.key, clock + 1)
    with exact_arithmetic():
        stepped, record = task.solver.step(task.problem, state, key)
    return select(state.status == Status.RUNNING, stepped, state), record


def start(solver: Solver, data: Data, key: Array, recorded: bool = True) -> tuple[Task, Carry]:
    with exact_arithmetic():
        problem, state = solver.init(data, key)
    task = Task(solver, problem, key, solver.is_sound(data))
    return task, begin(task, state, recorded)


def begin(task: Task, state: Any, recorded: bool) -> Carry:
    """A run that is not `recorded` has no history."""
    zero, rows = xp.int32(0), task.solver.max_iterations
    record = zeros_like_result(step, task, zero, state)[1] if recorded else ()
    history = jax.tree.map(lambda leaf: xp.zeros((rows, *leaf.shape), leaf.dtype), record)
    return Carry(state, zero, history, zero)


def advance(task: Task, carry: Carry, until: Any) -> Carry:
    """Step until every run has finished, or the clock reaches `until`."""
    if task.solver.differentiable:
        task, carry = constant((task, carry))
    result: Carry = (_loop_batch_last if task.solver.batch_last else _plain_loop)(task, carry, until)
    return result


def finish(task: Task, carry: Carry) -> Run:
    with exact_arithmetic():
        model, state, status = task.solver.finish(task.problem, carry.state)
    finite = xp.stack([xp.isfinite(leaf).all() for leaf in jax.tree.leaves(model)]).all()
    status = xp.where(Status.usable(status) & ~finite, Status.DIVERGED, status)
    status = xp.where(task.sound, status, Status.BAD_DATA).astype(xp.int32)

    def held(rows: Array) -> Array:
        written = xp.arange(len(rows)).reshape(-1, *[1] * (rows.ndim - 1)) < carry.iterations
        return xp.where(written, rows, rows[xp.maximum(carry.iterations - 1, 0)])

    return Run(model, state, jax.tree.map(held, carry.history), status, carry.iterations)


def _loop(stepper: Callable[..., tuple[Any, Any]], task: Task, carry: Carry, until: Any) -> Carry:
    def unfinished(carry: Carry) -> Array:
        return xp.logical_and(carry.clock < until, any_run(carry.state.status == Status.RUNNING))

    def iterate(carry: Carry) -> Carry:
        state, record = stepper(task, carry.clock, carry.state)
        record = record if jax.tree.leaves(carry.history) else carry.history
        history = jax.tree.map(lambda rows, row: with_row(rows, carry.clock, row), carry.history, record)
        return Carry(
            state, carry.iterations + (carry.state.status == Status.RUNNING), history, carry.clock + 1
        )

    return while_loop(unfinished, iterate, carry)


_plain_loop = functools.partial(_loop, step)
_loop_batch_last = jax.custom_batching.custom_vmap(_plain_loop)


@_loop_batch_last.def_vmap
def _carry_batch_last(
    size: int, batched: list[Any], task: Task, carry: Carry, until: Any
) -> tuple[Carry, Carry]:
    """With the runs on the last axis of all that the loop holds, a `batch_last` step needs no transposes."""
    axes = jax.tree.map(lambda has_runs: -1 if has_runs else None, batched[0])
    task = jax.tree.map(
        lambda leaf, has_runs: xp.moveaxis(leaf, 0, -1) if has_runs else leaf, task, batched[0]
    )
    start = Carry._make((*xla.to_last_axis(carry[:3], batched[1][:3], size), carry.clock))
    end = _loop(jax.vmap(step, (axes, None, -1), -1), task, start, until)
    arrays, flags = xla.from_last_axis(end[:3])
    return Carry._make((*arrays, end.clock)), Carry._make((*flags, False))
