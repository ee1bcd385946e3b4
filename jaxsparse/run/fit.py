"""The one training loop."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array

from jaxsparse.core.data import Data, as_data, is_sound
from jaxsparse.core.pytree import pytree, select
from jaxsparse.core.status import Status
from jaxsparse.core.xla import quick_jit
from jaxsparse.run.iteration import Carry, Task, advance, begin
from jaxsparse.solvers.base import Solver

T = TypeVar("T")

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


def _start(solver: Solver, data: Data, key: Array) -> tuple[Task, Carry]:
    with jax.default_matmul_precision("highest"):
        problem, state = solver.init(data, key)
        task = Task(solver, problem, key)
        return task, begin(task, state)


def _advance(task: Task, carry: Carry, until: Any) -> Carry:
    with jax.default_matmul_precision("highest"):
        return advance(task, carry, until)


def _finish(task: Task, carry: Carry, data: Data) -> Run:
    solver, problem, _ = task
    with jax.default_matmul_precision("highest"):
        model, state, status = solver.finish(problem, carry.state)
    finite = jnp.stack([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(model)]).all()
    status = jnp.where(Status.usable(status) & ~finite, Status.DIVERGED, status)
    status = jnp.where(is_sound(data), status, Status.BAD_DATA).astype(jnp.int32)

    def held(rows: Array) -> Array:
        written = jnp.arange(len(rows)).reshape(-1, *[1] * (rows.ndim - 1)) < carry.iterations
        return jnp.where(written, rows, rows[jnp.maximum(carry.iterations - 1, 0)])

    return Run(model, state, jax.tree.map(held, carry.history), status, carry.iterations)


@quick_jit
def train(solver: Solver, data: Data, key: Array) -> Run:
    """`fit` without its checks and defaults."""
    task, carry = _start(solver, data, key)
    return _finish(task, _advance(task, carry, solver.max_iterations), data)


def down_budgets(solver: Any, data: Data, budgets: Array, count: Any, keep: Callable[[Run], T]) -> T:
    """`keep(run)`, stacked, for the first `count` of the falling `budgets`. Each goes on from the one before.

    The solver needs `resume(problem, state)`, and a capacity that holds the first budget.
    """
    task, start = _start(replace(solver, budget=budgets[0]), data, jax.random.key(0))

    def at(place: Any, state: Any) -> tuple[Any, T]:
        own: Any = replace(solver, budget=budgets[place])
        state = select(place > 0, own.resume(task.problem, state), state)
        carry = _advance(task._replace(solver=own), start._replace(state=state), solver.max_iterations)
        return carry.state, keep(_finish(task._replace(solver=own), carry, data))

    def add(place: Array, carry: tuple[Any, T]) -> tuple[Any, T]:
        state, kept = at(place, carry[0])
        return state, jax.tree.map(lambda rows, row: rows.at[place].set(row), carry[1], kept)

    at = jax.jit(at)
    _, kept = at.eval_shape(jnp.int32(0), start.state)
    blank = jax.tree.map(lambda leaf: jnp.zeros((len(budgets), *leaf.shape), leaf.dtype), kept)
    result: T = jax.lax.fori_loop(jnp.int32(0), jnp.int32(count), add, (start.state, blank))[1]
    return result


_start_alone, _advance_alone, _finish_alone = quick_jit(_start), quick_jit(_advance), quick_jit(_finish)


class Training:
    """The loop in pieces, driven from the host: to report progress, or to go on with other settings."""

    def __init__(self, solver: Solver, data: Data, key: Array) -> None:
        self.data = data
        self.task, self.carry = _start_alone(solver, data, key)

    def restart(self, solver: Solver, state: Any) -> None:
        """Go on from `state` with a solver of the same static settings. The history starts anew."""
        self.task = self.task._replace(solver=solver)
        self.carry = self.carry._replace(state=state, iterations=jnp.int32(0), clock=jnp.int32(0))

    def run(self, progress: Progress | None = None) -> Run:
        """Step to the end."""
        total = self.task.solver.max_iterations
        block = -(-total // _PROGRESS_BLOCKS) if progress else total
        for done in range(0, total, block):
            if progress:
                jax.block_until_ready(self.carry)
                progress(done, total)
            self.carry = _advance_alone(self.task, self.carry, min(done + block, total))
        run: Run = jax.block_until_ready(_finish_alone(self.task, self.carry, self.data))
        if progress:
            progress(total, total)
        return run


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
        return Training(solver, rows, key).run(progress)
    return train(solver, rows, key)
