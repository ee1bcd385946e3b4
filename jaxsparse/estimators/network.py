"""Networks with exactly `budget` links, as scikit-learn estimators."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator
from numbers import Integral
from typing import Any

import jax
import numpy as np
import pandas as pd

from jaxsparse.core.budget import check_budget
from jaxsparse.estimators.base import SparseEstimator
from jaxsparse.estimators.budgets import choose_budget, ladder
from jaxsparse.estimators.network_search import SMALL_ROWS, inputs_to_keep, networks, validation_curve
from jaxsparse.estimators.network_training import part_of, row_scores, ticking
from jaxsparse.estimators.preparation import Prepared, merged
from jaxsparse.estimators.screening import MOST_UNSCREENED
from jaxsparse.estimators.targets import Classifier, Regressor
from jaxsparse.models.compact import predict
from jaxsparse.models.network import Network
from jaxsparse.run.fit import Progress
from jaxsparse.solvers.network.base import NetworkSolver
from jaxsparse.solvers.network.development import Development
from jaxsparse.solvers.network.minibatch import MinibatchDilution

# Multiplications in one Levenberg-Marquardt iteration. Screening costs about four fits more.
_MOST_WORK, _SCREENED_FITS = 1e10, 5
_SMALL_CAPACITY = 32
_STAGE_TOPS = (32, 128, 256, 8192)
_LAST_POLISHES = 4


class _SparseNet(SparseEstimator):
    hidden: Any
    span: bool
    inhibition: bool | None
    activation: Any
    solver: str
    n_init: int

    def _loss_settings(self) -> dict[str, Any]:
        return {"loss": "squared"}

    def _solver(self, budget: int, prepared: Prepared) -> NetworkSolver:
        if self.solver not in ("auto", "development", "minibatch"):
            raise ValueError(f"solver must be 'auto', 'development' or 'minibatch', not {self.solver!r}")
        if not isinstance(self.n_init, Integral) or self.n_init < 1:
            raise ValueError(f"n_init must be a whole number of at least 1, not {self.n_init!r}")
        given = {"inhibition": self.inhibition, "activation": self.activation}
        settings = {name: value for name, value in given.items() if value is not None}
        settings |= {"hidden": self.hidden, "span": self.span, **self._loss_settings()}
        exact = Development(budget, **settings)
        work = exact.work(prepared.data) * (_SCREENED_FITS if prepared.width > MOST_UNSCREENED else 1)
        if self.solver == "development" or (self.solver == "auto" and work <= _MOST_WORK):
            least = _SMALL_CAPACITY if len(prepared.data.X) <= SMALL_ROWS else 0
            return dataclasses.replace(exact, capacity=max(exact.slots, least))
        steps = int(np.clip(np.count_nonzero(prepared.data.weight) // 4, 3000, 50_000))
        return MinibatchDilution(budget, **settings, steps=steps, capacity=budget)

    def _check_budget(self, budget: Any, prepared: Prepared) -> None:
        check_budget(budget)
        self._solver(int(budget), prepared).check(prepared.data)

    def _ladder(self, prepared: Prepared) -> list[list[int]]:
        architecture = self._solver(1, prepared).architecture(prepared.data)
        supported = max(16, int(np.count_nonzero(prepared.data.weight)) * architecture.outputs // 3)
        most = min(supported, _STAGE_TOPS[-1], supported if self.hidden is None else architecture.max_links)
        rungs = itertools.chain(*ladder(1, most))
        stages = itertools.groupby(rungs, lambda rung: np.searchsorted(_STAGE_TOPS, rung))
        return [path for _, stage in stages for path in self._paths(stage, prepared)]

    def _paths(self, budgets: Iterable[int], prepared: Prepared) -> list[list[int]]:
        """Rising budgets, in runs that one kind of solver serves."""
        runs = itertools.groupby(budgets, lambda budget: type(self._solver(budget, prepared)))
        return [list(run) for _, run in runs]

    def _choose(
        self, stages: Iterable[list[int]], folds: Any, prepared: Prepared, key: Any, progress: Progress | None
    ) -> tuple[int, dict[str, Any]]:
        curves: list[pd.DataFrame] = []

        def curve(budgets: list[int]) -> pd.DataFrame:
            for path in self._paths(budgets, prepared):
                solver = self._solver(path[-1], prepared)
                found = validation_curve(solver, prepared.data, key, path, folds, ticking(progress))
                found[[name for name in found if "loss" in name]] *= prepared.loss_unit
                curves.append(found.assign(pruned_from=path[-1]))
            return pd.concat(curves).query("budget in @budgets")

        def while_gaining() -> Iterator[list[int]]:
            # Large networks cost far more, so they are tried only while size clearly still pays.
            for stage in stages:
                yield stage
                chosen, _ = choose_budget([stage], lambda _: pd.concat(curves))
                if stage[-1] >= _STAGE_TOPS[1] and 2 * chosen <= stage[-1]:
                    return

        return choose_budget(while_gaining(), curve)

    def _train(self, budget: int, prepared: Prepared, key: Any, progress: Progress | None) -> Any:
        # A chosen budget is reached as it was in validation: by pruning from the top of its path.
        curve = getattr(self, "cv_results_", {"budget": [budget], "pruned_from": [budget]})
        top = int(curve["pruned_from"][list(curve["budget"]).index(budget)])
        solver, data, tick = self._solver(top, prepared), prepared.data, ticking(progress)
        data = merged(data) if len(data.X) <= SMALL_ROWS else data
        pruned = top > budget and isinstance(solver, Development)
        budgets = [top, *[budget] * _LAST_POLISHES] if pruned else [budget]
        kept = inputs_to_keep(solver, data, key, tick)

        def start(index: int) -> Network:
            own = jax.random.fold_in(key, index) if index else key
            return list(networks(solver, data, own, budgets, kept, part_of(tick, index, self.n_init)))[-1]

        def loss(network: Network) -> float:
            return float(row_scores(solver, network, data)["loss"] @ data.weight)

        return start(0) if self.n_init == 1 else min(map(start, range(self.n_init)), key=loss)

    def _model_scores(self, X: np.ndarray) -> np.ndarray:
        # A saturated unit would hide an infinite cell, and an unused column any cell.
        sound = np.isfinite(X.sum()) or np.isfinite(X).all()
        return predict(self.model_, X) if sound else np.full(len(X), np.nan)


class SparseNetClassifier(Classifier, _SparseNet):
    """A neural classifier with exactly `budget` links, trained on the cross-entropy.

    Of more than 32 inputs, it first screens out those that do not help on held-out rows.

    Args:
        budget: the feed-forward and span links. With a list or "auto", validation chooses it: the smallest
            within one standard error of the best.
        hidden: the width of each hidden layer. By default there is one, sized from the budget.
        span: whether links may skip layers.
        inhibition: whether hidden units inhibit their neighbours; by default as the solver has it.
        activation: "sigmoid", "tanh" or "relu"; by default as the solver has it.
        solver: "development" is `Development` (sigmoids with inhibition, in float64), and "minibatch" is
            `MinibatchDilution` (plain ReLU units). "auto" takes the first unless the problem is too large.
        n_init: the final fit is the best of this many starts, by training loss.
        class_weight: "balanced", or a weight for each label.
        cv: a fold count or a splitter, for choosing the budget.
        missing: "error" refuses missing cells; "median" fills them from the training rows.
        random_state: seeds the first network and the folds.
    """

    def __init__(
        self,
        budget: Any = "auto",
        *,
        hidden: Any = None,
        span: bool = True,
        inhibition: bool | None = None,
        activation: str | None = None,
        solver: str = "auto",
        n_init: int = 1,
        class_weight: Any = None,
        cv: Any = 5,
        missing: str = "error",
        random_state: Any = 0,
    ) -> None:
        self.budget = budget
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

    def _loss_settings(self) -> dict[str, Any]:
        return {"loss": "logistic", "classes": len(self.classes_)}


class SparseNetRegressor(Regressor, _SparseNet):
    """A neural regressor with exactly `budget` links. The arguments are those of `SparseNetClassifier`.

    Several outputs share the network, and each counts in units of its own standard deviation.

    >>> X = np.random.default_rng(0).uniform(-1, 1, (200, 5))
    >>> model = SparseNetRegressor(budget=12).fit(X, X[:, 1] * X[:, 3])
    >>> model.n_connections_, bool(model.score(X, X[:, 1] * X[:, 3]) > 0.999)
    (12, True)
    """

    def __init__(
        self,
        budget: Any = "auto",
        *,
        hidden: Any = None,
        span: bool = True,
        inhibition: bool | None = None,
        activation: str | None = None,
        solver: str = "auto",
        n_init: int = 1,
        cv: Any = 5,
        missing: str = "error",
        random_state: Any = 0,
    ) -> None:
        self.budget = budget
        self.hidden = hidden
        self.span = span
        self.inhibition = inhibition
        self.activation = activation
        self.solver = solver
        self.n_init = n_init
        self.cv = cv
        self.missing = missing
        self.random_state = random_state
