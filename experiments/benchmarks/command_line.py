"""Whole processes: `jaxsparse fit` beside a script with pandas and abess, on small and on large tables.

    python -m experiments.benchmarks.command_line [--rows 100000 1000000]

The small table is scikit-learn's breast-cancer set; the large ones repeat 10,000 random rows.
It needs a POSIX system.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

# A child's peak memory starts from its parent's, so all heavy imports are left to the children.
SMALL = """
import sys, sklearn.datasets
sklearn.datasets.load_breast_cancer(as_frame=True).frame.to_csv(sys.argv[1], index=False)
"""
LARGE = """
import sys, numpy, pandas
cells = numpy.random.default_rng(0).normal(size=(10_000, 100))
frame = pandas.DataFrame(cells[:, 1:]).add_prefix("x").assign(target=cells[:, 1:5].sum(1) + cells[:, 0])
header, block = frame.to_csv(index=False, float_format="%.6g").split("\\n", 1)
with open(sys.argv[1], "w") as file:
    file.writelines([header + "\\n", *[block] * (int(sys.argv[2]) // len(frame))])
"""
PEER = """
import sys, abess, pandas
X = pandas.read_csv(sys.argv[1])
y = X.pop("target")
model = abess.LogisticRegression(support_size=[4]).fit(X.to_numpy(), y.to_numpy())
print(X.columns[model.coef_ != 0])
"""
READ = """
import sys
from jaxsparse.cli.startup import collect_garbage_seldom
collect_garbage_seldom()
from jaxsparse.io.tables import read_table
read_table(sys.argv[1])
"""


class Cost(NamedTuple):
    wall: float
    cpu: float
    gigabytes: float


def run(arguments: list[str], cache: Path) -> Cost:
    """One Python process, with this folder as its cache of compiled code."""
    environment = {**os.environ, "JAX_COMPILATION_CACHE_DIR": str(cache)}
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, *arguments], env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{arguments} failed")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Cost(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, peak / 1e9)


def report(work: str, costs: list[Cost]) -> None:
    wall, cpu, gigabytes = map(statistics.median, zip(*costs, strict=True))
    print(f"| {work} | {wall:.2f} | {cpu:.2f} | {gigabytes:.2f} |", flush=True)


def fit(path: Path) -> list[str]:
    return ["-m", "jaxsparse", "fit", str(path), "--target", "target", "--budget", "4"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--rows", type=int, nargs="*", default=[], help="also time tables of these rows x 100"
    )
    parser.add_argument("--repeats", type=int, default=3, help="of the small table; the median is shown")
    options = parser.parse_args()
    print("| work | wall, s | CPU, s | peak, GB |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        folder, repeats = Path(name), range(options.repeats)
        path, cache = folder / "table.csv", folder / "cache0"
        run(["-c", SMALL, str(path)], cache)
        report("`--help`", [run(["-m", "jaxsparse", "--help"], cache) for _ in repeats])
        report("`fit` 569 x 31, first run", [run(fit(path), folder / f"cache{index}") for index in repeats])
        report("`fit` 569 x 31, cached", [run(fit(path), cache) for _ in repeats])
        report("pandas and abess", [run(["-c", PEER, str(path)], cache) for _ in repeats])
        for rows in options.rows:
            run(["-c", LARGE, str(path), str(rows)], cache)
            report(f"reading {rows:,} x 100", [run(["-c", READ, str(path)], cache)])
            report(f"`fit` {rows:,} x 100, first run", [run(fit(path), cache)])


if __name__ == "__main__":
    main()
