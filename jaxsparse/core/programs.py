"""Functions that are compiled only once that pays, and then kept, in memory and on disk."""

import contextlib
import enum
import functools
import inspect
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, Generic, NamedTuple, ParamSpec, TypeVar

import jax
import numpy as np

from jaxsparse.core import program_store, xla
from jaxsparse.core.arrays import is_numpy, on_library, on_numpy, standard_promotion
from jaxsparse.core.program_store import Executable
from jaxsparse.core.threads import interruptibly, stop_if_abandoned

P = ParamSpec("P")
T = TypeVar("T")

# Each holds hundreds of memory maps, and LLVM aborts the process when Linux's 65,530 are used up.
_MOST_IN_MEMORY = 32
# Optimised code is built after so many calls, or once they have taken about as long as building it does.
_REPEATS, _BUILD_SECONDS = 12, 3.0

_first_process: int | None = None
_recording = threading.Lock()
_turn: ContextVar[Any] = ContextVar("turn", default=None)


class Tier(enum.Enum):
    """How a program runs until it has been repeated. All give the same results, beyond rounding."""

    NUMPY = enum.auto()
    QUICK = enum.auto()
    """Compiled with little optimisation."""
    OPTIMISED = enum.auto()
    ONLY_NUMPY = enum.auto()
    """For arguments that XLA does not take."""


class Signature(NamedTuple):
    """All that a call's compiled code depends on. `leaves` has the shape and type of each."""

    program: "Program[..., Any]"
    structure: Any
    leaves: tuple[Any, ...]
    constants: tuple[tuple[str, Any], ...]
    device: Any
    settings: tuple[Any, ...]


class Program(Generic[P, T]):
    """Use it as `jax.jit`. Keyword-only arguments are static, and the others are given by position.

    Another program calls its `function`, so that JAX keeps no trace of it.
    """

    def __init__(self, function: Callable[P, T]) -> None:
        functools.update_wrapper(self, function)
        self.function: Callable[..., T] = standard_promotion()(function)
        parameters = inspect.signature(function).parameters.values()
        static = [each.name for each in parameters if each.kind is each.KEYWORD_ONLY]
        self._plain = xla.jit(self.function, static_argnames=static)

    def __call__(self, *arguments: P.args, **constants: P.kwargs) -> T:
        return self.starting_at(Tier.OPTIMISED, *arguments, instead=None, **constants)

    def starting_at(
        self, tier: Tier, *arguments: Any, instead: Callable[[], Any] | None = None, **constants: Any
    ) -> T:
        """Call it. On NumPy, `instead` stands in for it, if given."""

        def uncompiled() -> T:
            with on_numpy():
                return instead() if instead else self.function(*as_numpy(arguments), **constants)

        _refuse_forked()
        if is_numpy() or tier is Tier.ONLY_NUMPY:
            return uncompiled()
        leaves, structure = jax.tree.flatten(arguments)
        if (device := _device_of(leaves)) is None:
            return self._plain(*arguments, **constants)
        if tier is Tier.NUMPY and _is_placed(leaves):
            tier = Tier.QUICK
        types = tuple(map(_type_of, leaves))
        signature = Signature(self, structure, types, tuple(constants.items()), device, _settings())
        with _recording:
            record = _record(signature)
        return record.run(tier, leaves, uncompiled)  # type: ignore[no-any-return]


def as_numpy(tree: T) -> T:
    """With NumPy arrays for JAX's. What runs on NumPy uses no randomness, so a key becomes None."""

    def fetched(leaf: Any) -> Any:
        return leaf if not isinstance(leaf, jax.Array) else None if _is_key(leaf) else np.asarray(leaf)

    fetched_tree: T = jax.tree.map(fetched, tree)
    return fetched_tree


class _Record:
    """The calls with one signature so far, and which code they have."""

    def __init__(self, signature: Signature) -> None:
        self.signature, self.lock = signature, threading.Lock()
        self.calls, self.seconds, self.is_optimised = 0, 0.0, False

    def run(self, tier: Tier, leaves: list[Any], uncompiled: Callable[[], Any]) -> Any:
        # One thread builds, and the others wait. On NumPy they take turns too, or they fight for the GIL.
        with self.lock:
            self.calls += 1
            self.is_optimised = self.is_optimised or self._is_due(tier)
            if tier is Tier.NUMPY and not self.is_optimised:
                token = _turn.set(self.lock)
                try:
                    return self._timed(uncompiled)
                finally:
                    _turn.reset(token)
            executable = self._executable(self.is_optimised, leaves)
        if self.is_optimised:
            return executable(leaves)
        return self._timed(lambda: jax.block_until_ready(executable(leaves)))

    def _timed(self, work: Callable[[], T]) -> T:
        start, result = time.perf_counter(), work()
        self.seconds += time.perf_counter() - start
        return result

    def _is_due(self, tier: Tier) -> bool:
        if tier is Tier.OPTIMISED or self.calls > _REPEATS or self.seconds > _BUILD_SECONDS:
            return True
        # For a single call, NumPy is quicker even than loading.
        return self.calls == 1 + (tier is Tier.NUMPY) and program_store.holds(self._name(optimised=True))

    def _name(self, optimised: bool) -> str | None:
        program, *rest, device, settings = self.signature
        function = program.function
        described = function.__module__, function.__qualname__, *rest, settings, xla.options(optimised)
        return program_store.name_of(described, device)

    def _executable(self, optimised: bool, leaves: list[Any]) -> Executable:
        slot = _slot(self, optimised)
        if not slot:
            stop_if_abandoned()
            name = self._name(optimised)
            if (executable := program_store.load(name, self.signature.device)) is None:
                executable = self._compiled(optimised, leaves)
                program_store.save(name, executable)
            slot.append(executable)
        return slot[0]

    def _compiled(self, optimised: bool, leaves: list[Any]) -> Executable:
        program, structure, _, constants, device, _ = self.signature
        results = []

        # A new function each time: JAX keeps what it derives from one for as long as that lives.
        def flat(*leaves: Any) -> list[Any]:
            outputs, shape = jax.tree.flatten(
                program.function(*structure.unflatten(leaves), **dict(constants))
            )
            results.append(shape)
            return outputs

        flat.__name__ = program.function.__name__
        with jax.default_device(device):
            lowered = jax.jit(flat).lower(*leaves)
        compiled = interruptibly(lambda: xla.compiled(lowered, optimised))
        return Executable(compiled, results[0])


_record = functools.lru_cache(maxsize=8 * _MOST_IN_MEMORY)(_Record)


@functools.lru_cache(maxsize=_MOST_IN_MEMORY)
def _slot(record: _Record, optimised: bool) -> list[Executable]:
    return []


@contextlib.contextmanager
def outside_programs() -> Iterator[None]:
    """For a user's function that a program calls from NumPy: it may start fits of its own."""
    with contextlib.ExitStack() as stack:
        if lock := _turn.get():
            lock.release()
            stack.callback(lock.acquire)
            stack.callback(_turn.reset, _turn.set(None))
        with on_library(jax.numpy):
            yield


def forget() -> None:
    """Drop the code in memory, and the counts of calls."""
    _slot.cache_clear()
    _record.cache_clear()


def _settings() -> tuple[Any, ...]:
    """Those of JAX's that change what a function compiles to."""
    config: Any = jax.config
    return (
        config.jax_enable_x64,
        config.jax_default_matmul_precision,
        config.jax_default_prng_impl,
        config.jax_threefry_partitionable,
        config.read("jax_disable_most_optimizations"),
    )


def _is_key(leaf: Any) -> bool:
    return bool(jax.numpy.issubdtype(leaf.dtype, jax.dtypes.prng_key))


def _type_of(leaf: Any) -> tuple[Any, ...]:
    if isinstance(leaf, np.ndarray | np.generic):
        return leaf.shape, jax.dtypes.canonicalize_dtype(leaf.dtype), False
    kind = jax.typeof(leaf)
    return kind.shape, kind.dtype if isinstance(kind.dtype, np.dtype) else str(kind.dtype), kind.weak_type


def _device_of(leaves: list[Any]) -> Any:
    """The one device that a call runs on. None leaves the call to `jax.jit`."""
    config: Any = jax.config
    debugging = config.jax_disable_jit or config.jax_debug_nans or config.jax_debug_infs
    if xla.is_transformed() or debugging or not jax.sharding.get_abstract_mesh().empty:
        return None
    placed = [leaf.sharding for leaf in leaves if isinstance(leaf, jax.Array) and leaf.committed]
    if placed:
        on_mesh = isinstance(placed[0], jax.sharding.NamedSharding)
        alike = len(set(placed)) == len(placed[0].device_set) == 1 and not on_mesh
        return next(iter(placed[0].device_set)) if alike else None
    return xla.default_device()


def _is_placed(leaves: list[Any]) -> bool:
    """Whether the user has chosen a device, or holds the data on an accelerator."""
    arrays = (leaf for leaf in leaves if isinstance(leaf, jax.Array) and not _is_key(leaf))
    config: Any = jax.config
    return config.jax_default_device is not None or any(
        array.committed or any(device.platform != "cpu" for device in array.devices()) for array in arrays
    )


def _refuse_forked() -> None:
    global _first_process
    _first_process = _first_process or os.getpid()
    if os.getpid() != _first_process:
        raise RuntimeError(
            "this process was forked after JAX had started, and would hang; start workers with "
            "multiprocessing.get_context('spawn'), or use joblib"
        )
