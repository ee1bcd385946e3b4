"""Logged signals, from whatever form a user holds them in."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jaxsparse.core.scaling import Scaling
from jaxsparse.estimators.dynamic.timing import Clock, date_columns, shared_sample_time, timed
from jaxsparse.estimators.frames import as_pandas
from jaxsparse.models.lags import Lags, channel_names, clear_of_gaps
from jaxsparse.models.narx import NARX, DivergenceError

Signal = NDArray[np.float64]

_LONG_STRETCH = 100
_SHORT_BRIDGE = 3
_WINDOW, _PIECE_SAMPLES, _SAMPLE = 4096, 256, 4000


class Stretch(NamedTuple):
    """Samples without a gap. `signals` has the outputs first, and `observed` says which are not bridged."""

    signals: Signal
    observed: NDArray[np.bool_]
    weight: Signal
    rows: slice


@dataclasses.dataclass(frozen=True)
class Recordings:
    """Recordings laid end to end in time order, with a row of NaN for a join or an outage: a gap.

    Attributes:
        u: (samples, inputs).
        y: (samples, outputs).
        places: for each recording, the sample that each of the user's rows became.
        flat: whether y came as (T,).
        sample_time: where the recordings have times.
        counted: (samples,): those that may be learnt from; None for all.
        known: (samples, outputs), once missing outputs are `bridged`: those that were not.
    """

    u: Signal
    y: Signal
    places: list[NDArray[np.int_]]
    flat: bool
    sample_time: float | None = None
    counted: NDArray[np.bool_] | None = None
    known: NDArray[np.bool_] | None = None

    @classmethod
    def read(cls, u: Any, y: Any, clocks: Sequence[Clock | None] | None = None) -> Recordings:
        """From one recording or lists of them. `u` is None for a plain time series.

        By default the clocks are those that pandas objects carry.
        """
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
        places, sample_times, length = [], [], 0
        for number, (ins, out) in enumerate(zip(inputs, outputs, strict=True)):
            where = f" in recording {number}" if len(ys) > 1 else ""
            if len(ins) != len(out):
                raise ValueError(f"u has {len(ins)} samples, but y has {len(out)}{where}")
            if (ins.shape[1], out.shape[1]) != (inputs[0].shape[1], outputs[0].shape[1]):
                raise ValueError(f"the number of channels{where} differs from that in recording 0")
            clock = clocks[number] if clocks else timed(us[number], where) or timed(ys[number], where)
            clock = clock or Clock.even(len(out))
            places.append(length + clock.places)
            sample_times.append(clock.sample_time)
            length += clock.length + 1
        if outputs[0].shape[1] == 0:
            raise ValueError("y has no channels")
        laid = (_laid(parts, places, length - 1) for parts in (inputs, outputs))
        return cls(next(laid), next(laid), places, np.ndim(ys[0]) == 1, shared_sample_time(sample_times))

    @property
    def observed(self) -> NDArray[np.bool_]:
        """(samples, outputs): the outputs that were really measured."""
        return ~np.isnan(self.y) if self.known is None else self.known

    def bridged(self, longest: float = np.inf) -> Recordings:
        """With straight lines through missing outputs, so that only a missing input splits a free run.

        Outputs stay missing where more than `longest` times their usual spacing is.
        """
        y, observed = np.where(self.observed, self.y, np.nan), self.observed
        y[~self._is_logged] = np.nan
        for part in _runs(self._is_logged & ~np.isnan(self.u).any(1)):
            for signal, seen in zip(y[part].T, map(np.flatnonzero, observed[part].T), strict=True):
                if 0 < len(seen) < len(signal):
                    rows, spans = np.arange(seen[0], len(signal)), np.diff(seen, append=len(signal))
                    is_near = np.repeat(spans, spans) <= longest * np.median(spans)
                    signal[rows[is_near]] = np.interp(rows[is_near], seen, signal[seen])
        return dataclasses.replace(self, y=y, known=observed)

    def steady(self, max_lag: int) -> Recordings:
        """For a regression one step ahead: with only short bridges, unless nothing would be left."""
        short = self.bridged(_SHORT_BRIDGE)
        return short if len(short.rows(max_lag)) else self.bridged()

    def without(self, outputs: NDArray[np.bool_]) -> Recordings:
        """With these readings missing."""
        return dataclasses.replace(self, y=np.where(outputs, np.nan, self.y), known=None)

    def since(self, first: int) -> Recordings:
        """The samples from this one on."""
        if first <= 0:
            return self
        return Recordings(
            self.u[first:],
            self.y[first:],
            [np.flatnonzero(self._is_logged[first:])],
            self.flat,
            self.sample_time,
        )

    def logged(self) -> list[slice]:
        """The runs of samples without a join or an outage."""
        return _runs(self._is_logged)

    @property
    def _is_logged(self) -> NDArray[np.bool_]:
        return np.bincount(np.concatenate(self.places), minlength=len(self.y)) > 0

    def locate(self, sample: int) -> tuple[int, int]:
        """The recording and the user's row of a sample."""
        return next(
            (number, int(np.argmax(own == sample))) for number, own in enumerate(self.places) if sample in own
        )

    @property
    def measured(self) -> NDArray[np.bool_]:
        """(samples,): where every channel has a value."""
        return np.asarray(~(np.isnan(self.u).any(1) | np.isnan(self.y).any(1)))

    def stretches(self) -> list[slice]:
        """The runs of samples without a gap."""
        return _runs(self.measured)

    def windows(self, max_lag: int, weight: Signal, most: int) -> list[Stretch]:
        """Pieces without a gap, in which each sample with weight can be explained once.

        A longer record gives about `most` samples, spread over it.
        """
        pieces = []
        for part in self.stretches():
            edges = np.linspace(
                part.start + max_lag, part.stop, -(-(part.stop - part.start) // _WINDOW) + 1
            ).astype(int)
            pieces += [
                slice(start - max_lag, stop)
                for start, stop in itertools.pairwise(edges)
                if weight[start:stop].any()
            ]
        # Each piece costs as much as some hundred samples do.
        sizes = np.array([piece.stop - piece.start - max_lag for piece in pieces])
        if (cost := np.sum(sizes + _PIECE_SAMPLES)) > most:
            longer = np.flatnonzero(sizes >= np.median(sizes) - 1)
            count = min(max(len(pieces) * most // cost, 1), len(longer))
            pieces = [
                pieces[index] for index in longer[(2 * np.arange(count) + 1) * len(longer) // (2 * count)]
            ]
        observed = self.observed
        return [
            Stretch(np.c_[self.y[rows], self.u[rows]], observed[rows], weight[rows], rows) for rows in pieces
        ]

    def sample(self, max_lag: int) -> NDArray[np.int_]:
        """Some of the `rows`, at random: even steps could meet a periodic input at one phase only."""
        return np.sort(np.random.default_rng(0).permutation(self.rows(max_lag))[:_SAMPLE])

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
        return np.nan_to_num(_laid(parts, self.places, len(self.y))[:, 0])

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
        places = [np.flatnonzero((self._is_logged & ~gap)[kept])]
        return Recordings(u, y, places, self.flat, self.sample_time, weight > 0), weight

    def split(self, signal: Signal) -> list[Signal]:
        """A signal that lines up with these recordings, as one array for each in the user's order."""
        return [signal[own] for own in self.places]

    def without_starts(self, max_lag: int) -> Recordings:
        """With NaN for the outputs that start a simulation, and so say nothing of its error."""
        y, rows = np.full_like(self.y, np.nan), self.bridged().rows(max_lag)
        y[rows] = self.y[rows]
        return dataclasses.replace(self, y=y)

    def predicted(self, model: NARX, horizon: int | None) -> Signal:
        """(samples, outputs): each stretch predicted from its own start. A horizon of None is a free run."""
        bridged, first = self.bridged(), model.max_lag
        if not len(bridged.rows(first)):
            raise ValueError(f"more than {first} samples (the largest lag) without a gap are needed")
        result = np.where(bridged.measured[:, None], self.y, np.nan)
        for part in bridged.stretches():
            if (length := part.stop - part.start) > first:
                y = np.vstack([bridged.y[part][:first], self.y[part][first:]])
                try:
                    values = model.predict(self.u[part], y, length if horizon is None else horizon)
                except DivergenceError as error:
                    recording, row = self.locate(part.start + error.sample)
                    raise DivergenceError(row, recording if len(self.places) > 1 else None) from None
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
    """(samples, channels) in float64. NaN stays, and a column of dates goes."""
    values = _without_dates(as_pandas(values))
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
    first = _without_dates(as_pandas(signals[0] if is_several(signals) else signals))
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
    return signals if missing else signals[names + date_columns(signals)]


def _without_dates(signal: Any) -> Any:
    return signal.drop(columns=dates) if (dates := date_columns(signal)) else signal


def _laid(signals: list[Signal], places: list[NDArray[np.int_]], length: int) -> Signal:
    whole = np.full((length, signals[0].shape[1]), np.nan)
    whole[np.concatenate(places)] = np.concatenate(signals)
    return whole


def _runs(holds: NDArray[np.bool_]) -> list[slice]:
    edges = np.flatnonzero(np.diff(holds, prepend=False, append=False))
    return [slice(int(start), int(stop)) for start, stop in edges.reshape(-1, 2)]
