"""A model that competes for the fit."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from jaxsparse.models.narx import NARX
from jaxsparse.run.scores import summarise
from jaxsparse.run.validation import Curve


class Candidate(NamedTuple):
    """Models are of standardised signals.

    Attributes:
        trained: fitted without the held-out samples.
        curve: the held-out error at each budget that was tried.
        final: fits the model on all samples.
    """

    trained: NARX
    curve: Curve
    final: Callable[[], NARX]
    budget: int


def curve_of(budgets: Sequence[int], sums: np.ndarray, start: int) -> Curve:
    """`sums` is (budgets, 2, held-out stretches): of the weighted squared errors, and of the weights."""
    squares, weights = sums[..., sums[0, 1] > 0].swapaxes(0, 1)
    scores = summarise({"validation_loss": squares / weights}, ~np.isfinite(squares), 1)
    return {"budget": np.array(budgets), **scores, "pruned_from": np.full(len(budgets), start)}


def held_out_sums(errors: np.ndarray, weight: np.ndarray, held: np.ndarray, count: int) -> np.ndarray:
    """(2, count), as `curve_of` takes them. `errors` is (samples, outputs), and NaN where there is none."""
    weight = (weight * (held >= 0))[:, None] * ~np.isnan(errors)
    squares = weight * np.where(weight > 0, errors, 0) ** 2
    return np.array([np.bincount(np.maximum(held, 0), each.sum(1), count) for each in (squares, weight)])
