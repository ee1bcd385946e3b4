"""How well a run did on its training and held-out rows, and the means over runs."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from jax import Array

from jaxsparse.core.arrays import exact_arithmetic, map_over, xp
from jaxsparse.core.data import Data
from jaxsparse.core.losses import winners
from jaxsparse.core.programs import Program
from jaxsparse.core.scaling import namespace
from jaxsparse.core.status import Status
from jaxsparse.solvers.base import Solver


def scores_of(solver: Solver, model: Any, data: Data, fold: Any) -> dict[str, Array]:
    """Weighted means, by name. `fold` is (2, rows), or None where all rows train."""

    def mean(values: Array, weight: Array) -> Array:
        return xp.where(weight > 0, values * weight, 0).sum() / weight.sum()

    def loss(weight: Array) -> Array:
        return mean(solver.row_losses(model, data._replace(weight=weight)), weight)

    with exact_arithmetic():
        if fold is None:
            return {"train_loss": loss(data.weight)}
        train, held = data.weight * fold
        scores = {"train_loss": loss(train), "validation_loss": loss(held)}
        if solver.n_classes:
            wrong = winners(model(data.X).reshape(len(data.y), -1).T) != xp.maximum(data.y, 0)
            scores["validation_error"] = mean(wrong, held)
    return scores


@Program
def _scores_of_each(solver: Solver, models: Any, data: Data, fold: Any) -> dict[str, Array]:
    return map_over(lambda model: scores_of(solver, model, data, fold), models)


def scores_of_each(solver: Solver, models: Any, data: Data, fold: Any) -> dict[str, np.ndarray]:
    """`scores_of` for a stack of models."""
    scores = _scores_of_each.starting_at(solver.first_tier(data), solver, models, data, fold)
    return {name: np.asarray(score) for name, score in scores.items()}


def judged(status: Any, scores: Mapping[str, Any]) -> Any:
    """A run's status, once it is known whether its scores overflowed."""
    library = namespace(status, *scores.values())
    overflowed = Status.usable(status) & ~library.isfinite(sum(scores.values()))
    return library.where(overflowed, Status.DIVERGED, status).astype(np.int32)


def summarise(scores: Mapping[str, np.ndarray], failed: np.ndarray, repeats: float) -> dict[str, np.ndarray]:
    """From (settings, runs) arrays: the counts, and each score's mean, `_std` and `_sem` over sound runs.

    So many runs as `repeats` hold the evidence of one. `validation_excess_sem` is the standard error of a
    setting's loss less the best setting's, run by run.
    """
    sound = (~failed).sum(1)
    summary = {"runs": np.full(len(failed), failed.shape[1]), "failed": failed.sum(1)}
    counted = np.where(sound > 0, sound, np.nan)
    independent = np.maximum(counted / repeats, 1)
    for name, values in scores.items():
        mean = np.sum(values, 1, where=~failed) / counted
        std = np.sqrt(np.sum((values - mean[:, None]) ** 2, 1, where=~failed) / np.maximum(counted - 1, 1))
        summary |= {name: mean, f"{name}_std": std, f"{name}_sem": std / np.sqrt(independent)}
    if "validation_loss" in scores:
        losses = scores["validation_loss"]
        best = np.lexsort((summary["validation_loss"], summary["failed"]))[0]
        paired = summarise({"excess": losses - losses[best]}, failed | failed[best], repeats)
        summary["validation_excess_sem"] = paired["excess_sem"]
    return summary
