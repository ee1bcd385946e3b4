import numpy as np
import pytest
from scipy.signal import lfilter

from jaxsparse.estimators.dynamic.arx import least_squares, time_constant
from jaxsparse.estimators.dynamic.lag_search import LagSearch
from jaxsparse.estimators.dynamic.recordings import Recordings
from jaxsparse.models.lags import Lags

U = np.random.default_rng(0).normal(size=(3000, 2))
NOISE = 0.05 * np.random.default_rng(1).normal(size=3000)


def chosen(u, y, output_lags=None, input_lags=None, dead_time=None):
    data = Recordings.read(u, y)
    direct = [True] * data.u.shape[1]
    return LagSearch(data.scaled(*data.scalings()), output_lags, input_lags, dead_time, direct).short()


def delayed(signal, lag):
    return np.r_[np.zeros(lag), signal[:-lag]]


def test_each_input_gets_its_own_dead_time():
    lags = chosen(U, lfilter([1], [1, -0.8], delayed(U[:, 0], 1) + delayed(U[:, 1], 25) + NOISE))
    assert lags == Lags(((1, 2),), ((0, 1, 2), (24, 25, 26)))


def test_the_order_reaches_a_distant_output_lag():
    assert chosen(U[:, 0], lfilter([0, 1], [1, 0, 0, 0, 0, -0.7], U[:, 0] + NOISE)).outputs == (
        (1, 2, 3, 4, 5, 6),
    )


def test_a_lag_with_no_linear_effect_is_offered():
    u = U[:, 0]
    assert 4 in chosen(u, delayed(u, 1) + delayed(u, 3) * delayed(u, 4) + NOISE).inputs[0]


def test_what_is_given_stays():
    lags = chosen(U, NOISE, output_lags=[2, 7], input_lags=2, dead_time=[0, 10])
    assert lags == Lags(((2, 7),), ((1, 2), (11, 12)))


def test_long_lags_reach_past_a_dead_time_and_shrink_with_the_record():
    u = U[:, 0]
    data = Recordings.read(u, lfilter([1], [1, -0.8], delayed(u, 70) + NOISE))
    assert {1, 70} <= set(LagSearch(data, None, None, None, [False]).long(False).inputs[0]) - {0}
    short = LagSearch(Recordings.read(u[:200], NOISE[:200]), None, None, None, [False]).long(False)
    assert short == Lags.of(9, 9, 1, 1)


def test_arx_is_least_squares():
    y = 5 + lfilter([0, 2], [1, -0.9], U[:, 0] + NOISE)
    linear = least_squares(Recordings.read(U[:, 0], y), Lags.of(1, 1, 1, 1))
    design = np.c_[y[:-1], U[:-1, 0], np.ones(2999)]
    expected = design @ np.linalg.lstsq(design, y[1:])[0]
    np.testing.assert_allclose(linear.network(design[:, :2]), expected)


def test_the_time_constant_is_that_of_the_slowest_pole():
    y = lfilter([0, 1], np.poly([0.95, 0.5]), U[:, 0])
    linear = least_squares(Recordings.read(U[:, 0], y), Lags.of(2, 1, 1, 1))
    assert time_constant(linear) == pytest.approx(-1 / np.log(0.95))
