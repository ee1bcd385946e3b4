"""From a table's rows to models, in the same way for each fold and for the final fit."""

import abc
import copy
from typing import Any

import numpy as np
from jax import Array

from jaxsparse.core.data import Data
from jaxsparse.core.pytree import entry, on_host
from jaxsparse.core.status import Status
from jaxsparse.estimators.preparation import on_columns
from jaxsparse.estimators.table import Prepared, Table
from jaxsparse.run.batch import Scored
from jaxsparse.run.loop import Run
from jaxsparse.run.progress import Progress, part_of
from jaxsparse.run.scores import scores_of_each
from jaxsparse.run.validation import Procedure, Trained

_MOST_WINSORISINGS = 3


class TableProcedure(Procedure):
    """Prepare the rows, screen the inputs, and follow the budget path."""

    revision = 2
    """Raise it with any change to the results, as for `Solver.revision`."""

    most_validated_rows: float = np.inf
    """Folds of a taller table take a sample of this size."""

    is_repeated = False
    """Whether so many like fits will follow that compiling pays at once."""

    def __init__(self, table: Table) -> None:
        self.table = table

    @abc.abstractmethod
    def solver(self, budget: int) -> Any:
        """The solver for a path that starts at this budget."""

    @abc.abstractmethod
    def check(self, budget: Any) -> None:
        """Raise an error that names the cause, unless the table allows this budget."""

    @abc.abstractmethod
    def ladder(self) -> list[list[int]]:
        """The stages of budgets that "auto" tries."""

    @abc.abstractmethod
    def screen(
        self, path: list[int], prepared: Prepared, key: Array, progress: Progress | None
    ) -> tuple[Any, np.ndarray | None]:
        """The solver, and the columns that it is to search, with −1 for one of zeros; None for all."""

    @abc.abstractmethod
    def descend(
        self, solver: Any, data: Data, key: Array, path: list[int], stop: int, progress: Progress | None
    ) -> Run:
        """What `follow` gives."""

    @abc.abstractmethod
    def blank_model(self, budget: int) -> Any:
        """Anything with the pytree structure of the models of a path that starts at this budget."""

    def is_precise(self, model: Any = None) -> bool:
        """Whether float32 will do for this table, or has done for this model of it."""
        return True

    def is_brief(self, budget: int) -> bool:
        """Whether a hundred fits at this budget take seconds at most."""
        return False

    def finished(self, model: Any) -> Any:
        """A model in the user's columns and units, or a stack of them, as it is handed over."""
        return model

    def train(
        self, path: list[int], fold: np.ndarray | None, key: Array, stop: int, progress: Progress | None
    ) -> Trained:
        table = self.table
        prepared = table.whole if fold is None else table.training_on(fold[0], self._sample(fold))
        solver, data, (runs, _, to_raw) = self._fitted(path, prepared, key, stop, progress)
        if fold is None:
            return Trained(runs, {}, to_raw)
        every = data._replace(weight=prepared.lined_up(table.weight).astype(table.dtype))  # type: ignore[arg-type]
        scores = scores_of_each(solver, runs.model, every, prepared.lined_up(fold))
        units = {name: prepared.loss_unit if name.endswith("loss") else 1 for name in scores}
        return Trained(runs, {name: units[name] * scores[name].astype(float) for name in scores}, to_raw)

    def refit(self, budget: int, counts: np.ndarray, key: Array) -> Run:
        """The run on a bootstrap sample, with its model in the user's units."""
        repeated = copy.copy(self)
        repeated.is_repeated = True
        trained = repeated._fitted([budget], self.table.resampled(counts), key, budget, None)[2]
        return trained._replace(runs=entry(trained.runs, 0)).raw().run

    def _fitted(
        self, path: list[int], prepared: Prepared, key: Array, stop: int, progress: Progress | None
    ) -> tuple[Any, Data, Trained]:
        """The solver, the data on the columns that it searched, and its runs without scores."""

        def search(prepared: Prepared) -> tuple[Any, Any, Data, Run]:
            solver, columns = self.screen(path, prepared, key, part_of(progress, 0, 0.5))
            data = prepared.data if columns is None else on_columns(prepared.data, columns)
            return solver, columns, data, self.descend(solver, data, key, path, stop, progress)

        solver, columns, data, runs = search(prepared)
        for _ in range(_MOST_WINSORISINGS):
            if (nearer := self._winsorised(runs, data)) is None:
                break
            solver, columns, data, runs = search(prepared._replace(data=prepared.data._replace(y=nearer)))
        # Only the scalings, and not the rows, are kept for as long as the result is.
        scalings, basis, inputs = (prepared.inputs, prepared.outputs), prepared.basis, self.table.X.shape[1]

        def to_raw(model: Any) -> Any:
            places = np.arange(inputs)
            if columns is not None:
                places = np.full(inputs, -1)
                places[columns[columns >= 0]] = np.flatnonzero(columns >= 0)
            model = model.take(places).rescaled(*scalings)
            return self.finished(model if basis is None else basis.restored(model))

        return solver, data._replace(y=prepared.data.y), Trained(runs, {}, to_raw)

    def _winsorised(self, runs: Run, data: Data) -> Any:
        loss: Any = self.table.loss
        if not loss.adapts or not Status.usable(runs.status[0]):
            return None
        scores = on_host(entry(runs.model, 0))(data.X).reshape(len(data.y), -1).T
        nearer = loss.winsorised(scores, loss.targets(data.y), data.weight)
        return None if nearer is None else nearer.T.reshape(data.y.shape).astype(data.y.dtype)

    def blank(self, path: list[int]) -> Scored:
        names = ["train_loss", "validation_loss", *["validation_error"] * bool(self.table.loss.n_classes)]
        nothing: Any = 0
        return Scored(Run(self.blank_model(path[0]), None, (), nothing, nothing), dict.fromkeys(names, 0))

    def _sample(self, fold: np.ndarray) -> np.ndarray | None:
        """Some rows of each part of the fold, in proportion."""
        if len(self.table.y) <= self.most_validated_rows:
            return None
        rows = np.random.default_rng(0).permutation(len(self.table.y))
        rows = rows[np.argsort((fold[:, rows] > 0).T @ [1, 2] * (self.table.weight[rows] > 0), kind="stable")]
        return np.sort(rows[np.linspace(0, len(rows) - 1, int(self.most_validated_rows)).astype(int)])
