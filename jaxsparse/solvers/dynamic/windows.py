"""A recording, and its cutting into windows that are simulated side by side."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsparse.core.budget import bucket
from jaxsparse.core.data import as_data
from jaxsparse.core.pytree import is_traced, pytree
from jaxsparse.core.scaling import Scaling, namespace
from jaxsparse.models.lags import clear_of_gaps

# A group of windows is worked on at once. Its size bounds the memory that a Jacobian takes.
GROUP_SAMPLES = 16_384
_FEWEST_WINDOWS, _FEWEST_SAMPLES = 4, 10


class Signals(NamedTuple):
    """`Data` whose rows are samples in time: `X` is (T, inputs), and `y` is (T,) or (T, outputs).

    Both are 0 where `measured` is False. A sample whose lags reach into such a gap has no weight.
    """

    X: Array
    y: Array
    weight: Array
    measured: Array

    @classmethod
    def read(cls, data: Sequence[Any]) -> Signals:
        """From `(u, y)` or `(u, y, weight)`, where NaN marks a gap and `u` may be None."""
        if not isinstance(data, tuple | list) or len(data) not in (2, 3):
            raise TypeError("data must be (u, y) or (u, y, weight)")
        xp = jnp if any(isinstance(part, jax.Array) for part in data) else np
        y = xp.asarray(data[1])
        u = xp.zeros((len(y), 0), y.dtype) if data[0] is None else xp.asarray(data[0])
        if not {u.ndim, y.ndim} <= {1, 2} or len(u) != len(y):
            raise ValueError(f"u and y must be (T,) or (T, channels) with one T, not {u.shape} and {y.shape}")
        cells = xp.column_stack([u, y])
        measured = (cells == cells).all(1)
        cells, _, weight = as_data((xp.where(measured[:, None], cells, 0), measured, *data[2:]))
        inputs = cells.shape[1] - y.size // len(y)
        return cls(cells[:, :inputs], cells[:, inputs:].reshape(y.shape), weight, measured)

    def after_lags(self, max_lag: int) -> Signals:
        """With no weight on the samples that can only start a simulation."""
        return self._replace(weight=self.weight * clear_of_gaps(self.measured, max_lag))

    def check_length(self, max_lag: int) -> None:
        """Raise an error unless enough samples count, or they are traced."""
        if not is_traced(self.weight) and (count := np.count_nonzero(self.weight)) < _FEWEST_SAMPLES:
            longest = np.diff(np.flatnonzero(np.r_[True, ~np.asarray(self.measured), True])).max() - 1
            raise ValueError(
                f"the data is too short for lags up to {max_lag}: its longest recording without a gap has "
                f"{longest} samples, which leaves {count} to fit in all, and at least {_FEWEST_SAMPLES} are "
                "needed. Record for longer, or use shorter lags"
            )

    def scalings(self) -> tuple[Scaling, Scaling]:
        """Of the inputs and of the outputs."""
        y = self.y.reshape(len(self.y), -1)
        return Scaling.learn(self.X, self.weight), Scaling.learn(y, self.weight)

    def standardised(self, inputs: Scaling, outputs: Scaling) -> Array:
        """(T, channels), outputs first, and 0 in a gap."""
        xp = namespace(self.X, inputs.mean)
        both = xp.concatenate([outputs.apply(self.y.reshape(len(self.y), -1)), inputs.apply(self.X)], axis=1)
        standardised: Array = xp.where(self.measured[:, None], both, 0)
        return standardised


@pytree
class Windows:
    """Standardised signals, in groups of windows. A window starts from the outputs measured before it.

    Attributes:
        signals: (groups, channels, max_lag + steps, windows); outputs first, and 0 in a gap.
        live: (groups, steps, windows); 0 where a sample or its lags lie in a gap. A run restarts there.
        weight: (groups, steps, windows), how much each sample's error counts.
    """

    signals: Any
    live: Any
    weight: Any


class Layout(NamedTuple):
    """Where the windows of a record lie. They hold each sample from `max_lag` on once.

    Windows overlap: each but the first runs through `run_in` samples that do not count, so that the noise in
    its measured start has died away when the counting begins.
    """

    length: int
    max_lag: int
    steps: int
    run_in: int

    @classmethod
    def of(cls, length: int, max_lag: int, window: int) -> Layout:
        """A record that is at most twice as long as `window` becomes one window."""
        if length - max_lag <= 2 * window:
            return cls(length, max_lag, bucket(length - max_lag, 256, 4), 0)
        return cls(length, max_lag, window, window // 8)

    @property
    def windows(self) -> int:
        return max(-(-(self.length - self.max_lag - self.run_in) // (self.steps - self.run_in)), 1)

    def kept(self, most: int | None) -> int:
        """How many windows hold about `most` samples."""
        return self.windows if most is None else min(self.windows, max(most // self.steps, _FEWEST_WINDOWS))

    def cut(self, signals: Array, measured: Array, weight: Array, most: int | None = None) -> Windows:
        """From (T, channels) signals. With `most`, only about so many samples, spread over the record."""
        step = jnp.arange(-self.max_lag, self.steps)[:, None]
        rows = self.max_lag + (self.steps - self.run_in) * jnp.arange(self.windows) + step
        live = clear_of_gaps(measured, self.max_lag).astype(signals.dtype)
        cells, live, weight = (
            part.at[rows].get(mode="fill", fill_value=0)
            for part in (jnp.asarray(signals), jnp.asarray(live), jnp.asarray(weight))
        )
        weight = weight[self.max_lag :].at[: self.run_in, 1:].set(0)
        parts = [jnp.moveaxis(cells, 2, 0), live[self.max_lag :], weight]
        if (count := self.kept(most)) < self.windows:
            chosen, real = _extremes(jnp.abs(cells).max(0).sum(1), weight.any(0), count)
            parts = [part[..., chosen] * real for part in parts]
        groups = -(-count // max(GROUP_SAMPLES // self.steps, _FEWEST_WINDOWS))

        def grouped(part: Array) -> Array:
            padded = jnp.pad(part, [(0, 0)] * (part.ndim - 1) + [(0, -count % groups)])
            return jnp.moveaxis(padded.reshape(*part.shape[:-1], groups, -1), -2, 0)

        return Windows(*map(grouped, parts))

    def join(self, values: Array) -> Array:
        """(T, channels) from (groups, steps, channels, windows) values of all windows; 0 before `max_lag`."""
        windows = lax.collapse(values.transpose(0, 3, 1, 2), 0, 2)
        whole = jnp.concatenate([windows[0, : self.run_in], lax.collapse(windows[:, self.run_in :], 0, 2)])
        return jnp.pad(whole, ((self.max_lag, 0), (0, 0)))[: self.length]


def _extremes(reach: Array, counted: Array, wanted: int) -> tuple[Array, Array]:
    """Of each of `wanted` runs of counted windows, the one that reaches furthest, and whether there is one.

    Extremes shape a nonlinear model.
    """
    run = (jnp.cumsum(counted) - 1) * wanted // jnp.maximum(counted.sum(), 1)
    member = counted & (run == jnp.arange(wanted)[:, None])
    return jnp.where(member, reach, -1).argmax(1), member.any(1)
