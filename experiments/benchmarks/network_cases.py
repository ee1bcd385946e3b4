"""The default network on the paper's problems, and on wide, many-class and tall tables.

    python -m experiments.benchmarks.network_cases --data FOLDER [--only paper,friedman,madelon,isolet,tall]

FOLDER/classification holds madelon and isolet (UCI repository) as CSV with a `label` column.
"""

import argparse
import functools
import resource
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd
from sklearn.datasets import make_friedman1
from sklearn.model_selection import train_test_split

import jaxsparse as js
from experiments.benchmarks.networks import read, rmse

Records = Iterator[dict[str, Any]]


def paper(folder: Path, seeds: int = 20) -> Records:
    problems: dict[str, tuple[Any, int]] = {
        "plant": (js.datasets.plant, 39),
        "plant, random input": (functools.partial(js.datasets.plant, random_input=True), 39),
        "sinC": (js.datasets.sinc, 12),
    }
    with jax.enable_x64(True):
        for name, (make, links) in problems.items():
            for key in map(jax.random.key, range(seeds)):
                X, y = make(key, test=True)
                error = rmse(
                    np.asarray(js.fit(js.Development(links), make(key), key).model(X)), np.asarray(y)
                )
                yield {"case": name, "MSE": error**2, "RMSE": error}


def friedman(folder: Path, seeds: int = 10) -> Records:
    for seed in range(seeds):
        X, y = make_friedman1(4000, 205, noise=1.0, random_state=seed)
        model = js.SparseNetRegressor(100, random_state=seed).fit(X[:2000], y[:2000])
        used = model.used_columns_
        error = rmse(model.predict(X[2000:]), y[2000:])
        yield {"case": "Friedman", "RMSE": error, "true inputs": used[:5].sum(), "others": used[5:].sum()}


def classes(name: str, links: int, folder: Path, seeds: int) -> Records:
    X, y = read(folder / "classification", name, "label")
    for seed in range(seeds):
        X_train, X_test, y_train, y_test = train_test_split(
            X, y, test_size=0.2, random_state=seed, stratify=y
        )
        model = js.SparseNetClassifier(links, random_state=seed).fit(X_train, y_train)
        yield {"case": name, "error": 1 - model.score(X_test, y_test), "inputs": model.used_columns_.sum()}


def tall(folder: Path) -> Records:
    """The peak is the whole process's, in the kilobytes that Linux counts."""
    X, y = make_friedman1(1_010_000, 20, noise=1.0, random_state=0)
    model = js.SparseNetRegressor(100).fit(X[10_000:], y[10_000:])
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    yield {"case": "1,000,000 x 20", "RMSE": rmse(model.predict(X[:10_000]), y[:10_000]), "peak GB": peak}


CASES: dict[str, Any] = {
    "tall": tall,
    "paper": paper,
    "friedman": friedman,
    "madelon": functools.partial(classes, "madelon", 100, seeds=10),
    "isolet": functools.partial(classes, "isolet", 5000, seeds=3),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--only", default=",".join(CASES))
    options = parser.parse_args()
    for name in options.only.split(","):
        found = pd.DataFrame(CASES[name](options.data)).groupby("case").agg(["min", "median", "max"])
        print(found.to_string(float_format="{:.3g}".format), flush=True)


if __name__ == "__main__":
    main()
