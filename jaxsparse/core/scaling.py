"""Standardisation that is learnt from weighted rows and kept in a model."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxsparse.core import arrays
from jaxsparse.core.pytree import pytree


def namespace(*values: Any) -> Any:
    """NumPy if every array is NumPy's, so that host float64 stays float64; otherwise `jax.numpy`."""
    return np if all(isinstance(array, np.ndarray | np.generic) for array in values) else jnp


def take(array: Any, index: Any, axis: int = -1, blank: Any = 0) -> Any:
    """The entries at `index` along an axis, counted from the end, with `blank` where the index is −1."""
    xp = namespace(array, index)
    present = (index >= 0).reshape(-1, *[1] * (-1 - axis))
    return xp.where(present, xp.take(array, index, axis), xp.asarray(blank, array.dtype))


@pytree
class Scaling:
    """The map `(x - mean) / scale`, by column."""

    mean: Any
    scale: Any

    @classmethod
    def identity(cls, width: int, dtype: Any) -> Scaling:
        return cls(arrays.xp.zeros(width, dtype), arrays.xp.ones(width, dtype))

    @classmethod
    def learn(cls, columns: Any, weight: Any) -> Scaling:
        """The weighted mean and standard deviation. A constant column gets scale 1 and maps to exactly 0."""
        xp = namespace(columns, weight)
        share = weight / weight.sum()
        # Measured from a row that counts, a constant column is exactly 0 and an offset costs no digits.
        origin = columns[xp.argmax(weight > 0)]
        shifted = columns - origin
        offset = share @ shifted
        variance = share @ xp.square(shifted - offset)
        return cls(origin + offset, xp.sqrt(xp.where(variance > 0, variance, 1)))

    def apply(self, raw: Any) -> Any:
        return (raw - self.mean) / self.scale

    def undo(self, scaled: Any) -> Any:
        return scaled * self.scale + self.mean

    @property
    def inverse(self) -> Scaling:
        """The scaling whose `apply` is this one's `undo`."""
        return Scaling(-self.mean / self.scale, 1 / self.scale)

    def after(self, first: Scaling) -> Scaling:
        """The one scaling that applies `first` and then this one."""
        return Scaling(first.undo(self.mean), first.scale * self.scale)

    def take(self, columns: Any) -> Scaling:
        """The scaling of these columns; the identity where a column is −1."""
        return Scaling(take(self.mean, columns), take(self.scale, columns, blank=1))
