"""Networks for a table of any size, and their validation curve over a list of budgets."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from jax import Array

from jaxsparse.core.budget import bucket
from jaxsparse.core.data import Data
from jaxsparse.estimators.network_training import Tick, descend, on_columns, part_of, row_scores
from jaxsparse.estimators.screening import MOST_UNSCREENED, choose_inputs, rank_inputs, screened_width
from jaxsparse.models.network import Network
from jaxsparse.solvers.network.base import NetworkSolver
from jaxsparse.solvers.network.development import Development

SMALL_ROWS = 256
"""A table of this many rows takes no time at any size, so all such share a compilation."""

_MOST_PADDED_CELLS, _MOST_CURVE_ROWS = 2**20, 2**15


def inputs_to_keep(solver: NetworkSolver, data: Data, key: Array, tick: Tick) -> np.ndarray:
    """The inputs that the solver is to choose its links from."""
    inputs = data.X.shape[1]
    if not isinstance(solver, Development) or inputs <= MOST_UNSCREENED or solver.budget <= 1:
        return np.arange(inputs)
    return choose_inputs(solver, data, key, tick)


def networks(
    solver: NetworkSolver, data: Data, key: Array, budgets: Sequence[int], kept: np.ndarray, tick: Tick
) -> Iterator[Network]:
    """A network for each of the falling `budgets`, on the `kept` inputs."""
    rows, width = data.X.shape
    if not isinstance(solver, Development):
        return descend(solver, Data(*(part.astype(np.float32) for part in data)), key, budgets, tick)
    if width > MOST_UNSCREENED:
        width = max(len(kept), screened_width(solver, width))
    elif rows <= SMALL_ROWS:
        width = MOST_UNSCREENED
    elif width > 2 and rows * width <= _MOST_PADDED_CELLS:
        width = bucket(width, steps=1)
    return on_columns(solver, data, kept, width, key, budgets, tick)


def validation_curve(
    solver: NetworkSolver, data: Data, key: Array, budgets: Sequence[int], folds: Any, tick: Tick
) -> pd.DataFrame:
    """The columns of `Sweep.summary`, from one pruning path in each fold; `inputs` is the number kept.

    `folds` holds the counts of `make_folds`. A tall table is judged by a sample.
    """
    rows, weights = len(data.X), folds * np.asarray(data.weight, float)
    if rows > _MOST_CURVE_ROWS:
        sample = np.random.default_rng(0).choice(rows, _MOST_CURVE_ROWS, replace=False)
        data, weights = Data(*(part[sample] for part in data)), weights[..., sample]
    kept, falling = inputs_to_keep(solver, data, key, part_of(tick, 0, len(folds) + 1)), budgets[::-1]
    records = []
    for place, (train, validation) in enumerate(weights, start=1):
        if not validation.any() or len(np.unique(data.y[train > 0])) < (2 if solver.n_classes else 1):
            continue
        part = data._replace(weight=train.astype(data.X.dtype))
        if isinstance(solver, Development) and len(kept) < data.X.shape[1]:
            # Ranked anew, so that the held-out rows have no say in which inputs are kept.
            kept = rank_inputs(solver, part, key, None)[: len(kept)]
        path = networks(solver, part, key, falling, kept, part_of(tick, place, len(folds) + 1))
        for budget, network in zip(falling, path, strict=True):
            scores = row_scores(solver, network, data)
            record = {"budget": budget, "train_loss": np.average(scores["loss"], weights=train)}
            held_out = {
                f"validation_{name}": np.average(row, weights=validation) for name, row in scores.items()
            }
            records.append(record | held_out)
    if not records:
        raise ValueError("no fold can be trained on; give a budget, or folds that each hold two classes")
    by_budget = pd.DataFrame(records).groupby("budget")
    runs = by_budget.size()
    curve = {"runs": len(folds), "failed": len(folds) - runs, "inputs": len(kept)}
    for name, mean in by_budget.mean().items():
        spread = by_budget[name].std().fillna(0)
        curve |= {name: mean, f"{name}_std": spread, f"{name}_sem": spread / np.sqrt(runs)}
    return pd.DataFrame(curve).reset_index()
