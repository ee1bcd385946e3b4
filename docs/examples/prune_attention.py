"""Teach an attention layer to reverse eight digits, with its projections pruned to the 2:4 pattern."""

import jax
import jax.numpy as jnp
import optax

import jaxsparse as js

STEPS, LENGTH, WIDTH, HEADS = 400, 8, 16, 2
shapes = {"embed": (10, WIDTH), "place": (LENGTH, WIDTH), "qkv": (WIDTH, 3 * WIDTH), "out": (WIDTH, 10)}
params = {name: jax.random.normal(jax.random.key(i), shapes[name]) / 4 for i, name in enumerate(shapes)}
optimizer = js.optim.dilute(
    optax.adamw(2e-2),
    steps=STEPS,
    pattern=js.optim.NOfM(2, 4),
    where=lambda path, leaf: path[0].key in ("qkv", "out"),  # the embeddings stay dense
)


def predict(params, digits):
    x = params["embed"][digits] + params["place"]
    heads = (x @ params["qkv"]).reshape(*digits.shape, 3 * HEADS, -1)
    return jax.nn.dot_product_attention(*jnp.split(heads, 3, axis=2)).reshape(x.shape) @ params["out"]


def loss(params, digits):
    return optax.softmax_cross_entropy_with_integer_labels(predict(params, digits), digits[:, ::-1]).mean()


def step(carry, digits):
    params, state = carry
    updates, state = optimizer.update(jax.grad(loss)(params, digits), state, params)
    return (optax.apply_updates(params, updates), state), None


batches = jax.random.randint(jax.random.key(9), (STEPS + 1, 32, LENGTH), 0, 10)
(params, state), _ = jax.lax.scan(step, (params, optimizer.init(params)), batches[1:])

summary = js.optim.summary(state)
accuracy = (jax.jit(predict)(params, batches[0]).argmax(-1) == batches[0][:, ::-1]).mean()
print(f"{summary}\naccuracy on new sequences: {accuracy:.1%}")
