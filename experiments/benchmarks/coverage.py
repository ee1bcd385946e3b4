"""How often the 95% intervals of `summary` hold the true weight, with 6 true inputs among 50.

    python -m experiments.benchmarks.coverage [--draws 40]

Each draw has 300 Gaussian rows with correlation 0.5^|i−j|. The true weights are about 10, 7, 5, 3, 2 and 1.5
standard errors. "Refit" is the textbook interval of a model on the kept inputs, which ignores their choice.
"""

import argparse
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import statsmodels.api as sm

import jaxsparse as js

ROWS, INPUTS = 300, 50
STRENGTHS = np.array([10, -7, 5, -3, 2, -1.5])
# The standard error of a weight, times the root of the rows.
UNITS = {"squared": 1.0, "logistic": 2.3, "poisson": 0.6, "cox": 1.2}


def fitted(loss: str, budget: int, random: np.random.Generator) -> tuple[np.ndarray, Any, np.ndarray]:
    """The true weights, the estimator, and the textbook intervals of its kept inputs."""
    covariance = 0.5 ** np.abs(np.arange(INPUTS) - np.arange(INPUTS)[:, None])
    X, truth = random.multivariate_normal(np.zeros(INPUTS), covariance, ROWS), np.zeros(INPUTS)
    truth[random.choice(INPUTS, len(STRENGTHS), replace=False)] = STRENGTHS * UNITS[loss] / ROWS**0.5
    scores = X @ truth
    if loss == "cox":
        time, end = random.exponential(np.exp(-scores)), random.exponential(3, ROWS)
        y = pd.DataFrame({"time": np.minimum(time, end), "event": time < end})
        model = js.SparseCox(budget).fit(X, y)
        return truth, model, sm.PHReg(y["time"], X[:, model.get_support()], y["event"]).fit().conf_int()
    y, family, estimator = {
        "squared": (
            scores + random.normal(size=ROWS),
            sm.families.Gaussian,
            js.SparseLinearRegressor(budget),
        ),
        "logistic": (
            1 * (scores > random.logistic(size=ROWS)),
            sm.families.Binomial,
            js.SparseLinearClassifier(budget),
        ),
        "poisson": (
            random.poisson(np.exp(1 + scores)),
            sm.families.Poisson,
            js.SparseLinearRegressor(budget, loss=loss),
        ),
    }[loss]
    kept = sm.add_constant(X[:, estimator.fit(X, y).get_support()])
    return truth, estimator, sm.GLM(y, kept, family()).fit().conf_int()[1:]


def intervals(draws: int) -> Iterator[dict[str, Any]]:
    for loss, budget, seed in ((a, b, c) for a in UNITS for b in (6, 10) for c in range(draws)):
        truth, model, textbook = fitted(loss, budget, np.random.default_rng(seed))
        table = model.summary()
        for index, (low, high) in zip(model.get_support(indices=True), textbook, strict=True):
            row, weight = table.loc[f"x{index}"], truth[index]
            is_weak = abs(weight) < 4 * UNITS[loss] / ROWS**0.5
            yield {
                "loss": loss,
                "budget": budget,
                "input": "noise" if weight == 0 else "weak" if is_weak else "strong",
                "summary": row["low"] <= weight <= row["high"],
                "refit": low <= weight <= high,
                "width": (row["high"] - row["low"]) / (high - low),
            }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--draws", type=int, default=40)
    found = pd.DataFrame(intervals(parser.parse_args().draws))
    for by in (["loss", "budget"], ["loss", "input"]):
        print(found.groupby(by)[["summary", "refit", "width"]].mean().to_string(float_format="{:.3f}".format))
