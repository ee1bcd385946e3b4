"""What each workaround in `jaxsparse/core/xla.py` gains: the time without it, over the time with it.

    python -m experiments.benchmarks.workarounds [--only PATTERN] [--repeats 2]

Each timing is a new process, and the least of the repeats counts.
"""

import argparse
import functools
import re
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from experiments.benchmarks.speed import linear, printed
from experiments.benchmarks.speed.harness import Side, Timing, Work, measure


def _fitting(solver: Any, data: Any) -> Work:
    import jax

    import jaxsparse as js

    jax.config.update("jax_enable_x64", True)
    return Work(lambda: jax.block_until_ready(js.fit(solver(js), data)))


def _network() -> Work:
    X = np.random.default_rng(0).normal(size=(1000, 8))
    return _fitting(lambda js: js.Development(100), (X, np.sin(X).sum(1)))


def _free_run() -> Work:
    u = np.random.default_rng(0).normal(size=8000)
    y = np.tanh(np.convolve(u, 0.7 ** np.arange(30))[:8000])
    return _fitting(lambda js: js.FreeRunDevelopment(30, 4, 4, polish=False), (u, y))


def _self_organising(seeds: int) -> Work:
    import jaxsparse as js

    solver, rows = js.SelfOrganisingDevelopment((50,), 100), js.datasets.plant()
    return Work(lambda: js.sweep(solver, rows, seeds=seeds, chunk=seeds))


def _dilute() -> Work:
    import optax

    import jaxsparse as js
    from experiments.benchmarks.optim_cost import NETWORKS, SPARSITY, _trainer

    optimiser = js.optim.dilute(optax.adam(1e-3), sparsity=SPARSITY, steps=1000)
    train, _ = _trainer(optimiser, NETWORKS["1M"], True)
    return Work(lambda: train(5))


JOBS: dict[str, Callable[[], Work]] = {
    "linear fit": functools.partial(linear.fit, True, True, [10000, 500, 25, 0.9], False),
    "network fit": _network,
    "free-run fit": _free_run,
    "perceptron sweep": functools.partial(printed.dilution_sweep, 1000, 3),
    "odd perceptron sweep": functools.partial(printed.dilution_sweep, 777, 3),
    "sS-LINN sweep": functools.partial(_self_organising, 20),
    "dilute step": _dilute,
}


def _same(value: Any) -> Any:
    return value


def _rows_at(array: Any, indices: Any, axis: int = 0) -> Any:
    return array.take(indices, axis)


def _not_stored_in(site: str) -> Callable[[Any], Any]:
    from jax import lax

    return lambda arrays: (
        arrays if sys._getframe(1).f_code.co_name == site else lax.optimization_barrier(arrays)
    )


# Each workaround: the jobs that it serves, and what plain JAX would have in its place.
PLAIN: dict[str, tuple[list[str], Any]] = {
    "xla_cpu_use_fusion_emitters": (["linear fit", "network fit"], None),
    "xla_cpu_prefer_vector_width": (["network fit", "perceptron sweep", "sS-LINN sweep"], None),
    "one_kernel": (["perceptron sweep", "sS-LINN sweep"], _same),
    "computed_once": (["sS-LINN sweep"], _same),
    "stored rmatvec": (["linear fit"], None),
    "stored jacobian": (["network fit"], None),
    "stored covariance_of": (["network fit"], None),
    "stored add_block": (["free-run fit"], None),
    "batch_last": (["perceptron sweep", "sS-LINN sweep"], _same),
    "Solver.batch_last": (["perceptron sweep"], None),
    "in_whole_vectors": (["sS-LINN sweep"], lambda function, runs, *arguments: function(*arguments)),
    "whole_vectors": (["odd perceptron sweep"], _same),
    "product": (["network fit"], lambda small, wide: small @ wide),
    "rows_at": (["network fit", "free-run fit"], _rows_at),
    "sum_of": (["dilute step"], lambda term, values: term(values).sum()),
    "is_positive": (["dilute step"], lambda values: (values > 0).astype(values.dtype)),
    "in_blocks": (["linear fit"], lambda function, table: function(table)),
    "aligned_zeros": (["linear fit"], np.zeros),
}


def work(job: str, without: str | None) -> Work:
    from jaxsparse.core import xla

    if without and without.startswith("xla_"):
        xla.COMPILER_OPTIONS.pop(without, None)
    elif without and without.startswith("stored"):
        xla.stored = _not_stored_in(without.split()[1])
    elif without == "Solver.batch_last":
        from jaxsparse import DynamicDilution

        DynamicDilution.batch_last = False
    elif without:
        setattr(xla, without, PLAIN[without][1])
    return JOBS[job]()


@functools.cache
def _least(job: str, without: str | None, repeats: int) -> Timing:
    # Run as a program, this module has another name than the one that the new process imports.
    from experiments.benchmarks.workarounds import work

    return Timing(*np.min([measure(Side(work, (job, without))) for _ in range(repeats)], axis=0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", default="", help="a regular expression for the workarounds to time")
    parser.add_argument("--repeats", type=int, default=2)
    given = parser.parse_args()
    print(f"| workaround | work | warm, with it | gain, warm | gain, first call |\n|{'---|' * 5}")
    for name, (jobs, _) in PLAIN.items():
        for job in jobs if re.search(given.only, name) else ():
            ours, plain = (_least(job, without, given.repeats) for without in (None, name))
            gains = f"{plain.warm / ours.warm:.2f} | {plain.first / ours.first:.2f}"
            print(f"| {name} | {job} | {ours.warm:.3g} s | {gains} |", flush=True)


if __name__ == "__main__":
    main()
