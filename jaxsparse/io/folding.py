"""A circuit rewritten to take the fewest operations, in the float type that an export will use."""

from typing import Any, NamedTuple

import numpy as np

from jaxsparse.io.circuit import Circuit, Input, Layer

# The most that rounding may move an input, in its standard deviations. Air pressure in hPa moves by 5e-6, and
# the density of wine by 2e-5. Where not even whole numbers are exact, as in a timestamp, the limit is lower.
_MOST_ROUNDING, _MOST_ROUNDING_OF_COUNTS = 1e-4, 1e-5
# A mean within this many standard deviations of 0 costs no digits, so it joins the biases.
_HARMLESS_OFFSET = 3


class Folded(NamedTuple):
    """The scaling is in the weights, and a sigmoid has become a tanh.

    Attributes:
        centres: for each column, what is taken off it before use. A column's fill is its centre, so a missing
            cell becomes 0. A NARX model's outputs come with their centres off, ready to be fed back.
        layers: as the circuit's, for centred inputs.
        relu: whether the units are ReLU; else they are tanh.
    """

    circuit: Circuit
    centres: np.ndarray
    layers: list[Layer]
    relu: bool

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.centres.dtype


def fold(circuit: Circuit, double: bool) -> Folded:
    """Raises ValueError where float cannot hold an input or a weight."""
    dtype: np.dtype[Any] = np.dtype(np.float64 if double else np.float32)
    centres = np.zeros(len(circuit.columns), dtype)
    for read in (read for read in circuit.inputs if read.text is None):
        if not double:
            _check_float_holds(read, circuit.columns[read.column].name)
        if (fill := circuit.columns[read.column].fill) is not None:
            centres[read.column] = fill
        elif abs(read.mean) > _HARMLESS_OFFSET * abs(read.scale):
            centres[read.column] = read.mean
    # What a link reads is gain · (the value held) + offset. And sigmoid(z) = tanh(z/2)/2 + 1/2.
    half = 0.5 if circuit.activation == "sigmoid" else 1.0
    shifts = [(float(centres[read.column]) - read.mean) / read.scale for read in circuit.inputs]
    gain = np.array([1 / read.scale for read in circuit.inputs] + [half] * len(circuit.units))
    offset = np.array(shifts + [1 - half] * len(circuit.units))
    layers = []
    for layer in circuit.layers:
        sources = len(layer.weights)
        weights, bias = layer.weights * gain[:sources, None], layer.bias + offset[:sources] @ layer.weights
        if layer is not circuit.layers[-1]:
            weights, bias = weights * half, bias * half
        elif circuit.fed_back:
            bias = bias - centres[: circuit.fed_back]
        band = layer.band * half**2
        band = band[band > np.finfo(dtype).eps / 2].astype(dtype)
        layers.append(layer._replace(weights=_rounded(weights, dtype), bias=_rounded(bias, dtype), band=band))
    return Folded(circuit, centres, layers, circuit.activation == "relu")


def _refusal(cause: str) -> ValueError:
    return ValueError(f"{cause}. Export in double (double=True, or --double), or shift and scale the data")


def _check_float_holds(read: Input, name: str) -> None:
    size, spread = abs(read.mean), abs(read.scale)
    cause = f"float cannot hold the column {name!r}: its values are {read.mean:.10g} ± {spread:.3g}"
    if not (spread > 1e-30 and size + spread < 1e30):
        raise _refusal(cause)
    step = float(np.spacing(np.float32(size)))
    if step / 2 > spread * (_MOST_ROUNDING if step <= 1 else _MOST_ROUNDING_OF_COUNTS):
        raise _refusal(f"{cause}, where float moves in steps of {step:.3g}")


def _rounded(values: np.ndarray, dtype: np.dtype[Any]) -> np.ndarray:
    largest, limits = np.abs(values).max(initial=0), np.finfo(dtype)
    if largest > float(limits.max) or 0 < largest < float(limits.tiny):
        raise _refusal(f"float cannot hold a weight of {largest:.3g}")
    return values.astype(dtype)
