"""Standardised inputs that the folds of a sweep share."""

from __future__ import annotations

from dataclasses import replace
from typing import Self

from jax import Array

from jaxsparse.core import xla
from jaxsparse.core.arrays import gathered, inner, xp
from jaxsparse.core.batching import in_any_run
from jaxsparse.core.data import Data
from jaxsparse.core.pytree import pytree
from jaxsparse.core.scaling import Scaling


@pytree
class StandardisedMatrix:
    """The matrix `(columns - mean) * gain`, (inputs, rows), which is never formed.

    Only `mean` and `gain` depend on the row weights, so a `vmap` over folds holds one copy of the data.
    `gain` is 0 for an input that is constant or not allowed. Where cells were clipped, `unclipped` holds
    the columns that `gather` reads.
    """

    columns: Array
    origin: Array
    mean: Array
    gain: Array
    weight: Array
    unclipped: Array | None = None

    @classmethod
    def of(cls, data: Data, allowed: Array, bounds: Array | None = None) -> StandardisedMatrix:
        X, _, weight = data
        # Any typical value will do to keep an offset from eating digits: take the median of three rows.
        # They count in some run, since a row of weight 0 may hold anything.
        rank = xp.cumsum(in_any_run(weight > 0), dtype=xp.int32)
        a, b, c = X[xp.sum(rank <= (xp.arange(3) * rank[-1] // 4)[:, None], axis=1)]
        origin = xp.clip(c, xp.minimum(a, b), xp.maximum(a, b))
        columns = xla.in_blocks(lambda rows: (rows - origin).T, X)
        unclipped = None if bounds is None else columns
        columns = columns if bounds is None else xp.clip(columns, *(bounds - origin)[..., None])
        return cls(columns, origin, origin, origin, weight, unclipped)._standardised(allowed)

    def _standardised(self, allowed: Array) -> Self:
        """With `mean` and `gain` filled in."""
        share = self.weight / self.weight.sum()
        mean, mean_square = self.columns @ share, self._squares_times(share)
        variance = mean_square - mean**2
        varies = allowed & (variance > 256 * xp.finfo(mean.dtype).eps * mean_square)
        return replace(self, mean=mean, gain=varies / xp.sqrt(xp.where(varies, variance, 1)))

    @property
    def scaling(self) -> Scaling:
        return Scaling(self.origin + self.mean, 1 / xp.where(self.gain > 0, self.gain, 1))

    def matvec(self, weights: Array) -> Array:
        """(…, inputs) weights to (…, rows) scores."""
        raw = weights * self.gain
        return raw @ self.columns - (raw @ self.mean)[..., None]

    def rmatvec(self, values: Array) -> Array:
        """(…, rows) values to their (…, inputs) products with each input."""
        return (self._times(values) - values.sum(-1, keepdims=True) * self.mean) * self.gain

    def energy(self, curvature: Array, products: Array) -> Array:
        """Σ curvature·x² for each input, given `products = rmatvec(curvature)`."""
        about_origin = self._squares_times(curvature) - curvature.sum(-1, keepdims=True) * self.mean**2
        return about_origin * self.gain**2 - 2 * self.mean * self.gain * products

    def gather(self, inputs: Array, clipped: bool = False) -> Array:
        """A row of ones for the intercept, then these inputs. An index past the end gives zeros."""
        gain = gathered(self.gain, inputs)
        one = xp.ones(1, gain.dtype)
        offset = xp.append(-one, self.mean.take(inputs, mode="clip") * gain)
        # Any column stands in for the ones, at a gain of 0: joining rows on afterwards costs a slow copy.
        chosen = self._chosen(xp.append(xp.int32(0), inputs), clipped)
        return chosen * xp.append(0 * one, gain)[:, None] - offset[:, None]

    def _chosen(self, inputs: Array, clipped: bool) -> Array:
        columns = self.columns if clipped or self.unclipped is None else self.unclipped
        return columns.take(inputs, axis=0, mode="clip")

    def _times(self, values: Array) -> Array:
        # A CPU copies the right operand of a product. The barrier keeps the table on the left.
        return xp.moveaxis(xla.stored(inner(self.columns, values)), 0, -1)

    def _squares_times(self, values: Array) -> Array:
        return xla.in_blocks(lambda block: inner(values, block**2), self.columns)
