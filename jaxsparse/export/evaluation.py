"""A lowered graph run in NumPy, in its own number format. In integers this is the C, bit for bit."""

from collections.abc import Callable

import numpy as np

from jaxsparse.export.fixed_point import MOST, blended, narrowed, table_tanh
from jaxsparse.export.graph import Layer
from jaxsparse.export.lowering import LoweredGraph

Function = Callable[[np.ndarray], np.ndarray]


def held(lowered: LoweredGraph, raw: np.ndarray, of_inputs: bool = True) -> np.ndarray:
    """The values that the graph holds for its (…, inputs) raw inputs, or for its (…, columns) raw columns."""
    inputs, fixed = lowered.graph.inputs, lowered.fixed
    columns = [read.column for read in inputs] if of_inputs else np.s_[:]
    is_number = np.array([read.is_number for read in inputs], bool) if of_inputs else True
    if fixed is None:
        return np.asarray(raw - lowered.centres[columns] * is_number, lowered.dtype)
    steps = fixed.input_steps if of_inputs else fixed.steps
    return np.asarray(np.rint((raw - fixed.offsets[columns] * is_number) / steps).clip(-MOST, MOST), np.int64)


def sources_of(lowered: LoweredGraph) -> Function:
    """From the inputs as they are held, (rows, inputs), to those and the hidden units."""
    fixed, hidden = lowered.fixed, lowered.layers[:-1]
    unit: Function = np.tanh if fixed is None else lambda drive: table_tanh(fixed.table, drive)
    unit = (lambda drive: np.maximum(drive, 0)) if lowered.relu else unit
    laterals, bounds = [layer.lateral for layer in hidden], lowered.bounds

    def inhibited(drive: np.ndarray, layer: Layer, lateral: np.ndarray) -> np.ndarray:
        if not lateral.any():
            return drive
        if fixed is None:
            return np.asarray(drive - unit(drive) @ lateral)
        distances, activity = np.abs(layer.places - layer.places[:, None]), unit(drive)
        pairs = [(layer.band[distance - 1], activity @ (distances == distance)) for distance in layer.felt]
        return narrowed(drive - blended(pairs, reach=2), 0)

    def sources(values: np.ndarray) -> np.ndarray:
        values = values.clip(*bounds)
        for layer, lateral in zip(hidden, laterals, strict=True):
            drive = values @ layer.weights + layer.bias
            drive = drive if fixed is None else narrowed(drive, layer.shift)
            values = np.concatenate([values, unit(inhibited(drive, layer, lateral))], axis=1)
        return values

    return sources


def outputs_of(lowered: LoweredGraph, saturating: bool = True) -> Function:
    """From the inputs as they are held to the outputs as they are."""
    sources, last = sources_of(lowered), lowered.layers[-1]

    def outputs(values: np.ndarray) -> np.ndarray:
        sums = np.asarray(sources(values) @ last.weights + last.bias)
        return (
            sums
            if lowered.fixed is None
            else narrowed(sums, last.shift)
            if saturating
            else sums >> last.shift
        )

    return outputs


def free_run(lowered: LoweredGraph, raw: np.ndarray, first: int) -> np.ndarray:
    """`raw`, (samples, recordings, channels), with its outputs simulated from sample `first` on."""
    signals, function, fed = held(lowered, raw, of_inputs=False), outputs_of(lowered), lowered.graph.fed_back
    lags, channels = np.reshape([(read.lag, read.column) for read in lowered.graph.inputs], (-1, 2)).T.astype(
        int
    )
    for now in range(first, len(raw)):
        signals[now, :, :fed] = function(signals[now - lags, :, channels].T)
    if lowered.fixed is None:
        return np.asarray(signals + lowered.centres.astype(float))
    return np.asarray(signals * lowered.fixed.steps + lowered.fixed.offsets)
