import numpy as np
import pytest
from sklearn.linear_model import LinearRegression

import jaxsparse as js


def jobs(rows, columns=20):
    """Two of the columns are the Unix times at which a job starts and ends. The target is its length."""
    rng = np.random.default_rng(0)
    X, length = rng.normal(size=(rows, columns)), rng.uniform(0, 3600, rows)
    X[:, 4] = 1.7e9 + rng.uniform(0, 3e7, rows)
    X[:, 11] = X[:, 4] + length
    return X, length + 65 * rng.normal(size=rows)


@pytest.mark.parametrize(
    ("estimator", "shape"),
    [
        (js.SparseLinearRegressor(2), (250, 20)),
        (js.SparseLinearRegressor(), (250, 20)),
        (js.SparseLinearClassifier(2), (250, 20)),
        (js.SparseNetRegressor(2), (250, 20)),
        (js.SparseLinearRegressor([1, 2, 3]), (500, 600)),
    ],
)
def test_two_inputs_that_help_only_together_are_found(estimator, shape):
    X, y = jobs(*shape)
    y = y > 1800 if hasattr(estimator, "class_weight") else y
    assert np.flatnonzero(estimator.fit(X, y).used_columns_).tolist() == [4, 11]
    assert estimator.score(X, y) > 0.97


def test_a_large_table_is_fitted_in_float64_where_the_kept_columns_need_it():
    X = np.random.default_rng(0).normal(size=(20_000, 8))
    y = X[:, 2].copy()
    X[:, 2] = X[:, 0] + X[:, 1] + 1e-3 * y
    np.testing.assert_allclose(
        js.SparseLinearRegressor(8).fit(X, y).coef_[:3], LinearRegression().fit(X, y).coef_[:3], rtol=1e-3
    )


@pytest.mark.parametrize("estimator", [js.SparseLinearClassifier(2), js.SparseNetClassifier(2)])
def test_the_ridge_does_not_silence_a_heavy_tailed_input(estimator):
    X = np.exp(3 * np.random.default_rng(0).normal(size=(2250, 8)))
    y = X[:, 3] > X[:, 7]
    assert estimator.fit(X[:250], y[:250]).score(X[250:], y[250:]) > 0.97
