"""Levenberg-Marquardt steps on any loss that has a Gauss-Newton matrix."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxsparse.core.batching import any_run
from jaxsparse.core.linalg import cholesky, invert_factor, solve_factored
from jaxsparse.core.pytree import select

_RELIEF, _RETREAT, _TRIALS = 3.0, 4.0, 10


class Linearisation(NamedTuple):
    """For a residual r with Jacobian J: the loss r·r, Jᵀr, and JᵀJ. Its upper triangle is not read."""

    loss: Array
    gradient: Array
    curvature: Array

    @classmethod
    def of(cls, residual: Array, jacobian_t: Array) -> "Linearisation":
        """From a residual, (rows,), and the transpose of its Jacobian, (parameters, rows)."""
        return cls(residual @ residual, jacobian_t @ residual, jacobian_t @ jacobian_t.T)


class Descent(NamedTuple):
    """Where the steps ended. `curvature` is from before the last step; `loss` is without the penalty."""

    theta: Array
    damping: Array
    loss: Array
    curvature: Array
    stalled: Array


def _factor(curvature: Array, diagonal: Array) -> Array:
    # What rounding has left of JᵀJ may be indefinite by about this much.
    slack = 4 * jnp.finfo(curvature.dtype).eps * jnp.diagonal(curvature)
    return cholesky(curvature + jnp.diag(diagonal + slack))


@jax.custom_jvp
def covariance_of(curvature: Array, ridge: Array) -> Array:
    """(JᵀJ + diag(ridge))⁻¹; the inverse of its diagonal alone, where it is too near singular."""
    identity = jnp.eye(len(ridge), dtype=ridge.dtype)
    root = invert_factor(_factor(curvature, ridge))
    return jnp.where(jnp.isfinite(root[-1, -1]), root.T @ root, identity / (jnp.diagonal(curvature) + ridge))


@covariance_of.defjvp
def _covariance_tangent(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    """`core.linalg` has no derivatives under `vmap`. The curvature must be whole here."""
    covariance = covariance_of(*primals)
    return covariance, -covariance @ (tangents[0] + jnp.diag(tangents[1])) @ covariance


def levenberg_marquardt(
    loss: Callable[[Array], Array],
    linearise: Callable[[Array], Linearisation],
    theta: Array,
    *,
    iterations: ArrayLike,
    ridge: ArrayLike = 0.0,
    damping: ArrayLike = 1.0,
    tolerance: ArrayLike = 0.0,
) -> Descent:
    """Lower `loss(θ) + Σ ridge·θ²`.

    An iteration linearises once, and raises the damping until a step gains. A step to a loss that is not
    finite is refused. The descent stalls when no step gains, or gains less than the fraction `tolerance`.

    >>> def residual(theta):
    ...     return jnp.array([10 * (theta[1] - theta[0] ** 2), 1 - theta[0]])
    >>> end = levenberg_marquardt(
    ...     lambda theta: jnp.sum(residual(theta) ** 2),
    ...     lambda theta: Linearisation.of(residual(theta), jax.jacfwd(residual)(theta).T),
    ...     jnp.array([-1.2, 1.0]),
    ...     iterations=50,
    ... )
    >>> end.theta.round(3).tolist()
    [1.0, 1.0]
    """
    dtype, size = theta.dtype, len(theta)
    penalty = jnp.broadcast_to(jnp.asarray(ridge, dtype), size)

    def iterate(carry: tuple[Array, Descent]) -> tuple[Array, Descent]:
        done, before = carry
        here = linearise(before.theta)
        cost = here.loss + penalty @ jnp.square(before.theta)
        slope = (here.gradient + penalty * before.theta)[:, None]

        def attempt(trial: tuple[Array, Array, Descent]) -> tuple[Array, Array, Descent]:
            count, _, point = trial
            factor = _factor(here.curvature, penalty + point.damping)
            step = solve_factored(factor, slope)
            moved = before.theta - step[:, 0]
            new_loss = loss(moved)
            gain = cost - new_loss - penalty @ jnp.square(moved)
            taken = point._replace(theta=moved, damping=point.damping / _RELIEF, loss=new_loss)
            refused = point._replace(damping=point.damping * _RETREAT * (count + 1))
            return count + 1, gain, select(gain > 0, taken, refused)

        _, gain, after = lax.while_loop(
            lambda trial: (trial[0] < _TRIALS) & ~(trial[1] > 0) & going(carry),
            attempt,
            (jnp.int32(0), jnp.zeros((), dtype), before._replace(loss=here.loss, curvature=here.curvature)),
        )
        after = after._replace(
            damping=jnp.clip(after.damping, 1e-12, 1e12), stalled=~(gain > tolerance * cost)
        )
        return done + 1, select(going(carry), after, before)

    def going(carry: tuple[Array, Descent]) -> Array:
        return (carry[0] < iterations) & ~carry[1].stalled

    unknown, flat = jnp.full((), jnp.inf, dtype), jnp.zeros((size, size), dtype)
    start = Descent(theta, jnp.asarray(damping, dtype), unknown, flat, jnp.bool_(False))
    return lax.while_loop(lambda carry: any_run(going(carry)), iterate, (jnp.int32(0), start))[1]
