"""`AnnealedDilution` with a user's loss, beside skscope's solvers, on planted problems.

    python -m experiments.benchmarks.objectives [--first-seed 100]

Each gets the true count. skscope gets its objective and gradient compiled once, so it too is timed warm.
"""

import argparse
import itertools
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
import skscope

import jaxsparse as js

SHAPES = ((500, 100, 5), (1000, 1000, 10), (5000, 200, 10))  # rows, inputs, true inputs
SEEDS, TEST_ROWS, WARMING = 5, 5000, 13
LOSSES = {
    "Huber": lambda scores, y: optax.huber_loss(scores, y),
    "quantile": lambda scores, y: jnp.maximum(0.8 * (y - scores), 0.2 * (scores - y)),
    "Poisson": lambda scores, y: jnp.exp(scores) - y * scores,
}
Fit = Callable[[np.ndarray, np.ndarray], np.ndarray]


def planted(name: str, rows: int, inputs: int, count: int, seed: int) -> tuple[np.ndarray, ...]:
    """Inputs whose neighbours correlate at 0.7, targets, and the true weights. Noise is Student's t₂."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows + TEST_ROWS, inputs))
    for column in range(1, inputs):
        X[:, column] = 0.7 * X[:, column - 1] + 0.51**0.5 * X[:, column]
    true = np.zeros(inputs)
    true[rng.choice(inputs, count, replace=False)] = rng.choice([-1, 1], count) * rng.uniform(0.3, 1, count)
    if name == "Poisson":
        true /= count**0.5
        return X, rng.poisson(np.exp(1 + X @ true)).astype(float), true
    return X, 1 + X @ true + rng.standard_t(2, len(X)), true


def ours(loss: Any, inputs: int, count: int) -> Fit:
    def fit(X: np.ndarray, y: np.ndarray) -> np.ndarray:
        model = js.fit(js.AnnealedDilution(count, loss), (X, y)).model
        return np.append(model.intercept, model.coef)

    return fit


def peer(kind: Any) -> Callable[[Any, int, int], Fit]:
    def make(loss: Any, inputs: int, count: int) -> Fit:
        def mean_loss(weights: Any, data: Any) -> Any:
            return loss(weights[0] + data[0] @ weights[1:], data[1]).mean()

        value, gradient = jax.jit(mean_loss), jax.jit(jax.grad(mean_loss))

        def fit(X: np.ndarray, y: np.ndarray) -> np.ndarray:
            solver = kind(inputs + 1, count + 1, len(X), preselect=[0])
            data = jax.device_put((X, y))
            # skscope takes plain functions only.
            return np.asarray(solver.solve(lambda w: value(w, data), gradient=lambda w: gradient(w, data)))

        return fit

    return make


SOLVERS = {"jaxsparse": ours} | {
    kind.__name__: peer(kind) for kind in (skscope.ScopeSolver, skscope.GraspSolver, skscope.HTPSolver)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--first-seed", type=int, default=100)
    first = parser.parse_args().first_seed
    print("test loss less the true model's; true inputs found; median ms")
    for (name, loss), (rows, inputs, count) in itertools.product(LOSSES.items(), SHAPES):
        problems = [planted(name, rows, inputs, count, seed) for seed in range(first, first + SEEDS)]
        print(f"{name}, {rows} × {inputs}")
        for title, make in SOLVERS.items():
            fit, found = make(loss, inputs, count), []
            for _ in range(WARMING if make is ours else 1):
                fit(problems[0][0][:rows], problems[0][1][:rows])
            for X, y, true in problems:
                start, weights = time.perf_counter(), fit(X[:rows], y[:rows])
                seconds, scores = time.perf_counter() - start, weights[0] + X[rows:] @ weights[1:]
                excess = np.mean(loss(scores, y[rows:]) - loss(_best_scores(name, X[rows:] @ true), y[rows:]))
                found.append((excess, np.count_nonzero(weights[1:] * true) / count, seconds))
            excess, share, seconds = np.transpose(found)
            print(
                f"  {title:14}{excess.mean():8.4f}{share.mean():6.0%}{1e3 * np.median(seconds):8.1f}",
                flush=True,
            )


def _best_scores(name: str, signal: np.ndarray) -> np.ndarray:
    """Those of the true model. The 80th percentile of Student's t₂ is 0.6 / √0.32."""
    return 1 + signal + (name == "quantile") * 0.6 / 0.32**0.5


if __name__ == "__main__":
    main()
