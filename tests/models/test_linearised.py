import numpy as np
import pytest
from scipy import signal

import jaxsparse as js
from jaxsparse.core.scaling import Scaling
from jaxsparse.estimators.dynamic.arx import linear_narx
from jaxsparse.models.lags import Lags
from jaxsparse.models.linearised import Linearised
from tests import handmade


def transfer(b, a):
    lags = Lags.of(len(a) - 1, range(len(b)), 1, 1)
    scale = np.r_[np.full(len(a) - 1, 3.0), np.full(len(b), 0.1)]
    return linear_narx(
        lags, np.r_[np.r_[-np.array(a[1:]), b] * scale, 0][:, None], Scaling(0 * scale, scale), True
    )


@pytest.mark.parametrize(
    ("b", "a", "order", "poles"),
    [
        ([0, 1, 0, 0], [1, -0.5, 0, 0], 1, [0.5]),
        ([2, 1], [1, -1], 1, [1]),
        ([0] * 30 + [1], [1, -0.9], 30, [0.9]),
        ([0, 1, -0.3], np.poly([0.8, 0.3]), 1, [0.8]),
        ([1, 2, 3], [1], 2, []),
        ([4], [1], 0, []),
    ],
)
def test_the_state_space_model_is_minimal_and_has_the_transfer_function(b, a, order, poles):
    linear = Linearised.of(transfer(b, a))
    system, angles = linear.state_space(0.5), np.linspace(0.1, 3, 7)
    assert (len(system.A), system.dt) == (order, 0.5)
    expected = signal.lfilter(b, a, np.ones(40))
    np.testing.assert_allclose(signal.dlsim(system, np.ones(40))[1][:, 0], expected, atol=1e-9)
    np.testing.assert_allclose(linear.step_response(40)[:, 0, 0], expected, atol=1e-9)
    np.testing.assert_allclose(linear.frequency_response(angles)[:, 0, 0], signal.freqz(b, a, angles)[1])
    np.testing.assert_allclose(linear.dominant_poles()[0], poles)


def test_a_network_answers_a_small_change_as_its_linearisation_does():
    model = handmade.narx(outputs=2, inputs=2, links=60)
    linear = Linearised.of(model, [6, 4])
    change = 1e-5 * np.random.default_rng(0).normal(size=(40, 2)) * (np.arange(40) >= 4)[:, None]
    found = model.simulate(linear.u + change, np.tile(linear.y, (4, 1))) - linear.y
    np.testing.assert_allclose(found, signal.dlsim(linear.state_space(1), change)[1], atol=1e-8)
    with pytest.raises(ValueError, match="each of the 2 inputs"):
        Linearised.of(model, 5)


def test_the_plots_draw_the_response():
    model = transfer([0, 0.2], [1, -0.9])
    gain, phase = (ax.lines[0] for ax in js.plots.bode(model).axes)
    expected = signal.freqz([0, 0.2], [1, -0.9], gain.get_xdata())[1]
    np.testing.assert_allclose(gain.get_ydata(), 20 * np.log10(abs(expected)))
    np.testing.assert_allclose(phase.get_ydata(), np.degrees(np.angle(expected)))
    assert js.plots.step_response(model).axes[0].lines[0].get_ydata()[-1] == pytest.approx(2, abs=0.02)
    with pytest.raises(ValueError, match="dynamic model with an input"):
        js.plots.bode(handmade.linear())
