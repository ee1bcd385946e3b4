"""Linear models fitted to their whitened free-run error, with the initial state estimated too.

A linear free run is one banded solve, and the derivatives by all lags of a signal are shifts of one more.
So a fit takes milliseconds, and a search can afford hundreds.
"""

from __future__ import annotations

import dataclasses
import functools
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy.linalg.lapack import dtbtrs

from jaxsparse.estimators.dynamic.arx import poles
from jaxsparse.estimators.dynamic.recordings import Signal, Stretch
from jaxsparse.models.lags import Lags

Mask = NDArray[np.bool_]

# Priors on standardised values.
_FEEDBACK_RIDGE, _RIDGE, _START_RIDGE = 2.0, 0.1, 10.0
# An impulse response that grows by more than this over a stretch is unstable. A double integrator's doubles.
_MOST_GROWTH = 3.0
_TRIALS, _LEAST_GAIN = 6, 0.3


class Fit(NamedTuple):
    """A linear model. Tables are (regressors + 1, outputs), with the intercepts last.

    Attributes:
        misfit: the sum of the squared innovations, in noise variances; infinite for an unstable model.
        cost: that with the ridge.
        transient: the mean square of the errors that a start with unit noise leaves in a free run.
    """

    weights: Signal
    mask: Mask
    misfit: float
    cost: float
    transient: float

    @property
    def links(self) -> int:
        return int(self.mask[:-1].sum())


@dataclasses.dataclass(frozen=True)
class BoxJenkins:
    """The fitting problem on standardised stretches.

    Attributes:
        filters: (outputs, order): each output's error is autoregressive with these weights.
        spreads: (outputs,): the standard deviation of its innovations.
    """

    stretches: list[Stretch]
    lags: Lags
    filters: Signal
    spreads: Signal

    @functools.cached_property
    def terms(self) -> NDArray[np.int_]:
        """(2, regressors): the channel and the lag of each."""
        return np.transpose(self.lags.terms)

    def ridge(self, mask: Mask) -> Signal:
        """Large weights on past outputs magnify the noise in a measured start, the more the longer it is."""
        fed, ridge = self.lags.n_fed_back, np.full(mask.shape, _RIDGE)
        ridge[:fed] = _FEEDBACK_RIDGE * self.terms[1, :fed][mask[:fed].any(1)].max(initial=1)
        return ridge

    def errors(self, fit: Fit, measured_start: bool = False) -> list[Signal]:
        """For each stretch, (samples, outputs): simulated less measured. By default from the best start."""
        runs = (_Run(self, stretch, fit.weights, fit.mask) for stretch in self.stretches)
        return [run.plain_errors if measured_start else run.errors for run in runs]

    def normal_equations(self, fit: Fit, free: Mask) -> tuple[Signal, Signal]:
        """Half the cost's gradient, and its Gauss-Newton matrix, over the `free` entries of the table."""
        return self._normal_equations(fit, free, self._simulated(fit.weights, fit.mask)[1])

    def refit(self, weights: Signal, mask: Mask, iterations: int) -> Fit:
        """By Levenberg-Marquardt steps."""
        fit, runs = self._simulated(weights, mask)
        for _ in range(_TRIALS):
            if np.isfinite(fit.cost):
                break
            weights = self._damped(weights)
            fit, runs = self._simulated(weights, mask)
        damping = 1e-13
        for _ in range(iterations if np.isfinite(fit.cost) else 0):
            gradient, curvature = self._normal_equations(fit, mask, runs)
            for _ in range(_TRIALS):
                step = np.zeros(mask.shape)
                step[mask] = np.linalg.solve(curvature + damping * np.diag(np.diag(curvature)), gradient)
                if step[mask] @ gradient < _LEAST_GAIN:
                    return fit
                moved, moved_runs = self._simulated(fit.weights - step, mask)
                if moved.cost < fit.cost:
                    break
                damping = max(30 * damping, 1e-8)
            else:
                return fit
            fit, runs, damping = moved, moved_runs, max(damping / 30, 1e-13)
        return fit

    def prefiltered(self, weights: Signal, mask: Mask, iterations: int) -> Fit:
        """The best of some Steiglitz-McBride steps, which find lightly damped modes from a poor start."""
        fits = [self.refit(weights, mask, 0)]
        while len(fits) <= iterations and np.isfinite(fits[-1].cost):
            runs = self._simulated(fits[-1].weights, mask)[1]
            gradient, curvature = self._normal_equations(fits[-1], mask, runs, measured=True)
            weights = fits[-1].weights.copy()
            weights[mask] -= np.linalg.solve(curvature + 1e-13 * np.diag(np.diag(curvature)), gradient)
            fits.append(self.refit(weights, mask, 0))
            if abs(fits[-1].cost - fits[-2].cost) < 0.003 * fits[-2].cost:
                break
        return min(fits, key=lambda fit: fit.cost)

    def _damped(self, weights: Signal) -> Signal:
        """With each pole moved inwards, as far as makes the outermost stable."""
        fed = self.lags.n_fed_back
        radius = max(np.abs(poles(self.lags, weights)).max(initial=0), 1)
        return np.vstack([weights[:fed] * (0.999 / radius) ** self.terms[1, :fed, None], weights[fed:]])

    def _simulated(self, weights: Signal, mask: Mask) -> tuple[Fit, list[_Run]]:
        weights = weights * mask
        try:
            with np.errstate(over="raise", invalid="raise"):
                runs = [_Run(self, stretch, weights, mask) for stretch in self.stretches]
        except (FloatingPointError, np.linalg.LinAlgError):
            runs = []
        if not runs or not all(run.is_stable and np.isfinite(run.misfit) for run in runs):
            return Fit(weights, mask, np.inf, np.inf, np.inf), []
        misfit, transient = (
            sum(run.misfit for run in runs),
            max(runs, key=lambda run: len(run.errors)).transient,
        )
        return Fit(weights, mask, misfit, misfit + np.sum(self.ridge(mask) * weights**2), transient), runs

    def _normal_equations(
        self, fit: Fit, free: Mask, runs: list[_Run], measured: bool = False
    ) -> tuple[Signal, Signal]:
        ridge = self.ridge(fit.mask)[free]
        gradient, curvature = ridge * fit.weights[free], np.diag(ridge)
        for run in runs:
            jacobian = run.jacobian(free, measured)
            gradient, curvature = gradient + jacobian @ run.residual, curvature + jacobian @ jacobian.T
        return gradient, curvature


class _Run:
    """A free run over one stretch, from the start that fits best.

    The start is the `depth` outputs before `max_lag`. Their errors count like all others, so that models of
    any depth are left with as many degrees of freedom.
    """

    def __init__(self, problem: BoxJenkins, stretch: Stretch, weights: Signal, mask: Mask) -> None:
        self._problem, self._stretch = problem, stretch
        (channel, lag), first, outputs = problem.terms, problem.lags.max_lag, len(problem.spreads)
        used, length = mask[:-1].any(1), len(stretch.weight)
        fed, driven = used & (channel < outputs), used & (channel >= outputs)
        depth = int(lag[fed].max(initial=0))
        self._start, measured = first - depth, stretch.signals[:, :outputs]

        # Outputs are interleaved, so that those of one sample lie side by side in the banded system.
        band = np.zeros((outputs, (depth + 1) * outputs))
        band[channel[fed, None], (lag * outputs - channel)[fed, None] + np.arange(outputs)] = -weights[:-1][
            fed
        ]
        self._band = np.tile(band, (length, 1)).T
        forcing = np.zeros((1 + outputs, length, outputs))
        inputs = sliding_window_view(stretch.signals, length - first, axis=0)[
            first - lag[driven], channel[driven]
        ]
        forcing[0, first:] = inputs.T @ weights[:-1][driven] + weights[-1]
        forcing[1:, 0] = np.eye(outputs)
        solved = self._filtered(forcing)
        peaks = np.abs(solved[1:]).max((0, 2))
        self.is_stable = peaks.max() <= _MOST_GROWTH * peaks[: max(length // 2, 2 * depth, 1)].max()

        # How the run answers to each value of its start.
        modes = self._shifted(solved[1:], *np.divmod(np.arange(depth * outputs), outputs)[::-1], 0)
        modes = modes.reshape(depth * outputs, (length - self._start) * outputs)
        modes = np.linalg.inv(modes[:, : depth * outputs]) @ modes
        errors = (solved[0] - measured)[self._start :].ravel()
        errors -= errors[: depth * outputs] @ modes
        self._modes = self._whitened(modes)
        self._inverse = np.linalg.inv(self._modes @ self._modes.T + _START_RIDGE * np.eye(len(modes)))
        residual = self._whitened(errors[None])
        shift = (self._inverse @ (self._modes @ residual[0]))[None]
        self.residual = self._less(residual, shift)[0]
        self.errors, self.plain_errors = np.zeros((2, length, outputs))
        self.plain_errors[self._start :] = errors.reshape(-1, outputs)
        self.errors[self._start :] = (errors - shift[0] @ modes).reshape(-1, outputs)
        self.misfit = float(self.residual @ self.residual)
        self.transient = float(np.vdot(modes, modes) - len(modes)) / modes.shape[1]

    def jacobian(self, free: Mask, measured: bool) -> Signal:
        """(free entries, residuals), with the start following the weights.

        With `measured`, the measured outputs stand in for the simulated ones.
        """
        signals, outputs = self._stretch.signals, self.errors.shape[1]
        sources = np.column_stack([signals, np.ones(len(signals))])
        sources[:, :outputs] += 0 if measured else self.errors
        regressor, output = np.nonzero(free)
        channel, lag = np.append(self._problem.terms, [[signals.shape[1]], [0]], axis=1)[:, regressor]
        pairs, place = np.unique(channel * outputs + output, return_inverse=True)
        forcing = np.zeros((len(pairs), len(signals), outputs))
        forcing[np.arange(len(pairs)), :, pairs % outputs] = sources.T[pairs // outputs]
        slopes = self._whitened(self._shifted(self._filtered(forcing), place, lag, self._start))
        return self._less(slopes, slopes @ self._modes.T @ self._inverse)

    def _less(self, whitened: Signal, shifts: Signal) -> Signal:
        """Rows with these shifts of the start taken off, and the prior on them."""
        return np.hstack([whitened - shifts @ self._modes, _START_RIDGE**0.5 * shifts])

    def _filtered(self, forcing: Signal) -> Signal:
        """(signals, samples, outputs), through the model's feedback from rest."""
        solved = dtbtrs(self._band, forcing.reshape(len(forcing), -1).T, uplo="L", diag="U")[0]
        return np.reshape(solved.T, forcing.shape)

    def _shifted(self, signals: Signal, which: Any, lag: Any, start: int) -> Signal:
        """(len(which), samples, outputs): these signals, delayed, from the sample `start` on."""
        most = self._problem.lags.max_lag
        padded = np.concatenate([np.zeros((len(signals), most, signals.shape[2])), signals], axis=1)
        windows = sliding_window_view(padded, signals.shape[1] - self._start, axis=1).swapaxes(2, 3)
        return np.asarray(windows[which, most + start - lag])

    def _whitened(self, rows: Signal) -> Signal:
        """From errors at each sample and output, the innovations of those that were observed."""
        problem, weight = self._problem, self._stretch.weight[self._start :]
        rows, parts = rows.reshape(len(rows), len(weight), len(problem.spreads)), []
        for output, seen in enumerate(self._stretch.observed[self._start :].T):
            taps = np.r_[-problem.filters[output, ::-1], 1]
            if seen.sum() >= len(taps):
                errors = rows[..., output] if seen.all() else rows[:, seen, output]
                innovations = np.einsum("krt,t->kr", sliding_window_view(errors, len(taps), axis=1), taps)
                parts.append(innovations * (np.sqrt(weight[seen][len(taps) - 1 :]) / problem.spreads[output]))
        return np.hstack([np.empty((len(rows), 0)), *parts])
