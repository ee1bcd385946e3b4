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


@pytree
class NARX:
    """y(t) = network(y(t−1), …, u(t), u(t−1), …), in raw units.

    Signals are (T, channels), or (T,) for one channel. With NumPy weights and NumPy signals, `simulate` and
    `predict` work in float64 and raise `DivergenceError`. Otherwise they are pure JAX functions, for `jit`,
    `vmap` and `grad`, and `diverged_at` is their status.

    Attributes:
        network: its inputs are the regressors, in the order of `lags.terms`.
        lags: the past values that it may read.
    """

    network: Network
    lags: Lags = static()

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
        return self._on_host(lambda: _simulate(self, _padded(u, "u"), _finite(y, "y"), fused=fused), len(u))

    def predict(self, u: Any, y: Any, horizon: int = 1) -> Any:
        """Each y(t) from the outputs measured up to t − horizon, lined up as in `simulate`."""
        u, y = self._signals(u, y)
        if len(u) != len(y):
            raise ValueError(f"u has {len(u)} samples, but y has {len(y)}")
        if not isinstance(horizon, int | np.integer) or horizon < 1:
            raise ValueError(f"horizon must be a whole number of samples, 1 or more, not {horizon!r}")
        if horizon >= len(y) - self.max_lag:
            return self.simulate(u, y)
        if namespace(self.network.weights, u, y) is not np:
            return self._shaped(_predict(self, u, y, horizon=horizon))
        return self._on_host(
            lambda: _predict(self, _padded(u, "u"), _padded(y, "y"), horizon=horizon), len(u)
        )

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


def _padded(signal: Any, name: str) -> Any:
    """Like lengths share a compilation. The past never depends on the padding that follows it."""
    return np.pad(_finite(signal, name), ((0, bucket(len(signal), 256, 4) - len(signal)), (0, 0)))


@Program
def _run(model: NARX, past: Past, u: Array, *, fused: bool = False) -> tuple[Past, Array]:
    lags, network, first = model.lags, model.network, model.max_lag
    dtype = jnp.result_type(network.weights, past.y, u)
    u = jnp.concatenate([past.u, u]).astype(dtype)
    weights, bias = network.masked()
    fed, regressors = lags.n_fed_back, len(lags.terms)
    channel, lag = np.array(lags.terms[:fed], int).reshape(-1, 2).T
    # What the inputs add to each unit is known beforehand, which leaves the loop little to do.
    known = network.scaling.apply(lags.regressors(u, jnp.zeros((len(u), len(lags.outputs)), dtype)))[:, fed:]
    loop = dataclasses.replace(network.architecture, inputs=fed)
    loop_weights = jnp.concatenate([weights[:fed], weights[regressors:]])
    scaling = jax.tree.map(lambda leaf: leaf[:fed], network.scaling)

    def step(recent: Array, drive: Array) -> tuple[Array, Array]:
        _, y = propagate(loop, loop_weights, drive, scaling.apply(recent[first - lag, channel]))
        return jnp.concatenate([recent, y[None]])[1:], y

    scan = functools.partial(lax.scan, step)
    with exact_arithmetic():
        drives = known @ weights[fed:regressors] + bias
        recent, y = (xla.one_kernel(scan) if fused else scan)(past.y.astype(dtype), drives)
    return Past(u[len(u) - first :], recent), y


@Program
def _simulate(model: NARX, u: Array, y_init: Array, *, fused: bool = False) -> Array:
    _, y = _run.function(model, Past(u[: model.max_lag], y_init), u[model.max_lag :], fused=fused)
    return jnp.concatenate([y_init, y])


@Program
def _predict(model: NARX, u: Array, y: Array, *, horizon: int) -> Array:
    lags, first = model.lags, model.max_lag
    y = y.astype(jnp.result_type(model.network.weights, u, y))
    measured, fed = lags.regressors(u, y), lags.terms[: lags.n_fed_back]

    def look_further(nearer: Array, _: None) -> tuple[Array, None]:
        """`nearer[k]` holds the predictions whose horizon is k + 1 shorter than the one being made."""
        columns = [nearer[lag - 1, first - lag : len(y) - lag, channel, None] for channel, lag in fed]
        _, outputs = model.network.activities(jnp.concatenate([*columns, measured[:, len(fed) :]], axis=1))
        return jnp.concatenate([y.at[first:].set(outputs)[None], nearer[:-1]]), None

    depth = max((lag for _, lag in fed), default=1)
    return lax.scan(look_further, jnp.broadcast_to(y, (depth, *y.shape)), length=horizon)[0][0]
