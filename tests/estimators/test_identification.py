"""`SparseNARX` on its defaults, with plants and logs as a control engineer meets them."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, signal
from scipy.signal import lfilter

import jaxsparse as js
from experiments.benchmarks.identification import peers
from experiments.benchmarks.identification.simulated import LONG, fit_percent, problem
from jaxsparse.estimators.dynamic.box_jenkins import BoxJenkins
from jaxsparse.estimators.dynamic.feedback import under_feedback
from jaxsparse.estimators.dynamic.recordings import Recordings
from jaxsparse.estimators.dynamic.spikes import spikes
from jaxsparse.estimators.dynamic.timing import clock_of
from jaxsparse.models.lags import Lags


def slow_lag(seed=0, length=800, colour=0.0):
    """The input, the output without noise, and the output."""
    random = np.random.default_rng(seed)
    u = np.repeat(random.choice([-1.0, 1.0], length // 10), 10)
    clean = lfilter([0, 0.1], [1, -0.95], u)
    return u, clean, clean + lfilter([0.02], [1, -colour], random.normal(size=length))


def first_order(budget=2):
    return js.SparseNARX(budget, output_lags=1, input_lags=1)


def assert_is_the_slow_lag(fitted, tolerance=0.003):
    assert fitted.linear_terms_["y"] == pytest.approx({"y[t-1]": 0.95, "u[t-1]": 0.1}, abs=tolerance)


@pytest.mark.parametrize("kind", ["PI loop", "two modes", "integrator", "dead time"])
def test_the_default_is_no_worse_than_a_long_arx(kind):
    _, train, test = problem(kind, 1)
    fitted = js.SparseNARX().fit(*train)
    assert fit_percent(fitted, fitted.max_lag_, test) > max(
        fit_percent(peers.ARX(LONG, train), 50, test) - 1, 96
    )
    assert fitted.feedback_ == ["u"] * (kind == "PI loop")
    assert "u[t]" not in fitted.terms_
    assert fitted.n_connections_ == fitted.budget_ < 30


def test_the_linear_fit_is_the_least_squares_one_over_weights_and_start():
    random, lags = np.random.default_rng(0), Lags.of([[1, 2], [1]], [0, 3], 2, 1)
    truth = np.array([[0.5, 0.2], [0.2, 0], [-0.3, 0.6], [1, 0], [0.5, -1], [0.1, 0.2]])
    u, taps = random.normal(size=(150, 1)), np.array([[0.7], [0.0]])

    def run(weights, start):
        signals = np.c_[np.zeros((150, 2)), u]
        signals[1:3, :2] = start
        for t in range(3, 150):
            signals[t, :2] = np.r_[[signals[t - lag, c] for c, lag in lags.terms], 1] @ weights
        return signals[:, :2]

    y = run(truth, 0) + 1e-3 * random.normal(size=(150, 2))

    def innovations(theta):
        errors = (run(theta[:12].reshape(6, 2), theta[12:].reshape(2, 2)) - y)[1:]
        return 1e3 * (errors[1:] - taps.T * errors[:-1]).ravel()

    expected = optimize.least_squares(innovations, np.r_[truth.ravel(), np.zeros(4)])
    stretches = Recordings.read(u, y).windows(3, np.ones(150), 1000)
    found = BoxJenkins(stretches, lags, taps, np.full(2, 1e-3)).refit(0.9 * truth, np.ones((6, 2), bool), 20)
    assert found.misfit == pytest.approx(2 * expected.cost, abs=0.5)
    np.testing.assert_allclose(found.weights.ravel(), expected.x[:12], atol=1e-4)


@pytest.mark.parametrize("colour", [0, 0.97])
def test_predictions_leave_only_the_innovations(colour, tmp_path):
    u, _, y = slow_lag(colour=colour)
    js.save(first_order().fit(u, y), tmp_path / "model")
    fitted, (u, _, y) = js.load(tmp_path / "model"), slow_lag(1, colour=colour)
    assert np.std(fitted.predict(u, y) - y) < 1.06 * 0.02
    assert fitted.max_lag_ == 1
    assert fitted.residual_tests(u, y)["passed"].all()
    missed = fitted.residual_tests(u, y + 0.02 * np.roll(u, 9)).set_index("test")["passed"]
    assert not missed["input"]


def test_a_network_under_feedback_learns_the_plant_and_not_the_controller():
    random = np.random.default_rng(0)
    target, disturbance = (
        np.repeat(random.uniform(-3, 3, 25), 40),
        lfilter([0.03], [1, -0.9], random.normal(size=1000)),
    )
    u, x = np.zeros((2, 1000))
    for t in range(1, 1000):
        x[t] = 0.8 * x[t - 1] + 0.3 * np.tanh(u[t - 1])
        u[t] = target[t] - 0.7 * (x[t] + disturbance[t])
    fitted = js.SparseNARX(4, output_lags=1, input_lags=1, n_init=4).fit(u, x + disturbance)
    fresh = np.repeat(random.uniform(-1, 1, 20), 15)
    expected = lfilter([0, 0.3], [1, -0.8], np.tanh(fresh))
    assert fitted.feedback_ == ["u"]
    assert np.std(fitted.simulate(fresh, [0]) - expected) < 0.04 * expected.std()
    slope = fitted.linearise(0.5)
    assert (slope.A.item(), (slope.C @ slope.B).item()) == pytest.approx(
        (0.8, 0.3 / np.cosh(0.5) ** 2), rel=0.08
    )


@pytest.mark.parametrize("noise", [0, 0.01, 0.3])
@pytest.mark.parametrize("hold", [1, 10])
def test_feed_through_is_not_taken_for_feedback(hold, noise):
    random = np.random.default_rng(0)
    u = np.repeat(random.normal(size=2000 // hold), hold)
    assert under_feedback(
        Recordings.read(u, lfilter([1, 0.5], [1, -0.7], u) + noise * random.normal(size=2000))
    ) == [False]


@pytest.mark.parametrize("form", ["index", "column", "seconds"])
def test_times_give_the_order_the_outages_and_the_sample_time(form):
    u, _, y = slow_lag()
    log = pd.DataFrame({"u": u, "y": y}, pd.date_range("2024-03-30 23:00", periods=800, freq="min", tz="CET"))
    log = log[np.arange(800) % 160 < 130][::-1]
    if form == "seconds":
        log.index = pd.Index((log.index - log.index[-1]).total_seconds(), name="time")
    inputs, outputs = (
        (log.reset_index()[["index", "u"]], log["y"].to_numpy()) if form == "column" else (log["u"], log["y"])
    )
    fitted = first_order().fit(inputs, outputs)
    assert_is_the_slow_lag(fitted)
    assert fitted.sample_time_ == fitted.linearise().dt == 60
    assert np.std(fitted.predict(inputs, outputs, horizon=None) - log["y"]) < 0.025
    with pytest.raises(ValueError, match="row 1 of u is not the sample after row 0"):
        fitted.simulate(inputs, [0])
    with pytest.raises(ValueError, match="sample times differ: 60 and 120"):
        fitted.predict(inputs[::2], outputs[::2])


@given(st.integers(0, 1000), st.integers(100, 3000), st.sampled_from([1e-3, 0.7, 60]))
def test_jitter_under_a_quarter_of_a_sample_is_accepted(seed, length, step):
    random = np.random.default_rng(seed)
    ticks = np.arange(length) + 3 * (np.arange(length) >= 30) + 77.5 * (np.arange(length) >= 60)
    order = random.permutation(length)
    clock = clock_of(1.7e9 + step * (ticks + random.uniform(-0.22, 0.22, length))[order], str)
    np.testing.assert_array_equal(clock.places, order + (order >= 30) + (order >= 60))
    assert clock.sample_time == pytest.approx(step, rel=0.01)


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (np.r_[:50, 50.4, 51:100], "50: the sampling is uneven"),
        (np.r_[:50, 50.5:100], "50: the sampling is uneven"),
        (np.r_[:60, 61:140:2], "60: the sampling is uneven"),
        (np.cumsum(np.random.default_rng(0).exponential(size=100)), "uneven"),
        (np.r_[:50, 49:100], "50: an earlier row has the same time"),
        (np.r_[:50, np.nan, 51:100], "50: the time is missing"),
    ],
)
def test_other_uneven_sampling_is_refused_with_its_row(times, message):
    with pytest.raises(ValueError, match=message):
        clock_of(np.asarray(times, float), str)


def test_an_output_measured_at_every_third_sample():
    u, clean, y = slow_lag()
    y[np.arange(800) % 3 > 0] = np.nan
    fitted = js.SparseNARX().fit(u, y)
    for horizon in (1, None):
        assert np.std((fitted.predict(u, y, horizon) - clean)[50:]) < 0.015
    assert fitted.score(u, y) > 0.99


def test_a_spike_is_left_out_and_named():
    u, _, y = slow_lag()
    y[[0, 400]] = -999
    with pytest.warns(UserWarning, match="'y' in row 0, 'y' in row 400"):
        fitted = first_order().fit(u, y)
    assert_is_the_slow_lag(fitted)
    assert fitted.outliers_ == [(0, 0, 0), (0, 400, 0)]


def test_the_answer_to_an_impulse_is_no_spike():
    u = 1.0 * (np.arange(500) % 170 == 30)
    y = 5 * np.roll(u, 2) + 0.01 * np.random.default_rng(0).normal(size=500)
    y[300] = 5
    assert np.flatnonzero(spikes(Recordings.read(u, y))).tolist() == [300]


def test_a_model_of_no_use_is_not_handed_over_in_silence():
    u, y = np.random.default_rng(0).normal(size=(2, 500))
    with pytest.warns(UserWarning, match="the mean of 'y'"):
        assert js.SparseNARX().fit(u, y).verdict_
    with pytest.warns(UserWarning, match="keeps no input"):
        js.SparseNARX(2, output_lags=2, input_lags=1).fit(u, np.sin(0.3 * np.arange(500)))


def test_the_covariance_is_the_spread_over_repeated_experiments():
    fits = [
        first_order().fit(slow_lag()[0], slow_lag()[1] + 0.05 * np.random.default_rng(seed).normal(size=800))
        for seed in range(20)
    ]
    gains = [one.linearise() for one in fits]
    slopes = np.array([[own.A.item(), (own.C @ own.B).item()] for own in gains])
    claimed = np.sqrt(np.diag(fits[0].covariance_))[:2] / fits[0].model_.network.scaling.scale
    np.testing.assert_allclose(slopes.std(0), claimed, rtol=0.35)
    low, high = (
        js.plots.step_response(fits[0], samples=150)
        .axes[0]
        .collections[0]
        .get_paths()[0]
        .vertices[150:152, 1][[0, 1]]
    )
    last = [signal.dstep(own, n=150)[1][0][-1, 0] for own in gains]
    assert abs(high - low) == pytest.approx(2 * 1.96 * np.std(last), rel=0.35)


def test_a_budget_past_the_linear_links_is_still_exact():
    u, _, y = slow_lag()
    fitted = first_order(20).fit(u, y)
    assert fitted.n_connections_ == 20
    assert_is_the_slow_lag(fitted)
    assert fitted.linearise().A.shape == (1, 1)
