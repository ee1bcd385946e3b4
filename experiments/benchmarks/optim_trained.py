"""Short runs from trained weights, and whole units, on scikit-learn's digits.

python -m experiments.benchmarks.optim_trained [--validation]
"""

import argparse
import itertools
import timeit
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from sklearn.datasets import load_digits

import jaxsparse as js

Params = dict[str, Array]
Forward = Callable[[Params, Array], Array]
SEEDS, BATCH, HELD_OUT = 10, 64, 400
# Which units are best depends on the rows, by more than the methods differ.
SPLITS = 8
ADAM = optax.adam(1e-3)
HIDDEN = js.optim.TiedUnits({"w0": 1, "b0": 0, "w1": 0}, {"w1": 1, "b1": 0, "w2": 0})
NORMALISED = js.optim.TiedUnits({"w0": 1, "b0": 0, "scale": 0, "w1": 0})


def mlp(params: Params, x: Array) -> Array:
    for layer in range(2):
        x = jax.nn.relu(x @ params[f"w{layer}"] + params[f"b{layer}"])
    return x @ params["w2"] + params["b2"]


def with_batch_norm(params: Params, x: Array) -> Array:
    x = jax.nn.standardize(x @ params["w0"], axis=0) * params["scale"] + params["b0"]
    return jax.nn.relu(x) @ params["w1"] + params["b1"]


class Digits:
    """A network for each seed, trained densely. Errors are on the test rows, or on validation rows."""

    def __init__(
        self, forward: Forward, widths: tuple[int, ...], validation: bool, seeds: int = SEEDS, split: int = 0
    ) -> None:
        X, y = load_digits(return_X_y=True)
        rows = np.random.default_rng(split).permutation(len(X))[HELD_OUT * validation :]
        self.X, self.y, self.forward = jnp.asarray(X[rows] / 16), jnp.asarray(y[rows]), forward

        def trained(key: Array) -> Params:
            params = {"scale": jnp.ones(widths[1])} if forward is with_batch_norm else {}
            for i, shape in enumerate(itertools.pairwise(widths)):
                params[f"w{i}"] = jax.random.normal(jax.random.fold_in(key, i), shape) / shape[0] ** 0.5
                params[f"b{i}"] = jnp.zeros(shape[1])
            return self.train(ADAM, params, 2000, key)[0]

        self.networks = jax.lax.map(trained, jax.random.split(jax.random.key(split), seeds))

    def train(self, optimizer: Any, params: Params, steps: Any, key: Array) -> tuple[Params, Any]:
        def loss(params: Params, rows: Array) -> Array:
            logits = self.forward(params, self.X[rows])
            return optax.softmax_cross_entropy_with_integer_labels(logits, self.y[rows]).mean()

        def step(i: Array, carry: Any) -> Any:
            rows = jax.random.randint(jax.random.fold_in(key, i), (BATCH,), HELD_OUT, len(self.X))
            updates, state = optimizer.update(jax.grad(loss)(carry[0], rows), carry[1], carry[0])
            return optax.apply_updates(carry[0], updates), state

        return jax.lax.fori_loop(0, steps, step, (params, optimizer.init(params)))

    def errors(self, make: Callable[[Params, Array], Any], lengths: tuple[int, ...]) -> Array:
        """(lengths, seeds), in percent. `make(params, steps)` gives the optimiser."""

        def error(params: Params, steps: Array, key: Array) -> Array:
            params, _ = self.train(make(params, steps), params, steps, key)
            return 100 * (self.forward(params, self.X[:HELD_OUT]).argmax(1) != self.y[:HELD_OUT]).mean()

        each = jax.jit(lambda steps, *stacks: jax.lax.map(lambda one: error(one[0], steps, one[1]), stacks))
        keys = jax.random.split(jax.random.key(1), SEEDS)
        return jnp.stack([each(steps, self.networks, keys) for steps in lengths])

    def report(self, title: str, make: Callable[[Params, Array], Any], lengths: tuple[int, ...]) -> None:
        errors = self.errors(make, lengths)
        print(f"{title:34}" + "".join(f"{e.mean():8.1f} ± {e.std(ddof=1):3.1f}" for e in errors), flush=True)


def under_mask(masks: Params, adam: Any = ADAM) -> optax.GradientTransformation:
    """Adam, with these weights cut at once."""

    def update(grads: Params, state: Any, params: Params) -> Any:
        moves, state = adam.update(grads, state)
        return moves | {
            name: jnp.where(mask, moves[name], -params[name]) for name, mask in masks.items()
        }, state

    return optax.GradientTransformation(adam.init, update)


def cut_by_magnitude(params: Params, sparsity: float | None) -> optax.GradientTransformation:
    """Over all matrices together; 2:4 if there is no sparsity."""
    sizes = {name: jnp.abs(leaf) for name, leaf in params.items() if leaf.ndim == 2}
    if sparsity is None:
        return under_mask({name: js.optim.NOfM(2, 4).best(size) for name, size in sizes.items()})
    cut = jnp.quantile(jnp.concatenate([size.ravel() for size in sizes.values()]), sparsity)
    return under_mask({name: size > cut for name, size in sizes.items()})


def short_runs(digits: Digits) -> None:
    lengths = (1, 10, 50, 300)
    print(f"error in percent after {lengths} steps")
    digits.report("dense", lambda params, steps: ADAM, lengths)
    for title, sparsity in (("50%", 0.5), ("2:4", None), ("90%", 0.9)):
        options = {"sparsity": sparsity} if sparsity else {"pattern": js.optim.NOfM(2, 4)}
        digits.report(
            f"{title}, magnitude", lambda params, _, s=sparsity: cut_by_magnitude(params, s), lengths
        )
        digits.report(
            f"{title}, dilute", lambda _, n, o=options: js.optim.dilute(ADAM, steps=n, **o), lengths
        )


def six_units(splits: list[Digits], rate: float) -> None:
    adam = optax.adam(rate)

    def cut_by_scale(params: Params, steps: Array) -> Any:
        return under_mask({"w0": jnp.abs(params["scale"]) >= jnp.sort(jnp.abs(params["scale"]))[-6]}, adam)

    alone = {"budget": 6 * 64, "pattern": js.optim.Units(), "where": lambda path, _: path[0].key == "w0"}
    methods = {
        "by scale": cut_by_scale,
        "dilute, Units": lambda _, steps: js.optim.dilute(adam, steps=steps, **alone),
        "dilute, TiedUnits": lambda _, steps: js.optim.dilute(adam, 6, steps, pattern=NORMALISED),
        "develop, Units": lambda _, steps: js.optim.develop(adam, steps=steps, **alone),
    }
    print(f"6 of 32 units before a batch norm: error in percent after 1,000 steps at {rate}; less by scale")
    errors = np.array([[one.errors(make, (1000,)).mean() for one in splits] for make in methods.values()])
    for title, own, excess in zip(methods, errors, errors - errors[0], strict=True):
        print(
            f"{title:34}{own.mean():8.2f}{excess.mean():8.2f} ± {excess.std(ddof=1) / SPLITS**0.5:.2f}",
            flush=True,
        )


def savings(digits: Digits) -> None:
    """Microseconds for 512 rows, and bytes."""
    dense, key = jax.tree.map(lambda leaf: leaf[0], digits.networks), jax.random.key(1)

    def pruned(**options: Any) -> tuple[Params, Any]:
        return digits.train(js.optim.dilute(ADAM, steps=1000, **options), dense, 1000, key)

    forms = {
        "dense": dense,
        "75% of units, shrink": js.optim.shrink(*pruned(sparsity=0.75, pattern=HIDDEN), HIDDEN),
        "90%, to_bcoo": js.optim.to_bcoo(*pruned(sparsity=0.9)),
        "2:4, to_bcoo": js.optim.to_bcoo(*pruned(pattern=js.optim.NOfM(2, 4))),
    }
    forward, rows = jax.jit(mlp), digits.X[:512]
    for title, params in forms.items():
        seconds = min(
            timeit.repeat(lambda p=params: forward(p, rows).block_until_ready(), number=50, repeat=20)
        )
        size = sum(leaf.nbytes for leaf in jax.tree.leaves(params))
        wrong = 100 * (forward(params, rows).argmax(1) != digits.y[:512])[:HELD_OUT].mean()
        print(f"{title:34}{seconds / 50 * 1e6:8.0f} µs{size:10,} bytes{wrong:6.1f}% wrong")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--validation", action="store_true", help="leave the test rows out")
    validation = parser.parse_args().validation
    digits = Digits(mlp, (64, 128, 128, 10), validation)
    short_runs(digits)
    normalised = [Digits(with_batch_norm, (64, 32, 10), validation, split=split) for split in range(SPLITS)]
    for rate in (1e-3, 1e-2):
        six_units(normalised, rate)
    savings(digits)


if __name__ == "__main__":
    main()
