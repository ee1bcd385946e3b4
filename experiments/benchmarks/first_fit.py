"""What a user waits for: first fits, with an empty cache and in the next process, and a sparse table.

    python -m experiments.benchmarks.first_fit [--only PATTERN] [--repeats 3]

Every measurement is a process of its own, in CPU seconds, and the median of the repeats counts.
"""

import argparse
import functools
import json
import os
import re
import resource
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from typing import Any

_MOST_ROWS, _BUDGET, _SPARSE_BUDGET = 1500, 4, 50

Job = Callable[[], object]


def _small(estimator: str, budget: Any) -> Job:
    """400 rows of 20 numbers and a text column."""
    import numpy as np
    import pandas as pd

    import jaxsparse as js

    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(400, 20))).add_prefix("x").assign(kind=rng.choice(list("abcd"), 400))
    y = X.x0 - X.x3 + rng.normal(size=400)
    return functools.partial(getattr(js, estimator)(budget).fit, X, y > 0 if "Class" in estimator else y)


def _large(rows: int, inputs: int) -> Job:
    import jaxsparse as js
    from experiments.benchmarks.problems import Recovery

    X, y, *_ = Recovery(rows, inputs, 25, 0.9).draw(0)
    return functools.partial(js.SparseLinearClassifier(25).fit, X, y)


def _narx(samples: int) -> Job:
    import numpy as np
    from scipy.signal import lfilter

    import jaxsparse as js

    u, noise = np.random.default_rng(0).normal(size=(2, samples))
    return functools.partial(js.SparseNARX(12).fit, u, lfilter([0, 1], [1, -0.7], np.tanh(u)) + 0.01 * noise)


def _suite(family: str, budget: Any) -> Job:
    import jaxsparse as js
    from experiments.benchmarks.suite.tables import HELD_OUT, TUNING

    kinds = getattr(js, f"{family}Regressor"), getattr(js, f"{family}Classifier")
    tables = [(source.is_classes, *source.read()) for source in (TUNING | HELD_OUT).values()]
    return lambda: [
        kinds[is_classes](budget, missing="median").fit(X, y)
        for is_classes, X, y in tables
        if len(y) <= _MOST_ROWS
    ]


def _sparse_table() -> tuple[Any, Any]:
    """20,000 x 200,000 at 0.05%. Columns are as unequal as words are, and 50 of the commoner ones matter."""
    import numpy as np
    from scipy import sparse

    rng, (rows, inputs), cells = np.random.default_rng(0), (20_000, 200_000), 2_000_000
    columns = (20 * (1 + inputs / 20) ** rng.random(cells) - 20).astype(int)
    X = sparse.csr_matrix((np.ones(cells), (rng.integers(rows, size=cells), columns)), (rows, inputs))
    weights = rng.choice([-1, 1], _SPARSE_BUDGET) * rng.uniform(2, 4, _SPARSE_BUDGET)
    return X, X[:, rng.choice(2000, _SPARSE_BUDGET, replace=False)] @ weights + rng.logistic(size=rows) > 0


def _sparse() -> Job:
    import jaxsparse as js

    return functools.partial(js.SparseLinearClassifier(_SPARSE_BUDGET).fit, *_sparse_table())


def _liblinear() -> Job:
    """C doubles, from the largest that keeps nothing, until enough inputs are kept."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.svm import l1_min_c

    X, y = _sparse_table()

    def path() -> None:
        strength, kept = l1_min_c(X, y, loss="log"), 0
        while kept < _SPARSE_BUDGET:
            strength *= 2
            kept = (LogisticRegression("l1", C=strength, solver="liblinear").fit(X, y).coef_ != 0).sum()

    return path


def _imports() -> Job:
    return lambda: [__import__(name) for name in ("jax", "pandas", "sklearn.base")]


def _own_imports() -> Job:
    _imports()()
    return lambda: __import__("jaxsparse").SparseLinearClassifier


JOBS: dict[str, Callable[[], Job]] = {
    "linear regressor": lambda: _small("SparseLinearRegressor", _BUDGET),
    "linear classifier": lambda: _small("SparseLinearClassifier", _BUDGET),
    'linear classifier, "auto"': lambda: _small("SparseLinearClassifier", "auto"),
    "linear classifier, 20,000 x 1,000": lambda: _large(20_000, 1000),
    "network of 30 links": lambda: _small("SparseNetRegressor", 30),
    'network, "auto"': lambda: _small("SparseNetRegressor", "auto"),
    "NARX, 1,000 samples": lambda: _narx(1000),
    "NARX, 30,000 samples": lambda: _narx(30_000),
    "the suite's small tables, linear": lambda: _suite("SparseLinear", _BUDGET),
    "the suite's small tables, networks": lambda: _suite("SparseNet", 30),
    "importing JAX, pandas and scikit-learn": _imports,
    "importing a linear estimator after those": _own_imports,
    "sparse table": _sparse,
    "sparse table, liblinear": _liblinear,
}


def _measure_here(name: str, calls: int) -> list[float]:
    """The compilations, the peak GB, and the time of each call."""
    job, events, times = JOBS[name](), [], []
    if jax := sys.modules.get("jax"):
        jax.monitoring.register_event_duration_secs_listener(lambda event, *_, **__: events.append(event))
    for _ in range(calls):
        start = time.process_time()
        job()
        times.append(time.process_time() - start)
    compilations = sum(event.endswith("backend_compile_duration") for event in events)
    return [compilations, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9, *times]


def _measure(name: str) -> list[float]:
    """One call with an empty cache, and the times of two in the next process."""
    with tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, "-m", "experiments.benchmarks.first_fit", "--here", name]
        environment = {**os.environ, "JAX_COMPILATION_CACHE_DIR": cache}
        first, later = (json.loads(subprocess.check_output([*command, n], env=environment)) for n in "12")
    return [*first, *later[2:]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", default="", help="a regular expression for the rows to time")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--here", nargs=2, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.here:
        warnings.simplefilter("ignore")
        return print(json.dumps(_measure_here(given.here[0], int(given.here[1]))))
    print(f"| work | compilations | peak GB | first ever | next process | again in it |\n|{'---|' * 6}")
    for name in filter(re.compile(given.only).search, JOBS):
        repeats = [_measure(name) for _ in range(given.repeats)]
        cells = " | ".join(f"{statistics.median(column):.3g}" for column in zip(*repeats, strict=True))
        print(f"| {name} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
