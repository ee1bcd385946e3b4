"""The best linear model at each budget: pruned from long models, and then improved by exchanging links."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from jaxsparse.estimators.dynamic.autoregression import MOST_ORDER, autoregression, stacked_filters
from jaxsparse.estimators.dynamic.box_jenkins import BoxJenkins, Fit, Mask
from jaxsparse.estimators.dynamic.recordings import Signal

# The orders of the models that pruning starts from, beside the longest.
_ORDERS = (1, 2, 4, 8)
_TEXTBOOK_ORDERS = (1, 2, 3, 4)
_PRUNING_STEP, _SINGLY = 0.8, 16
_ITERATIONS, _ATTEMPTS, _AS_FORETOLD = 6, 3, 1.03
# What it is worth, in links, that a noisy start leaves e times less error, and that u(t) is not read.
_STEADINESS, _FEED_THROUGH = 8.0, 2.0
_HARMLESS_ERROR = 0.003
_PATIENCE, _PREFILTERINGS = 3, 10


def whitened(
    problem: BoxJenkins, fit: Fit, most: int = MOST_ORDER, rounds: int = 4
) -> tuple[BoxJenkins, Fit]:
    """The noise model and the weights, estimated in turn."""
    for _ in range(rounds):
        errors, stretches, first = problem.errors(fit), problem.stretches, problem.lags.max_lag
        found = []
        for output in range(len(problem.spreads)):
            seen = [first + np.flatnonzero(stretch.observed[first:, output]) for stretch in stretches]
            series = [own[rows, output] for own, rows in zip(errors, seen, strict=True)]
            found.append(
                autoregression(
                    series, [one.weight[rows] for one, rows in zip(stretches, seen, strict=True)], most
                )
            )
        filters, spreads = zip(*found, strict=True)
        problem = dataclasses.replace(problem, filters=stacked_filters(filters), spreads=np.array(spreads))
        fit = problem.refit(fit.weights, fit.mask, _ITERATIONS)
    return problem, fit


def long_model(problem: BoxJenkins, start: Signal) -> tuple[BoxJenkins, Fit]:
    """The model of all lags with its noise model, from these weights.

    Estimated first, the noise model can take a lightly damped mode for itself. So it is also tried last.
    """
    mask = np.ones(start.shape, bool)
    first = problem.refit(start, mask, 0)
    first = first if np.isfinite(first.cost) else problem.refit(0 * start, mask, 0)
    plain = whitened(problem, first, most=0, rounds=1)[0]
    late = whitened(
        *whitened(plain, plain.prefiltered(first.weights, mask, _PREFILTERINGS), most=0, rounds=2)
    )
    return min(whitened(problem, first), late, key=lambda found: np.log(found[0].spreads).sum())


def criterion(problem: BoxJenkins, fit: Fit) -> float:
    """The BIC, and a charge for magnifying the noise in the outputs that start a simulation."""
    price = np.log(sum(np.count_nonzero(one.observed * one.weight[:, None]) for one in problem.stretches))
    variance = np.mean(problem.spreads**2)
    unsteadiness = np.log(np.hypot(1, fit.transient * variance / (variance + _HARMLESS_ERROR**2)))
    # A lag that was picked from far out has had many chances to fit the noise.
    channel, lag = problem.terms
    gaps = [
        np.diff(lag[kept & (channel == own)], prepend=0) for kept in fit.mask[:-1].T for own in set(channel)
    ]
    choice = 2 * np.log(np.maximum(np.concatenate(gaps), 1)).sum()
    # Each value of a start adds a residual and a weight. They cancel on average, and this is two deviations.
    starts = lag[: problem.lags.n_fed_back][fit.mask[: problem.lags.n_fed_back].any(1)].max(initial=0)
    choice += 2 * np.sqrt(2 * starts * len(problem.spreads) * len(problem.stretches))
    # Few sampled plants answer within the sample, and u(t) can stand in for its neighbours.
    direct = _FEED_THROUGH * fit.mask[:-1][lag == 0].sum()
    return float(fit.misfit + choice + price * (fit.links + direct + _STEADINESS * unsteadiness))


class LinearSearch:
    """`best` holds the model with the least `criterion` that was met at each count of links."""

    def __init__(self, problem: BoxJenkins, denoised: Signal) -> None:
        self.problem, self._denoised = problem, denoised
        self._allowed = np.ones((len(problem.lags.terms) + 1, len(problem.spreads)), bool)
        self.best: dict[int, Fit] = {}
        self._scores: dict[int, float] = {}
        self._grown: set[bytes] = set()
        self._shrunk: set[bytes] = set()

    @classmethod
    def of(cls, problem: BoxJenkins, long: Fit) -> LinearSearch:
        search = cls(problem, _moments(problem, long))
        search._offer(
            search._fitted(search._allowed & (np.arange(len(long.mask)) == len(long.mask) - 1)[:, None])
        )
        search._descend(long)
        search._start_short()
        return search

    def continued(self, problem: BoxJenkins) -> LinearSearch:
        """This search on more samples, with the noise model of its choice."""
        chosen = self.best[self.chosen]
        search = LinearSearch(
            whitened(problem, problem.refit(chosen.weights, chosen.mask, _ITERATIONS), rounds=1)[0],
            self._denoised,
        )
        for fit in self.best.values():
            search._offer(search.problem.refit(fit.weights, fit.mask, _ITERATIONS))
        for order in _TEXTBOOK_ORDERS:
            search._descend(search._textbook(order))
        search._exchange()
        return search

    @property
    def chosen(self) -> int:
        return min(self._scores, key=self._scores.__getitem__)

    def scores(self) -> Signal:
        """The criterion at each count of links, interpolated where no stable model was met."""
        counts = sorted(links for links, score in self._scores.items() if np.isfinite(score))
        return np.interp(np.arange(max(self.best) + 1), counts, [self._scores[links] for links in counts])

    def at(self, links: int, improve: bool = False) -> Fit:
        """A stable model of this many links."""
        stable = sorted(count for count, fit in self.best.items() if np.isfinite(fit.cost))
        if links not in stable and stable[-1] > links:
            self._offer(
                self._pruned(self.best[next(count for count in stable if count > links)], links, False)
            )
        if not np.isfinite(self._scores.get(links, np.inf)):
            fit = self.best[max(count for count in stable if count < links)]
            while fit.links < links:
                fit = self._with_one_more(fit)
            self._offer(fit)
        if improve:
            self._exchange(links)
        return self.best[links]

    def _start_short(self) -> None:
        for order in _ORDERS:
            self._descend(self._fitted(self._of_order(order)))
        for order in _TEXTBOOK_ORDERS:
            self._descend(self._textbook(order))
        self._exchange()

    def _of_order(self, order: int) -> Mask:
        """Each output from its own first lags, and from all lags of the inputs."""
        (channel, lag), fed, mask = self.problem.terms, self.problem.lags.n_fed_back, self._allowed.copy()
        mask[:fed] &= (channel[:fed, None] == np.arange(mask.shape[1])) & (lag[:fed, None] <= order)
        return mask

    def _textbook(self, order: int) -> Fit:
        """A transfer function of this order: a dead time for each input and output, and then `order` lags."""
        channel, outputs = self.problem.terms[0], self._allowed.shape[1]
        paths = [
            (np.flatnonzero(channel == own), output)
            for own in set(channel[channel >= outputs])
            for output in range(outputs)
        ]

        def delayed(mask: Mask, path: tuple[Any, int], first: int) -> Mask:
            (rows, output), mask = path, mask.copy()
            mask[rows, output] = np.isin(rows, rows[max(first, 0) :][:order])
            return mask

        mask, firsts = self._of_order(order), []
        for path in paths:
            options = [delayed(mask, path, first) for first in range(len(path[0]))]
            firsts.append(int(np.argmin([self._denoised_fit(each, path[1])[1] for each in options])))
            mask = options[firsts[-1]]
        fit = self._fitted(mask)
        for path, first in zip(paths, firsts, strict=True):
            for step in (1, -1):
                while (moved := self._fitted(delayed(fit.mask, path, first + step))).cost < fit.cost - 1:
                    fit, first = moved, first + step
        return fit

    def _denoised_fit(self, mask: Mask, output: int) -> tuple[Signal, float]:
        """Least squares on the long model's free run, which no noise biases: the weights, and the loss."""
        kept, weights = np.flatnonzero(mask[:, output]), np.zeros(len(mask))
        gram, moment = self._denoised[kept][:, kept], self._denoised[kept, len(mask) + output]
        weights[kept] = np.linalg.solve(gram + 1e-9 * np.eye(len(kept)), moment)
        return weights, float(-weights[kept] @ moment)

    def _fitted(self, mask: Mask) -> Fit:
        weights = np.column_stack([self._denoised_fit(mask, output)[0] for output in range(mask.shape[1])])
        return self.problem.refit(weights, mask, _ITERATIONS)

    def _offer(self, fit: Fit) -> None:
        score = criterion(self.problem, fit)
        if fit.links not in self.best or score < self._scores[fit.links]:
            self.best[fit.links], self._scores[fit.links] = fit, score

    def _descend(self, fit: Fit) -> None:
        self._offer(fit)
        while fit.links and np.isfinite(fit.cost) and fit.mask.tobytes() not in self._shrunk:
            self._shrunk.add(fit.mask.tobytes())
            fit = self._pruned(fit, max(int(_PRUNING_STEP * fit.links), min(fit.links - 1, _SINGLY)))
            self._offer(fit)

    def _pruned(self, fit: Fit, links: int, gently: bool = True) -> Fit:
        """By the optimal brain surgeon. Where its move is too long for its model, other links are tried."""
        curvature = self.problem.normal_equations(fit, fit.mask)[1]
        covariance: Any = np.linalg.inv(curvature + 1e-13 * np.diag(np.diag(curvature)))
        spared, tried = np.zeros(fit.links, bool), []
        for _ in range(_ATTEMPTS):
            weights, mask = np.zeros(fit.mask.shape), fit.mask.copy()
            theta, cuts, harm = _surgery(fit.weights[fit.mask], covariance, fit.links - links, spared)
            weights[fit.mask], mask[fit.mask] = theta, ~np.isin(np.arange(len(theta)), cuts)
            tried.append(self.problem.refit(weights, mask, _ITERATIONS))
            if tried[-1].cost <= _AS_FORETOLD * (fit.cost + harm):
                break
            spared[cuts[-1]] = True
            links = max(links, (links + fit.links) // 2) if len(tried) == 1 and gently else links
        else:
            tried.append(self._fitted(tried[0].mask))
        return min(tried, key=lambda one: one.cost)

    def _exchange(self, around: int | None = None) -> None:
        """Grow and prune the best models by one link, until nothing is new near a count or the choice."""
        while True:
            centre = self.chosen if around is None else around
            near = [self.best[links] for links in sorted(self.best) if abs(links - centre) <= _PATIENCE]
            near = [fit for fit in near if np.isfinite(fit.cost)]
            grown = [fit for fit in near if fit.mask.tobytes() not in self._grown]
            shrunk = [fit for fit in near if fit.links and fit.mask.tobytes() not in self._shrunk]
            if not grown and not shrunk:
                return
            for fit in grown[:1]:
                self._grown.add(fit.mask.tobytes())
                if (fit.mask != self._allowed).any():
                    shrunk.append(self._with_one_more(fit))
                    self._offer(shrunk[-1])
            for fit in shrunk:
                if fit.mask.tobytes() not in self._shrunk:
                    self._shrunk.add(fit.mask.tobytes())
                    self._offer(self._pruned(fit, fit.links - 1))

    def _with_one_more(self, fit: Fit) -> Fit:
        """The link that gains most when all others are refitted."""
        gradient, curvature = self.problem.normal_equations(fit, self._allowed)
        present, own = fit.mask[self._allowed], np.diag(curvature)
        shared = curvature[present]
        explained = np.linalg.solve(shared[:, present] + 1e-13 * np.diag(own[present]), shared)
        novel = np.maximum(own - np.sum(shared * explained, axis=0), 1e-12 * own)
        gains = np.where(present, -1, (gradient - gradient[present] @ explained) ** 2 / novel)
        mask = fit.mask.copy()
        mask[self._allowed] |= np.arange(len(gains)) == gains.argmax()
        return self.problem.refit(fit.weights, mask, _ITERATIONS)


def _moments(problem: BoxJenkins, long: Fit) -> Signal:
    """Of the regressors, the constant and the outputs, with the long model's free run as the outputs."""
    blocks = []
    for stretch, errors in zip(problem.stretches, problem.errors(long), strict=True):
        y, u = np.hsplit(stretch.signals, [errors.shape[1]])
        regressors = problem.lags.regressors(u, y + errors)
        rows = np.column_stack([regressors, np.ones(len(regressors)), (y + errors)[problem.lags.max_lag :]])
        blocks.append(rows.T @ rows)
    return np.asarray(sum(blocks))


def _surgery(theta: Signal, covariance: Signal, count: int, spared: Mask) -> tuple[Signal, list[int], float]:
    """The weights with `count` links cut, those links, and the harm foretold. `spared` links go last."""
    cuts, harm, rank = [], 0.0, np.where(spared, 1e100, 0)
    for _ in range(count):
        variance = np.maximum(np.diag(covariance), 1e-100)
        saliency = (theta**2 / variance)[: len(rank)]
        cuts.append(cut := int(np.argmin(saliency + rank)))
        pull = covariance[cut] / variance[cut]
        theta, covariance = theta - theta[cut] * pull, covariance - np.outer(pull, covariance[cut])
        rank[cut], harm = np.inf, harm + saliency[cut]
    return theta, cuts, harm
