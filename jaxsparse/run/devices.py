"""Spreading chunks of runs over cores, devices and hosts."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxsparse.core import xla
from jaxsparse.core.programs import Program
from jaxsparse.core.threads import cores
from jaxsparse.run.batch import Each, Options, Scored, Shared, run_one

T = TypeVar("T")


@Program
def _on_one_device(shared: Shared, each: Each, *, options: Options) -> Scored:
    return jax.vmap(functools.partial(run_one, options, shared))(each)


@functools.lru_cache(maxsize=16)
def _on_mesh(options: Options, mesh: Mesh) -> Callable[[Shared, Each], Scored]:
    whole, split = PartitionSpec(), PartitionSpec("runs")
    batched = functools.partial(_on_one_device.function, options=options)
    return xla.jit(
        jax.shard_map(batched, mesh=mesh, in_specs=(whole, split), out_specs=split, check_vma=False)
    )


def _chosen_devices() -> Sequence[Any]:
    if not (mesh := jax.sharding.get_mesh()).empty:
        return list(mesh.devices.flat)
    return jax.devices() if jax.config.jax_default_device is None else [xla.default_device()]  # type: ignore[attr-defined]


class Devices:
    """The devices of a sweep: those given, those of `jax.set_mesh` or `jax.default_device`, or else all."""

    def __init__(self, devices: Sequence[Any] | None) -> None:
        self.devices = list(_chosen_devices() if devices is None else devices)
        self.mesh = Mesh(np.array(self.devices), ("runs",)) if len(self.devices) > 1 else None
        self.several_hosts = len({device.process_index for device in self.devices}) > 1
        self.on_cpu = self.devices[0].platform == "cpu"
        self.workers = cores() if self.on_cpu and self.mesh is None else 1

    def put(self, tree: T, *, split: bool = False) -> T:
        """Arrays on every device, or with their first axis split between the devices."""
        if self.mesh is None:
            placed: T = jax.device_put(tree, self.devices[0])
            return placed
        sharding = NamedSharding(self.mesh, PartitionSpec("runs") if split else PartitionSpec())
        arrays = jax.tree.map(np.asarray, tree)
        placed = jax.tree.map(
            lambda a: jax.make_array_from_callback(a.shape, sharding, a.__getitem__), arrays
        )
        return placed

    def hand(self, tree: T, *, split: bool = False) -> T:
        """`put` for small arguments. With one device, a call moves them more quickly by itself."""
        return tree if self.mesh is None else self.put(tree, split=split)

    def runner(self, options: Options) -> Callable[[Shared, Each], Scored]:
        """`run_one` for each run of a chunk."""
        if self.mesh is None:
            return functools.partial(_on_one_device, options=options)
        return _on_mesh(options, self.mesh)

    def all_hosts(self, flag: bool) -> bool:
        """Whether `flag` holds on every host; they must all take the same branch."""
        return bool(multihost_utils.process_allgather(np.array(flag)).all()) if self.several_hosts else flag

    def first_hosts(self, numbers: list[int]) -> list[int]:
        """These numbers as the first host has them."""
        if not self.several_hosts:
            return numbers
        return [int(number) for number in multihost_utils.broadcast_one_to_all(np.array(numbers))]

    def memory(self) -> int | None:
        """The bytes that one accelerator of this host can hold."""
        local = next(device for device in self.devices if device.process_index == jax.process_index())
        limit: int | None = (local.memory_stats() or {}).get("bytes_limit")
        return limit

    def fetch(self, arrays: list[Any]) -> list[np.ndarray]:
        """The whole of each array, on every host."""
        if not self.several_hosts:
            return [np.asarray(array) for array in arrays]
        return [np.asarray(multihost_utils.process_allgather(array, tiled=True)) for array in arrays]
