"""Scores on rows that a model did not train on."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.stats import rankdata
from sklearn.base import clone

from jaxsparse.cli.problem import Problem
from jaxsparse.cli.summary import gross_errors
from jaxsparse.core.arrays import on_numpy
from jaxsparse.core.keys import key_from
from jaxsparse.estimators.repeats import Repeats
from jaxsparse.estimators.survival import ordered_pairs
from jaxsparse.run.folds import Splitting, blocks, enough_of

_FOLDS = 5
# Errors that are close in time are alike, so each of these stretches counts as one observation.
_STRETCHES = 10


def scoring_folds(problem: Problem, seed: int, count: int | None, enough: int) -> np.ndarray:
    """(folds, 2, rows) of bool: all of `count` folds, or by default as many as hold `enough` rows out."""
    codes, is_classes = np.unique(problem.target.values, return_inverse=True)[1], problem.target.is_classes
    # A class of one row stays in training, where it could otherwise vanish.
    free = np.ones(len(codes), bool)
    if is_classes and problem.groups is None and problem.times is None:
        free = np.bincount(codes)[codes] > 1
    if len(codes) < 3 or not free.any():
        raise ValueError(f"{len(codes)} rows are too few to train on some and score on others")
    cells = np.column_stack(
        [cells.cat.codes if cells.dtype == "category" else cells for _, cells in problem.inputs.items()]
    )
    given = {**problem.dependence, "copies": Repeats.of(cells, codes, np.ones(len(codes))).copies}
    strata: Any = codes if is_classes else None if problem.event is None else problem.event.to_numpy()
    splitting = Splitting(count or _FOLDS, None, None, strata, **given)
    folds = splitting.folds(free, key_from(seed), at_most=count is None) > 0
    if is_classes:
        folds = folds[[np.ptp(codes[training]) > 0 for training in folds[:, 0]]]
    elif strata is not None and not len(folds := folds[(folds & (strata > 0)).any(2).all(1)]):
        raise ValueError("there are too few events to train on some and score on others")
    if not len(folds):
        raise ValueError("every fold would train on one class only; --shuffle deals the rows one by one")
    if count:
        return folds
    # A fit to the first few rows of a series says little of one to all of it.
    sizes = folds[:, 0].sum(1)
    return enough_of(folds[2 * sizes > sizes.max()], enough)


def held_out_scores(
    estimator: Any, problem: Problem, folds: np.ndarray, train: Callable[..., Any]
) -> dict[str, Any]:
    """Repeat the whole fit in each fold, and score the pooled predictions beside those of a constant.

    Rows in which `estimator` found a gross error are not scored.
    """
    if problem.event is not None:
        return _concordance(estimator, problem, folds, train)
    y, is_classes = problem.target.values, problem.target.is_classes
    exposure = np.ones(len(y)) if problem.exposure is None else problem.exposure.to_numpy()
    is_binary = is_classes and len(estimator.classes_) == 2
    predicted, margins, constant, folds = [], [], [], folds.copy()
    sound = ~np.isin(np.arange(len(y)), [row for row, _ in gross_errors(estimator)])
    folds[:, 1] &= sound
    folds = folds[folds[:, 1].any(1)]
    for training, held in folds:
        fitted, rows = train(clone(estimator), training), problem.inputs[held]
        predicted.append(fitted.predict(rows))
        if is_binary:
            margins.append(fitted.decision_function(rows))
        labels, counts = np.unique(y[training], return_counts=True)
        if is_classes:
            constant.append(np.repeat(labels[[counts.argmax()]], held.sum()))
        else:
            predicted[-1] *= exposure[held]
            constant.append(y[training & sound].sum() / exposure[training & sound].sum() * exposure[held])
    scored = np.nonzero(folds[:, 1])[1]
    truth, cluster = y[scored], _clusters(problem, scored)

    def score(guesses: list[np.ndarray]) -> tuple[float, float]:
        guess = np.concatenate(guesses)
        values = guess == truth if is_classes else (guess - truth) ** 2
        mean, error = float(values.mean()), _standard_error(values - values.mean(), cluster)
        return (mean, error) if is_classes or not mean else (mean**0.5, error / (2 * mean**0.5))

    scores: dict[str, Any] = {"metric": "accuracy" if is_classes else "rmse"}
    scores["score"], scores["score_sem"] = score(predicted)
    scores |= {"baseline": score(constant)[0], "held_out_rows": len(truth)}
    if not is_classes and (loss := estimator._loss()).ratio:
        with on_numpy():
            own, null = (
                loss.metric(np.log(np.concatenate(part))[None], truth, None) for part in (predicted, constant)
            )
        scores |= {"deviance": own.mean(), "baseline_deviance": null.mean()}
        scores["deviance_sem"] = _standard_error(own - own.mean(), cluster)
    if is_binary:
        positive = truth == estimator.classes_[1]
        scores["auc"], scores["auc_sem"] = _auc(positive, np.concatenate(margins), cluster)
    return scores


def _concordance(
    estimator: Any, problem: Problem, folds: np.ndarray, train: Callable[..., Any]
) -> dict[str, Any]:
    """Over the pairs within each fold: two models' hazards do not compare."""
    y, parts = problem.y.to_numpy(float), []
    for training, held in folds:
        risk = train(clone(estimator), training).predict(problem.inputs[held])
        parts.append(ordered_pairs(y[held], risk, np.ones(len(risk))))
    right, pairs = np.concatenate(parts, axis=1)
    if not pairs.any():
        raise ValueError("no held-out row outlives an event, so the model cannot be scored")
    score = right.sum() / pairs.sum()
    # Each pair is counted under both its rows.
    influence = 2 * (right - score * pairs) / pairs.mean()
    error = _standard_error(influence, _clusters(problem, np.nonzero(folds[:, 1])[1]))
    return {
        "metric": "concordance",
        "score": score,
        "score_sem": error,
        "baseline": 0.5,
        "held_out_rows": len(pairs),
    }


def _clusters(problem: Problem, rows: np.ndarray) -> np.ndarray:
    """For each of these rows, which independent observation it is part of."""
    if problem.times is None:
        return rows if problem.groups is None else problem.groups[rows]
    times, rank = np.unique(problem.times[rows], return_inverse=True)
    return blocks(len(times), _STRETCHES)[rank] if len(times) > 1 else rows


def _standard_error(influence: np.ndarray, cluster: np.ndarray) -> float:
    """Of an estimate that is off by the mean of `influence`, whose clusters are independent."""
    sums = np.bincount(np.unique(cluster, return_inverse=True)[1], influence)
    return float(np.sqrt(len(sums) * sums.var(ddof=1)) / len(influence)) if len(sums) > 1 else np.nan


def _auc(positive: np.ndarray, margins: np.ndarray, cluster: np.ndarray) -> tuple[float | None, float | None]:
    """The area under the ROC curve, with DeLong's standard error; None without both classes."""
    if positive.all() or not positive.any():
        return None, None
    ranks, influence, area = rankdata(margins), np.zeros(len(margins)), 0.0
    for rows, sign in ((~positive, -1), (positive, 1)):
        share_below = (ranks[rows] - rankdata(margins[rows])) / np.sum(~rows)
        area = float(share_below.mean())
        influence[rows] = sign * (share_below - area) / rows.mean()
    return area, _standard_error(influence, cluster)
