"""The table reader beside pandas and PyArrow, each in a new process.

    python -m experiments.benchmarks.reading [--rows 1000000]

Seconds are those of the call alone, as the best of three; bytes are its peak memory for each cell.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

_TIMED = """
import sys, time, pandas, pyarrow.parquet
from jaxsparse.io.tables import read_table
path, peak = sys.argv[1], lambda: int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) * 1024
before, start = peak(), time.perf_counter()
{}
print(time.perf_counter() - start, peak() - before)
"""
_OURS = {
    "read_table": "read_table(path)",
    "and as one array": "(table := read_table(path)).numbers(table.names)",
}
_BLOCK = 10_000


def write(folder: Path, rows: int) -> dict[Path, str]:
    """Tables of 100 columns, each with the peer's call that reads it."""
    block, files = pd.DataFrame(np.random.default_rng(0).normal(size=(_BLOCK, 100))).add_prefix("x"), {}
    forms = {
        "6 digits.csv": ({"float_format": "%.6g"}, ""),
        "17 digits.csv": ({}, ""),
        "decimal commas.csv": (
            {"float_format": "%.6g", "sep": ";", "decimal": ","},
            ", sep=';', decimal=','",
        ),
        "spaces.dat": ({"float_format": "%.6g", "sep": " "}, r", sep=r'\s+'"),
    }
    for name, (form, options) in forms.items():
        header, body = block.to_csv(index=False, **form).split("\n", 1)
        with (folder / name).open("w") as file:
            file.writelines([header + "\n", *[body] * (rows // _BLOCK)])
        files[folder / name] = f"pandas.read_csv(path{options})"
    pd.DataFrame(np.random.default_rng(0).normal(size=(rows, 100))).add_prefix("x").to_parquet(
        folder / "table.parquet"
    )
    return files | {folder / "table.parquet": "pyarrow.parquet.read_table(path)"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, default=1_000_000)
    rows = parser.parse_args().rows
    with tempfile.TemporaryDirectory() as folder:
        for path, peer in write(Path(folder), rows).items():
            for name, call in (_OURS | {"peer": peer}).items():
                command = [sys.executable, "-c", _TIMED.format(call), path]
                seconds, grown = min(
                    list(map(float, subprocess.check_output(command).split())) for _ in range(3)
                )
                print(
                    f"{path.name:20} {name:18} {seconds:6.2f} s {grown / rows / 100:6.1f} bytes", flush=True
                )


if __name__ == "__main__":
    main()
