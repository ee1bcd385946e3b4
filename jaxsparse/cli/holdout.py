"""Scores on rows that a model did not train on."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from sklearn.base import clone
from sklearn.metrics import roc_auc_score

from jaxsparse.cli.problem import Problem
from jaxsparse.run.folds import make_folds

_FOLDS = 5


def held_out_rows(problem: Problem, seed: int, folds: int | None, enough: int) -> list[np.ndarray]:
    """Shuffled, stratified folds: all of `folds`, or by default as many fifths as hold `enough` rows."""
    codes = np.unique(problem.target.values, return_inverse=True)[1]
    # A class of one row stays in training, where it could otherwise vanish.
    free = np.bincount(codes)[codes] > 1 if problem.target.is_classes else np.ones(len(codes), bool)
    if len(codes) < 3 or not free.any():
        raise ValueError(f"{len(codes)} rows are too few to train on some and score on others")
    count = folds or min(_FOLDS, int(free.sum()))
    held = make_folds(count, codes, free, problem.target.is_classes, jax.random.key(seed))[:, 1] > 0
    return list(held if folds else held[: np.searchsorted(held.sum(1).cumsum(), enough) + 1])


def held_out_scores(
    estimator: Any, problem: Problem, folds: list[np.ndarray], train: Callable[..., Any]
) -> dict[str, Any]:
    """Refit without each fold, and score the pooled predictions beside those of a constant.

    A fold is rows of weight 0, so these fits have the shapes, and the compiled code, of the fit on all rows.
    """
    y, is_classes = problem.target.values, problem.target.is_classes
    predicted, margins, constant = [], [], []
    for held in folds:
        fitted, rows = train(clone(estimator), ~held), problem.inputs[held]
        predicted.append(fitted.predict(rows))
        if is_classes:
            labels, counts = np.unique(y[~held], return_counts=True)
            margins.append(fitted.decision_function(rows))
        constant.append(np.repeat(labels[[counts.argmax()]] if is_classes else y[~held].mean(), held.sum()))
    truth = np.concatenate([y[held] for held in folds])

    def score(guesses: list[np.ndarray]) -> float:
        guess = np.concatenate(guesses)
        return float(np.mean(guess == truth) if is_classes else np.sqrt(np.mean((guess - truth) ** 2)))

    scores: dict[str, Any] = {
        "metric": "accuracy" if is_classes else "rmse",
        "score": score(predicted),
        "baseline": score(constant),
        "held_out_rows": len(truth),
    }
    if is_classes and len(estimator.classes_) == 2:
        positive = truth == estimator.classes_[1]
        both = positive.any() and not positive.all()
        scores["auc"] = float(roc_auc_score(positive, np.concatenate(margins))) if both else None
    return scores
