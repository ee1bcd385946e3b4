"""The one way down a list of budgets: each fit goes on from the one before."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsparse.core.budget import bucket
from jaxsparse.core.data import Data
from jaxsparse.core.pytree import pytree, select
from jaxsparse.core.status import Status
from jaxsparse.run import loop
from jaxsparse.run.fit import train, train_with_progress
from jaxsparse.run.loop import Run, Task
from jaxsparse.run.progress import Progress
from jaxsparse.solvers.base import Result, Solver

# Paths of small models are all this long, so that they share a compilation.
_SHARED_LENGTH, _SMALL_BYTES = 32, 2**24


class PathState(NamedTuple):
    """The inner solver's state, and its run at the last budget reached. `place` counts those budgets."""

    inner: Any
    run: Run
    place: Array
    status: Array


@pytree
class BudgetPath(Solver):
    """A solver whose step is a whole fit of another, at the next of the first `count` falling `budgets`.

    The first is `js.fit` at that budget; the others start from `Solver.resume`. The history holds a `Run`
    for each budget, without its state and its own history.
    """

    solver: Solver
    budgets: Any
    count: Any

    @classmethod
    def of(cls, solver: Solver, budgets: Sequence[int], data: Any) -> BudgetPath:
        """`solver` must have the capacity for the first budget."""
        length = bucket(len(budgets), _SHARED_LENGTH if solver.working_bytes(data) < _SMALL_BYTES else 1)
        return cls(solver, np.resize(np.array(budgets, np.int32), length), np.int32(len(budgets)))

    @property
    def max_iterations(self) -> int:
        return len(self.budgets)

    def read(self, data: Sequence[Any]) -> Data:
        return self.solver.read(data)

    def check(self, data: Data) -> None:
        self.solver.check(data)

    def row_losses(self, model: Any, data: Data) -> Array:
        return self.solver.row_losses(model, data)

    def working_bytes(self, data: Data) -> int:
        return self.solver.working_bytes(data)

    def init(self, data: Sequence[Any], key: Array) -> tuple[Task, PathState]:
        place = jnp.int32(0)
        task, carry = loop.start(_at_budget(self.solver, self.budgets[0]), self.read(data), key)
        _, run = _fit_at.eval_shape(task, carry.state, self.budgets, place)
        blank = jax.tree.map(lambda leaf: jnp.zeros(leaf.shape, leaf.dtype), run)
        return task, PathState(carry.state, blank, place, jnp.int32(Status.RUNNING))

    def step(self, problem: Task, state: PathState, key: Array) -> tuple[PathState, Run]:
        inner, run = _fit_at(problem, state.inner, self.budgets, state.place)
        status = jnp.where(state.place + 1 < self.count, jnp.int32(Status.RUNNING), run.status)
        return PathState(inner, run, state.place + 1, status), run

    def finish(self, problem: Task, state: PathState) -> Result:
        return Result(state.run.model, None, state.status)


def _at_budget(solver: Solver, budget: Any) -> Solver:
    """`dataclasses.replace` would size the arrays anew for this budget."""
    changed = copy.copy(solver)
    object.__setattr__(changed, "budget", budget)
    return changed


@jax.jit
def _fit_at(task: Task, state: Any, budgets: Array, place: Array) -> tuple[Any, Run]:
    task = task._replace(solver=_at_budget(task.solver, budgets[place]))
    with jax.default_matmul_precision("highest"):
        state = select(place > 0, task.solver.resume(task.problem, state), state)
    carry = loop.advance(task, loop.begin(task, state), task.solver.max_iterations)
    run = _bare(loop.finish(task, carry))
    missed = Status.usable(run.status) & (run.model.connections != budgets[place])
    return carry.state, replace(run, status=jnp.where(missed, jnp.int32(Status.BAD_BUDGET), run.status))


def _bare(run: Run) -> Run:
    return replace(run, state=None, history=())


def follow(
    solver: Solver,
    data: Any,
    key: Array,
    budgets: Sequence[int],
    stop: int | None = None,
    progress: Progress | None = None,
) -> Run:
    """The runs at the falling `budgets`, as far as the budget `stop`, stacked on the host.

    The stack may be longer than the path; its last run then repeats. Bad data gives a status, not an error.
    """
    if len(budgets) == 1:
        run = _bare(train_with_progress(_at_budget(solver, budgets[0]), data, key, progress))
        return jax.tree.map(lambda leaf: np.asarray(leaf)[None], run)  # type: ignore[no-any-return]
    path = BudgetPath.of(solver, budgets, data)
    if stop is not None:
        path = replace(path, count=np.int32(list(budgets).index(stop) + 1))
    # In one piece, so that the final fit reuses the folds' compiled code.
    runs: Run = jax.device_get(train(path, data, key).history)
    if progress:
        progress(1, 1)
    return runs


def falling_paths(budgets: Sequence[int], reach: float, floor: int = 0) -> list[list[int]]:
    """The budgets in falling paths. One that starts above `floor` ends before 1 / `reach` of its start.

    >>> falling_paths([1, 2, 10, 20, 30, 64], reach=2, floor=16)
    [[64], [30, 20], [10, 2, 1]]
    """
    paths: list[list[int]] = []
    for budget in sorted(budgets, reverse=True):
        if not paths or (paths[-1][0] > floor and reach * budget <= paths[-1][0]):
            paths.append([])
        paths[-1].append(budget)
    return paths
