"""`js.fit`: one run of the loop, in one piece or in blocks that report progress."""

import contextlib
import time
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxsparse.core.arrays import on_numpy
from jaxsparse.core.data import Data
from jaxsparse.core.keys import key_from
from jaxsparse.core.programs import Program, Tier, outside_programs
from jaxsparse.core.status import Status
from jaxsparse.core.threads import stop_if_abandoned
from jaxsparse.run import loop
from jaxsparse.run.loop import Carry, Run, Task
from jaxsparse.run.progress import Progress
from jaxsparse.solvers.base import Solver

# The host gets control back about this often, to report progress and to act on Ctrl-C.
_BLOCK_SECONDS = 0.2

_advance, _finish = Program(loop.advance), Program(loop.finish)


@Program
def start(solver: Solver, data: Data, key: Array, *, recorded: bool) -> tuple[Task, Carry]:
    return loop.start(solver, data, key, recorded)


@Program
def train(solver: Solver, data: Data, key: Array) -> Run:
    """`fit` without its checks and defaults."""
    task, carry = loop.start(solver, data, key)
    return loop.finish(task, loop.advance(task, carry, solver.max_iterations))


def advance_in_blocks(task: Task, carry: Carry, progress: Progress | None) -> Carry:
    """`loop.advance` to the end, driven from the host."""
    report = outside_programs()(progress or (lambda done, total: None))
    done, block, total = 0, 1, task.solver.max_iterations
    while done < total and np.asarray(carry.state.status) == Status.RUNNING:
        stop_if_abandoned()
        report(done, total)
        began, done = time.perf_counter(), min(done + block, total)
        carry = _advance(task, carry, np.int32(done))
        np.asarray(carry.clock)
        block = max(int(block * min(_BLOCK_SECONDS / (time.perf_counter() - began + 1e-6), 4)), 1)
    report(total, total)
    return carry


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
    rows = solver.read(data)
    solver.check(rows)
    key, tier = key_from(0) if key is None else key, solver.first_tier(rows)
    if progress is None:
        run = train.starting_at(tier, solver, rows, key)
    else:
        with on_numpy() if tier is Tier.ONLY_NUMPY else contextlib.nullcontext():
            task, carry = start(solver, rows, key, recorded=True)
            run = _finish(task, advance_in_blocks(task, carry, progress))
    # NumPy may have stood in for the compiled code.
    return jax.device_put(run) if isinstance(run.status, np.ndarray | np.generic) else run
