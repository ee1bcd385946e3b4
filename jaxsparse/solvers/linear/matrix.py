"""Standardised inputs that the folds of a sweep share."""

from __future__ import annotations

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsparse.core import xla
from jaxsparse.core.batching import in_any_run
from jaxsparse.core.data import Data
from jaxsparse.core.pytree import pytree
from jaxsparse.core.scaling import Scaling


def _squares_times(columns: Array, values: Array) -> Array:
    return xla.in_blocks(lambda block: jnp.inner(values, block**2), columns)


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
        rank = jnp.cumsum(in_any_run(weight > 0), dtype=jnp.int32)
        a, b, c = X[jnp.sum(rank <= (jnp.arange(3) * rank[-1] // 4)[:, None], axis=1)]
        origin = jnp.clip(c, jnp.minimum(a, b), jnp.maximum(a, b))
        columns = xla.in_blocks(lambda rows: (rows - origin).T, X)
        unclipped = None if bounds is None else columns
        columns = columns if bounds is None else jnp.clip(columns, *(bounds - origin)[..., None])
        share = weight / weight.sum()
        mean, mean_square = columns @ share, _squares_times(columns, share)
        variance = mean_square - mean**2
        varies = allowed & (variance > 256 * jnp.finfo(X.dtype).eps * mean_square)
        return cls(columns, origin, mean, jnp.where(varies, lax.rsqrt(variance), 0), weight, unclipped)

    @property
    def scaling(self) -> Scaling:
        return Scaling(self.origin + self.mean, 1 / jnp.where(self.gain > 0, self.gain, 1))

    def matvec(self, weights: Array) -> Array:
        """(…, inputs) weights to (…, rows) scores."""
        raw = weights * self.gain
        return raw @ self.columns - (raw @ self.mean)[..., None]

    def rmatvec(self, values: Array) -> Array:
        """(…, rows) values to their (…, inputs) products with each input."""
        # A CPU copies the right operand of a product. The barrier keeps the table on the left.
        products = jnp.moveaxis(xla.stored(jnp.inner(self.columns, values)), 0, -1)
        return (products - values.sum(-1, keepdims=True) * self.mean) * self.gain

    def energy(self, curvature: Array, products: Array) -> Array:
        """Σ curvature·x² for each input, given `products = rmatvec(curvature)`."""
        about_origin = (
            _squares_times(self.columns, curvature) - curvature.sum(-1, keepdims=True) * self.mean**2
        )
        return about_origin * self.gain**2 - 2 * self.mean * self.gain * products

    def gather(self, inputs: Array, clipped: bool = False) -> Array:
        """A row of ones for the intercept, then these inputs. An index past the end gives zeros."""
        gain = self.gain.at[inputs].get(mode="fill", fill_value=0)
        offset = jnp.append(-1, self.mean.at[inputs].get(mode="clip") * gain)
        # Any column stands in for the ones, at a gain of 0: joining rows on afterwards costs a slow copy.
        columns = self.columns if clipped or self.unclipped is None else self.unclipped
        chosen = columns.at[jnp.append(0, inputs)].get(mode="clip")
        return chosen * jnp.append(0, gain)[:, None] - offset[:, None]


class Groups:
    """Which inputs are kept or dropped together. Without labels each input is its own group."""

    def __init__(self, labels: tuple[int, ...] | None, inputs: int) -> None:
        self.single = labels is None
        self.of_input = np.arange(inputs) if labels is None else np.asarray(labels)
        self.sizes = np.bincount(self.of_input)
        self.count = len(self.sizes)

    def total(self, values: Array) -> Array:
        """Sum (…, inputs) to (…, groups)."""
        if self.single:
            return values
        return jnp.zeros((*values.shape[:-1], self.count), values.dtype).at[..., self.of_input].add(values)

    def spread(self, values: Array) -> Array:
        """Repeat (…, groups) to (…, inputs)."""
        return values if self.single else values[..., self.of_input]

    def shared(self, values: Array) -> Array:
        """For each of (…, inputs), the sum over its group."""
        return self.spread(self.total(values))

    def norms(self, weights: Array) -> Array:
        """The size of each group's (outputs, inputs) weights."""
        return jnp.sqrt(self.total((weights**2).sum(0)))

    def widest(self, count: int) -> int:
        """The most inputs that `count` groups can hold."""
        return int(np.sort(self.sizes)[::-1][:count].sum())

    def holding(self, inputs: tuple[int, ...]) -> np.ndarray:
        """(groups,) bool: the groups of these inputs."""
        return np.isin(np.arange(self.count), self.of_input[list(inputs)])
