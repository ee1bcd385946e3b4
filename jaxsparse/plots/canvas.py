"""What all plots share: figures, colours, safe labels and saving."""

import io
import os
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jaxsparse.core.files import atomic_write

# Okabe and Ito's colours, which stay apart for colour-blind readers.
BLUE, ORANGE, GREY = "#0072B2", "#D55E00", "#8C8C8C"
COLOURS = (BLUE, ORANGE, "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")

_LONGEST_LABEL = 40


class _Figure(Figure):
    def _repr_png_(self) -> bytes:
        """Lets a notebook show the figure without pyplot."""
        picture = io.BytesIO()
        self.savefig(picture, format="png")
        return picture.getvalue()


def new_figure(width: float, height: float) -> Figure:
    return _Figure(figsize=(width, height), layout="constrained")


def canvas(ax: Axes | None, width: float = 6.4, height: float = 4.0) -> tuple[Figure, Axes]:
    """The user's axes or new ones, with their figure."""
    ax = new_figure(width, height).subplots() if ax is None else ax
    ax.spines[["top", "right"]].set_visible(False)
    return ax.get_figure(root=True), ax  # type: ignore[return-value]


def label(text: object) -> str:
    r"""A user's text on one short line, with nothing that matplotlib would take for a formula.

    >>> print(label("$x^$\n"))
    \$x^\$\n
    """
    line = "".join(sign if sign.isprintable() else ascii(sign)[1:-1] for sign in str(text))
    if len(line) > _LONGEST_LABEL:
        # The end often tells like names apart, and holds a lag.
        line = f"{line[: _LONGEST_LABEL - 13]}…{line[-12:]}"
    return line.replace("$", r"\$")


def labels(names: Any, count: int, stem: str = "x") -> list[str]:
    """A label for each of `count` things, numbered if there are no names."""
    if names is not None and len(names) != count:
        raise ValueError(f"{count} names are needed, but {len(names)} were given")
    return [f"{stem}{index}" for index in range(count)] if names is None else [label(name) for name in names]


def scale_for(values: Any) -> str:
    """A logarithmic scale for positive values that span more than a factor of 30, else a linear one."""
    finite = np.asarray(values, float)[np.isfinite(values)]
    return "log" if finite.size and 0 < 30 * finite.min() < finite.max() else "linear"


def save(figure: Figure, path: str | os.PathLike[str], *, dpi: int = 150) -> None:
    """Write a figure, whole or not at all, in the format that the suffix names: PNG if there is none."""
    with atomic_write(path) as file:
        figure.savefig(file, format=Path(path).suffix[1:].lower() or "png", dpi=dpi)
