"""Factorisations that are safe under `vmap`, and a product that is quick on a CPU.

On a CPU, a batched LAPACK call hands its matrices to XLA's thread pool and blocks one of that pool's threads
until they are done. As many such calls at once as there are cores wait on each other for ever. So the
factorisations take the matrices one at a time there.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsparse.core.scaling import namespace

_MANY_COLUMNS = 128


def _unbatched_on_cpu(function: Callable[..., Array]) -> Callable[..., Array]:
    """`function` of single matrices, extended to arguments that share one leading axis."""
    in_turn = jax.custom_batching.sequential_vmap(function)

    def single(*matrices: Array) -> Array:
        result: Array = lax.platform_dependent(*matrices, cpu=in_turn, default=function)
        return result

    @jax.jit
    def call(*matrices: Array) -> Array:
        if matrices[0].ndim == 2:
            return single(*matrices)
        if len(matrices[0]) == 1:
            return single(*(matrix[0] for matrix in matrices))[None]
        return jax.vmap(single)(*matrices)

    return call


@_unbatched_on_cpu
def cholesky(matrix: Array) -> Array:
    """The lower factor L, from the lower triangle; NaN if the matrix is not positive definite."""
    return lax.linalg.cholesky(matrix, symmetrize_input=False)


@_unbatched_on_cpu
def invert_factor(factor: Array) -> Array:
    """L⁻¹."""
    return lax.linalg.triangular_solve(
        factor, jnp.eye(len(factor), dtype=factor.dtype), left_side=True, lower=True
    )


@_unbatched_on_cpu
def solve_factored(factor: Array, values: Array) -> Array:
    """(LLᵀ)⁻¹·values."""
    half = lax.linalg.triangular_solve(factor, values, left_side=True, lower=True)
    return lax.linalg.triangular_solve(factor, half, left_side=True, lower=True, transpose_a=True)


@_unbatched_on_cpu
def pseudoinverse(matrix: Array) -> Array:
    return jnp.linalg.pinv(matrix, rtol=32 * float(jnp.finfo(matrix.dtype).eps))


def product(small: Any, wide: Any) -> Any:
    """`small @ wide`, for NumPy or JAX arrays.

    XLA loses the vector units if it fuses a transpose into the product, or if an elementwise function then
    overwrites the result in place. The barrier stops the first, and a spare row the second.
    """
    if namespace(small, wide) is not jnp or wide.ndim == 1 or wide.shape[1] < _MANY_COLUMNS:
        return small @ wide
    return (lax.optimization_barrier(jnp.pad(small, ((0, 1), (0, 0)))) @ wide)[:-1]
