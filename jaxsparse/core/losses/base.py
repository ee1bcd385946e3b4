"""All that a solver or an estimator needs to know of a loss. Scores and targets are (outputs, rows)."""

from __future__ import annotations

import abc
import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, dataclass_transform

import jax
import numpy as np
from jax import Array

from jaxsparse.core.arrays import xp
from jaxsparse.core.data import Data
from jaxsparse.core.pytree import is_traced
from jaxsparse.core.scaling import Scaling

TINY = 1e-26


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

    adapts: ClassVar[bool] = False
    """Whether it learns a scale from all rows. A network then fits each round to what `on` gives."""

    needs_float64: ClassVar[bool] = False
    """Whether the estimators must not train a large table in float32."""

    merges_rows: ClassVar[bool] = True
    """Whether equal rows are the same as one with their summed weight."""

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

    def on(self, scores: Array, targets: Array, weight: Array) -> Loss:
        """For a loss that `adapts`: a sum over rows, as a pytree, with the scale that these rows show."""
        return self

    def slopes(self, scores: Array, targets: Array) -> tuple[Array, Array]:
        """The first and the second derivative in each score."""
        slope = jax.grad(lambda scores: self.value(scores, targets).sum())
        first, second = jax.jvp(slope, (scores,), (xp.ones_like(scores),))
        return first, xp.maximum(second, 0)

    @property
    def takes_numpy(self) -> bool:
        """Whether it can run `on_numpy`. A user's loss is written in JAX."""
        return type(self).__module__.startswith(f"{__package__}.")

    @property
    def coupled(self) -> bool:
        """Whether scores interact, so that `Terms.curvature` is not all of the Hessian."""
        return False

    @property
    def ignores_shift(self) -> bool:
        """Whether adding one number to all the scores changes nothing."""
        return False

    def hessian(self, scores: Array, targets: Any, weight: Array, terms: Terms) -> Callable[[Array], Array]:
        """How the slope moves with a change in the scores."""
        return lambda change: terms.curvature * change

    def null_value(self, scores: Array, targets: Any, weight: Array) -> Array | None:
        """For a loss on which Newton's method can go far astray, its sum by output where all scores are 0."""
        return None

    def null_curvature(self, targets: Any, weight: Array) -> Array:
        """The curvature along a standardised input, for a model that predicts the mean."""
        return weight.sum() * self.typical_curvature

    def noise_ratio(self, targets: Array, weight: Array) -> Any:
        """The noise's variance over the mean deviance. Rows are on the last axis of both arrays."""
        return 1

    def winsorised(self, scores: np.ndarray, targets: np.ndarray, weight: np.ndarray) -> np.ndarray | None:
        """Less extreme targets that have the same best fit, near `scores`; None if none are needed."""
        return None

    @property
    def ratio(self) -> str | None:
        """What the exponential of a weight is called, if it means anything."""
        return None

    def hessian_root(self, scores: Array, targets: Array, k: Array | int) -> tuple[Array, Array]:
        """Column k of a root L of each row's Hessian, and the residual r that makes Σ L·r its slope."""
        slope, curvature = self.slopes(scores, targets)
        root = xp.sqrt(xp.broadcast_to(curvature, scores.shape)[k] + TINY)
        return root * (xp.arange(len(scores)) == k)[:, None], slope[k] / root

    @property
    def n_classes(self) -> int | None:
        """The number of classes; None if the targets are no labels."""
        return None

    def check(self, data: Data) -> None:
        """Raise an error that names the cause, unless the targets suit this loss or are traced."""
        if not is_traced(data.y, data.weight):
            self.check_targets(np.asarray(data.y)[np.asarray(data.weight) > 0])

    def check_targets(self, y: np.ndarray) -> None:  # noqa: B027
        """The same, for the targets of rows that count."""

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
