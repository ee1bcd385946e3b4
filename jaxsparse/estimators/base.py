"""What the linear and the network estimators share."""

import abc
import copy
import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import jax
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, RegressorMixin, is_classifier, is_regressor
from sklearn.utils import estimator_html_repr, get_tags
from sklearn.utils.validation import check_is_fitted, check_X_y, validate_data

from jaxsparse.core.budget import check_count
from jaxsparse.core.data import Data
from jaxsparse.core.keys import nth_key
from jaxsparse.core.losses import Loss
from jaxsparse.core.threads import one_blas_thread
from jaxsparse.estimators.coding import Coding
from jaxsparse.estimators.frames import NUMERIC_KINDS, as_pandas, framed
from jaxsparse.estimators.intake import Rows, as_rates, checked_exposure, counted_rows
from jaxsparse.estimators.preparation import canonical, check_cells, key_of, row_slices
from jaxsparse.estimators.procedure import TableProcedure
from jaxsparse.estimators.review import Review
from jaxsparse.estimators.summary import input_names, summary_of
from jaxsparse.estimators.table import Table
from jaxsparse.run.checkpoints import Checkpoint
from jaxsparse.run.folds import Splitting
from jaxsparse.run.identity import code_digest, describe, fingerprint
from jaxsparse.run.progress import Progress, progress_bar
from jaxsparse.run.results import Sweep
from jaxsparse.run.validation import Validation, budget_stages

_FORGOTTEN = "model_", "budget_", "cv_results_", "file_columns_", "file_reading_", "label_noise_", "_review"
_MOST_SHOWN, _SCORED_ROWS = 100, 1024
_ARRAYS = {"accept_sparse": "csr", "dtype": [np.float64, np.float32]}


class SparseEstimator(BaseEstimator, abc.ABC):
    """Checks and codes a table, and hands it to the validator.

    Attributes:
        model_: the fitted model, on raw (or coded) inputs, with NumPy float64 weights.
        budget_: the budget given, or chosen.
        cv_results_: the validation curve, as arrays by name; only where the budget was chosen.
        coding_: how text columns and missing cells become numbers, or None.
        outliers_: the places of the rows whose target was left out as a gross error.
        far_cells_: (cells, 2), the row and column of each input that trained as the median.
        target_name_: the name of `y`, if it was a named series.
        exposure_name_: the same for `exposure`.
        file_columns_: what `fit` was given under that name.
    """

    budget: Any
    loss: str
    cv: Any
    missing: str
    random_state: Any

    coding_: Coding | None
    target_name_: str | None = None
    file_columns_: list[str] | None = None
    exposure_name_: str | None = None
    _review: Review | None = None

    @abc.abstractmethod
    def _procedure(self, table: Table) -> TableProcedure:
        """How this kind of model is fitted."""

    @abc.abstractmethod
    def _loss(self) -> Loss:
        """The loss, once the targets are known."""

    @abc.abstractmethod
    def _targets(self, y: Any, weight: np.ndarray) -> np.ndarray:
        """Targets as the solver takes them."""

    def _read_targets(self, y: Any) -> Any:
        """The user's `y` as something that scikit-learn can check."""
        return y

    def _weighed(self, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """These row weights, with any class weights."""
        return weight

    def _strata(self, y: np.ndarray) -> np.ndarray | None:
        """A label for each row, if folds are to be stratified."""
        return None

    def _events(self, y: np.ndarray) -> np.ndarray | None:
        """1 for each row that had the outcome, if a row can have it or not."""
        return None

    def _has_curves(self) -> bool:
        return False

    def _wants_float64(self, X: Any) -> bool:
        return True

    def _after_fit(self, table: Table) -> None:
        """Learn what goes with `model_` and is not part of it."""

    def _training_scores(self, table: Table) -> np.ndarray:
        """(outputs, rows)."""
        return self._checked_scores(table.X).reshape(len(table.y), -1).T

    def _keeps_sparse(self, X: Any) -> bool:
        """Whether this table trains without being made dense."""
        return False

    def _padded_width(self, inputs: int) -> int:
        return inputs

    @one_blas_thread()
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        times: Any = None,
        exposure: Any = None,
        progress: Progress | bool | None = True,
        file_columns: Sequence[str] | None = None,
        pad_to: int = 0,
    ) -> Self:
        """Train on an array, a SciPy sparse matrix, or a frame of pandas, polars or pyarrow.

        Args:
            X: (rows, inputs). A frame's text columns are one-hot coded.
            y: the labels or targets.
            sample_weight: how much each row counts. Their unit does not matter, and 0 leaves a row out.
            groups: a label for each row. A count of folds keeps each group together; a splitter gets them.
            times: a time for each row. Each of a count of folds then validates on later rows.
            exposure: for the Poisson loss, the time or size over which each row was counted.
            progress: whether a long fit shows a bar on a terminal or in a notebook; or a function of
                (done, total), which is called during each stage of training.
            file_columns: all the columns of the file that the table came from. `jaxsparse predict` needs them
                to read such a file without a header.
            pad_to: the rows of a table that this is part of, so that fits on its parts share compiled code.
        """
        with progress_bar("Fitting", progress) as report:
            table = self._table(X, y, sample_weight, groups, times, exposure, pad_to)
            procedure, key = self._made_precise(self._procedure(table)), key_of(self.random_state)
            model, budget = self._trained(procedure, key, report)
            if (finer := self._made_precise(procedure, model)) is not procedure:
                model, budget = self._trained(procedure := finer, key, report)
        self.model_, self.budget_ = model, budget
        self.file_columns_ = None if file_columns is None else list(file_columns)
        sample = table.X[:: len(table.y) // _SCORED_ROWS + 1]
        scores = self._checked_scores(sample).reshape(sample.shape[0], -1)
        self._review = Review.of(procedure, key, budget, self.used_columns_, self._events(table.y), scores)
        self._after_fit(table)
        return self

    def _made_precise(self, procedure: TableProcedure, model: Any = None) -> TableProcedure:
        """The procedure, or the same in float64 if the table or this model of it needs that."""
        if procedure.table.dtype == np.float64 or not _has_float64() or procedure.is_precise(model):
            return procedure
        return self._procedure(replace(procedure.table, dtype=np.float64))

    def _trained(self, procedure: TableProcedure, key: Any, progress: Progress | None) -> tuple[Any, int]:
        with jax.enable_x64(procedure.table.dtype == np.float64):
            stages = budget_stages(self.budget, procedure.ladder, procedure.check)
            if np.ndim(self.budget) == 0 and not isinstance(self.budget, str):
                budget = int(self.budget)
                return procedure.final([budget], budget, key, progress).model, budget
            validation = Validation(procedure, stages, _folds(procedure.table, key, 1), key, progress)
            self.cv_results_ = validation.curve
            return validation.final(validation.budget, progress).model, validation.budget

    def sweep(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        seeds: int = 1,
        groups: Any = None,
        times: Any = None,
        exposure: Any = None,
        checkpoint: str | os.PathLike[str] | None = None,
        progress: Progress | bool = True,
    ) -> Sweep:
        """The validation that `fit` makes, with every run kept. Each further seed deals new folds.

        Its models are in the user's columns and units, and its runs have no state and no history. The
        estimator learns the table's columns, coding and classes, and loses any model that it had.
        """
        check_count("seeds", seeds)
        table, key = self._table(X, y, sample_weight, groups, times, exposure), key_of(self.random_state)
        procedure, folds = self._made_precise(self._procedure(table)), _folds(table, key, seeds)
        with (
            jax.enable_x64(procedure.table.dtype == np.float64),
            progress_bar("Sweeping", progress) as report,
        ):
            stages = budget_stages(self.budget, procedure.ladder, procedure.check)
            store = (
                None if checkpoint is None else self._checkpoint(checkpoint, procedure, stages, folds, key)
            )
            runs = Validation(procedure, stages, folds, key, report, store).sweep()
        if (counted := table.splitting.rows) is None:
            return runs
        every = np.zeros((*folds.shape[:-1], len(counted)), folds.dtype)
        every[..., counted] = folds
        return replace(runs, folds=every)

    def _checkpoint(
        self, folder: Any, procedure: TableProcedure, stages: list[list[int]], folds: np.ndarray, key: Any
    ) -> Checkpoint:
        table, settings = procedure.table, self.get_params(deep=False) | {"budget": stages}
        del settings["cv"], settings["random_state"]
        # Checkpoints from before there were curves do not name the setting.
        settings["curves"] = settings.get("curves") or None
        cells = table.X if not sparse.issparse(table.X) else (table.X.data, table.X.indices, table.X.indptr)
        solvers = [procedure.solver(budget) for stage in stages for budget in stage]
        revisions = dict.fromkeys(f"{type(solver).__name__}-{solver.revision}" for solver in solvers)
        identity = {
            "data": fingerprint((cells, table.y, table.weight)),
            "solver settings": describe(
                [type(self).__name__, {k: v for k, v in settings.items() if v is not None}]
            ),
            "seeds": len(folds),
            "key": fingerprint(key),
            "folds": fingerprint(folds),
            **code_digest(solvers[:1], Data._make((None, table.y.astype(float), table.weight))),
        }
        then = {"seeds": len(folds), "key": key, "history_every": 0}
        return Checkpoint(folder, identity, "-".join([f"path-{procedure.revision}", *revisions]), then=then)

    @property
    def n_connections_(self) -> int:
        """The connections in the fitted model."""
        return int(self.model_.connections)

    @property
    def coef_names_(self) -> np.ndarray:
        """The name of each of the model's inputs, as in `colour=red`; so of each weight in `coef_`."""
        check_is_fitted(self)
        return np.array(input_names(self), object)

    def summary(self, refits: int | None = None) -> pd.DataFrame:
        """A row for each term of the model, with 95% intervals that allow for the choice of the columns.

        The first call repeats the whole fit on bootstrap samples, at `budget_`.

        Args:
            refits: how many; by default 100 for a linear model of a small table and else 40, or those that
                were made before. With 0 none is made.
        """
        check_is_fitted(self)
        return summary_of(self, refits)

    def _html_repr(self) -> str:
        diagram: str = estimator_html_repr(self)
        if self._review is None:
            return diagram
        table = self.summary(None if self._review.is_brief else 0)
        return diagram + str(table.to_html(na_rep="", float_format="{:.4g}".format, max_rows=_MOST_SHOWN))

    @property
    def used_columns_(self) -> np.ndarray:
        """A bool for each of the table's columns: whether predictions depend on it."""
        used = np.asarray(self.model_.used_inputs)
        return used if self.coding_ is None else np.bincount(self.coding_.groups, used) > 0

    def __sklearn_is_fitted__(self) -> bool:
        return "model_" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self.missing == "median"
        tags.target_tags.positive_only = self.loss in ("poisson", "gamma")
        tags.target_tags.multi_output = (
            isinstance(self, RegressorMixin) and not tags.target_tags.positive_only
        )
        return tags

    def _table(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        groups: Any,
        times: Any,
        exposure: Any = None,
        pad_to: int = 0,
    ) -> Table:
        """The checked rows. The estimator forgets its model, and learns the columns, coding and classes."""
        for name in _FORGOTTEN:
            self.__dict__.pop(name, None)
        if self.missing not in ("error", "median"):
            raise ValueError(f"missing must be 'error' or 'median', not {self.missing!r}")
        given = X, y
        X, y, weight, counted = counted_rows(as_pandas(X), self._read_targets(as_pandas(y)), sample_weight)
        self.target_name_, self.exposure_name_ = _name_of(y), _name_of(exposure)
        X, y, coding = self._checked(X, y, weight)
        if not (is_sparse := self._keeps_sparse(X)):
            check_cells(X)
        weight = np.ones(len(y)) if weight is None else weight
        y, loss, precision = self._targets(y, weight), self._loss(), 1.0
        if exposure is not None:
            exposure = checked_exposure(exposure, len(y if counted is None else counted), loss)
            exposure = exposure if counted is None else exposure[counted]
            # A longer exposure makes a row's rate more precise, but the row is still one observation.
            y, precision = as_rates(y, exposure), exposure / np.average(exposure, weights=weight)
        rows = Rows.of(X, y, weight, coding, self.loss == "auto", is_regressor(self))
        rows = rows.with_curves() if self._has_curves() else rows
        self.coding_, repeats = rows.coding, rows.repeats
        # The estimator keeps the table. Were that to refer back, only a collection would free either.
        weighed = copy.copy(self)._weighed
        unit = repeats.unit(weighed(y, rows.weight))
        cv = 5 if self.cv is None else self.cv
        is_precise = _has_float64() and (loss.needs_float64 or self._wants_float64(rows.X))
        table = Table(
            rows.X,
            y,
            loss,
            lambda counts: weighed(y, rows.weight * counts) * precision / unit,
            rows.recoded,
            repeats.first if loss.merges_rows else np.arange(len(y)),
            repeats.observations,
            rows.coding,
            rows.X if rows.cells is None else rows.cells,
            Splitting(cv, *given, self._strata(y), groups, times, repeats.copies, counted),
            np.float64 if is_sparse or is_precise else np.float32,
            rows.X.shape[1] if is_sparse else self._padded_width(rows.X.shape[1]),
            max(len(y), pad_to),
            is_sparse,
        )
        self.outliers_ = table.places[rows.weight == 0]
        self.far_cells_ = np.column_stack([table.places[rows.far[:, 0]], rows.far[:, 1]])
        return table

    def _checked(self, X: Any, y: Any, weight: np.ndarray | None) -> tuple[Any, np.ndarray, Coding | None]:
        """`X` as numbers, or as the cells of a coding; and `y` as an array."""
        regression, is_frame = not is_classifier(self), isinstance(X, pd.DataFrame)
        several = regression and not get_tags(self).target_tags.positive_only
        checks = {**_ARRAYS, "multi_output": several, "y_numeric": regression, "ensure_min_samples": 2}
        self.columns_, coding = [str(name) for name in X.columns] if is_frame else None, None
        fills = self.missing == "median" and not (self._keeps_sparse(X) and np.isfinite(X.sum()))
        if fills or (is_frame and any(kind.kind not in NUMERIC_KINDS for kind in X.dtypes)):
            validate_data(self, X, y, skip_check_array=True)
            frame = X if is_frame else framed(X)
            coding = Coding.learn(frame, weight, fill=self.missing == "median")
            X, y = check_X_y(coding.cells(frame), y, estimator=self, ensure_all_finite=False, **checks)
        else:
            X, y = validate_data(self, X, y, **checks)
            X = canonical(X) if sparse.issparse(X) else X
            if self._has_curves():
                frame = framed(X, self.columns_)
                X, coding = frame.to_numpy(float), Coding.learn(frame, fill=False)
        if sparse.issparse(y):
            raise ValueError("y is a sparse matrix; pass a dense array")
        return X, y, coding

    def _check_column_order(self, X: Any) -> None:
        # scikit-learn compares names only if they are all strings.
        if isinstance(X, pd.DataFrame) and not hasattr(self, "feature_names_in_"):
            names = [str(name) for name in X.columns]
            if self.columns_ not in (None, names):
                raise ValueError(f"X has the columns {names[:10]}, but fit had {(self.columns_ or [])[:10]}")

    def _model_scores(self, X: np.ndarray) -> np.ndarray:
        """The model's output on dense rows. It must not be finite if a cell that it uses is not."""
        return self.model_(X) if np.isfinite(X).all() else np.full(len(X), np.nan)

    def _checked_scores(self, X: Any) -> np.ndarray:
        """The model's output on finite rows, dense or sparse."""
        if not sparse.issparse(X):
            return self._model_scores(X)
        return np.concatenate([self._model_scores(X[rows].toarray()) for rows in row_slices(X, 2**22)])

    def _scores(self, X: Any) -> np.ndarray:
        # scikit-learn's checks cost more than the model, so a plain array meets them only on a fault.
        plain = type(X) is np.ndarray and X.dtype == np.float64 and X.ndim == 2 and X.size > 0
        if plain and "model_" in vars(self) and self.coding_ is None and self.columns_ is None:  # noqa: SIM102
            if X.shape[1] == self.n_features_in_:
                with np.errstate(invalid="ignore"):
                    scores = self._model_scores(X)
                if np.isfinite(scores).all():
                    return scores
        check_is_fitted(self)
        X = as_pandas(X)
        if self.coding_ is not None:
            if self.missing == "error" and self.columns_ is None:
                X = validate_data(self, X, reset=False, **_ARRAYS)
            frame = X if isinstance(X, pd.DataFrame) and self.columns_ else framed(X, self.coding_.columns)
            return self._model_scores(self.coding_.encode(frame, needed=self.used_columns_))
        self._check_column_order(X)
        return self._checked_scores(validate_data(self, X, reset=False, **_ARRAYS))


def _name_of(series: Any) -> str | None:
    return series.name if isinstance(getattr(series, "name", None), str) else None


def _has_float64() -> bool:
    return jax.default_backend() != "tpu"


def _folds(table: Table, key: Any, seeds: int) -> np.ndarray:
    """(seeds, folds, 2, rows). A default of 5 folds does not refuse a table of 4 rows."""
    return np.stack(
        [table.splitting.folds(table.weight, nth_key(key, seed), at_most=True) for seed in range(seeds)]
    )
