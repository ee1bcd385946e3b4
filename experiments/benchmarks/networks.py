"""Sparse networks beside dense and pruned ones, on six regression tables.

    python -m experiments.benchmarks.networks --data FOLDER

FOLDER/regression holds the tables as CSV with a `target` column. concrete, energy, yacht, power_plant and
airfoil are published by the UCI repository, and kin8nm by DELVE.
"""

import argparse
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from joblib import Memory  # type: ignore[import-untyped]
from sklearn.model_selection import train_test_split

import jaxsparse as js
from experiments.benchmarks import network_peers as peers

TABLES = ("concrete", "energy", "yacht", "airfoil", "kin8nm", "power_plant")
BUDGETS = (30, 100)


def read(folder: Path, name: str, target: str) -> tuple[np.ndarray, np.ndarray]:
    table = pd.read_csv(next(folder.glob(f"{name}.csv*")))
    return table.drop(columns=target).to_numpy(float), table[target].to_numpy()


def rmse(predicted: Any, measured: Any) -> float:
    return float(np.sqrt(np.mean(np.square(predicted - measured))))


def standard(values: np.ndarray, like: np.ndarray) -> Any:
    return (values - like.mean(0)) / like.std(0)


def peer_errors(split: list[np.ndarray], alpha: float, seed: int) -> dict[str, float]:
    X, X_test, y, y_test = split
    rows = standard(X, X), standard(y, y)
    dense = peers.lbfgs(*rows, alpha, seed)
    models = {"L-BFGS": dense.predict, "Adam": peers.adam(*rows, seed).predict}
    models |= {f"pruned {links}": peers.pruned(dense, *rows, links) for links in BUDGETS}
    return {
        name: rmse(predict(standard(X_test, X)) * y.std() + y.mean(), y_test)
        for name, predict in models.items()
    }


def our_errors(split: list[np.ndarray], seed: int) -> dict[str, float]:
    X, X_test, y, y_test = split
    models = {links: js.SparseNetRegressor(links, random_state=seed).fit(X, y) for links in BUDGETS}
    return {f"ours {links}": rmse(model.predict(X_test), y_test) for links, model in models.items()}


def errors(folder: Path, splits: int, cached: Callable[[Any], Any]) -> Iterator[dict[str, Any]]:
    for name in TABLES:
        X, y = read(folder, name, "target")
        parts = [train_test_split(X, y, test_size=0.2, random_state=seed) for seed in range(splits)]
        X, _, y, _ = parts[0]
        alpha = cached(peers.best_alpha)(standard(X, X), standard(y, y))
        for seed, split in enumerate(parts):
            yield {"table": name, **cached(peer_errors)(split, alpha, seed), **our_errors(split, seed)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--splits", type=int, default=10)
    parser.add_argument("--cache", help="a folder that keeps the peers' results between runs")
    options = parser.parse_args()
    found = errors(options.data / "regression", options.splits, Memory(options.cache, verbose=0).cache)
    means = pd.DataFrame(found).groupby("table", sort=False).mean()
    ratios = means.div(means[["L-BFGS", "Adam"]].min(axis=1), axis=0)
    means.loc["over the better dense"] = np.exp(np.log(ratios).mean())
    print(means.to_string(float_format="{:.4g}".format))


if __name__ == "__main__":
    main()
