"""Losses of linear scores. Scores and targets are (outputs, rows)."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

# How far past its margin a row can fall before its loss levels off.
_MARGIN_REACH = 1.5


class Terms(NamedTuple):
    """A loss by row, with its first derivative and a non-negative second one.

    Each is (outputs, rows), or (1, rows) where all outputs share it.
    """

    value: Array
    slope: Array
    curvature: Array


Loss = Callable[[Array, Array], Terms]


def squared(scores: Array, targets: Array) -> Terms:
    error = scores - targets
    return Terms(error**2 / 2, error, jnp.ones_like(error[:1]))


def margin(scores: Array, signs: Array) -> Terms:
    """Ho-Kashyap's loss with its margins solved for, and bounded so that a wrong label cannot dominate."""
    shortfall = jnp.maximum(1 - signs * scores, 0)
    lost = -jnp.expm1(-((shortfall / _MARGIN_REACH) ** 2))
    trust = jnp.where(shortfall > 0, 1 - lost, 0)
    return Terms(_MARGIN_REACH**2 / 2 * lost, -signs * shortfall * trust, trust)


def logistic(scores: Array, shares: Array) -> Terms:
    """Cross-entropy against probabilities: of a sigmoid for one output, of a softmax for several."""
    if len(scores) == 1:
        value = jax.nn.softplus(scores) - shares * scores
        probability = jax.nn.sigmoid(scores)
    else:
        log_probability = jax.nn.log_softmax(scores, axis=0)
        value = -(shares * log_probability).sum(0, keepdims=True)
        probability = jnp.exp(log_probability)
    return Terms(value, probability - shares, probability * (1 - probability))


def probabilities(scores: Array) -> Array:
    """Log-odds as probabilities, in the same shape."""
    return jax.nn.sigmoid(scores) if len(scores) == 1 else jax.nn.softmax(scores, axis=0)


def winners(scores: Array) -> Array:
    """(rows,): the class that each row's scores favour."""
    return (scores[0] > 0).astype(jnp.int32) if len(scores) == 1 else scores.argmax(0)
