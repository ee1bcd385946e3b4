"""Many runs in one call."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxsparse.core.budget import check_count
from jaxsparse.core.data import Data
from jaxsparse.core.keys import folded, key_from
from jaxsparse.core.pytree import entry
from jaxsparse.run.batch import Batch, Options, Scored, Shared, settings_of, solvers_for, with_setting
from jaxsparse.run.checkpoints import Checkpoint
from jaxsparse.run.chunks import Chunks, chunk_size
from jaxsparse.run.devices import Devices
from jaxsparse.run.fit import fit
from jaxsparse.run.folds import Splitting, repeats
from jaxsparse.run.identity import code_digest, describe, fingerprint
from jaxsparse.run.loop import Run
from jaxsparse.run.measures import Metric
from jaxsparse.run.progress import Progress, progress_bar
from jaxsparse.run.results import Sweep
from jaxsparse.run.studies import Study, studies_of
from jaxsparse.solvers.base import Solver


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
    root = key_from(0) if key is None else key
    settings = settings_of(solver, over or {}, data)
    solvers, splitting = (
        solvers_for(solver, settings),
        None if folds is None else Splitting(folds, groups=groups),
    )
    studies = studies_of(solvers, settings, data, root, seeds, splitting, test, metrics or {})

    where = Devices(devices)
    batches = [
        (study, batch) for study in studies for batch in Batch.group(study.solvers, seeds, study.splits)
    ]
    sizes = [chunk_size(batch, study.sample, where, chunk, callable(data)) for study, batch in batches]
    store = None
    if checkpoint is not None:
        described = [with_setting(solver, settings[0]), *settings]
        store = _open(
            checkpoint, studies, solvers, described, root, sizes, seeds=seeds, history_every=history_every
        )
        sizes = store.chunks
    sizes = where.first_hosts(sizes)

    shared = where.put(Shared(None if callable(data) else studies[0].sample, jax.random.key_data(root), {}))
    results: dict[int, Scored] = {}
    done, total = 0, sum(batch.size for _, batch in batches)
    # The runs have a mesh of their own, on the same devices.
    with progress_bar("Sweeping", progress) as report, jax.set_mesh(None):
        for number, ((study, batch), size) in enumerate(zip(batches, sizes, strict=True)):
            structure = jax.tree.structure(batch.solver)
            options = Options(structure, study.source.make_data, history_every, jax.random.key_impl(root))
            chunks = Chunks(batch, number, size, options, shared, where, store)
            for runs in chunks.fill():
                # A fault in a metric should show now, and not after all the training.
                if metrics and not done:
                    _, seed, fold = map(int, np.unravel_index(runs[0], batch.shape))
                    study.measures.of_one(batch.solver, entry(chunks.scored.run, runs[0]), seed, fold)
                done += len(runs)
                if report:
                    report(done, total)
            for place, (run, scores) in chunks.by_setting().items():
                results[place] = Scored(run, scores | study.measures.of(solvers[place], run, seeds))

    study_of = {place: study for study in studies for place in study.solvers}

    def refit(setting: int, seed: int) -> Run:
        return fit(solvers[setting], study_of[setting].source(seed), folded(root, seed))

    splits: Any = studies[0].splits
    # Seeds that draw their own data are independent; otherwise they validate on the same rows again.
    redundancy = 1.0 if splits is None else repeats(splits[:1] if callable(data) else splits)
    if splits is not None and len(studies) > 1:
        splits = [study_of[place].splits for place in range(len(settings))]
    return Sweep(
        settings, seeds, splits, [results[place] for place in range(len(settings))], refit, redundancy
    )


def _open(
    folder: str | os.PathLike[str],
    studies: list[Study],
    solvers: list[Solver],
    settings: list[Any],
    root: Array,
    sizes: list[int],
    **counts: int,
) -> Checkpoint:
    def rows(study: Study) -> tuple[Data, Data | None]:
        last = study.source(counts["seeds"] - 1)
        return study.sample, solvers[0].read(last) if study.source.make_data else None

    data, folds = [rows(study) for study in studies], [study.splits for study in studies]
    arrays = {"data": data if data[1:] else data[0], "key": root, "folds": folds if folds[1:] else folds[0]}
    identity = {name: fingerprint(value) for name, value in arrays.items()}
    identity |= describe({"solver settings": settings, **counts}) | code_digest(solvers, studies[0].sample)
    revision = max(solver.revision for solver in solvers)
    then = {**arrays, "solver settings": solvers, **counts}
    return Checkpoint(
        folder, identity, f"{type(solvers[0]).__name__}-{revision}", sizes, then=then, unchanged=revision == 1
    )
