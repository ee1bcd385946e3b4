"""Many runs in one call."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from numbers import Integral
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxsparse.core.data import Data, as_data
from jaxsparse.run.batch import Batch, Options, Shared, settings_of, solvers_for
from jaxsparse.run.checkpoints import Checkpoint
from jaxsparse.run.chunks import Chunks, chunk_size
from jaxsparse.run.devices import Devices
from jaxsparse.run.fit import Progress, Run, fit
from jaxsparse.run.folds import make_folds
from jaxsparse.run.progress import progress_bar
from jaxsparse.run.results import Sweep
from jaxsparse.solvers.base import Solver


@functools.partial(jax.jit, static_argnums=0)
def _drawn(make_data: Callable[[Array], Any], root: Array, seed: int) -> Any:
    return make_data(jax.random.fold_in(root, seed))


_first_key = jax.jit(lambda: jax.random.key(0))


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
        folds: a count (shuffled anew for each seed, and stratified for classes), a scikit-learn splitter, or
            (training rows, validation rows) pairs.
        groups: a label for each row, for splitters that take them.
        checkpoint: a folder for finished chunks. The same call resumes from it.
        history_every: keep every n-th row of each history; 0 keeps none.
        chunk: the runs at a time on one core or device; by default sized from the problem.
        devices: the devices to spread runs over; by default all, on all hosts.
        progress: whether to show a bar on a terminal, or a function of (done, total).

    >>> import jaxsparse as js
    >>> X = np.random.default_rng(0).normal(size=(100, 20))
    >>> solver = js.AnnealedDilution(budget=1, loss="squared")
    >>> runs = js.sweep(solver, (X, X[:, 3] - 2 * X[:, 7]), over={"budget": [1, 2]}, folds=5)
    >>> len(runs), runs.best_setting()
    (10, {'budget': 2})
    """
    counts = {"seeds": (seeds, 1), "history_every": (history_every, 0), "chunk": (chunk or 1, 1)}
    for name, (count, least) in counts.items():
        if not isinstance(count, Integral) or count < least:
            raise ValueError(f"{name} must be a whole number of at least {least}, not {count!r}")
    root = _first_key() if key is None else key
    make_data = data if callable(data) else None
    sample = as_data(_drawn(data, root, 0) if callable(data) else data)

    def data_of(seed: int) -> Data:
        return as_data(_drawn(make_data, root, seed)) if make_data and seed else sample

    settings = settings_of(solver, over or {})
    solvers = solvers_for(solver, settings, sample)
    for one in solvers:
        one.check(sample)
    splits = None
    if folds is not None:
        folds = list(folds) if isinstance(folds, Iterator) else folds
        labelled = ((np.asarray(rows.y), np.asarray(rows.weight)) for rows in map(data_of, range(seeds)))
        splits = np.stack([
            make_folds(folds, y, weight, bool(solvers[0].n_classes), jax.random.fold_in(root, seed), groups)
            for seed, (y, weight) in enumerate(labelled)
        ])  # fmt: skip

    batches, where = Batch.group(solvers, seeds, splits), Devices(devices)
    sizes = [chunk_size(batch, sample, where, chunk, make_data is not None) for batch in batches]
    store = None
    if checkpoint is not None:
        identity = {
            "data": (sample, data_of(seeds - 1) if make_data else None),
            "solver settings": solvers,
            "seeds": seeds,
            "key": root,
            "folds": splits,
            "history_every": history_every,
        }
        store = Checkpoint(checkpoint, identity, sizes)
        sizes = store.chunks
    sizes = where.first_hosts(sizes)

    shared = where.put(Shared(None if make_data else sample, jax.random.key_data(root), {}))
    results, done, total = [], 0, sum(batch.size for batch in batches)
    with contextlib.ExitStack() as stack:
        report = stack.enter_context(progress_bar("Sweeping")) if progress is True else progress
        for number, (batch, size) in enumerate(zip(batches, sizes, strict=True)):
            options = Options(
                jax.tree.structure(batch.solver), make_data, history_every, jax.random.key_impl(root)
            )
            result = Chunks(batch, number, size, options, shared, where, store)
            for count in result.fill():
                done += count
                if report:
                    report(done, total)
            results.append((batch.settings, result.scored))

    def refit(setting: int, seed: int) -> Run:
        return fit(solvers[setting], data_of(seed), jax.random.fold_in(root, seed))

    return Sweep(settings, seeds, splits, results, refit)
