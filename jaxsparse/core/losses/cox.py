"""Cox's partial likelihood, with Efron's handling of ties."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from jax import Array

from jaxsparse.core.arrays import on_numpy, segment_sum, xp
from jaxsparse.core.data import Data
from jaxsparse.core.losses.base import TINY, Loss, Standardised, Terms

# Every risk stays above 0 in float32, however far a score lies below the highest.
_LEAST_EXPONENT = -60


class RiskSets(NamedTuple):
    """The rows from the longest time to the shortest. All but `place` are in that order.

    Attributes:
        order: the row at each place; `place` is its inverse.
        event: the weight of a row's event; 0 if it is censored.
        first: the first place with the same time; `last` is the last.
        spent: for the l-th of d tied events, from 0, l / d: the share of them that has left its risk set.
        mean_weight: for an event, the mean weight of those at its time.
    """

    order: Array
    place: Array
    event: Array
    first: Array
    last: Array
    spent: Array
    mean_weight: Array

    @classmethod
    def of(cls, targets: Array, weight: Array) -> RiskSets:
        order = xp.argsort(-targets[0], stable=True)
        time, event = -targets[0][order], ((targets[1] > 0) * weight)[order]
        first, last = xp.searchsorted(time, time), xp.searchsorted(time, time, side="right") - 1
        happened = event > 0
        before = xp.cumsum(happened) - happened
        tied = xp.maximum((before + happened)[last] - before[first], 1).astype(event.dtype)
        spent = happened * (before - before[first]).astype(event.dtype) / tied
        mean_weight = happened * segment_sum(event, first, len(event))[first] / tied
        return cls(order, xp.argsort(order), event, first, last, spent, mean_weight)

    def at_risk(self, values: Array) -> Array:
        """For each event, the sum of the values in its risk set."""
        return xp.cumsum(values)[self.last] - self.spent * self._tied(values)

    def endured(self, values: Array) -> Array:
        """For each row, the sum over the events in whose risk sets it is: `at_risk` transposed."""
        return xp.cumsum(values[::-1])[::-1][self.first] - (self.event > 0) * self._tied(self.spent * values)

    def hazards(self, scores: Array, weight: Array) -> tuple[Array, Array, Array]:
        """Each row's score less the highest, its weighted risk, and the sum of those in its risk set."""
        lowered = (scores[0] - xp.where(weight > 0, scores[0], -xp.inf).max())[self.order]
        risk = weight[self.order] * xp.exp(xp.clip(lowered, _LEAST_EXPONENT, 0))
        return lowered, risk, xp.where(self.event > 0, self.at_risk(risk), 1)

    def _tied(self, values: Array) -> Array:
        return segment_sum((self.event > 0) * values, self.first, len(values))[self.first]


class Cox(Loss):
    """`y` is (rows, 2): the time, and 1 for an event or 0 for censoring. Scores are log hazard ratios.

    Tied events share their mean weight, as in R's `coxph`.
    """

    separable = merges_rows = False
    known_dispersion = needs_float64 = True

    @property
    def ratio(self) -> str:
        return "hazard ratio"

    @property
    def coupled(self) -> bool:
        return True

    ignores_shift = coupled

    def shape(self, y: Any) -> tuple[int, ...]:
        return ()

    def value(self, scores: Array, targets: Array) -> Array:
        weight = xp.ones_like(scores[0])
        return self.terms(scores, RiskSets.of(targets, weight), weight).value

    def metric(self, scores: Array, targets: Array, weight: Array) -> Array:
        """The loss less that of equal hazards, for each event: so a model that helps is below 0."""
        sets = RiskSets.of(targets, weight)
        own, null = (self.terms(part, sets, weight).value[0] for part in (scores, xp.zeros_like(scores)))
        return (own - null) / xp.where(weight > 0, weight, 1) * (weight.sum() / (sets.event.sum() + TINY))

    def standardised(self, targets: Array, weight: Array) -> Standardised:
        zero = xp.zeros(1, weight.dtype)
        return Standardised(RiskSets.of(targets, weight), zero, zero[0] + 1)

    def null_curvature(self, targets: Any, weight: Array) -> Array:
        return xp.sum(targets.event)

    def terms(self, scores: Array, targets: Any, weight: Array) -> Terms:
        """The curvature is each row's expected events, which bounds the Hessian."""
        sets: RiskSets = targets
        lowered, risk, total = sets.hazards(scores, weight)
        expected = risk * sets.endured(sets.mean_weight / total)
        parts = sets.mean_weight * xp.log(total) - sets.event * lowered, expected - sets.event, expected
        return Terms(*(part[sets.place][None] for part in parts))

    def hessian(self, scores: Array, targets: Any, weight: Array, terms: Terms) -> Callable[[Array], Array]:
        sets: RiskSets = targets
        _, risk, total = sets.hazards(scores, weight)

        def times(change: Array) -> Array:
            mean = sets.at_risk(risk * change[0][sets.order]) / total
            return (
                terms.curvature * change - (risk * sets.endured(sets.mean_weight / total * mean))[sets.place]
            )

        return times

    def null_value(self, scores: Array, targets: Any, weight: Array) -> Array:
        return self.terms(xp.zeros_like(scores), targets, weight).value.sum()

    @on_numpy()
    def baseline(self, scores: Any, targets: Any, weight: Any) -> np.ndarray:
        """(2, times): each time of an event and the last of all, and the cumulative hazard at score 0."""
        sets = RiskSets.of(targets, weight)
        lowered, _, total = sets.hazards(scores, weight)
        hazard = np.cumsum((sets.mean_weight / total)[::-1])[::-1] * np.exp(
            lowered[0] - scores[0][sets.order[0]]
        )
        places = np.union1d(sets.first[sets.event > 0], [0])[::-1]
        return np.stack([targets[0][sets.order][places], hazard[places]])

    def accepts(self, data: Data) -> Any:
        (time, event), counted = data.y.T, data.weight > 0
        return ((time >= 0) & ((event == 0) | (event == 1)) | ~counted).all() & (event * counted).any()

    def check(self, data: Data) -> None:
        if data.y.shape[1:] != (2,):
            raise ValueError(f"y must hold a time and an event for each row, not the shape {data.y.shape}")
        super().check(data)

    def check_targets(self, y: np.ndarray) -> None:
        time, event = y.T
        if time.min() < 0:
            raise ValueError(f"times must not be negative, but they go down to {time.min():g}")
        if not np.isin(event, (0, 1)).all():
            found = ", ".join(f"{code:g}" for code in np.unique(event)[:5])
            raise ValueError(f"an event must be true or 1, and censoring false or 0; these are {found}")
        if not event.any():
            raise ValueError("there is no event: every row is censored, so there is no hazard to learn")
