"""Remake every table and figure of both papers, and the experiments beyond them."""

import argparse
import os
from pathlib import Path

from experiments.papers import beyond, perceptron, plant, rings, sinc
from experiments.papers.report import Report
from experiments.papers.scale import FULL, QUICK

PARTS = {
    "perceptron": perceptron.remake,
    "rings": rings.remake,
    "plant": plant.remake,
    "sinc": sinc.remake,
    "beyond": beyond.remake,
}
PAGE = Path(__file__).parents[2] / "docs" / "reproduction.md"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m experiments.papers", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS), help="default: all parts")
    parser.add_argument("--out", type=Path, default=Path("build/papers"), help="for tables.md and figures/")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--quick", action="store_true", help="few seeds and epochs: checks the code only")
    mode.add_argument(
        "--update-docs", action="store_true", help=f"also put the results into docs/{PAGE.name}"
    )
    options = parser.parse_args()
    if options.quick:
        # Such short runs are nearly all compilation.
        os.environ["XLA_FLAGS"] = os.environ.get("XLA_FLAGS", "") + " --xla_backend_optimization_level=0"

    report = Report()
    for part in options.only:
        PARTS[part](QUICK if options.quick else FULL, report)
    report.write(options.out)
    if options.update_docs:
        report.update(PAGE)
    print(f"Tables and figures are in {options.out}")


if __name__ == "__main__":
    main()
