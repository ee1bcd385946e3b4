"""`dilute` beside gradual magnitude pruning, on two pretrained transformers.

    python -m experiments.benchmarks.optim_pretrained

On MiniLM's validation texts each method tries three Adam rates, and gradual magnitude then also the same
sparsity in each matrix. distilgpt2 takes those settings as they are.
"""

import argparse
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

import jaxsparse as js
from experiments.benchmarks.optim_baselines import gradual_to_sparsity
from experiments.benchmarks.pretrained_models import Model, Params, distilgpt2, minilm

STEPS, BATCH, HELD_OUT = 150, 8, 200
RATES = (1e-4, 3e-4, 1e-3)
SPARSITIES = {"80%": 0.8, "50%": 0.5, "2:4": None}


def _dilute(rate: Array, sparsity: float | None, steps: int, per_leaf: Array) -> Any:
    pattern = None if sparsity else js.optim.NOfM(2, 4)
    return js.optim.dilute(optax.adam(rate), steps=steps, sparsity=sparsity, pattern=pattern)


METHODS = {"dilute": _dilute, "gradual magnitude": gradual_to_sparsity}


class Imitation:
    """A model with its dense outputs. The first texts train, the next validate, and the last test."""

    def __init__(self, model: Model) -> None:
        self.model, self.forward = model, jax.jit(model.forward)
        self.batches = model.tokens[: STEPS * BATCH + 2 * HELD_OUT].reshape(-1, BATCH, model.tokens.shape[1])
        self.dense = [self.forward(model.matrices | model.rest, tokens) for tokens in self.batches]

    def runner(self, method: Callable[..., Any], sparsity: float | None) -> Callable[..., np.ndarray]:
        """From a rate and `per_leaf`, to the validation error and the test error."""
        model = self.model

        @partial(jax.jit, donate_argnums=0)
        def step(carry: Any, rest: Params, tokens: Array, dense: Array, rate: Array, per_leaf: Array) -> Any:
            grads = jax.grad(lambda own: model.error(rest, model.forward(own | rest, tokens), dense).mean())
            updates, state = method(rate, sparsity, STEPS, per_leaf).update(
                grads(carry[0]), carry[1], carry[0]
            )
            return optax.apply_updates(carry[0], updates), state

        def run(rate: float, per_leaf: bool) -> np.ndarray:
            first = method(rate, sparsity, STEPS, per_leaf).init(model.matrices)
            carry = jax.tree.map(jnp.copy, (model.matrices, first))
            for tokens, dense in zip(self.batches[:STEPS], self.dense, strict=False):
                carry = step(carry, model.rest, tokens, dense, rate, per_leaf)
            kept = np.concatenate([np.ravel(leaf) != 0 for leaf in carry[0].values()]).mean()
            if abs(1 - kept - (sparsity or 0.5)) > 1e-4:
                raise RuntimeError(f"{kept:.2%} of the weights are left")
            errors = [
                model.error(model.rest, self.forward(carry[0] | model.rest, tokens), dense)
                for tokens, dense in zip(self.batches[STEPS:], self.dense[STEPS:], strict=True)
            ]
            return np.reshape(errors, (2, HELD_OUT)).mean(1)

        return run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--sparsities", nargs="+", choices=SPARSITIES, default=list(SPARSITIES))
    tuned, untouched = Imitation(minilm()), Imitation(distilgpt2())
    for title in parser.parse_args().sparsities:
        for name, method in METHODS.items():
            run = tuned.runner(method, SPARSITIES[title])
            found = {(rate, False): run(rate, False) for rate in RATES}
            if name != "dilute":
                rate, _ = min(found, key=lambda setting: found[setting][0])
                found[rate, True] = run(rate, True)
            best = min(found, key=lambda setting: found[setting][0])
            print(f"{title} {name}: MiniLM {found[best][1]:.3f}, with (rate, per_leaf) = {best}")
            print("  validation:", {setting: round(float(errors[0]), 3) for setting, errors in found.items()})
            print(f"  distilgpt2 {untouched.runner(method, SPARSITIES[title])(*best)[1]:.3f}", flush=True)


if __name__ == "__main__":
    main()
