"""A fitted model's noise model, and the covariance of its weights. Both come from its one-step errors."""

import dataclasses

import numpy as np

from jaxsparse.estimators.dynamic.autoregression import autoregression, innovations, stacked_filters
from jaxsparse.estimators.dynamic.recordings import Recordings, Signal
from jaxsparse.models.narx import NARX, DivergenceError, Noise

_SAMPLES = 16_384
# Below 1, so that a prediction forgets a poor start even where the plant does not.
_MEMORIES = (0.0, 0.5, 0.8, 0.9, 0.97, 0.99)
# A longer memory, and each further weight, must lower the innovations' standard deviation by this share.
_WORTHWHILE = 0.003
_STEP, _PRIOR = 1e-7, 0.1


class Predictor:
    """The one-step errors of models on some standardised and bridged recordings."""

    def __init__(self, data: Recordings, weight: Signal, max_lag: int) -> None:
        self._stretches, self._first = data.windows(max_lag, weight, _SAMPLES), max_lag
        self._weights = [one.weight[max_lag:] / weight[weight > 0].mean() for one in self._stretches]
        self._share = sum(map(np.count_nonzero, self._weights)) / max(len(data.rows(max_lag)), 1)

    def with_noise(self, model: NARX) -> NARX:
        """The model with the noise model that predicts best."""
        best, least = None, np.inf
        for memory in _MEMORIES:
            try:
                filters, spreads = self._noise(self._errors(model, memory))
            except DivergenceError:
                continue
            if (spread := np.log(spreads).mean() + _WORTHWHILE * filters.shape[1]) < least - _WORTHWHILE:
                best, least = Noise(filters, np.array(memory)), spread
        return dataclasses.replace(model, noise=best if best and (best.memory or best.weights.size) else None)

    def covariance(self, model: NARX, scale: Signal) -> Signal:
        """Of the `parameters` once the outputs have this scale. A weak prior bounds the undetermined."""
        memory = float(model.noise.memory) if model.noise else 0.0
        filters, spreads = self._noise(self._errors(model, memory))
        theta = model.parameters
        rows = []
        for step in _STEP * np.eye(len(theta)):
            above, below = (
                self._errors(model.with_parameters(theta + move), memory) for move in (step, -step)
            )
            slopes = [(one - other) / (2 * _STEP * spreads) for one, other in zip(above, below, strict=True)]
            rows.append(
                np.concatenate(
                    [
                        np.nan_to_num(innovations(own, filters) * np.sqrt(weight)[:, None]).ravel()
                        for own, weight in zip(slopes, self._weights, strict=True)
                    ]
                )
            )
        root = np.linalg.qr(
            np.vstack([np.transpose(rows) / np.sqrt(min(self._share, 1)), _PRIOR * np.eye(len(theta))]),
            mode="r",
        )
        factors = np.r_[np.ones(model.network.architecture.units), scale]
        factors = np.r_[factors[np.nonzero(model.network.masked()[0])[1]], factors]
        inverse = factors[:, None] * np.linalg.inv(root)
        return np.asarray(inverse @ inverse.T)

    def _errors(self, model: NARX, memory: float) -> list[Signal]:
        """For each stretch, (samples, outputs) without the start; NaN where an output is missing."""
        outputs, length = len(model.lags.outputs), max(len(one.weight) for one in self._stretches)
        model, errors = dataclasses.replace(model, noise=Noise(np.zeros((outputs, 0)), np.array(memory))), []
        for stretch in self._stretches:
            # All stretches get one length, and so one compilation.
            y, u = np.hsplit(
                np.pad(stretch.signals, ((0, length + 1 - len(stretch.weight)), (0, 0)), "edge"), [outputs]
            )
            own = slice(self._first, len(stretch.weight))
            y[own][~stretch.observed[own]] = np.nan
            errors.append((model.predict(u, y).reshape(y.shape) - y)[own])
        return errors

    def _noise(self, errors: list[Signal]) -> tuple[Signal, Signal]:
        found = [
            autoregression([own[:, output] for own in errors], self._weights)
            for output in range(errors[0].shape[1])
        ]
        filters, spreads = zip(*found, strict=True)
        return stacked_filters(filters), np.array(spreads)
