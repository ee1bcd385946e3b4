"""Running a batch in chunks of bounded memory."""

import threading
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from jaxsparse.core import xla
from jaxsparse.core.budget import bucket
from jaxsparse.core.data import Data, size_in_bytes
from jaxsparse.core.pytree import entry
from jaxsparse.core.threads import side_by_side
from jaxsparse.run.batch import Batch, Options, Scored, Shared
from jaxsparse.run.checkpoints import Checkpoint
from jaxsparse.run.devices import Devices

_WORKING_BYTES = 2**30
# A chunk on a CPU is quickest while it stays in cache, but needs some runs to fill the vector units.
_CACHE_BYTES, _MOST_ON_CPU = 2**22, 128


def chunk_size(batch: Batch, data: Data, where: Devices, chunk: int | None, own_data: bool) -> int:
    """Runs in a chunk, over all devices: equal shares for the workers, within the memory allowed."""
    if chunk is not None:
        return chunk * len(where.devices)
    workers = where.workers * len(where.devices)
    each = batch.solver.working_bytes(data) + own_data * 4 * size_in_bytes(data.X)
    if where.on_cpu:
        quickest = int(np.clip(_CACHE_BYTES // each, batch.solver.runs_in_lanes, _MOST_ON_CPU))
        most = min(_WORKING_BYTES // (each * workers), quickest)
    else:
        most = (where.memory() or 4 * _WORKING_BYTES) // (4 * each)
    rounds = -(-batch.size // (max(most, 1) * workers))
    size = bucket(-(-batch.size // (rounds * workers)), smallest=1, steps=8)
    return (xla.whole_vectors(size) if batch.solver.batch_last else size) * len(where.devices)


class Chunks:
    """Host arrays for all runs of a batch, filled chunk by chunk from the checkpoint or the devices."""

    def __init__(
        self,
        batch: Batch,
        number: int,
        size: int,
        options: Options,
        shared: Shared,
        where: Devices,
        store: Checkpoint | None,
    ) -> None:
        self.batch, self.number, self.size, self.where, self.store = batch, number, size, where, store
        self.shared = shared._replace(settings=where.hand(batch.common))
        self.compiled = where.runner(options)
        self.scored: Any = None
        self._allocating = threading.Lock()
        if store:
            # Only a checkpoint needs the shapes before there is a result; finding them traces the whole run.
            self._allocate(jax.eval_shape(self.compiled, self.shared, self._each(0)))

    def fill(self) -> Iterator[range]:
        """Yields the runs of each chunk as it comes in."""
        missing = []
        for start in range(0, self.batch.size, self.size):
            runs = range(start, min(start + self.size, self.batch.size))
            stored = self.store.read(*self._chunk(runs), self.scored) if self.store else None
            if self.store and self.where.all_hosts(stored is not None) and stored:
                yield self._keep(runs, jax.tree.leaves(stored))
            else:
                missing.append(runs)
        yield from side_by_side(self._compute, missing, self.where.workers)

    def _allocate(self, like: Scored) -> None:
        with self._allocating:
            if self.scored is None:
                size = self.batch.size
                self.scored = jax.tree.map(lambda leaf: np.empty((size, *leaf.shape[1:]), leaf.dtype), like)

    def _chunk(self, runs: range) -> tuple[str, dict[str, np.ndarray]]:
        return f"{self.number}-{runs.start}-{runs.stop}", self.batch.index(runs)

    def _each(self, start: int) -> Any:
        padded = self.size + -self.size % len(self.where.devices)
        return self.where.hand(self.batch.each(start, padded), split=True)

    def _compute(self, runs: range) -> range:
        scored = self.compiled(self.shared, self._each(runs.start))
        self._allocate(scored)
        arrays = [array[: len(runs)] for array in self.where.fetch(jax.tree.leaves(scored))]
        if self.store:
            self.store.write(*self._chunk(runs), jax.tree.unflatten(jax.tree.structure(scored), arrays))
        return self._keep(runs, arrays)

    def _keep(self, runs: range, arrays: list[np.ndarray]) -> range:
        for whole, part in zip(jax.tree.leaves(self.scored), arrays, strict=True):
            whole[runs.start : runs.stop] = part
        return runs

    def by_setting(self) -> dict[int, Scored]:
        """The stacked runs of each of the batch's settings."""
        each = self.batch.size // len(self.batch.settings)
        return {
            setting: entry(self.scored, slice(place * each, (place + 1) * each))
            for place, setting in enumerate(self.batch.settings)
        }
