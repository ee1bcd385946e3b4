"""The recordings, their splits, and the lags and budget that every method is given."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Signal = NDArray[np.float64]


class Recording(NamedTuple):
    u: Signal
    y: Signal

    def part(self, start: int | None, stop: int | None) -> "Recording":
        return Recording(self.u[start:stop], self.y[start:stop])


@dataclass(frozen=True)
class Case:
    """One system. A lag list holds for every channel. `unit` times an RMSE is the figure reported."""

    source: str
    budget: int
    output_lags: Sequence[int]
    input_lags: Sequence[int]
    warm_up: int
    unit: float = 1.0
    tests: list[str] = field(default_factory=lambda: ["test"])

    @property
    def max_lag(self) -> int:
        return max(*self.output_lags, *self.input_lags)


_BENCHMARKS = "nonlinearbenchmark.org, official split"
_DAISY = "DaISy (KU Leuven), first half to train and second half to test"
CASES = {
    "silverbox": Case(_BENCHMARKS, 50, range(1, 5), range(5), 50, 1e3, ["test_multisine", "test_arrow"]),
    "wiener_hammerstein": Case(_BENCHMARKS, 80, range(1, 7), range(16), 50, 1e3),
    "cascaded_tanks": Case(_BENCHMARKS, 30, range(1, 4), (1, 4, 8, 16, 24, 32), 50),
    "plant": Case("simulated here: the plant of Yang et al. (2019)", 39, range(1, 3), range(1, 2), 2),
    "emps": Case(_BENCHMARKS, 20, range(1, 3), range(1, 3), 20, 1e3),
    "ced_low": Case(_BENCHMARKS, 20, range(1, 5), range(1, 5), 10),
    "ced_high": Case(_BENCHMARKS, 20, range(1, 5), range(1, 5), 10),
    "winding": Case(_DAISY, 60, range(1, 4), range(4), 10),
    "steamgen": Case(_DAISY, 100, range(1, 4), range(4), 10),
}


def plant(seed: int, length: int) -> Recording:
    """The 2019 paper's plant from rest, under an input that is uniform in [-2, 2]."""
    u, y = np.random.default_rng(seed).uniform(-2, 2, length), np.zeros(length)
    for t in range(1, length - 1):
        y[t + 1] = y[t] * y[t - 1] * (y[t] + 2.5) / (1 + y[t] ** 2 + y[t - 1] ** 2) + u[t]
    return Recording(u[:, None], y[:, None])


def read(data: Path, name: str, split: str) -> Recording:
    """`DATA/sysid/NAME_SPLIT.csv[.gz]`, whose input columns start with u and output columns with y."""
    if name == "plant":
        return plant(0, 2000) if split == "train" else plant(1, 2000)
    path = data / "sysid" / f"{name}_{split}.csv"
    table = pd.read_csv(path if path.exists() else path.with_suffix(".csv.gz"))
    return Recording(table.filter(regex="^u").to_numpy(float), table.filter(regex="^y").to_numpy(float))


def free_run_rmse(model: Any, case: Case, recording: Recording, max_lag: int | None = None) -> Signal:
    """(outputs,): the error after the warm-up, whose last outputs start the run. Infinite if it diverges."""
    max_lag = case.max_lag if max_lag is None else max_lag
    u, y = recording.part(max(case.warm_up - max_lag, 0), None)
    with np.errstate(all="ignore"):
        try:
            simulated = np.reshape(model.simulate(u, y[:max_lag]), y.shape)
        except ArithmeticError:
            return np.full(y.shape[1], np.inf)
        error: Signal = np.sqrt(np.mean(np.square(simulated - y)[max_lag:], axis=0))
    return np.where(np.isfinite(error), error, np.inf)
