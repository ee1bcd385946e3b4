"""Running a network solver down a list of budgets, and scoring what it finds."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxsparse.core.compiling import quick_jit
from jaxsparse.core.data import Data
from jaxsparse.core.status import Status
from jaxsparse.models.compact import predict
from jaxsparse.models.network import Network
from jaxsparse.run.loop import Progress
from jaxsparse.solvers.network_solver import NetworkSolver

Tick = Callable[[float], None] | None
"""Called with the share of a job that is done."""


def _call(method: str, solver: NetworkSolver, *arguments: Any) -> Any:
    with jax.default_matmul_precision("highest"):
        return getattr(solver, method)(*arguments)


@quick_jit
def _advance(solver: NetworkSolver, problem: Any, state: Any, key: Array, until: int) -> Any:
    def step(state: Any) -> Any:
        return _call("step", solver, problem, state, jax.random.fold_in(key, state.round + 1))[0]

    return jax.lax.while_loop(
        lambda state: (state.status == Status.RUNNING) & (state.round < until), step, state
    )


_init, _resume, _finish = (quick_jit(functools.partial(_call, name)) for name in ("init", "resume", "finish"))
_output_losses = quick_jit(NetworkSolver.output_losses)


def descend(
    solver: NetworkSolver, data: Data, key: Array, budgets: Sequence[int], tick: Tick
) -> Iterator[Network]:
    """A NumPy network for each of the falling `budgets`, each pruned from the one before.

    The first is that of `js.fit`. The solver must have a `capacity`, so that one compilation serves them all.
    """
    problem, state = _init(dataclasses.replace(solver, budget=budgets[0]), data, key)
    rounds, first_share = solver.max_iterations, 1.0 if len(budgets) == 1 else 0.5
    for place, budget in enumerate(budgets):
        solver = dataclasses.replace(solver, budget=budget)
        state = _resume(solver, state) if place else state
        if tick and not place:
            for done in range(1, rounds):
                state = jax.block_until_ready(_advance(solver, problem, state, key, done))
                tick(first_share * done / rounds)
        state = _advance(solver, problem, state, key, rounds)
        model, _, code = _finish(solver, problem, state)
        model = jax.tree.map(lambda leaf: np.array(leaf, float if leaf.dtype.kind == "f" else None), model)
        finite = all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(model))
        status = Status(int(code)) if finite else Status.DIVERGED
        if not Status.usable(status):
            raise ValueError(f"training failed: {status.message}")
        if tick:
            tick(first_share + (1 - first_share) * place / max(len(budgets) - 1, 1))
        yield model


def ticking(progress: Progress | None) -> Tick:
    """The tick that reports a job to `progress`, in hundredths."""
    return (lambda share: progress(round(100 * share), 100)) if progress else None


def part_of(tick: Tick, place: int, parts: int) -> Tick:
    """The tick for one of several equal parts of a job."""
    return (lambda share: tick((place + share) / parts)) if tick else None


def on_columns(
    solver: NetworkSolver,
    data: Data,
    columns: np.ndarray,
    width: int,
    key: Array,
    budgets: Sequence[int],
    tick: Tick,
) -> Iterator[Network]:
    """`descend` on some columns, padded with zeros to `width`. The networks take the whole table."""
    rows, inputs = data.X.shape
    if width != inputs or not np.array_equal(columns, np.arange(inputs)):
        X: Any = np.zeros((rows, width), data.X.dtype)
        X[:, : len(columns)] = data.X[:, columns]
        data = data._replace(X=X)
    return (network.placed(columns, inputs) for network in descend(solver, data, key, budgets, tick))


def row_scores(solver: NetworkSolver, network: Network, data: Data) -> dict[str, np.ndarray]:
    """Each row's `loss`, and for classes whether it is an `error`."""
    outputs = predict(network, np.asarray(data.X)).reshape(len(data.X), -1)
    found = {"loss": np.asarray(_output_losses(solver, outputs, data.y))}
    if solver.n_classes:
        found["error"] = (outputs[:, 0] > 0 if solver.classes == 2 else outputs.argmax(1)) != data.y
    return found
