"""Losses for class labels."""

import math
from collections.abc import Callable
from typing import Any, ClassVar

import jax
import numpy as np
from jax import Array
from scipy.special import expit, log_softmax, softmax

from jaxsparse.core.arrays import fori_loop, on_numpy, xp
from jaxsparse.core.data import Data, check_labels, labels_fit
from jaxsparse.core.losses.base import TINY, Loss, Terms
from jaxsparse.core.scaling import Scaling, namespace

# How far past its margin a row can fall before its loss levels off.
_MARGIN_REACH = 1.5
_NOISE_STEPS, _MOST_LOG_ODDS = 5, 50

SIGNIFICANT_GAIN = 8.0
"""The rise in the log-likelihood that shows wrong labels: four standard deviations, which a row or two that
are merely surprising do not give. Below it, scores stay the log-odds of the probabilities."""


class ClassLoss(Loss):
    """Targets are 1 for a row's class and else 0: one output for two classes, and one a class for more."""

    classes: int = 2

    known_dispersion = True
    gives_log_odds: ClassVar[bool] = True
    """Whether fitted scores are log-odds as they stand."""

    def __post_init__(self) -> None:
        if self.classes < 2:
            raise ValueError(f"classes must be at least 2, not {self.classes}")

    @property
    def n_classes(self) -> int:
        return self.classes

    def mean(self, scores: Any) -> Any:
        """Log-odds as probabilities, in the same shape."""
        if namespace(scores) is np:
            return expit(scores) if self.classes == 2 else softmax(scores, axis=0)
        return jax.nn.sigmoid(scores) if self.classes == 2 else jax.nn.softmax(scores, axis=0)

    @property
    def ratio(self) -> str | None:
        return "odds ratio" if self.classes == 2 else None

    def brier(self, scores: Array, targets: Array) -> Array:
        """(rows,): the squared error of the probabilities."""
        return xp.square(self.mean(scores) - targets).sum(0)

    def null_curvature(self, targets: Any, weight: Array) -> Array:
        shares = targets @ weight / weight.sum()
        return 4 * weight.sum() * self.typical_curvature * xp.mean(shares * (1 - shares))

    def check(self, data: Data) -> None:
        check_labels(data, self.classes)

    def accepts(self, data: Data) -> Any:
        return labels_fit(data, self.classes)

    def shape(self, y: Any) -> tuple[int, ...]:
        return () if self.classes == 2 else (self.classes,)

    def targets(self, y: Array) -> Array:
        member = (y > 0)[None] if self.classes == 2 else y == xp.arange(self.classes, dtype=y.dtype)[:, None]
        return member.astype(y.dtype)

    def scaling(self, targets: Array, weight: Array) -> Scaling:
        return Scaling.identity(len(targets), targets.dtype)

    def scaled(self, targets: Array, scaling: Scaling) -> Array:
        return targets


class Margin(ClassLoss):
    """Ho-Kashyap's loss with its margins solved for, and bounded so that a wrong label cannot dominate."""

    gives_log_odds = False

    def value(self, scores: Array, targets: Array) -> Array:
        return _MARGIN_REACH**2 / 2 * self._shortfall(scores, targets)[1]

    def slopes(self, scores: Array, targets: Array) -> tuple[Array, Array]:
        shortfall, lost = self._shortfall(scores, targets)
        trust = xp.where(shortfall > 0, 1 - lost, 0)
        return (1 - 2 * targets) * shortfall * trust, trust

    def _shortfall(self, scores: Array, targets: Array) -> tuple[Array, Array]:
        """How far each row falls short of its margin, and the share of the greatest loss that this costs."""
        shortfall = xp.maximum(1 - (2 * targets - 1) * scores, 0)
        return shortfall, -xp.expm1(-((shortfall / _MARGIN_REACH) ** 2))


class Logistic(ClassLoss):
    """Cross-entropy: of a sigmoid for two classes, of a softmax for more. Targets may be probabilities."""

    typical_curvature = 0.25

    def value(self, scores: Array, targets: Array) -> Array:
        if self.coupled:
            return -(targets * _log_softmax(scores)).sum(0, keepdims=True)
        return xp.logaddexp(-targets * scores, (1 - targets) * scores)

    def slopes(self, scores: Array, targets: Array) -> tuple[Array, Array]:
        probability = self.mean(scores)
        return probability - targets, probability * (1 - probability)

    @property
    def coupled(self) -> bool:
        return self.classes > 2

    ignores_shift = coupled

    def hessian(self, scores: Array, targets: Any, weight: Array, terms: Terms) -> Callable[[Array], Array]:
        if not self.coupled:
            return super().hessian(scores, targets, weight, terms)
        probability: Array = self.mean(scores)
        return lambda change: weight * probability * (change - (probability * change).sum(0))

    def null_value(self, scores: Array, targets: Any, weight: Array) -> Array:
        return weight.sum() * math.log(self.classes)

    def hessian_root(self, scores: Array, targets: Array, k: Array | int) -> tuple[Array, Array]:
        if not self.coupled:
            return super().hessian_root(scores, targets, k)
        probability = self.mean(scores)
        root = xp.sqrt(probability[k] + TINY)
        return root * ((xp.arange(len(scores)) == k)[:, None] - probability), -targets[k] / root


class NoisyLogistic(ClassLoss):
    """Cross-entropy of p = ε + (1 − 2ε)·σ(score) for two classes: each label is wrong with the chance ε.

    At any scores, ε is the likeliest from 0 to `most`. Where that is 0, this is `Logistic`. Otherwise it
    is bounded, and a wrong label cannot dominate.
    """

    most: Any = 0.25

    separable = False
    typical_curvature = 0.25

    def __post_init__(self) -> None:
        if self.classes != 2:
            raise ValueError(f"a chance of wrong labels is learnt for two classes, not {self.classes}")

    def value(self, scores: Array, targets: Array) -> Array:
        return self.terms(scores, targets, xp.ones_like(scores[0])).value

    def metric(self, scores: Array, targets: Array, weight: Array) -> Array:
        right = self.mean((2 * targets - 1) * scores)
        return -xp.log(self._mixed(right, self._noise(right, weight))[0])

    def terms(self, scores: Array, targets: Array, weight: Array) -> Terms:
        sign = 2 * targets - 1
        # One exponential gives both probabilities, each with all its digits.
        odds = xp.exp(xp.minimum(-sign * scores, _MOST_LOG_ODDS))
        right = 1 / (1 + odds)
        wrong = odds * right
        noise = self._noise(right, weight)
        likelihood, rise = self._mixed(right, noise), (1 - 2 * noise) * right * wrong
        # Fisher's information stands in for the curvature, which is negative far on the wrong side.
        information = rise / likelihood * rise / self._mixed(wrong, noise)
        return Terms(-weight * xp.log(likelihood), -weight * sign * rise / likelihood, weight * information)

    def null_value(self, scores: Array, targets: Any, weight: Array) -> Array:
        return weight.sum() * math.log(self.classes)

    @on_numpy()
    def significant_noise(self, scores: np.ndarray, targets: np.ndarray, weight: np.ndarray) -> float:
        """ε for a fitted model; 0 if that does about as well."""
        right = expit((2 * targets - 1) * scores)
        noise = self._noise(right, weight, 4 * _NOISE_STEPS)
        gain = np.sum(weight * np.log(self._mixed(right, noise) / self._mixed(right, 0)))
        return float(noise) if gain > SIGNIFICANT_GAIN else 0.0

    def _mixed(self, probability: Any, noise: Any) -> Any:
        return noise + (1 - 2 * noise) * probability + TINY

    def _noise(self, right: Any, weight: Any, steps: int = _NOISE_STEPS) -> Any:
        """ε times the likelihood's slope is concave, so Newton's method from above finds its last root."""

        gap, floor = 1 - 2 * right, right + TINY

        def improve(_: Any, noise: Any) -> Any:
            ratio = gap / (floor + noise * gap)
            slope, bend = (weighted := weight * ratio).sum(), noise * (weighted * ratio).sum()
            return xp.where(slope < 0, noise * bend / (bend - xp.minimum(slope, -TINY)), noise)

        return fori_loop(steps, improve, xp.asarray(self.most, right.dtype))


def _log_softmax(scores: Array) -> Array:
    return jax.nn.log_softmax(scores, axis=0) if namespace(scores) is not np else log_softmax(scores, axis=0)


def winners(scores: Array) -> Array:
    """(rows,): the class that each row's scores favour."""
    return (scores[0] > 0).astype(xp.int32) if len(scores) == 1 else scores.argmax(0)
