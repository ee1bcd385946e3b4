import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxsparse.core.scaling import Scaling
from jaxsparse.models.architecture import Architecture
from jaxsparse.models.lags import Lags
from jaxsparse.models.narx import NARX
from jaxsparse.models.network import Network
from jaxsparse.solvers.dynamic.objective import FreeRun
from jaxsparse.solvers.dynamic.windows import Layout
from jaxsparse.solvers.network.objective import Slots

LAGS = Lags.of([[1, 3], [2]], [0, 1], n_outputs=2, n_inputs=1)
SIGNALS = 0.5 * np.random.default_rng(0).normal(size=(200, 3))


def cut(signals, measured, most=None):
    weight = np.convolve(~measured, np.ones(4))[: len(signals)] == 0
    return Layout.of(len(signals), 3, 512).cut(signals, measured, 1.0 * weight, most)


def network():
    architecture, random = Architecture(5, (3,), 2, activation="tanh"), np.random.default_rng(1)
    weights = 0.3 * random.normal(size=architecture.shape) * architecture.allowed
    return Network(
        weights,
        0.1 * random.normal(size=5),
        architecture.allowed,
        Scaling(np.zeros(5), np.ones(5)),
        architecture,
    )


def objective(memory):
    return FreeRun(cut(SIGNALS, np.arange(200) != 100), memory, 1.0, LAGS)


@pytest.mark.parametrize(("memory", "horizon"), [(0.0, 1), (1.0, 1000)])
def test_the_loss_is_the_models_own_error_restarted_at_a_gap(x64, memory, horizon):
    model, parts = NARX(network(), LAGS), (SIGNALS[:100], SIGNALS[101:])
    expected = sum(np.sum((model.predict(p[:, 2:], p[:, :2], horizon) - p[:, :2]) ** 2) for p in parts)
    assert jax.jit(FreeRun.loss)(objective(memory), network()) == pytest.approx(expected)


def test_the_noise_model_is_least_squares_on_the_errors(x64):
    problem = FreeRun(cut(SIGNALS, np.ones(200, bool)), 1.0, 1.0, LAGS)
    fitted = jax.jit(FreeRun.with_noise_model)(problem, network(), True)[0]
    errors = NARX(network(), LAGS).simulate(SIGNALS[:, 2:], SIGNALS[:, :2]) - SIGNALS[:, :2]
    fits = [np.linalg.lstsq(np.c_[own[2:-1], own[1:-2]], own[3:]) for own in errors.T]
    np.testing.assert_allclose(fitted.taps, [fit[0] for fit in fits], atol=1e-5)
    assert jax.jit(FreeRun.loss)(fitted, network()) == pytest.approx(sum(fit[1].item() for fit in fits))


def test_sensitivities_match_automatic_differentiation(x64):
    problem, net = dataclasses.replace(objective(0.9), taps=np.array([[0.9, -0.2], [0.5, 0.1]])), network()
    slots = Slots.of(net, 36)
    group = jax.tree.map(lambda leaf: leaf[0], problem.windows)

    def residuals(theta):
        errors = problem.errors(slots.write(net, theta), group)
        return (problem.whitened(errors, group.live) * group.weight[:, None]).ravel()

    theta = slots.read(net)
    r, jacobian = jax.jit(lambda theta: (residuals(theta), jax.jacfwd(residuals)(theta)))(theta)
    found = jax.jit(FreeRun.linearise)(problem, net, slots)
    np.testing.assert_allclose(found.gradient, jacobian.T @ r, atol=1e-9)
    np.testing.assert_allclose(found.curvature, jacobian.T @ jacobian, atol=1e-9)


def test_an_unstable_model_has_a_finite_loss(x64):
    unstable = dataclasses.replace(network(), weights=1e3 * network().weights)
    assert jnp.isfinite(jax.jit(FreeRun.loss)(objective(1.0), unstable))


@pytest.mark.parametrize("length", [50, 1027, 1028, 5000, 40_001])
def test_windows_count_each_sample_once_and_join_again(length):
    index = np.arange(length)
    windows = cut(index[:, None] * 1.0, index % 700 != 600)
    counted = windows.signals[:, 0, 3:][windows.weight > 0]
    np.testing.assert_array_equal(np.sort(counted), index[(index >= 3) & (index % 700 // 4 != 150)])
    joined = Layout.of(length, 3, 512).join(windows.signals[:, :, 3:].swapaxes(1, 2))
    np.testing.assert_array_equal(joined[3:, 0], index[3:])


def test_a_bounded_search_keeps_the_extremes():
    signal = np.random.default_rng(0).normal(size=(100_000, 1))
    signal[77_777] = 50
    windows = cut(signal, np.ones(100_000, bool), most=4096)
    assert windows.weight.size == 4096
    assert windows.signals.max() == 50
