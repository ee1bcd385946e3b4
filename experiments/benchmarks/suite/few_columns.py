"""Eight columns, as curves and as a network, beside boosting on all columns and interpret's EBM on eight.

    python -m experiments.benchmarks.suite.few_columns [--half tuning|held-out] [--cache FOLDER]

It takes the tables of 9 to 99 columns. Seconds are those of the CPU, for the median fold, with any compiling.
"""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

import jaxsparse as js
from experiments.benchmarks.suite import peers
from experiments.benchmarks.suite.tables import Source, for_each_half

COLUMNS, LINKS = 8, 80


def linear(frame: pd.DataFrame, y: np.ndarray, **settings: Any) -> peers.Predictor:
    kind = js.SparseLinearRegressor if y.dtype == float else js.SparseLinearClassifier
    return peers.predictor(kind(COLUMNS, missing="median", **settings).fit(frame, y))


def network(frame: pd.DataFrame, y: np.ndarray) -> peers.Predictor:
    kind = js.SparseNetRegressor if y.dtype == float else js.SparseNetClassifier
    return peers.predictor(kind(LINKS, max_inputs=COLUMNS, missing="median").fit(frame, y))


OURS: dict[str, peers.Method] = {
    "lines": linear,
    "curves": lambda frame, y: linear(frame, y, curves=True),
    "network": network,
}
PEERS: dict[str, peers.Method] = {
    "boosting": peers.boosting,
    "tuned boosting": peers.tuned_boosting,
    "EBM": lambda frame, y: peers.explainable_boosting(frame, y, COLUMNS),
}
PAIRS = [("curves", peer) for peer in ("lines", *PEERS)] + [("network", peer) for peer in list(PEERS)[:2]]


def measure(source: Source, name: str) -> dict[str, float]:
    """A method's mean loss over the folds, and its median seconds."""
    frame, y = source.read()
    losses, seconds = [], []
    for train, test in source.splits(y):
        start = time.process_time()
        predict = (OURS | PEERS)[name](frame.iloc[train], y[train])
        seconds.append(time.process_time() - start)
        losses.append(peers.loss(y[test], predict(frame.iloc[test])))
    return {"loss": float(np.mean(losses)), "seconds": float(np.median(seconds))}


def report(sources: dict[str, Source], cached: Callable[[Any], Any]) -> None:
    found = pd.DataFrame(
        {"table": table, "method": name, **(measure if name in OURS else cached(measure))(source, name)}
        for table, source in sources.items()
        if COLUMNS < source.read()[0].shape[1] < 100
        for name in OURS | PEERS
    )
    loss, seconds = (found.pivot_table(of, "table", "method", sort=False) for of in ("loss", "seconds"))
    ratios = {
        f"{ours}, over {peer}": {
            "loss": np.exp(np.log(ratio := loss[ours] / loss[peer]).mean()),
            "worst": ratio.max(),
            "on": ratio.idxmax(),
            "seconds": np.exp(np.log(seconds[ours] / seconds[peer]).mean()),
        }
        for ours, peer in PAIRS
    }
    for table in (loss, seconds, pd.DataFrame(ratios).T.infer_objects()):
        print(table.to_string(float_format="{:.4g}".format), end="\n\n", flush=True)


if __name__ == "__main__":
    for_each_half(report, __doc__)
