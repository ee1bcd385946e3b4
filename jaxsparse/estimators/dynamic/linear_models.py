"""The linear side of `SparseNARX`: a model at any budget, its held-out errors, and a test for what it misses."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.signal import lfilter
from scipy.stats import chi2

from jaxsparse.estimators.dynamic.arx import least_squares
from jaxsparse.estimators.dynamic.autoregression import LEAST_SPREAD, stacked_filters
from jaxsparse.estimators.dynamic.box_jenkins import BoxJenkins, Fit, Mask
from jaxsparse.estimators.dynamic.linear_search import LinearSearch, long_model, whitened
from jaxsparse.estimators.dynamic.recordings import Recordings, Signal
from jaxsparse.models.lags import Lags

SEARCH_SAMPLES = 8192
_VALIDATION_SAMPLES, _FINAL_SAMPLES = 32_768, 131_072
_CHANCE, _MOST_FEATURES = 3e-3, 8


class _Part(NamedTuple):
    """Outputs that are fitted together. `rows` are their regressors among all, and then the intercept."""

    outputs: list[int]
    rows: list[int]
    data: Recordings
    trained: LinearSearch
    final: LinearSearch


class LinearModels:
    """A search without the held-out samples gives validation errors. It then goes on with them.

    Args:
        data: standardised and bridged.
        coupled: whether an output may read other outputs. If not, each is searched alone, which is quicker.
        held: for each sample its held-out stretch, or −1.
    """

    def __init__(
        self,
        data: Recordings,
        lags: Lags,
        coupled: bool,
        weight: Signal,
        held: NDArray[np.int_],
        samples: int,
    ) -> None:
        self.lags, self._weight, self._held = lags, weight / weight[weight > 0].mean(), held
        outputs = list(range(data.y.shape[1]))
        self._parts = [
            self._part(data, own, samples) for own in ([outputs] if coupled else [[one] for one in outputs])
        ]

    @property
    def most(self) -> int:
        """The links that there are."""
        return sum(max(part.final.best) for part in self._parts)

    @property
    def filters(self) -> Signal:
        """(outputs, order): the noise model."""
        return stacked_filters([own for part in self._parts for own in part.final.problem.filters])

    def choose(self, budgets: Sequence[int] | None = None) -> int:
        """The budget with the best criterion, of these or of all."""
        scores = _shares([part.final for part in self._parts])[0]
        offered = np.arange(1, len(scores)) if budgets is None else np.array(budgets)
        return int(offered[scores[np.minimum(offered, self.most)].argmin()])

    def held_out(self, budget: int) -> tuple[Signal, Signal]:
        """For each held-out stretch, the weighted sum of the squared free-run errors, and of the weights."""
        sums = np.zeros((2, self._held.max() + 1))
        for part, fit in zip(self._parts, self._fits(budget, final=False), strict=True):
            first = part.trained.problem.lags.max_lag
            touched = part.data.windows(first, self._weight * (self._held >= 0), _VALIDATION_SAMPLES)
            problem = dataclasses.replace(
                part.trained.problem,
                stretches=[one._replace(weight=self._weight[one.rows]) for one in touched],
            )
            for stretch, errors in zip(touched, problem.errors(fit), strict=True):
                weight = (stretch.weight[:, None] * stretch.observed)[first:]
                held = np.maximum(self._held[stretch.rows][first:], 0)
                sums += [
                    np.bincount(held, each.sum(1), sums.shape[1])
                    for each in (weight * errors[first:] ** 2, weight)
                ]
        return sums[0], sums[1]

    def table(self, budget: int, final: bool = True) -> tuple[Signal, Mask]:
        """The weights and the mask, (regressors + 1, outputs): fitted on all samples, or without the held-out."""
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

    def kept(self, slack: float) -> Lags:
        """The lags of the smallest models whose misfit is within this share of the chosen ones'."""
        used = np.zeros(len(self.lags.terms) + 1, bool)
        for part in self._parts:
            best, limit = part.trained.best, (1 + slack) * part.trained.best[part.trained.chosen].misfit
            used[part.rows] |= best[min(links for links in best if best[links].misfit <= limit)].mask.any(1)
        return self.lags.keep(used[:-1])

    def is_adequate(self) -> bool:
        """Whether no polynomial of the signals explains any of the innovations, beyond chance."""
        return all(_passes(part.final.problem, part.final.best[part.final.chosen]) for part in self._parts)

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


def _passes(problem: BoxJenkins, fit: Fit) -> bool:
    """A test of each output's innovations against products of its free run and of some regressors."""
    (channel, lag), first, errors = problem.terms, problem.lags.max_lag, problem.errors(fit)
    if np.concatenate(errors).std(0).max() < 10 * LEAST_SPREAD:
        return True
    # The regressors that the model reads come first, and then the most recent ones.
    is_first = np.r_[True, np.diff(channel) > 0]
    read = np.lexsort((lag, ~is_first, ~fit.mask[:-1].any(1)))
    read = np.union1d(read[:_MOST_FEATURES], np.flatnonzero(is_first)[:_MOST_FEATURES])
    for output, taps in enumerate(problem.filters):
        blocks = []
        for stretch, error in zip(problem.stretches, errors, strict=True):
            y, u = np.hsplit(stretch.signals, [error.shape[1]])
            x = np.c_[problem.lags.regressors(u, y + error)[:, read], (y + error)[first:, output]].T
            powers = [*x**2, *x**3, *(a * b for a, b in itertools.combinations(x, 2)), np.sign(x[-1] - x[0])]
            seen = stretch.observed[first:, output]
            block = np.c_[np.ones(len(seen)), *powers, error[first:, output]][seen]
            if len(block) > len(taps):
                # A term that drives the plant is smoothed by it, which about undoes the whitening.
                block = np.c_[block[:, :-1], lfilter(np.r_[1, -taps], 1, block, axis=0)]
                blocks.append((block * np.sqrt(stretch.weight[first:][seen, None]))[len(taps) :])
        if not blocks:
            return False
        columns, innovations = np.hsplit(np.vstack(blocks), [-1])
        weights, _, rank, _ = np.linalg.lstsq(columns, innovations, rcond=1e-8)
        explained = np.sum((columns @ weights) ** 2) / np.mean(innovations**2)
        # With few samples the test sees nothing, and so clears nothing.
        if 4 * rank > np.count_nonzero(innovations) or explained > chi2.isf(_CHANCE, rank):
            return False
    return True
