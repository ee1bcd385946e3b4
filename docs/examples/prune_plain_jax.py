"""Train a 64-32-10 network on scikit-learn's digits, and end with exactly 300 of its 2,368 weights."""

import jax
import jax.numpy as jnp
import optax
from sklearn.datasets import load_digits

import jaxsparse as js

STEPS = 1500
X, y = map(jnp.asarray, load_digits(return_X_y=True))
X = X / 16
first, second, batches = jax.random.split(jax.random.key(0), 3)
params = {
    "hidden": {"w": jax.random.normal(first, (64, 32)) / 8, "b": jnp.zeros(32)},
    "out": {"w": jax.random.normal(second, (32, 10)) / 6, "b": jnp.zeros(10)},
}
optimizer = js.optim.dilute(optax.adam(1e-2), budget=300, steps=STEPS)  # the one line that differs


def predict(params, x):
    hidden = jax.nn.relu(x @ params["hidden"]["w"] + params["hidden"]["b"])
    return hidden @ params["out"]["w"] + params["out"]["b"]


def loss(params, rows):
    return optax.softmax_cross_entropy_with_integer_labels(predict(params, X[rows]), y[rows]).mean()


def step(carry, rows):
    params, state = carry
    updates, state = optimizer.update(jax.grad(loss)(params, rows), state, params)
    return (optax.apply_updates(params, updates), state), None


rows = jax.random.randint(batches, (STEPS, 64), 0, 1400)
(params, state), _ = jax.lax.scan(step, (params, optimizer.init(params)), rows)

summary = js.optim.summary(state)
accuracy = (predict(js.optim.to_bcoo(params, state), X[1400:]).argmax(1) == y[1400:]).mean()
print(f"{summary}\naccuracy on held-out rows, with sparse matrices: {accuracy:.1%}")
