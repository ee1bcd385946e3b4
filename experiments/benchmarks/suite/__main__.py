"""The estimators on 24 raw tables, beside abess, L1 with a refit, and histogram boosting.

    python -m experiments.benchmarks.suite [--half tuning|held-out] [--cache FOLDER]

The loss is the log loss for classes, and else the mean squared error. A peer that is "tuned" takes the
setting that does best in three folds of its training rows.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

import jaxsparse as js
from experiments.benchmarks.suite import peers
from experiments.benchmarks.suite.tables import Source, for_each_half

BUDGETS, LINKS = (3, 8), 50


def linear(frame: pd.DataFrame, y: np.ndarray, budget: int) -> peers.Predictor:
    kind = js.SparseLinearRegressor if y.dtype == float else js.SparseLinearClassifier
    return peers.predictor(kind(min(budget, frame.shape[1]), missing="median").fit(frame, y))


def network(frame: pd.DataFrame, y: np.ndarray) -> peers.Predictor:
    kind = js.SparseNetRegressor if y.dtype == float else js.SparseNetClassifier
    return peers.predictor(kind(LINKS, missing="median").fit(frame, y))


def _at_budgets(**methods: Any) -> dict[str, peers.Method]:
    return {
        f"{name.replace('_', ' ')} {budget}": functools.partial(method, budget=budget)
        for budget in BUDGETS
        for name, method in methods.items()
    }


OURS = {**_at_budgets(linear=linear), "network": network}
PEERS = {
    **_at_budgets(abess=peers.splicing, tuned_abess=peers.tuned_splicing, L1=peers.l1),
    "boosting": peers.boosting,
    "tuned boosting": peers.tuned_boosting,
}


def measure(source: Source, name: str) -> dict[str, float]:
    """A method's loss and AUC, as means over the folds. Several classes each stand against the rest."""
    frame, y = source.read()
    folds = []
    for train, test in source.splits(y):
        predicted = (OURS | PEERS)[name](frame.iloc[train], y[train])(frame.iloc[test])
        folds.append({"loss": peers.loss(y[test], predicted)})
        if source.is_classes:
            folds[-1]["AUC"] = roc_auc_score(np.eye(y.max() + 1)[y[test]], predicted)
    return dict(pd.DataFrame(folds).mean())


def comparisons(loss: pd.DataFrame, auc: pd.DataFrame) -> pd.DataFrame:
    """Our loss over each peer's, and our AUC less theirs. Both frames have a row for each table."""
    pairs = [
        (f"linear, over {peer}", [(f"linear {budget}", f"{peer} {budget}") for budget in BUDGETS])
        for peer in ("abess", "tuned abess", "L1")
    ]
    pairs += [
        (f"network, over {peer}", [("network", peer)]) for peer in ("boosting", "tuned boosting", "linear 8")
    ]
    rows = {}
    for task, tables in (("classes", auc.index), ("regression", loss.index.difference(auc.index))):
        for name, members in pairs:
            ratios = pd.concat([loss[ours][tables] / loss[peer][tables] for ours, peer in members])
            gaps = pd.concat([auc[ours] - auc[peer] for ours, peer in members])
            rows[task, name] = {
                "geometric mean": np.exp(np.log(ratios).mean()),
                "worst": ratios.max(),
                "on": ratios.idxmax(),
                **({"mean AUC gap": gaps.mean(), "worst AUC gap": gaps.min()} if task == "classes" else {}),
            }
    return pd.DataFrame(rows.values(), pd.MultiIndex.from_tuples(rows))


def report(sources: dict[str, Source], cached: Callable[[Any], Any]) -> None:
    found = pd.DataFrame(
        {"table": table, "method": name, **(measure if name in OURS else cached(measure))(source, name)}
        for table, source in sources.items()
        for name in OURS | PEERS
    )
    loss, auc = (found.pivot_table(score, "table", "method", sort=False) for score in ("loss", "AUC"))
    for table in (loss, auc, comparisons(loss, auc)):
        print(table.to_string(float_format="{:.4g}".format, na_rep=""), end="\n\n", flush=True)


if __name__ == "__main__":
    for_each_half(report, __doc__)
