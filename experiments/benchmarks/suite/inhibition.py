"""What lateral inhibition is worth: networks of 30 links with it, beside those of 30 and 48 without.

    python -m experiments.benchmarks.suite.inhibition [--half tuning|held-out]

In integer C, 48 links without it take no more cycles than 30 with it.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

import jaxsparse as js
from experiments.benchmarks.suite import peers
from experiments.benchmarks.suite.tables import Source, for_each_half

NETWORKS = {"30, with": (30, True), "30, without": (30, False), "48, without": (48, False)}


def loss(source: Source, links: int, inhibition: bool) -> float:
    frame, y = source.read()
    kind = js.SparseNetClassifier if source.is_classes else js.SparseNetRegressor
    make = functools.partial(kind, links, inhibition=inhibition, missing="median")
    losses = [
        peers.loss(y[test], peers.predictor(make().fit(frame.iloc[train], y[train]))(frame.iloc[test]))
        for train, test in source.splits(y)
    ]
    return float(np.mean(losses))


def report(sources: dict[str, Source], _: Callable[[Any], Any]) -> None:
    found = pd.DataFrame(
        {
            name: {table: loss(source, *network) for table, source in sources.items()}
            for name, network in NETWORKS.items()
        }
    )
    ratios = found.div(found["30, with"], axis=0)
    ratios.loc["geometric mean"] = np.exp(np.log(ratios).mean())
    print(ratios.to_string(float_format="{:.3f}".format), flush=True)


if __name__ == "__main__":
    for_each_half(report, __doc__)
