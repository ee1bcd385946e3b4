import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import least_squares

from jaxsparse.core.losses import Logistic, Squared
from jaxsparse.models.architecture import Architecture
from jaxsparse.solvers.network.initial import initial_network
from jaxsparse.solvers.network.levenberg_marquardt import Linearisation, covariance_of, levenberg_marquardt
from jaxsparse.solvers.network.objective import Slots
from jaxsparse.solvers.network.table_objective import TableObjective

pytestmark = pytest.mark.usefixtures("x64")


def minimise(residual, start, **settings):
    return levenberg_marquardt(
        lambda theta: jnp.sum(residual(theta) ** 2),
        lambda theta: Linearisation.of(residual(theta), jax.jacfwd(residual)(theta).T),
        jnp.array(start),
        iterations=60,
        **settings,
    )


def test_finds_scipys_optimum_with_a_ridge():
    t = np.linspace(0, 3, 40)
    y = 2 * np.exp(-1.3 * t) + np.random.default_rng(0).normal(0, 0.05, 40)
    # With no tolerance, rounding alone can pass for a gain, and the descent need never stall.
    end = minimise(lambda p: p[0] * jnp.exp(p[1] * t) - y, [1.0, 0.0], ridge=0.04, tolerance=1e-13)
    peer = least_squares(
        lambda p: np.r_[p[0] * np.exp(p[1] * t) - y, 0.2 * p], [1, 0], ftol=1e-14, xtol=1e-14
    )
    np.testing.assert_allclose(end.theta, peer.x, rtol=1e-6)
    assert end.stalled


def test_refuses_a_step_to_nan():
    end = minimise(lambda p: jnp.log(p) + 3, [5.0], damping=1e-9)
    np.testing.assert_allclose(end.theta, np.exp(-3))


def test_covariance_is_the_inverse():
    J, ridge = np.random.default_rng(0).normal(size=(4, 6)), np.linspace(0.1, 1, 6)
    np.testing.assert_allclose(
        jax.jit(covariance_of)(J.T @ J, ridge), np.linalg.inv(J.T @ J + np.diag(ridge))
    )


@pytest.mark.parametrize(
    ("outputs", "logistic", "inputs"),
    [(2, False, 4), (1, True, 200), (3, True, 4)],
    ids=["two", "wide", "softmax"],
)
def test_blocked_derivatives_are_those_of_the_whole_table(outputs, logistic, inputs):
    rng = np.random.default_rng(0)
    X, weight = rng.normal(size=(300, inputs)), rng.integers(0, 3, 300).astype(float)
    labels = rng.integers(0, max(outputs, 2), 300)
    y = np.eye(max(outputs, 2))[labels, -outputs:] if logistic else rng.normal(size=(300, outputs))

    def row_loss(scores, target):
        if not logistic:
            return jnp.sum((scores - target) ** 2)
        if outputs == 1:
            return 2 * jnp.log1p(jnp.exp((1 - 2 * target) * scores))[0]
        return 2 * (jax.nn.logsumexp(scores) - scores @ (target > 0))

    @jax.jit
    def both(X, y, weight):
        network = initial_network(jax.random.key(0), Architecture(inputs, (8, 5), outputs), 60, X.dtype)
        slots = Slots.of(network, 128)
        found = TableObjective.of(
            X, y, weight, Logistic(max(outputs, 2)) if logistic else Squared(), 128
        ).linearise(network, slots)

        def scores(theta):
            return dataclasses.replace(slots.write(network, theta), mask=network.mask)(X)

        theta = slots.read(network)
        loss, slope = jax.value_and_grad(lambda t: weight @ jax.vmap(row_loss)(scores(t), y))(theta)
        J, H = jax.jacfwd(scores)(theta), jax.vmap(jax.hessian(row_loss))(scores(theta), y)
        return found, (loss, slope / 2, jnp.einsum("n,nop,noq,nqr->pr", weight, J, H, J) / 2), slots.active

    found, (loss, slope, curvature), active = jax.device_get(both(X, y, weight))
    used = np.ix_(active, active)
    assert 64 < active.sum() < 128
    np.testing.assert_allclose(found.loss, loss)
    np.testing.assert_allclose(found.gradient[active], slope[active], atol=1e-10)
    np.testing.assert_allclose(np.tril(found.curvature[used]), np.tril(curvature[used]), atol=1e-10)
