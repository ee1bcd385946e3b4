"""Many runs in one call."""

import dataclasses
import os
from collections.abc import Collection, Mapping, Sequence
from numbers import Integral
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array
from scipy import sparse

from jaxsparse.core.budget import check_count
from jaxsparse.core.data import Data
from jaxsparse.core.keys import folded, key_from
from jaxsparse.core.pytree import entry
from jaxsparse.core.status import Status
from jaxsparse.run.batch import Batch, Options, Scored, Shared, setting_names, settings_of, solvers_for
from jaxsparse.run.checkpoints import Checkpoint
from jaxsparse.run.chunks import Chunks, chunk_size
from jaxsparse.run.devices import Devices
from jaxsparse.run.fit import fit
from jaxsparse.run.folds import Splitting, blocks, repeats
from jaxsparse.run.identity import code_digest, describe, fingerprint
from jaxsparse.run.loop import Run
from jaxsparse.run.measures import Measures, Metric, check_metrics
from jaxsparse.run.progress import Progress, progress_bar
from jaxsparse.run.results import Sweep
from jaxsparse.run.sources import Source
from jaxsparse.solvers.base import Solver


class _Table(NamedTuple):
    """The settings that have the same data, by their place. `sample` is the first seed's."""

    solvers: dict[int, Solver]
    source: Source
    sample: Data
    splits: Any
    measures: Measures


def sweep(
    solver: Solver,
    data: Any,
    key: Array | None = None,
    *,
    seeds: int = 1,
    over: Mapping[str, Any] | None = None,
    folds: Any = None,
    groups: Any = None,
    test: Any = None,
    metrics: Mapping[str, Metric] | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    history_every: int = 1,
    chunk: int | None = None,
    devices: Sequence[Any] | None = None,
    progress: Progress | bool = True,
) -> Sweep:
    """Train every combination of seed, setting and fold, under `vmap`.

    Seed i is the `fit` with `jax.random.fold_in(key, i)`. Settings that change a shape, such as hidden sizes,
    are compiled and run in turn; all else is one compilation.

    Args:
        solver: the algorithm, with the settings that are not swept.
        data: what `fit` takes, or a JAX function that makes it from each seed's key.
        key: `jax.random.key(0)` by default.
        seeds: the number of seeds.
        over: the values to try, by the name of a setting or of an argument of the data function. All
            combinations are run.
        folds: a count (shuffled anew for each seed and stratified for classes, or stretches of a recording),
            a scikit-learn splitter, or (training rows, validation rows) pairs.
        groups: a label for each row. A count of folds keeps each group together; a splitter is given them.
        test: data like `data`, or a function of the same key, to score every run on. It chooses nothing.
        metrics: by name, functions of `(model, data)` that give one number, or one for each row.
        checkpoint: a folder for finished chunks. The same call resumes from it.
        history_every: keep every n-th row of each history; 0 keeps none.
        chunk: the runs at a time on one core or device; by default sized from the problem.
        devices: the devices to spread runs over; by default those of `jax.set_mesh` or
            `jax.default_device`, and else all, on all hosts.
        progress: whether a long sweep shows a bar on a terminal or in a notebook; or a
            function of (done, total).

    >>> import jaxsparse as js
    >>> X = np.random.default_rng(0).normal(size=(100, 20))
    >>> solver = js.AnnealedDilution(budget=1, loss="squared")
    >>> runs = js.sweep(solver, (X, X[:, 3] - 2 * X[:, 7]), over={"budget": [1, 2]}, folds=5)
    >>> len(runs), runs.best_setting()
    (10, {'budget': 2})
    """
    for name, count, least in (
        ("seeds", seeds, 1),
        ("history_every", history_every, 0),
        ("chunk", chunk or 1, 1),
    ):
        check_count(name, count, least)
    check_metrics(metrics := metrics or {})
    if test is data:
        raise ValueError("test is the training data itself; a function gets the same key for both")
    root = key_from(0) if key is None else key
    settings = settings_of(solver, over or {}, data)
    own = setting_names(solver)
    solvers = solvers_for(solver, [{name: one[name] for name in one if name in own} for one in settings])
    tables = []
    for arguments, places in _by_arguments(settings, own):
        source, chosen = Source(data, arguments, root), {place: solvers[place] for place in places}
        sample = _checked_sample(source, chosen.values())
        splits = (
            None
            if folds is None
            else _splits(Splitting(folds, groups=groups), solvers[places[0]], source, root, seeds)
        )
        measures = Measures(source, None if test is None else Source(test, arguments, root), splits, metrics)
        measures.check(solvers[places[0]])
        tables.append(_Table(chosen, source, sample, splits, measures))
    if folds is not None and len({table.splits.shape[1] for table in tables}) > 1:
        raise ValueError("the data function's arguments change the number of folds; give a count of folds")

    where = Devices(devices)
    batches = [
        (table, batch) for table in tables for batch in Batch.group(table.solvers, seeds, table.splits)
    ]
    sizes = [chunk_size(batch, table.sample, where, chunk, callable(data)) for table, batch in batches]
    store = None
    if checkpoint is not None:
        described = [
            dataclasses.replace(solver, **{name: settings[0][name] for name in own if name in settings[0]}),
            *settings,
        ]  # type: ignore[type-var]
        store = _open(
            checkpoint, tables, solvers, described, root, sizes, seeds=seeds, history_every=history_every
        )
        sizes = store.chunks
    sizes = where.first_hosts(sizes)

    shared = where.put(Shared(None if callable(data) else tables[0].sample, jax.random.key_data(root), {}))
    results: dict[int, Scored] = {}
    done, total = 0, sum(batch.size for _, batch in batches)
    # The runs have a mesh of their own, on the same devices.
    with progress_bar("Sweeping", progress) as report, jax.set_mesh(None):
        for number, ((table, batch), size) in enumerate(zip(batches, sizes, strict=True)):
            structure = jax.tree.structure(batch.solver)
            options = Options(structure, table.source.make_data, history_every, jax.random.key_impl(root))
            chunks = Chunks(batch, number, size, options, shared, where, store)
            for runs in chunks.fill():
                # A fault in a metric should show now, and not after all the training.
                if (
                    metrics
                    and not done
                    and Status.usable((first := entry(chunks.scored.run, runs[0])).status)
                ):
                    table.measures.of_one(
                        batch.solver, first.model, *np.unravel_index(runs[0], batch.shape)[1:]
                    )
                done += len(runs)
                if report:
                    report(done, total)
            for place, (run, scores) in chunks.by_setting().items():
                results[place] = Scored(run, scores | table.measures.of(solvers[place], run, seeds))

    table_of = {place: table for table in tables for place in table.solvers}

    def refit(setting: int, seed: int) -> Run:
        return fit(solvers[setting], table_of[setting].source(seed), folded(root, seed))

    places, splits = range(len(settings)), tables[0].splits
    # Seeds that draw their own data are independent; otherwise they validate on the same rows again.
    redundancy = 1.0 if splits is None else repeats(splits[:1] if callable(data) else splits)
    if splits is not None and len(tables) > 1:
        splits = [table_of[place].splits for place in places]
    return Sweep(settings, seeds, splits, [results[place] for place in places], refit, redundancy)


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


def _open(
    folder: str | os.PathLike[str],
    tables: list[_Table],
    solvers: list[Solver],
    settings: list[Any],
    root: Array,
    sizes: list[int],
    **counts: int,
) -> Checkpoint:
    def rows(table: _Table) -> tuple[Data, Data | None]:
        last = table.source(counts["seeds"] - 1)
        return table.sample, solvers[0].read(last) if table.source.make_data else None

    data, folds = [rows(table) for table in tables], [table.splits for table in tables]
    arrays = {"data": data if data[1:] else data[0], "key": root, "folds": folds if folds[1:] else folds[0]}
    identity = {name: fingerprint(value) for name, value in arrays.items()}
    identity |= describe({"solver settings": settings, **counts}) | code_digest(solvers, tables[0].sample)
    revision = max(solver.revision for solver in solvers)
    then = {**arrays, "solver settings": solvers, **counts}
    return Checkpoint(
        folder, identity, f"{type(solvers[0]).__name__}-{revision}", sizes, then=then, unchanged=revision == 1
    )
