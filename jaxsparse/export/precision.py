"""Choosing the float type of an export, by trying float on made-up inputs.

Feedback multiplies rounding. A model of a drive sampled at 1 kHz, whose poles lie next to 1, drifted in float
by most of its output's standard deviation, and in double by 1e-9 of it.
"""

import logging

import numpy as np

from jaxsparse.export.evaluation import free_run, held, outputs_of
from jaxsparse.export.graph import ExportGraph, Input
from jaxsparse.export.lowering import LoweredGraph, lower

log = logging.getLogger(__name__)

TOLERANCE = 1e-5
"""How far rounding may move an export's outputs by default, in their standard deviations."""

# The most that rounding may move an input, in its standard deviations. Air pressure in hPa moves by 5e-6, and
# the density of wine by 2e-5. Where not even whole numbers are exact, as in a timestamp, the limit is lower.
_MOST_ROUNDING, _MOST_ROUNDING_OF_COUNTS = 1e-4, 1e-5
# A trial is shorter than real use, and adds in another order.
_SAFETY = 1.5
_ROWS, _STEPS, _RECORDINGS = 1000, 2000, 32
# Past this many standard deviations, a made-up input has driven the model out of the range that it knows.
_FURTHEST = 4


def lower_for_export(graph: ExportGraph, double: bool, tolerance: float) -> LoweredGraph:
    """In double throughout if asked. Else it takes and gives float, and computes in float if that will do.

    Raises:
        ValueError: where float cannot hold an input.
    """
    check_tolerance(tolerance)
    wide = lower(graph, np.float64)
    if double:
        return wide
    for read in graph.inputs:
        if read.is_number:
            _check_float_holds(read, graph.columns[read.column].name)
    with np.errstate(all="ignore"):
        narrow = lower(graph, np.float32)
        fed_back = any(read.column < graph.fed_back for read in graph.inputs)
        error = _SAFETY * (_drift if fed_back else _error)(narrow, wide)
    if error <= tolerance:
        return narrow
    log.info(
        f"This model computes in double, though it takes and gives float: by a trial, float may be off by "
        f"{error:.2g} of the output's standard deviation. To keep float, raise the tolerance above that."
    )
    return wide._replace(port=narrow.port)


def check_tolerance(tolerance: float) -> float:
    if not tolerance > 0:
        raise ValueError(f"tolerance must be above 0, not {tolerance!r}")
    return tolerance


def _check_float_holds(read: Input, name: str) -> None:
    size, spread = abs(read.mean), abs(read.scale)
    cause = f"float cannot hold the column {name!r}: its values are {read.mean:.10g} ± {spread:.3g}"
    if spread > 1e-30 and size + spread < 1e30:
        step = float(np.spacing(np.float32(size)))
        if step / 2 <= spread * (_MOST_ROUNDING if step <= 1 else _MOST_ROUNDING_OF_COUNTS):
            return
        cause += f", where float moves in steps of {step:.3g}"
    raise ValueError(f"{cause}. Export in double (double=True, or --double), or shift and scale the column")


def _error(narrow: LoweredGraph, wide: LoweredGraph) -> float:
    """The worst error on Gaussian rows, beyond the rounding of the outputs themselves."""
    inputs = wide.graph.inputs
    mean, scale = np.array([read.mean for read in inputs]), np.array([abs(read.scale) for read in inputs])
    raw = np.random.default_rng(0).normal(mean, scale, (_ROWS, len(inputs)))
    found, exact = (outputs_of(one)(held(one, raw)) for one in (narrow, wide))
    error = (np.abs(found - exact) - np.finfo(np.float32).eps * np.abs(exact)).max(0)
    return float(np.where(error <= 0, 0, error / exact.std(0)).max())


def _drift(narrow: LoweredGraph, wide: LoweredGraph) -> float:
    """The worst error in free runs."""
    graph = wide.graph
    mean, scale = np.zeros((2, len(graph.columns)))
    for read in graph.inputs:
        mean[read.column], scale[read.column] = read.mean, abs(read.scale)
    first, fed = max(read.lag for read in graph.inputs), np.flatnonzero(scale[: graph.fed_back])
    raw = held_levels(mean - 2 * scale, mean + 2 * scale, mean[: graph.fed_back], first)
    found, exact = ((free_run(one, raw, first) - mean)[first:, :, fed] / scale[fed] for one in (narrow, wide))
    in_range = np.logical_and.accumulate((np.abs(exact) < _FURTHEST).all(2))
    # A model that leaves its range at once has not been tried.
    return float(np.abs(found - exact)[in_range].max()) if in_range.sum() > _STEPS else np.inf


def held_levels(low: np.ndarray, high: np.ndarray, outputs: np.ndarray, first: int) -> np.ndarray:
    """(samples, recordings, channels): these outputs, and inputs at random levels, held for various times."""
    recordings = np.arange(_RECORDINGS)
    levels = np.random.default_rng(0).uniform(low, high, (first + _STEPS, _RECORDINGS, len(low)))
    raw = levels[np.arange(len(levels))[:, None] // 2 ** (recordings % 9), recordings]
    raw[:, :, : len(outputs)] = outputs
    return np.asarray(raw)
