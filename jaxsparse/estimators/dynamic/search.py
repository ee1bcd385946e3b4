"""How `SparseNARX` finds its model: linear ones first, and networks where those miss something."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import numpy as np
from numpy.typing import NDArray

from jaxsparse.core.budget import bucket, check_count
from jaxsparse.core.scaling import Scaling
from jaxsparse.estimators.dynamic.arx import least_squares, time_constant
from jaxsparse.estimators.dynamic.autoregression import innovations
from jaxsparse.estimators.dynamic.feedback import under_feedback
from jaxsparse.estimators.dynamic.lag_search import LagSearch
from jaxsparse.estimators.dynamic.linear_models import SEARCH_SAMPLES, LinearModels
from jaxsparse.estimators.dynamic.recordings import Recordings, Signal
from jaxsparse.estimators.dynamic.restarts import CLEARLY_BETTER, RestartSearch
from jaxsparse.estimators.preparation import key_of, padded
from jaxsparse.models.architecture import Architecture
from jaxsparse.models.lags import Lags
from jaxsparse.models.narx import NARX, DivergenceError
from jaxsparse.models.network import Network
from jaxsparse.run.progress import Progress, part_of
from jaxsparse.run.scores import summarise
from jaxsparse.run.validation import Curve, Validation, budget_stages, ladder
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
_LINEAR_SHARE, _SEARCH_SHARE = 0.1, 0.6
# Networks are offered the lags of a linear model whose misfit is within this share of the best.
_SLACK = 0.05
# The networks' noise model needs most samples' predecessors.
_MOSTLY_OBSERVED = 0.8


class Found(NamedTuple):
    """A model of standardised signals, and the validation curve that its budget is on."""

    model: NARX
    budget: int
    curve: Curve


class ModelSearch:
    """Args:
    data: standardised and bridged.
    held: for each sample its held-out stretch, or −1.
    """

    def __init__(
        self, settings: SparseNARX, data: Recordings, weight: Signal, held: NDArray[np.int_]
    ) -> None:
        self._settings, self._data, self._weight, self._held = settings, data, weight, held
        training = replace(data, counted=(weight > 0) & (held < 0))
        self.feedback = under_feedback(data.steady(0))
        direct = [not follows for follows in self.feedback]
        self.lags = LagSearch(training, settings.output_lags, settings.input_lags, settings.dead_time, direct)

    def run(self, progress: Progress | None) -> Found:
        settings, short = self._settings, self.lags.short()
        check_count("n_init", 1 if settings.n_init is None else settings.n_init)
        solver, signals = self._solver(short, self._weight)
        budgets = (
            None
            if isinstance(settings.budget, str) and settings.budget == "auto"
            else self._budgets(solver, signals)
        )
        if progress:
            progress(0, 100)
        if math.isfinite(solver.horizon_for(short)):
            return self._network(short, None, progress)
        coupled = settings.output_lags is not None
        long, samples = self.lags.long(coupled), round(SEARCH_SAMPLES * settings.effort)
        trains = self._data.windows(long.max_lag, self._weight * (self._held < 0), samples)
        if (
            not trains
            or not self._data.observed[self._data.rows(long.max_lag)][
                self._held[self._data.rows(long.max_lag)] >= 0
            ].any()
        ):
            raise ValueError("the data is too short to train on some samples and validate on others; see cv")
        linear = LinearModels(self._data, long, coupled, self._weight, self._held, samples)
        found = self._linear(linear, budgets)
        # Networks learn only from samples at which every output was measured.
        is_possible = (
            np.count_nonzero(signals.weight * self._data.observed.all(1))
            > np.count_nonzero(signals.weight) / _RESIDUALS_A_LINK**2
        )
        if is_possible and not linear.is_adequate():
            rival = self._model(linear, found.budget, final=False)
            found = self._network(
                short.union(linear.kept(_SLACK)), (linear, rival, found), part_of(progress, _LINEAR_SHARE, 1)
            )
        elif progress:
            progress(100, 100)
        return found

    @property
    def held_out_spread(self) -> float:
        """The held-out error of the mean, or 1 if that is less."""
        held = self._data.observed & self._data.measured[:, None] & (self._held >= 0)[:, None]
        return float(max(np.sqrt(np.mean(self._data.y[held] ** 2)), 1))

    def errors(self, model: NARX, horizon: int | None = None) -> Signal:
        """(samples, outputs); NaN where there is none, and infinite if the model diverges."""
        measured = self._data.without(~self._data.observed)
        try:
            return measured.predicted(model, horizon) - measured.without_starts(model.max_lag).y
        except DivergenceError:
            return np.full(measured.y.shape, np.inf)

    def _linear(self, linear: LinearModels, budgets: list[int] | None) -> Found:
        budget = linear.choose(budgets)
        budgets = budgets or sorted({budget, *ladder(1, min(linear.most, max(2 * budget, 16)), tops=())[0]})
        sums, weights = np.array([linear.held_out(each) for each in budgets]).swapaxes(0, 1)
        losses = sums[:, weights[0] > 0] / weights[:, weights[0] > 0]
        curve = summarise({"validation_loss": losses}, ~np.isfinite(losses), 1)
        curve = {"budget": np.array(budgets), **curve, "pruned_from": np.full(len(budgets), linear.most)}
        return Found(self._model(linear, budget), budget, curve)

    def _model(self, linear: LinearModels, budget: int, final: bool = True) -> NARX:
        """Past the number of span links, the budget is met by links of weight 0 through hidden units."""
        table, kept = linear.table(budget, final)
        lags = self.lags.narrowed(linear.lags, linear.lags.keep(kept[:-1].any(1)))
        rows, outputs = [linear.lags.terms.index(term) for term in lags.terms], len(lags.outputs)
        spare = budget - int(kept[:-1].sum())
        hidden: Any = self._settings.hidden or (-(-spare // (len(rows) + outputs)) if spare else ())
        layout = Architecture(len(rows), hidden, outputs, activation="tanh")
        weights, mask = np.zeros(layout.shape), np.zeros(layout.shape, bool)
        weights[layout.direct], mask[layout.direct] = table[rows].ravel(), kept[rows].ravel()
        mask.flat[np.flatnonzero(layout.allowed & ~mask)[:spare]] = True
        scaling = Scaling(np.zeros(len(rows)), np.ones(len(rows)))
        return NARX(
            Network(
                weights, np.r_[np.zeros(layout.units), table[-1]], mask, scaling, layout, self._data.flat
            ),
            lags,
        )

    def _network(
        self, lags: Lags, rival: tuple[LinearModels, NARX, Found] | None, progress: Progress | None
    ) -> Found:
        """The best network; or the linear rival, if no network clearly beats that on the held-out samples."""
        settings, data, key = self._settings, self._data, key_of(self._settings.random_state)
        rows, observed = data.rows(lags.max_lag), np.asarray(data.observed.all(1))
        solver, signals = self._solver(lags, self._weight * observed)
        budgets = self._budgets(solver, signals)
        count = settings.n_init or (12 if len(rows) * data.y.shape[1] <= _SHORT_RECORD else 6)
        restarts = [number for number in range(count) if not (rival and Restart.of(number).linear)]
        # Under feedback a free run rewards a model that has learnt the disturbance from the controller.
        whiten = False if observed[rows].mean() < _MOSTLY_OBSERVED else None
        filters = (
            rival[0].filters
            if rival and any(self.feedback) and whiten is None
            else np.zeros((data.y.shape[1], 0))
        )
        solver, signals = self._windowed(replace(solver, budget=budgets[-1], whiten=whiten), signals, lags)
        held = padded(self._held, len(signals.X), constant_values=-1)
        search = RestartSearch(
            solver, signals, held, budgets[::-1], restarts, filters, key, part_of(progress, 0, _SEARCH_SHARE)
        )
        filters = search.filters
        validation = Validation(search, [budgets], search.folds[None], key)
        if rival:
            network = jax.device_get(search.trained(budgets[::-1].index(validation.budget)))
            ours, theirs = self._judged((network, rival[1]), self._weight * (self._held >= 0), filters)
            if not ours < CLEARLY_BETTER * theirs:
                if progress:
                    progress(1, 1)
                return rival[2]
        model = validation.final(validation.budget, part_of(progress, _SEARCH_SHARE, 1)).model
        if rival and not np.less(*self._judged((model, rival[2].model), self._weight, filters)):
            return rival[2]
        return Found(model, validation.budget, validation.curve)

    def _judged(self, models: tuple[NARX, NARX], weight: Signal, filters: Signal) -> Signal:
        """Each model's root-mean-square innovation in free run, over the samples that both explain."""
        with np.errstate(invalid="ignore"):
            errors = np.array([self.errors(model) for model in models])
            known = ~np.isnan(innovations(np.where(np.isnan(errors).any(0), np.nan, 0), filters))
            squares = [np.nan_to_num(innovations(own, filters) ** 2, nan=np.inf) for own in errors]
        counted = known & (weight[:, None] > 0)
        return np.sqrt(
            [np.sum(own[counted] * np.broadcast_to(weight[:, None], own.shape)[counted]) for own in squares]
        )

    def _solver(self, lags: Lags, weight: Signal) -> tuple[FreeRunDevelopment, Any]:
        """The solver at any budget, and its data."""
        settings, data = self._settings, self._data
        solver = FreeRunDevelopment(
            0, lags.outputs, lags.inputs, settings.hidden, settings.horizon, effort=settings.effort
        )
        signals = solver.read((data.u, data.y[:, 0] if data.flat else data.y, weight))
        solver.check(signals)
        return solver, signals

    def _windowed(
        self, solver: FreeRunDevelopment, signals: Any, lags: Lags
    ) -> tuple[FreeRunDevelopment, Any]:
        slowest = time_constant(least_squares(self._data, lags))
        window = int(np.clip(2 ** math.ceil(math.log2(_TIME_CONSTANTS * slowest)), *_WINDOWS))
        if (steps := len(self._weight) - lags.max_lag) <= 2 * window:
            # A record of one window is padded with a gap, so that like records share a compilation.
            steps = bucket(steps, 256, 4)
            window = max(2 ** math.ceil(math.log2(steps / 2)), _WINDOWS[0])
            signals = Signals._make(padded(part, lags.max_lag + steps) for part in signals)
        return replace(solver, window=window, horizon=float(solver.horizon_for(lags))), signals

    def _budgets(self, solver: FreeRunDevelopment, signals: Signals) -> list[int]:
        lags = solver.lags(signals)
        most = math.inf if solver.hidden is None else solver.architecture(lags).max_links
        residuals = int(np.count_nonzero(signals.weight)) * len(lags.outputs)
        hidden = np.clip(residuals // _RESIDUALS_A_HIDDEN_LINK, *_HIDDEN_LINKS)
        top = int(
            min(most, max(residuals // _RESIDUALS_A_LINK, 2), len(lags.terms) * len(lags.outputs) + hidden)
        )
        (budgets,) = budget_stages(
            self._settings.budget,
            lambda: ladder(1, top, tops=()),
            lambda budget: replace(solver, budget=budget).check(signals),
        )
        return budgets
