"""Networks with exactly `budget` links, as scikit-learn estimators."""

from typing import Any

import numpy as np

from jaxsparse.core.outliers import gross_residuals, is_central
from jaxsparse.estimators.base import SparseEstimator
from jaxsparse.estimators.network_procedure import NetworkProcedure
from jaxsparse.estimators.preparation import dense
from jaxsparse.estimators.table import Table
from jaxsparse.estimators.targets import Classifier, Regressor
from jaxsparse.models.compact import predict


class _SparseNet(SparseEstimator):
    max_inputs: int | None
    hidden: Any
    span: bool
    inhibition: bool
    activation: Any
    solver: str
    n_init: int

    def _procedure(self, table: Table) -> NetworkProcedure:
        given = {name: getattr(self, name) for name in ("hidden", "span", "activation")}
        given["inhibition"] = bool(self.inhibition)
        settings = {name: value for name, value in given.items() if value is not None}
        # Where most targets are one value, as claims are 0, every other one has a gross residual.
        trim = self.loss == "auto" and table.loss.quadratic and not _has_majority(table.y)
        return NetworkProcedure(table, self.solver, self.n_init, trim, settings, self.max_inputs)

    def _model_scores(self, X: np.ndarray) -> np.ndarray:
        # A saturated unit would hide an infinite cell, and an unused column any cell.
        sound = np.isfinite(X.sum()) or np.isfinite(X).all()
        return predict(self.model_, X) if sound else np.full(len(X), np.nan)


def _has_majority(y: np.ndarray) -> bool:
    return bool((np.mean(y == np.median(y, axis=0), axis=0) > 0.5).any())


class SparseNetClassifier(Classifier, _SparseNet):
    """A neural classifier with exactly `budget` links, trained on the cross-entropy.

    Of more than 32 inputs, it first screens out those that do not help on held-out rows.

    Args:
        budget: the feed-forward and span links. With a list or "auto", validation chooses it: the smallest
            within one standard error of the best.
        loss: "auto" trains without isolated far cells, and "logistic" takes every cell as it is.
        max_inputs: the most columns that it may read; a text column counts once.
        hidden: the width of each hidden layer. By default there is one, sized from the budget.
        span: whether links may skip layers.
        inhibition: whether hidden units inhibit their neighbours, as in the paper. It triples their cost.
        activation: "sigmoid", "tanh" or "relu"; by default as the solver has it.
        solver: "development" is `Development` (sigmoids, in float64), and "minibatch" is
            `MinibatchDilution` (plain ReLU units). "auto" takes the first unless the problem is too large.
        n_init: each fit is the best of this many starts, by training loss.
        class_weight: "balanced", or a weight for each label.
        cv: a fold count or a splitter, for choosing the budget and the inputs.
        missing: "error" refuses missing cells; "median" fills them from the training rows.
        random_state: seeds the first network and the folds.
    """

    def __init__(
        self,
        budget: Any = "auto",
        *,
        loss: str = "auto",
        max_inputs: int | None = None,
        hidden: Any = None,
        span: bool = True,
        inhibition: bool = False,
        activation: str | None = None,
        solver: str = "auto",
        n_init: int = 1,
        class_weight: Any = None,
        cv: Any = 5,
        missing: str = "error",
        random_state: Any = 0,
    ) -> None:
        self.budget = budget
        self.loss = loss
        self.max_inputs = max_inputs
        self.hidden = hidden
        self.span = span
        self.inhibition = inhibition
        self.activation = activation
        self.solver = solver
        self.n_init = n_init
        self.class_weight = class_weight
        self.cv = cv
        self.missing = missing
        self.random_state = random_state


class SparseNetRegressor(Regressor, _SparseNet):
    """A neural regressor with exactly `budget` links. The arguments are those of `SparseNetClassifier`.

    Several outputs share the network, and each counts in units of its own standard deviation. `loss`
    is "auto", which also leaves out isolated gross errors in the target; "squared"; "huber"; or, for the
    log of the mean, "poisson" or "gamma".

    >>> X = np.random.default_rng(0).uniform(-1, 1, (200, 5))
    >>> model = SparseNetRegressor(budget=12).fit(X, X[:, 1] * X[:, 3])
    >>> model.n_connections_, bool(model.score(X, X[:, 1] * X[:, 3]) > 0.999)
    (12, True)
    """

    def __init__(
        self,
        budget: Any = "auto",
        *,
        loss: str = "auto",
        max_inputs: int | None = None,
        hidden: Any = None,
        span: bool = True,
        inhibition: bool = False,
        activation: str | None = None,
        solver: str = "auto",
        n_init: int = 1,
        cv: Any = 5,
        missing: str = "error",
        random_state: Any = 0,
    ) -> None:
        self.budget = budget
        self.loss = loss
        self.max_inputs = max_inputs
        self.hidden = hidden
        self.span = span
        self.inhibition = inhibition
        self.activation = activation
        self.solver = solver
        self.n_init = n_init
        self.cv = cv
        self.missing = missing
        self.random_state = random_state

    def _after_fit(self, table: Table) -> None:
        if not self._procedure(table).solver(self.budget_).trim:
            return
        # The rows that the last round left out.
        targets, distinct = table.y.reshape(len(table.y), -1), table.first == np.arange(len(table.y))
        used = np.flatnonzero(self.model_.used_inputs)
        central = is_central(self.model_.scaling.take(used).apply(dense(table.X[:, used])), True)
        gross = gross_residuals(
            self._training_scores(table), targets.T, distinct & central & (table.weight > 0)
        )
        self.outliers_ = table.places[gross[table.first] | (table.weight == 0)]
