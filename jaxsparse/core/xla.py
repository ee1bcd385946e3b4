"""Compiler options for solvers, whose compilation takes far longer than their run."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import jax
from jax.extend.core import get_opaque_trace_state

P = ParamSpec("P")
T = TypeVar("T")

# XLA refuses an option that it has dropped, so each is given only to versions known to have it.
_OPTIONS_BEFORE: dict[tuple[int, int], dict[str, Any]] = {
    # The older CPU code generator compiles our loops in half the time.
    (0, 11): {"xla_cpu_use_fusion_emitters": False},
    # Use AVX-512 where the processor has it.
    (0, 13): {"xla_cpu_prefer_vector_width": 512},
}
COMPILER_OPTIONS = {
    name: value
    for version, options in _OPTIONS_BEFORE.items()
    if jax.__version_info__ < version
    for name, value in options.items()
}

# Names load lazily, so this module may itself be imported under a transformation.
with jax.core.eval_context():
    _UNTRANSFORMED = get_opaque_trace_state()


def quick_jit(function: Callable[P, T], **options: Any) -> Callable[P, T]:
    """`jax.jit` with `COMPILER_OPTIONS`, which JAX allows only outside every other transformation."""
    nested: Callable[P, T] = jax.jit(function, **options)
    outermost: Callable[P, T] = jax.jit(function, compiler_options=COMPILER_OPTIONS, **options)

    @functools.wraps(function)
    def call(*arguments: P.args, **keywords: P.kwargs) -> T:
        transformed = get_opaque_trace_state() != _UNTRANSFORMED
        return (nested if transformed else outermost)(*arguments, **keywords)

    return call
