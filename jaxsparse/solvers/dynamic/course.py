"""The course of a free-run fit: which rounds are taken, on which samples, and what is kept."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxsparse.core.budget import bucket
from jaxsparse.models.network import Network
from jaxsparse.solvers.dynamic.restarts import Restarts, Round
from jaxsparse.solvers.dynamic.windows import Windows
from jaxsparse.solvers.network.rewiring import pad

_PRUNING_STEP, _MOST_PRUNING_ROUNDS = 0.93, 14
_REGROWTH = 1.2
# A network must beat the linear restart by this factor: on noisy data the best of several wins by luck.
_CLEARLY_BETTER = 0.95
# A smaller budget is taken if its error is within this factor of the least, or is only rounding.
_AS_GOOD, _ROUNDING = 1.03, 1e-6
# Up to this many samples in all restarts, finishing them all is quicker than compiling anew for the best.
_FEW_SAMPLES = 24_000
_CYCLE_SAMPLES, _MOST_CYCLES = 240_000, 6
_SMALLEST_JURY = 3
# Errors are slow, and not white noise, if each has this correlation with the one before.
_SLOW, _SHORT_HORIZON = 0.25, 3
_SEARCH_SHARE = 0.6


class Choice(NamedTuple):
    """The restarts at one budget, their held-out errors, and the length of vector that was compiled."""

    budget: int
    restarts: Restarts
    errors: Any
    size: int

    def best(self, doubt: Any = 0.0) -> int:
        """The restart with the least held-out error, once `doubt` is added to it as a further error."""
        linear = np.array([recipe.linear for recipe in self.restarts.recipes])
        # Where the linear restart differs from networks it is biased, and its held-out error shows that.
        errors = np.maximum(np.hypot(self.errors, doubt * ~linear), _ROUNDING)
        return int(np.argmin(errors * np.where(linear, _CLEARLY_BETTER, 1)))

    @property
    def error(self) -> float:
        return float(self.errors[self.best()])


@dataclasses.dataclass(frozen=True)
class Course:
    """Develop restarts on part of the samples, keep the best on held-out ones, and finish it on all.

    Attributes:
        horizon: the longest horizon of training and of validation; infinite for a free run.
        effort: scales the iterations.
        progress: called with the share of the work that is done.
    """

    horizon: float
    effort: float
    progress: Callable[[float], None]

    def search(
        self, restarts: Restarts, train: Windows, held: Windows, budgets: Sequence[int]
    ) -> list[Choice]:
        """The best restart at each budget, falling, along one path of pruning."""
        links = max(int(restarts.growth.network.connections.max()), max(budgets))
        size = _size(restarts, max(links, _peak(restarts, max(budgets))))
        stages: dict[int, list[Round]] = {}
        for budget in sorted(budgets, reverse=True):
            stages[budget] = [] if stages else self._warm_up(links, budget, train.weight.shape[1])
            stages[budget] += self._descent(links, budget)
            links = budget
        choices, done, total = [], 0, sum(map(len, stages.values()))
        for budget, rounds in stages.items():
            for step in rounds:
                restarts, done = restarts.advance(train, step, size), done + 1
                self.progress(_SEARCH_SHARE * done / total)
            errors = np.nan_to_num(restarts.errors(held, self.horizon), nan=np.inf)
            choices.append(Choice(budget, restarts, errors, size))
        return choices

    def steadied(self, choice: Choice, train: Windows, held: Windows) -> Choice:
        """Where a linear model wins and leaves slow errors, that model at a short horizon, if about as good.

        Slow errors are disturbances or drift. A free run fits those of this record, and they do not recur.
        """
        budget, restarts, errors, size = choice
        best = choice.best()
        recipe = restarts.recipes[best]
        if not recipe.linear or recipe.horizon <= _SHORT_HORIZON or restarts.persistence(train)[best] < _SLOW:
            return choice
        recipes = list(restarts.recipes)
        recipes[best] = recipe._replace(horizon=_SHORT_HORIZON)
        short = dataclasses.replace(restarts, recipes=tuple(recipes))
        short = short.advance(train, self._round(8, budget, budget), size)
        error = short.errors(held, self.horizon)[best]
        if not _CLEARLY_BETTER * error <= errors[best]:
            return choice
        return Choice(budget, short, np.where(np.arange(len(errors)) == best, error, np.inf), size)

    def finish(self, choice: Choice, train: Windows, every: Windows) -> tuple[Network, float]:
        """The winner, fitted on every sample, and the held-out error that it had before."""
        budget, restarts, errors, size = choice
        if every.weight.shape != train.weight.shape or every.weight.size * len(errors) > _FEW_SAMPLES:
            alone = restarts.only(choice.best())
            finished, index = self._polish(alone, every, budget, _size(alone, _peak(alone, budget))), 0
            error = choice.error
        else:
            # A few held-out samples are a poor judge, so the better restarts also judge each other.
            finished = self._polish(restarts, every, budget, size)
            jury = np.argsort(errors)[: max(2 * len(errors) // 3, _SMALLEST_JURY)]
            is_judged = len(jury) >= _SMALLEST_JURY and math.isinf(self.horizon)
            index = choice.best(finished.disagreement(every, jury) if is_judged else 0.0)
            error = float(errors[index])
        network: Network = jax.tree.map(lambda leaf: leaf[index], finished.growth.network)
        return network if network.connections == budget else jax.device_get(pad(network, budget)), error

    def _polish(self, restarts: Restarts, every: Windows, budget: int, size: int) -> Restarts:
        """Refit. Links are regrown and pruned again, which swaps those that no longer serve."""
        peak = _peak(restarts, budget)
        cycles = int(self.effort * min(_CYCLE_SAMPLES / every.weight.size, _MOST_CYCLES))
        settle = self._round(8, budget, budget)
        swap = [self._round(1, peak, budget), *self._descent(peak, budget, rounds=2), settle]
        stages = [[settle, settle], *[swap] * (cycles if peak > budget else 0)]
        best = None
        for number, rounds in enumerate(stages, start=1):
            for step in rounds:
                restarts = restarts.advance(every, step, size)
            best = restarts = restarts if best is None else best.better_of(restarts)
            self.progress(_SEARCH_SHARE + (1 - _SEARCH_SHARE) * number / (len(stages) + 1))
        for _ in range(cycles):
            restarts = restarts.advance(every, self._round(10, budget, budget), size)
        self.progress(1.0)
        return restarts

    def _round(self, iterations: int, links: int, budget: int, horizon: float = math.inf) -> Round:
        return Round(min(horizon, self.horizon), max(round(iterations * self.effort), 1), links, budget)

    def _warm_up(self, links: int, budget: int, steps: int) -> list[Round]:
        """One step ahead first, and then ever further: a long horizon has many poor minima."""
        growing = [horizon for horizon in (3, 10, 30, 100, 300, 1000) if 4 * horizon < steps]
        return [self._round(5, links, budget, horizon) for horizon in (1, 1, 1, 1, *growing, math.inf)]

    def _descent(self, links: int, budget: int, rounds: int | None = None) -> list[Round]:
        """Prune a few links at a time. The last rounds refill what went with a whole unit, and refit."""
        if rounds is None:
            rounds = min(math.ceil(math.log((budget + 1) / (links + 1), _PRUNING_STEP)), _MOST_PRUNING_ROUNDS)
        counts = np.geomspace(links + 1, budget + 1, max(rounds, 1) + 1)[1:] - 1
        return [self._round(4, round(count), budget) for count in (*counts, budget, budget)]


def smallest_good(choices: Sequence[Choice]) -> Choice:
    """The least budget whose error is about as low as any."""
    limit = max(_AS_GOOD * min(choice.error for choice in choices), _ROUNDING)
    return min((choice for choice in choices if choice.error <= limit), key=lambda choice: choice.budget)


def _peak(restarts: Restarts, budget: int) -> int:
    return min(max(round(_REGROWTH * budget), budget + 2), restarts.growth.network.architecture.max_links)


def _size(restarts: Restarts, links: int) -> int:
    """The length of a parameter vector that holds these links and every bias."""
    return bucket(links + restarts.growth.network.architecture.shape[1], 32, 8)
