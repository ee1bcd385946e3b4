"""16-bit values and 32-bit sums: the arithmetic, as C and NumPy both do it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

MOST, MISSING, NEW_TEXT = 32767, -32768, -1
ONE = 4096
"""A text's input where the cell holds it: about a number's standard deviation."""

MOST_SHIFT = 16
MOST_SUM = MOST * 2**MOST_SHIFT
"""No sum is larger, whatever its values. So none overflows, and a shift by 16 needs no saturation."""


class FixedPoint(NamedTuple):
    """What a lowered graph's integers mean: a value is `offset + step * code`.

    Attributes:
        offsets: for each column; `steps` likewise.
        input_steps: for each of the graph's inputs.
        output_offsets: for each output; `output_steps` likewise.
        table: tanh, in steps of 1 / `MOST`, at every 256th code of a unit's sum.
    """

    offsets: np.ndarray
    steps: np.ndarray
    input_steps: np.ndarray
    output_offsets: np.ndarray
    output_steps: np.ndarray
    table: np.ndarray


def narrowed(sums: np.ndarray, shift: int) -> np.ndarray:
    return np.asarray(np.clip(sums >> shift, -MOST, MOST))


def blend_codes(weights: Sequence[float], reach: int) -> tuple[list[int], int]:
    """Integers and a shift for these weights, on values of up to `reach` times `MOST`."""
    sizes = np.abs(weights)
    room = min(MOST / sizes.max(), (MOST_SUM / (reach * (MOST + 1)) - len(sizes)) / sizes.sum())
    shift = int(np.clip(np.floor(np.log2(room)), 0, MOST_SHIFT)) if (sizes % 1).any() else 0
    return [round(weight * 2**shift) for weight in weights], shift


def blended(terms: Sequence[tuple[float, Any]], reach: int = 1) -> np.ndarray:
    """Σ weight · value, rounded."""
    codes, shift = blend_codes([weight for weight, _ in terms], reach)
    return narrowed(
        sum(code * value for code, (_, value) in zip(codes, terms, strict=True)) + 2**shift // 2, shift
    )


def tanh_table(spacing: float) -> np.ndarray:
    """As far as tanh differs from 1 by more than lines between the entries do from it."""
    exact = np.tanh(np.arange(0, np.arctanh(1 - spacing**2 / 100) + spacing, spacing))
    # Raised by the mean gap between the curve and its chords.
    return np.asarray(
        np.rint(MOST * np.minimum(exact + spacing**2 / 6 * exact * (1 - exact**2), 1)), np.int16
    )


def table_tanh(table: np.ndarray, codes: np.ndarray) -> np.ndarray:
    place, part = np.divmod(np.abs(codes), 256)
    low, high = (table[np.minimum(place + step, len(table) - 1)].astype(np.int64) for step in (0, 1))
    return np.asarray(np.sign(codes) * (low + ((high - low) * part >> 8)))
