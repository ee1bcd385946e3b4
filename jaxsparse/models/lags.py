"""Which past values a dynamic model may read."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from jaxsparse.core.scaling import namespace

ChannelLags = tuple[tuple[int, ...], ...]


@dataclass(frozen=True)
class Lags:
    """The lags of each output channel and of each input channel, in rising order.

    They fix the regressors, which are the network's inputs: every output's lags, then every input's.

    >>> lags = Lags.of(2, [[0], [1, 3]], n_outputs=1, n_inputs=2)
    >>> lags.names(), lags.max_lag
    (['y[t-1]', 'y[t-2]', 'u0[t]', 'u1[t-1]', 'u1[t-3]'], 3)
    """

    outputs: ChannelLags
    inputs: ChannelLags

    @classmethod
    def of(cls, output_lags: Any, input_lags: Any, n_outputs: int, n_inputs: int, dead_time: Any = 0) -> Lags:
        """Read lags as a user writes them.

        An integer n means 1…n, and a sequence of integers means exactly those lags; both hold for every
        channel. A sequence that holds sequences has one such entry for each channel. `dead_time`, one
        number or one for each input, is added to the input lags.
        """
        outputs = _by_channel(output_lags, n_outputs, "output", least=1)
        inputs = _by_channel(input_lags, n_inputs, "input", least=0)
        delays = list(dead_time) if _is_sequence(dead_time) else [dead_time] * n_inputs
        if len(delays) != n_inputs or not all(_is_count(delay) for delay in delays):
            raise ValueError(
                f"dead_time must be a number of samples, or one for each of the {n_inputs} inputs, "
                f"not {dead_time!r}"
            )
        delayed = (tuple(lag + int(delay) for lag in own) for own, delay in zip(inputs, delays, strict=True))
        lags = cls(outputs, tuple(delayed))
        if not lags.terms:
            raise ValueError("there are no output lags and no input lags, so the model has nothing to read")
        return lags

    @property
    def terms(self) -> list[tuple[int, int]]:
        """(channel, lag) of each regressor. Channels count the outputs first, then the inputs."""
        return [(channel, lag) for channel, own in enumerate(self.outputs + self.inputs) for lag in own]

    @property
    def max_lag(self) -> int:
        """The number of samples that start a simulation."""
        return max((lag for _, lag in self.terms), default=0)

    @property
    def n_fed_back(self) -> int:
        """The number of regressors that are past outputs. They come first."""
        return sum(map(len, self.outputs))

    @property
    def fed_back(self) -> tuple[Any, Any]:
        """The channel and the lag of each regressor that is a past output, as arrays."""
        channel, lag = np.array(self.terms[: self.n_fed_back], np.int32).reshape(-1, 2).T
        return channel, lag

    def names(self, outputs: Sequence[str] | None = None, inputs: Sequence[str] | None = None) -> list[str]:
        """A name such as `u[t-2]` for each regressor, from the names of the channels."""
        outputs = channel_names("y", len(self.outputs)) if outputs is None else outputs
        inputs = channel_names("u", len(self.inputs)) if inputs is None else inputs
        channels = [*outputs, *inputs]
        return [f"{channels[channel]}[t{f'-{lag}' if lag else ''}]" for channel, lag in self.terms]

    def keep(self, used: Any) -> Lags:
        """Only the regressors where `used`, (regressors,) bool, holds."""
        kept = [term for term, flag in zip(self.terms, np.asarray(used), strict=True) if flag]
        count = len(self.outputs)
        own = tuple(
            tuple(lag for c, lag in kept if c == channel) for channel in range(count + len(self.inputs))
        )
        return Lags(own[:count], own[count:])

    def union(self, other: Lags) -> Lags:
        outputs, inputs = (
            tuple(tuple(sorted({*one, *more})) for one, more in zip(own, others, strict=True))
            for own, others in ((self.outputs, other.outputs), (self.inputs, other.inputs))
        )
        return Lags(outputs, inputs)

    def regressors(self, u: Any, y: Any) -> Any:
        """(T − max_lag, regressors) from signals of shape (T, channels). Row i explains y[max_lag + i]."""
        xp = namespace(u, y)
        signals = xp.concatenate([y, u], axis=1)
        first, end = self.max_lag, len(signals)
        return xp.stack([signals[first - lag : end - lag, channel] for channel, lag in self.terms], axis=1)


def clear_of_gaps(measured: Any, max_lag: int) -> Any:
    """(T,) bool: the samples that a model can explain, as they and the `max_lag` before were measured."""
    xp = namespace(measured)
    gaps = xp.cumsum(xp.pad(~measured, (max_lag + 1, 0), constant_values=True))
    return gaps[max_lag + 1 :] == gaps[: len(measured)]


def channel_names(stem: str, count: int) -> list[str]:
    """`u` for one channel; `u0`, `u1`, … for several."""
    return [stem] if count == 1 else [f"{stem}{channel}" for channel in range(count)]


def _is_count(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= 0


def _is_sequence(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | dict)


def _by_channel(given: Any, channels: int, kind: str, least: int) -> ChannelLags:
    if _is_sequence(given):
        given = list(given)
        if any(map(_is_sequence, given)):
            if len(given) != channels:
                raise ValueError(
                    f"{kind}_lags holds {len(given)} lists of lags, but the data has {channels} {kind} "
                    f"channel{'s' * (channels != 1)}: give one list for each, or one flat list for all"
                )
            return tuple(_one_channel(own, kind, least) for own in given)
    return (_one_channel(given, kind, least),) * channels


def _one_channel(given: Any, kind: str, least: int) -> tuple[int, ...]:
    if _is_count(given):
        return tuple(range(1, int(given) + 1))
    lags = list(given) if _is_sequence(given) else [given]
    if not all(map(_is_count, lags)):
        raise ValueError(f"{kind}_lags must hold whole numbers that are not negative, not {given!r}")
    if lags and min(lags) < least:
        raise ValueError("output_lags must be 1 or more: lag 0 is the value that the model predicts")
    return tuple(sorted(set(map(int, lags))))
