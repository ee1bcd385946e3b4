"""The worth of a unit, given that units like it can take over its work.

Ranked one by one, the units that stay are often near twins, and what the others did is lost.
"""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import Array, lax

# Units are compared within blocks of so many, so that time and memory grow in proportion to the layer.
_BLOCK = 128
_OWN = 0.01  # the share of a unit that not even an exact twin can replace


def harms_of_removal(scores: Array, present: Array, *leaves: Array, axes: Sequence[int]) -> Array:
    """For each unit, the harm done by the time the optimal brain surgeon takes it out.

    Args:
        scores: each unit's harm if no other makes up for it.
        present: False for units that are gone. They hand their work on first, and get 0.
        leaves: those that hold the units.
        axes: for each leaf, its axis over the units.
    """
    count, dtype = scores.size, jnp.promote_types(scores.dtype, jnp.float32)
    blocks = -(-count // _BLOCK)
    size = -(-count // blocks)

    def in_blocks(leaf: Array, axis: int = 0) -> Array:
        rows = jnp.moveaxis(leaf, axis, 0).reshape(count, -1).astype(dtype)
        return jnp.pad(rows, ((0, blocks * size - count), (0, 0))).reshape(blocks, size, -1)

    cosines = [
        _cosines(in_blocks(leaf, axis)) for leaf, axis in zip(leaves, axes, strict=True) if leaf.size > count
    ]
    # Twins read alike and write alike. Where only one side is known, it stands for both.
    sides = cosines * 2 if len(cosines) == 1 else cosines or [jnp.zeros((blocks, size, size), dtype)]
    likeness = jnp.where(jnp.eye(size, dtype=bool), 1, (1 - _OWN) * functools.reduce(jnp.multiply, sides))
    harms = jax.vmap(_eliminate)(likeness, *(in_blocks(part.ravel())[..., 0] for part in (scores, present)))
    return harms.ravel()[:count].reshape(scores.shape)


def _cosines(blocks: Array) -> Array:
    directions = jnp.nan_to_num(blocks / jnp.linalg.norm(blocks, axis=2, keepdims=True), posinf=0, neginf=0)
    return jnp.matmul(directions, directions.mT, precision="highest")


def _eliminate(likeness: Array, scores: Array, present: Array) -> Array:
    def remove(carry: tuple[Array, ...], _: None) -> tuple[tuple[Array, ...], tuple[Array, Array]]:
        inverse, work, left, done = carry
        harms = present * jnp.square(work) / jnp.diagonal(inverse)
        unit = jnp.argmin(jnp.where(left, harms, jnp.inf))
        pull = inverse[unit] / inverse[unit, unit]
        # It must rise, so that a cut at any height follows the order of removal.
        done = jnp.fmax(1.0001 * done, harms[unit])
        rest = inverse - pull[:, None] * inverse[unit], work - work[unit] * pull, left.at[unit].set(False)
        return (*rest, done), (unit, done)

    start: tuple[Array, ...] = (
        jnp.linalg.inv(likeness),
        jnp.sqrt(scores),
        jnp.ones(len(scores), bool),
        0 * present[0],
    )
    order, harms = lax.scan(remove, start, length=len(scores))[1]
    return jnp.zeros_like(scores).at[order].set(harms)
