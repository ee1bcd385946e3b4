"""The squared error of a simulation, and its derivatives by forward sensitivities."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsparse.core import xla
from jaxsparse.core.pytree import pytree, static
from jaxsparse.models.lags import Lags
from jaxsparse.models.network import Network, propagate
from jaxsparse.solvers.dynamic.windows import Windows
from jaxsparse.solvers.network.levenberg_marquardt import Linearisation, covariance_of
from jaxsparse.solvers.network.objective import Objective, Pass, Slots

T = TypeVar("T")

# A simulation is held within this many standard deviations of the measurement. An unstable model so has a
# large loss and not an infinite one, and descent can lead away from it.
ERROR_CLIP = 4.0
# The samples whose Jacobian is held at once. It then stays in the cache.
_BLOCK = 512
NOISE_ORDER = 2


@pytree
class FreeRun(Objective):
    """The error of a network that is fed its own past outputs.

    What is fed back for y(t−k) is the measured value plus `memory`ᵏ times the simulation's error there. That
    scales the poles of the error's dynamics by `memory`: 0 is one-step prediction, 1 is a free run, and
    errors fade over about 1 / (1 − memory) samples in between.

    Attributes:
        redundancy: how many residuals count as one independent observation when the evidence is weighed.
        taps: (outputs, `NOISE_ORDER`): the autoregressive filter that whitens the errors, if any.
    """

    windows: Windows
    memory: Any
    redundancy: Any
    lags: Lags = static()
    taps: Any = None

    @property
    def observations(self) -> Array:
        return jnp.sum(self.windows.weight) * len(self.lags.outputs)

    def noise(self, loss: Array, parameters: Array) -> Array:
        return jnp.asarray(self.redundancy * super().noise(loss, parameters))

    def loss(self, network: Network) -> Array:
        def of_group(group: Windows) -> Array:
            return jnp.sum(
                group.weight[:, None] * jnp.square(self.whitened(self.errors(network, group), group.live))
            )

        return self.summed(of_group)

    def linearise(self, network: Network, slots: Slots) -> Linearisation:
        return self.summed(lambda group: self._linearise_group(network, slots, group))

    def link_scores(self, network: Network) -> Array:
        """The fall in the loss if one link were added and all the others refitted.

        Neighbouring lags are nearly collinear, so a gradient alone says little of what a link adds.
        """
        architecture = network.architecture
        source, target = np.nonzero(np.vstack([architecture.allowed, np.ones(architecture.shape[1], bool)]))
        every = Slots(jnp.asarray(source), jnp.asarray(target), jnp.ones(len(source), bool))
        present = jnp.concatenate([network.mask, network.bias_mask[None]])[source, target]
        _, gradient, curvature = self.linearise(network, every)
        own, shared = jnp.diagonal(curvature), curvature * present[:, None]
        explained = covariance_of(shared * present, 1e-11 * own + 1e-20 + ~present) @ shared
        novel = jnp.maximum(own - jnp.sum(shared * explained, axis=0), 1e-10 * own + 1e-20)
        return every.scatter(jnp.square(gradient - gradient @ explained) / novel, architecture.shape)[:-1]

    def all_errors(self, network: Network) -> Array:
        """(groups, steps, outputs, windows): `errors` of each group."""
        errors: Array = lax.map(lambda group: self.errors(network, group), self.windows)
        return errors

    def with_noise_model(self, network: Network, wanted: Array) -> tuple[FreeRun, Array, Array]:
        """This objective with the filter that best whitens the network's errors, if that is wanted.

        Also the mean square of the residuals then, and their correlation with the one before.
        """
        errors, root = self.all_errors(network), jnp.sqrt(self.windows.weight / self.observations)[:, :, None]
        past = jax.vmap(_earlier)(errors, self.windows.live) * root[:, None]
        gram, moment = (
            jnp.einsum("gjtol,gktol->ojk", past, past),
            jnp.einsum("gktol,gtol->ok", past, errors * root),
        )
        ridge = (1e-6 * gram[:, :1, :1] + jnp.finfo(gram.dtype).tiny ** 0.5) * jnp.eye(
            NOISE_ORDER, dtype=gram.dtype
        )
        taps = jnp.where(wanted, jnp.nan_to_num(jnp.linalg.solve(gram + ridge, moment[..., None])[..., 0]), 0)
        residuals = errors * root - jnp.einsum("ok,gktol->gtol", taps, past)
        square = jnp.sum(jnp.square(residuals))
        correlation = jnp.sum(residuals[:, 1:] * residuals[:, :-1]) / (square + jnp.finfo(square.dtype).tiny)
        return dataclasses.replace(self, taps=taps), square, correlation

    def whitened(self, errors: Array, live: Array) -> Array:
        """The innovations of a group's errors."""
        if self.taps is None:
            return errors
        return errors - jnp.sum(self.taps.T[:, None, :, None] * _earlier(errors, live), axis=0)

    def summed(self, of_group: Callable[[Windows], T]) -> T:
        """The sum over the groups of windows, taken one at a time."""
        total: T = jax.tree.map(lambda leaf: leaf.sum(0), lax.map(of_group, self.windows))
        return total

    def errors(self, network: Network, group: Windows) -> Array:
        """(steps, outputs, windows): simulated less measured."""
        fed, width = self.lags.n_fed_back, len(self.lags.terms)
        channel, lag = self.lags.fed_back
        # All that was measured enters at once. Only the errors are left to go round the loop.
        drive = (
            jnp.einsum("rk,rtl->tkl", network.weights[:width], self._measured(group)) + network.bias[:, None]
        )
        loop = dataclasses.replace(network.architecture, inputs=fed)
        faded = network.weights[:fed] * (self.memory ** lag.astype(drive.dtype))[:, None]
        weights = jnp.concatenate([faded, network.weights[width:]])

        def step(recent: Array, now: tuple[Array, ...]) -> tuple[Array, Array]:
            drive, measured, live = now
            error = propagate(loop, weights, drive, recent[lag - 1, channel])[1] - measured
            return jnp.concatenate([_clipped(error, live)[None], recent[:-1]]), error

        measured = group.signals[: len(self.lags.outputs), self.lags.max_lag :].swapaxes(0, 1)
        # A lone window runs on vectors: XLA takes three times as long over matrices of one column.
        each = (..., 0) if drive.shape[-1] == 1 else ...
        start = jnp.zeros((max(lag, default=1), *measured[each].shape[1:]), measured.dtype)
        return lax.scan(step, start, (drive[each], measured[each], group.live[each]))[1].reshape(
            measured.shape
        )

    def _measured(self, group: Windows) -> Array:
        return _lagged(group.signals, self.lags.terms, self.lags.max_lag)

    def _linearise_group(self, network: Network, slots: Slots, group: Windows) -> Linearisation:
        errors = self.errors(network, group)
        steps, outputs, windows = errors.shape
        fed, first, size = self.lags.n_fed_back, self.lags.max_lag, len(slots.active)
        channel, lag = self.lags.fed_back
        fading = (self.memory ** lag.astype(errors.dtype))[:, None]
        past = jnp.pad(_clipped(errors, group.live[:, None]).swapaxes(0, 1), ((0, 0), (first, 0), (0, 0)))
        regressors = self._measured(group)
        if fed:
            regressors = regressors.at[:fed].add(
                fading[..., None] * _lagged(past, self.lags.terms[:fed], first)
            )
        block = math.gcd(steps, 2 ** max((_BLOCK // windows).bit_length() - 1, 0))

        def step(recent: Array, now: tuple[Array, ...]) -> tuple[Array, Array]:
            """∂y(t)/∂θ, (outputs, slots, windows): the direct effect, and that through the past outputs."""
            activity, slopes, feedback, carried, root = now
            total = xla.rows_at(activity, slots.source, 0) * xla.rows_at(slopes, slots.target, 1)
            for term in range(fed):
                total += feedback[term, :, None] * recent[lag[term] - 1, channel[term]]
            # Bounded, so that JᵀJ stays finite along a chaotic path.
            total = jnp.clip(total, -1e15, 1e15)
            innovation = total
            for back in range(0 if self.taps is None else NOISE_ORDER):
                innovation -= self.taps[:, back, None, None] * recent[back]
            return jnp.concatenate([(total * carried[:, None])[None], recent[:-1]]), innovation * root

        def add_block(carry: tuple[Array, Linearisation], part: tuple[Array, ...]) -> tuple[Any, None]:
            regressors, errors, residuals, live, root = part
            forward = Pass.of(network, regressors.swapaxes(0, 1).reshape(-1, block * windows))
            directions = jnp.eye(outputs, dtype=errors.dtype)[..., None] * jnp.ones_like(forward.outputs)
            slopes = (
                jax.vmap(forward.back)(directions).reshape(outputs, -1, block, windows).transpose(2, 0, 1, 3)
            )
            feedback = jnp.einsum("fk,tokl->tfol", fading * network.weights[:fed], slopes)
            activity = forward.activity.reshape(-1, block, windows).swapaxes(0, 1)
            carried = live[:, None] * (jnp.abs(errors) < ERROR_CLIP)
            recent, jacobian = lax.scan(step, carry[0], (activity, slopes, feedback, carried, root))
            jacobian = jacobian.transpose(2, 0, 1, 3).reshape(size, -1)
            added = Linearisation.of((root[:, None] * residuals).ravel(), jacobian)
            return (recent, jax.tree.map(jnp.add, carry[1], added)), None

        recent = jnp.zeros((max([*lag, NOISE_ORDER]), outputs, size, windows), errors.dtype)
        nothing = Linearisation(*(jnp.zeros(shape, errors.dtype) for shape in ((), size, (size, size))))
        parts = (
            regressors.swapaxes(0, 1),
            errors,
            self.whitened(errors, group.live),
            group.live,
            jnp.sqrt(group.weight),
        )
        blocks = tuple(part.reshape(-1, block, *part.shape[1:]) for part in parts)
        return lax.scan(add_block, (recent, nothing), blocks)[0][1]


def _clipped(error: Array, live: Array) -> Array:
    return live * jnp.clip(error, -ERROR_CLIP, ERROR_CLIP)


def _earlier(errors: Array, live: Array) -> Array:
    """(`NOISE_ORDER`, steps, outputs, windows): the errors 1, 2, … samples before."""
    padded = jnp.pad(_clipped(errors, live[:, None]), ((NOISE_ORDER, 0), (0, 0), (0, 0)))
    return jnp.stack([padded[NOISE_ORDER - back : -back] for back in range(1, NOISE_ORDER + 1)])


def _lagged(signals: Array, terms: list[tuple[int, int]], first: int) -> Array:
    """(terms, steps, windows) from (channels, first + steps, windows)."""
    end = signals.shape[1]
    return jnp.stack([signals[channel, first - lag : end - lag] for channel, lag in terms])
