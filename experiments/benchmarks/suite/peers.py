"""The peers. Each learns from a raw frame, and gives probabilities, (rows, classes), or numbers."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, lasso_path
from sklearn.metrics import log_loss, mean_squared_error
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import l1_min_c

from experiments.benchmarks.linear import abess_model

Predictor = Callable[[pd.DataFrame], np.ndarray]
Method = Callable[[pd.DataFrame, np.ndarray], Predictor]


def loss(y: np.ndarray, predicted: np.ndarray) -> float:
    """The log loss, or the mean squared error."""
    if predicted.ndim == 1:
        return float(mean_squared_error(y, predicted))
    return float(log_loss(y, predicted, labels=range(predicted.shape[1])))


def predictor(model: Any, prepare: Callable[[pd.DataFrame], Any] = lambda frame: frame) -> Predictor:
    return lambda frame: getattr(model, "predict_proba", model.predict)(prepare(frame))


def tuned(methods: Iterable[Method], frame: pd.DataFrame, y: np.ndarray) -> Predictor:
    """The method with the least loss in three folds of the training rows, fitted to them all."""
    folds = list(
        (KFold if y.dtype == float else StratifiedKFold)(3, shuffle=True, random_state=0).split(y, y)
    )

    def validated(method: Method) -> float:
        return sum(loss(y[held], method(frame.iloc[rest], y[rest])(frame.iloc[held])) for rest, held in folds)

    return min(methods, key=validated)(frame, y)


def coder(frame: pd.DataFrame) -> tuple[Callable[[pd.DataFrame], np.ndarray], np.ndarray]:
    """Fills, dummies against the commonest text, and standardisation; and each coded column's group."""
    numbers = frame.select_dtypes(["number", "bool"]).astype(float)
    counts = {name: frame[name].value_counts() for name in frame if name not in numbers}

    def plain(rows: pd.DataFrame) -> np.ndarray:
        dummies = [
            rows[name].to_numpy()[:, None] == seen.index[1:].to_numpy() for name, seen in counts.items()
        ]
        return np.hstack([rows[numbers.columns].astype(float).fillna(numbers.median()), *dummies])

    X, widths = plain(frame), [1] * numbers.shape[1] + [len(seen) - 1 for seen in counts.values()]
    varies = np.ptp(X, axis=0) > 0
    groups = np.unique(np.repeat(np.arange(len(widths)), widths)[varies], return_inverse=True)[1]
    mean, scale = X[:, varies].mean(0), X[:, varies].std(0)
    return lambda rows: (plain(rows)[:, varies] - mean) / scale, groups


def splicing(frame: pd.DataFrame, y: np.ndarray, budget: int, ridge: float = 0.0) -> Predictor:
    """abess, with a text column as one group."""
    code, groups = coder(frame)
    size = [min(budget, groups.max() + 1)]
    model = abess_model(y, support_size=size, group=groups, alpha=[ridge]).fit(code(frame), y)
    if y.dtype == float:
        return predictor(model, code)

    def probabilities(rows: pd.DataFrame) -> np.ndarray:
        scores = code(rows) @ model.coef_ + model.intercept_
        return np.asarray(softmax(np.c_[0 * scores, scores] if scores.ndim == 1 else scores, axis=1))

    return probabilities


def tuned_splicing(frame: pd.DataFrame, y: np.ndarray, budget: int) -> Predictor:
    ridges = (0, 1e-3, 1e-2, 0.1) if y.dtype == float else (0, 0.03, 0.5, 5)
    if y.dtype != float and y.max() > 10:
        # With a ridge, abess 0.4.11 never returns on the table of 32 classes.
        return splicing(frame, y, budget)
    return tuned((functools.partial(splicing, budget=budget, ridge=ridge) for ridge in ridges), frame, y)


def l1(frame: pd.DataFrame, y: np.ndarray, budget: int) -> Predictor:
    """The strongest penalty that reaches `budget` columns, then a refit on them."""
    code, groups = coder(frame)
    X = code(frame)

    def logistic_path() -> Iterable[np.ndarray]:
        for C in l1_min_c(X, y, loss="log") * 1.25 ** np.arange(1, 40):
            lasso = LogisticRegression(l1_ratio=1, solver="liblinear", C=C, tol=1e-3, random_state=0)
            yield sum(np.abs(one.coef_[0]) for one in OneVsRestClassifier(lasso).fit(X, y).estimators_)

    for weights in lasso_path(X, y - y.mean())[1].T if y.dtype == float else logistic_path():
        strength = np.bincount(groups, np.abs(weights))
        if np.count_nonzero(strength) >= budget:
            break
    kept = np.isin(groups, np.argsort(-strength)[:budget])
    model = LinearRegression() if y.dtype == float else LogisticRegression(max_iter=500)
    return predictor(model.fit(X[:, kept], y), lambda rows: code(rows)[:, kept])


def boosting(frame: pd.DataFrame, y: np.ndarray, **settings: Any) -> Predictor:
    """Histogram boosting on all columns, with its own handling of text and gaps, stopped early."""
    texts = {name: "category" for name in frame if frame[name].dtype.kind not in "biuf"}
    kind = HistGradientBoostingRegressor if y.dtype == float else HistGradientBoostingClassifier
    model = kind(early_stopping=True, max_iter=500, random_state=0, **settings)
    return predictor(model.fit(frame.astype(texts), y), lambda rows: rows.astype(texts))


def tuned_boosting(frame: pd.DataFrame, y: np.ndarray) -> Predictor:
    return tuned((functools.partial(boosting, max_leaf_nodes=leaves) for leaves in (4, 10, 31)), frame, y)


def explainable_boosting(frame: pd.DataFrame, y: np.ndarray, columns: int) -> Predictor:
    """interpret's EBM without interactions, fitted again on the columns that it finds most important.

    It averages 4 bags, not 14, which flatters its time.
    """
    from interpret import glassbox

    kind = (
        glassbox.ExplainableBoostingRegressor if y.dtype == float else glassbox.ExplainableBoostingClassifier
    )
    model = kind(interactions=0, outer_bags=4, n_jobs=1, random_state=0)
    kept = frame.columns[np.argsort(-model.fit(frame, y).term_importances())[:columns]]
    return predictor(model.fit(frame[kept], y), lambda rows: rows[kept])
