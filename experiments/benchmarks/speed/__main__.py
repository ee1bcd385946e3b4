"""Time jaxsparse beside its peers, on Linux.

    python -m experiments.benchmarks.speed [--data FOLDER] [--only PATTERN] [--ours-only]

FOLDER holds regression/ and sysid/, as the network and identification benchmarks describe them. Each side
runs in a new process with no compilation cache. "first" includes compilation; "warm" is the median after it.
"""

import argparse
import re
import subprocess
import sys
from pathlib import Path

from experiments.benchmarks.speed import linear, nonlinear, printed
from experiments.benchmarks.speed.harness import Timing, measure

OWN_TABLES = {"optax steps": "optim_cost", "command line": "command_line"}


def _seconds(value: float) -> str:
    for unit, size in (("s", 1), ("ms", 1e-3)):
        if value >= size:
            return f"{value / size:.3g} {unit}"
    return f"{value * 1e6:.3g} µs"


def _cells(ours: Timing, peer: Timing | None, peer_name: str) -> list[str]:
    both = [ours] if peer is None else [ours, peer]
    return [
        _seconds(ours.first),
        _seconds(ours.warm),
        "" if peer is None else f"{_seconds(peer.warm)}, {peer_name}",
        "" if peer is None else f"{peer.warm / ours.warm:.2f}",
        " / ".join(f"{side.error:.3g}" for side in both if side.error >= 0),
        " / ".join(f"{side.gigabytes:.1f}" for side in both),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--only", default="", help="a regular expression for the rows to run")
    parser.add_argument("--ours-only", action="store_true", help="leave the peers out")
    given = parser.parse_args()
    print(
        f"| work | first | warm | peer, warm | times faster | error, ours / peer | peak GB |\n|{'---|' * 7}"
    )
    for row in (*printed.rows(), *linear.rows(), *nonlinear.rows(given.data)):
        if re.search(given.only, row.work):
            peer = None if given.ours_only or row.peer is None else measure(row.peer)
            print(
                "|", " | ".join([row.work, *_cells(measure(row.ours), peer, row.peer_name)]), "|", flush=True
            )
    for name, module in OWN_TABLES.items():
        if re.search(given.only, name):
            subprocess.run([sys.executable, "-m", f"experiments.benchmarks.{module}"], check=True)


if __name__ == "__main__":
    main()
