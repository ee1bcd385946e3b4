import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxsparse.models.narx import DivergenceError, Noise
from tests import handmade


def model_of(**settings):
    made = handmade.narx(**settings)
    return getattr(made, "model_", made)


def by_hand(model, u, y, start, stop):
    """`y`, with the rows from `start` to `stop` simulated one by one."""
    signals = np.c_[y, u]
    for t in range(start, stop):
        row = np.array([signals[t - lag, channel] for channel, lag in model.lags.terms])
        signals[t, : y.shape[1]] = model.network(row)
    return signals[:, : y.shape[1]]


def signals(model, length=30):
    random = np.random.default_rng(0)
    return (random.normal(size=(length, len(part))) for part in (model.lags.inputs, model.lags.outputs))


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"outputs": 2, "inputs": 2, "hidden": (4, 3), "output_lags": [[1, 3], [2]]},
        {"output_lags": 0, "input_lags": [0], "links": 8},
        {"inputs": 0, "links": 20},
        {"hidden": (80,), "links": 200},
    ],
)
def test_simulation_is_the_plain_recursion(settings):
    model = model_of(**settings)
    u, y = signals(model)
    simulated = model.simulate(u, y[: model.max_lag])
    np.testing.assert_allclose(
        simulated.reshape(y.shape), by_hand(model, u, y, model.max_lag, 30), atol=1e-10
    )


@pytest.mark.parametrize("horizon", [1, 4, 1000])
def test_prediction_reads_outputs_only_up_to_the_horizon(horizon):
    model = model_of(outputs=2, output_lags=[[1, 3], [2]])
    u, y = signals(model)
    first = model.max_lag
    expected = [by_hand(model, u, y, max(t - horizon + 1, first), t + 1)[t] for t in range(30)]
    np.testing.assert_allclose(model.predict(u, y, horizon), expected, atol=1e-10)


@pytest.mark.parametrize("horizon", [1, 2, 9])
def test_the_noise_model_corrects_predictions_and_bridges_missing_outputs(horizon):
    plain = model_of(outputs=2, output_lags=[[1, 3], [2]])
    taps = np.array([[0.6, 0, 0, 0, 0, 0.2], [-0.3, 0.1, 0, 0, 0, 0]])
    model, (u, y) = dataclasses.replace(plain, noise=Noise(taps, np.array(0.8))), signals(plain)
    y[12, 0] = y[20:23] = np.nan

    def at(last):
        values, errors = np.c_[y, u], np.zeros((36, 3))
        for t in range(4, last + 1):
            row = [values[t - lag, c] + 0.8**lag * errors[t - lag, c] for c, lag in model.lags.terms]
            output = model.network(np.array(row))
            guess = output - sum(taps[:, k] * errors[t - k - 1, :2] for k in range(6))
            values[t, :2] = np.where(np.isnan(y[t]) | (t > last - horizon), guess, y[t])
            errors[t, :2] = output - values[t, :2]
        return values[last, :2]

    np.testing.assert_allclose(model.predict(u, y, horizon), list(map(at, range(30))), atol=1e-10)
    np.testing.assert_array_equal(model.simulate(u, y), plain.simulate(u, y))


def test_running_in_pieces_is_one_simulation(x64):
    model = model_of()
    u, y = signals(model)
    past, early = model.run(model.start(u, y), u[4:17])
    _, late = model.run(past, u[17:])
    np.testing.assert_allclose(np.r_[early, late], model.simulate(u, y)[4:], atol=1e-10)


def test_jit_vmap_and_grad(x64):
    model = model_of()
    u, y = signals(model)
    cost = jax.jit(jax.vmap(jax.value_and_grad(lambda u: jnp.sum(model.simulate(u, y) ** 2))))
    step = 1e-6 * (np.arange(30) == 10)[:, None]
    values, slopes = jax.device_get(cost(np.stack([u - step, u, u + step])))
    assert values[1] == pytest.approx(np.sum(model.simulate(u, y) ** 2))
    assert slopes[1, 10, 0] == pytest.approx((values[2] - values[0]) / 2e-6, rel=1e-5)


def test_divergence_is_an_error_on_the_host_and_a_status_under_jit():
    model = model_of()
    u, y = signals(model, 200)
    network = model.network
    network.mask[0, -1], network.weights[0, -1] = True, 3 * network.scaling.scale[0]
    with pytest.raises(DivergenceError, match=r"diverged at sample \d+") as caught:
        model.simulate(u, y)
    limit = 1e6 * network.scaling.scale[0]
    assert caught.value.sample == np.argmax(
        abs(by_hand(model, u, y, 4, 60) - network.scaling.mean[0]) > limit
    )
    assert jax.jit(lambda u: model.diverged_at(model.simulate(u, y)))(u) == caught.value.sample
    assert model.diverged_at(y) == -1


def test_a_gap_in_the_input_is_refused():
    model = model_of()
    u, y = signals(model)
    u[7] = np.nan
    with pytest.raises(ValueError, match="u holds NaN or infinity at sample 7"):
        model.simulate(u, y)
