"""The validation curve of a linear model, from a path down the budgets in each fold."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from jaxsparse.core.budget import bucket
from jaxsparse.core.data import Data, as_data
from jaxsparse.core.status import Status
from jaxsparse.core.xla import quick_jit
from jaxsparse.estimators.preparation import Prepared, gram_equivalent_rows
from jaxsparse.run.devices import Devices
from jaxsparse.run.fit import Progress, down_budgets
from jaxsparse.run.scores import judged, scores_of, summarise
from jaxsparse.solvers.linear.annealed_dilution import AnnealedDilution

# A shortlist has 4 inputs for each slot, or up to 8 while it stays within so many cells.
_SHORTLIST_CELLS, _SHORTLISTS_AT_ONCE = 2**16, 5
_LONGEST_SCARCE_PATH = 16


def validation_curve(
    solver: AnnealedDilution,
    prepared: Prepared,
    budgets: Sequence[int],
    folds: np.ndarray,
    progress: Progress | None,
) -> pd.DataFrame:
    """The columns of `Sweep.summary` for rising `budgets`, the last of which is the solver's."""
    solver, data = replace(solver, capacity=solver.slots), as_data(prepared.data)
    replace(solver, budget=budgets[0]).check(data)
    where, (rows, inputs) = Devices(jax.local_devices()[:1]), data.X.shape
    tasks = list(itertools.product(_legs(budgets, scarce_rows=2 * rows < inputs), folds))
    size = solver.slots * int(np.clip(_SHORTLIST_CELLS // (rows * solver.slots), 4, 8))
    columns: list[Any] = [np.s_[:]] * len(tasks)
    if solver.groups is None and inputs > 2 * size:
        columns = _shortlists(solver, data, tasks, size, where)
        solver = replace(solver, keep=range(len(set(solver.keep))), allowed=None)

    def follow(index: int) -> Any:
        leg, fold = tasks[index]
        table = data._replace(X=data.X[:, columns[index]])
        training = table._replace(weight=data.weight * fold[0])
        if solver.loss == "squared" and table.X.shape[1] + data.y[0].size < min(rows // 2, 3 * size):
            training = gram_equivalent_rows(training)
        padded = np.resize(np.array(leg, np.int32), bucket(len(leg), 32))
        path = jax.device_get(_path(solver, training, table, fold, padded, len(leg)))
        return jax.tree.map(lambda values: values[: len(leg)], path)

    paths: list[Any] = []
    for path in where.map(follow, range(len(tasks))):
        paths.append(path)
        if progress:
            progress(len(paths), len(tasks))
    status, scores = jax.tree.map(
        lambda *parts: np.transpose(
            [np.concatenate(parts[i :: len(folds)])[::-1] for i in range(len(folds))]
        ),
        *paths,
    )
    units = {name: prepared.loss_unit if name.endswith("loss") else 1.0 for name in scores}
    scaled = {name: values.astype(float) * units[name] for name, values in scores.items()}
    return pd.DataFrame({"budget": budgets, **summarise(scaled, ~Status.usable(status))})


def _legs(budgets: Sequence[int], scarce_rows: bool) -> list[list[int]]:
    """Falling paths. With few rows, a budget far too large fits noise and is a poor start for the rest."""
    falling = list(budgets[::-1])
    lower = [budget for budget in falling if 2 * budget <= falling[0]]
    if not scarce_rows or not lower or falling[0] <= _LONGEST_SCARCE_PATH:
        return [falling]
    return [falling[: -len(lower)], *_legs(lower[::-1], scarce_rows)]


@quick_jit
def _path(solver: AnnealedDilution, training: Data, table: Data, fold: Any, budgets: Any, count: int) -> Any:
    """Each budget's status and scores in one fold."""
    models, status = down_budgets(solver, training, budgets, count, lambda run: (run.model, run.status))
    scores = jax.lax.map(lambda model: scores_of(solver, model, table, fold), models, batch_size=8)
    return judged(status, scores), scores


def _shortlists(solver: AnnealedDilution, data: Data, tasks: Sequence[Any], size: int, where: Devices) -> Any:
    """For each path, the inputs that it searches. They are found on its training rows alone."""
    resident = where.put(data)

    def of_some(start: int) -> np.ndarray:
        legs, folds = zip(*(tasks[(start + i) % len(tasks)] for i in range(_SHORTLISTS_AT_ONCE)), strict=True)
        tops = np.array([leg[0] for leg in legs], np.int32)
        return np.asarray(_promising(solver, resident, tops, np.stack(folds)[:, 0], size))

    return list(itertools.chain(*where.map(of_some, range(0, len(tasks), _SHORTLISTS_AT_ONCE))))


@functools.partial(quick_jit, static_argnames="size")
def _promising(solver: AnnealedDilution, data: Data, budgets: Any, counts: Any, size: int) -> Array:
    """The forced inputs, those that are strong alone (for small budgets), then those that annealing likes."""
    forced = np.isin(np.arange(data.X.shape[1]), solver.keep)

    def of_one(budget: Array, count: Array) -> Array:
        alone, annealed = replace(solver, budget=budget).promise(data._replace(weight=data.weight * count))
        rank = annealed.at[jax.lax.top_k(alone, size // 4)[1]].set(jnp.finfo(alone.dtype).max)
        return jax.lax.top_k(jnp.where(forced, jnp.inf, jnp.where(solver.allowed, rank, -1)), size)[1]

    with jax.default_matmul_precision("highest"):
        return jax.vmap(of_one)(budgets, counts)
