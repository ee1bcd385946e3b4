"""What restarts agree on, as further recordings.

A short record leaves a network free to do anything in states that it does not visit, and each restart does
something else there. Their median is steadier than any one of them, so the final fit also learns from that.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxsparse.estimators.dynamic.recordings import Recordings, Signal
from jaxsparse.models.narx import NARX, DivergenceError
from jaxsparse.solvers.dynamic.windows import Signals

_WIDER = 1.15
# Of a made-up sample, beside a measured one.
_WEIGHT = 0.25
# With less, the held-out errors choose the model too.
_LITTLE_TRUST = 0.1
# In standard deviations, past the measured outputs.
_FURTHEST = 0.5


class Consensus(NamedTuple):
    """The measured and the made-up recordings, and the index of the model that is nearest to the median."""

    signals: Signals
    nearest: int

    @classmethod
    def of(cls, models: Sequence[NARX], signals: Signals, held: Signal) -> "Consensus":
        """`signals` are standardised, and `held` weighs the samples that no model was trained on."""
        measured, weight = np.asarray(signals.measured), np.asarray(signals.weight)
        u, y = np.asarray(signals.X)[measured], np.reshape(signals.y, (len(measured), -1))
        low, high = y[measured].min(0) - _FURTHEST, y[measured].max(0) + _FURTHEST

        def runs(inputs: Signal) -> tuple[Signal, Signal, Signal]:
            """These inputs laid out as the record is; each model's free run on them; and their median."""
            laid = np.where(measured[:, None], inputs[np.cumsum(measured) - 1], np.nan)
            found = np.array([_free_run(model, Recordings.read(laid, y)) for model in models])
            return laid, found, np.median(found, axis=0)

        # The median is trusted as far as it does as well as the best model, on the held-out samples.
        laid, found, median = runs(u)
        errors = np.nan_to_num(np.square(np.r_[median[None], found] - y).mean(2)) @ held
        trust = (errors.min() / max(errors[0], np.finfo(float).tiny)) ** 2
        parts, distances = [(laid, y, weight)], np.zeros(len(models))
        for inputs in (u[::-1], np.roll(u, len(u) // 3, axis=0), _WIDER * u):
            laid, found, median = runs(inputs)
            own = _WEIGHT * trust * weight[weight > 0].mean() * ((median >= low) & (median <= high)).all(1)
            distances += np.nan_to_num(np.square(found - median).mean(2)) @ own
            parts.append((laid, np.clip(median, low, high), own))
        u, y, weight = map(_joined, zip(*parts, strict=True))
        both = Signals.read((u, y.reshape(-1, *signals.y.shape[1:]), np.nan_to_num(weight)))
        nearest = np.argmin(distances + errors[1:] * (trust < _LITTLE_TRUST))
        return cls(both.after_lags(models[0].max_lag), int(nearest))


def _joined(parts: Sequence[Signal]) -> Signal:
    """With a gap after each."""
    return np.concatenate([np.concatenate([one, np.nan * one[:1]]) for one in parts])


def _free_run(model: NARX, data: Recordings) -> Signal:
    try:
        return data.predicted(model, None)
    except DivergenceError:
        return np.full(data.y.shape, 1e6)
