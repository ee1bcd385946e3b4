"""Linear fits, budget curves and predictions, beside abess and scikit-learn."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from experiments.benchmarks.problems import Recovery
from experiments.benchmarks.speed.harness import Row, Side, Work

# Rows, inputs, true inputs and correlation. The last two shapes played no part in tuning.
SHAPES = [
    (1000, 1000, 25, 0.9),
    (10000, 500, 25, 0.9),
    (200, 5000, 10, 0.5),
    (3001, 173, 7, 0.7),
    (437, 2311, 13, 0.3),
]


def _estimator(ours: bool, classes: bool, budgets: list[int]) -> Any:
    if ours:
        import jaxsparse as js

        kind = js.SparseLinearClassifier if classes else js.SparseLinearRegressor
        return kind(budgets if len(budgets) > 1 else budgets[0])
    import abess

    kind = abess.LogisticRegression if classes else abess.LinearRegression
    return kind(support_size=budgets, cv=5 if len(budgets) > 1 else 1, thread=0)


def fit(ours: bool, classes: bool, shape: list[Any], curve: bool) -> Work:
    X, y, X_test, y_test, _ = Recovery(*shape, signal_to_noise=None if classes else 10).draw(1000)
    model = _estimator(ours, classes, list(range(1, 33)) if curve else [shape[2]])
    return Work(lambda: model.fit(X, y), lambda fitted: 1 - fitted.score(X_test, y_test), ours)


def predict(ours: bool, rows: int, inputs: int) -> Work:
    from sklearn.linear_model import LinearRegression

    X = np.random.default_rng(0).normal(size=(max(rows, 500), inputs))
    model = _estimator(True, False, [5]) if ours else LinearRegression()
    model.fit(X[:500], X[:500, :: inputs // 5].sum(1))
    return Work(lambda: model.predict(X[:rows]))


def large_sweep() -> Work:
    import jaxsparse as js

    X, y, *_ = Recovery(10000, 5000, 40, 0.5).draw(0, 0)
    data, solver = (X.astype(np.float32), y), js.AnnealedDilution(1)
    del X
    return Work(lambda: js.sweep(solver, data, over={"budget": range(1, 65)}, folds=5), compiles=False)


def rows() -> Iterator[Row]:
    for curve, shapes in ((False, SHAPES), (True, SHAPES[:4])):
        for shape in shapes:
            for classes in (True, False):
                work = f"{'32 budgets x 5 folds' if curve else 'one fit'}, {shape[0]}x{shape[1]}"
                sides = (Side(fit, (ours, classes, shape, curve)) for ours in (True, False))
                yield Row(f"{work}, {'classes' if classes else 'regression'}", "abess", *sides)
    for count in (1, 1_000_000):
        sides = (Side(predict, (ours, count, 50)) for ours in (True, False))
        yield Row(f"linear `predict`, {count:,}x50", "scikit-learn", *sides)
    yield Row("sweep of 64 budgets x 5 folds, 10000x5000", "", Side(large_sweep), None)
