"""Counts, amounts, heavy-tailed noise and survival times, against statsmodels and plain transcriptions."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.optimize import minimize
from scipy.special import huber
from sklearn.model_selection import KFold, cross_val_score
from sklearn.utils.estimator_checks import check_estimator

import jaxsparse as js
from jaxsparse.estimators.survival import concordance, kaplan_meier

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(300, 5)) * [1, 10, 0.1, 1, 1] + 3
SCORES = 0.7 * (X[:, 0] - 3) - 0.05 * (X[:, 1] - 3)
YEARS = RANDOM.uniform(0.1, 4, 300)
COUNTS = RANDOM.poisson(YEARS * np.exp(SCORES))
AMOUNTS = RANDOM.gamma(2, 1e5 * np.exp(SCORES))
LIVES = pd.DataFrame(
    {"time": np.ceil(RANDOM.exponential(8 * np.exp(-SCORES))), "event": RANDOM.random(300) < 0.7}
)


@pytest.mark.parametrize("ridge", [None, 0])
def test_poisson_and_gamma_are_statsmodels(ridge):
    for loss, y, family, more in (
        ("poisson", COUNTS, sm.families.Poisson(), {"exposure": YEARS}),
        ("gamma", AMOUNTS, sm.families.Gamma(sm.families.links.Log()), {}),
    ):
        model = js.SparseLinearRegressor(5, loss=loss, ridge=ridge).fit(X, y, **more)
        peer = sm.GLM(y, sm.add_constant(X), family, **more).fit(tol=1e-13)
        np.testing.assert_allclose([model.intercept_, *model.coef_], peer.params, atol=1e-7)
        np.testing.assert_allclose(model.predict(X, **more), peer.fittedvalues, 1e-6)


def test_with_a_ridge_of_zero_no_level_is_shrunk():
    frame = pd.DataFrame({"x": X[:, 0], "ward": np.resize(list("abcdef"), 300)})
    model = js.SparseLinearRegressor(2, loss="poisson", ridge=0).fit(frame, COUNTS)
    peer = sm.GLM(COUNTS, pd.get_dummies(frame, dtype=float), sm.families.Poisson()).fit()
    np.testing.assert_allclose(model.predict(frame), peer.fittedvalues, 1e-6)


@pytest.mark.parametrize("rows", [np.arange(300), np.arange(400) % 300], ids=["plain", "repeated rows"])
def test_cox_is_statsmodels_with_efrons_ties(rows):
    model = js.SparseCox(5).fit(X[rows], LIVES.iloc[rows])
    peer = sm.PHReg(LIVES["time"].to_numpy()[rows], X[rows], LIVES["event"].to_numpy()[rows], ties="efron")
    np.testing.assert_allclose(model.coef_, peer.fit().params, atol=1e-7)
    assert model.predict(X[rows]).mean() == pytest.approx(0, abs=1e-9)


def test_the_survival_curve_is_breslows_where_no_times_tie():
    y = LIVES.assign(time=LIVES["time"] + RANDOM.random(300))
    model = js.SparseCox(2).fit(X, y.to_records(index=False))
    risk, times = np.exp(model.predict(X)), [0, 3, 10]
    steps = {time: 1 / risk[y["time"] >= time].sum() for time in y["time"][y["event"]]}
    hazard = [sum(step for time, step in steps.items() if time <= end) for end in times]
    np.testing.assert_allclose(model.predict_survival(X, times), np.exp(-np.outer(risk, hazard)))
    assert model.baseline_survival_.asof(10) == pytest.approx(np.exp(-hazard[-1]))
    assert np.isnan(model.predict_survival(X, 1e6)).all()


def test_concordance_and_kaplan_meier_are_their_definitions():
    (time, event), risk, weight = LIVES.to_numpy(float).T, SCORES.round(1), YEARS
    known = event[:, None] * ((time[:, None] < time) | ((time[:, None] == time) & (event == 0)))
    pairs, right = known * np.outer(weight, weight), (np.sign(risk[:, None] - risk) + 1) / 2
    assert concordance(LIVES.to_numpy(float), risk, weight) == pytest.approx(
        (pairs * right).sum() / pairs.sum()
    )
    peer, (survival, rows) = sm.SurvfuncRight(time, event), kaplan_meier(LIVES.to_numpy(float), 6)
    assert [survival, (survival * (1 - survival) / rows) ** 0.5] == pytest.approx(
        [peer.surv_prob[5], peer.surv_prob_se[5]]
    )


def test_hubers_fit_is_the_minimum_over_weights_and_scale_however_far_the_outliers():
    y = SCORES + 0.2 * RANDOM.normal(size=300) + 5 * (np.arange(300) < 30)

    def plain(point):
        scale = np.exp(point[3])
        return scale * (huber(1.345, (y - X[:, :2] @ point[:2] - point[2]) / scale) + 0.710164548 / 2).sum()

    for targets in (y, y + 1e9 * (np.arange(300) < 30)):
        model = js.SparseLinearRegressor(2, loss="huber").fit(X, targets)
        np.testing.assert_allclose(
            [*model.coef_[:2], model.intercept_], minimize(plain, np.zeros(4)).x[:3], atol=2e-4
        )


@pytest.mark.parametrize(
    ("estimator", "y", "more"),
    [
        (js.SparseLinearRegressor(loss="poisson"), COUNTS, {"exposure": YEARS}),
        (js.SparseLinearRegressor(loss="gamma"), AMOUNTS, {}),
        (js.SparseLinearRegressor(loss="huber"), SCORES + 0.2 * RANDOM.standard_cauchy(300), {}),
        (js.SparseCox(), LIVES, {}),
    ],
    ids=["poisson", "gamma", "huber", "cox"],
)
def test_validation_finds_the_true_inputs(estimator, y, more):
    assert estimator.fit(X, y, **more).get_support(indices=True).tolist() == [0, 1]


def test_cox_is_cross_validated_swept_and_saved(tmp_path):
    assert cross_val_score(js.SparseCox(2), X, LIVES, cv=KFold(2)).min() > 0.62
    runs = js.sweep(
        js.AnnealedDilution(1, loss="cox"), (X, LIVES.to_numpy(float)), over={"budget": [1, 2]}, folds=3
    )
    assert runs.best_setting() == {"budget": 2}
    js.save(model := js.SparseCox(2).fit(X, LIVES), tmp_path / "model", refits=0)
    np.testing.assert_array_equal(
        js.load(tmp_path / "model").predict_survival(X, 5), model.predict_survival(X, 5)
    )


def test_rows_of_weight_zero_may_hold_anything():
    weight, years, lives = 1 * (np.arange(300) >= 20), YEARS.copy(), LIVES.copy()
    years[:20], lives.loc[:19, "time"] = -1, np.nan
    poisson, cox = js.SparseLinearRegressor(2, loss="poisson"), js.SparseCox(2)
    whole = poisson.fit(X, COUNTS, weight, exposure=years).coef_, cox.fit(X, lives, weight).coef_
    part = poisson.fit(X[20:], COUNTS[20:], exposure=years[20:]).coef_, cox.fit(X[20:], lives[20:]).coef_
    np.testing.assert_allclose(whole, part, 1e-7)


@pytest.mark.parametrize("loss", ["poisson", "gamma", "huber"])
def test_a_network_finds_a_bent_mean(loss):
    random, truth = np.random.default_rng(1), 1.5 * np.tanh(2 * X[:, 0] - 2 * X[:, 3])
    y, more = {
        "poisson": (random.poisson(3 * YEARS * np.exp(truth)), {"exposure": 3 * YEARS}),
        "gamma": (random.gamma(10, np.exp(truth) / 10), {}),
        "huber": (truth + 0.2 * random.normal(size=300) + 1e3 * (np.arange(300) % 12 == 0), {}),
    }[loss]
    predicted = js.SparseNetRegressor(5, loss=loss).fit(X, y, **more).predict(X)
    assert np.abs((predicted if loss == "huber" else np.log(predicted)) - truth).mean() < 0.12


@pytest.mark.parametrize(
    ("estimator", "y", "more", "cause"),
    [
        (js.SparseLinearRegressor(2, loss="poisson"), COUNTS - 1, {}, "negative"),
        (js.SparseNetRegressor(2, loss="poisson"), 0 * COUNTS, {}, "every count in y is 0"),
        (js.SparseLinearRegressor(2, loss="gamma"), COUNTS, {}, "zero or negative"),
        (
            js.SparseLinearRegressor(2, loss="poisson"),
            COUNTS,
            {"exposure": YEARS - 1},
            "exposure must be above 0",
        ),
        (
            js.SparseLinearRegressor(2, loss="poisson"),
            COUNTS,
            {"exposure": YEARS[:5]},
            "each of the 300 rows",
        ),
        (js.SparseLinearRegressor(2), COUNTS, {"exposure": YEARS}, "needs loss='poisson'"),
        (js.SparseCox(2), LIVES.assign(time=LIVES["time"] - 2), {}, "times must not be negative"),
        (js.SparseCox(2), LIVES.assign(event=False), {}, "no event"),
        (js.SparseCox(2), LIVES.assign(event=LIVES["event"] + 1), {}, "these are 1, 2"),
        (js.SparseCox(2), LIVES.assign(time=np.nan), {}, "NaN"),
        (js.SparseCox(2), LIVES.to_numpy(float), {}, "`time` and `event`"),
        (js.SparseLinearRegressor(2), LIVES, {}, "SparseCox"),
        (js.SparseNetRegressor(2), LIVES.to_records(index=False), {}, "SparseCox"),
    ],
)
def test_bad_targets_are_named(estimator, y, more, cause):
    with pytest.raises(ValueError, match=cause):
        estimator.fit(X, y, **more)


def test_an_unnamed_time_and_event_is_not_fitted_in_silence():
    with pytest.warns(UserWarning, match="SparseCox"):
        js.SparseLinearRegressor(2).fit(X, LIVES.to_numpy(float))


@pytest.mark.filterwarnings("ignore:y looks like")
@pytest.mark.parametrize(
    "settings", [{"loss": "poisson"}, {"loss": "gamma"}, {"loss": "huber"}, {"curves": True}], ids=str
)
def test_scikit_learns_checks(settings):
    results = check_estimator(js.SparseLinearRegressor(1, **settings), on_skip=None, on_fail=None)
    failed = [str(each["exception"]) for each in results if each["status"] == "failed"]
    # Its checks of a transformer give targets of 0, whatever the tags say.
    assert [cause for cause in failed if "the gamma loss takes positive amounts" not in cause] == []
