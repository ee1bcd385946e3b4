import jax
import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_blobs, make_moons
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import check_estimator

import jaxsparse as js


@pytest.mark.parametrize("estimator", [js.SparseNetRegressor(8), js.SparseNetClassifier(8)])
def test_scikit_learns_checks(estimator):
    check_estimator(estimator, on_skip=None)


def test_auto_finds_a_small_network_and_reports_progress():
    rng, calls = np.random.default_rng(0), []
    X = rng.normal(size=(200, 5))
    y = 10 * np.tanh(X[:, 0] + X[:, 3]) + rng.normal(size=200)
    model = js.SparseNetRegressor(cv=3).fit(X, y, progress=lambda *call: calls.append(call))
    assert model.n_connections_ == model.budget_ <= 5
    assert np.flatnonzero(model.used_columns_).tolist() == [0, 3]
    assert model.cv_results_["budget"][:16].tolist() == list(range(1, 17))
    assert model.cv_results_["validation_loss"].min() == pytest.approx(1, abs=0.3)
    assert calls[-1] == (100, 100)
    assert not jax.config.jax_enable_x64


def test_unequal_folds_and_new_budgets_compile_nothing(compilations):
    X, y = make_moons(203, noise=0.15, random_state=0)
    js.SparseNetClassifier(10).fit(X, y)
    compilations.clear()
    assert cross_val_score(js.SparseNetClassifier(20), X, y).mean() > 0.95
    assert not compilations


def test_three_classes_with_a_text_column():
    X, y = make_blobs(240, centers=[[0, 0], [5, 0], [0, 5]], random_state=0)
    swapped = np.arange(240) % 2
    frame = pd.DataFrame(X, columns=["a", "b"]).assign(side=np.array(["left", "right"])[swapped])
    labels = np.array(["x", "y", "z"])[(y + swapped) % 3]
    model = js.SparseNetClassifier(30).fit(frame[:180], labels[:180])
    assert model.n_connections_ == 30
    assert model.score(frame[180:], labels[180:]) > 0.9


def test_more_starts_fit_no_worse_and_leave_a_poor_minimum():
    X = np.random.default_rng(0).normal(size=(200, 3))
    y = np.sin(2 * X[:, 0]) * X[:, 1]
    one, four = (
        1
        - np.array(
            [js.SparseNetRegressor(14, n_init=n, random_state=s).fit(X, y).score(X, y) for s in range(5)]
        )
        for n in (1, 4)
    )
    assert (four <= one).all()
    assert (four < 0.8 * one).any()


def test_screening_finds_inputs_that_matter_only_together():
    X = np.random.default_rng(0).normal(size=(1500, 60))
    y = X[:, 11] * X[:, 47] > 0
    model = js.SparseNetClassifier(16).fit(X[:700], y[:700])
    assert model.used_columns_[[11, 47]].all()
    assert model.score(X[700:], y[700:]) > 0.93


def test_a_large_budget_trains_in_minibatches():
    X = np.random.default_rng(0).normal(size=(1500, 10))
    y = np.abs(X[:, :3]).sum(1) + 7 * (np.arange(1500) == 3)
    model = js.SparseNetRegressor([1000, 1200], cv=2).fit(X[:1000], y[:1000])
    assert (model.n_connections_, model.model_.architecture.activation) == (model.budget_, "relu")
    assert model.outliers_.tolist() == [3]
    assert (model.cv_results_["validation_loss"] < 0.1 * y.var()).all()
    assert model.score(X[1000:], y[1000:]) > 0.95


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"budget": 12, "hidden": (2,)}, "maximum is 11"),
        ({"budget": 10**7}, "maximum is"),
        ({"budget": 3, "solver": "adam"}, "solver must be"),
        ({"budget": 3, "n_init": 0}, "n_init must be"),
        ({"hidden": (0,)}, "hidden must be"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        js.SparseNetRegressor(**settings).fit(np.eye(3), np.arange(3.0))


def test_weights_and_shuffled_repeats_give_the_very_same_network():
    rng = np.random.default_rng(0)
    X, weight = rng.normal(size=(40, 5)), rng.integers(0, 4, 40)
    y, rows = np.sin(X).sum(1), rng.permutation(np.repeat(np.arange(40), weight))
    weighted, repeated = (
        js.SparseNetRegressor(8).fit(X, y, weight),
        js.SparseNetRegressor(8).fit(X[rows], y[rows]),
    )
    np.testing.assert_array_equal(weighted.predict(X), repeated.predict(X))


def test_max_inputs_counts_a_text_column_once_and_finds_columns_that_matter_only_together():
    random = np.random.default_rng(0)
    frame = (
        pd.DataFrame(random.normal(size=(1200, 14)))
        .add_prefix("x")
        .assign(ward=random.choice(list("abcd"), 1200))
    )
    y = frame["x2"] * frame["x9"] + frame["ward"].map({"a": 1, "b": -1, "c": 0, "d": 2}) + 0.3 * frame["x5"]
    model = js.SparseNetRegressor(24, max_inputs=3).fit(frame[:800], y[:800])
    assert (frame.columns[model.used_columns_].tolist(), model.n_connections_) == (["x2", "x9", "ward"], 24)
    assert model.score(frame[800:], y[800:]) > 0.9


def test_one_column_has_room_for_every_link_though_another_would_make_more_inputs():
    x = np.linspace(-3, 3, 90)
    frame = pd.DataFrame({"ward": np.resize(list("abcde"), 90), "x": x})
    model = js.SparseNetRegressor(32, max_inputs=1).fit(frame, np.sin(x))
    assert (model.used_columns_.tolist(), model.n_connections_) == ([False, True], 32)
