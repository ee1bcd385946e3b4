"""What each workaround in `jaxsparse/core/xla.py` gains: the time without it, over the time with it.

    python -m experiments.benchmarks.workarounds [--only PATTERN] [--seconds 3]

Each variant of a job has a process of its own. They take turns, since a shared machine's speed drifts by more
than most gains, and the median of the ratios counts. The first call, which compiles, is in CPU seconds.
"""

import argparse
import contextlib
import functools
import multiprocessing
import re
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np

from experiments.benchmarks.speed import linear, printed
from experiments.benchmarks.speed.harness import Work

_FEWEST_TURNS = 9


def _network() -> Work:
    import jax

    import jaxsparse as js

    jax.config.update("jax_enable_x64", True)
    X = np.random.default_rng(0).normal(size=(1000, 8))
    return Work(lambda: jax.block_until_ready(js.fit(js.Development(100), (X, np.sin(X).sum(1)))))


def _three_classes() -> Work:
    import jaxsparse as js

    X = np.random.default_rng(0).normal(size=(10_000, 2000)).astype(np.float32)
    solver, y = js.AnnealedDilution(10, "logistic", 3), X[:, :3].argmax(1)
    return Work(lambda: js.fit(solver, (X, y)).status.block_until_ready())


def _self_organising() -> Work:
    import jaxsparse as js

    solver, rows = js.SelfOrganisingDevelopment((50,), 50), js.datasets.plant()
    return Work(lambda: js.sweep(solver, rows, seeds=16, chunk=16))


JOBS: dict[str, Callable[[], Work]] = {
    "linear fit": functools.partial(linear.fit, True, False, [10000, 500, 25, 0.9], False),
    "three classes": _three_classes,
    "network fit": _network,
    "perceptron sweep": functools.partial(printed.dilution_sweep, 777, 3),
    "sS-LINN sweep": _self_organising,
}


def _same(value: Any) -> Any:
    return value


def _rows_at(array: Any, indices: Any, axis: int = 0) -> Any:
    return array.take(indices, axis)


# Each workaround: the jobs that it serves, and what plain JAX would have in its place.
PLAIN: dict[str, tuple[list[str], Any]] = {
    "xla_cpu_use_fusion_emitters": (["network fit"], None),
    "xla_cpu_prefer_vector_width": (["perceptron sweep"], None),
    "one_kernel": (["perceptron sweep"], _same),
    "computed_once": (["sS-LINN sweep"], _same),
    "stored": (["three classes"], _same),
    "batch_last": (["perceptron sweep"], _same),
    "Solver.batch_last": (["perceptron sweep"], None),
    "whole_vectors": (["perceptron sweep"], _same),
    "product": (["network fit"], lambda small, wide: small @ wide),
    "rows_at": (["network fit"], _rows_at),
    "in_blocks": (["linear fit"], lambda function, table: function(table)),
    "aligned_zeros": (["linear fit"], np.zeros),
}


@functools.cache
def _work(job: str, without: str | None) -> Work:
    import jax

    from jaxsparse.core import programs, xla

    # Optimised code from the first call on, and none that another variant has stored.
    jax.config.update("jax_enable_compilation_cache", False)
    programs._REPEATS = 0
    if without and without.startswith("xla_"):
        xla.COMPILER_OPTIONS.pop(without, None)
    elif without == "Solver.batch_last":
        from jaxsparse import DynamicDilution

        DynamicDilution.batch_last = False
    elif without:
        setattr(xla, without, PLAIN[without][1])
    return JOBS[job]()


def _seconds(job: str, without: str | None, first: bool) -> float:
    run, clock = _work(job, without).run, time.process_time if first else time.perf_counter
    start = clock()
    run()
    return clock() - start


def _gains(job: str, names: list[str], seconds: float) -> dict[str, tuple[float, float]]:
    """For each of these workarounds, its gain on the job: warm, and in the first call."""
    with contextlib.ExitStack() as stack:
        spawn = multiprocessing.get_context("spawn")
        pools = {name: stack.enter_context(ProcessPoolExecutor(1, spawn)) for name in (None, *names)}
        calls = [pool.submit(_seconds, job, name, True) for name, pool in pools.items()]
        first, turns = np.array([call.result() for call in calls]), []
        while len(turns) < _FEWEST_TURNS or sum(turn[0] for turn in turns) < seconds:
            turns.append([pool.submit(_seconds, job, name, False).result() for name, pool in pools.items()])
    warm = np.median([np.divide(turn, turn[0]) for turn in turns], axis=0)
    return dict(zip(names, zip(warm[1:], first[1:] / first[0], strict=True), strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", default="", help="a regular expression for the workarounds to time")
    parser.add_argument("--seconds", type=float, default=3, help="the least time that each variant runs")
    given = parser.parse_args()
    print(f"| workaround | work | gain, warm | gain, first call |\n|{'---|' * 4}")
    for job in JOBS:
        if names := [
            name for name, (jobs, _) in PLAIN.items() if job in jobs and re.search(given.only, name)
        ]:
            for name, (warm, first) in _gains(job, names, given.seconds).items():
                print(f"| {name} | {job} | {warm:.2f} | {first:.2f} |", flush=True)


if __name__ == "__main__":
    main()
