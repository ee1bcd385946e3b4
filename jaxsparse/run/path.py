"""The one way down a list of budgets: each fit goes on from the one before."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from jax import Array
from scipy import sparse

from jaxsparse.core.arrays import exact_arithmetic, stacked, xp, zeros_like_result
from jaxsparse.core.budget import bucket
from jaxsparse.core.data import Data
from jaxsparse.core.programs import Program, Tier, as_numpy
from jaxsparse.core.pytree import pytree, select
from jaxsparse.core.status import Status
from jaxsparse.run import loop
from jaxsparse.run.fit import advance_in_blocks, start, train
from jaxsparse.run.loop import Carry, Run, Task
from jaxsparse.run.progress import Progress, part_of
from jaxsparse.solvers.base import Result, Solver

# Paths of small models are all this long, so that they share a compilation.
_SHARED_LENGTH, _MOST_SMALL_INPUTS = 32, 512
# A larger path would keep the host from reporting progress, and from acting on Ctrl-C, for seconds.
_MOST_BYTES_AT_ONCE = 2**24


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
        length = bucket(len(budgets), _SHARED_LENGTH if data.X.shape[1] <= _MOST_SMALL_INPUTS else 1)
        return cls(solver, np.resize(np.array(budgets, np.int32), length), np.int32(len(budgets)))

    @property
    def max_iterations(self) -> int:
        return len(self.budgets)

    def read(self, data: Sequence[Any]) -> Data:
        return self.solver.read(data)

    def row_losses(self, model: Any, data: Data) -> Array:
        return self.solver.row_losses(model, data)

    def init(self, data: Sequence[Any], key: Array) -> tuple[Task, PathState]:
        place = xp.int32(0)
        task, carry = loop.start(
            _at_budget(self.solver, self.budgets[0]), self.read(data), key, recorded=False
        )
        blank = zeros_like_result(_finished.function, task, carry)
        return task, PathState(carry.state, blank, place, xp.int32(Status.RUNNING))

    def step(self, problem: Task, state: PathState, key: Array) -> tuple[PathState, Run]:
        task = problem._replace(solver=_at_budget(problem.solver, self.budgets[state.place]))
        carry = loop.advance(
            task, _resumed.function(task, state.inner, state.place), task.solver.max_iterations
        )
        inner, run = carry.state, _finished.function(task, carry)
        status = xp.where(state.place + 1 < self.count, xp.int32(Status.RUNNING), run.status)
        return PathState(inner, run, state.place + 1, status), run

    def finish(self, problem: Task, state: PathState) -> Result:
        return Result(state.run.model, None, state.status)


def _at_budget(solver: Solver, budget: Any) -> Solver:
    """`dataclasses.replace` would size the arrays anew for this budget."""
    changed = copy.copy(solver)
    object.__setattr__(changed, "budget", budget)
    return changed


@Program
def _resumed(task: Task, state: Any, place: Any) -> Carry:
    with exact_arithmetic():
        state = select(place > 0, task.solver.resume(task.problem, state), state)
    return loop.begin(task, state, recorded=False)


@Program
def _finished(task: Task, carry: Carry) -> Run:
    run, budget = loop.finish(task, carry), task.solver.budget  # type: ignore[attr-defined]
    missed = Status.usable(run.status) & (run.model.connections != budget)
    return replace(run, state=None, status=xp.where(missed, xp.int32(Status.BAD_BUDGET), run.status))


@Program
def _whole_path(path: BudgetPath, data: Any, key: Array) -> Run:
    runs: Run = train.function(path, data, key).history
    return runs


def _step_by_step(task: Task, carry: Carry, budgets: Sequence[int], progress: Progress | None) -> Run:
    """`BudgetPath`, driven from the host."""
    runs, shares = [], np.linspace(0, 1, len(budgets) + 1)
    for place, budget in enumerate(budgets):
        if place:
            task = task._replace(solver=_at_budget(task.solver, np.int32(budget)))
            carry = _resumed(task, carry.state, place)
        carry = advance_in_blocks(task, carry, part_of(progress, *shares[place : place + 2]))
        runs.append(as_numpy(_finished(task, carry)))
    return stacked(runs)


def follow(
    solver: Solver,
    data: Any,
    key: Array,
    budgets: Sequence[int],
    stop: int | None = None,
    progress: Progress | None = None,
    repeated: bool = False,
) -> Run:
    """The runs at the falling `budgets`, as far as the budget `stop`, stacked on the host.

    The stack may be longer than the path; its last run then repeats. Bad data gives a status, not an error.
    `repeated` says that several fits like it will follow, as they do for the folds of a path.
    """
    reached = list(budgets if stop is None else budgets[: list(budgets).index(stop) + 1])
    solver, tier = _at_budget(solver, np.int32(budgets[0])), solver.first_tier(data)

    def uncompiled() -> Run:
        exact = replace(solver, capacity=max(budgets[0], 1))  # type: ignore[type-var]
        return _step_by_step(*start(exact, _unpadded(data), key, recorded=False), reached, progress)

    if tier in (Tier.NUMPY, Tier.QUICK) and solver.working_bytes(data) + data.X.nbytes <= _MOST_BYTES_AT_ONCE:
        # One program serves one budget, a list of them and every fold.
        tier = Tier.OPTIMISED if repeated or (tier is Tier.QUICK and len(budgets) > 1) else tier
        path = BudgetPath.of(solver, reached, data)
        runs = as_numpy(_whole_path.starting_at(tier, path, data, key, instead=uncompiled))
        if progress:
            progress(1, 1)
        return runs
    begun: Any = start.starting_at(tier, solver, data, key, instead=uncompiled, recorded=False)
    return begun if isinstance(begun, Run) else _step_by_step(begun[0], begun[1], reached, progress)


def _unpadded(data: Data) -> Data:
    rows = len(np.trim_zeros(data.weight, "b"))
    return (
        data if rows in (0, len(data.y)) or sparse.issparse(data.X) else Data(*(part[:rows] for part in data))
    )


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
