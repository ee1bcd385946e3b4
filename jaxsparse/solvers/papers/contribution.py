"""Growing and pruning links by their units' contribution rates (eq. 4 of the 2019 paper)."""

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxsparse.models.architecture import Architecture

# Lets a silent unit be ranked by the other end of a link.
_LEAST_RATE = 1e-6


def contribution_rates(architecture: Architecture, weights: Array, activity: Array) -> Array:
    """(sources,): each unit's mean |output| times its summed |outgoing weights|, as a share of its layer."""
    layer = architecture.source_layer
    sent = activity * jnp.abs(weights).sum(1)
    totals = jnp.stack([sent[layer == number].sum() for number in np.unique(layer)])[layer]
    return jnp.minimum(sent / jnp.where(totals > 0, totals, 1) + _LEAST_RATE, 1)


def _both_ends(architecture: Architecture, by_source: Array) -> Array:
    """(sources, targets): the product of the values at a link's ends. An output has the value 1."""
    by_target = jnp.pad(by_source[architecture.inputs :], (0, architecture.outputs), constant_values=1)
    return by_source[:, None] * by_target


def link_to_grow(architecture: Architecture, mask: Array, rates: Array, threshold: ArrayLike) -> Array:
    """A mask of the best free link between units whose rates exceed the threshold; empty if there is none.

    Of equal links, one to an output comes first: without it a unit can never contribute.
    """
    candidates = ~mask & architecture.allowed & _both_ends(architecture, rates > threshold)
    scores = jnp.where(candidates, _both_ends(architecture, rates), -1)
    outputs = architecture.outputs
    return candidates & jnp.roll(_first_highest(jnp.roll(scores, outputs, axis=1)), -outputs, axis=1)


def link_to_prune(architecture: Architecture, mask: Array, rates: Array, threshold: ArrayLike) -> Array:
    """A mask of the worst link between units whose rates are under the threshold; empty if there is none.

    Of equal links, one to an output goes last.
    """
    candidates = mask & _both_ends(architecture, rates < threshold)
    return candidates & _first_highest(jnp.where(candidates, -_both_ends(architecture, rates), -2))


def _first_highest(scores: Array) -> Array:
    """A mask of the highest score; of equals, the first of the earliest target."""
    return (jnp.arange(scores.size) == jnp.argmax(scores.T)).reshape(scores.shape[::-1]).T
