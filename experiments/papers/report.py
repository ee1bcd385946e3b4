"""Tables in Markdown and figures in PNG, for a folder or for the manual's page."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike
from PIL import Image

from jaxsparse import plots

SPREAD = ("mean", "median", "10th to 90th percentile", "worst")
_DPI = 80


def number(value: float) -> str:
    """Three significant digits."""
    if not np.isfinite(value):
        return "∞"
    return f"{value:#.3g}" if 1e-3 <= value < 100 else re.sub(r"e\+?(-?)0*", r"e\1", f"{value:.2e}")


def spread(errors: ArrayLike) -> list[str]:
    """The columns of `SPREAD`. A failed run has an infinite error, and counts."""
    errors = np.asarray(errors)
    low, high = np.percentile(errors, [10, 90], method="nearest")
    failed = np.isinf(errors).sum()
    worst = f"{failed} failed" if failed else number(errors.max())
    return [
        number(errors.mean()),
        number(float(np.median(errors))),
        f"{number(low)} to {number(high)}",
        worst,
    ]


def percent(shares: ArrayLike) -> str:
    """The mean of shares or flags."""
    return f"{np.mean(np.asarray(shares)):.1%}" if np.size(shares) else ""


class Report:
    """Named tables and figures. Tables are printed as they come."""

    def __init__(self) -> None:
        self.tables: dict[str, str] = {}
        self.figures: dict[str, Figure] = {}

    def table(self, name: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        """Short rows end in empty cells."""
        lines = [header, ["---"] * len(header), *([*row, *[""] * (len(header) - len(row))] for row in rows)]
        self.tables[name] = "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)
        print(f"## {name}\n\n{self.tables[name]}", flush=True)

    def figure(self, name: str, figure: Figure) -> None:
        for ax in figure.axes:
            ax.spines[["top", "right"]].set_visible(False)
        self.figures[name] = figure

    def write(self, folder: Path) -> None:
        self._save_figures(folder)
        text = "\n".join(f"## {name}\n\n{table}" for name, table in self.tables.items())
        (folder / "tables.md").write_text(text, encoding="utf-8")

    def update(self, page: Path) -> None:
        """Replace the table under each `<!-- name -->` line of the page, and the figures beside the page."""
        text = page.read_text(encoding="utf-8")
        for name, table in self.tables.items():
            before, marker, after = text.partition(f"<!-- {name} -->\n\n")
            if not marker:
                raise ValueError(f"{page} has no place for the table {name!r}")
            text = before + marker + table + re.sub(r"\A(\|.*\n)*", "", after)
        page.write_text(text, encoding="utf-8")
        self._save_figures(page.parent)

    def _save_figures(self, folder: Path) -> None:
        (folder / "figures").mkdir(parents=True, exist_ok=True)
        for name, figure in self.figures.items():
            path = folder / "figures" / f"{name}.png"
            plots.save(figure, path, dpi=_DPI)
            # A palette makes the file a third of the size.
            Image.open(path).convert("RGB").quantize(255, Image.Quantize.FASTOCTREE).save(path, optimize=True)
