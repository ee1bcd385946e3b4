"""A sweep's test loss and a user's own metrics: taken from finished models, so no checkpoint has them."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np

from jaxsparse.core.data import as_arrays
from jaxsparse.core.pytree import entry
from jaxsparse.core.status import Status
from jaxsparse.run.loop import Run
from jaxsparse.run.scores import scores_of_each
from jaxsparse.run.sources import Source
from jaxsparse.solvers.base import Solver

Metric = Callable[[Any, Any], Any]


def check_metrics(metrics: Any) -> None:
    if not isinstance(metrics, Mapping) or not all(map(callable, metrics.values())):
        raise TypeError("metrics must be a dict from a name to a function of (model, data)")
    if taken := sorted({"loss", "error"} & set(metrics)):
        raise ValueError(f"a sweep has its own {taken[0]!r} columns; give the metric another name")


class Measures:
    """For the runs on one source of data. `folds` is (seeds, folds, 2, rows), or None."""

    def __init__(
        self, data: Source, test: Source | None, folds: np.ndarray | None, metrics: Mapping[str, Metric]
    ) -> None:
        self.data, self.test, self.folds, self.metrics = data, test, folds, metrics

    def check(self, solver: Solver) -> None:
        """Refuse test data that a model of the training data could not be scored on."""
        if self.test is None:
            return
        train, test = solver.read(self.data(0)), solver.read(self.test(0))
        ours, theirs = (jax.tree.map(lambda leaf: leaf.shape[1:], tuple(one[:2])) for one in (train, test))
        if ours != theirs:
            raise ValueError(f"a row of test has the shapes {theirs}, but one of the data has {ours}")
        if solver.n_classes:
            known = (-1, 0, 1) if solver.n_classes == 2 else range(solver.n_classes)
            if len(new := np.setdiff1d(test.y, known)):
                raise ValueError(
                    f"test holds the label {new[0]:g}, which is not one of {solver.n_classes} classes"
                )

    def of(self, solver: Solver, runs: Run, seeds: int) -> dict[str, np.ndarray]:
        """The columns for one setting's stack of runs."""
        folds = len(runs.status) // seeds
        columns = self._test_scores(solver, runs.model, seeds, folds)
        if not self.metrics:
            return columns
        runs = dataclasses.replace(runs, state=None, history=None)
        found = [
            self.of_one(solver, entry(runs, index), *divmod(index, folds)) for index in range(seeds * folds)
        ]
        parts = ["train", *["validation"] * (self.folds is not None), *["test"] * (self.test is not None)]
        names = [f"{part}_{name}" for name in self.metrics for part in parts]
        return columns | {name: np.array([one.get(name, np.nan) for one in found]) for name in names}

    def of_one(self, solver: Solver, run: Run, seed: int, fold: int) -> dict[str, float]:
        """Each metric, for one run; none if it has failed."""
        if not Status.usable(run.status):
            return {}
        parts: dict[str, tuple[Any, Any]] = {"train": (self.data(seed), None)}
        if self.folds is not None:
            data = parts["train"][0]
            parts = {
                "train": (data, self.folds[seed, fold, 0]),
                "validation": (data, self.folds[seed, fold, 1]),
            }
        if self.test is not None:
            parts["test"] = self.test(seed), None
        return {
            f"{part}_{name}": _measured(name, metric, solver, run.model, data, counts)
            for name, metric in self.metrics.items()
            for part, (data, counts) in parts.items()
        }

    def _test_scores(self, solver: Solver, models: Any, seeds: int, folds: int) -> dict[str, np.ndarray]:
        if self.test is None:
            return {}
        draws, found = (seeds if self.test.make_data else 1), []
        for seed, runs in enumerate(np.arange(seeds * folds).reshape(draws, -1)):
            test = solver.read(self.test(seed))
            found.append(
                scores_of_each(solver, entry(models, runs), test, np.ones((2, len(test.weight)), "u2"))
            )
        names = [name for name in found[0] if name.startswith("validation")]
        return {
            name.replace("validation", "test"): np.concatenate([one[name] for one in found])
            for name in sorted(names, reverse=True)
        }


def _measured(name: str, metric: Metric, solver: Solver, model: Any, data: Any, counts: Any) -> float:
    """`counts` says how often each row is in this part of a fold."""
    data = as_arrays(data)
    value = np.asarray(metric(model, data), float)
    if value.ndim:
        weight = np.asarray(solver.read(data).weight) * (1 if counts is None else counts)
        if value.shape != weight.shape:
            raise ValueError(
                f"the metric {name!r} must give one number, or one for each row, not {value.shape}"
            )
        return float(np.average(value[weight > 0], weights=weight[weight > 0]))
    if counts is None:
        return float(value)
    if solver.in_sequence:
        raise ValueError(
            f"a recording is not cut for its folds, so the metric {name!r} must give a value for each row"
        )
    return float(metric(model, entry(data, np.repeat(np.arange(len(counts)), counts))))
