"""How the linear estimators fit: `AnnealedDilution`, on a shortlist of the inputs where a path is long."""

import functools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from jax import Array

from jaxsparse.core.arrays import exact_arithmetic, scattered, top_k, xp
from jaxsparse.core.budget import check_budget
from jaxsparse.core.data import Data
from jaxsparse.core.programs import Program
from jaxsparse.core.scaling import Scaling
from jaxsparse.estimators.equivalent_rows import gram_equivalent_rows
from jaxsparse.estimators.preparation import padded
from jaxsparse.estimators.procedure import TableProcedure
from jaxsparse.estimators.table import Prepared, Table
from jaxsparse.estimators.traits import has_fine_direction, has_fine_pair, traits_of
from jaxsparse.models.linear import Linear
from jaxsparse.run.loop import Run
from jaxsparse.run.path import falling_paths, follow
from jaxsparse.run.progress import Progress
from jaxsparse.run.validation import ladder
from jaxsparse.solvers.linear.annealed_dilution import AnnealedDilution
from jaxsparse.solvers.traits import Traits

_SMALL_CELLS, _SMALL_CAPACITY = 2**15, 32
# A shortlist has 4 inputs for each one of the capacity, or up to 8 while it stays within so many cells.
_SHORTLIST_CELLS = 2**16
_LONGEST_SCARCE_PATH = 16
_BRIEF_WORK = 2**22


class LinearProcedure(TableProcedure):
    """For each coded input, `groups` has a label and `signs` the sign that its weight must have, or 0.

    Either may be None. `keep` lists coded inputs.
    """

    def __init__(
        self,
        table: Table,
        ridge: float | None,
        groups: np.ndarray | None,
        keep: list[int],
        signs: np.ndarray | None = None,
    ) -> None:
        super().__init__(table)
        self._signs = signs
        inputs = table.X.shape[1]
        labels = np.arange(inputs) if groups is None else np.unique(groups, return_inverse=True)[1]
        self._forced, self._most = len(np.unique(labels[keep])), int(labels.max()) + 1
        self._settings: dict[str, Any] = {
            "ridge": ridge,
            "groups": None if groups is None else np.r_[labels, self._most + np.arange(table.width - inputs)],
            "keep": np.isin(np.arange(table.width), keep),
        }

    def solver(self, budget: int) -> AnnealedDilution:
        # A small table takes no time at any capacity, so all its budgets share a compilation.
        small = math.prod(self.table.whole.data.X.shape) <= _SMALL_CELLS and budget <= _SMALL_CAPACITY
        return AnnealedDilution(
            budget,
            self.table.loss,
            calibrate=True,
            capacity=_SMALL_CAPACITY if small else None,
            allowed=np.arange(self.table.width) < self.table.X.shape[1],
            **self._settings,
        )

    def check(self, budget: Any) -> None:
        check_budget(budget, self._most, of="inputs" if self._settings["groups"] is None else "groups")
        self.solver(int(budget)).check(self.table.whole.data)

    def ladder(self) -> list[list[int]]:
        supported = max(16, self._forced, int(np.count_nonzero(self.table.weight)) // 3)
        return ladder(max(self._forced, 1), min(self._most, supported))

    def paths(self, budgets: Sequence[int]) -> list[list[int]]:
        # With few rows, a budget far too large fits noise and is a poor start for the rest.
        rows, inputs = self.table.whole.data.X.shape
        return falling_paths(budgets, 2, _LONGEST_SCARCE_PATH if 2 * rows < inputs else max(budgets))

    def screen(
        self, path: list[int], prepared: Prepared, key: Array, progress: Progress | None
    ) -> tuple[AnnealedDilution, np.ndarray | None]:
        solver = self.solver(path[0])
        if self._signs is not None:
            constraints = _constraints(self._signs, prepared)
            return replace(solver, traits=self._traits(prepared.data)._replace(constraints=constraints)), None
        if not self._is_shortlisted(path):
            return solver, None
        size, data = _shortlist_size(solver, self.table.whole.data), prepared.data
        informed = self._informed(replace(solver, budget=np.int32(path[0])), data)
        columns = np.asarray(_shortlist.starting_at(solver.first_tier(data), informed, data, size=size))
        return replace(solver, keep=np.arange(size) < self._forced, allowed=None), columns

    def descend(
        self, solver: Any, data: Data, key: Array, path: list[int], stop: int, progress: Progress | None
    ) -> Run:
        is_narrow = data.X.shape[1] + data.y[0].size < min(
            len(data.y) // 2, 3 * _shortlist_size(solver, data)
        )
        solver = solver if solver.traits else self._informed(solver, data)
        if len(path) > 1 and self.table.loss.quadratic and is_narrow:
            data = gram_equivalent_rows(data)
        return follow(solver, data, key, path, stop, progress, self.is_repeated)

    def final(self, path: list[int], budget: int, key: Array, progress: Progress | None = None) -> Run:
        # A shortlist only saves time, and can miss an input. The one fit that is handed over searches all.
        return super().final([budget] if self._is_shortlisted(path) else path, budget, key, progress)

    def is_brief(self, budget: int) -> bool:
        data = self.table.whole.data
        outputs = math.prod(self.table.loss.shape(data.y))
        # Under constraints a fit is never compiled.
        return self._signs is None and math.prod(data.X.shape) * outputs * budget <= _BRIEF_WORK

    def finished(self, model: Linear) -> Linear:
        if self._signs is None:
            return model
        # A constraint that binds is met up to rounding.
        signs = self._signs.reshape(-1, *[1] * (model.weights.ndim - model.mask.ndim))
        least = 1e-9 * np.abs(model.weights).max()
        return replace(
            model, weights=np.where(signs.astype(bool) & (signs * model.weights < least), 0, model.weights)
        )

    def blank_model(self, budget: int) -> Linear:
        return Linear(0, 0, 0, 0, Scaling(0, 0))

    def is_precise(self, model: Linear | None = None) -> bool:
        if model is None:
            return not has_fine_pair(self._whole_traits)
        return not has_fine_direction(self.table.X, np.flatnonzero(model.mask))

    @functools.cached_property
    def _whole_traits(self) -> Traits:
        return self._traits(self.table.whole.data)

    def _traits(self, data: Data) -> Traits:
        # To a class, a far cell says no more than a near one. To a number it is the best evidence there is.
        clipped, own_ridge = bool(self.table.loss.n_classes), self._settings["ridge"] is not None
        is_plain = self.table.levels is None or self._settings["ridge"] == 0
        levels = None if is_plain else padded(self.table.levels, self.table.width)  # type: ignore[arg-type]
        return traits_of(data, levels, clipped, own_ridge)

    def _informed(self, solver: AnnealedDilution, data: Data) -> AnnealedDilution:
        return replace(
            solver, traits=self._whole_traits if data is self.table.whole.data else self._traits(data)
        )

    def _is_shortlisted(self, path: list[int]) -> bool:
        if len(path) == 1 or self._settings["groups"] is not None or self._signs is not None:
            return False
        return self.table.width > 2 * _shortlist_size(self.solver(path[0]), self.table.whole.data)


def _constraints(signs: np.ndarray, prepared: Prepared) -> np.ndarray:
    """The signs of the coded inputs' weights, as constraints on those of the solver's inputs."""
    inputs = np.flatnonzero(signs)
    rows = signs[inputs, None] * (inputs[:, None] == np.arange(len(signs))).astype(float)
    for block in prepared.basis.blocks if prepared.basis else ():
        rows[:, block.inputs] = rows[:, block.inputs] @ block.change
    return padded(rows / prepared.inputs.scale, prepared.data.X.shape[1], axis=1)


def _shortlist_size(solver: AnnealedDilution, data: Data) -> int:
    return solver.max_budget * min(max(_SHORTLIST_CELLS // (len(data.y) * solver.max_budget), 4), 8)


@Program
def _shortlist(solver: AnnealedDilution, data: Data, *, size: int) -> Array:
    """The forced inputs, those that are strong alone, the closest pairs, then those that annealing likes."""
    with exact_arithmetic():
        alone, annealed = solver.screening_scores(data)
    highest = xp.finfo(alone.dtype).max
    rank = scattered(annealed, top_k(alone, size // 4)[1], highest)
    if solver.traits:
        pairs = solver.traits.pairs[: size // 16]
        rank = scattered(rank, xp.where(pairs[:, :1] == pairs[:, 1:], len(rank), pairs), highest)
    return top_k(xp.where(solver.keep, xp.inf, xp.where(solver.allowed, rank, -1)), size)[1]
