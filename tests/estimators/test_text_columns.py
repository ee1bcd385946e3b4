import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy.optimize import minimize_scalar

import jaxsparse as js

LEVELS = np.array([f"level {number:02}" for number in range(40)])


def table(seed, effect, rows=200):
    """Three numbers that matter, and 40 levels whose effects have this standard deviation."""
    rng = np.random.default_rng(seed)
    frame, level = pd.DataFrame(rng.normal(size=(rows, 3)), columns=list("abc")), np.arange(rows) % 40
    y = frame @ [1, 0.4, 0.4] + rng.normal(size=rows) + effect * rng.normal(size=40)[level]
    return frame.assign(text=LEVELS[level]), y.to_numpy()


@pytest.mark.parametrize("seed", range(1, 6))
def test_many_levels_of_noise_take_no_place_but_true_ones_do(seed):
    for effect, wanted in ((0, False), (1, True)):
        assert js.SparseLinearRegressor(3).fit(*table(seed, effect)).get_support()[3] == wanted


def test_the_same_holds_for_classes():
    for seed, effect in np.ndindex(3, 2):
        frame, y = table(seed, 2 * effect, 240)
        assert js.SparseLinearClassifier(3).fit(frame, y > 0).get_support()[3] == effect


def test_effects_are_those_of_a_mixed_model():
    frame, y = table(0, 0.7)
    fixed, levels = np.c_[np.ones(200), frame[list("abc")]], np.eye(40)[np.arange(200) % 40]

    def solved(log_ratio):
        covariance = np.eye(200) + np.exp(log_ratio) * levels @ levels.T
        inverse = np.linalg.inv(covariance)
        rest = y - fixed @ np.linalg.solve(fixed.T @ inverse @ fixed, fixed.T @ inverse @ y)
        deviance = 200 * np.log(rest @ inverse @ rest) + np.linalg.slogdet(covariance)[1]
        return deviance, np.exp(log_ratio) * levels.T @ inverse @ rest

    effects = solved(minimize_scalar(lambda ratio: solved(ratio)[0], bounds=(-5, 5)).x)[1]
    np.testing.assert_allclose(js.SparseLinearRegressor(4).fit(frame, y).coef_[3:], effects, atol=0.08)


def test_names_are_no_input_and_a_single_row_gets_no_effect():
    frame, y = table(0, 0)
    frame = frame.assign(name=[f"school {row}" for row in range(200)], text=["odd", *["even"] * 199])
    model = js.SparseLinearRegressor(5).fit(frame, y + 4 * (np.arange(200) == 0))
    assert not model.coef_[3:].any()
    np.testing.assert_array_equal(model.predict(frame.assign(name="new", text="new")), model.predict(frame))


@pytest.fixture(scope="module")
def shop():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"size": rng.normal(size=120), "age": rng.normal(size=120)})
    frame = frame.assign(member=rng.choice(["no", "yes"], 120), town=["Ayr"] * 80 + ["Bude", "Cork"] * 20)
    y = 2 * frame["size"] + 3 * (frame.member == "yes") + frame.town.map({"Ayr": 0, "Bude": 3, "Cork": 6})
    return frame, y.to_numpy()


@pytest.mark.parametrize("estimator", [js.SparseLinearRegressor(3), js.SparseNetRegressor(8)])
def test_spellings_are_one_level_and_a_new_level_is_the_average(estimator, shop):
    frame, y = shop
    typed = frame.assign(member=frame.member.where(np.arange(120) % 9 > 0, frame.member.str.title() + " "))
    model, row = estimator.set_params(missing="median").fit(typed, y), frame[:1]
    assert model.coding_.levels[2] == ("no", "yes")
    assert model.predict(row.assign(member="YES")) == model.predict(row.assign(member="yes"))
    with pytest.warns(UserWarning, match="'Deal'.*average"):
        new = model.predict(row.assign(town="Deal"))
    assert new == pytest.approx(model.predict(row.assign(town="Ayr")) + 3, abs=0.1)


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas], ids=["polars", "pyarrow"])
def test_other_frames_are_read_by_name(convert, shop):
    frame, y = shop
    frame = frame.assign(size=frame["size"].where(np.arange(120) % 7 > 0))
    estimator = js.SparseLinearRegressor(3, keep=["age"], missing="median")
    expected = estimator.fit(frame, y).predict(frame)
    model = estimator.fit(convert(frame), pl.Series("price", y))
    assert (model.target_name_, model.get_feature_names_out()[1]) == ("price", "age")
    np.testing.assert_array_equal(model.predict(convert(frame[frame.columns[::-1]])), expected)
    assert model.transform(convert(frame)).shape == (120, 3)


def test_a_number_of_noise_does_not_shrink_the_levels_beside_it():
    frame, _ = table(1, 0, 240)
    labels = np.arange(240) % 40 < 20
    model = js.SparseLinearClassifier(4).fit(frame, labels)
    assert (np.abs(model.predict_proba(frame)[:, 1] - labels) < 0.1).all()
