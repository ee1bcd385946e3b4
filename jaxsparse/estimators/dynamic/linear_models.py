"""The linear side of `SparseNARX`: a model at any budget, and its held-out errors."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jaxsparse.core.scaling import Scaling
from jaxsparse.estimators.dynamic.arx import least_squares
from jaxsparse.estimators.dynamic.autoregression import stacked_filters
from jaxsparse.estimators.dynamic.box_jenkins import BoxJenkins, Fit, Mask
from jaxsparse.estimators.dynamic.candidate import Candidate, curve_of, held_out_sums
from jaxsparse.estimators.dynamic.lag_search import LagSearch
from jaxsparse.estimators.dynamic.linear_search import LinearSearch, long_model, whitened
from jaxsparse.estimators.dynamic.linearity import looks_linear
from jaxsparse.estimators.dynamic.recordings import Recordings, Signal
from jaxsparse.models.architecture import Architecture
from jaxsparse.models.lags import Lags
from jaxsparse.models.narx import NARX
from jaxsparse.models.network import Network
from jaxsparse.run.validation import ladder

if TYPE_CHECKING:
    from jaxsparse.estimators.narx import SparseNARX

_SEARCH_SAMPLES, _VALIDATION_SAMPLES, _FINAL_SAMPLES = 8192, 32_768, 131_072
_MAIN_LINKS, _NEARLY = 5, 1.05


class _Part(NamedTuple):
    """Outputs that are fitted together. `rows` are their regressors among all, and then the intercept."""

    outputs: list[int]
    rows: list[int]
    data: Recordings
    trained: LinearSearch
    final: LinearSearch


class LinearModels:
    """A search without the held-out samples gives validation errors. It then goes on with them.

    Unless output lags are given, an output reads no other. Each is then searched alone, which is quicker.

    Args:
        data: standardised and bridged.
        held: for each sample its held-out stretch, or −1.
    """

    def __init__(
        self, settings: SparseNARX, data: Recordings, offer: LagSearch, weight: Signal, held: NDArray[np.int_]
    ) -> None:
        coupled, outputs = settings.output_lags is not None, list(range(data.y.shape[1]))
        self._offer, self.lags, self._hidden, self._flat = (
            offer,
            offer.long(coupled),
            settings.hidden,
            data.flat,
        )
        self._weight, self._held = weight / weight[weight > 0].mean(), held
        rows = data.rows(self.lags.max_lag)
        if not all(
            data.observed[part].any(0).all() for part in (rows[held[rows] < 0], rows[held[rows] >= 0])
        ):
            raise ValueError("the data is too short to train on some samples and validate on others; see cv")
        groups = [outputs] if coupled else [[one] for one in outputs]
        self._parts = [self._part(data, own, round(_SEARCH_SAMPLES * settings.effort)) for own in groups]

    @property
    def most(self) -> int:
        """The links that there are."""
        return sum(max(part.final.best) for part in self._parts)

    @property
    def filters(self) -> Signal:
        """(outputs, order): the noise model."""
        return stacked_filters([own for part in self._parts for own in part.final.problem.filters])

    def candidate(self, budgets: Sequence[int] | None) -> Candidate:
        """The model with the best criterion, of these budgets or of all."""
        scores = _shares([part.final for part in self._parts])[0]
        offered = np.arange(1, len(scores)) if budgets is None else np.array(budgets)
        budget = int(offered[scores[np.minimum(offered, self.most)].argmin()])
        budgets = budgets or sorted({budget, *ladder(1, min(self.most, max(2 * budget, 16)), tops=())[0]})
        curve = curve_of(budgets, np.array(list(map(self._held_out, budgets))), self.most)
        return Candidate(self._model(budget, False), curve, lambda: self._model(budget, True), budget)

    def _held_out(self, budget: int) -> Signal:
        sums = np.zeros((2, self._held.max() + 1))
        for part, fit in zip(self._parts, self._fits(budget, final=False), strict=True):
            first = part.trained.problem.lags.max_lag
            problem = self._on(
                part.trained.problem, part.data, self._weight * (self._held >= 0), _VALIDATION_SAMPLES
            )
            for stretch, errors in zip(
                problem.stretches, problem.errors(fit, measured_start=True), strict=True
            ):
                errors, held = np.where(stretch.observed, errors, np.nan), self._held[stretch.rows]
                sums += held_out_sums(errors[first:], stretch.weight[first:], held[first:], sums.shape[1])
        return sums

    def _model(self, budget: int, final: bool) -> NARX:
        """Past the number of span links, the budget is met by links of weight 0 into hidden units."""
        table, kept = self._table(budget, final)
        lags = self._offer.narrowed(self.lags, self.lags.keep(kept[:-1].any(1)))
        rows, outputs = [self.lags.terms.index(term) for term in lags.terms], len(lags.outputs)
        spare = budget - int(kept[:-1].sum())
        hidden: Any = self._hidden if self._hidden is not None else -(-spare // (len(rows) + outputs)) or ()
        layout = Architecture(len(rows), hidden, outputs, activation="tanh")
        weights, mask = np.zeros(layout.shape), np.zeros(layout.shape, bool)
        weights[layout.direct], mask[layout.direct] = table[rows].ravel(), kept[rows].ravel()
        mask.flat[np.flatnonzero(layout.allowed & ~mask)[:spare]] = True
        bias, scaling = (
            np.r_[np.zeros(layout.units), table[-1]],
            Scaling(np.zeros(len(rows)), np.ones(len(rows))),
        )
        return NARX(Network(weights, bias, mask, scaling, layout, self._flat), lags)

    def _table(self, budget: int, final: bool) -> tuple[Signal, Mask]:
        """The weights and the mask, (regressors + 1, outputs). `final` ones have seen all samples."""
        weights = np.zeros((len(self.lags.terms) + 1, len(self.lags.outputs)))
        mask = weights > 0
        for part, fit in zip(self._parts, self._fits(budget, final), strict=True):
            if final:
                problem = self._on(part.final.problem, part.data, self._weight, _FINAL_SAMPLES)
                fit = problem.refit(fit.weights, fit.mask, 6)
                # A noise model of its own would hide what a model that is too small misses.
                fit = whitened(problem, fit, rounds=2)[1] if fit.links >= part.final.chosen else fit
            place = np.ix_(part.rows, part.outputs)
            weights[place], mask[place] = fit.weights, fit.mask
        return weights, mask

    def main_lags(self) -> Lags:
        """Those of the smallest model that is nearly the best among those of a few links for each signal."""
        used = np.zeros(len(self.lags.terms) + 1, bool)
        for part in self._parts:
            most = min(
                part.trained.chosen,
                _MAIN_LINKS * len(part.outputs) * (len(part.outputs) + len(self.lags.inputs)),
            )
            fits = [fit for links, fit in sorted(part.trained.best.items()) if links <= most]
            limit = _NEARLY * min(fit.misfit for fit in fits)
            used[part.rows] |= next(fit for fit in fits if fit.misfit <= limit).mask.any(1)
        return self.lags.keep(used[:-1])

    def is_adequate(self) -> bool:
        """Whether no polynomial of the signals explains any of the innovations, beyond chance."""
        return all(
            looks_linear(part.final.problem, part.final.best[part.final.chosen]) for part in self._parts
        )

    def _fits(self, budget: int, final: bool) -> list[Fit]:
        searches = [part.final if final else part.trained for part in self._parts]
        shares = _shares(searches)[1][min(budget, self.most)]
        return [search.at(links, improve=final) for search, links in zip(searches, shares, strict=True)]

    def _part(self, data: Recordings, outputs: list[int], samples: int) -> _Part:
        count = data.y.shape[1]
        rows = [
            row for row, (channel, _) in enumerate(self.lags.terms) if channel in outputs or channel >= count
        ]
        lags = Lags(tuple(self.lags.outputs[one] for one in outputs), self.lags.inputs)
        data = dataclasses.replace(data, y=data.y[:, outputs], known=data.observed[:, outputs])
        training = self._weight * (self._held < 0)
        problem = BoxJenkins(
            data.windows(lags.max_lag, training, samples),
            lags,
            np.zeros((len(outputs), 0)),
            np.ones(len(outputs)),
        )
        start = least_squares(dataclasses.replace(data, counted=training > 0), lags, sampled=True).network
        trained = LinearSearch.of(*long_model(problem, np.vstack([start.weights, start.bias])))
        final = trained.continued(self._on(trained.problem, data, self._weight, samples))
        return _Part(outputs, [*rows, len(self.lags.terms)], data, trained, final)

    @staticmethod
    def _on(problem: BoxJenkins, data: Recordings, weight: Signal, samples: int) -> BoxJenkins:
        return dataclasses.replace(problem, stretches=data.windows(problem.lags.max_lag, weight, samples))


def _shares(searches: list[LinearSearch]) -> tuple[Signal, list[list[int]]]:
    """For each total of links, the least sum of the searches' criteria, and the share of each."""
    totals: Signal = np.zeros(1)
    shares: list[list[int]] = [[]]
    for search in searches:
        own = search.scores()
        table = np.full((len(totals) + len(own) - 1, len(own)), np.inf)
        for links, score in enumerate(own):
            table[links : links + len(totals), links] = totals + score
        totals = table.min(1)
        shares = [[*shares[total - links], links] for total, links in enumerate(table.argmin(1).tolist())]
    return totals, shares
