"""Timing one side of a row in a process of its own, so that cold times and peak memory are its alone."""

import importlib
import json
import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple

_WARM_SECONDS, _MOST_REPEATS, _LONG_SECONDS = 1.0, 200, 12.0
_SETTLING_CALLS, _SETTLING_SECONDS = 14, 8.0


class Work(NamedTuple):
    """`run` is timed, and must block until its result is ready. `error` scores that result."""

    run: Callable[[], Any]
    error: Callable[[Any], float] = lambda result: float("nan")
    compiles: bool = True


class Side(NamedTuple):
    """`make(*arguments)` gives the `Work`; `cores` limits the process."""

    make: Callable[..., Work]
    arguments: tuple[Any, ...] = ()
    cores: int | None = None


class Row(NamedTuple):
    work: str
    peer_name: str
    ours: Side
    peer: Side | None


class Timing(NamedTuple):
    first: float
    warm: float
    gigabytes: float
    error: float


def measure(side: Side) -> Timing:
    task = json.dumps([side.make.__module__, side.make.__name__, side.arguments])
    cores = sorted(os.sched_getaffinity(0))[: side.cores]
    output = subprocess.run(
        [sys.executable, "-W", "ignore", "-m", __name__, task],
        env={**os.environ, "JAX_ENABLE_COMPILATION_CACHE": "false"},
        preexec_fn=lambda: os.sched_setaffinity(0, cores),
        stdout=subprocess.PIPE,
        check=True,
    ).stdout
    return Timing(*json.loads(output.splitlines()[-1]))


def _time(work: Work) -> Timing:
    def once() -> tuple[float, Any]:
        start = time.perf_counter()
        result = work.run()
        return time.perf_counter() - start, result

    first, result = once()
    error = float(work.error(result))
    del result
    # Repeated fits move to optimised code, after a dozen calls or three seconds of them.
    settling = [first]
    while (
        work.compiles
        and first < _LONG_SECONDS
        and len(settling) < _SETTLING_CALLS
        and sum(settling[1:]) < _SETTLING_SECONDS
    ):
        settling.append(once()[0])
    # A long run with nothing to compile is as warm as it gets.
    warm = [] if work.compiles or first < _LONG_SECONDS else [first]
    while sum(warm) < _WARM_SECONDS and len(warm) < _MOST_REPEATS:
        warm.append(once()[0])
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    return Timing(first, sorted(warm)[(len(warm) - 1) // 2], gigabytes, error)


if __name__ == "__main__":
    module, name, arguments = json.loads(sys.argv[1])
    print(json.dumps(_time(getattr(importlib.import_module(module), name)(*arguments))))
