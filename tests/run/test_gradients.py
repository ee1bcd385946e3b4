"""`jax.grad` through `js.fit`, beside finite differences."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxsparse as js

pytestmark = pytest.mark.usefixtures("x64")
RNG = np.random.default_rng(0)
X, NEW = RNG.normal(size=(80, 5)) + 1, RNG.normal(size=(20, 5))
X[:, 4] = 2
TARGET = np.tanh(X[:, 0] - X[:, 1]) + 0.5 * X[:, 3] + 0.2 * RNG.normal(size=80)
WEIGHT, THIRDS = RNG.uniform(0.5, 2, 80), np.digitize(TARGET + 0.5 * RNG.normal(size=80), [0.1, 0.9])
LINEAR = {
    "squared": (TARGET, {"loss": "squared"}),
    "two outputs": (np.c_[TARGET, X[:, 2] * TARGET], {"loss": "squared"}),
    "calibrated margin": (THIRDS > 0, {"calibrate": True}),
    "softmax": (THIRDS, {"loss": "logistic", "classes": 3}),
    "callable": (TARGET, {"loss": lambda scores, y: jnp.log(jnp.cosh(3 * (scores - y)))}),
}


def assert_gradients_agree(make, y, ridge, is_label=False):
    """Along a random direction in each argument in turn, under `jit` and `vmap`."""

    def score(X, y, weight, ridge):
        return jnp.sin(js.fit(make(ridge), (X, y, weight)).model(NEW)).sum()

    point, rng = [X, y.astype(float), WEIGHT, ridge], np.random.default_rng(1)
    both = jax.jit(jax.vmap(jax.value_and_grad(score, range(3 + (ridge is not None)))))
    for place in [0, *[1] * (not is_label), 2, *[3] * (ridge is not None)]:
        direction = rng.normal(size=np.shape(point[place])) * (X.std(0) > 0 if place == 0 else 1)
        stack = [None if part is None else np.stack([part] * 3) for part in point]
        stack[place] += np.multiply.outer([0, 1e-6, -1e-6], direction)
        (_, above, below), grads = both(*stack)
        assert all(np.isfinite(grad).all() for grad in grads)
        np.testing.assert_allclose(np.vdot(grads[place][0], direction), (above - below) / 2e-6, rtol=1e-4)


@pytest.mark.parametrize(("name", "ridge"), [*((name, 2.0) for name in LINEAR), ("calibrated margin", None)])
def test_linear_models(name, ridge):
    y, options = LINEAR[name]
    assert_gradients_agree(
        lambda ridge: js.AnnealedDilution(3, ridge=ridge, **options), y, ridge, y.dtype != float
    )


@pytest.mark.parametrize("ridge", [0.3, None])
def test_development(ridge):
    assert_gradients_agree(lambda ridge: js.Development(8, ridge=ridge), TARGET, ridge)


def test_least_squares_has_the_hat_matrix_as_its_derivative_without_jit():
    solver = js.AnnealedDilution(3, "squared")
    design = np.c_[np.ones(80), X[:, js.fit(solver, (X, TARGET)).model.mask]]
    found = jax.grad(lambda y: js.fit(solver, (X, y)).model(X[0]))(TARGET)
    np.testing.assert_allclose(found, (design @ np.linalg.pinv(design))[0], atol=1e-7)


@pytest.mark.parametrize("kind", ["linear", "network"])
def test_a_fitted_model_is_trained_on_under_its_mask(kind):
    if kind == "linear":
        model = js.SparseLinearRegressor(2).fit(X, TARGET).model_
    else:
        model = js.Network.from_layers([(np.eye(5, 2), None), (np.ones((2, 1)), None)], "tanh")

    def loss(model):
        return jnp.mean((model(X).ravel() + TARGET) ** 2)

    optimizer, grads = optax.adamw(0.01), jax.grad(loss)(model)
    moved = optax.apply_updates(model, optimizer.update(grads, optimizer.init(model), model)[0])
    assert loss(moved) < loss(model)
    assert moved.mask.dtype == bool
    assert moved.connections == model.connections
    np.testing.assert_array_equal(moved.weights != 0, model.mask)
