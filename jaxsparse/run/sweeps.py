"""Many runs in one call."""

import dataclasses
import os
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral
from typing import Any

import jax
import numpy as np
from jax import Array
from scipy import sparse

from jaxsparse.core.budget import check_count
from jaxsparse.core.data import Data
from jaxsparse.core.keys import folded, key_from
from jaxsparse.core.programs import Program
from jaxsparse.run.batch import Batch, Options, Scored, Shared, settings_of, solvers_for
from jaxsparse.run.checkpoints import Checkpoint
from jaxsparse.run.chunks import Chunks, chunk_size
from jaxsparse.run.devices import Devices
from jaxsparse.run.fit import fit
from jaxsparse.run.folds import Splitting, blocks, repeats
from jaxsparse.run.identity import describe, fingerprint
from jaxsparse.run.loop import Run
from jaxsparse.run.progress import Progress, progress_bar
from jaxsparse.run.results import Sweep
from jaxsparse.solvers.base import Solver


@Program
def _drawn(root: Array, seed: int, *, make_data: Callable[[Array], Any]) -> Any:
    return make_data(jax.random.fold_in(root, seed))


def sweep(
    solver: Solver,
    data: Sequence[Any] | Callable[[Array], Sequence[Any]],
    key: Array | None = None,
    *,
    seeds: int = 1,
    over: Mapping[str, Any] | None = None,
    folds: Any = None,
    groups: Any = None,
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
        data: `(X, y)` or `(X, y, weight)`, or a JAX function that makes them from each seed's key.
        key: `jax.random.key(0)` by default.
        seeds: the number of seeds.
        over: the values to try, by the name of a setting; all combinations are run.
        folds: a count (shuffled anew for each seed and stratified for classes, or stretches of a recording),
            a scikit-learn splitter, or (training rows, validation rows) pairs.
        groups: a label for each row. A count of folds keeps each group together; a splitter is given them.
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
    make_data = data if callable(data) else None
    sample = solver.read(_drawn(root, 0, make_data=data) if callable(data) else data)
    if sparse.issparse(sample.X):
        raise ValueError("js.sweep needs a dense X; a linear estimator's `sweep` takes a sparse one")

    def data_of(seed: int) -> Data:
        return solver.read(_drawn(root, seed, make_data=make_data)) if make_data and seed else sample

    settings = settings_of(solver, over or {})
    solvers = solvers_for(solver, settings)
    for one in solvers:
        one.check(sample)
    splits = None
    if folds is not None:
        given = Splitting(folds, groups=groups)
        splits = np.stack(
            [_folds(given, solvers[0], data_of(seed), folded(root, seed)) for seed in range(seeds)]
        )

    batches, where = Batch.group(solvers, seeds, splits), Devices(devices)
    sizes = [chunk_size(batch, sample, where, chunk, make_data is not None) for batch in batches]
    store = None
    if checkpoint is not None:
        arrays = {"data": (sample, data_of(seeds - 1) if make_data else None), "key": root, "folds": splits}
        counts = {"seeds": seeds, "history_every": history_every}
        named = {"solver settings": [dataclasses.replace(solver, **settings[0]), *settings], **counts}  # type: ignore[type-var]
        store = Checkpoint(
            checkpoint,
            {name: fingerprint(value) for name, value in arrays.items()} | describe(named),
            f"{type(solver).__name__}-{solver.revision}",
            sizes,
            then={**arrays, "solver settings": solvers, **counts},
            unchanged=solver.revision == 1,
        )
        sizes = store.chunks
    sizes = where.first_hosts(sizes)

    shared = where.put(Shared(None if make_data else sample, jax.random.key_data(root), {}))
    results: dict[int, Scored] = {}
    done, total = 0, sum(batch.size for batch in batches)
    # The runs have a mesh of their own, on the same devices.
    with progress_bar("Sweeping", progress) as report, jax.set_mesh(None):
        for number, (batch, size) in enumerate(zip(batches, sizes, strict=True)):
            options = Options(
                jax.tree.structure(batch.solver), make_data, history_every, jax.random.key_impl(root)
            )
            chunks = Chunks(batch, number, size, options, shared, where, store)
            for count in chunks.fill():
                done += count
                if report:
                    report(done, total)
            results |= chunks.by_setting()

    def refit(setting: int, seed: int) -> Run:
        return fit(solvers[setting], data_of(seed), folded(root, seed))

    # Seeds that draw their own data are independent; otherwise they validate on the same rows again.
    redundancy = 1.0 if splits is None else repeats(splits[:1] if make_data else splits)
    return Sweep(settings, seeds, splits, [results[i] for i in range(len(settings))], refit, redundancy)


def _folds(given: Splitting, solver: Solver, data: Data, key: Array) -> np.ndarray:
    y, weight, groups = np.asarray(data.y), np.asarray(data.weight), given.groups
    if solver.in_sequence and groups is None and isinstance(given.cv, Integral):
        groups = np.zeros(len(y), int)
        groups[weight > 0] = blocks(int(np.count_nonzero(weight)), int(given.cv))
    return Splitting(given.cv, data.X, y, y if solver.n_classes else None, groups).folds(weight, key)
