"""A graph in 16-bit integers, with its error against float64."""

import logging
from typing import Any, NamedTuple

import numpy as np

from jaxsparse.export.calibration import Calibration, calibration_of
from jaxsparse.export.evaluation import free_run, held, outputs_of, sources_of
from jaxsparse.export.fixed_point import MOST, MOST_SHIFT, MOST_SUM, ONE, FixedPoint, tanh_table
from jaxsparse.export.graph import ExportGraph, Layer
from jaxsparse.export.lowering import LoweredGraph, lower

log = logging.getLogger(__name__)

INTEGER_TOLERANCE = 0.01
"""The root mean square error allowed by default, in standard deviations of the output."""

# A value saturates this many times as far from its centre as calibration went: the second if it must.
_HEADROOM, _LEAST_HEADROOM = 2, 1.1
# The spacings of tanh's table that are tried, until the error is this far under the tolerance.
_SPACINGS, _MARGIN = (1 / 4, 1 / 8, 1 / 16), 2
# An output's step may be this share of the error allowed, and it reaches at least so many deviations.
_COARSEST, _LEAST_REACH = 0.3, 16


class Quantised(NamedTuple):
    lowered: LoweredGraph
    error: float
    is_made_up: bool

    @property
    def verdict(self) -> str:
        data = "inputs made up from the training ranges" if self.is_made_up else "the calibration data"
        run = " in free run" * (self.lowered.graph.kind == "narx")
        return f"RMS error against Python{run}: {self.error:.2g} standard deviations, on {data}."


def quantise(fitted: Any, graph: ExportGraph, given: Any, tolerance: float, double: bool) -> Quantised:
    """With the smallest table of tanh that keeps well within the tolerance.

    Raises:
        ValueError: if no table keeps within it.
    """
    exact = lower(graph, np.float64, centred=True)
    calibration, tried = calibration_of(fitted, exact, given), []

    def attempt(spacing: float, headroom: float) -> Quantised:
        lowered = _in_integers(exact, calibration, spacing, headroom, tolerance)
        lowered = lowered._replace(port=np.dtype(np.float64 if double else np.float32))
        return Quantised(lowered, _error(lowered, exact, calibration), calibration.is_made_up)

    for spacing in _SPACINGS if graph.units else _SPACINGS[:1]:
        tried.append(attempt(spacing, _HEADROOM))
        if tried[-1].error <= tolerance / _MARGIN:
            break
    best = min(tried, key=lambda each: each.error)
    best = best if best.error <= tolerance else attempt(_SPACINGS[-1], _LEAST_HEADROOM)
    if not best.error <= tolerance:
        raise ValueError(
            f"16 bits are too few for this model. {best.verdict} That is past the tolerance of "
            f"{tolerance:g}: raise it, or export in float"
        )
    log.info(best.verdict)
    return best


def _error(lowered: Any, exact: LoweredGraph, calibration: Calibration) -> float:
    """That of the worst output."""
    if calibration.runs:
        first, fed = exact.graph.max_lag, exact.graph.fed_back
        errors = [
            (free_run(lowered, np.nan_to_num(run), first) - run)[counts, :fed]
            for run, counts in calibration.runs
        ]
    else:
        # Columns that are drawn apart can give outputs far past the real ones.
        codes = outputs_of(lowered, not calibration.is_made_up)(held(lowered, calibration.inputs))
        found = codes * lowered.fixed.output_steps + lowered.fixed.output_offsets
        errors = [found - outputs_of(exact)(held(exact, calibration.inputs))]
    return float((np.sqrt(np.mean(np.concatenate(errors) ** 2, 0)) / _spreads(calibration)).max())


def _spreads(calibration: Calibration) -> np.ndarray:
    """An output that is constant is measured against its size."""
    size = np.abs(calibration.mean)
    return np.where(calibration.spread > 1e-12 * size, calibration.spread, size + (size == 0))


def _in_integers(
    exact: LoweredGraph, calibration: Calibration, spacing: float, headroom: float, tolerance: float
) -> LoweredGraph:
    graph, fed = exact.graph, exact.graph.fed_back
    reach = np.nan_to_num(np.abs(calibration.ranges - exact.centres).max(0), posinf=0) * headroom
    # A curve is flat past its last knots, so those are its range.
    reach[[read.column for read in graph.inputs if read.piece]] = 0
    for read, bounds in zip(graph.inputs, exact.bounds.T, strict=True):
        if read.piece:
            reach[read.column] = max(reach[read.column], *np.abs(bounds))
        elif read.is_number and not reach[read.column]:
            reach[read.column] = abs(read.scale)
    column_steps = np.where(reach > 0, reach / MOST, 1)
    input_steps = np.array(
        [column_steps[read.column] if read.is_number else 1 / ONE for read in graph.inputs]
    )
    bounds = np.rint(exact.bounds / input_steps).clip(-MOST - 1, MOST).astype(np.int16)
    sizes = np.where([read.is_number for read in graph.inputs], np.abs(bounds.astype(int)).max(0), ONE)
    values, steps, layers = sources_of(exact)(held(exact, calibration.inputs)), input_steps, []
    lags = np.array([read.column for read in graph.inputs] if fed else [], int)

    def quantised(layer: Layer, own: np.ndarray, shift: int | None = None) -> Layer:
        return _quantised(layer, steps, sizes, values[:, : len(steps)].mean(0), own, lags, shift)

    for layer in exact.layers[:-1]:
        sums = values[:, : len(steps)] @ layer.weights + layer.bias
        sum_step = (_HEADROOM * np.abs(sums).max() or 1) / MOST if exact.relu else spacing / 256
        unit_step, count = sum_step if exact.relu else 1 / MOST, len(layer.names)
        # Inhibition reaches only as far as it moves a unit by more than the table's own error.
        band = layer.band[layer.band > spacing**2 / 8] * unit_step / sum_step
        layers.append(quantised(layer, np.full(count, sum_step))._replace(band=band))
        steps, sizes = np.r_[steps, np.full(count, unit_step)], np.r_[sizes, np.full(count, MOST)]
    last = exact.layers[-1]
    if fed:
        offsets, output_steps = exact.centres[:fed], column_steps[:fed]
        layers.append(quantised(last, output_steps))
    else:
        # Scores of classes compare as they are, with each other and with 0.
        offsets, spreads = calibration.mean * (not graph.classes), _spreads(calibration)
        last = last._replace(bias=last.bias - offsets)
        units = np.maximum(_sum_units(last, steps, sizes), spreads / MOST_SUM)
        units = np.full_like(units, units.max()) if graph.classes else units
        needed = (_LEAST_REACH * spreads + np.abs(calibration.mean - offsets)) / MOST
        # A shift by 16 is the quickest, and leaves nothing to saturate.
        shift = np.log2(max((_COARSEST * tolerance * spreads / units).min(), 2 * (needed / units).max(), 1))
        output_steps = units * 2 ** (shift := min(int(shift), MOST_SHIFT))
        layers.append(quantised(last, output_steps, shift))
    fixed = FixedPoint(exact.centres, column_steps, input_steps, offsets, output_steps, tanh_table(spacing))
    return exact._replace(centres=np.zeros(len(reach), np.int16), bounds=bounds, layers=layers, fixed=fixed)


def _sum_units(layer: Layer, steps: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """For each unit, the least that a 1 in its sum can be worth, if no value may overflow it."""
    weights = np.abs(layer.weights * steps[:, None])
    # Each weight may round up by one, and the bias makes up for that on average.
    room = MOST_SUM - 2**MOST_SHIFT - 2 * sizes @ (weights > 0)
    if (room < MOST_SUM / 4).any():
        raise ValueError("a unit of this model has too many links for a sum of 32 bits; export in float")
    units = np.maximum((sizes @ weights + np.abs(layer.bias)) / room, weights.max(0, initial=0) / (MOST - 1))
    return np.asarray(units).clip(1e-300)


def _quantised(
    layer: Layer,
    steps: np.ndarray,
    sizes: np.ndarray,
    means: np.ndarray,
    own: np.ndarray,
    lags: np.ndarray,
    shift: int | None,
) -> Layer:
    """For sources with these steps, largest codes and means, and sums with their `own` steps after the shift.

    `lags` has the channel of each of the first sources, if they are lags.
    """
    if shift is None:
        shift = min(int(np.floor(np.log2((own / _sum_units(layer, steps, sizes)).min()))), MOST_SHIFT)
    if shift < 0:
        raise ValueError("this model's weights are too large for 16 bits; export in float")
    units = own / 2**shift
    wanted = layer.weights * steps[:, None] / units
    weights = np.rint(wanted)
    for rows in (np.flatnonzero(lags == channel) for channel in np.unique(lags)):
        # The gain at rest hangs on the sum over a channel's lags, so that is what is rounded.
        weights[rows] = np.diff(np.rint(np.cumsum(wanted[rows], 0)), axis=0, prepend=0)
    bias = layer.bias / units + (means / steps).clip(-sizes, sizes) @ (wanted - weights) + 2**shift // 2
    return layer._replace(weights=weights.astype(np.int16), bias=np.rint(bias).astype(np.int32), shift=shift)
