"""A dynamic model: a network that reads past outputs and inputs."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsparse.core import xla
from jaxsparse.core.arrays import exact_arithmetic
from jaxsparse.core.budget import bucket
from jaxsparse.core.programs import Program
from jaxsparse.core.pytree import pytree, static
from jaxsparse.core.scaling import Scaling, namespace
from jaxsparse.models.lags import Lags
from jaxsparse.models.network import Network, propagate

# In standard deviations of the training data. No output this far out means anything.
_DIVERGED = 1e6
# A loop with up to this many weights is compiled as one kernel; larger products are a library's work.
_MOST_FUSED = 1000


class DivergenceError(ValueError, ArithmeticError):
    """A simulation left all bounds at `sample`, counted from 0; in `recording`, where there were several."""

    def __init__(self, sample: int, recording: int | None = None) -> None:
        super().__init__(sample, recording)
        self.sample, self.recording = int(sample), recording

    def __str__(self) -> str:
        where = "" if self.recording is None else f" of recording {self.recording}"
        return (
            f"the simulation diverged at sample {self.sample}{where}: the model is unstable for this input "
            "or these initial values. Check that they lie in the range of the training data"
        )


class Past(NamedTuple):
    """The last `max_lag` inputs, (max_lag, inputs), and outputs, (max_lag, outputs), oldest first."""

    u: Any
    y: Any


class Noise(NamedTuple):
    """How past errors foretell the next. An error is the network's output less the measured one.

    Attributes:
        weights: (outputs, order): each output's error is autoregressive with these weights, lag 1 first.
        memory: the network reads a measured y(t−k) plus `memory`ᵏ times the error there. At 0 it reads
            measurements; near 1 it reads its own free run, which no noise enters.
    """

    weights: Any
    memory: Any


@pytree
class NARX:
    """y(t) = network(y(t−1), …, u(t), u(t−1), …), in raw units.

    Signals are (T, channels), or (T,) for one channel. With NumPy weights and NumPy signals, `simulate` and
    `predict` work in float64 and raise `DivergenceError`. Otherwise they are pure JAX functions, for `jit`,
    `vmap` and `grad`, and `diverged_at` is their status.

    Attributes:
        network: its inputs are the regressors, in the order of `lags.terms`.
        lags: the past values that it may read.
        noise: what `predict` knows of the errors, which it starts at 0. A free run does not use it.
    """

    network: Network
    lags: Lags = static()
    noise: Noise | None = None

    @property
    def max_lag(self) -> int:
        """The number of samples that start a simulation."""
        return self.lags.max_lag

    @property
    def connections(self) -> Any:
        """The number of feed-forward and span links."""
        return self.network.connections

    @property
    def mask(self) -> Any:
        """The network's links."""
        return self.network.mask

    @property
    def used_inputs(self) -> Any:
        """(inputs,) bool: the input channels that have a link at some lag."""
        channels = np.array([channel for channel, _ in self.lags.terms]) - len(self.lags.outputs)
        member = channels == np.arange(len(self.lags.inputs))[:, None]
        return (self.network.used_inputs[..., None, :] & member).any(-1)

    @property
    def kept_lags(self) -> Lags:
        """The lags that have a link. Not under `jit`."""
        return self.lags.keep(self.network.used_inputs)

    @property
    def parameters(self) -> Any:
        """The weights that are not 0, row by row, and then the biases. Only with NumPy weights."""
        weights, bias = self.network.masked()
        return np.r_[weights[weights != 0], bias]

    def with_parameters(self, values: Any) -> NARX:
        """This model with other `parameters`."""
        weights, count = self.network.masked()[0], len(self.network.bias)
        weights[weights != 0] = values[:-count]
        return dataclasses.replace(
            self, network=dataclasses.replace(self.network, weights=weights, bias=values[-count:])
        )

    def start(self, u_init: Any, y_init: Any) -> Past:
        """The state after the first `max_lag` samples."""
        u, y = self._signals(u_init, y_init)
        return Past(u[: self.max_lag], y[: self.max_lag])

    def run(self, past: Past, u: Any) -> tuple[Past, Array]:
        """Run free from `past`: the new state, and an output for each row of `u`."""
        past, y = _run(self, past, _channels(u, len(self.lags.inputs), "u"))
        return past, self._shaped(y)

    def simulate(self, u: Any, y_init: Any) -> Any:
        """Run free. `y_init` holds the first `max_lag` outputs; the `len(u)` results start with them."""
        u, y = self._signals(u, y_init)
        y = y[: self.max_lag]
        if namespace(self.network.weights, u, y) is not np:
            return self._shaped(_simulate(self, u, y))
        fused = self.network.weights[len(self.lags.terms) - self.lags.n_fed_back :].size <= _MOST_FUSED
        plain = dataclasses.replace(self, noise=None)
        return self._on_host(lambda: _simulate(plain, _padded(u, "u"), _finite(y, "y"), fused=fused), len(u))

    def predict(self, u: Any, y: Any, horizon: int = 1) -> Any:
        """Each y(t) from the outputs measured up to t − horizon, lined up as in `simulate`.

        An output that is NaN was not measured, and its prediction stands in.
        """
        u, y = self._signals(u, y)
        if len(u) != len(y):
            raise ValueError(f"u has {len(u)} samples, but y has {len(y)}")
        if not isinstance(horizon, int | np.integer) or horizon < 1:
            raise ValueError(f"horizon must be a whole number of samples, 1 or more, not {horizon!r}")
        if horizon >= len(y) - self.max_lag:
            return self.simulate(u, y)
        if namespace(self.network.weights, u, y) is not np:
            return self._shaped(_predict(self, u, y, horizon=horizon))
        _finite(y[: self.max_lag], "y")
        return self._on_host(lambda: _predict(self, _padded(u, "u"), _padded(y), horizon=horizon), len(u))

    __call__ = simulate

    def diverged_at(self, y: Any) -> Any:
        """The first sample at which a simulation is not finite or absurdly large, or −1 if there is none."""
        y = _channels(y, len(self.lags.outputs), "y")
        xp, scaling = namespace(y, self.network.weights), self.network.scaling
        fed = [channel for channel, _ in self.lags.terms[: self.lags.n_fed_back]]
        sound = xp.isfinite(y).all(1)
        for channel in set(fed):
            column = fed.index(channel)
            sound &= abs(y[:, channel] - scaling.mean[column]) < _DIVERGED * scaling.scale[column]
        return xp.where(sound.all(), -1, xp.argmin(sound))

    def rescaled(self, inputs: Scaling, outputs: Scaling) -> NARX:
        """This model for raw signals, if it was fitted to `inputs.apply(u)` and `outputs.apply(y)`."""
        channels = np.array([channel for channel, _ in self.lags.terms])
        join = namespace(inputs.mean, outputs.mean).concatenate
        regressors = jax.tree.map(lambda y, u: join([y, u])[channels], outputs, inputs)
        return dataclasses.replace(self, network=self.network.rescaled(regressors, outputs))

    def _signals(self, u: Any, y: Any) -> tuple[Any, Any]:
        u, y = _channels(u, len(self.lags.inputs), "u"), _channels(y, len(self.lags.outputs), "y")
        for count, name in ((len(y), "initial values of y"), (len(u), "samples of u")):
            if count < self.max_lag:
                raise ValueError(
                    f"{self.max_lag} {name} are needed (the largest lag), but {count} were given"
                )
        return u, y

    def _shaped(self, y: Any) -> Any:
        return y[:, 0] if self.network.flat else y

    def _on_host(self, compute: Callable[[], Array], length: int) -> Any:
        with jax.enable_x64(True), jax.core.eval_context():
            result = np.array(compute())[:length]
        if length and (sample := int(self.diverged_at(result))) >= 0:
            raise DivergenceError(sample)
        return self._shaped(result)


def _channels(signal: Any, channels: int, name: str) -> Any:
    signal = signal if isinstance(signal, jax.Array) else np.asarray(signal)
    if signal.ndim == 1 and (channels == 1 or len(signal) == 0):
        return signal.reshape(len(signal), channels)
    if signal.shape[1:] != (channels,):
        raise ValueError(f"{name} must have the shape (samples, {channels}), not {signal.shape}")
    return signal


def _finite(signal: Any, name: str) -> Any:
    if not np.isfinite(signal).all():
        raise ValueError(f"{name} holds NaN or infinity at sample {np.isfinite(signal).all(1).argmin()}")
    return np.asarray(signal, float)


def _padded(signal: Any, name: str | None = None) -> Any:
    """Like lengths share a compilation. The past never depends on the padding. A name refuses NaN."""
    signal = _finite(signal, name) if name else np.asarray(signal, float)
    return np.pad(signal, ((0, bucket(len(signal), 256, 4) - len(signal)), (0, 0)))


def _loop(model: NARX, u: Array) -> tuple[Callable[[Array, Array], Array], Array]:
    """y(t) as a function of the past outputs that are read and of a drive; and the drives from `max_lag` on.

    What the inputs add to each unit is known beforehand, which leaves a loop over time little to do.
    """
    lags, network = model.lags, model.network
    (weights, bias), fed, regressors = network.masked(), lags.n_fed_back, len(lags.terms)
    known = network.scaling.apply(lags.regressors(u, jnp.zeros((len(u), len(lags.outputs)), u.dtype)))[
        :, fed:
    ]
    loop = dataclasses.replace(network.architecture, inputs=fed)
    loop_weights = jnp.concatenate([weights[:fed], weights[regressors:]])
    scaling = jax.tree.map(lambda leaf: leaf[:fed], network.scaling)

    def output(past: Array, drive: Array) -> Array:
        y: Array = propagate(loop, loop_weights, drive, scaling.apply(past))[1]
        return y

    return output, known @ weights[fed:regressors] + bias


@Program
def _run(model: NARX, past: Past, u: Array, *, fused: bool = False) -> tuple[Past, Array]:
    dtype, first = jnp.result_type(model.network.weights, past.y, u), model.max_lag
    u, (channel, lag) = jnp.concatenate([past.u, u]).astype(dtype), model.lags.fed_back

    def step(recent: Array, drive: Array) -> tuple[Array, Array]:
        y = output(recent[first - lag, channel], drive)
        return jnp.concatenate([recent, y[None]])[1:], y

    with exact_arithmetic():
        output, drives = _loop(model, u)
        scan = functools.partial(lax.scan, step)
        recent, y = (xla.one_kernel(scan) if fused else scan)(past.y.astype(dtype), drives)
    return Past(u[len(u) - first :], recent), y


@Program
def _simulate(model: NARX, u: Array, y_init: Array, *, fused: bool = False) -> Array:
    _, y = _run.function(model, Past(u[: model.max_lag], y_init), u[model.max_lag :], fused=fused)
    return jnp.concatenate([y_init, y])


@Program
def _predict(model: NARX, u: Array, y: Array, *, horizon: int) -> Array:
    """A sample is a pair: the outputs, measured or predicted, and the errors there."""
    dtype, first, (channel, lag) = (
        jnp.result_type(model.network.weights, u, y),
        model.max_lag,
        model.lags.fed_back,
    )
    taps, memory = (jnp.asarray(part, dtype) for part in model.noise or (np.zeros((y.shape[1], 0)), 0))
    depth, fading = max(first, taps.shape[1], 1), memory ** lag.astype(dtype)

    def expected(recent: Array, drive: Array) -> Array:
        """The pair that follows the `depth` before it."""
        values, errors = recent[depth - lag, :, channel].T
        error = jnp.sum(taps.T[::-1] * recent[depth - taps.shape[1] :, 1], axis=0)
        return jnp.stack([output(values + fading * errors, drive) - error, error])

    def observe(recent: Array, now: tuple[Array, Array]) -> tuple[Array, tuple[Array, Array]]:
        guess, measured = expected(recent, now[0]), now[1]
        value = jnp.where(jnp.isnan(measured), guess[0], measured)
        pair = jnp.stack([value, guess[1] + guess[0] - value])
        return jnp.concatenate([recent, pair[None]])[1:], (pair, guess)

    def look_further(nearer: Array, _: None) -> tuple[Array, None]:
        """`nearer[k]` holds the pairs whose horizon is k + 1 shorter than the one being made."""
        back = np.arange(depth, 0, -1)
        recent = nearer[np.minimum(back, len(nearer)) - 1, depth + np.arange(len(drives))[:, None] - back]
        further = jnp.concatenate([start, jax.vmap(expected)(recent, drives)])
        return jnp.concatenate([further[None], nearer[:-1]]), None

    with exact_arithmetic():
        output, drives = _loop(model, u.astype(dtype))
        start = jnp.zeros((depth, 2, y.shape[1]), dtype).at[depth - first :, 0].set(y[:first].astype(dtype))
        # As one kernel this loop is quicker, but jax 0.10.1 then aborts on some models.
        seen, ahead = (
            jnp.concatenate([start, pairs])
            for pairs in lax.scan(observe, start, (drives, y[first:].astype(dtype)))[1]
        )
        if horizon > 1:
            nearer = jnp.stack([ahead, *[seen] * (min(depth, horizon) - 1)])
            ahead = lax.scan(look_further, nearer, length=horizon - 1)[0][0]
    predicted: Array = ahead[depth - first :, 0]
    return predicted
