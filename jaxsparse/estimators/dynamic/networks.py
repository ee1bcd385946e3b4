"""The nonlinear side of `SparseNARX`: the solver, budgets and restarts that its settings ask for."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from numpy.typing import NDArray

from jaxsparse.core.budget import bucket, check_count
from jaxsparse.estimators.dynamic.arx import least_squares, time_constant
from jaxsparse.estimators.dynamic.candidate import Candidate
from jaxsparse.estimators.dynamic.recordings import Recordings, Signal
from jaxsparse.estimators.dynamic.restarts import RestartSearch
from jaxsparse.estimators.preparation import key_of, padded
from jaxsparse.models.lags import Lags
from jaxsparse.run.progress import Progress, part_of
from jaxsparse.run.validation import Validation, budget_stages, ladder
from jaxsparse.solvers.dynamic.free_run_development import FreeRunDevelopment
from jaxsparse.solvers.dynamic.schedule import Restart
from jaxsparse.solvers.dynamic.windows import Signals

if TYPE_CHECKING:
    from jaxsparse.estimators.narx import SparseNARX

_SHORT_RECORD = 1500
_RESIDUALS_A_LINK = 10
# "auto" tries links beyond the linear ones: one for so many residuals, within these bounds.
_RESIDUALS_A_HIDDEN_LINK, _HIDDEN_LINKS = 64, (16, 64)
# Windows are long beside the system's slowest mode, so that they show what a free run does.
_TIME_CONSTANTS, _WINDOWS = 16, (512, 16_384)
_SEARCH_SHARE = 0.6
# The networks' noise model needs most samples' predecessors.
_MOSTLY_OBSERVED = 0.8


class Networks:
    """It checks the settings against the standardised and bridged `data`, and fits nothing until asked."""

    def __init__(self, settings: SparseNARX, data: Recordings, weight: Signal, lags: Lags) -> None:
        self._settings, self._data, self._lags = settings, data, lags
        check_count("n_init", 1 if settings.n_init is None else settings.n_init)
        self._solver = FreeRunDevelopment(
            0, lags.outputs, lags.inputs, settings.hidden, settings.horizon, effort=settings.effort
        )
        self._signals = self._solver.read((data.u, data.y[:, 0] if data.flat else data.y, weight))
        self._solver.check(self._signals)
        self.horizon = float(self._solver.horizon_for(lags))
        (self.budgets,) = budget_stages(
            settings.budget,
            self._ladder,
            lambda budget: replace(self._solver, budget=budget).check(self._signals),
        )

    def search(self, held: NDArray[np.int_], filters: Signal | None, progress: Progress | None) -> Candidate:
        """`filters` is None if no linear model was fitted elsewhere, and else as for `RestartSearch`."""
        settings, data, key, budgets = (
            self._settings,
            self._data,
            key_of(self._settings.random_state),
            self.budgets,
        )
        rows = data.rows(self._lags.max_lag)
        count = settings.n_init or (12 if len(rows) * data.y.shape[1] <= _SHORT_RECORD else 6)
        restarts = [number for number in range(count) if filters is None or not Restart.of(number).linear]
        whiten = False if data.observed[rows].mean() < _MOSTLY_OBSERVED else None
        if filters is None or whiten is False:
            filters = np.zeros((data.y.shape[1], 0))
        window, signals = self._windowed()
        solver = replace(self._solver, budget=budgets[-1], whiten=whiten, window=window, horizon=self.horizon)
        held = padded(held, len(signals.X), constant_values=-1)
        search = RestartSearch(
            solver, signals, held, budgets[::-1], restarts, filters, key, part_of(progress, 0, _SEARCH_SHARE)
        )
        validation = Validation(search, [budgets], search.folds[None], key)
        return Candidate(
            jax.device_get(search.trained(budgets[::-1].index(validation.budget))),
            validation.curve,
            lambda: validation.final(validation.budget, part_of(progress, _SEARCH_SHARE, 1)).model,
            validation.budget,
        )

    def _windowed(self) -> tuple[int, Any]:
        signals, first = self._signals, self._lags.max_lag
        slowest = time_constant(least_squares(self._data, self._lags))
        window = int(np.clip(2 ** math.ceil(math.log2(_TIME_CONSTANTS * slowest)), *_WINDOWS))
        if (steps := len(signals.X) - first) > 2 * window:
            return window, signals
        # A record of one window is padded with a gap, so that like records share a compilation.
        steps = bucket(steps, 256, 4)
        return max(2 ** math.ceil(math.log2(steps / 2)), _WINDOWS[0]), Signals._make(
            padded(part, first + steps) for part in signals
        )

    def _ladder(self) -> list[list[int]]:
        lags, outputs = self._lags, len(self._lags.outputs)
        most = math.inf if self._solver.hidden is None else self._solver.architecture(lags).max_links
        residuals = int(np.count_nonzero(self._signals.weight)) * outputs
        hidden = np.clip(residuals // _RESIDUALS_A_HIDDEN_LINK, *_HIDDEN_LINKS)
        return ladder(
            1,
            int(min(most, max(residuals // _RESIDUALS_A_LINK, 2), len(lags.terms) * outputs + hidden)),
            tops=(),
        )
