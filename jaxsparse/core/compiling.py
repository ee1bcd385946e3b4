"""Compiling a solver takes far longer than running it, so it is done the quickest way that JAX has."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import jax
from jax.extend.core import get_opaque_trace_state

P = ParamSpec("P")
T = TypeVar("T")

# On jax 0.10 the older CPU code generator compiles our loops in half the time, and they run as fast.
COMPILER_OPTIONS = {"xla_cpu_use_fusion_emitters": False} if jax.__version_info__ < (0, 11) else None

# Names load lazily, so this module may itself be imported under a transformation.
with jax.core.eval_context():
    _UNTRANSFORMED = get_opaque_trace_state()


def quick_jit(function: Callable[P, T], **options: Any) -> Callable[P, T]:
    """`jax.jit` with `COMPILER_OPTIONS`, which JAX allows only outside every other transformation."""
    nested: Callable[P, T] = jax.jit(function, **options)
    if COMPILER_OPTIONS is None:
        return nested
    outermost: Callable[P, T] = jax.jit(function, compiler_options=COMPILER_OPTIONS, **options)

    @functools.wraps(function)
    def call(*arguments: P.args, **keywords: P.kwargs) -> T:
        transformed = get_opaque_trace_state() != _UNTRANSFORMED
        return (nested if transformed else outermost)(*arguments, **keywords)

    return call
