import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.signal import cont2discrete, lfilter
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import TimeSeriesSplit

import jaxsparse as js
from jaxsparse.models.narx import DivergenceError


def noise(seed, *shape):
    return np.random.default_rng(seed).normal(size=shape)


def rmse(a, b):
    return np.sqrt(np.mean(np.square(a - b)))


def first_order(u):
    return lfilter([0, 1], [1, -0.5], u)


def third_order(u):
    return lfilter([0, 1], [1, 0, 0, -0.5], u)


def two_inputs(u):
    return lfilter([0, 1], 1, u[:, 0]) + lfilter([0, 0, 0, -2], 1, u[:, 1])


def with_two_inputs(budget=2):
    return js.SparseNARX(budget, output_lags=0, input_lags=[[1], [1, 3]], n_init=3)


def with_third_order(budget=2, **settings):
    return js.SparseNARX(budget, output_lags=3, input_lags=1, n_init=3, **settings)


@pytest.fixture(scope="module")
def found():
    u = noise(0, 250)
    return js.SparseNARX(2, output_lags=10, input_lags=10).fit(u, first_order(u))


def test_finds_the_two_links_among_ten_lags(found):
    assert found.linear_terms_["y"] == pytest.approx({"y[t-1]": 0.5, "u[t-1]": 1.0}, abs=1e-8)
    assert (found.n_connections_, found.budget_, found.max_lag_) == (2, 2, 10)
    assert found.terms_ == ["y[t-1]", "u[t-1]"]


def test_simulation_and_predictions_line_up_with_the_truth(found):
    u = noise(1, 100)
    y = first_order(u)
    simulated = found.simulate(u, y[:10])
    assert simulated.shape == y.shape
    np.testing.assert_array_equal(simulated[:10], y[:10])
    np.testing.assert_allclose(simulated, y, atol=1e-7)
    np.testing.assert_allclose(found.predict(u, y), y, atol=1e-7)
    assert found.score(u, y) == pytest.approx(1)


def test_too_few_initial_values_say_how_many_are_needed(found):
    with pytest.raises(ValueError, match=r"10 initial values .* 3 were given"):
        found.simulate(np.zeros(50), np.zeros(3))


def test_a_saved_estimator_simulates_alike(found, tmp_path):
    js.save(found, tmp_path / "model.safetensors")
    loaded, u = js.load(tmp_path / "model.safetensors"), noise(2, 100)
    np.testing.assert_array_equal(loaded.simulate(u, np.ones(10)), found.simulate(u, np.ones(10)))
    np.testing.assert_allclose(loaded.arx_.simulate(u, np.ones(10)), found.arx_.simulate(u, np.ones(10)))
    assert loaded.get_params() == found.get_params()


def test_divergence_names_the_sample_and_the_recording(found):
    u = np.zeros(100)
    u[40] = 1e9
    with pytest.raises(DivergenceError, match="sample 41 of recording 1"):
        found.predict([np.zeros(30), u], [np.zeros(30), np.zeros(100)], horizon=None)


def test_lags_for_each_channel_and_columns_by_name():
    u = pd.DataFrame(noise(0, 250, 2), columns=["u0", "u1"])
    y = two_inputs(u.to_numpy())
    fitted = with_two_inputs().fit(u, y)
    assert fitted.linear_terms_["y"] == pytest.approx({"u0[t-1]": 1, "u1[t-3]": -2}, abs=1e-8)
    np.testing.assert_allclose(fitted.simulate(u[["u1", "u0"]], y[:3]), y, atol=1e-7)
    np.testing.assert_allclose(fitted.simulate(pa.table(u[["u1", "u0"]]), y[:3]), y, atol=1e-7)


def test_a_constant_input_is_named_and_gets_no_link():
    u = np.c_[np.full(250, 0.1), noise(0, 250)]
    with pytest.warns(UserWarning, match="'u0' is constant"):
        fitted = with_two_inputs(1).fit(u, two_inputs(u))
    assert fitted.linear_terms_["y"] == pytest.approx({"u1[t-3]": -2}, abs=1e-8)


def test_a_constant_output_is_reproduced():
    u = noise(0, 250, 2)
    fitted = with_two_inputs().fit(u, np.full(250, 7.0))
    np.testing.assert_allclose(fitted.simulate(u, [7, 7, 7]), 7, atol=1e-6)


@pytest.mark.parametrize("joined_by_a_gap", [False, True])
def test_no_row_spans_a_join_or_a_gap(joined_by_a_gap):
    u = [50 + noise(0, 220), noise(1, 120)]
    y = [third_order(u[0])[100:], third_order(u[1])]
    u[0] = u[0][100:]
    if joined_by_a_gap:
        u, y = np.r_[u[0], np.nan, u[1]], np.r_[y[0], np.nan, y[1]]
    fitted = with_third_order().fit(u, y)
    assert fitted.linear_terms_["y"] == pytest.approx({"y[t-3]": 0.5, "u[t-1]": 1}, abs=1e-7)
    np.testing.assert_allclose(fitted.predict(u, y, horizon=None), y, atol=1e-5)


def test_a_recording_shorter_than_the_lags_adds_nothing():
    u = noise(0, 240)
    fitted = with_third_order().fit([u, np.ones(2)], [third_order(u), np.array([9.0, -9.0])])
    assert fitted.linear_terms_["y"] == pytest.approx({"y[t-3]": 0.5, "u[t-1]": 1}, abs=1e-7)


def test_validation_chooses_the_budget_and_a_seed_repeats_the_fit():
    u = noise(0, 250)
    y = third_order(u) + 0.01 * noise(1, 250)
    chooser = with_third_order([1, 2, 3, 4], cv=TimeSeriesSplit(4))
    fitted = clone(chooser).fit(u, y)
    assert fitted.budget_ == fitted.n_connections_ == 2
    assert fitted.cv_results_["budget"].tolist() == [1, 2, 3, 4]
    assert fitted.cv_results_["validation_loss"][0] > 100 * fitted.cv_results_["validation_loss"][1]
    np.testing.assert_array_equal(chooser.fit(u, y).model_.network.weights, fitted.model_.network.weights)


def test_free_run_training_removes_the_bias_of_output_noise():
    u = noise(0, 250)
    y = lfilter([0, 1], [1, -0.9], u)
    noisy = y + 0.7 * noise(1, 250)
    fitted = with_third_order().fit(u, noisy)
    assert rmse(fitted.simulate(u, y[:3]), y) < 0.5 * rmse(fitted.arx_.simulate(u, y[:3]), y)


def test_samples_of_weight_zero_have_no_effect():
    u, kept = noise(0, 330), np.repeat([False, True, False, True, False], [10, 120, 20, 120, 60])
    y = third_order(u) + 0.1 * noise(1, 330)
    weighed = with_third_order().fit(np.where(kept, u, -999), np.where(kept, y, -999), sample_weight=kept)
    cut = with_third_order().fit([u[10:130], u[150:270]], [y[10:130], y[150:270]])
    assert (weighed.linear_terms_, weighed.validation_error_) == (cut.linear_terms_, cut.validation_error_)


def test_frequent_zeros_in_the_weights_do_not_cut_the_record():
    u = noise(0, 250)
    fitted = with_third_order().fit(u, third_order(u), sample_weight=np.arange(250) % 2)
    assert fitted.linear_terms_["y"] == pytest.approx({"y[t-3]": 0.5, "u[t-1]": 1}, abs=1e-7)


def test_a_plain_time_series():
    y = 3 + np.sin(0.3 * np.arange(300))
    fitted = js.SparseNARX(2, output_lags=2, n_init=3).fit(None, y[:200])
    assert fitted.linear_terms_["y"] == pytest.approx({"y[t-1]": 2 * np.cos(0.3), "y[t-2]": -1}, abs=1e-6)
    np.testing.assert_allclose(fitted.simulate(100, y[200:202]), y[200:], atol=1e-4)


def test_a_time_series_driven_by_noise_gets_the_least_squares_weights():
    y = lfilter([1], [1, -1.2, 0.5], noise(0, 200))
    expected = np.linalg.lstsq(np.c_[y[1:-1], y[:-2], np.ones(198)], y[2:])[0][:2]
    fitted = js.SparseNARX(2, output_lags=2, n_init=3).fit(None, y)
    assert list(fitted.linear_terms_["y"].values()) == pytest.approx(expected, abs=0.02)


def test_a_long_record_of_a_nonlinear_system_with_two_outputs():
    def system(u):
        level = lfilter([0, 0.5], [1, -0.7], np.tanh(2 * u))
        return np.c_[level, 1000 + 50 * lfilter([0, 1], [1, -0.4], level)]

    u, fresh, steps = noise(0, 9000), noise(1, 250), []
    measured = system(u) + [0.05, 5] * noise(2, 9000, 2)
    fitted = js.SparseNARX(8, output_lags=1, input_lags=1, n_init=3, effort=0.5)
    fitted.fit(u, measured, progress=lambda done, total: steps.append(done / total))
    error = fitted.simulate(fresh, system(fresh)[:1]) - system(fresh)
    assert fitted.n_connections_ == 8
    assert (np.sqrt(np.mean(error**2, axis=0)) < 0.02 * system(fresh).std(0)).all()
    assert steps == sorted(steps)
    assert (steps[0], steps[-1]) == (0, 1)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"input_lags": [[1], [1], [2]]}, "3 lists of lags, but the data has 2 input channels"),
        ({"output_lags": [0, 1]}, "lag 0 is the value"),
        ({"output_lags": 1.5}, "whole numbers"),
        ({"output_lags": 0, "input_lags": 0}, "nothing to read"),
        ({"output_lags": 60}, "too short for lags up to 60: its longest recording without a gap has 50"),
        ({"dead_time": [1, 2, 3]}, "one for each of the 2 inputs"),
        ({"budget": 99, "hidden": 2}, "the maximum is 11"),
        ({"budget": -1}, "negative"),
        ({"budget": "best"}, "'auto'"),
        ({"cv": 1}, "cv must be"),
        ({"n_init": 0}, "n_init"),
        ({"effort": 0}, "effort"),
        ({"horizon": 0}, "horizon"),
    ],
)
def test_bad_settings_name_their_cause(settings, message):
    estimator = js.SparseNARX(**{"budget": 2, "output_lags": 1, "input_lags": 1, **settings})
    with pytest.raises(ValueError, match=message):
        estimator.fit(noise(0, 50, 2), noise(1, 50))
    with pytest.raises(NotFittedError):
        estimator.simulate(noise(0, 50, 2), [0])


@pytest.mark.parametrize(
    ("u", "y", "message"),
    [
        (np.ones(50), np.ones(49), "u has 50 samples, but y has 49"),
        ([np.ones(50)] * 2, [np.ones(50)] * 3, "u holds 2 recordings, but y holds 3"),
        ([np.ones(50), np.ones((50, 2))], [np.ones(50)] * 2, "channels in recording 1"),
        (np.r_[1, np.inf, 2], np.ones(3), "u holds infinity at sample 1"),
        (np.ones(50), np.full(50, np.nan), "no sample has a value"),
        (np.array(["a", "b"]), np.ones(2), "u must hold real numbers"),
        (np.ones((2, 50, 1)), np.ones(2), "as a list"),
        (np.ones(3), np.ones(3), "too short"),
    ],
)
def test_bad_signals_name_their_cause(u, y, message):
    with pytest.raises(ValueError, match=message):
        js.SparseNARX(2).fit(u, y)


def test_the_curve_of_an_integrator_describes_the_model_that_is_handed_over():
    plant = cont2discrete(([0.05], [8, 1, 0]), 1)

    def record(seed):
        u = np.repeat(np.random.default_rng(seed).choice([-1.0, 1.0], 67), 15)[:1000]
        return u, lfilter(plant[0][0], plant[1], u)

    u, y = record(0)
    measured = y + 0.02 * y.std() * noise(9, 1000)
    fitted = js.SparseNARX([2, 4, 6, 16], output_lags=[1, 4, 8], input_lags=[1, 3, 5], n_init=3).fit(
        u, measured
    )
    assert fitted.budget_ in (4, 6)
    error = rmse(fitted.predict(u, measured, horizon=None), measured) / measured.std()
    assert fitted.validation_error_ == pytest.approx(error, rel=0.3)
    u, y = record(1)
    assert rmse(fitted.simulate(u, y[:8]), y) < 0.05 * y.std()
