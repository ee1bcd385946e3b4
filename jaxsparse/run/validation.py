"""The one validator: a procedure's error at each budget, the choice of a budget, and the final fit."""

import abc
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from jaxsparse.core.keys import nth_key
from jaxsparse.core.pytree import entry, on_host
from jaxsparse.core.status import Status
from jaxsparse.core.threads import one_blas_thread, side_by_side
from jaxsparse.run.batch import Scored
from jaxsparse.run.checkpoints import Checkpoint
from jaxsparse.run.folds import repeats
from jaxsparse.run.loop import Run
from jaxsparse.run.progress import Progress
from jaxsparse.run.results import Sweep
from jaxsparse.run.scores import judged, summarise

Curve = dict[str, np.ndarray]

_DOUBLINGS = tuple(2**power for power in range(5, 31))
_SLIGHT = 0.05


class Trained(NamedTuple):
    """A path's stacked runs and scores. `to_raw` turns its models into the user's columns and units."""

    runs: Run
    scores: dict[str, np.ndarray]
    to_raw: Callable[[Any], Any] = lambda model: model

    def raw(self) -> Scored:
        return Scored(replace(self.runs, model=self.to_raw(on_host(self.runs.model))), self.scores)


class Procedure(abc.ABC):
    """All that leads from a user's rows to models. The folds and the final fit differ only in their rows."""

    costly: float = np.inf
    """From this budget on, larger ones are tried only while the chosen one, not just the best, is large."""

    def paths(self, budgets: Sequence[int]) -> list[list[int]]:
        """These budgets as falling paths, each of which starts with a whole fit."""
        return [sorted(budgets, reverse=True)]

    @abc.abstractmethod
    def train(
        self, path: list[int], fold: np.ndarray | None, key: Array, stop: int, progress: Progress | None
    ) -> Trained:
        """Learn from the fold's training rows alone, down the path as far as the budget `stop`.

        Without a fold, all rows train, nothing is scored, and only the last run, that at `stop`, is read.
        """

    def blank(self, path: list[int]) -> Scored:
        """Anything with the pytree structure of `Trained.raw`, for a checkpoint to fill."""
        raise NotImplementedError

    def final(self, path: list[int], budget: int, key: Array, progress: Progress | None = None) -> Run:
        """The run on all rows at a budget of this path, with its model in the user's units."""
        trained = self.train(path, None, key, budget, progress)
        run = trained._replace(runs=entry(trained.runs, -1)).raw().run
        if not Status.usable(run.status):
            raise ValueError(f"training failed: {Status(int(run.status)).message}")
        return run


class Validation:
    """A procedure's runs in every fold, over stages of rising budgets.

    The next stage is run only while the best budget is over half the largest tried. `folds` is
    (seeds, folds, 2, rows).

    Attributes:
        curve: the columns of `Sweep.summary`, and `pruned_from`, the budget at which each one's path starts.
        budget: the smallest within one standard error of the best.
    """

    def __init__(
        self,
        procedure: Procedure,
        stages: Iterable[Sequence[int]],
        folds: np.ndarray,
        key: Array,
        progress: Progress | None = None,
        checkpoint: Checkpoint | None = None,
    ) -> None:
        self._procedure, self._folds, self._key, self._checkpoint = procedure, folds, key, checkpoint
        self._x64 = bool(jax.config.read("jax_enable_x64"))
        self._paths: list[tuple[list[int], list[Trained]]] = []
        for budgets in stages:
            self._run(sorted(procedure.paths(budgets)), progress)
            self.curve = self._summarise()
            best, self.budget = best_and_chosen(self.curve)
            if 2 * (self.budget if max(budgets) >= procedure.costly else best) <= max(budgets):
                break

    def final(self, budget: int, progress: Progress | None = None, seed: int = 0) -> Run:
        """The run on all rows that reaches this budget as the folds did."""
        path = next(path for path, _ in self._paths if budget in path)
        with jax.enable_x64(self._x64), one_blas_thread():
            return self._procedure.final(path, budget, nth_key(self._key, seed), progress)

    def sweep(self) -> Sweep:
        """Every run, with its model in the user's columns and units."""
        budgets, runs = self.curve["budget"].tolist(), []
        for path, trained in self._paths:
            stack = jax.tree.map(lambda *leaves: np.stack(leaves, 1), *(each.raw() for each in trained))
            runs += [entry(stack, place) for place in reversed(range(len(path)))]
        return Sweep(
            [{"budget": budget} for budget in budgets],
            len(self._folds),
            self._folds,
            runs,
            lambda setting, seed: self.final(budgets[setting], seed=seed),
            repeats(self._folds),
        )

    def _run(self, paths: list[list[int]], progress: Progress | None) -> None:
        places = list(np.ndindex(self._folds.shape[:2]))
        tasks = [(path, seed, fold) for path in paths for seed, fold in places]
        done = list(side_by_side(lambda task: self._train(*task), tasks, progress=progress))
        self._paths += [(path, done[i * len(places) :][: len(places)]) for i, path in enumerate(paths)]

    def _train(self, path: list[int], seed: int, fold: int) -> Trained:
        name = f"{path[0]}-{seed}-{fold}"
        index = {"budget": path, "seed": [seed] * len(path), "fold": [fold] * len(path)}
        if self._checkpoint and (stored := self._checkpoint.read(name, index, self._procedure.blank(path))):
            return Trained(*stored)
        key = nth_key(self._key, seed)
        runs, scores, to_raw = self._procedure.train(path, self._folds[seed, fold], key, path[-1], None)
        runs, scores = entry((runs, scores), slice(len(path)))
        trained = Trained(replace(runs, status=judged(runs.status, scores)), scores, to_raw)
        if self._checkpoint:
            self._checkpoint.write(name, index, trained.raw())
        return trained

    def _summarise(self) -> Curve:
        def by_budget(part: Callable[[Trained], Any]) -> np.ndarray:
            return np.concatenate([np.stack(list(map(part, runs)), 1)[::-1] for _, runs in self._paths])

        names = self._paths[0][1][0].scores
        scores = {name: by_budget(lambda one: one.scores[name]) for name in names}  # noqa: B023
        failed = ~Status.usable(by_budget(lambda one: one.runs.status))
        return {
            "budget": np.concatenate([path[::-1] for path, _ in self._paths]),
            **summarise(scores, failed, repeats(self._folds)),
            "pruned_from": np.concatenate([[path[0]] * len(path) for path, _ in self._paths]),
        }


def best_and_chosen(curve: Mapping[str, Any]) -> tuple[int, int]:
    """The budget with the least validation loss, and the smallest within one standard error of it.

    That is not one which is worse by 5% and by two standard errors of the difference, fold by fold.
    """
    names = "budget", "validation_loss", "validation_loss_sem", "validation_excess_sem"
    if np.isnan(curve["validation_loss"]).all():
        raise ValueError("training failed in every fold; give a budget, or folds that each hold two classes")
    failed = np.asarray(curve["failed"])
    budget, loss, sem, excess_sem = (np.asarray(curve[name])[failed == failed.min()] for name in names)
    best = loss.argmin()
    # A fold that misses the right inputs inflates the best's standard error, so the smaller one counts.
    slack = np.minimum(np.minimum(sem, sem[best]), np.fmax(2 * excess_sem, _SLIGHT * abs(loss[best])))
    # Differences at the level of rounding, as on noise-free data, must not buy connections.
    return int(budget[best]), int(budget[loss <= loss[best] + slack + 1e-10 * abs(loss).max()].min())


def budget_stages(
    budget: Any, ladder: Callable[[], list[list[int]]], check: Callable[[Any], None]
) -> list[list[int]]:
    """An estimator's `budget` as stages of rising budgets: those of `ladder` for "auto", and else one."""
    if isinstance(budget, str):
        if budget != "auto":
            raise ValueError(f"budget must be a whole number, a list of them or 'auto', not {budget!r}")
        stages = ladder()
        check(stages[0][0])
        return stages
    if not np.size(budget):
        raise ValueError("budget is an empty list")
    for each in np.ravel(budget).tolist():
        check(each)
    return [sorted({int(each) for each in np.ravel(budget)})]


def ladder(least: int, most: int, tops: Sequence[int] = _DOUBLINGS) -> list[list[int]]:
    """Every budget up to 16, then steps of √2, in stages that end at `tops`.

    >>> ladder(14, 100)
    [[14, 15, 16, 23, 32], [45, 64], [91, 100]]
    """
    rungs = {*range(17), *(round(2 ** (half / 2)) for half in range(9, 60)), least, most}
    rising = sorted(rung for rung in rungs if least <= rung <= most)
    return [list(stage) for _, stage in itertools.groupby(rising, lambda rung: np.searchsorted(tops, rung))]
