"""Losses: all that a solver or an estimator needs to know of one. Scores and targets are (outputs, rows)."""

import abc
import dataclasses
from typing import Any, ClassVar, NamedTuple, dataclass_transform

import jax
import numpy as np
from jax import Array
from scipy.special import expit, log_softmax, softmax

from jaxsparse.core.arrays import fori_loop, on_numpy, xp
from jaxsparse.core.data import Data, check_labels, labels_fit
from jaxsparse.core.scaling import Scaling, namespace

# How far past its margin a row can fall before its loss levels off.
_MARGIN_REACH = 1.5
_TINY = 1e-26
_NOISE_STEPS, _MOST_LOG_ODDS = 5, 50

SIGNIFICANT_GAIN = 8.0
"""The rise in the log-likelihood that shows wrong labels: four standard deviations, which a row or two that
are merely surprising do not give. Below it, scores stay the log-odds of the probabilities."""


class Terms(NamedTuple):
    """A loss by row, with its first derivative and a non-negative second one, each times the row's weight.

    Each is (outputs, rows), or (1, rows) where all outputs share it.
    """

    value: Array
    slope: Array
    curvature: Array


class Standardised(NamedTuple):
    """What a linear model is fitted to; the mean and scale of its scores; and what the loss is divided by."""

    targets: Any
    mean: Array
    scale: Array
    curvature: Any = 1.0


@dataclass_transform(frozen_default=True)
class Loss(abc.ABC):
    """A negative log-likelihood, or what stands in for one: half the squared error, for instance.

    A new loss needs `value`, and `link` and `mean` if its scores are not predictions. A subclass is a frozen
    dataclass, whose annotated attributes are its settings. They are static: a new value compiles anew.
    """

    additive: ClassVar[bool] = False
    """Whether it depends on score − target alone. Targets may then be shifted and scaled freely."""

    quadratic: ClassVar[bool] = False
    """Whether it is least squares, which one Newton step solves."""

    separable: ClassVar[bool] = True
    """Whether it is a sum of terms that each depend on one row. Networks take only such a loss."""

    known_dispersion: ClassVar[bool] = False
    """Whether the mean fixes the noise. Otherwise the noise is estimated from the loss."""

    typical_curvature: ClassVar[float] = 1.0
    """The second derivative at a score of 0. It sizes the first annealing steps."""

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(frozen=True)(cls)

    @abc.abstractmethod
    def value(self, scores: Array, targets: Array) -> Array:
        """The loss of each row: (outputs, rows), or (1, rows). It is 0 for a perfect fit."""

    def link(self, mean: Any) -> Any:
        """The score that predicts this mean."""
        return mean

    def mean(self, scores: Any) -> Any:
        """The prediction: the inverse of `link`."""
        return scores

    def metric(self, scores: Array, targets: Array, weight: Array) -> Array:
        """(rows,): what validation takes the mean of. Only a loss that is not `separable` reads `weight`."""
        return self.value(scores, targets).sum(0)

    def terms(self, scores: Array, targets: Array, weight: Array) -> Terms:
        """On all rows at once, so that a loss which is not `separable` can override it."""
        return Terms(
            *(term * weight for term in (self.value(scores, targets), *self.slopes(scores, targets)))
        )

    def slopes(self, scores: Array, targets: Array) -> tuple[Array, Array]:
        """The first and the second derivative in each score."""
        slope = jax.grad(lambda scores: self.value(scores, targets).sum())
        first, second = jax.jvp(slope, (scores,), (xp.ones_like(scores),))
        return first, xp.maximum(second, 0)

    @property
    def takes_numpy(self) -> bool:
        """Whether it can run `on_numpy`. A user's loss is written in JAX."""
        return type(self).__module__ == __name__

    @property
    def coupled(self) -> bool:
        """Whether a row's outputs interact, so that `Terms.curvature` is only its Hessian's diagonal."""
        return False

    def hessian_times(self, scores: Array, terms: Terms, weight: Array, change: Array) -> Array:
        """How the slope moves with this change in the scores."""
        return terms.curvature * change

    def hessian_root(self, scores: Array, targets: Array, k: Array | int) -> tuple[Array, Array]:
        """Column k of a root L of each row's Hessian, and the residual r that makes Σ L·r its slope."""
        slope, curvature = self.slopes(scores, targets)
        root = xp.sqrt(xp.broadcast_to(curvature, scores.shape)[k] + _TINY)
        return root * (xp.arange(len(scores)) == k)[:, None], slope[k] / root

    @property
    def n_classes(self) -> int | None:
        """The number of classes; None if the targets are no labels."""
        return None

    def check(self, data: Data) -> None:  # noqa: B027
        """Raise an error that names the cause, unless the targets suit this loss or are traced."""

    def accepts(self, data: Data) -> Any:
        """The same check, for traced targets."""
        return True

    def shape(self, y: Any) -> tuple[int, ...]:
        """The shape of one row's score."""
        return tuple(y.shape[1:])

    def targets(self, y: Array) -> Array:
        """A user's `y` as (outputs, rows)."""
        return y.reshape(len(y), -1).T

    def scaling(self, targets: Array, weight: Array) -> Scaling:
        """For each output, the standardisation of scores under which 0 predicts the mean."""
        if self.additive:
            return Scaling.learn(targets.T, weight)
        centre = self.link(targets @ weight / weight.sum())
        return Scaling(centre, xp.ones_like(centre))

    def scaled(self, targets: Array, scaling: Scaling) -> Array:
        """The targets that standardised scores are fitted to."""
        scaled: Array = self.mean(scaling.apply(self.link(targets).T).T)
        return scaled

    def standardised(self, targets: Array, weight: Array) -> Standardised:
        """With one scale for all outputs, so that their errors add in the user's units."""
        each = self.scaling(targets, weight)
        scaling = Scaling(each.mean, xp.sqrt(xp.mean(each.scale**2)))
        return Standardised(self.scaled(targets, scaling), scaling.mean, scaling.scale)


class Squared(Loss):
    """Half the squared error. Its metric is the squared error, as a mean over the outputs."""

    additive = quadratic = True

    def value(self, scores: Array, targets: Array) -> Array:
        return xp.square(scores - targets) / 2

    def slopes(self, scores: Array, targets: Array) -> tuple[Array, Array]:
        return scores - targets, xp.ones_like(scores[:1])

    def metric(self, scores: Array, targets: Array, weight: Array) -> Array:
        return xp.square(scores - targets).mean(0)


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

    def brier(self, scores: Array, targets: Array) -> Array:
        """(rows,): the squared error of the probabilities."""
        return xp.square(self.mean(scores) - targets).sum(0)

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

    def hessian_times(self, scores: Array, terms: Terms, weight: Array, change: Array) -> Array:
        if not self.coupled:
            return super().hessian_times(scores, terms, weight, change)
        probability: Array = self.mean(scores)
        return weight * probability * (change - (probability * change).sum(0))

    def hessian_root(self, scores: Array, targets: Array, k: Array | int) -> tuple[Array, Array]:
        if not self.coupled:
            return super().hessian_root(scores, targets, k)
        probability = self.mean(scores)
        root = xp.sqrt(probability[k] + _TINY)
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

    @on_numpy()
    def significant_noise(self, scores: np.ndarray, targets: np.ndarray, weight: np.ndarray) -> float:
        """ε for a fitted model; 0 if that does about as well."""
        right = expit((2 * targets - 1) * scores)
        noise = self._noise(right, weight, 4 * _NOISE_STEPS)
        gain = np.sum(weight * np.log(self._mixed(right, noise) / self._mixed(right, 0)))
        return float(noise) if gain > SIGNIFICANT_GAIN else 0.0

    def _mixed(self, probability: Any, noise: Any) -> Any:
        return noise + (1 - 2 * noise) * probability + _TINY

    def _noise(self, right: Any, weight: Any, steps: int = _NOISE_STEPS) -> Any:
        """ε times the likelihood's slope is concave, so Newton's method from above finds its last root."""

        gap, floor = 1 - 2 * right, right + _TINY

        def improve(_: Any, noise: Any) -> Any:
            ratio = gap / (floor + noise * gap)
            slope, bend = (weighted := weight * ratio).sum(), noise * (weighted * ratio).sum()
            return xp.where(slope < 0, noise * bend / (bend - xp.minimum(slope, -_TINY)), noise)

        return fori_loop(steps, improve, xp.asarray(self.most, right.dtype))


_NAMED: dict[str, type[Loss]] = {"margin": Margin, "logistic": Logistic, "squared": Squared}


def _log_softmax(scores: Array) -> Array:
    return jax.nn.log_softmax(scores, axis=0) if namespace(scores) is not np else log_softmax(scores, axis=0)


def as_loss(loss: str | Loss, classes: int = 2) -> Loss:
    """The loss of this name, or the object itself."""
    if isinstance(loss, Loss):
        return loss
    if (kind := _NAMED.get(loss)) is None:
        raise ValueError(f"loss must be one of {', '.join(map(repr, _NAMED))} or a Loss, not {loss!r}")
    return kind(classes) if issubclass(kind, ClassLoss) else kind()


def winners(scores: Array) -> Array:
    """(rows,): the class that each row's scores favour."""
    return (scores[0] > 0).astype(xp.int32) if len(scores) == 1 else scores.argmax(0)
