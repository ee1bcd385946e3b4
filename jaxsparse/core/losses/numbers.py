"""Losses for measurements, counts and positive amounts."""

from typing import Any

import jax
import numpy as np
from jax import Array

from jaxsparse.core.arrays import fori_loop, on_numpy, xp
from jaxsparse.core.data import Data
from jaxsparse.core.losses.base import TINY, Loss, Standardised, Terms
from jaxsparse.core.scaling import Scaling, namespace

# Huber's bend, in scales, at which normal noise costs 5% in efficiency. For such noise: the mean square of a
# residual that is clipped there, and the share of the residuals that are not clipped.
_BEND, _CLIPPED_SQUARE, _UNCLIPPED = 1.345, 0.710164548, 0.821374
_SCALE_STEPS, _WINSORISED = 10, 10.0
# Its exponential fits float32, so that a row of weight 0 never makes 0 × infinity.
_MOST_EXPONENT = 60


class Squared(Loss):
    """Half the squared error. Its metric is the squared error, as a mean over the outputs."""

    additive = quadratic = True

    def value(self, scores: Array, targets: Array) -> Array:
        return xp.square(scores - targets) / 2

    def slopes(self, scores: Array, targets: Array) -> tuple[Array, Array]:
        return scores - targets, xp.ones_like(scores[:1])

    def metric(self, scores: Array, targets: Array, weight: Array) -> Array:
        return xp.square(scores - targets).mean(0)


class Huber(Loss):
    """Quadratic within 1.345 scales and linear beyond, with the scale learnt too: Huber's proposal 2.

    Σ σ·(ρ(r/σ) + β/2) is convex in the weights and σ together. The value is its square, scaled to be half the
    squared error for normal noise, so that a ridge and the evidence mean what they do in least squares.
    """

    additive = adapts = needs_float64 = True

    def value(self, scores: Array, targets: Array) -> Array:
        return self.terms(scores, targets, xp.ones_like(scores[0])).value

    def on(self, scores: Array, targets: Array, weight: Array) -> "_FixedHuber":
        return _FixedHuber(_huber_scale(scores - targets, weight))

    def terms(self, scores: Array, targets: Array, weight: Array) -> Terms:
        fixed = self.on(scores, targets, weight)
        value, slope, curvature = fixed.terms(scores, targets, weight)
        value += weight * _CLIPPED_SQUARE / 2 * fixed.scale**2
        gain = value.sum(-1, keepdims=True) / (weight.sum() * (_UNCLIPPED * fixed.scale) ** 2)
        return Terms(gain / 2 * value, gain * slope, gain * curvature)

    def metric(self, scores: Array, targets: Array, weight: Array) -> Array:
        """The clipped squared error, whose mean is the square of the scale."""
        bend = _BEND * _huber_scale(scores - targets, weight)
        return xp.square(xp.clip(scores - targets, -bend, bend)).mean(0) / _CLIPPED_SQUARE

    @on_numpy()
    def winsorised(self, scores: np.ndarray, targets: np.ndarray, weight: np.ndarray) -> np.ndarray | None:
        # Far targets would swamp the value, which sets the tolerances and the estimate of the noise.
        residuals: Any = targets - scores
        reach = _WINSORISED * _huber_scale(residuals, weight)  # type: ignore[arg-type]
        nearer = np.clip(residuals, -reach, reach)
        return scores + nearer if (abs(residuals) @ weight > 2 * abs(nearer) @ weight).any() else None


@jax.tree_util.register_dataclass
class _FixedHuber(Loss):
    """`scale` is (outputs, 1)."""

    scale: Any

    def value(self, scores: Array, targets: Array) -> Array:
        clipped = xp.clip(scores - targets, -_BEND * self.scale, _BEND * self.scale)
        return clipped * (scores - targets - clipped / 2)

    def slopes(self, scores: Array, targets: Array) -> tuple[Array, Array]:
        # The curvature of reweighted least squares, whose steps never overshoot.
        curvature = self.scale / xp.maximum(self.scale, xp.abs(scores - targets) / _BEND)
        return curvature * (scores - targets), curvature


def _huber_scale(residuals: Array, weight: Array) -> Array:
    """(outputs, 1): the σ at which the clipped squares have the mean that they would for normal noise."""
    squares, share = residuals**2, weight / weight.sum()
    first = squares @ share[:, None] / _CLIPPED_SQUARE

    def improve(_: Any, variance: Array) -> Array:
        # The equation is concave and piecewise linear, so Newton's method from above solves it.
        inside = squares <= _BEND**2 * variance
        room = _CLIPPED_SQUARE - _BEND**2 * (xp.where(inside, 0, share)).sum(-1, keepdims=True)
        return xp.where(room > 0, xp.where(inside, squares, 0) @ share[:, None] / room, variance)

    return xp.sqrt(fori_loop(_SCALE_STEPS, improve, first) + xp.finfo(first.dtype).eps ** 1.5 * first + TINY)


class _LogLink(Loss):
    """Half a deviance, for scores that are the log of the mean. The dispersion is learnt."""

    needs_float64 = True

    def link(self, mean: Any) -> Any:
        return namespace(mean).log(mean)

    def mean(self, scores: Any) -> Any:
        return namespace(scores).exp(scores)

    def metric(self, scores: Array, targets: Array, weight: Array) -> Array:
        return 2 * self.value(scores, targets).mean(0)

    def scaled(self, targets: Array, scaling: Scaling) -> Array:
        return targets * xp.exp(-scaling.mean)[..., None]

    def null_value(self, scores: Array, targets: Any, weight: Array) -> Array:
        return self.value(xp.zeros_like(scores), targets) @ weight[:, None]


class Poisson(_LogLink):
    """For counts, or rates that are weighted by their exposure."""

    @property
    def ratio(self) -> str:
        return "rate ratio"

    def value(self, scores: Array, targets: Array) -> Array:
        return _exp(scores) - targets * (scores + 1 - _log(targets))

    def slopes(self, scores: Array, targets: Array) -> tuple[Array, Array]:
        mean = _exp(scores)
        return mean - targets, mean

    def standardised(self, targets: Array, weight: Array) -> Standardised:
        found = super().standardised(targets, weight)
        return found._replace(curvature=xp.exp(found.mean).mean())

    def noise_ratio(self, targets: Array, weight: Array) -> Any:
        # With a small share q of counts above 0, the deviance falls short of the noise as −q·log q does.
        share = xp.minimum(((targets > 0) * weight).sum() / (xp.ones_like(targets) * weight).sum(), 1 / np.e)
        return 1 / (TINY - np.e * share * _log(share))

    def accepts(self, data: Data) -> Any:
        return ((data.y.T >= 0) | (data.weight == 0)).all() & (data.weight @ data.y > 0).all()

    def check_targets(self, y: np.ndarray) -> None:
        if y.min() < 0:
            raise ValueError(
                f"the Poisson loss takes counts, but y holds negative values, down to {y.min():g}"
            )
        if not y.any(0).all():
            raise ValueError("every count in y is 0, so there is no rate to learn")


class Gamma(_LogLink):
    """For positive amounts whose noise grows in proportion to them."""

    @property
    def ratio(self) -> str:
        return "mean ratio"

    def value(self, scores: Array, targets: Array) -> Array:
        excess = _log(targets) - scores
        return _exp(excess) - excess - 1

    def slopes(self, scores: Array, targets: Array) -> tuple[Array, Array]:
        ratio = _exp(_log(targets) - scores)
        return 1 - ratio, ratio

    def accepts(self, data: Data) -> Any:
        return ((data.y.T > 0) | (data.weight == 0)).all()

    def check_targets(self, y: np.ndarray) -> None:
        if y.min() <= 0:
            raise ValueError(
                f"the gamma loss takes positive amounts, but y holds zero or negative values ({y.min():g})"
                + "; the Poisson loss takes zeros" * bool(y.min() == 0)
            )


def _exp(values: Array) -> Array:
    return xp.exp(xp.minimum(values, _MOST_EXPONENT))


def _log(targets: Array) -> Array:
    """0 for a target of 0, and for whatever a row of weight 0 holds."""
    return xp.log(xp.where(targets > 0, targets, 1))
