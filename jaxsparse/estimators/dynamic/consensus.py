"""What restarts agree on, as further recordings.

A short record leaves a network free to do anything in the states that it does not visit, and each restart does
something else there. Their median is steadier than any one of them, so the final fit also learns from that.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from jaxsparse.estimators.dynamic.recordings import Recordings, Signal
from jaxsparse.models.narx import NARX, DivergenceError
from jaxsparse.solvers.dynamic.windows import Signals

_WIDER = 1.15
# Of a made-up sample, beside a measured one.
_WEIGHT = 0.25
# In standard deviations, past the measured outputs.
_FURTHEST = 0.5


class Consensus(NamedTuple):
    """The measured and the made-up recordings, and the index of the model that is nearest to the median."""

    signals: Signals
    nearest: int

    @classmethod
    def of(cls, models: Sequence[NARX], signals: Signals, held: Signal) -> "Consensus":
        """`signals` are standardised, and `held` weighs the samples that no model was trained on."""
        measured, count = np.asarray(signals.measured), np.count_nonzero(signals.measured)
        u, y = np.asarray(signals.X)[measured], np.reshape(signals.y, (len(measured), -1))
        low, high = y[measured].min(0) - _FURTHEST, y[measured].max(0) + _FURTHEST
        real = Recordings.read(np.where(measured[:, None], signals.X, np.nan), y)

        def runs(inputs: Signal) -> Signal:
            data = replace(real, u=np.where(measured[:, None], inputs[np.cumsum(measured) - 1], np.nan))
            return np.array([_free_run(model, data) for model in models])

        # The median is trusted as far as it does as well as the best model, on the held-out samples.
        known = runs(u)
        errors = [
            held @ np.nan_to_num(np.square(run - y).mean(1)) for run in (np.median(known, axis=0), *known)
        ]
        trust = _WEIGHT * min(min(errors) / max(errors[0], np.finfo(float).tiny), 1) ** 2
        parts, distances = [(real.u, y, np.asarray(signals.weight))], np.zeros(len(models))
        for inputs in (u[::-1], np.roll(u, count // 3, axis=0), _WIDER * u):
            found = runs(inputs)
            median = np.median(found, axis=0)
            weight = (
                trust
                * ((median >= low) & (median <= high)).all(1)
                * np.mean(signals.weight, where=signals.weight > 0)
            )
            distances += np.nan_to_num(np.square(found - median).mean(2)) @ weight
            parts.append(
                (
                    np.where(measured[:, None], inputs[np.cumsum(measured) - 1], np.nan),
                    np.clip(median, low, high),
                    weight,
                )
            )
        u, y, weight = (
            np.concatenate([np.concatenate([one, np.nan * one[:1]]) for one in own])
            for own in zip(*parts, strict=True)
        )
        both = Signals.read((u, y.reshape(-1, *signals.y.shape[1:]), np.nan_to_num(weight)))
        return cls(
            both.after_lags(models[0].max_lag),
            int(np.argmin(distances + np.array(errors[1:]) * (trust < _WEIGHT / 10))),
        )


def _free_run(model: NARX, data: Recordings) -> Signal:
    try:
        return data.predicted(model, None)
    except DivergenceError:
        return np.full(data.y.shape, 1e6)
