import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.metrics import balanced_accuracy_score, log_loss, roc_auc_score
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import jaxsparse as js

RNG = np.random.default_rng(0)
X = RNG.normal(size=(100, 8))
Y = 3 * X[:, 1] - 2 * X[:, 4] + X[:, 6] + 0.1 * RNG.normal(size=100)
FRAME = pd.DataFrame(X, columns=list("abcdefgh"))
BOTH = pytest.mark.parametrize(
    ("kind", "y"),
    [(js.SparseLinearRegressor, Y), (js.SparseLinearClassifier, Y > 0)],
    ids=["values", "classes"],
)


@parametrize_with_checks([js.SparseLinearRegressor(), js.SparseLinearClassifier()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_weights_are_least_squares_in_the_users_units():
    model = js.SparseLinearRegressor(3).fit(FRAME * 10 + 5, Y)
    expected = LinearRegression().fit(X[:, [1, 4, 6]] * 10 + 5, Y)
    assert model.get_feature_names_out().tolist() == ["b", "e", "g"]
    assert (model.budget_, model.n_connections_) == (3, 3)
    np.testing.assert_allclose(model.coef_[model.get_support()], expected.coef_, rtol=1e-6)
    assert model.intercept_ == pytest.approx(expected.intercept_)
    np.testing.assert_array_equal(model.transform(FRAME), X[:, [1, 4, 6]])
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(FRAME), model.predict(FRAME))


@BOTH
def test_units_offsets_and_sparse_storage_change_nothing(kind, y):
    scale, offset = np.array([1e6, 1e-6, 1, 1e-6, 1e6, 1, 60, 1]), 1.7e9 * (np.arange(8) == 6)
    plain = kind(3).fit(X, y)
    for other in (X * scale + offset, sparse.csc_array(X)):
        model = kind(3).fit(other, y)
        assert model.get_support(indices=True).tolist() == [1, 4, 6]
        np.testing.assert_allclose(model._scores(other), plain._scores(X), atol=1e-4)


def test_a_large_table_keeps_a_timestamps_digits_in_float32():
    rows = np.random.default_rng(1).normal(size=(20_000, 8))
    y, stamped = rows[:, 0] + rows[:, 5], rows + 1.7e9 * (np.arange(8) == 5)
    np.testing.assert_allclose(js.SparseLinearRegressor(2).fit(stamped, y).predict(stamped), y, atol=1e-3)


@pytest.mark.parametrize("columns", [list("abcdefgh"), list(range(8))])
@pytest.mark.parametrize("method", ["predict", "transform"])
def test_reordered_columns_are_refused(columns, method):
    frame = pd.DataFrame(X, columns=columns)
    with pytest.raises(ValueError, match=r"same order|has the columns"):
        getattr(js.SparseLinearRegressor(3).fit(frame, Y), method)(frame[columns[::-1]])


@pytest.mark.parametrize(
    ("settings", "data", "cause"),
    [
        ({}, (np.where(X > 2, np.nan, X), Y > 0), "NaN"),
        ({}, (np.where(X > 2, np.inf, X), Y > 0), "infinity"),
        ({}, (X, np.full(100, "a")), r"one class only \('a'\)"),
        ({}, (X[:0], Y[:0]), "0 sample"),
        ({}, (X, Y[1:] > 0), "inconsistent numbers of samples"),
        ({}, (X, Y), "continuous"),
        ({"budget": -1}, (X, Y > 0), "negative"),
        ({"budget": 1.5}, (X, Y > 0), "whole number"),
        ({"budget": "best"}, (X, Y > 0), "or 'auto'"),
        ({"budget": 9}, (X, Y > 0), "the maximum is 8"),
        ({"budget": [2, 9]}, (X, Y > 0), "the maximum is 8"),
        ({"budget": 1, "keep": [0, 1]}, (X, Y > 0), "keep alone takes 2"),
        ({"keep": ["z"]}, (FRAME, Y > 0), "keep names 'z'"),
        ({"groups": [0, 1]}, (X, Y > 0), "each of the 8 columns"),
    ],
)
def test_bad_input_is_refused_by_cause(settings, data, cause):
    with pytest.raises(ValueError, match=cause):
        js.SparseLinearClassifier(**{"budget": 2, **settings}).fit(*data)


@pytest.mark.parametrize(
    ("load", "loss"), [(load_breast_cancer, "auto"), (load_wine, "auto"), (load_wine, "margin")]
)
def test_probabilities_agree_with_labels_and_are_calibrated(load, loss):
    data = load()
    labels = data.target_names[data.target]
    model = js.SparseLinearClassifier(4, loss=loss).fit(data.data[::2], labels[::2])
    probabilities, predicted = model.predict_proba(data.data[1::2]), model.predict(data.data[1::2])
    np.testing.assert_array_equal(model.classes_[probabilities.argmax(1)], predicted)
    accuracy = (predicted == labels[1::2]).mean()
    assert accuracy > 0.88
    assert probabilities.max(1).mean() == pytest.approx(accuracy, abs=0.06)


@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_a_rare_class_is_not_given_up(class_weight):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(4000, 30))
    rare = rows[:, 3] + rows[:, 17] + 0.7 * rng.normal(size=4000) > 3.4
    model = js.SparseLinearClassifier(2, class_weight=class_weight).fit(rows[:1000], rare[:1000])
    assert model.get_support(indices=True).tolist() == [3, 17]
    assert roc_auc_score(rare[1000:], model.decision_function(rows[1000:])) > 0.97
    assert balanced_accuracy_score(rare[1000:], model.predict(rows[1000:])) > (0.85 if class_weight else 0.6)


def test_a_text_column_is_one_group_and_keep_takes_names():
    frame = FRAME.assign(colour=np.array(["red", "green", "blue", "grey"])[np.arange(100) % 4])
    y = 3 * X[:, 1] + np.array([0, 5, -5, 9])[np.arange(100) % 4]
    model = js.SparseLinearRegressor(3, keep=["h"]).fit(frame, y)
    assert model.get_feature_names_out().tolist() == ["b", "h", "colour"]
    assert model.n_connections_ == 3
    np.testing.assert_allclose(model.predict(frame[["colour", "h", "b"]]), y, atol=1e-4)
    assert model.set_output(transform="pandas").transform(frame).equals(frame[["b", "h", "colour"]])


@pytest.mark.parametrize("noise", [0, 0.3])
def test_auto_takes_the_smallest_budget_within_one_standard_error(noise):
    y = X[:, 1] - X[:, 4] + X[:, 6] + noise * np.random.default_rng(1).normal(size=100)
    model = js.SparseLinearRegressor().fit(X, 50 * y)
    assert model.get_support(indices=True).tolist() == [1, 4, 6]
    assert model.cv_results_["budget"].tolist() == list(range(1, 9))
    assert model.cv_results_["validation_loss"][2] == pytest.approx((50 * noise) ** 2, rel=0.4, abs=1e-6)


def test_the_curve_equals_scikit_learns_own_cross_validation():
    groups, cv = np.arange(100) // 10, GroupKFold(4)
    curve = js.SparseLinearRegressor(range(1, 6), cv=cv).fit(X, Y, groups=groups).cv_results_
    scores = cross_val_score(
        js.SparseLinearRegressor(2), X, Y, groups=groups, cv=cv, scoring="neg_mean_squared_error"
    )
    assert curve["validation_loss"][1] == pytest.approx(-scores.mean())


def test_grid_search_over_a_pipeline_with_unequal_folds_compiles_once(compilations):
    js.SparseLinearRegressor(1).fit(X, Y)
    compilations.clear()
    pipeline = make_pipeline(js.SparseLinearRegressor(), LinearRegression())
    search = GridSearchCV(pipeline, {"sparselinearregressor__budget": [1, 2, 3]}, cv=3).fit(X, Y)
    assert search.best_params_ == {"sparselinearregressor__budget": 3}
    assert not compilations


def test_labels_without_noise_are_separated_though_the_ridge_alone_would_not():
    rows = np.random.default_rng(3).normal(size=(2000, 8))
    labels = rows[:, :4] @ [1, -1, 1, 1] > 0.3
    assert js.SparseLinearClassifier(4).fit(rows, labels).score(rows, labels) >= 0.9995


def test_a_ridge_that_is_given_is_the_one_used():
    scaled = (X - X.mean(0)) / X.std(0)
    expected = Ridge(1000).fit(scaled[:, [1, 4]], Y).coef_
    np.testing.assert_allclose(js.SparseLinearRegressor(2, ridge=1000).fit(scaled, Y).coef_[[1, 4]], expected)
    solver = js.AnnealedDilution(2, "squared", ridge=1000)
    np.testing.assert_allclose(js.fit(solver, (scaled, Y)).model.coef[np.array([1, 4])], expected, rtol=1e-4)
    expected = LogisticRegression(C=1 / 0.5, tol=1e-10).fit(scaled[:, [1, 4, 6]], Y > 0).coef_
    model = js.SparseLinearClassifier(3, loss="logistic", ridge=0.5).fit(scaled, Y > 0)
    np.testing.assert_allclose(model.coef_[:, [1, 4, 6]], expected, rtol=1e-4)


def test_without_wrong_labels_the_scores_are_the_log_odds_of_the_probabilities():
    rows, labels = (part[:250] for part in load_breast_cancer(return_X_y=True))
    with np.errstate(all="raise"):
        model = js.SparseLinearClassifier(4).fit(rows, labels)
    np.testing.assert_allclose(model.predict_proba(rows)[:, 1], expit(model.decision_function(rows)))


def test_a_minority_inside_the_other_class_is_not_given_up():
    rng = np.random.default_rng(0)
    rows = np.c_[rng.poisson(1.5, 2000), rng.normal(size=(2000, 7))]
    left = rng.random(2000) < np.where(rows[:, 0] >= 4, 0.5, expit(rows[:, 1] - 2.7))
    model, peer = js.SparseLinearClassifier(2).fit(rows, left), LogisticRegression().fit(rows[:, :2], left)
    assert log_loss(left, model.predict_proba(rows)) < 1.005 * log_loss(left, peer.predict_proba(rows[:, :2]))


@pytest.mark.parametrize("share", [0, 0.05, 0.15])
def test_the_chance_of_a_wrong_label_is_learnt(share, tmp_path):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(2000, 8))
    true = rows[:, :4] @ [1, -1, 1, 1] > 0.3
    model = js.SparseLinearClassifier(4).fit(rows, true ^ (rng.random(2000) < share))
    assert model.label_noise_ == pytest.approx(share, rel=0.3, abs=0)
    assert model.score(rows, true) > 0.985
    js.save(model, tmp_path / "model")
    chances = js.load(tmp_path / "model").predict_proba(rows)[:, 1]
    noise = model.label_noise_
    np.testing.assert_allclose(chances, noise + (1 - 2 * noise) * expit(model.decision_function(rows)))
