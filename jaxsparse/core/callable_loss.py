"""A user's function as a loss. Nothing is known of its units, its lowest value or its smoothness."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsparse.core.data import Data
from jaxsparse.core.implicit import constant
from jaxsparse.core.losses import Loss, Standardised, Terms

_STEPS = 2.0 ** np.arange(30, -31, -1)
# Curvature is measured over the least of these widths across which slopes change by this share.
_WIDTHS, _CHANGE = 4.0 ** np.arange(-5, 2), 0.15


class Targets(NamedTuple):
    """`y` as given, each row's lowest loss, and the units in which scores are about 1 and curvature is 1."""

    y: Array
    floor: Array
    centre: Array
    scale: Array
    curvature: Array


class CallableLoss(Loss):
    """`function(scores, y)` takes two arrays with rows first, of one shape, and gives a loss for each row."""

    function: Callable[[Array, Array], Array]
    flat: bool = True

    @property
    def coupled(self) -> bool:
        return not self.flat

    def check(self, data: Data) -> None:
        y = jax.ShapeDtypeStruct(data.y.shape, data.y.dtype)
        if (shape := jax.eval_shape(self.function, y, y).shape) not in (y.shape, y.shape[:1]):
            raise ValueError(
                f"loss must give a value for each of the {y.shape[0]} rows, not the shape {shape}"
            )

    def metric(self, scores: Array, targets: Array, weight: Array) -> Array:
        return self._raw(scores, targets)

    def value(self, scores: Array, targets: Any) -> Array:
        y, floor, centre, scale, curvature = targets
        return jnp.atleast_2d((self._raw(centre + scale * scores, y) - floor) / (curvature * scale**2))

    def terms(self, scores: Array, targets: Any, weight: Array) -> Terms:
        """At a kink the second derivative is 0, so every row gets what the mean curvature lacks."""

        def value(scores: Array) -> Array:
            return self.value(scores, targets)

        slope = _slope_of(value)
        own = jnp.maximum(_by_output(lambda change: jax.jvp(slope, (scores,), (change,))[1], scores), 0)
        lacking = _mean_curvature(slope, constant(scores), weight, _WIDTHS) - _mean(own, weight)
        terms = value(scores), slope(scores), own + jnp.maximum(lacking, 0)[:, None]
        return Terms(*(jnp.where(weight > 0, term, jnp.nan_to_num(term)) * weight for term in terms))

    def standardised(self, targets: Array, weight: Array) -> Standardised:
        y, weight = constant((targets, weight))

        def losses(scores: Array) -> Array:
            return self._raw(jnp.broadcast_to(scores, y.shape), y)

        mean = _mean(y, weight)[:, None]
        centre = _lowest(lambda scores: _mean(losses(scores)[None], weight), 0 * mean, mean)
        scores, slope = jnp.broadcast_to(centre, y.shape), _slope_of(losses)
        curvature = _mean_curvature(slope, scores, weight, _STEPS[::-2]).mean()
        scale = _mean(jnp.abs(slope(scores)), weight).mean() / curvature
        scale, curvature = (
            jnp.where((scale > 0) & (scale < jnp.inf), unit, 1) for unit in (scale, curvature)
        )
        floor = losses(_lowest(losses, scores, y))
        return Standardised(Targets(targets, floor, centre, scale, curvature), centre[:, 0], scale, curvature)

    def _raw(self, scores: Array, y: Array) -> Array:
        """(rows,), from (outputs, rows)."""
        losses = self.function(scores[0], y[0]) if self.flat else self.function(scores.T, y.T)
        return losses.reshape(y.shape[1], -1).sum(1).astype(scores.dtype)


def _slope_of(losses: Callable[[Array], Array]) -> Callable[[Array], Array]:
    return jax.grad(lambda scores: losses(scores).sum())


def _mean(values: Array, weight: Array) -> Array:
    return jnp.where(weight > 0, values * weight, 0).sum(-1) / weight.sum()


def _by_output(response: Callable[[Array], Array], scores: Array) -> Array:
    """Each output's response to a change of 1 in its own scores."""
    changes = jnp.broadcast_to(
        jnp.eye(len(scores), dtype=scores.dtype)[..., None], (len(scores), *scores.shape)
    )
    return jnp.transpose(jnp.diagonal(jax.vmap(response)(changes)))


def _mean_curvature(slope: Callable[[Array], Array], scores: Array, weight: Array, widths: Any) -> Array:
    """(outputs,): by a central difference of the slopes, so that it counts the rows near a kink."""

    def rise(width: Array) -> Array:
        return _mean(
            _by_output(lambda c: slope(scores + width * c) - slope(scores - width * c), scores), weight
        )

    widths = jnp.asarray(widths, scores.dtype)
    rises = jnp.nan_to_num(jax.vmap(rise)(widths), posinf=0)
    enough = jnp.minimum(_CHANGE * _mean(jnp.abs(slope(scores)), weight), rises.max(0))
    chosen = jnp.argmax(rises >= enough, 0)
    return jnp.divide(rises[chosen, jnp.arange(len(scores))], 2 * widths[chosen])


def _lowest(losses: Callable[[Array], Array], one: Array, other: Array) -> Array:
    """The scores that minimise each column's loss: a search in halving steps, from the better start."""
    outputs, steps = len(one), jnp.asarray(_STEPS, one.dtype)

    def better(best: tuple[Array, Array], scores: Array) -> tuple[Array, Array]:
        lower = (found := losses(scores)) < best[1]
        return jnp.where(lower, scores, best[0]), jnp.where(lower, found, best[1])

    def probe(count: Array, best: tuple[Array, Array]) -> tuple[Array, Array]:
        step = steps[count // outputs] * (jnp.arange(outputs) == count % outputs)[:, None]
        return better(better(best, best[0] + step), best[0] - step)

    start = better(better((one, jnp.full_like(one[0], jnp.inf)), one), other)
    found: Array = lax.fori_loop(0, len(steps) * outputs, probe, start)[0]
    return found
