import numpy as np
import pandas as pd
import pytest
from scipy.optimize import lsq_linear

import jaxsparse as js

RANDOM = np.random.default_rng(0)
FRAME = pd.DataFrame(RANDOM.normal(size=(600, 6)), columns=list("abcdef"))
NOISE = 0.3 * RANDOM.normal(size=600)


def fitted(y, budget, frame=FRAME, **settings):
    return js.SparseLinearRegressor(budget, curves=True, missing="median", **settings).fit(frame, y)


def test_a_curve_finds_what_no_line_sees_counts_once_and_is_flat_past_the_data():
    truth = np.abs(FRAME["b"]) + 0.3 * FRAME["e"]
    model = fitted(truth + NOISE, 2)
    assert (model.get_feature_names_out().tolist(), model.n_connections_) == (["b", "e"], 2)
    assert np.std(model.predict(FRAME) - truth) < 0.06
    ends = [model.predict(FRAME.assign(b=value)) for value in (FRAME["b"].max(), 1e6)]
    np.testing.assert_allclose(*ends)
    slopes = pd.Series(model.coef_, model.coef_names_)
    np.testing.assert_allclose(slopes.filter(like="e["), 0.3, atol=0.05)


def test_curves_of_noise_do_not_displace_a_weak_straight_input():
    frame, kept = pd.DataFrame(RANDOM.normal(size=(200, 30))), []
    frame[0] = frame[0] > 0
    for seed in range(6):
        y = 0.8 * frame[0] + np.random.default_rng(seed).normal(size=200)
        kept.append(fitted(y, 1, frame).get_support()[0])
    assert all(kept)


def test_common_gaps_get_a_level_and_rare_ones_the_median():
    frame = FRAME.assign(a=FRAME["a"].mask(FRAME["f"] > 1), b=FRAME["b"].mask(FRAME.index < 3)).drop(
        columns="f"
    )
    model = fitted(frame["a"].fillna(4) + FRAME["b"] + NOISE, 2, frame)
    weights = pd.Series(model.coef_, model.coef_names_)
    assert weights["a=(missing)"] == pytest.approx(4, abs=0.2)
    assert "b=(missing)" not in weights


def test_a_list_of_budgets_follows_curves_through_folds_with_their_own_fills():
    frame = FRAME.assign(b=FRAME["b"].mask(FRAME.index % 9 == 0), ward=np.resize(list("xyz"), 600))
    labels = frame["b"].fillna(0) ** 2 + (frame["ward"] == "y") + NOISE > 1
    model = js.SparseLinearClassifier([1, 2, 3], curves=True, missing="median", cv=3).fit(frame, labels)
    assert model.get_feature_names_out().tolist() == ["b", "ward"]
    assert model.score(frame, labels) > 0.88


def test_a_monotone_curve_is_bounded_least_squares():
    y = np.sin(2 * FRAME["a"]) + FRAME["a"] / 2 - FRAME["b"] + NOISE
    model = fitted(y, 2, FRAME[["a", "b"]], monotone={"a": 1}, ridge=0)
    pieces = np.c_[model.coding_.encode(FRAME), np.ones(600)]
    lowest = [0 if name.startswith("a") else -np.inf for name in (*model.coef_names_, "1")]
    peer = lsq_linear(pieces, y, (lowest, np.inf), method="bvls").x
    assert (peer == 0).any()
    np.testing.assert_allclose([*model.coef_, model.intercept_], peer, atol=1e-6)


@pytest.mark.parametrize("curves", [False, True])
def test_a_column_that_helps_only_the_wrong_way_takes_no_place(curves):
    labels = FRAME["a"] * 2 + FRAME["b"] - 0.5 * FRAME["c"] + NOISE > 0
    model = js.SparseLinearClassifier(2, curves=curves, monotone={"a": -1, 1: 1}).fit(FRAME, labels)
    assert model.get_feature_names_out().tolist() == ["b", "c"]


@pytest.mark.parametrize(
    ("monotone", "cause"),
    [
        ({"z": 1}, "not a column"),
        ({"a": 2}, "must map columns"),
        ([1, 0], "must map"),
        ({"ward": 1}, "holds text"),
    ],
)
def test_bad_constraints_are_named(monotone, cause):
    with pytest.raises(ValueError, match=cause):
        fitted(NOISE, 1, FRAME.assign(ward=np.resize(list("xyz"), 600)), monotone=monotone)
