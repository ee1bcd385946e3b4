"""`js.fit`: one run of the loop, in one piece or in blocks that report progress."""

from collections.abc import Sequence
from typing import Any

import jax
from jax import Array

from jaxsparse.core import xla
from jaxsparse.core.data import Data
from jaxsparse.core.keys import key_from
from jaxsparse.run import loop
from jaxsparse.run.loop import Run
from jaxsparse.run.progress import Progress
from jaxsparse.solvers.base import Solver

_PROGRESS_BLOCKS = 50

_start, _advance, _finish = xla.jit(loop.start), xla.jit(loop.advance), xla.jit(loop.finish)


@xla.jit
def train(solver: Solver, data: Data, key: Array) -> Run:
    """`fit` without its checks and defaults."""
    task, carry = loop.start(solver, data, key)
    return loop.finish(task, loop.advance(task, carry, solver.max_iterations))


def train_with_progress(solver: Solver, data: Data, key: Array, progress: Progress | None) -> Run:
    """`train`, driven from the host where there is progress to report."""
    if progress is None:
        return train(solver, data, key)
    (task, carry), total = _start(solver, data, key), solver.max_iterations
    block = -(-total // _PROGRESS_BLOCKS)
    for done in range(0, total, block):
        jax.block_until_ready(carry)
        progress(done, total)
        carry = _advance(task, carry, min(done + block, total))
    run: Run = jax.block_until_ready(_finish(task, carry))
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
    rows = solver.read(data)
    solver.check(rows)
    return train_with_progress(solver, rows, key_from(0) if key is None else key, progress)
