"""Every workaround for the XLA compiler, with what it gains.

A gain is how many times longer the named work takes without the workaround, on jax 0.10.1 / 0.12.2 and two
cores of an AMD EPYC; it is good to about 0.05. `python -m experiments.benchmarks.workarounds` measures them.
Delete any that gains nothing on the versions that we support.
"""

import contextlib
import functools
import math
import os
import threading
from collections.abc import Callable, Iterator
from typing import Any, ParamSpec, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax._src import config as jax_config
from jax.experimental.xla_metadata import set_xla_metadata
from jax.extend.core import get_opaque_trace_state

from jaxsparse.core.arrays import is_numpy, or_on_numpy, xp
from jaxsparse.core.scaling import namespace

P = ParamSpec("P")
T = TypeVar("T")

_MANY_COLUMNS = 128
_BLOCK_CELLS, _FEWEST_IN_BLOCK = 2**17, 64
_VECTOR = 16
_FATAL = 3
_loading = threading.Lock()

# XLA refuses an option that it has dropped, so each is given only to versions known to have it.
_OPTIONS_BEFORE: dict[tuple[int, int], dict[str, Any]] = {
    # The older CPU code generator. Gain: 1.37 on a network fit, and 1.11 on its compilation.
    (0, 11): {"xla_cpu_use_fusion_emitters": False},
    # AVX-512, where the processor has it. Gain: 1.20 / 1.25 on a perceptron sweep.
    (0, 13): {"xla_cpu_prefer_vector_width": 512},
}
COMPILER_OPTIONS = {
    name: value
    for version, options in _OPTIONS_BEFORE.items()
    if jax.__version_info__ < version
    for name, value in options.items()
}
# Gain: 3.8 / 2.0 on compiling a network fit, which then runs four times as long.
_QUICK_OPTIONS = {
    "xla_backend_optimization_level": 0,
    "xla_llvm_disable_expensive_passes": True,
    "xla_cpu_parallel_codegen_split_count": 1,
}

# Names load lazily, so this module may itself be imported under a transformation.
with jax.core.eval_context():
    _UNTRANSFORMED = get_opaque_trace_state()


def options(optimised: bool) -> dict[str, Any]:
    return COMPILER_OPTIONS if optimised else COMPILER_OPTIONS | _QUICK_OPTIONS


def is_transformed() -> bool:
    """Whether this runs under `jit`, `vmap`, `grad` or the like."""
    return bool(get_opaque_trace_state() != _UNTRANSFORMED)


def default_device() -> Any:
    chosen = jax.config.jax_default_device  # type: ignore[attr-defined]
    return jax.local_devices(backend=chosen)[0] if isinstance(chosen, str | None) else chosen


def compiled(lowered: jax.stages.Lowered, optimised: bool) -> jax.stages.Compiled:
    """It is not written to JAX's own cache of compiled code, which never mends a damaged entry."""
    with jax_config.persistent_cache_min_compile_time_secs(math.inf):
        return lowered.compile(options(optimised))


@contextlib.contextmanager
def loading() -> Iterator[None]:
    """Around the loading of serialised code."""
    # These are not public. If a later jaxlib lacks them, only loading fails.
    from jaxlib import lapack, utils

    # Compiling sets LAPACK's kernels up, and loading does not: jax 0.10.1 then crashes.
    lapack.prepare_lapack_call("potrf_ffi", np.dtype(np.float32))
    # XLA logs an error at each load: it takes LLVM's tuning flags for features that the processor lacks.
    with _loading:
        utils.absl_set_min_log_level(_FATAL)
        try:
            yield
        finally:
            utils.absl_set_min_log_level(int(os.environ.get("TF_CPP_MIN_LOG_LEVEL", "1")))


def jit(function: Callable[P, T], **options: Any) -> Callable[P, T]:
    """`jax.jit` with `COMPILER_OPTIONS`, which JAX allows only outside every other transformation."""
    nested: Callable[P, T] = jax.jit(function, **options)
    outermost: Callable[P, T] = jax.jit(function, compiler_options=COMPILER_OPTIONS, **options)

    @functools.wraps(function)
    def call(*arguments: P.args, **keywords: P.kwargs) -> T:
        return (nested if is_transformed() else outermost)(*arguments, **keywords)

    return call


def _on_cpu(cpu: Callable[..., T], default: Callable[..., T]) -> Callable[..., T]:
    return lambda *arguments: lax.platform_dependent(*arguments, cpu=cpu, default=default)


def _not_inlined(function: Callable[..., T], **metadata: str) -> Callable[..., T]:
    def marked(*arguments: Any) -> T:
        result: T = set_xla_metadata(jax.jit(function)(*arguments), inlineable="false", **metadata)
        return result

    return _on_cpu(marked, function)


def one_kernel(function: Callable[..., T]) -> Callable[..., T]:
    """Compile `function`, loops and all, as one CPU kernel. It must hold no batched matrix product.

    Otherwise each small operation of each pass is dispatched alone. Gain: 3.6 / 1.0 on a perceptron sweep.
    """
    return _not_inlined(function, xla_cpu_small_call="true")


def computed_once(function: Callable[..., T]) -> Callable[..., T]:
    """Within `one_kernel`, keep the result in memory, and do not compute it anew for each use.

    Gain: 1.13 / 1.18 on an sS-LINN sweep.
    """
    return _not_inlined(function)


@or_on_numpy(lambda arrays: arrays)
def stored(arrays: T) -> T:
    """Keep these arrays in memory, in this layout, and do not fuse them into what reads them.

    Gain: 2.2 / 1.6 on a linear fit of three classes. Selection needs it so that a score is rounded once.
    """
    kept: T = lax.optimization_barrier(arrays)
    return kept


def in_turn(function: Callable[..., Array]) -> Callable[..., Array]:
    """Under `vmap` on a CPU, call LAPACK with one matrix at a time. This one prevents a deadlock.

    A batched call hands its matrices to XLA's thread pool, and blocks one of that pool's threads until they
    are done. As many such calls at once as there are cores wait on each other for ever.
    """
    return _on_cpu(jax.custom_batching.sequential_vmap(function), function)


def to_last_axis(tree: T, batched: Any, size: int) -> T:
    """In a batching rule: move the runs last. An array without runs gets a last axis of `size`.

    Gain, where the training loop carries them so: 1.37 / 1.50 on a perceptron sweep.
    """

    def last(leaf: Any, has_runs: bool) -> Any:
        if has_runs:
            return jnp.moveaxis(leaf, 0, -1)
        return jnp.broadcast_to(jnp.expand_dims(leaf, -1), (*jnp.shape(leaf), size))

    moved: T = jax.tree.map(last, tree, batched)
    return moved


def from_last_axis(tree: Any) -> tuple[Any, Any]:
    """What a batching rule returns for arrays that have their runs last."""
    return jax.tree.map(lambda leaf: jnp.moveaxis(leaf, -1, 0), tree), jax.tree.map(lambda _: True, tree)


def batch_last(function: Callable[[Any, Any], T]) -> Callable[[Any, Any], T]:
    """Under `vmap`, call `function(fixed, state)` once, with the runs on a new last axis of every array.

    `vmap` puts runs first, so a sum over a few weights cannot use vector lanes; with runs last, each lane
    holds a run. `function` must index and reduce leading axes only. An array of `fixed` that all runs share
    gets a last axis of length 1 and is not copied. Gain: 1.7 / 2.0 on a perceptron sweep.
    """
    wrapped = jax.custom_batching.custom_vmap(function)

    @wrapped.def_vmap
    def over_runs(size: int, batched: list[Any], fixed: Any, state: Any) -> tuple[Any, Any]:
        fixed, state = to_last_axis(fixed, batched[0], 1), to_last_axis(state, batched[1], size)
        return from_last_axis(wrapped(fixed, state))

    return wrapped


def whole_vectors(runs: int) -> int:
    """A chunk's size for `batch_last` runs. Any left over from whole vectors are computed one by one.

    Gain: 1.25 / 1.34 on a perceptron sweep of 777 seeds.
    """
    return runs + -runs % _VECTOR if runs > _VECTOR else runs


def unrolling() -> int:
    """For a scan over samples. On a GPU each pass launches kernels, which takes longer than they run.

    Gain: over 2 on a perceptron sweep of 100,000 seeds, on an H200 with jax 0.11.2.
    """
    return 10 if jax.default_backend() == "gpu" else 1


def product(small: Any, wide: Any) -> Any:
    """`small @ wide`, for NumPy or JAX arrays.

    XLA loses the vector units if it fuses a transpose into the product, or if an elementwise function then
    overwrites the result in place. The barrier stops the first, and a spare row the second.
    Gain: 1.08 / 1.00 on a network fit.
    """
    if namespace(small, wide) is not jnp or wide.ndim == 1 or wide.shape[1] < _MANY_COLUMNS:
        return small @ wide
    return (lax.optimization_barrier(jnp.pad(small, ((0, 1), (0, 0)))) @ wide)[:-1]


def rows_at(array: Array, indices: Array, axis: int = 0) -> Array:
    """`jnp.take` without its check of the bounds. Gain: 1.09 / 0.97 on a network fit."""
    return array.at[(slice(None),) * axis + (indices,)].get(mode="promise_in_bounds")


def in_blocks(function: Callable[[Array], Array], table: Array) -> Array:
    """`function(table)`, which turns each row into an entry of its result's last axis, a few rows at a time.

    What it makes on the way then stays in cache, where XLA would make whole copies of the table.
    Gain: 1.8 / 1.15 on a linear fit.
    """
    size = max(_BLOCK_CELLS // table.shape[1], _FEWEST_IN_BLOCK)
    if is_numpy():
        parts = [np.ascontiguousarray(function(table[at : at + size])) for at in range(0, len(table), size)]
        return xp.concatenate(parts, -1)
    if len(table) <= 2 * size:
        return function(table)

    def fill(block: Array, result: Array) -> Array:
        # Both slices are clamped alike, so the last block overlaps the one before it.
        part = function(lax.dynamic_slice_in_dim(table, block * size, size))
        return lax.dynamic_update_slice_in_dim(result, part, block * size, axis=-1)

    blank = jnp.zeros(jax.eval_shape(function, table).shape, table.dtype)
    filled: Array = lax.fori_loop(0, -(-len(table) // size), fill, blank)
    return filled


def aligned_zeros(shape: tuple[int, int], dtype: Any) -> np.ndarray:
    """A NumPy array that JAX on a CPU uses in place: it copies any that is not on a multiple of 64 bytes.

    Gain: 1.07 / 1.00 on a linear fit, and the memory of one table.
    """
    buffer = np.zeros(shape[0] * shape[1] * np.dtype(dtype).itemsize + 64, np.uint8)
    return np.ndarray(shape, dtype, buffer, -buffer.ctypes.data % 64)
