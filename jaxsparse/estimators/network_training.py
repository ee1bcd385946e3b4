"""Running a network solver down a list of budgets, and scoring what it finds."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from jax import Array

from jaxsparse.core.data import Data
from jaxsparse.core.status import Status
from jaxsparse.core.xla import quick_jit
from jaxsparse.estimators.preparation import on_host
from jaxsparse.models.compact import predict
from jaxsparse.models.network import Network
from jaxsparse.run.fit import Progress, Training
from jaxsparse.solvers.network.base import NetworkSolver

Tick = Callable[[float], None] | None
"""Called with the share of a job that is done."""


_output_losses = quick_jit(NetworkSolver.output_losses)


@quick_jit
def _resumed(solver: NetworkSolver, state: Any) -> Any:
    return solver.resume(state)


def descend(
    solver: NetworkSolver, data: Data, key: Array, budgets: Sequence[int], tick: Tick
) -> Iterator[Network]:
    """A NumPy network for each of the falling `budgets`, each pruned from the one before.

    The first is that of `js.fit`. The solver must have a `capacity`, so that one compilation serves them all.
    """
    training = Training(dataclasses.replace(solver, budget=budgets[0]), data, key)
    first, rest = (part_of(tick, 0, 2), part_of(tick, 1, 2)) if len(budgets) > 1 else (tick, None)
    run = training.run((lambda done, total: first(done / total)) if first else None)
    for place, budget in enumerate(budgets):
        solver = dataclasses.replace(solver, budget=budget)
        # A long way down takes more rounds than one run has.
        while place:
            training.restart(solver, _resumed(solver, training.carry.state))
            run = training.run()
            if int(run.model.connections) <= budget or not Status.usable(int(run.status)):
                break
        if not Status.usable(int(run.status)):
            raise ValueError(f"training failed: {Status(int(run.status)).message}")
        if rest:
            rest((place + 1) / len(budgets))
        yield on_host(run.model)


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
    outputs: Any = predict(network, np.asarray(data.X)).reshape(len(data.X), -1)
    found = {"loss": np.asarray(_output_losses(solver, outputs, data.y))}
    if solver.n_classes:
        found["error"] = (outputs[:, 0] > 0 if solver.classes == 2 else outputs.argmax(1)) != data.y
    return found
