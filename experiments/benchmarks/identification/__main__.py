"""Free-run test error of SparseNARX, linear ARX, fastcan and SysIdentPy on public recordings.

    python -m experiments.benchmarks.identification --data DATA --results results/

"defaults" is SparseNARX with no lags or budget given. Each result is kept in the results folder and is not
computed again. SysIdentPy needs an older NumPy: run this once with `--methods sysidentpy` in an environment
that has sysidentpy and pandas. `cases.py` says where each recording is published.
"""

import argparse
import json
import time
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from experiments.benchmarks.identification import peers
from experiments.benchmarks.identification.cases import CASES, Case, Recording, free_run_rmse, read

PACKAGES = {
    "jaxsparse": "jax",
    "defaults": "jax",
    "arx": "numpy",
    "fastcan": "fastcan",
    "sysidentpy": "sysidentpy",
}


def fit(method: str, case: Case, train: Recording, seed: int) -> tuple[Any, int]:
    """A model that can `simulate`, and its number of links or terms."""
    if method in ("jaxsparse", "defaults"):
        from jaxsparse import SparseNARX

        given = {"budget": case.budget, "output_lags": case.output_lags, "input_lags": case.input_lags}
        ours = SparseNARX(**(given if method == "jaxsparse" else {}), random_state=seed)
        return ours.fit(*train), ours.n_connections_
    if method == "arx":
        linear = peers.ARX(case, train)
        return linear, linear.size
    chosen = peers.search(peers.Fastcan if method == "fastcan" else peers.SysIdentPy, case, train)
    return chosen, chosen.size


def measure(method: str, name: str, data: Path, seed: int) -> dict[str, Any]:
    case, train = CASES[name], read(data, name, "train")
    start = time.process_time()
    model, size = fit(method, case, train, seed)
    seconds = time.process_time() - start
    errors = {}
    for split in case.tests:
        test = read(data, name, split)
        rmse = free_run_rmse(model, case, test, getattr(model, "max_lag_", None))
        # Outputs in different units are averaged as percentages of their standard deviations.
        errors[split] = float(rmse[0] * case.unit if len(rmse) == 1 else 100 * np.mean(rmse / test.y.std(0)))
    return {"errors": errors, "size": size, "cpu_seconds": seconds, "version": version(PACKAGES[method])}


def report(results: Path, names: list[str]) -> None:
    print(f"| test record | {' | '.join(PACKAGES)} | ours / ARX | ours / best peer |\n|{'---|' * 8}")
    against_arx = []
    for name in names:
        runs = [[json.loads(p.read_text()) for p in results.glob(f"{name}-{m}-*.json")] for m in PACKAGES]
        for split in CASES[name].tests:
            errors = [[run["errors"][split] for run in own] or [np.nan] for own in runs]
            ours, _, *others = (np.median(own) for own in errors)
            cells = " | ".join(_cell(own, error) for own, error in zip(runs, errors, strict=True))
            against_arx.append(ours / others[0])
            print(
                f"| {name} {split} | {cells} | {against_arx[-1]:.2f} | {ours / np.fmin.reduce(others):.2f} |"
            )
    print(
        f"\nMean of ours / ARX: {np.mean(against_arx):.2f}. Cells: median error (range), size, CPU seconds."
    )


def _cell(runs: list[dict[str, Any]], errors: list[float]) -> str:
    if not runs:
        return "not run"
    spread = f" ({min(errors):.3g}–{max(errors):.3g})" if len(runs) > 1 else ""
    seconds = np.median([run["cpu_seconds"] for run in runs])
    return f"{np.median(errors):.3g}{spread}, {runs[0]['size']}, {seconds:.0f} s"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds sysid/")
    parser.add_argument("--results", type=Path, required=True, help="the folder that keeps results")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument(
        "--methods", nargs="*", choices=PACKAGES, default=["jaxsparse", "defaults", "arx", "fastcan"]
    )
    parser.add_argument(
        "--seeds", type=int, default=5, help="values of random_state; the other methods run once"
    )
    options = parser.parse_args()
    options.results.mkdir(parents=True, exist_ok=True)
    for name in options.cases:
        for method in options.methods:
            for seed in range(options.seeds if method == "jaxsparse" else 1):
                path = options.results / f"{name}-{method}-{seed}.json"
                if not path.exists():
                    path.write_text(json.dumps(measure(method, name, options.data, seed)))
    report(options.results, options.cases)


if __name__ == "__main__":
    main()
