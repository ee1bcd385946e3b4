"""The runs of a sweep that share one compilation."""

import dataclasses
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from jaxsparse.core.data import Data
from jaxsparse.run.fit import train
from jaxsparse.run.loop import Run
from jaxsparse.run.scores import judged, scores_of
from jaxsparse.run.sources import takes
from jaxsparse.solvers.base import Solver


class Options(NamedTuple):
    """What the compiled code of a batch depends on."""

    structure: Any
    make_data: Callable[[Array], Any] | None
    history_every: int
    key_kind: Any


class Shared(NamedTuple):
    """What all runs of a batch have in common. `settings` holds solver leaves by position."""

    data: Data | None
    key: Any
    settings: dict[int, Any]


class Each(NamedTuple):
    """What differs between runs."""

    seed: Any
    fold: Any
    settings: dict[int, Any]


class Scored(NamedTuple):
    run: Run
    scores: dict[str, Any]


def run_one(options: Options, shared: Shared, each: Each) -> Scored:
    """The `fit` of one seed, setting and fold, with its scores."""
    leaves = shared.settings | each.settings
    solver = options.structure.unflatten([leaves[index] for index in range(len(leaves))])
    key = jax.random.fold_in(jax.random.wrap_key_data(shared.key, impl=options.key_kind), each.seed)
    data: Any = shared.data if options.make_data is None else solver.read(options.make_data(key))
    weight = data.weight if each.fold is None else data.weight * each.fold[0]
    run = train.function(solver, data._replace(weight=weight), key)

    scores = scores_of(solver, run.model, data, each.fold)
    every = options.history_every
    history = jax.tree.map(lambda rows: rows[::every] if every else rows[:0], run.history)
    return Scored(dataclasses.replace(run, status=judged(run.status, scores), history=history), scores)


def setting_names(solver: Solver) -> list[str]:
    return [field.name for field in dataclasses.fields(solver) if field.init]  # type: ignore[arg-type]


def settings_of(solver: Solver, over: Mapping[str, Any], data: Any) -> list[dict[str, Any]]:
    """Every combination of the swept values, the last name varying fastest."""
    names = setting_names(solver)
    choices = []
    for name, values in over.items():
        if name not in names and not takes(data, name):
            nor = ", and the data function no such argument" if callable(data) else ""
            raise ValueError(
                f"{type(solver).__name__} has no setting {name!r}{nor}; it has {', '.join(names)}"
            )
        if isinstance(values, str) or not np.iterable(values):
            raise ValueError(f"over[{name!r}] must be a list of values, not {values!r}")
        choices.append(values.tolist() if isinstance(values, np.ndarray | Array) else list(values))
        if not choices[-1]:
            raise ValueError(f"over[{name!r}] is empty")
    return [dict(zip(over, values, strict=True)) for values in itertools.product(*choices)]


def with_setting(solver: Solver, setting: Mapping[str, Any]) -> Any:
    """The other names of a setting are the data function's."""
    own = {name: setting[name] for name in setting_names(solver) if name in setting}
    return dataclasses.replace(solver, **own)  # type: ignore[type-var]


def solvers_for(solver: Solver, settings: Sequence[Mapping[str, Any]]) -> list[Solver]:
    """A solver for each setting. Those that can share a capacity all get the largest."""
    solvers = [with_setting(solver, one) for one in settings]
    if not solver.shares_capacity or "capacity" in settings[0]:
        return solvers
    capacity = max(one.max_budget for one in solvers)
    return [dataclasses.replace(one, capacity=capacity) for one in solvers]


class Batch:
    """The settings whose solvers have the same static parts and shapes, for all seeds and folds."""

    def __init__(self, solvers: Mapping[int, Solver], seeds: int, folds: np.ndarray | None) -> None:
        self.settings, self.folds = list(solvers), folds
        self.solver = solvers[self.settings[0]]
        self.shape = len(solvers), seeds, 1 if folds is None else folds.shape[1]
        self.size = int(np.prod(self.shape))
        self.common: dict[int, Any] = {}
        self.varied: dict[int, np.ndarray] = {}
        for index, values in enumerate(zip(*map(jax.tree.leaves, solvers.values()), strict=True)):
            if all(value is values[0] for value in values):
                self.common[index] = values[0]
            else:
                self.varied[index] = np.array(values)

    @staticmethod
    def group(solvers: Mapping[int, Solver], seeds: int, folds: np.ndarray | None) -> list["Batch"]:
        alike: dict[Any, dict[int, Solver]] = {}
        for index, solver in solvers.items():
            leaves, structure = jax.tree.flatten(solver)
            alike.setdefault((structure, tuple(map(np.shape, leaves)), solver.layout), {})[index] = solver
        return [Batch(members, seeds, folds) for members in alike.values()]

    def index(self, runs: range) -> dict[str, np.ndarray]:
        """The setting, seed and fold of these runs."""
        place, seed, fold = np.unravel_index(np.array(runs), self.shape)
        return {"setting": np.array(self.settings)[place], "seed": seed, "fold": fold}

    def each(self, start: int, count: int) -> Each:
        """The arguments of `count` runs. Past the end the last run repeats."""
        setting, seed, fold = np.unravel_index(
            np.arange(start, start + count).clip(0, self.size - 1), self.shape
        )
        return Each(
            seed.astype(np.uint32),
            None if self.folds is None else self.folds[seed, fold],
            {index: values[setting] for index, values in self.varied.items()},
        )
