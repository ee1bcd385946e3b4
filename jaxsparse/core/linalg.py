"""Factorisations that are safe under `vmap`."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsparse.core import xla


def _stackable(function: Callable[..., Array]) -> Callable[..., Array]:
    """`function` of single matrices, extended to arguments that share one leading axis."""
    single = xla.in_turn(function)

    @jax.jit
    def call(*matrices: Array) -> Array:
        if matrices[0].ndim == 2:
            return single(*matrices)
        if len(matrices[0]) == 1:
            return single(*(matrix[0] for matrix in matrices))[None]
        return jax.vmap(single)(*matrices)

    return call


@_stackable
def cholesky(matrix: Array) -> Array:
    """The lower factor L, from the lower triangle; NaN if the matrix is not positive definite."""
    return lax.linalg.cholesky(matrix, symmetrize_input=False)


@_stackable
def invert_factor(factor: Array) -> Array:
    """L⁻¹."""
    return lax.linalg.triangular_solve(
        factor, jnp.eye(len(factor), dtype=factor.dtype), left_side=True, lower=True
    )


@_stackable
def solve_factored(factor: Array, values: Array) -> Array:
    """(LLᵀ)⁻¹·values."""
    half = lax.linalg.triangular_solve(factor, values, left_side=True, lower=True)
    return lax.linalg.triangular_solve(factor, half, left_side=True, lower=True, transpose_a=True)


@_stackable
def pseudoinverse(matrix: Array) -> Array:
    return jnp.linalg.pinv(matrix, rtol=32 * float(jnp.finfo(matrix.dtype).eps))
