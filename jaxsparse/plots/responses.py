"""How a dynamic model answers to small changes of its inputs."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from jaxsparse.core.pytree import on_host
from jaxsparse.io.fitted import model_of
from jaxsparse.models.lags import channel_names
from jaxsparse.models.linearised import Linearised
from jaxsparse.models.narx import NARX
from jaxsparse.plots.canvas import BLUE, canvas, labels, new_figure

_BAND = 1.96
# In standard errors. Weights are too correlated, and the response too curved, for whole ones.
_NUDGE = 1e-3
_FREQUENCIES, _TIME_CONSTANTS, _SAMPLES = 400, 5, (20, 2000)


def bode(fitted: Any, u: Any = None) -> Figure:
    """Gain and phase from each input to each output, in a 95% band where the weights' covariance is known.

    Args:
        fitted: a `SparseNARX`, or a bare `NARX`.
        u: the constant input at which a nonlinear model is linearised; by default the mean one.
    """
    response = _Response(fitted, u)
    angles = np.geomspace(min(0.2 / response.settling, 0.01), 0.999 * np.pi, _FREQUENCIES)
    values, moves = response.of(lambda linear: linear.frequency_response(angles))
    with np.errstate(divide="ignore", invalid="ignore"):
        relative, gain = moves / values, 20 * np.log10(np.abs(values))
    curves = {
        "gain, dB": (gain, 20 / np.log(10) * np.linalg.norm(relative.real, axis=0)),
        "phase, °": (
            np.degrees(np.unwrap(np.angle(values), axis=0)),
            np.degrees(np.linalg.norm(relative.imag, axis=0)),
        ),
    }
    figure = response.draw(angles / response.sample_time, curves, "radians a unit of time")
    for ax in figure.axes:
        ax.set_xscale("log")
    return figure


def step_response(fitted: Any, u: Any = None, samples: int | None = None) -> Figure:
    """Each output after a small step of each input, per unit of the step, in a 95% band as for `bode`.

    Args:
        fitted: a `SparseNARX`, or a bare `NARX`.
        u: as for `bode`.
        samples: how many to show; by default until the slowest mode has settled.
    """
    response = _Response(fitted, u)
    count = response.settling if samples is None else samples
    values, moves = response.of(lambda linear: linear.step_response(count))
    return response.draw(
        np.arange(count) * response.sample_time,
        {"step response": (values, np.linalg.norm(moves, axis=0))},
        "time",
    )


class _Response:
    """A model's linearisation, and those after a nudge along each principal axis of its covariance."""

    def __init__(self, fitted: Any, u: Any) -> None:
        model = on_host(model_of(fitted))
        if not isinstance(model, NARX) or not model.lags.inputs:
            raise ValueError("a response needs a dynamic model with an input")
        self.sample_time = getattr(fitted, "sample_time_", 1.0)
        self._names = [
            labels(getattr(fitted, f"{kind}_names_", channel_names(stem, len(own))), len(own))
            for kind, stem, own in (("output", "y", model.lags.outputs), ("input", "u", model.lags.inputs))
        ]
        self._linear, self._nudged = Linearised.of(model, u), []
        if (covariance := getattr(fitted, "covariance_", None)) is not None:
            spreads = np.sqrt(np.diag(covariance))
            variances, axes = np.linalg.eigh(covariance / np.outer(spreads, spreads))
            for move in (spreads[:, None] * axes * np.sqrt(np.maximum(variances, 0))).T:
                nudged = model.with_parameters(model.parameters + _NUDGE * move)
                self._nudged.append(Linearised.of(nudged, u, near=self._linear.y))

    @property
    def settling(self) -> int:
        """In samples."""
        slowest = np.abs(self._linear.dominant_poles()[0]).max(initial=0)
        time_constant = -1 / np.log(np.clip(slowest, 1e-9, 1 - 1e-9))
        return int(np.clip(2 * len(self._linear.a) + _TIME_CONSTANTS * time_constant, *_SAMPLES))

    def of(self, function: Callable[[Linearised], np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Its value, and its change by a standard error along each axis."""
        values = function(self._linear)
        return values, np.reshape(
            [(function(one) - values) / _NUDGE for one in self._nudged], (-1, *values.shape)
        )

    def draw(self, x: np.ndarray, curves: dict[str, tuple[np.ndarray, np.ndarray]], unit: str) -> Figure:
        """Each curve is its values and their standard errors, (x, outputs, inputs)."""
        outputs, inputs = self._names
        figure = new_figure(max(4.0 * len(inputs), 6.4), 0.6 + 2.4 * len(outputs) * len(curves))
        panels = figure.subplots(len(outputs) * len(curves), len(inputs), sharex=True, squeeze=False)
        for (output, curve, column), ax in np.ndenumerate(panels.reshape(len(outputs), len(curves), -1)):
            title = list(curves)[curve]
            values, errors = (part[:, output, column] for part in curves[title])
            canvas(ax)
            ax.plot(x, values, color=BLUE)
            ax.margins(x=0, y=0.15)
            if self._nudged:
                # Where the input had no power the band is endless, and must not set the scale.
                ax.set_ylim(ax.get_ylim())
                ax.fill_between(
                    x, values - _BAND * errors, values + _BAND * errors, color=BLUE, alpha=0.2, linewidth=0
                )
            ax.grid(alpha=0.25)
            ax.set(ylabel=title, title="" if curve else f"{inputs[column]} to {outputs[output]}")
        for ax in panels[-1]:
            ax.set_xlabel(unit)
        return figure
