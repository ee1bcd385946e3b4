"""Develop an Equinox network that is sparse from its first update, and ends with 400 weights.

It needs `pip install equinox`.
"""

import equinox as eqx
import jax
import numpy as np
import optax
from sklearn.datasets import load_digits

import jaxsparse as js

STEPS = 1500
X, y = load_digits(return_X_y=True)
X = X / 16
model = eqx.nn.MLP(64, 10, width_size=32, depth=1, key=jax.random.key(0))
optimizer = js.optim.develop(optax.adam(1e-2), budget=400, steps=STEPS)
state = optimizer.init(eqx.filter(model, eqx.is_array))


@eqx.filter_jit
def step(model, state, x, labels):
    def loss(model):
        return optax.softmax_cross_entropy_with_integer_labels(jax.vmap(model)(x), labels).mean()

    updates, state = optimizer.update(eqx.filter_grad(loss)(model), state, model)
    return eqx.apply_updates(model, updates), state


for rows in np.random.default_rng(0).integers(1400, size=(STEPS, 64)):
    model, state = step(model, state, X[rows], y[rows])

summary = js.optim.summary(state)
accuracy = (jax.vmap(model)(X[1400:]).argmax(1) == y[1400:]).mean()
print(f"{summary}\naccuracy on held-out rows: {accuracy:.1%}")
