"""What the linear and the network estimators share."""

import abc
import os
from collections.abc import Iterable
from typing import Any, Self

import jax
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, RegressorMixin, is_regressor
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, check_X_y, validate_data

from jaxsparse.core.budget import check_budget
from jaxsparse.core.status import Status
from jaxsparse.core.threads import one_blas_thread
from jaxsparse.estimators.coding import Coding
from jaxsparse.estimators.preparation import Prepared, blocks, key_of, on_host, prepare
from jaxsparse.run.fit import Progress, fit
from jaxsparse.run.folds import make_folds
from jaxsparse.run.results import Sweep
from jaxsparse.run.sweeps import sweep
from jaxsparse.solvers.base import Solver

_ARRAYS = {"accept_sparse": "csr", "dtype": [np.float64, np.float32]}


class SparseEstimator(BaseEstimator, abc.ABC):
    """Checks and scales a table, chooses the budget, and runs a solver.

    Attributes:
        model_: the fitted model, on raw (or coded) inputs, with NumPy float64 weights.
        budget_: the budget given, or chosen.
        cv_results_: the validation curve, as arrays by name; only where the budget was chosen.
        coding_: how text columns and missing cells become numbers, or None.
    """

    budget: Any
    cv: Any
    missing: str
    random_state: Any

    @abc.abstractmethod
    def _solver(self, budget: int, prepared: Prepared) -> Solver:
        """The solver for this budget. Swept budgets replace its `budget`."""

    @abc.abstractmethod
    def _ladder(self, prepared: Prepared) -> Iterable[list[int]]:
        """The stages of budgets that "auto" tries."""

    @abc.abstractmethod
    def _targets(self, y: Any, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Targets as the solver takes them, and the row weights."""

    def _wants_float64(self, X: Any) -> bool:
        return True

    def _padded_width(self, inputs: int) -> int:
        return inputs

    def _check_budget(self, budget: Any, prepared: Prepared) -> None:
        check_budget(budget)

    def _train(self, budget: int, prepared: Prepared, key: Any, progress: Progress | None) -> Any:
        """A model of the scaled data."""
        run = fit(self._solver(budget, prepared), prepared.data, key, progress=progress)
        if not Status.usable(int(run.status)):
            raise ValueError(f"training failed: {Status(int(run.status)).message}")
        return run.model

    @abc.abstractmethod
    def _choose(
        self, stages: Iterable[list[int]], folds: Any, prepared: Prepared, key: Any, progress: Progress | None
    ) -> tuple[int, dict[str, Any]]:
        """The budget to train with, and the validation curve."""

    def _to_raw(self, model: Any, prepared: Prepared) -> Any:
        """The model on the host, in float64 and the user's units."""
        return on_host(model).rescaled(prepared.inputs, prepared.outputs)

    @one_blas_thread()
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        progress: Progress | None = None,
    ) -> Self:
        """Train on an array, a SciPy sparse matrix or a DataFrame.

        Args:
            X: (rows, inputs). A DataFrame's text columns are one-hot coded.
            y: the labels or targets.
            sample_weight: counts as repeats of each row.
            groups: a label for each row, for a `cv` splitter that takes them.
            progress: called with (done, total) during each stage of training.
        """
        for name in ("model_", "budget_", "cv_results_"):
            self.__dict__.pop(name, None)
        prepared, key = self._prepare(X, y, sample_weight, pad_inputs=True), key_of(self.random_state)
        with prepared.precision():
            if np.ndim(self.budget) == 0 and not isinstance(self.budget, str):
                self._check_budget(self.budget, prepared)
                budget = int(self.budget)
            else:
                stages = self._ladder(prepared) if self._is_auto() else [self._budgets(self.budget, prepared)]
                folds = self._folds(prepared, key, groups)
                budget, self.cv_results_ = self._choose(stages, folds, prepared, key, progress)
            self.model_ = self._to_raw(self._train(budget, prepared, key, progress), prepared)
        self.budget_ = budget
        return self

    def sweep(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        seeds: int = 1,
        groups: Any = None,
        checkpoint: str | os.PathLike[str] | None = None,
        progress: Progress | bool = True,
    ) -> Sweep:
        """`js.sweep` over this estimator's budgets and folds, on data prepared as `fit` prepares it.

        The estimator learns the table's columns, coding and classes, and loses any model that it had.
        """
        self.__dict__.pop("model_", None)
        prepared, key = self._prepare(X, y, sample_weight, pad_inputs=False), key_of(self.random_state)
        budgets = (
            next(iter(self._ladder(prepared))) if self._is_auto() else self._budgets(self.budget, prepared)
        )
        with prepared.precision():
            folds = self.cv
            if not isinstance(folds, int) or groups is not None:
                rows = np.arange(len(prepared.data.X))
                folds = [[rows.repeat(part) for part in fold] for fold in self._folds(prepared, key, groups)]
            runs = sweep(
                self._solver(max(budgets), prepared),
                prepared.data,
                key,
                seeds=seeds,
                over={"budget": budgets},
                folds=folds,
                checkpoint=checkpoint,
                history_every=0,
                progress=progress,
            )
        return runs.rescaled(lambda model: self._to_raw(model, prepared), prepared.loss_unit)

    @property
    def n_connections_(self) -> int:
        """The connections in the fitted model."""
        return int(self.model_.connections)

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
        tags.target_tags.multi_output = isinstance(self, RegressorMixin)
        return tags

    def _is_auto(self) -> bool:
        if isinstance(self.budget, str) and self.budget != "auto":
            raise ValueError(f"budget must be a whole number, a list of them or 'auto', not {self.budget!r}")
        return isinstance(self.budget, str)

    def _budgets(self, budgets: Any, prepared: Prepared) -> list[int]:
        if not np.size(budgets):
            raise ValueError("budget is an empty list")
        for budget in np.ravel(budgets).tolist():
            self._check_budget(budget, prepared)
        return sorted({int(budget) for budget in np.ravel(budgets)})

    def _folds(self, prepared: Prepared, key: Any, groups: Any) -> np.ndarray:
        """The counts of `make_folds`, made before padding so that a splitter sees the user's rows alone."""
        y, weight = (np.asarray(part)[: prepared.rows] for part in prepared.data[1:])
        cv = 5 if self.cv is None else self.cv
        # A default of 5 folds should not refuse a table of 4 rows.
        cv = min(cv, int(np.count_nonzero(weight))) if isinstance(cv, int) else cv
        counts = make_folds(cv, y, weight, prepared.outputs is None, key, groups)
        return np.pad(counts, ((0, 0), (0, 0), (0, len(prepared.data.X) - prepared.rows)))

    def _prepare(self, X: Any, y: Any, sample_weight: Any, *, pad_inputs: bool) -> Prepared:
        if self.missing not in ("error", "median"):
            raise ValueError(f"missing must be 'error' or 'median', not {self.missing!r}")
        regression, is_frame = is_regressor(self), isinstance(X, pd.DataFrame)
        checks = {**_ARRAYS, "multi_output": regression, "y_numeric": regression, "ensure_min_samples": 2}
        self.columns_ = [str(name) for name in X.columns] if is_frame else None
        self.coding_: Coding | None = None
        if self.missing == "median" or (is_frame and any(kind.kind not in "biuf" for kind in X.dtypes)):
            validate_data(self, X, y, skip_check_array=True)
            frame = X if is_frame else self._framed(X, None)
            counted = _check_sample_weight(sample_weight, frame) > 0
            self.coding_ = Coding.learn(frame[counted], fill=self.missing == "median")
            X, y = check_X_y(self.coding_.encode(frame), y, estimator=self, **checks)
        else:
            X, y = validate_data(self, X, y, **checks)
        if sparse.issparse(y):
            raise ValueError("y is a sparse matrix; pass a dense array")
        weight = _check_sample_weight(sample_weight, X, dtype=np.float64, ensure_non_negative=True)
        if not weight.any():
            raise ValueError("sample_weight is zero for every row")
        y, weight = self._targets(y, weight)
        dtype = np.float64 if self._wants_float64(X) and jax.default_backend() != "tpu" else np.float32
        width = self._padded_width(X.shape[1]) if pad_inputs else X.shape[1]
        return prepare(X, y, weight, dtype, width, regression)

    def _framed(self, X: Any, columns: Any) -> pd.DataFrame:
        cells = X.toarray() if sparse.issparse(X) else np.asarray(X)
        if cells.ndim != 2 or (columns is not None and cells.shape[1] != len(columns)):
            wanted = "inputs" if columns is None else len(columns)
            raise ValueError(f"X has the shape {cells.shape}, not (rows, {wanted})")
        return pd.DataFrame(cells, columns=columns).infer_objects()

    def _check_column_order(self, X: Any) -> None:
        # scikit-learn compares names only if they are all strings.
        if isinstance(X, pd.DataFrame) and not hasattr(self, "feature_names_in_"):
            names = [str(name) for name in X.columns]
            if self.columns_ not in (None, names):
                raise ValueError(f"X has the columns {names[:10]}, but fit had {(self.columns_ or [])[:10]}")

    def _model_scores(self, X: np.ndarray) -> np.ndarray:
        """The model's output on dense rows. It must not be finite if a cell that it uses is not."""
        return self.model_(X) if np.isfinite(X).all() else np.full(len(X), np.nan)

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
        if self.coding_ is not None:
            frame = (
                X if isinstance(X, pd.DataFrame) and self.columns_ else self._framed(X, self.coding_.columns)
            )
            return self._model_scores(self.coding_.encode(frame, needed=self.used_columns_))
        self._check_column_order(X)
        X = validate_data(self, X, reset=False, **_ARRAYS)
        if sparse.issparse(X):
            return np.concatenate([self._model_scores(X[rows].toarray()) for rows in blocks(X, 2**22)])
        return self._model_scores(X)
