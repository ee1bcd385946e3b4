import numpy as np
import pytest
from sklearn.model_selection import KFold

import jaxsparse as js
from jaxsparse.core.data import Data
from jaxsparse.estimators.equivalent_rows import gram_equivalent_rows

RANDOM = np.random.default_rng(0)
WIDE = RANDOM.normal(size=(250, 700))
SIGNAL = WIDE[:, [5, 300, 699]] @ [3.0, -2.0, 1.5]
BUDGETS = [0, 1, 2, 3, 4, 10, 20]


def test_gram_equivalent_rows_have_the_same_least_squares():
    X, y, weight = RANDOM.normal(size=(300, 4)) + 5, RANDOM.normal(size=(300, 2)), RANDOM.integers(0, 3, 300)
    X[:, 1], X[:, 3] = np.where(weight > 0, 0, 7), X[:, 0]
    small = gram_equivalent_rows(Data(X, y, weight.astype(float)))
    assert len(small.X) == 7
    assert not small.X[:, 1].any()

    def solve(X, y, weight):
        root = np.sqrt(weight)[:, None]
        return np.linalg.lstsq(np.c_[X[:, [0, 2]], np.ones(len(X))] * root, y * root)[:2]

    for ours, expected in zip(solve(*small), solve(X, y, weight), strict=True):
        np.testing.assert_allclose(ours, expected, rtol=1e-8)


def test_the_path_over_a_shortlist_scores_as_whole_fits_do():
    y, cv = SIGNAL + RANDOM.normal(size=250), KFold(3)
    model = js.SparseLinearRegressor(BUDGETS, cv=cv).fit(WIDE, y)
    assert model.get_support(indices=True).tolist() == [5, 300, 699]
    for budget, columns in enumerate([[], [5], [5, 300], [5, 300, 699]]):
        design = np.c_[WIDE[:, columns], np.ones(250)]
        errors = [design[b] @ np.linalg.lstsq(design[a], y[a])[0] - y[b] for a, b in cv.split(WIDE)]
        expected = np.mean([np.mean(error**2) for error in errors])
        assert model.cv_results_["validation_loss"][budget] == pytest.approx(expected, rel=1e-3)


def test_the_shortlist_never_sees_held_out_rows():
    noise = RANDOM.normal(size=250)
    curve = js.SparseLinearRegressor(BUDGETS, cv=KFold(3)).fit(WIDE, noise).cv_results_
    assert curve["validation_loss"].min() > 0.95 * noise.var() > 2 * curve["train_loss"][-1]


def test_a_forced_input_stays_on_the_shortlist_and_rounding_buys_no_input():
    model = js.SparseLinearRegressor(range(1, 9), keep=[650]).fit(WIDE, SIGNAL)
    assert model.get_support(indices=True).tolist() == [5, 300, 650, 699]
    assert model.cv_results_["train_loss"][0] > 0.9 * SIGNAL.var()
    with pytest.raises(ValueError, match="keep alone takes 2"):
        js.SparseLinearRegressor(range(1, 9), keep=[650, 651]).fit(WIDE, SIGNAL)
