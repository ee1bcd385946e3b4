"""Accuracy of the linear estimators beside abess, L1 with a refit, and recursive feature elimination.

    python -m experiments.benchmarks.linear [--data FOLDER] [--seeds 20] [--only recovery,optimum,tables]

FOLDER/classification holds CSV tables whose target is `label`: sonar, ionosphere, spambase, madelon and
isolet (UCI Machine Learning Repository), and leukemia and prostate (the scikit-feature collection).
"""

import argparse
import functools
import itertools
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import abess
import jax
import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge, lars_path
from sklearn.model_selection import StratifiedKFold
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.svm import l1_min_c

import jaxsparse as js
from experiments.benchmarks.problems import Recovery

Fitted = tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]
"""The indices of the kept inputs, and a function that predicts from all inputs."""

PROBLEMS = [
    Recovery(1000, 1000, 25, 0.9),
    Recovery(1000, 1000, 25, 0.9, flips=0.05),
    Recovery(200, 1000, 15, 0.5),
    Recovery(500, 1000, 20, 0.9, signal_to_noise=10),
]


def _plain(y: np.ndarray) -> Any:
    return LinearRegression() if y.dtype == float else LogisticRegression(max_iter=500)


def _strength(coef: np.ndarray) -> np.ndarray:
    return np.abs(np.atleast_2d(coef)).sum(0)


def _refitted(X: np.ndarray, y: np.ndarray, kept: np.ndarray) -> Fitted:
    model = _plain(y).fit(X[:, kept], y)
    return kept, lambda rows: model.predict(rows[:, kept])


def ours(X: np.ndarray, y: np.ndarray, budget: int) -> Fitted:
    model = (js.SparseLinearRegressor if y.dtype == float else js.SparseLinearClassifier)(budget).fit(X, y)
    return model.get_support(indices=True), model.predict


def abess_model(y: np.ndarray, **settings: Any) -> Any:
    if y.dtype == float:
        return abess.LinearRegression(**settings)
    return (abess.LogisticRegression if y.max() == 1 else abess.MultinomialRegression)(**settings)


def splicing(X: np.ndarray, y: np.ndarray, budget: int, **settings: Any) -> Fitted:
    # Constant columns are left out, so that they cannot upset its scaling.
    varying = np.flatnonzero(X.std(0) > 0)
    model = abess_model(y, support_size=[budget], **settings).fit(X[:, varying], y)
    return varying[_strength(model.coef_.T) > 0], lambda rows: model.predict(rows[:, varying])


def l1(X: np.ndarray, y: np.ndarray, budget: int) -> Fitted:
    """The strongest penalty that keeps `budget` inputs, then a refit on them."""
    if y.dtype == float:
        path = lars_path(X, y - y.mean(), method="lasso", max_iter=10 * budget)[2]
        strength = np.abs(path[:, np.argmax((path != 0).sum(0) >= budget)])
    else:
        for C in l1_min_c(X, y, loss="log") * 1.25 ** np.arange(1, 40):
            lasso = LogisticRegression(l1_ratio=1, solver="liblinear", C=C, tol=1e-3, random_state=0)
            strength = _strength(
                np.vstack([one.coef_ for one in OneVsRestClassifier(lasso).fit(X, y).estimators_])
            )
            if (strength > 0).sum() >= budget:
                break
    return _refitted(X, y, np.argsort(-strength)[:budget])


def elimination(X: np.ndarray, y: np.ndarray, budget: int) -> Fitted:
    """Recursive feature elimination; each round drops the weakest tenth of the inputs that are left."""
    kept = np.arange(X.shape[1])
    while len(kept) > budget:
        model = Ridge(1.0) if y.dtype == float else LogisticRegression(tol=1e-3, max_iter=200)
        order = np.argsort(-_strength(model.fit(X[:, kept], y).coef_))
        kept = kept[order[: max(budget, int(0.9 * len(kept)))]]
    return _refitted(X, y, kept)


# abess runs with each of three ridge penalties, so that it can be judged by its best.
METHODS: dict[str, Callable[[np.ndarray, np.ndarray, int], Fitted]] = {
    "jaxsparse": ours,
    **{f"abess {alpha}": functools.partial(splicing, alpha=[alpha]) for alpha in (0, 0.03, 0.5)},
    "L1": l1,
    "RFE": elimination,
}


def compare(
    X: np.ndarray, y: np.ndarray, X_test: np.ndarray, y_test: np.ndarray, budget: int, **tags: Any
) -> list[Any]:
    """A record for each method: its inputs, and its error rate or its squared error over the variance."""
    scaler, records = StandardScaler().fit(X), []
    for name, method in METHODS.items():
        kept, predict = method(scaler.transform(X), y, budget)
        predicted = predict(scaler.transform(X_test))
        error = (
            ((predicted - y_test) ** 2).mean() / y_test.var()
            if y.dtype == float
            else (predicted != y_test).mean()
        )
        records.append({"method": name, "kept": kept, "error": error, **tags})
    return records


def recovery(seeds: int) -> pd.DataFrame:
    records = []
    for problem, seed in itertools.product(PROBLEMS, range(seeds)):
        *data, true = problem.draw(seed)
        for record in compare(*data, problem.budget, problem=str(tuple(problem))):
            records.append(record | {"found": np.isin(true, record["kept"]).mean()})
    return pd.DataFrame(records).pivot_table(["found", "error"], ["problem", "method"], sort=False)


def optimum(problems: int = 100, inputs: int = 12, budget: int = 3) -> pd.DataFrame:
    """How often the search ends on the best of all subsets, each of which is fitted with no other allowed."""
    subsets = np.array(
        [np.isin(range(inputs), chosen) for chosen in itertools.combinations(range(inputs), budget)]
    )
    records = []
    for loss, correlation, seed in itertools.product(
        ("squared", "margin", "logistic"), (0.0, 0.5, 0.9), range(problems)
    ):
        X, y, *_ = Recovery(60, inputs, 4, correlation, signal_to_noise=4).draw(seed, 0)
        data = X, y if loss == "squared" else y > 0
        solver = js.AnnealedDilution(budget, loss=loss)
        best = _every_subset(solver, data, subsets).min()
        found = js.fit(solver, data).state.subset.value
        records.append(
            {"loss": loss, "correlation": correlation, "optimal": bool(found <= best * (1 + 1e-3))}
        )
    return pd.DataFrame(records).pivot_table("optimal", "loss", "correlation", margins=True)


@jax.jit
def _every_subset(solver: Any, data: Any, subsets: np.ndarray) -> Any:
    def objective(allowed: Any) -> Any:
        only = js.AnnealedDilution(solver.budget, loss=solver.loss, allowed=allowed, capacity=4)
        return js.fit(only, data).state.subset.value

    return jax.vmap(objective)(subsets)


def tables(folder: Path, budgets: tuple[int, ...] = (4, 16)) -> pd.DataFrame:
    records = []
    for path in sorted((folder / "classification").glob("*.csv*")):
        frame = pd.read_csv(path)
        y = pd.factorize(frame.pop("label"), sort=True)[0]
        X = frame.to_numpy(float)
        for budget, (train, test) in itertools.product(
            budgets, StratifiedKFold(5, shuffle=True, random_state=0).split(X, y)
        ):
            records += compare(X[train], y[train], X[test], y[test], budget, table=path.name.split(".")[0])
    return pd.DataFrame(records).pivot_table("error", "table", "method", margins=True, sort=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--only", default="recovery,optimum,tables")
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    if "recovery" in given.only:
        print(recovery(given.seeds).round(3).to_string(), flush=True)
    if "optimum" in given.only:
        print(optimum().round(3).to_string(), flush=True)
    if "tables" in given.only and given.data:
        print(tables(given.data).round(4).to_string())


if __name__ == "__main__":
    main()
