"""The last digits of a network's fit, and its derivatives: where both weights and ridge are stationary."""

from __future__ import annotations

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsparse.core.batching import any_run
from jaxsparse.core.implicit import constant, implicit
from jaxsparse.core.pytree import select
from jaxsparse.models.network import Network
from jaxsparse.solvers.network.levenberg_marquardt import covariance_of
from jaxsparse.solvers.network.objective import Pass, Slots
from jaxsparse.solvers.network.rule import Growth, Penalty, refit
from jaxsparse.solvers.network.table_objective import TableObjective

_ROUNDS, _ITERATIONS, _SETTLED = 100, 10, 1e-4
_SECANT_STEPS, _SOLVED = 60, 1e-10


class _Given(NamedTuple):
    objective: TableObjective
    network: Network
    slots: Slots
    penalty: Penalty


def converged(objective: TableObjective, growth: Growth, slots: Slots, penalty: Penalty) -> Growth:
    """Fit on until little changes, and then solve for the rest, which the loss is too flat to show."""
    objective, growth, penalty = constant((objective, growth, penalty))

    def fit(carry: tuple[Array, Array, Growth]) -> tuple[Array, Array, Growth]:
        count, going, before = carry
        sizes, iterations = (len(slots.active),), going * _ITERATIONS
        after, _ = refit(objective, before, slots, penalty, sizes, iterations=iterations, tolerance=1e-12)
        settled = after.stalled & (jnp.abs(jnp.log(after.ridge / before.ridge)) < _SETTLED).all()
        return count + 1, going & ~settled, select(going, after, before)

    first = jnp.int32(0), jnp.bool_(True), growth
    growth = lax.while_loop(lambda carry: any_run(carry[1]) & (carry[0] < _ROUNDS), fit, first)[2]
    point = _solved(_Given(objective, growth.network, slots, penalty), _point(growth, slots))
    theta, log_ridge = jnp.split(point, [len(slots.active)])
    return growth._replace(network=slots.write(growth.network, theta), ridge=jnp.exp(log_ridge))


def differentiable(objective: TableObjective, growth: Growth, slots: Slots, penalty: Penalty) -> Network:
    """The network, as a function of the objective's rows and the penalty."""
    point = implicit(_step, _point(growth, slots), _Given(objective, growth.network, slots, penalty))
    return slots.write(growth.network, point[: len(slots.active)])


def _point(growth: Growth, slots: Slots) -> Array:
    return jnp.concatenate([slots.read(growth.network), jnp.log(growth.ridge)])


def _step(point: Array, given: _Given) -> Array:
    """The Gauss-Newton step for the weights, and the evidence's for the logarithm of the ridge."""
    objective, network, slots, penalty = given
    theta, log_ridge = jnp.split(point, [len(slots.active)])
    network, loss = slots.write(network, theta), objective.row_loss
    if loss.adapts:
        outputs = jax.vmap(lambda inputs: Pass.of(network, inputs).outputs)(objective.inputs)
        loss = loss.on(jnp.hstack(outputs), jnp.hstack(objective.targets), objective.weight.ravel())

    # `objective.linearise` skips idle blocks in a loop, and so has no reverse mode.
    @jax.checkpoint
    def add(totals: list[Array], block: tuple[Array, Array, Array]) -> tuple[list[Array], None]:
        inputs, targets, weight = block
        forward = Pass.of(network, inputs)

        def curvature(k: Array) -> Array:
            jacobian = forward.jacobian(slots, loss.hessian_root(forward.outputs, targets, k)[0])
            return (weight * jacobian) @ jacobian.T

        terms = (
            2 * weight @ loss.value(forward.outputs, targets).sum(0),
            forward.jacobian(slots, loss.slopes(forward.outputs, targets)[0]) @ weight,
            jax.vmap(curvature)(jnp.arange(len(targets))).sum(0),
        )
        return list(map(jnp.add, totals, terms)), None

    zeros = [jnp.zeros((len(theta),) * axes, theta.dtype) for axes in range(3)]
    deviance, gradient, curvature = lax.scan(
        add, zeros, (objective.inputs, objective.targets, objective.weight)
    )[0]
    ridge = penalty.of_slots(jnp.exp(log_ridge))
    covariance = covariance_of(curvature * (slots.active & slots.active[:, None]), ridge)
    wanted = penalty.by_evidence(objective, constant(jnp.exp(log_ridge)), ridge, theta, deviance, covariance)
    slope = gradient * slots.active + ridge * theta
    return jnp.concatenate([-constant(covariance) @ slope, jnp.log(wanted) - log_ridge])


def _solved(given: _Given, start: Array) -> Array:
    """Where `_step` is 0, by Broyden's method; or `start`, if that is not found."""

    def advance(carry: tuple[Array, ...]) -> tuple[Array, ...]:
        count, point, step, inverse = carry
        move = inverse @ step
        found = _step(point + move, given)
        pulled = inverse @ (step - found)
        update = jnp.outer(move - pulled, move @ inverse) / (move @ pulled)
        moved = count + 1, point + move, found, inverse + jnp.where(count > 0, update, 0)
        return select(going(carry), moved, carry)

    def is_solved(step: Array) -> Array:
        return jnp.abs(step).max() < _SOLVED

    def going(carry: tuple[Array, ...]) -> Array:
        return (carry[0] == 0) | ((carry[0] < _SECANT_STEPS) & ~is_solved(carry[2]))

    first: tuple[Array, ...] = jnp.int32(0), start, 0 * start, jnp.eye(len(start), dtype=start.dtype)
    _, point, step, _ = lax.while_loop(lambda carry: any_run(going(carry)), advance, first)
    return jnp.where(is_solved(step), point, start)
