"""A dynamic model near a steady state, as a linear difference equation."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, signal

from jaxsparse.core.pytree import on_host
from jaxsparse.models.narx import NARX

Floats = NDArray[np.float64]

# In standard deviations of the signals.
_STEP, _SETTLED, _NEGLIGIBLE = 1e-4, 1e-7, 1e-8
_SETTLING_STEPS = 2000
_FAINT = 0.003  # of the largest mode


class Linearised(NamedTuple):
    """Δy(t) = Σ a[k] Δy(t−k) + Σ b[k] Δu(t−k), with a[0] = 0, for signals in standard deviations.

    Attributes:
        a: (lags + 1, outputs, outputs).
        b: (lags + 1, outputs, inputs).
        y: the outputs at which it holds, in raw units. `u` are the inputs.
        scales: the standard deviations of the outputs, and of the inputs.
    """

    a: Floats
    b: Floats
    y: Floats
    u: Floats
    scales: tuple[Floats, Floats]

    @classmethod
    def of(cls, model: NARX, u: Any = None, near: Floats | None = None) -> Linearised:
        """At the steady state for this constant input, by default the mean one; sought from `near`."""
        model = on_host(model)
        network, outputs, (channel, lag) = (
            model.network,
            len(model.lags.outputs),
            np.transpose(model.lags.terms),
        )
        level, scale = np.zeros(outputs + len(model.lags.inputs)), np.ones(outputs + len(model.lags.inputs))
        level[:outputs] = np.ravel(network(network.scaling.mean))
        level[channel], scale[channel] = network.scaling.mean, np.abs(network.scaling.scale)
        if u is not None:
            if np.size(u) != len(level) - outputs or not np.isfinite(u := np.asarray(u, float)).all():
                raise ValueError(
                    f"u must hold one finite number for each of the {len(level) - outputs} inputs"
                )
            level[outputs:] = np.ravel(u)
        units, terms = network.architecture.units, len(channel)
        if network.masked()[0][terms:].any():
            level[:outputs] = _steady_state(model, level, scale, near)
            steps = _STEP * np.diag(scale[channel])
            slopes = np.reshape(
                network(level[channel] + steps) - network(level[channel] - steps), (terms, -1)
            ) / (2 * _STEP)
        else:
            slopes = network.masked()[0][:terms, units:] * np.sign(network.scaling.scale)[:, None]
        table = np.zeros((lag[slopes.any(1)].max(initial=0) + 1, outputs, len(level)))
        table[lag[slopes.any(1)], :, channel[slopes.any(1)]] = slopes[slopes.any(1)] / scale[:outputs]
        y, u = np.split(level, [outputs])
        return cls(table[..., :outputs], table[..., outputs:], y, u, (scale[:outputs], scale[outputs:]))

    def frequency_response(self, angles: Floats) -> NDArray[np.complex128]:
        """(angles, outputs, inputs) in raw units, at these radians a sample."""
        return np.asarray(self._at(np.exp(1j * angles)) * self._units)

    def step_response(self, samples: int) -> Floats:
        """(samples, outputs, inputs) in raw units, after a step of 1 at sample 0."""
        depth = len(self.a) - 1
        response, drives = np.zeros((depth + samples, *self.b.shape[1:])), np.cumsum(self.b, axis=0)
        for t in range(samples):
            response[depth + t] = (
                np.einsum("koi,kij->oj", self.a[:0:-1], response[t : depth + t]) + drives[min(t, depth)]
            )
        return np.asarray(response[depth:] * self._units)

    def minimal(self) -> tuple[Floats, Floats, Floats, Floats]:
        """A, B, C and D in raw units: the observer form, less the states that no input reaches."""
        outputs, inputs = self.b.shape[1:]
        size = (len(self.a) - 1) * outputs
        A, C = self._companion(), np.eye(outputs, size)
        B = (self.b[1:] + self.a[1:] @ self.b[0]).reshape(size, inputs)
        basis = _reachable(A, B)
        return (
            basis.T @ A @ basis,
            basis.T @ B / self.scales[1],
            self.scales[0][:, None] * C @ basis,
            self.b[0] * self._units,
        )

    def state_space(self, sample_time: float) -> signal.StateSpace:
        return signal.StateSpace(*self.minimal(), dt=sample_time)

    def dominant_poles(self) -> tuple[NDArray[np.complex128], int]:
        """The poles whose modes show in the response, the slowest first; and the number of other modes.

        Spaced lags bring many poles that zeros all but cancel. Those of a dead time, at 0, are no modes.
        """
        depth = int(np.flatnonzero(self.a.any((1, 2))).max(initial=0))
        if not depth:
            return np.zeros(0, complex), 0
        poles = np.linalg.eigvals(self._replace(a=self.a[: depth + 1])._companion())
        poles = poles[np.abs(poles) > _NEGLIGIBLE**0.5]
        if not self.b.any():
            return poles[np.argsort(-np.abs(poles), stable=True)].astype(complex), 0
        # A mode's sum over time, from its residue; after the last input lag, when only the modes are left.
        near = poles * (1 + _NEGLIGIBLE)
        residues = _NEGLIGIBLE * np.linalg.norm(self._at(near), axis=(1, 2))
        sums = (
            residues
            * np.abs(poles) ** np.flatnonzero(self.b.any((1, 2)))[-1]
            / np.maximum(np.abs(1 - np.abs(poles)), 1 / _SETTLING_STEPS)
        )
        shown = poles[(sums >= _FAINT * sums.max(initial=0)) | (np.abs(poles) > 1)]
        return shown[np.argsort(-np.abs(shown), stable=True)].astype(complex), len(poles) - len(shown)

    def _at(self, z: NDArray[Any]) -> NDArray[np.complex128]:
        """The transfer matrix at these points, in standard deviations."""
        a, b = (
            np.tensordot((z[:, None] + 0j) ** -np.arange(len(self.a)), part, 1) for part in (self.a, self.b)
        )
        return np.asarray(np.linalg.pinv(np.eye(len(self.y)) - a, rcond=0) @ b)

    def _companion(self) -> Floats:
        outputs = len(self.y)
        size = (len(self.a) - 1) * outputs
        return np.asarray(np.eye(size, k=outputs) + self.a[1:].reshape(size, outputs) @ np.eye(outputs, size))

    @property
    def _units(self) -> Floats:
        return np.asarray(self.scales[0][:, None] / self.scales[1])


def _steady_state(model: NARX, level: Floats, scale: Floats, near: Floats | None) -> Floats:
    """Of several, the one that a free run from the mean outputs settles at, if it does."""
    outputs, (channel, lag) = len(model.lags.outputs), np.transpose(model.lags.terms)

    def imbalance(y: Floats) -> Floats:
        return np.asarray((np.ravel(model.network(np.r_[y, level[outputs:]][channel])) - y) / scale[:outputs])

    starts = [level[:outputs] if near is None else near]
    if near is None:
        run = np.tile(level, (model.max_lag + _SETTLING_STEPS, 1))
        with np.errstate(all="ignore"):
            for t in range(model.max_lag, len(run)):
                run[t, :outputs] = model.network(run[t - lag, channel])
        starts.insert(0, np.nan_to_num(run[-1, :outputs], posinf=0, neginf=0))
    for start in starts:
        shift = optimize.root(
            lambda shift, start=start: imbalance(start + (shift - 1) * scale[:outputs]),
            np.ones(outputs),
            tol=1e-13,
        ).x
        if np.abs(imbalance(found := start + (shift - 1) * scale[:outputs])).max() < _SETTLED:
            return np.asarray(found)
    raise ValueError(f"the model has no steady state at the input {level[outputs:].tolist()}; try another u")


def _reachable(A: Floats, B: Floats) -> Floats:
    """An orthonormal basis of the states that the inputs reach; the plain one, if they reach all."""
    basis, block, size = np.zeros((len(A), 0)), B, np.abs(B).max(initial=0)
    while block.size and basis.shape[1] < len(A):
        for _ in range(2):
            block = block - basis @ (basis.T @ block)
        directions, lengths, _ = np.linalg.svd(block, full_matrices=False)
        new = directions[:, lengths > _NEGLIGIBLE * size]
        basis, block, size = np.c_[basis, new], A @ new, 1.0
    return basis if basis.shape[1] < len(A) else np.eye(len(A))
