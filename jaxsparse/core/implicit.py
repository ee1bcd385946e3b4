"""Derivatives of a solution that a loop has found, from the equations that it solves."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsparse.core.arrays import exact_arithmetic, or_on_numpy
from jaxsparse.core.linalg import pseudoinverse

T = TypeVar("T")
Equations = Callable[[Array, Any], Array]

_COLUMNS_AT_ONCE = 16


def constant(tree: T) -> T:
    """With no derivative. A search takes its arguments so, since a loop has no reverse mode."""
    held: T = jax.tree.map(
        lambda leaf: lax.stop_gradient(leaf) if isinstance(leaf, jax.core.Tracer) else leaf, tree
    )
    return held


@or_on_numpy(lambda equations, solution, given: solution)
def implicit(equations: Equations, solution: Array, given: Any) -> Array:
    """`solution`, at which `equations(solution, given)` is 0, as a function of `given`.

    It costs nothing unless it is differentiated. `equations` must not close over a traced value.

    >>> jax.grad(lambda square: implicit(lambda x, a: x * x - a, jnp.array(2.0), square))(4.0).item()
    0.25
    """
    return _implicit(equations, solution, given)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _implicit(equations: Equations, solution: Array, given: Any) -> Array:
    return solution


@_implicit.defjvp
def _tangent(equations: Equations, primals: Any, tangents: Any) -> tuple[Array, Array]:
    solution, given = implicit(equations, *primals), primals[1]

    def column(change: Array) -> Array:
        moved: Array = jax.jvp(lambda x: equations(x, given), (solution,), (change.reshape(solution.shape),))[
            1
        ]
        return moved.ravel()

    with exact_arithmetic():
        identity = jnp.eye(solution.size, dtype=solution.dtype)
        jacobian = lax.map(column, identity, batch_size=min(_COLUMNS_AT_ONCE, solution.size)).T
        _, pushed = jax.jvp(functools.partial(equations, solution), (given,), (tangents[1],))
        # The equations may leave a direction free, such as a shift of all a softmax's scores.
        return solution, -(pseudoinverse(jacobian) @ pushed.ravel()).reshape(solution.shape)
