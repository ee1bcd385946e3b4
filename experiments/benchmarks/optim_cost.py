"""The time of a training step with `js.optim`, beside plain Adam's.

python -m experiments.benchmarks.optim_cost
"""

import itertools
import statistics
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array

import jaxsparse as js

# Layer widths for about 50 thousand, 1 million and 10 million weights.
NETWORKS = {"50k": (784, 64, 10), "1M": (784, 700, 640, 10), "10M": (1001, 2500, 2990, 10)}
BATCH, SPARSITY, ROUNDS = 256, 0.9, 7


def _loss(layers: list[tuple[Array, Array]], x: Array, labels: Array) -> Array:
    for weights, bias in layers[:-1]:
        x = jax.nn.relu(x @ weights + bias)
    return optax.softmax_cross_entropy_with_integer_labels(x @ layers[-1][0] + layers[-1][1], labels).mean()


def _trainer(optimizer: Any, widths: tuple[int, ...], donate: bool) -> tuple[Callable[[int], None], float]:
    """A function that takes more steps, one jitted call each, and the seconds that compiling took."""
    key = jax.random.key(0)
    layers = [(jax.random.normal(key, (a, b)) / a**0.5, jnp.zeros(b)) for a, b in itertools.pairwise(widths)]
    # Several batches, with labels that cannot be learnt at once, keep the gradients from vanishing.
    keys = jax.random.split(key, 32)
    batches = [
        (jax.random.normal(k, (BATCH, widths[0])), jax.random.randint(k, (BATCH,), 0, 10)) for k in keys
    ]
    feed = itertools.cycle(batches)

    def step(carry: Any, batch: tuple[Array, Array]) -> Any:
        params, state = carry
        updates, state = optimizer.update(jax.grad(_loss)(params, *batch), state, params)
        return optax.apply_updates(params, updates), state

    carry = layers, optimizer.init(layers)
    start = time.perf_counter()
    compiled = jax.jit(step, donate_argnums=(0,) if donate else ()).lower(carry, batches[0]).compile()

    def train(steps: int) -> None:
        nonlocal carry
        for batch in itertools.islice(feed, steps):
            carry = compiled(carry, batch)
        jax.block_until_ready(carry)

    return train, time.perf_counter() - start


def step_times(
    widths: tuple[int, ...], donate: bool = True, clock: Callable[[], float] = time.perf_counter
) -> dict[str, dict[str, float]]:
    """For each optimiser: seconds to `compile`, and for a step while the mask is `moving` and once `fixed`.

    Steps are timed all through a short run, in turns with Adam's, and the median turn is given.
    """
    turn = max(2, min(100, 5_000_000 // sum(a * b for a, b in itertools.pairwise(widths))))
    # The mask moves for 80% of `steps`: a turn to warm up, the timed ones, and one in which it is fixed.
    steps = int((ROUNDS + 1.5) * turn / 0.8)
    adam = optax.adam(1e-3)
    optimizers = {
        "adam": adam,
        "dilute": js.optim.dilute(adam, sparsity=SPARSITY, steps=steps),
        "develop": js.optim.develop(adam, sparsity=SPARSITY, steps=steps, cycles=1),
    }
    trainers = {name: _trainer(optimizer, widths, donate) for name, optimizer in optimizers.items()}
    found = {name: {"compile": seconds} for name, (_, seconds) in trainers.items()}
    for phase in ("moving", "fixed"):
        turns: dict[str, list[float]] = {name: [] for name in trainers}
        for _, (name, (train, _)) in itertools.product(range(ROUNDS + 1), trainers.items()):
            start = clock()
            train(turn)
            turns[name].append((clock() - start) / turn)
        for name, times in turns.items():
            found[name][phase] = statistics.median(times[1:])
    return found


def main() -> None:
    print(f"{'weights':8}{'donated':8}{'optimiser':10}{'compile s':>10}{'moving ms':>19}{'fixed ms':>19}")
    for (size, widths), donate in itertools.product(NETWORKS.items(), (True, False)):
        times = step_times(widths, donate)
        for name, own in times.items():
            cells = [f"{own[p] * 1e3:11.3f} ({own[p] / times['adam'][p]:.2f}x)" for p in ("moving", "fixed")]
            print(f"{size:8}{donate!s:8}{name:10}{own['compile']:10.2f}{''.join(cells)}")


if __name__ == "__main__":
    main()
