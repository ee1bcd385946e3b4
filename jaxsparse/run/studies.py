"""The parts of a sweep that each have their own data, folds and test."""

from collections.abc import Collection, Mapping
from numbers import Integral
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array
from scipy import sparse

from jaxsparse.core.data import Data
from jaxsparse.core.keys import folded
from jaxsparse.run.batch import setting_names
from jaxsparse.run.folds import Splitting, blocks
from jaxsparse.run.measures import Measures, Metric, check_metrics
from jaxsparse.run.sources import Source
from jaxsparse.solvers.base import Solver


class Study(NamedTuple):
    """The solvers, by their setting's place, that have the same data. `sample` is the first seed's."""

    solvers: dict[int, Solver]
    source: Source
    sample: Data
    splits: Any
    measures: Measures


def studies_of(
    solvers: list[Solver],
    settings: list[dict[str, Any]],
    data: Any,
    root: Array,
    seeds: int,
    splitting: Splitting | None,
    test: Any,
    metrics: Mapping[str, Metric],
) -> list[Study]:
    """One for each combination of the data function's swept arguments. All input is checked here."""
    check_metrics(metrics)
    if callable(test) and test is data:
        raise ValueError("test is the training data itself, since a function gets the same key for both")
    studies = []
    for arguments, places in _by_arguments(settings, setting_names(solvers[0])):
        source, own, first = (
            Source(data, arguments, root),
            {i: solvers[i] for i in places},
            solvers[places[0]],
        )
        sample = _checked_sample(source, own.values())
        splits = None if splitting is None else _splits(splitting, first, source, root, seeds)
        measures = Measures(source, None if test is None else Source(test, arguments, root), splits, metrics)
        measures.check(first)
        studies.append(Study(own, source, sample, splits, measures))
    if splitting and len({study.splits.shape[1] for study in studies}) > 1:
        raise ValueError("the data function's arguments change the number of folds; give a count of folds")
    return studies


def _by_arguments(settings: list[dict[str, Any]], own: list[str]) -> list[tuple[dict[str, Any], list[int]]]:
    """Each combination of the data function's arguments, with the places of the settings that have it."""
    found: dict[str, tuple[dict[str, Any], list[int]]] = {}
    for place, setting in enumerate(settings):
        arguments = {name: value for name, value in setting.items() if name not in own}
        # The settings of one sweep share their values' objects.
        found.setdefault(str(list(map(id, arguments.values()))), (arguments, []))[1].append(place)
    return list(found.values())


def _checked_sample(source: Source, solvers: Collection[Solver]) -> Data:
    sample = next(iter(solvers)).read(source(0))
    if sparse.issparse(sample.X):
        raise ValueError("js.sweep needs a dense X; a linear estimator's `sweep` takes a sparse one")
    for solver in solvers:
        solver.check(sample)
    return sample


def _splits(given: Splitting, solver: Solver, source: Source, root: Array, seeds: int) -> np.ndarray:
    """(seeds, folds, 2, rows)."""
    data, found = solver.read(source(0)), []
    for seed in range(seeds):
        data = solver.read(source(seed)) if source.make_data else data
        y, weight, groups = np.asarray(data.y), np.asarray(data.weight), given.groups
        if solver.in_sequence and groups is None and isinstance(given.cv, Integral):
            groups = np.zeros(len(y), int)
            groups[weight > 0] = blocks(int(np.count_nonzero(weight)), int(given.cv))
        splitting = Splitting(
            given.cv, jax.tree.leaves(data.X)[0], y, y if solver.n_classes else None, groups
        )
        found.append(splitting.folds(weight, folded(root, seed)))
    return np.stack(found)
