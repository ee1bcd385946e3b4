"""How `SparseNARX` finds its model: a linear one first, and others where that misses something."""

from __future__ import annotations

import functools
import math
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from jaxsparse.estimators.dynamic.arx import least_squares
from jaxsparse.estimators.dynamic.autoregression import innovations
from jaxsparse.estimators.dynamic.candidate import Candidate, curve_of, held_out_sums
from jaxsparse.estimators.dynamic.feedback import MOST_BIAS, under_feedback
from jaxsparse.estimators.dynamic.lag_search import LagSearch
from jaxsparse.estimators.dynamic.linear_models import LinearModels
from jaxsparse.estimators.dynamic.networks import Networks
from jaxsparse.estimators.dynamic.recordings import Recordings, Signal
from jaxsparse.estimators.dynamic.restarts import CLEARLY_BETTER
from jaxsparse.models.narx import NARX, DivergenceError
from jaxsparse.run.progress import Progress, part_of

if TYPE_CHECKING:
    from jaxsparse.estimators.narx import SparseNARX

_LINEAR_SHARE = 0.1
# Networks learn only from samples at which every output was measured.
_FEWEST_COMPLETE = 30


class ModelSearch:
    """On standardised and bridged `data`. `held` has each sample's held-out stretch, or −1.

    Attributes:
        feedback: for each input, whether it follows from the outputs.
    """

    def __init__(
        self, settings: SparseNARX, data: Recordings, weight: Signal, held: NDArray[np.int_]
    ) -> None:
        self._settings, self._data, self._weight, self._held = settings, data, weight, held
        self._training = replace(data, counted=(weight > 0) & (held < 0))
        self.feedback = under_feedback(data.steady(0))
        self._direct = [not follows for follows in self.feedback]
        self._lags = LagSearch(
            self._training, settings.output_lags, settings.input_lags, settings.dead_time, self._direct
        )

    def run(self, progress: Progress | None) -> Candidate:
        """The winner. Its `final` has been computed."""
        settings, data, short = self._settings, self._data, self._lags.short()
        complete = self._weight * data.observed.all(1)
        checked = Networks(settings, data, self._weight, short)
        if progress:
            progress(0, 100)
        if math.isfinite(checked.horizon):
            return _computed(Networks(settings, data, complete, short).search(self._held, None, progress))
        budgets = None if isinstance(settings.budget, str) else checked.budgets
        linear = LinearModels(settings, data, self._lags, self._weight, self._held)
        best = linear.candidate(budgets)
        if not linear.is_adequate():
            filters = linear.filters if any(self.feedback) else linear.filters[:, :0]
            # A noise model can hide what a linear model misses, at the cost of its free run.
            if budgets is None and self._wins(arx := self._long_arx(), best, filters):
                best = arx
            lags = self._lags.beside(short, linear.main_lags())
            if np.count_nonzero(complete[data.rows(lags.max_lag)]) >= _FEWEST_COMPLETE:
                network = Networks(settings, data, complete, lags).search(
                    self._held, filters, part_of(progress, _LINEAR_SHARE, 1)
                )
                best = self._final_of(network, best, filters)
        if progress:
            progress(100, 100)
        return _computed(best)

    def errors(self, model: NARX, horizon: int | None = None) -> Signal:
        """(samples, outputs); NaN where there is none, and infinite if the model diverges."""
        measured = self._data.without(~self._data.observed)
        try:
            return measured.predicted(model, horizon) - measured.without_starts(model.max_lag).y
        except DivergenceError:
            return np.full(measured.y.shape, np.inf)

    def yardstick(self) -> NARX:
        """The long ARX model, whatever lags were given."""
        lags = LagSearch(self._data, None, None, None, self._direct).long(coupled=True)
        return least_squares(self._data, lags)

    def _long_arx(self) -> Candidate:
        lags = self._lags.long(coupled=True)
        trained, links = least_squares(self._training, lags), len(lags.terms) * len(lags.outputs)
        sums = held_out_sums(self.errors(trained), self._weight, self._held, self._held.max() + 1)
        return Candidate(
            trained, curve_of([links], sums[None], links), lambda: least_squares(self._data, lags), links
        )

    def _final_of(self, network: Candidate, linear: Candidate, filters: Signal) -> Candidate:
        """A network must win on the held-out samples, and then on all after its last fit."""
        if not self._wins(network, linear, filters):
            return linear
        network, linear = _computed(network), _computed(linear)
        return network if self._beats(network.final(), linear.final(), self._weight, filters, 1) else linear

    def _wins(self, one: Candidate, rival: Candidate, filters: Signal) -> bool:
        return self._beats(
            one.trained, rival.trained, self._weight * (self._held >= 0), filters, CLEARLY_BETTER
        )

    def _beats(self, model: NARX, rival: NARX, weight: Signal, filters: Signal, factor: float) -> bool:
        """Whether its free run has less error by this factor, and not through what feedback has taught it."""
        errors = np.array([self.errors(model), self.errors(rival)])
        if (diverges := np.isinf(errors).any((1, 2))).any():
            return not diverges[0]
        errors[:, np.isnan(errors).any(0)] = np.nan
        plain, whitened = (
            [np.nansum(weight[:, None] * innovations(own, taps) ** 2) for own in errors]
            for taps in (filters[:, :0], filters)
        )
        return bool(plain[0] < plain[1] * (factor**2 if whitened[0] < whitened[1] else 1 / MOST_BIAS))


def _computed(candidate: Candidate) -> Candidate:
    final = functools.cache(candidate.final)
    final()
    return candidate._replace(final=final)
