"""Factorisations that are safe under `vmap`, and conjugate gradients."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from scipy.linalg import get_lapack_funcs

from jaxsparse.core import xla
from jaxsparse.core.arrays import or_on_numpy, while_loop, xp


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


def _lapack(routine: str) -> Callable[..., Any]:
    """For NumPy's matrices, or stacks of them. It fails as JAX does, with NaN."""

    def call(*matrices: Any) -> Any:
        if matrices[0].ndim > 2:
            return np.array([call(*each) for each in zip(*matrices, strict=True)])
        result, failed = get_lapack_funcs(routine, matrices)(*matrices, lower=1)
        return result * np.nan if failed else result

    return call


@or_on_numpy(_lapack("potrf"))
@_stackable
def cholesky(matrix: Array) -> Array:
    """The lower factor L, from the lower triangle; NaN if the matrix is not positive definite."""
    return lax.linalg.cholesky(matrix, symmetrize_input=False)


@or_on_numpy(_lapack("trtri"))
@_stackable
def invert_factor(factor: Array) -> Array:
    """L⁻¹."""
    return lax.linalg.triangular_solve(
        factor, jnp.eye(len(factor), dtype=factor.dtype), left_side=True, lower=True
    )


@or_on_numpy(_lapack("potrs"))
@_stackable
def solve_factored(factor: Array, values: Array) -> Array:
    """(LLᵀ)⁻¹·values."""
    half = lax.linalg.triangular_solve(factor, values, left_side=True, lower=True)
    return lax.linalg.triangular_solve(factor, half, left_side=True, lower=True, transpose_a=True)


@_stackable
def pseudoinverse(matrix: Array) -> Array:
    return jnp.linalg.pinv(matrix, rtol=32 * float(jnp.finfo(matrix.dtype).eps))


def conjugate_gradients(
    times: Callable[[Array], Array],
    values: Array,
    precondition: Callable[[Array], Array],
    tolerance: float,
    most_steps: int,
) -> Array:
    """The x with `times(x) = values`, until the residual's norm is `tolerance` of theirs."""
    enough = tolerance**2 * (values**2).sum()

    def advance(carry: tuple[Array, ...]) -> tuple[Array, ...]:
        solution, residual, direction, last, count = carry
        eased = precondition(residual)
        size = (residual * eased).sum()
        direction = eased + size / last * direction
        moved = times(direction)
        length = size / (direction * moved).sum()
        return solution + length * direction, residual - length * moved, direction, size, count + 1

    zeros = xp.zeros_like(values)
    first: tuple[Array, ...] = zeros, values, zeros, xp.ones((), values.dtype), xp.int32(0)
    return while_loop(lambda c: ((c[1] ** 2).sum() > enough) & (c[4] < most_steps), advance, first)[0]
