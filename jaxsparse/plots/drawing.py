"""A model's live links and units."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from jaxsparse.export.graph import ExportGraph, graph_of
from jaxsparse.plots.canvas import BLUE, GREY, ORANGE, canvas, label

# A column with more nodes than this is drawn without names, which would overlap.
_MOST_NAMED = 100
_DASHES = (0, (4, 2))


def network(fitted: Any, names: Sequence[str] | None = None, *, ax: Axes | None = None) -> Figure:
    """Draw a linear model, a network or a NARX model, from its named inputs to its outputs.

    A link's colour is its sign, and its width its strength on standardised inputs. Links that skip a layer
    are dashed. Inputs and units that have no effect are left out.

    Args:
        fitted: an estimator or a model.
        names: a name for each column, in the place of an estimator's own. For NARX: outputs, then inputs.
        ax: axes to draw on.
    """
    graph = graph_of(fitted, names)
    columns = [[read.name for read in graph.inputs], *(layer.names for layer in graph.layers)]
    tallest = min(max(map(len, columns)), _MOST_NAMED)
    figure, ax = canvas(ax, 5 + 1.5 * len(graph.layers), max(2.5 + len(graph.layers), 1.2 + 0.22 * tallest))
    points = [
        np.stack([np.full(len(column), depth), -(np.arange(len(column)) + 0.5) / max(len(column), 1)], axis=1)
        for depth, column in enumerate(columns)
    ]
    key = _draw_links(ax, graph, points) | _draw_inhibition(ax, graph, points)
    for depth, (column, where) in enumerate(zip(columns, points, strict=True)):
        hidden, named = 0 < depth < len(graph.layers), len(column) <= _MOST_NAMED
        face = "white" if hidden else "black"
        ax.plot(*where.T, "ko", markersize=7 if named else 2, markerfacecolor=face, zorder=3, clip_on=False)
        side = {"xytext": (8 if depth else -8, 0), "ha": "left" if depth else "right", "va": "center"}
        for name, point in zip(column, where, strict=True):
            if named and not hidden:
                ax.annotate(label(name), point, textcoords="offset points", fontsize=9, **side)  # type: ignore[arg-type]
    counts = {"inputs": len(graph.inputs), "hidden units": len(graph.units), "links": graph.links}
    ax.set_title(
        "    ".join(f"{name}: {count}" for name, count in counts.items() if count), fontsize="medium"
    )
    ax.set(xlim=(-0.02, len(graph.layers) + 0.02), ylim=(-1, 0))
    ax.set_axis_off()
    below: dict[str, Any] = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "ncols": 4}
    ax.legend(key.values(), key.keys(), frameon=False, fontsize="small", **below)
    return figure


def _draw_links(ax: Axes, graph: ExportGraph, points: list[np.ndarray]) -> dict[str, Line2D]:
    """Draws them, and gives their entries in the legend."""
    key = {"positive": Line2D([], [], color=BLUE), "negative": Line2D([], [], color=ORANGE)}
    along = np.linspace(0, 1, 24)
    curve = np.stack([along, along**2 * (3 - 2 * along)], axis=1)
    for depth, layer in enumerate(graph.layers, start=1):
        source, target = np.nonzero(layer.weights)
        start, end = np.concatenate(points[:depth])[source], points[depth][target]
        weight, size = layer.weights[source, target], np.abs(layer.weights)
        # Each predicted quantity has units of its own, so each gets its own widest link.
        alone = depth == len(graph.layers) and not graph.classes
        strength = np.abs(weight) / (size.max(0, initial=0)[target] if alone else size.max(initial=0))
        paths, skips = start[:, None] + (end - start)[:, None] * curve, start[:, 0] < depth - 1
        for chosen, style in ((~skips, "solid"), (skips, _DASHES)):
            colours, widths = np.where(weight[chosen] > 0, BLUE, ORANGE), 0.4 + 2.6 * strength[chosen]
            lines = LineCollection(list(paths[chosen]), colors=colours, linewidths=widths, alpha=0.75)
            lines.set_linestyle(style)  # type: ignore[arg-type]
            ax.add_collection(lines)
        if skips.any():
            key["span link"] = Line2D([], [], color=GREY, linestyle=_DASHES)
    return key


def _draw_inhibition(ax: Axes, graph: ExportGraph, points: list[np.ndarray]) -> dict[str, Line2D]:
    """Joins next neighbours, between which most of it acts."""
    key = {}
    for layer, where in zip(graph.layers, points[1:], strict=True):
        for unit in np.flatnonzero((np.diff(layer.places) == 1) & (len(layer.band) > 0)):
            (key["inhibition"],) = ax.plot(*where[unit : unit + 2].T, ":", color="black", linewidth=1)
    return key
