import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import LinearRegression

import jaxsparse as js
from jaxsparse.estimators.gross_errors import cleaned

RNG = np.random.default_rng(0)
X, NEW = RNG.normal(size=(250, 8)), RNG.normal(size=(2000, 8))
NOISE = RNG.normal(size=250)


def with_cell(array, place, value):
    changed = array.copy()
    changed[place] = value
    return changed


@pytest.mark.parametrize("far", [9999, -9999, 1e12])
@pytest.mark.parametrize("kind", ["LinearRegressor", "LinearClassifier", "NetRegressor", "NetClassifier"])
def test_a_far_cell_does_not_silence_its_column(kind, far):
    y, truth = 3 * X[:, 3] + X[:, 7] + 0.3 * NOISE, 3 * NEW[:, 3] + NEW[:, 7]
    y, truth = (y > 0, truth > 0) if "Classifier" in kind else (y, truth)
    model = getattr(js, f"Sparse{kind}")(2 if "Linear" in kind else 6).fit(
        with_cell(X, (y.argmax(), 3), far), y
    )
    assert model.used_columns_[[3, 7]].all()
    assert model.score(NEW, truth) > 0.95


@pytest.mark.parametrize("typed", [30, 12])
@pytest.mark.parametrize("seed", range(3))
def test_a_network_does_not_chase_a_mistyped_target(seed, typed):
    y = with_cell(X[:, 0] * X[:, 1] + X[:, 2] + 0.3 * NOISE, 17, typed)
    model = js.SparseNetRegressor(30, random_state=seed).fit(X, y)
    assert model.outliers_.tolist() == [17]
    assert model.score(NEW, NEW[:, 0] * NEW[:, 1] + NEW[:, 2]) > 0.9


def test_a_mistyped_target_decides_neither_the_weights_nor_the_budget():
    y = with_cell(X[:, 1] - 0.5 * X[:, 4] + 0.3 * NOISE, 17, 999)
    model = js.SparseLinearRegressor().fit(X, y, np.arange(250) > 0)
    assert (model.outliers_.tolist(), model.get_support(indices=True).tolist()) == ([17], [1, 4])
    rest = LinearRegression().fit(np.delete(X, [0, 17], 0)[:, [1, 4]], np.delete(y, [0, 17]))
    np.testing.assert_allclose(model.coef_[[1, 4]], rest.coef_, rtol=1e-6)
    plain = js.SparseLinearRegressor(8, loss="squared").fit(X, y)
    np.testing.assert_allclose(plain.coef_, LinearRegression().fit(X, y).coef_, rtol=1e-5)


@pytest.mark.parametrize("estimator", [js.SparseLinearRegressor(1), js.SparseNetRegressor(10)])
def test_a_skewed_target_keeps_its_mean(estimator):
    y = np.exp(0.5 * X[:, 0] + 1.2 * NOISE)
    assert estimator.fit(X, y).predict(X).mean() == pytest.approx(y.mean(), rel=0.01)


def test_a_row_with_no_neighbours_is_believed():
    cells = with_cell(np.exp(0.4 * X), (17, 2), 5.5)
    model = js.SparseNetRegressor(10).fit(cells, with_cell(cells[:, 2] + 0.05 * NOISE, 17, 1))
    assert not len(model.outliers_)
    assert model.predict(cells)[17] < 2


def test_rare_claims_are_not_trimmed_away():
    y = 1000.0 * (np.arange(250) < 3)
    assert js.SparseNetRegressor(10).fit(X, y).predict(X).mean() == pytest.approx(12, rel=0.01)


def test_heavy_tails_rare_events_and_explained_targets_are_no_errors():
    rng, rows = np.random.default_rng(1), np.arange(1000)
    tails = np.c_[rng.lognormal(0, 2, (1000, 200)), rng.pareto(1, (1000, 200))]
    assert (tails != cleaned(tails, None, rows).X).any(0).mean() < 0.03
    cells = np.c_[rng.normal(size=1000), rows < 4]
    assert not cleaned(cells, 500.0 * (rows % 300 == 7), rows).wrong.any()
    assert not cleaned(cells, cells @ [1, 100], rows).wrong.any()
    assert cleaned(cells[:, :1], cells @ [1, 100], rows).wrong.sum() == 4


@pytest.mark.parametrize("form", [np.array, sparse.csr_array, sparse.csr_matrix])
def test_the_users_table_is_not_changed(form):
    given = form(with_cell(X, (5, 2), 1e6))
    assert (cleaned(given, None, np.arange(250)).X[5, 2], given[5, 2]) == (pytest.approx(0, abs=0.2), 1e6)
