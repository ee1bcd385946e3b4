"""Test error of `dilute` and `develop` beside four pruning methods, at equal budgets and at half.

    python -m experiments.benchmarks.optim --data FOLDER [--tasks mnist cnn] [--out results.jsonl]

Each method tries 3 Adam rates on validation rows, and at the best, two more values of its own main setting.
The best of those is trained on all but the test rows, with 5 new seeds.
"""

import argparse
import itertools
import json
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

import jaxsparse as js
from experiments.benchmarks import optim_baselines as baselines
from experiments.benchmarks.optim_tasks import TASKS, Task

RATES, USUAL_RATE = (1e-3, 3e-3, 1e-2), 3e-3
TUNING_SEED, FINAL_SEEDS = 0, (10, 11, 12, 13, 14)


class Method(NamedTuple):
    """`make(rate, budget, steps, knob, key)` gives the optimiser. The middle knob of ours is the default."""

    make: Callable[[Array, Array, int, Array, Array], Any]
    knobs: tuple[float, float, float]
    ours: bool = False


def _dilute(rate: Array, budget: Array, steps: int, knob: Array, key: Array) -> Any:
    return js.optim.dilute(optax.adam(rate), budget, steps, boldness=knob)


def _develop(rate: Array, budget: Array, steps: int, knob: Array, key: Array) -> Any:
    return js.optim.develop(optax.adam(rate), budget, steps, cycles=knob, key=key)


METHODS = {
    "one-shot magnitude": Method(baselines.one_shot, (0.1, 0.3, 0.6)),
    "gradual magnitude": Method(baselines.gradual, (0.1, 0.5, 1)),
    "SET": Method(baselines.sparse_evolution, (0.1, 0.3, 0.5)),
    "RigL": Method(baselines.rigl, (0.1, 0.3, 0.5)),
    "develop": Method(_develop, (20, 40, 80), ours=True),
    "dilute": Method(_dilute, (0.5, 1, 2), ours=True),
}


def train(task: Task, method: Method, final: Array, setting: Array) -> tuple[Array, Array]:
    """The held-out error and the non-zero weights of one run with (budget, rate, knob, seed)."""
    budget, rate, knob, seed = setting
    init_key, batch_key, mask_key = jax.random.split(jax.random.key(seed.astype(int)), 3)
    optimizer = method.make(rate, budget, task.steps, knob, mask_key)
    batches, held_out = task.split(batch_key, seed.astype(int), final)

    def step(carry: Any, rows: Array) -> Any:
        params, state = carry
        updates, state = optimizer.update(jax.grad(task.loss)(params, rows), state, params)
        return (optax.apply_updates(params, updates), state), None

    params = task.init(init_key)
    (params, _), _ = jax.lax.scan(step, (params, optimizer.init(params)), batches)
    return task.error(params, held_out), sum(jnp.count_nonzero(params[name]) for name in task.shapes)


Runner = Callable[[bool, list[tuple[float, ...]]], np.ndarray]


def compile_runs(task: Task, method: Method) -> Runner:
    """One compilation, which serves the tuning and the final runs. A CPU takes one run at a time."""
    lanes = 1 if jax.default_backend() == "cpu" else 32
    one = partial(train, task, method)
    shape = (4,) if lanes == 1 else (lanes, 4)
    compiled = (
        jax.jit(one if lanes == 1 else jax.vmap(one, (None, 0))).lower(False, np.zeros(shape, "f")).compile()
    )
    known: dict[tuple[bool, tuple[float, ...]], float] = {}

    def run(final: bool, settings: list[tuple[float, ...]]) -> np.ndarray:
        new = [setting for setting in dict.fromkeys(settings) if (final, setting) not in known]
        for start in range(0, len(new), lanes):
            chunk = new[start : start + lanes]
            errors, counts = map(
                np.ravel, jax.device_get(compiled(final, np.resize(np.array(chunk, "f"), shape)))
            )
            for setting, error, count in zip(chunk, errors, counts, strict=False):
                if count > setting[0] and np.isfinite(error):
                    raise RuntimeError(f"{count} weights are left with the setting {setting}")
                known[final, setting] = error if np.isfinite(error) else np.inf
        return np.array([known[final, setting] for setting in settings])

    return run


def measure(task: Task, name: str, run: Runner) -> Iterator[dict[str, Any]]:
    """A record for each budget, tuned; for ours also untuned, and for `dilute` at half the budget."""
    low, middle, high = METHODS[name].knobs

    def best(budgets: list[int], choices: list[list[tuple[float, float]]]) -> list[tuple[float, float]]:
        settings = [
            (b, *choice, TUNING_SEED) for b, own in zip(budgets, choices, strict=True) for choice in own
        ]
        errors = run(False, settings).reshape(len(budgets), -1)
        return [own[i] for own, i in zip(choices, errors.argmin(1), strict=True)]

    def records(
        label: str, budgets: list[int], chosen: list[tuple[float, float]]
    ) -> Iterator[dict[str, Any]]:
        settings = [
            (b, *choice, seed) for b, choice in zip(budgets, chosen, strict=True) for seed in FINAL_SEEDS
        ]
        for budget, choice, errors in zip(
            budgets, chosen, run(True, settings).reshape(len(budgets), -1), strict=True
        ):
            yield {"method": label, "budget": budget, "setting": choice, "test": errors.tolist()}

    budgets = list(task.budgets)
    rates = best(budgets, [[(rate, middle) for rate in RATES]] * len(budgets))
    if METHODS[name].ours:
        yield from records(f"{name}, untuned", budgets, [(USUAL_RATE, middle)] * len(budgets))
    yield from records(
        name, budgets, best(budgets, [[(rate, k) for k in (middle, low, high)] for rate, _ in rates])
    )
    if name == "dilute":
        yield from records("dilute, half", [budget // 2 for budget in budgets], rates)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="holds classification/isolet.csv.gz")
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--out", type=Path, help="append each result to this file as a line of JSON")
    options = parser.parse_args()
    for task_name, name in itertools.product(options.tasks, options.methods):
        task = TASKS[task_name](options.data)
        for record in measure(task, name, compile_runs(task, METHODS[name])):
            error = f"{np.mean(record['test']):.3f} ± {np.std(record['test'], ddof=1):.3f}"
            print(f"{task_name:12}{record['method']:24}{record['budget']:5}  {error}  {record['setting']}")
            if options.out:
                with options.out.open("a") as file:
                    print(json.dumps({"task": task_name, **record}), file=file)


if __name__ == "__main__":
    main()
