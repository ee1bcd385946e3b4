"""How much the loss depends on each weight: the mean size of its gradient, as a row's times a column's.

Single weights' gradients are too noisy to rank by, and the two factors take almost no memory.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array


class Sensitivity(NamedTuple):
    """Gradient sizes of one leaf, summed over its second longest axis and over its longest.

    `typical` is the root mean square gradient of the kept weights, in the last batch.
    """

    rows: Array
    columns: Array
    typical: Array


def _axes(leaf: Array) -> tuple[tuple[int, ...], ...]:
    """What each factor is a sum over. A vector keeps a value for each weight."""
    order = np.argsort(leaf.shape, stable=True).tolist()
    return tuple(order[-2:-1]), tuple(order[-1:])


def unknown(leaf: Array) -> Sensitivity:
    rows, columns = (jnp.zeros_like(leaf).sum(axis) for axis in _axes(leaf))
    return Sensitivity(rows, columns, jnp.full((), jnp.inf, leaf.dtype))


def observed(
    known: Sequence[Sensitivity], grads: Sequence[Array], gates: Sequence[Array]
) -> list[Sensitivity]:
    """With one more batch. Each batch counts alike, so a spike that the optimiser clips cannot dominate."""
    found = list(map(_of_batch, grads, gates))
    total = sum(one.rows.sum() for one in found)
    return [
        Sensitivity(
            before.rows + _finite(one.rows / total).astype(one.rows.dtype),
            before.columns + _finite(one.columns / total).astype(one.rows.dtype),
            one.typical,
        )
        for before, one in zip(known, found, strict=True)
    ]


def of_weights(sensitivity: Sensitivity, leaf: Array, power: Array) -> Array:
    """Each weight's sensitivity, to this power. It is never 0, so size decides where there is no gradient."""
    across, along = _axes(leaf)
    rows, columns = jnp.expand_dims(sensitivity.rows, across), jnp.expand_dims(sensitivity.columns, along)
    shares = _finite(rows / rows.sum(along, keepdims=True))
    return (shares + 1e-12) ** power * (columns + 1e-12) ** power


def _of_batch(grad: Array, gates: Array) -> Sensitivity:
    """A normalisation layer magnifies the gradient of a unit with no weight left, so that is capped."""
    size, is_open = _finite(jnp.abs(grad)), jnp.broadcast_to(gates > 0, grad.shape)
    factors = []
    for axis in _axes(grad):
        sums = size.sum(axis)
        factors.append(jnp.minimum(sums, jnp.where(is_open.any(axis), sums, 0).max()))
    total = jnp.minimum(*(factor.sum() for factor in factors))
    rows, columns = (factor * _finite(total / factor.sum()) for factor in factors)
    return Sensitivity(rows, columns, jnp.sqrt(jnp.mean(jnp.square(size), where=is_open)))


def _finite(values: Array) -> Array:
    return jnp.where(jnp.isfinite(values), values, 0)
