"""Logged signals, from whatever form a user holds them in."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxsparse.core.scaling import Scaling
from jaxsparse.estimators.frames import as_pandas
from jaxsparse.models.lags import Lags, channel_names, clear_of_gaps
from jaxsparse.models.narx import NARX, DivergenceError

Signal = NDArray[np.float64]

_LONG_STRETCH = 100


@dataclasses.dataclass(frozen=True)
class Recordings:
    """Recordings laid end to end, with a row of NaN between two: a join is then one more gap.

    Attributes:
        u: (samples, inputs).
        y: (samples, outputs).
        joins: the rows that were put between recordings.
        flat: whether y came as (T,).
        counted: (samples,): those that may be learnt from; None for all.
    """

    u: Signal
    y: Signal
    joins: NDArray[np.int_]
    flat: bool
    counted: NDArray[np.bool_] | None = None

    @classmethod
    def read(cls, u: Any, y: Any) -> Recordings:
        """From one recording or lists of them. `u` is None for a plain time series."""
        if y is None:
            raise ValueError("y is required: it holds the measured outputs")
        ys = list(y) if is_several(y) else [y]
        us = [None] * len(ys) if u is None else list(u) if is_several(y) or is_several(u) else [u]
        if len(us) != len(ys):
            raise ValueError(f"u holds {len(us)} recordings, but y holds {len(ys)}")
        us = [in_order(each, given_names(us[0]), "u") for each in us]
        ys = [in_order(each, given_names(ys[0]), "y") for each in ys]
        outputs = [as_signal(each, "y") for each in ys]
        inputs = [
            out[:, :0] if each is None else as_signal(each, "u")
            for each, out in zip(us, outputs, strict=True)
        ]
        for number, (ins, out) in enumerate(zip(inputs, outputs, strict=True)):
            where = f" in recording {number}" if len(ys) > 1 else ""
            if len(ins) != len(out):
                raise ValueError(f"u has {len(ins)} samples, but y has {len(out)}{where}")
            if (ins.shape[1], out.shape[1]) != (inputs[0].shape[1], outputs[0].shape[1]):
                raise ValueError(f"the number of channels{where} differs from that in recording 0")
        if outputs[0].shape[1] == 0:
            raise ValueError("y has no channels")
        joins = np.cumsum([len(out) + 1 for out in outputs])[:-1] - 1
        return cls(_joined(inputs), _joined(outputs), joins, np.ndim(ys[0]) == 1)

    @property
    def measured(self) -> NDArray[np.bool_]:
        """(samples,): where every channel has a value."""
        return np.asarray(~(np.isnan(self.u).any(1) | np.isnan(self.y).any(1)))

    def stretches(self) -> list[slice]:
        """The runs of samples without a gap."""
        edges = np.flatnonzero(np.diff(self.measured, prepend=False, append=False))
        return [slice(int(start), int(stop)) for start, stop in edges.reshape(-1, 2)]

    def rows(self, max_lag: int) -> NDArray[np.int_]:
        """The counted samples that can be explained: those whose last `max_lag` samples cross no gap."""
        clear = clear_of_gaps(self.measured, max_lag)
        return np.flatnonzero(clear if self.counted is None else clear & self.counted)

    def regressors(self, lags: Lags, rows: NDArray[np.int_]) -> Signal:
        """(rows, regressors)."""
        channels = [*self.y.T, *self.u.T]
        return np.stack([channels[channel][rows - lag] for channel, lag in lags.terms], axis=1)

    def weights(self, given: Any) -> Signal:
        """(samples,): a user's sample weights, checked and laid end to end as the signals are."""
        if given is None:
            return np.ones(len(self.y))
        parts = [as_signal(part, "sample_weight") for part in (given if is_several(given) else [given])]
        if [part.shape for part in parts] != [(len(part), 1) for part in self.split(self.y)]:
            raise ValueError("sample_weight must hold one number for each sample of each recording")
        if not all((part >= 0).all() for part in parts) or not any(part.any() for part in parts):
            raise ValueError("sample_weight must not be negative or NaN, nor all zero")
        return np.nan_to_num(_joined(parts)[:, 0])

    def weighed(self, weight: Signal, length: int = 0) -> tuple[Recordings, Signal]:
        """Without the samples of weight 0, each run of which becomes a gap; then with a gap up to `length`.

        Zeros that come so often that they would cut the record to shreds stay, and drive the free run.
        """
        idle = weight == 0
        runs = np.count_nonzero(np.diff(idle.astype(int)) > 0)
        inner = np.maximum.accumulate(~idle) & np.maximum.accumulate(~idle[::-1])[::-1]
        gap = idle & (np.count_nonzero(weight) >= _LONG_STRETCH * runs)
        kept = inner & ~(gap & np.roll(gap, 1))
        padding = max(length - int(kept.sum()), 0)
        u, y = (
            np.pad(np.where(gap[:, None], np.nan, part)[kept], ((0, padding), (0, 0)), constant_values=np.nan)
            for part in (self.u, self.y)
        )
        weight = np.pad(weight[kept], (0, padding))
        return Recordings(u, y, np.flatnonzero(gap[kept]), self.flat, weight > 0), weight

    def split(self, signal: Signal) -> list[Signal]:
        """A signal that lines up with these recordings, as one array for each."""
        return [part[index > 0 :] for index, part in enumerate(np.split(signal, self.joins))]

    def without_starts(self, max_lag: int) -> Recordings:
        """With NaN for the outputs that start a simulation, and so say nothing of its error."""
        y, rows = np.full_like(self.y, np.nan), self.rows(max_lag)
        y[rows] = self.y[rows]
        return dataclasses.replace(self, y=y)

    def predicted(self, model: NARX, horizon: int | None) -> Signal:
        """(samples, outputs): each stretch predicted from its own start. A horizon of None is a free run."""
        if not len(self.rows(model.max_lag)):
            raise ValueError(f"more than {model.max_lag} samples (the largest lag) without a gap are needed")
        result = np.where(self.measured[:, None], self.y, np.nan)
        for part in self.stretches():
            if (length := part.stop - part.start) > model.max_lag:
                try:
                    values = model.predict(self.u[part], self.y[part], length if horizon is None else horizon)
                except DivergenceError as error:
                    recording = int(np.searchsorted(self.joins, part.start))
                    offset = part.start - np.r_[0, self.joins + 1][recording]
                    raise DivergenceError(
                        error.sample + offset, recording if len(self.joins) else None
                    ) from None
                result[part] = values.reshape(length, -1)
        return result

    def scalings(self) -> tuple[Scaling, Scaling]:
        """Of the inputs and of the outputs, from the counted samples that were measured."""
        rows = self.rows(0)
        return Scaling.learn(self.u[rows], np.ones(len(rows))), Scaling.learn(
            self.y[rows], np.ones(len(rows))
        )

    def scaled(self, inputs: Scaling, outputs: Scaling) -> Recordings:
        return dataclasses.replace(self, u=inputs.apply(self.u), y=outputs.apply(self.y))


def is_several(signals: Any) -> bool:
    """Whether this is a list of recordings. A list of short lists of one length is one recording's rows."""
    if not isinstance(signals, list | tuple) or len(signals) == 0 or np.ndim(signals[0]) == 0:
        return False
    if not isinstance(signals[0], list | tuple) or np.ndim(signals[0]) > 1:
        return True
    return max(map(np.size, signals)) > len(signals)


def as_signal(values: Any, name: str) -> Signal:
    """(samples, channels) in float64. NaN stays: it marks a gap."""
    values = as_pandas(values)
    try:
        if np.iscomplexobj(values):
            raise TypeError("they are complex")
        signal = (
            values.to_numpy(float, na_value=np.nan)
            if hasattr(values, "to_numpy")
            else np.asarray(values, float)
        )
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold real numbers: {error}") from error
    if signal.ndim not in (1, 2):
        raise ValueError(
            f"{name} must have the shape (samples,) or (samples, channels), not {signal.shape}; "
            "pass several recordings as a list"
        )
    signal = signal[:, None] if signal.ndim == 1 else signal
    if np.isinf(signal).any():
        raise ValueError(
            f"{name} holds infinity at sample {np.isinf(signal).any(1).argmax()}; mark a gap with NaN"
        )
    return np.asarray(signal)


def given_names(signals: Any) -> list[str] | None:
    """The channels' names in a frame or series, or in the first of a list of them."""
    first = as_pandas(signals[0] if is_several(signals) else signals)
    names: list[Any] = list(first.columns) if hasattr(first, "columns") else [getattr(first, "name", None)]
    return names if names and all(isinstance(name, str) for name in names) else None


def names_of(signals: Any, stem: str, count: int) -> list[str]:
    return given_names(signals) or channel_names(stem, count)


def in_order(signals: Any, names: list[str] | None, stem: str) -> Any:
    """Frames' columns as `names` lists them. Names that were made up from `stem` are not insisted on."""
    if is_several(signals):
        return [in_order(signal, names, stem) for signal in signals]
    signals = as_pandas(signals)
    if names is None or not hasattr(signals, "columns"):
        return signals
    missing = [name for name in names if name not in signals.columns]
    if missing and names != channel_names(stem, len(names)):
        raise ValueError(f"{stem} lacks the columns {missing}; it has {list(signals.columns)}")
    return signals if missing else signals[names]


def _joined(signals: list[Signal]) -> Signal:
    gap = np.full((1, signals[0].shape[1]), np.nan)
    return np.concatenate([part for signal in signals for part in (gap, signal)][1:])
