"""Linear models on exactly `budget` inputs, as scikit-learn estimators and feature selectors."""

import math
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import check_is_fitted

from jaxsparse.core.budget import bucket
from jaxsparse.core.losses import Loss, NoisyLogistic, as_loss
from jaxsparse.estimators.base import SparseEstimator
from jaxsparse.estimators.frames import as_pandas
from jaxsparse.estimators.linear_procedure import LinearProcedure
from jaxsparse.estimators.table import Table
from jaxsparse.estimators.targets import Classifier, Regressor, Survival, check_loss

# Larger tables are bound by memory traffic, which float32 halves.
_MOST_FLOAT64_CELLS = 2**17
_MOST_DENSIFIED_CELLS = 2**22


class _SparseLinear(SelectorMixin, SparseEstimator):
    groups: Any
    keep: Any
    ridge: float | None
    curves: bool
    monotone: Any

    def _procedure(self, table: Table) -> LinearProcedure:
        return LinearProcedure(
            table, self.ridge, self._input_groups(), self._kept_inputs(), self._signs(table)
        )

    def _input_groups(self) -> np.ndarray | None:
        """A label for each coded input, or None if each stands alone."""
        if self.groups is None and self.coding_ is None:
            return None
        if self.groups is not None and np.shape(self.groups) != (self.n_features_in_,):
            raise ValueError(f"groups needs a label for each of the {self.n_features_in_} columns of X")
        labels = np.arange(self.n_features_in_) if self.groups is None else np.asarray(self.groups)
        labels = labels if self.coding_ is None else labels[self.coding_.groups]
        return None if len(np.unique(labels)) == len(labels) else labels

    def _kept_inputs(self) -> list[int]:
        keep = np.atleast_1d([] if self.keep is None else self.keep)
        given = (np.flatnonzero(keep) if keep.dtype == bool else keep).tolist()
        columns = [self._column(column, "keep") for column in given]
        return columns if self.coding_ is None else np.searchsorted(self.coding_.groups, columns).tolist()

    def _signs(self, table: Table) -> np.ndarray | None:
        """For each coded input, the sign that `monotone` gives its weight, or 0."""
        if self.monotone is None:
            return None
        if not isinstance(self.monotone, dict) or not set(self.monotone.values()) <= {-1, 0, 1}:
            raise ValueError(
                f"monotone must map columns to 1 (rising) or -1 (falling), not {self.monotone!r}"
            )
        if math.prod(table.loss.shape(table.y)) > 1:
            raise ValueError("monotone needs one score: two classes, or one output")
        signs = np.zeros(self.n_features_in_)
        for column, sign in self.monotone.items():
            signs[index := self._column(column, "monotone")] = sign
            if sign and self.coding_ and self.coding_.levels[index] is not None:
                raise ValueError(f"monotone names {column!r}, which holds text and so has no order")
        if self.coding_ is not None:
            signs = signs[self.coding_.groups] * [not term.is_gap for term in self.coding_.terms]
        return signs if signs.any() else None

    def _column(self, column: Any, setting: str) -> int:
        known: Any = self.columns_ or [] if isinstance(column, str) else range(self.n_features_in_)
        if column not in known:
            raise ValueError(f"{setting} names {column!r}, which is not a column of X")
        return int(known.index(column))

    def _has_curves(self) -> bool:
        if self.curves not in (True, False):
            raise ValueError(f"curves must be True or False, not {self.curves!r}")
        return bool(self.curves)

    def _wants_float64(self, X: Any) -> bool:
        return bool(X.shape[0] * X.shape[1] <= _MOST_FLOAT64_CELLS)

    def _keeps_sparse(self, X: Any) -> bool:
        # Below this, the dense table takes about as much memory, and has the quicker products.
        is_large = sparse.issparse(X) and X.shape[0] * X.shape[1] > max(_MOST_DENSIFIED_CELLS, 8 * X.nnz)
        return bool(is_large and not self.curves)

    def _padded_width(self, inputs: int) -> int:
        width = bucket(inputs, smallest=32, steps=8)
        # Rows that lie a power of two apart evict each other from the cache.
        return width + 16 * (width % 128 == 0)

    def _model_scores(self, X: np.ndarray) -> np.ndarray:
        # The product carries NaN and infinity through by itself.
        return self.model_(X)  # type: ignore[no-any-return]

    _checked_scores = _model_scores

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return self.used_columns_

    @property
    def coef_(self) -> np.ndarray:
        """(inputs,), or (outputs, inputs), in the user's units."""
        return np.asarray(self.model_.coef.T)

    @property
    def intercept_(self) -> Any:
        """A number, or (outputs,)."""
        return self.model_.intercept

    def transform(self, X: Any) -> Any:
        """The kept columns of `X`."""
        check_is_fitted(self)
        X = as_pandas(X)
        self._check_column_order(X)
        return super().transform(X)


class SparseLinearClassifier(Classifier, _SparseLinear):
    """A linear classifier on exactly `budget` inputs, found by `AnnealedDilution`.

    Args:
        budget: the inputs (or groups) to keep. With a list or "auto" it is chosen by validation: the smallest
            within one standard error of the best.
        loss: "auto" is the cross-entropy, without isolated far cells and, for two classes, with a learnt
            chance of a wrong label. "logistic" is the plain cross-entropy, and "margin" a bounded hinge.
        ridge: the penalty α/2·|w|² on standardised inputs. By default the evidence sets it.
        groups: a label for each column. Columns with one label are kept or dropped together, and count once.
        keep: columns that must be kept, by index or by name. They count towards the budget.
        curves: give each kept number a piecewise-linear curve, in the place of one weight. It counts once.
        monotone: by a column's name or index, 1 if the score may only rise with it, or -1 if only fall.
        class_weight: "balanced", or a weight for each label.
        cv: a fold count or a splitter, for choosing the budget.
        missing: "error" refuses missing cells; "median" fills them from the training rows.
        random_state: shuffles the folds. The fit itself uses no randomness.

    >>> X = np.random.default_rng(0).normal(size=(100, 20))
    >>> model = SparseLinearClassifier(budget=2).fit(X, np.where(X[:, 3] > X[:, 7], "yes", "no"))
    >>> model.get_support(indices=True).tolist()
    [3, 7]
    """

    def __init__(
        self,
        budget: Any = "auto",
        *,
        loss: str = "auto",
        ridge: float | None = None,
        groups: Any = None,
        keep: Any = None,
        curves: bool = False,
        monotone: Any = None,
        class_weight: Any = None,
        cv: Any = 5,
        missing: str = "error",
        random_state: Any = 0,
    ) -> None:
        self.budget = budget
        self.loss = loss
        self.ridge = ridge
        self.groups = groups
        self.keep = keep
        self.curves = curves
        self.monotone = monotone
        self.class_weight = class_weight
        self.cv = cv
        self.missing = missing
        self.random_state = random_state

    def _loss(self) -> Loss:
        check_loss(self.loss, "logistic", "margin")
        if self.loss == "auto" and len(self.classes_) == 2:
            return NoisyLogistic()
        return as_loss("logistic" if self.loss == "auto" else self.loss, len(self.classes_))

    @property
    def coef_(self) -> np.ndarray:
        """(1, inputs) for two classes, else (classes, inputs), in the inputs' own units."""
        return np.atleast_2d(self.model_.coef.T)

    @property
    def intercept_(self) -> np.ndarray:
        """(1,) for two classes, else (classes,)."""
        return np.atleast_1d(self.model_.intercept)


class SparseLinearRegressor(Regressor, _SparseLinear):
    """A linear regression on exactly `budget` inputs, found by `AnnealedDilution`.

    Several outputs share their inputs, and each counts in units of its own standard deviation. The arguments
    are those of `SparseLinearClassifier`; by default there is next to no `ridge`. `loss` is "auto", which
    is least squares without isolated gross errors; "squared"; "huber"; or, for the log of the mean, "poisson"
    or "gamma".

    >>> X = np.random.default_rng(0).normal(size=(100, 20))
    >>> model = SparseLinearRegressor(budget=2).fit(X, X[:, 3] - 2 * X[:, 7])
    >>> model.coef_[[3, 7]].round(3).tolist()
    [1.0, -2.0]
    """

    def __init__(
        self,
        budget: Any = "auto",
        *,
        loss: str = "auto",
        ridge: float | None = None,
        groups: Any = None,
        keep: Any = None,
        curves: bool = False,
        monotone: Any = None,
        cv: Any = 5,
        missing: str = "error",
        random_state: Any = 0,
    ) -> None:
        self.budget = budget
        self.loss = loss
        self.ridge = ridge
        self.groups = groups
        self.keep = keep
        self.curves = curves
        self.monotone = monotone
        self.cv = cv
        self.missing = missing
        self.random_state = random_state


class SparseCox(Survival, _SparseLinear):
    """Cox's proportional hazards on exactly `budget` inputs, with Efron's handling of ties.

    `y` is a frame or a structured array with `time` and `event`, which is false where the time is censored.
    The arguments are those of `SparseLinearRegressor`.

    >>> import pandas as pd
    >>> random = np.random.default_rng(0)
    >>> X = random.normal(size=(200, 20))
    >>> time = random.exponential(np.exp(X[:, 7] - X[:, 3]))
    >>> model = SparseCox(budget=2).fit(X, pd.DataFrame({"time": time.clip(max=2), "event": time < 2}))
    >>> model.coef_[[3, 7]].round().tolist()
    [1.0, -1.0]
    """

    def __init__(
        self,
        budget: Any = "auto",
        *,
        ridge: float | None = None,
        groups: Any = None,
        keep: Any = None,
        curves: bool = False,
        monotone: Any = None,
        cv: Any = 5,
        missing: str = "error",
        random_state: Any = 0,
    ) -> None:
        self.budget = budget
        self.ridge = ridge
        self.groups = groups
        self.keep = keep
        self.curves = curves
        self.monotone = monotone
        self.cv = cv
        self.missing = missing
        self.random_state = random_state
