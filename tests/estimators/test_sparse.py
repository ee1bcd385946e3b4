"""Sparse matrices that stay sparse."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse

import jaxsparse as js
from jaxsparse.estimators import linear


def table(rows, inputs, density, seed=0):
    rng = np.random.default_rng(seed)
    X = sparse.random(rows, inputs, density, "csr", random_state=rng, data_rvs=lambda n: rng.uniform(1, 2, n))
    return X, 3 * X[:, [5, 17, 40]] @ [1, -1, 1] + 0.05 * rng.normal(size=rows)


def test_memory_follows_the_non_zeros():
    X, y = table(60_000, 50_000, 2e-4)
    model = js.SparseLinearRegressor(3, missing="median")
    tracemalloc.start()
    try:
        score, peak = model.fit(X, y).score(X, y), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert model.get_support(indices=True).tolist() == [5, 17, 40]
    assert score == pytest.approx(1 - 0.05**2 / y.var(), abs=0.01)
    assert peak < 30 * (X.data.nbytes + X.indices.nbytes)
    assert sparse.issparse(model.transform(X))


@pytest.mark.parametrize(
    "settings", [{}, {"keep": [3]}, {"groups": np.arange(60) // 2}, {"budget": [2, 3, 4]}]
)
def test_it_gives_the_dense_model_with_repeats_weights_and_gross_errors(settings, monkeypatch):
    X, y = table(400, 60, 0.1)
    X = X.tolil()
    X[7, 17], y[9] = 1e5, 1e4
    rows, weight = np.r_[:400, :50], np.r_[0, np.arange(449) % 3 + 1]
    X, y = X.tocsr()[rows], y[rows]
    dense = js.SparseLinearRegressor(**{"budget": 4} | settings).fit(X.toarray(), y, weight)
    monkeypatch.setattr(linear, "_MOST_DENSIFIED_CELLS", 0)
    kept = js.SparseLinearRegressor(**{"budget": 4} | settings)
    assert kept._table(X, y, weight, None, None).is_sparse
    kept.fit(X.tocoo(), y, weight)
    assert kept.far_cells_.tolist() == dense.far_cells_.tolist() == [[7, 17], [407, 17]]
    assert kept.outliers_.tolist() == dense.outliers_.tolist()
    np.testing.assert_allclose(kept.predict(X), dense.predict(X.toarray()), rtol=1e-6, atol=1e-6)


def test_a_shortlist_of_swaps_finds_the_better_of_two_near_copies(monkeypatch):
    monkeypatch.setattr("jaxsparse.solvers.linear.sparse._MOST_CELLS", 0)
    X, y = table(1000, 3000, 0.02)
    twin = X[:, 5].toarray() * np.random.default_rng(1).uniform(0.97, 1.03, (1000, 1))
    X, y = sparse.hstack([X, twin]), y + 3 * (twin - X[:, 5].toarray()).ravel()
    start = js.fit(js.AnnealedDilution(3, "squared", keep=[5, 17, 40]), (X, y)).model
    model = js.fit(js.AnnealedDilution(3, "squared", start=start), (X, y)).model
    assert np.flatnonzero(model.mask).tolist() == [17, 40, 3000]


def test_validation_chooses_the_budget_for_classes():
    X, y = table(2000, 3000, 0.02)
    model = js.SparseLinearClassifier([2, 3, 4], cv=3).fit(X, np.digitize(y, [-1, 1]))
    assert model.get_support(indices=True).tolist() == [5, 17, 40]


def test_what_trains_densely_refuses_a_huge_one_at_once():
    X = sparse.csr_array((60_000, 50_000))
    with pytest.raises(ValueError, match="Only the linear models keep a sparse matrix sparse"):
        js.SparseNetRegressor(3).fit(X, np.arange(60_000))
    with pytest.raises(ValueError, match="only AnnealedDilution takes"):
        js.fit(js.Development(3), (X, np.arange(60_000)))
