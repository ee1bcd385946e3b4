"""Prune 80% of a Flax NNX convolutional network while it learns scikit-learn's digits.

It needs `pip install flax "jax==0.10.1"`: `flax.nnx` 0.12.12 does not import on jax 0.12.2.
"""

import numpy as np
import optax
from flax import nnx
from sklearn.datasets import load_digits

import jaxsparse as js

STEPS = 500
X, y = load_digits(return_X_y=True)
X = X.reshape(-1, 8, 8, 1) / 16


class CNN(nnx.Module):
    def __init__(self, rngs):
        self.conv = nnx.Conv(1, 12, (3, 3), strides=2, rngs=rngs)
        self.out = nnx.Linear(4 * 4 * 12, 10, rngs=rngs)

    def __call__(self, images):
        return self.out(nnx.relu(self.conv(images)).reshape(len(images), -1))


model = CNN(nnx.Rngs(0))
optimizer = nnx.Optimizer(model, js.optim.dilute(optax.adam(2e-2), sparsity=0.8, steps=STEPS), wrt=nnx.Param)


@nnx.jit
def step(model, optimizer, images, labels):
    def loss(model):
        return optax.softmax_cross_entropy_with_integer_labels(model(images), labels).mean()

    optimizer.update(model, nnx.grad(loss)(model))


for rows in np.random.default_rng(0).integers(1400, size=(STEPS, 64)):
    step(model, optimizer, X[rows], y[rows])

summary = js.optim.summary(optimizer.opt_state)
accuracy = (model(X[1400:]).argmax(1) == y[1400:]).mean()
print(f"{summary}\naccuracy on held-out rows: {accuracy:.1%}")
