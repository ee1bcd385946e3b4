"""Masks of the highest scores, in one array or over several."""

import math
from collections.abc import Callable, Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxsparse.core import xla
from jaxsparse.core.arrays import scattered, top_k, xp

_LOWEST, _HIGHEST = np.int32(-1), np.int32(2**31 - 1)


def top_mask(scores: Array, count: ArrayLike, most: int | None = None) -> Array:
    """True for exactly the `count` highest scores along the last axis; of equal scores the first wins.

    `most` is a bound on a traced count, which saves sorting all the scores.
    """
    _, order = top_k(scores, min(most or scores.shape[-1], scores.shape[-1]))
    if scores.ndim == 1:
        return scattered(xp.zeros(len(scores), bool), order, xp.arange(len(order)) < count)
    kept = jnp.broadcast_to(jnp.arange(order.shape[-1]) < count, order.shape)
    return jnp.put_along_axis(jnp.zeros(scores.shape, bool), order, kept, axis=-1, inplace=False)


def top_masks(
    scores: Sequence[Array], room: Array, costs: Sequence[int], pool: Callable[[Array], Array]
) -> list[Array]:
    """Masks that take entries from the highest score down until the next would not fit.

    It counts, and needs no sort and no copy into one array.
    Of equal scores the first wins. Each array keeps its best entry, if the room allows that for all of them.

    Args:
        scores: Arrays of scores, none negative. NaN counts as 0.
        room: For each array, the total cost that its pool may keep.
        costs: For each array, the cost of one entry.
        pool: Gives each array the sum over the arrays that it shares its room with.

    >>> scores = [jnp.array([5.0, 7.0, 7.0]), jnp.array([1.0, 2.0])]
    >>> masks = top_masks(scores, jnp.array([2, 2]), [1, 1], lambda each: jnp.full(2, each.sum()))
    >>> [mask.tolist() for mask in masks]
    [[False, True, False], [False, True]]
    """
    cost = jnp.asarray(costs, jnp.int32)

    def spent(masks: Sequence[Array]) -> Array:
        return pool(cost * jnp.stack([mask.sum(dtype=jnp.int32) for mask in masks]))

    starts = np.cumsum([0, *(score.size for score in scores)])
    earliness = [
        _HIGHEST - int(start) - _positions(score.shape) for start, score in zip(starts, scores, strict=False)
    ]
    all_fit = pool(cost) <= room
    # Stored once: XLA may round a recomputed score differently, and the count would then be off.
    scores = xla.stored(list(scores))
    keys = []
    for index, (score, early) in enumerate(zip(scores, earliness, strict=True)):
        # Floats that are not negative have the order of their bits.
        key = lax.bitcast_convert_type(jnp.where(score > 0, score, 0).astype(jnp.float32), jnp.int32)
        best = early == jnp.where(key == key.max(), early, _LOWEST).max()
        keys.append(jnp.where(best & all_fit[index], _HIGHEST, key))

    cut = _lowest_cut(lambda cut: spent([key > cut[i] for i, key in enumerate(keys)]), room)

    def with_ties(tie_cut: Array) -> list[Array]:
        return [
            (key > cut[i]) | ((key == cut[i]) & (early > tie_cut[i]))
            for i, (key, early) in enumerate(zip(keys, earliness, strict=True))
        ]

    return with_ties(_lowest_cut(lambda tie_cut: spent(with_ties(tie_cut)), room, first=_HIGHEST))


def _positions(shape: tuple[int, ...]) -> Array:
    """`arange(size).reshape(shape)`, without the reshape that would gather a sharded array."""
    steps = [
        lax.broadcasted_iota(jnp.int32, shape, axis) * math.prod(shape[axis + 1 :])
        for axis in range(len(shape))
    ]
    return sum(steps, jnp.zeros(shape, jnp.int32))


def _lowest_cut(spent_above: Callable[[Array], Array], room: Array, first: np.int32 = _LOWEST) -> Array:
    """Bisect for a cut that fills the room, or else the lowest that fits in it. `first` is tried first."""

    def halve(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        low, high, cut = carry
        spent = spent_above(cut)
        high = jnp.where(spent <= room, cut, high)
        low = jnp.where(spent == room, cut, jnp.where(spent > room, jnp.minimum(cut, high - 1) + 1, low))
        return low, high, (low & high) + ((low ^ high) >> 1)  # the mean, without overflow

    bounds = jnp.full(room.shape, _LOWEST), jnp.full(room.shape, _HIGHEST), jnp.full(room.shape, first)
    cut: Array = lax.while_loop(lambda carry: (carry[0] < carry[1]).any(), halve, bounds)[1]
    return cut
