import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import KFold

import jaxsparse as js
from jaxsparse.estimators.repeats import Repeats

RNG = np.random.default_rng(0)
X, NEW = RNG.normal(size=(100, 5)), RNG.normal(size=(50, 5))
Y = X[:, 0] + RNG.normal(size=100)
EACH = pytest.mark.parametrize(
    ("estimator", "y"),
    [
        (js.SparseLinearRegressor([1, 2, 5]), Y),
        (js.SparseLinearClassifier(2), Y > 0),
        (js.SparseNetRegressor(30), Y),
        (js.SparseNetClassifier(30), Y > 0),
    ],
    ids=["linear", "linear classes", "network", "network classes"],
)


def scores(estimator, *data):
    return estimator.fit(*data)._scores(NEW)


@EACH
def test_neither_the_unit_of_the_weights_nor_a_second_copy_adds_evidence(estimator, y):
    once = scores(estimator, X, y)
    for data in (
        (X, y, np.full(100, 2.0**-9)),
        (X, y, np.full(100, 2000)),
        (np.tile(X, (2, 1)), np.tile(y, 2)),
    ):
        np.testing.assert_allclose(scores(estimator, *data), once, atol=1e-8)


def test_survey_weights_act_as_their_shares():
    weight = np.random.default_rng(1).integers(1000, 3000, 100)
    whole, shares = (
        scores(js.SparseLinearClassifier(2), X, Y > 0, w) for w in (weight, weight / weight.sum())
    )
    np.testing.assert_allclose(whole, shares, atol=1e-8)


@pytest.mark.parametrize("kind", ["bits", "dummies", "truth table", "one category"])
def test_repeats_in_a_table_of_few_values_are_observations(kind):
    rng = np.random.default_rng(0)
    codes = rng.integers(0, 2 if kind != "dummies" else 4, (4000, 3))
    cells = {"dummies": np.eye(4)[codes].reshape(4000, -1), "one category": codes[:, :1]}.get(kind, codes)
    y = rng.integers(0, 2, 4000) if kind in ("bits", "dummies") else cells.sum(1) % 2
    assert Repeats.of(cells, y, np.ones(4000)).observations.sum() > 0.9 * 4000


def test_real_repeats_teach_a_network_a_weak_interaction():
    cells = np.repeat([[0, 0], [0, 1], [1, 0], [1, 1]], 2, axis=0)
    counts = np.array([590, 410, 395, 605, 402, 598, 607, 393])
    model = js.SparseNetClassifier(8).fit(cells, np.tile([0, 1], 4), counts)
    np.testing.assert_allclose(model.predict_proba(cells[::2])[:, 1], counts[1::2] / 1000, atol=0.02)


def test_uneven_weights_hold_less_evidence_but_one_heavy_row_does_not_swamp_the_rest():
    weight = np.tile([1.5, 4.5], 50)
    assert weight.sum() / Repeats.of(X, Y, weight).unit(weight) == pytest.approx(
        weight.sum() ** 2 / (weight @ weight)
    )
    weight = np.r_[500, np.ones(99)]
    assert Repeats.of(X, Y, weight).unit(weight) == pytest.approx(1)


def test_rounded_measurements_with_survey_weights_count_once():
    rng = np.random.default_rng(0)
    cells = np.column_stack([rng.integers(0, top, 300) for top in (60, 2, 5, 40)])
    found = Repeats.of(cells, rng.integers(0, 100, 300), rng.integers(1000, 3000, 300).astype(float))
    assert found.observations.sum() == pytest.approx(300)


@EACH
def test_a_row_of_weight_0_may_hold_anything(estimator, y):
    junk = np.r_[np.full((20, 5), -999.0), np.full((20, 5), np.nan)]
    padded = np.r_[junk, X], np.r_[np.full(40, np.nan if y.dtype == float else 7), y], np.arange(140) >= 40
    np.testing.assert_array_equal(scores(estimator, *padded), scores(estimator, X, y))


def test_a_category_of_weight_0_is_no_level_and_a_splitter_still_gets_all_rows():
    frame = pd.DataFrame(X, columns=list("abcde")).assign(side=["none"] * 25 + ["left", "right", "left"] * 25)
    model = js.SparseLinearRegressor([1, 2], cv=KFold(4)).fit(frame, Y, np.arange(100) >= 25)
    assert model.coding_.levels[-1] == ("left", "right")
    alone = js.SparseLinearRegressor([1, 2], cv=KFold(3)).fit(frame[25:], Y[25:])
    np.testing.assert_allclose(model.cv_results_["validation_loss"], alone.cv_results_["validation_loss"])


def test_fills_are_weighted():
    frame = pd.DataFrame({"size": [1, 2, 3, 4, np.nan, 9], "side": [*"aaabb", "b"]})
    model = js.SparseLinearRegressor(1, missing="median").fit(frame, np.arange(6.0), [1, 1, 1, 2.5, 1, 4])
    assert model.coding_.fills == (4.0, "b")
