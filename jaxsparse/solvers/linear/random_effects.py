"""Levels of a text column as random effects: shrunk together, by as much as their own evidence asks.

The effects of a column's levels have the prior N(0, noise/α). Integrating them out adds ½·Σ log(1 + q/α) to
the penalised loss, q being what the rows say of a level. That is the price of its effective degrees of
freedom. At the best α, a column of noise gains nothing, however many levels it has.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jax import Array

from jaxsparse.core.arrays import xp
from jaxsparse.solvers.linear.groups import Groups

# The values of α that are tried. A level with α rows is shrunk by half, under the squared loss.
_STRENGTHS = 2 ** np.arange(-20, 16, 0.5)[:, None]


class RandomEffects(NamedTuple):
    """For each input, or for each row of an active matrix.

    Attributes:
        unit: the squared effect of a standardised weight of 1; 0 for an input that is no level.
        family: its group. The levels of a group share their α.
        information: q.
    """

    unit: Array
    family: Array
    information: Array

    @classmethod
    def of(cls, levels: Array, groups: Groups, gain: Array, curvature: Array) -> RandomEffects:
        """`curvature` is the loss's along a standardised input."""
        unit = xp.where(levels, gain**2, 0)
        return cls(unit, groups.of_input, xp.where(unit > 0, curvature / unit, 0))

    def price(self, strength: Array) -> Array:
        """Of each level, for one output, in units of the noise."""
        return xp.log1p(self.information / strength) / 2

    def fitted(self, weights: Array, noise: Array) -> Array:
        """For each level, the α under which its column's (outputs, inputs) weights cost least."""
        tried = xp.asarray(_STRENGTHS, weights.dtype)
        costs = tried * self.unit * (weights**2).sum(0) / 2 + noise * len(weights) * self.price(tried)
        return tried[self._by_column(costs).argmin(0), 0]

    def revised(self, weights: Array, strength: Array, noise: Array) -> Array:
        """From weights that were fitted under `strength`, the α that is best once they are fitted anew."""
        curvature = self.information * self.unit
        gradient = (curvature + strength * self.unit) * weights
        return self.promising(self._by_column, gradient, curvature[None] + (self.unit == 0), noise)

    def promising(
        self, by_column: Callable[[Array], Array], gradient: Array, curvature: Array, noise: Array
    ) -> Array:
        """For each level, the α under which adding its column gains most.

        `gradient` and `curvature` are (outputs, inputs). `by_column` gives each level its column's sum.
        """
        tried = xp.asarray(_STRENGTHS, gradient.dtype)
        falls = (gradient[:, None] ** 2 / (curvature[:, None] + tried * self.unit)).sum(0) / 2
        return tried[by_column(falls - noise * len(gradient) * self.price(tried)).argmax(0), 0]

    def _by_column(self, values: Array) -> Array:
        same = (self.family[:, None] == self.family) & (self.unit > 0)[:, None]
        return values @ same.astype(values.dtype)
