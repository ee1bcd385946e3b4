"""How well a run did on its training and held-out rows, and the means over runs."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsparse.core.data import Data
from jaxsparse.core.losses import winners
from jaxsparse.core.status import Status
from jaxsparse.solvers.base import Solver


def scores_of(solver: Solver, model: Any, data: Data, fold: Array | None) -> dict[str, Array]:
    """Weighted means, by name. `fold` is (2, rows): how often each row trains, and validates."""

    def mean(values: Array, part: int) -> Array:
        weight = data.weight if fold is None else data.weight * fold[part]
        return jnp.where(weight > 0, values * weight, 0).sum() / weight.sum()

    with jax.default_matmul_precision("highest"):
        losses = solver.row_losses(model, data)
    scores = {"train_loss": mean(losses, 0)}
    if fold is not None:
        scores["validation_loss"] = mean(losses, 1)
        if solver.n_classes:
            wrong = winners(model(data.X).reshape(len(data.X), -1).T) != jnp.maximum(data.y, 0)
            scores["validation_error"] = mean(wrong, 1)
    return scores


def judged(status: Array, scores: Mapping[str, Array]) -> Array:
    """A run's status, once it is known whether its scores overflowed."""
    overflowed = Status.usable(status) & ~jnp.isfinite(sum(scores.values()))
    return jnp.where(overflowed, Status.DIVERGED, status).astype(jnp.int32)


def summarise(scores: Mapping[str, np.ndarray], failed: np.ndarray) -> dict[str, np.ndarray]:
    """From (settings, runs) arrays: the counts, and each score's mean, `_std` and `_sem` over sound runs."""
    sound = (~failed).sum(1)
    summary = {"runs": np.full(len(failed), failed.shape[1]), "failed": failed.sum(1)}
    counted = np.where(sound > 0, sound, np.nan)
    for name, values in scores.items():
        mean = np.sum(values, 1, where=~failed) / counted
        std = np.sqrt(np.sum((values - mean[:, None]) ** 2, 1, where=~failed) / np.maximum(counted - 1, 1))
        summary |= {name: mean, f"{name}_std": std, f"{name}_sem": std / np.sqrt(counted)}
    return summary
