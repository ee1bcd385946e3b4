"""A graph rewritten to take the fewest operations, in the number format that an export will use."""

from typing import Any, NamedTuple

import numpy as np

from jaxsparse.export.fixed_point import FixedPoint
from jaxsparse.export.graph import ExportGraph, Layer

# A mean within this many standard deviations of 0 costs no digits, so it joins the biases.
_HARMLESS_OFFSET = 3


class LoweredGraph(NamedTuple):
    """The scaling is in the weights, and a sigmoid has become a tanh.

    Attributes:
        centres: for each column, what is taken off it before use. A column's fill is its centre, so a missing
            cell becomes 0. A NARX model's outputs come with their centres off, ready to be fed back.
        bounds: (2, inputs), what each centred input is clipped to.
        layers: as the graph's, for centred inputs.
        relu: whether the units are ReLU; else they are tanh.
        port: the type that goes in and comes out. `dtype` is the one computed in.
        fixed: what the numbers mean, where they are integers. The centres are then its offsets.
    """

    graph: ExportGraph
    centres: np.ndarray
    bounds: np.ndarray
    layers: list[Layer]
    relu: bool
    port: np.dtype[Any]
    fixed: FixedPoint | None = None

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.centres.dtype


def lower(graph: ExportGraph, dtype: Any, centred: bool = False) -> LoweredGraph:
    """With `centred`, every number has a centre, and not only one that is far from 0."""
    centres = np.zeros(len(graph.columns), dtype)
    for read in (read for read in graph.inputs if read.is_number):
        if (fill := graph.columns[read.column].fill) is not None:
            centres[read.column] = fill
        elif centred or abs(read.mean) > _HARMLESS_OFFSET * abs(read.scale):
            centres[read.column] = read.mean
    # What a link reads is gain · (the value held) + offset. And sigmoid(z) = tanh(z/2)/2 + 1/2.
    half = 0.5 if graph.activation == "sigmoid" else 1.0
    shifts = [
        (float(centres[read.column]) * read.is_number - read.mean) / read.scale for read in graph.inputs
    ]
    gain = np.array([1 / read.scale for read in graph.inputs] + [half] * len(graph.units))
    offset = np.array(shifts + [1 - half] * len(graph.units))
    layers = []
    for layer in graph.layers:
        sources = len(layer.weights)
        weights, bias = layer.weights * gain[:sources, None], layer.bias + offset[:sources] @ layer.weights
        if layer is not graph.layers[-1]:
            weights, bias = weights * half, bias * half
        elif graph.fed_back:
            bias = bias - centres[: graph.fed_back]
        band = layer.band * half**2
        band = band[band > np.finfo(dtype).eps / 2].astype(dtype)
        layers.append(layer._replace(weights=weights.astype(dtype), bias=bias.astype(dtype), band=band))
    pieces = np.reshape([read.piece or (-np.inf, np.inf) for read in graph.inputs], (-1, 2))
    bounds = (pieces.T - centres[[read.column for read in graph.inputs]]).astype(dtype)
    return LoweredGraph(graph, centres, bounds, layers, graph.activation == "relu", centres.dtype)
