"""The rows of a tall table on which a network's shape is found. All rows then set its weights."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxsparse.core.data import Data
from jaxsparse.core.scaling import namespace
from jaxsparse.core.shuffle import shuffled

_FEWEST_ROWS, _ROWS_A_LINK, _LEAST_SHARE = 2048, 30, 1 / 16


def sample_rows(rows: Any, budget: Any, unevenness: Any = 1.0) -> Any:
    """How many of the rows the sample takes."""
    xp = namespace(rows, budget)
    wanted = xp.maximum(_ROWS_A_LINK * budget, _FEWEST_ROWS) * unevenness
    return xp.minimum(xp.maximum(wanted, _LEAST_SHARE * rows), rows)


def unevenness(rows: Data, classes: int | None) -> Array:
    """How many rows tell as much as one would, if all rows and all classes weighed the same."""
    weight = rows.weight
    if classes:
        member = (rows.y if classes > 2 else jnp.concatenate([1 - rows.y, rows.y], axis=1)) > 0
        weight = weight * (member / jnp.maximum(weight @ member, 1e-9)).sum(1)
    return jnp.sum(weight > 0) * jnp.sum(jnp.square(weight / weight.sum()))


def counted_first(weight: Array, key: Array) -> Array:
    """An order of the rows with those of weight 0 last, and the others shuffled if a sample may be taken."""
    counted, rows = weight > 0, jnp.arange(len(weight), dtype=jnp.int32)
    rank = jnp.cumsum(counted, dtype=jnp.int32)
    order = jnp.zeros_like(rows).at[jnp.where(counted, rank - 1, rank[-1] + rows - rank)].set(rows)
    if len(weight) <= _FEWEST_ROWS:
        return order
    return order[shuffled(key, rank[-1] * (rank[-1] > _FEWEST_ROWS), len(weight))]
