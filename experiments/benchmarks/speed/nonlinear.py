"""Networks beside scikit-learn's dense one, and NARX models beside fastcan."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from experiments.benchmarks.speed.harness import Row, Side, Work

LINKS = 100
# fastcan's degree and number of terms on Silverbox, as the identification benchmark's search chose them.
FASTCAN_SIZE = 3, 40


def _network(ours: bool, X: np.ndarray, y: np.ndarray, alpha: float) -> Any:
    import jaxsparse as js
    from experiments.benchmarks.network_peers import lbfgs

    return js.SparseNetRegressor(LINKS).fit(X, y) if ours else lbfgs(X, y, alpha, 0)


def network(ours: bool, data: str, table: str) -> Work:
    from sklearn.model_selection import train_test_split

    from experiments.benchmarks.networks import read, rmse, standard

    X, y = read(Path(data, "regression"), table, "target")
    X, X_test, y, y_test = train_test_split(standard(X, X), standard(y, y), test_size=0.2, random_state=0)
    return Work(lambda: _network(ours, X, y, 1e-2), lambda model: rmse(model.predict(X_test), y_test), ours)


def network_predict(ours: bool, rows: int) -> Work:
    X = np.random.default_rng(0).normal(size=(max(rows, 300), 8))
    model = _network(ours, X[:300], np.sin(X[:300]).sum(1), 1e-2)
    return Work(lambda: model.predict(X[:rows]))


def narx(ours: bool, data: str, simulate: bool) -> Work:
    import jaxsparse as js
    from experiments.benchmarks.identification.cases import CASES, free_run_rmse, read
    from experiments.benchmarks.identification.peers import Fastcan

    case = CASES["silverbox"]
    train, test = (read(Path(data), "silverbox", split) for split in ("train", "test_multisine"))

    def fit(recording: Any) -> Any:
        if ours:
            return js.SparseNARX(case.budget, output_lags=case.output_lags, input_lags=case.input_lags).fit(
                *recording
            )
        peer = Fastcan(case, recording, *FASTCAN_SIZE)
        peer.refit(recording)
        return peer

    if not simulate:
        return Work(lambda: fit(train), lambda model: case.unit * free_run_rmse(model, case, test)[0], ours)
    model = fit(train.part(0, 3000))
    return Work(lambda: model.simulate(test.u, test.y[: case.max_lag]))


def rows(data: Path | None) -> Iterator[Row]:
    for count in (1, 1_000_000):
        sides = (Side(network_predict, (ours, count)) for ours in (True, False))
        yield Row(f"network `predict`, {count:,}x8", "MLPRegressor", *sides)
    if data is None:
        return
    for table in ("yacht", "energy", "concrete", "airfoil", "kin8nm", "power_plant"):
        sides = (Side(network, (ours, str(data), table)) for ours in (True, False))
        yield Row(f"`SparseNetRegressor({LINKS})`, {table}", "MLPRegressor", *sides)
    for work, simulate in (("`SparseNARX(50)`, Silverbox", False), ("`simulate`, 21,688 steps", True)):
        yield Row(work, "fastcan", *(Side(narx, (ours, str(data), simulate)) for ours in (True, False)))
