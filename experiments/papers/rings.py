"""Figure 2 of the 2019 paper: from the regular ring to a random graph, with clustering and path length."""

import jax
import numpy as np
from jax import Array
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from experiments.papers.report import Report
from experiments.papers.scale import Scale
from jaxsparse.models.topology import clustering, path_length, watts_strogatz
from jaxsparse.plots.canvas import BLUE, GREY, ORANGE, new_figure

NODES, DEGREE = 20, 4
MORE_NODES = 100
CHANCES = np.array([0, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1])
SHOWN = (0, 4, 7)


def measured(nodes: int, seeds: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Graphs, C and L, by chance and seed."""

    def one(seed: Array, chance: Array) -> tuple[Array, Array, Array]:
        graph = watts_strogatz(jax.random.fold_in(jax.random.key(0), seed), nodes, DEGREE, chance)
        return graph, clustering(graph), path_length(graph)

    graphs, C, L = jax.jit(jax.vmap(jax.vmap(one, (0, None)), (None, 0)))(np.arange(seeds), CHANCES)
    return np.asarray(graphs), np.asarray(C), np.asarray(L)


def draw_ring(ax: Axes, graph: np.ndarray, regular: np.ndarray) -> None:
    angle = 2 * np.pi * np.arange(NODES) / NODES
    # Nodes alternate between two circles, or the edges to second neighbours would hide behind the first.
    places = np.column_stack([np.sin(angle), np.cos(angle)]) * (1 - 0.2 * (np.arange(NODES)[:, None] % 2))
    for edges, colour in ((graph & regular, GREY), (graph & ~regular, ORANGE)):
        ax.add_collection(
            LineCollection(list(places[np.argwhere(np.triu(edges))]), colors=colour, linewidths=1)
        )
    ax.plot(*places.T, "o", color=BLUE, markersize=5)
    ax.set_aspect("equal")
    ax.axis("off")


def remake(scale: Scale, report: Report) -> None:
    graphs, C, L = measured(NODES, scale.seeds)
    figure = new_figure(11, 2.8)
    *rings, curves = figure.subplots(1, 4, width_ratios=[1, 1, 1, 1.5])
    for ax, index in zip(rings, SHOWN, strict=True):
        draw_ring(ax, graphs[index, 0], graphs[0, 0])
        ax.set_title(f"p = {CHANCES[index]:g}")
    for nodes, style, both in (
        (NODES, "-", (C, L)),
        (MORE_NODES, "--", measured(MORE_NODES, scale.seeds)[1:]),
    ):
        for name, colour, values in zip("CL", (BLUE, ORANGE), both, strict=True):
            relative = np.median(values[1:], axis=1) / values[0, 0]
            curves.plot(CHANCES[1:], relative, style, color=colour, label=f"{name}, {nodes} nodes")
    curves.set(xscale="log", xlabel="p", ylabel="median, over that at p = 0", ylim=(0, 1.05))
    curves.legend(frameon=False, fontsize=8)
    report.figure("slinn-figure-2", figure)
    rows = [[f"{CHANCES[i]:g}", *(f"{v[i].mean():.2f} ± {v[i].std():.2f}" for v in (C, L))] for i in SHOWN]
    report.table("rings", ["p", "clustering C (mean ± sd)", "path length L"], rows)
