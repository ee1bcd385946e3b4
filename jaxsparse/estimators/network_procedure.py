"""How the network estimators fit: the solver that suits the size, on screened inputs, from several starts."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxsparse.core.budget import bucket, check_budget, check_count
from jaxsparse.core.data import Data
from jaxsparse.core.keys import nth_key
from jaxsparse.core.scaling import Scaling, take
from jaxsparse.core.status import Status
from jaxsparse.estimators.equivalent_rows import merged
from jaxsparse.estimators.preparation import in_float32, of_width, on_columns, padded
from jaxsparse.estimators.procedure import TableProcedure
from jaxsparse.estimators.screening import MOST_UNSCREENED, ColumnScreen, Screen, WideScreen, choose_inputs
from jaxsparse.estimators.table import Prepared, Table
from jaxsparse.estimators.traits import traits_of
from jaxsparse.models.architecture import Architecture
from jaxsparse.models.network import Network
from jaxsparse.run.loop import Run
from jaxsparse.run.path import falling_paths, follow
from jaxsparse.run.progress import Progress, part_of
from jaxsparse.run.scores import scores_of_each
from jaxsparse.run.validation import ladder
from jaxsparse.solvers.network.development import Development
from jaxsparse.solvers.network.minibatch import MinibatchDilution
from jaxsparse.solvers.traits import Traits

# Multiplications in one Levenberg-Marquardt iteration. Screening costs about four fits more.
_MOST_WORK, _SCREENED_FITS = 1e10, 5
# A table of so few rows takes no time at any size, so all such share a compilation.
_SMALL_ROWS, _SMALL_CAPACITY = 256, 32
_SHARED_ROWS = 1024
_MOST_PADDED_CELLS = 2**20
# Trimming passes all rows through the network, which minibatches are there to avoid.
_MOST_TRIMMED_ROWS = 2**13
_STAGE_TOPS = (32, 128, 256, 8192)
# The rounds of one fit prune no further than to this fraction of the links.
_REACH = 16


class NetworkProcedure(TableProcedure):
    """`kind` is the estimators' `solver`, `trim` is the solver's, and `settings` describe the network."""

    revision = 3
    costly = _STAGE_TOPS[1]
    most_validated_rows = 2**15

    def __init__(
        self,
        table: Table,
        kind: str,
        starts: int,
        trim: bool,
        settings: dict[str, Any],
        max_inputs: int | None,
    ) -> None:
        super().__init__(table)
        if kind not in ("auto", "development", "minibatch"):
            raise ValueError(f"solver must be 'auto', 'development' or 'minibatch', not {kind!r}")
        check_count("n_init", starts)
        self._kind, self._starts, self._trim = kind, starts, trim
        self._settings: dict[str, Any] = {**settings, "loss": table.loss}
        labels = np.arange(table.width) if table.coding is None else table.coding.groups
        if max_inputs is not None:
            check_count("max_inputs", max_inputs)
        self._columns = ColumnScreen(labels, max_inputs) if max_inputs and max_inputs <= labels[-1] else None

    def solver(self, budget: int) -> Development | MinibatchDilution:
        solver = self._sized(budget)
        if self._columns is None or solver.hidden is not None:
            return solver
        # The columns that are chosen may make fewer inputs than there is room for.
        architecture = self._architecture(solver, self._columns.width)
        units = -(-budget // (self._columns.fewest_inputs + architecture.outputs))
        return replace(solver, hidden=(max(units, architecture.units),))

    def _architecture(self, solver: Any, inputs: int) -> Architecture:
        return solver.architecture(of_width(self.table.whole.data, inputs))  # type: ignore[no-any-return]

    def _sized(self, budget: int) -> Development | MinibatchDilution:
        exact, data = Development(budget, **self._settings, trim=self._trim), self.table.whole.data
        work = exact.work(data) * (
            _SCREENED_FITS if self._columns or self.table.width > MOST_UNSCREENED else 1
        )
        if self._kind == "development" or (self._kind == "auto" and work <= _MOST_WORK):
            return replace(
                exact, capacity=max(exact.max_budget, _SMALL_CAPACITY * (len(data.X) <= _SMALL_ROWS))
            )
        steps = int(np.clip(np.count_nonzero(data.weight) // 4, 3000, 50_000))
        trim = self._trim and len(data.X) <= _MOST_TRIMMED_ROWS
        return MinibatchDilution(budget, **self._settings, steps=steps, capacity=budget, trim=trim)

    def check(self, budget: Any) -> None:
        check_budget(budget)
        data = self.table.whole.data
        if self._columns:
            data = of_width(data, self._columns.fewest_inputs)
        self.solver(int(budget)).check(data)

    def ladder(self) -> list[list[int]]:
        solver = self._sized(1)
        architecture = self._architecture(
            solver, self._columns.fewest_inputs if self._columns else self.table.width
        )
        most = max(16, int(np.count_nonzero(self.table.weight)) * architecture.outputs // 3)
        most = min(most, _STAGE_TOPS[-1], most if solver.hidden is None else architecture.max_links)
        return [
            sorted(path) for stage in ladder(1, most, _STAGE_TOPS) for path in sorted(self._by_solver(stage))
        ]

    def paths(self, budgets: Sequence[int]) -> list[list[int]]:
        return [path for run in self._by_solver(budgets) for path in falling_paths(run, _REACH)]

    def screen(
        self, path: list[int], prepared: Prepared, key: Array, progress: Progress | None
    ) -> tuple[Any, np.ndarray | None]:
        solver, data, kept = self.solver(path[0]), prepared.data, np.arange(self.table.width)
        if screen := self._screen(solver):
            weight = np.zeros(len(self.table.y))
            weight[prepared.rows] = data.weight[: len(weight[prepared.rows])]
            folds = prepared.lined_up(self.table.splitting.inner(weight, key))
            kept = choose_inputs(screen, solver, data, self._traits, folds, key, progress)
        elif self._width(solver) == len(kept):
            return replace(solver, traits=self._traits(data, kept)), None
        kept = padded(kept, self._width(solver), constant_values=-1)
        return replace(solver, traits=self._traits(on_columns(data, kept), kept)), kept

    def descend(
        self, solver: Any, data: Data, key: Array, path: list[int], stop: int, progress: Progress | None
    ) -> Run:
        if len(data.X) <= _SMALL_ROWS:
            data = merged(data)
        elif isinstance(solver, Development) and not self._screen(solver):
            # It passes over the blocks of rows that have weight, and no others.
            data = jax.tree.map(lambda part: padded(part, max(len(part), _SHARED_ROWS)), data)
        data = data if isinstance(solver, Development) else in_float32(data)
        edges = np.linspace(0.5 * bool(self._screen(solver)), 1, self._starts + 1)
        starts = [
            follow(
                solver,
                data,
                nth_key(key, number),
                path,
                stop,
                part_of(progress, *share),
                self.is_repeated or self._starts > 2,
            )
            for number, share in enumerate(itertools.pairwise(edges))
        ]
        if len(starts) == 1:
            return starts[0]
        losses = [scores_of_each(solver, runs.model, data, None)["train_loss"] for runs in starts]
        usable = [Status.usable(runs.status) for runs in starts]
        best = np.where(usable, losses, np.inf).argmin(0)
        runs: Run = jax.tree.map(lambda *leaves: np.stack(leaves)[best, np.arange(len(best))], *starts)
        return runs

    def blank_model(self, budget: int) -> Network:
        solver, data = self.solver(budget), self.table.whole.data
        narrow = self._architecture(solver, self._width(solver))
        flat = not self.table.loss.shape(data.y)
        return Network(0, 0, 0, Scaling(0, 0), replace(narrow, inputs=self.table.width), flat)

    def _traits(self, data: Data, columns: np.ndarray) -> Traits:
        levels = np.zeros(self.table.width, bool) if self.table.levels is None else self.table.levels
        return traits_of(data, take(levels, columns), clipped=True, own_ridge=False)

    def _by_solver(self, budgets: Sequence[int]) -> list[list[int]]:
        """Rising budgets, in runs that one kind of solver serves."""
        return [list(run) for _, run in itertools.groupby(budgets, lambda budget: type(self.solver(budget)))]

    def _screen(self, solver: Any) -> Screen | None:
        is_wide = isinstance(solver, Development) and self.table.width > MOST_UNSCREENED and solver.budget > 1
        return self._columns or (WideScreen(solver, self.table.width) if is_wide else None)

    def _width(self, solver: Any) -> int:
        """The columns that the solver gets. Like tables are padded to share a compilation."""
        rows, width = self.table.whole.data.X.shape
        if screen := self._screen(solver):
            return screen.width
        if not isinstance(solver, Development) or width > MOST_UNSCREENED:
            return width
        if rows <= _SMALL_ROWS:
            return MOST_UNSCREENED
        return bucket(width, steps=1) if width > 2 and rows * width <= _MOST_PADDED_CELLS else width
