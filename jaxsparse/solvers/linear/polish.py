"""The last fit on the kept inputs, with the ridge that suits them and not the search."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from jax import Array

from jaxsparse.core.arrays import fori_loop, while_loop, xp
from jaxsparse.core.implicit import constant
from jaxsparse.core.linalg import invert_factor
from jaxsparse.core.losses import SIGNIFICANT_GAIN, NoisyLogistic, winners
from jaxsparse.core.pytree import select
from jaxsparse.solvers.linear.newton import Fit, at_minimum, gram, hessian_factor, refit
from jaxsparse.solvers.linear.objective import Objective

Polished = tuple[Fit, Array]
"""The last fit, and its ridge."""

Polish = Callable[[Objective, Array, Fit], Polished]
"""From the objective on the active matrix, that matrix and the search's fit."""

_TOLERANCE, _ROUGH_TOLERANCE, _MOST_EASING = 1e-7, 1e-4, 1e-4
_FINE_TOLERANCE, _EXACT_TOLERANCE = 1e-12, 1e-22
_FEW_WRONG, _ROWS_AN_INPUT = 0.03, 20
_EVIDENCE_ROUNDS, _SETTLED, _FACTORS = 20, 0.1, (1e-8, 1e4)


class _Trial(NamedTuple):
    fit: Fit
    factor: Array
    loss: Array


def as_given(
    objective: Objective, active: Array, fit: Fit, exact: bool, factor: Array | float = 1.0
) -> Polished:
    """With the search's ridge, times `factor`. An `exact` fit has all its digits, and derivatives."""
    own = objective._replace(ridge=factor * objective.ridge)
    # Weights that have next to no ridge can be compared with another program's, to many digits.
    fine = _EXACT_TOLERANCE if exact else _TOLERANCE if objective.loss.n_classes else _FINE_TOLERANCE
    fit = refit(own, active, fit, fine if active.dtype == "float64" else _TOLERANCE)
    return at_minimum(own, active, fit) if exact else fit, own.ridge


def unpenalised(objective: Objective, active: Array, fit: Fit, exact: bool) -> Polished:
    """With just enough ridge for copied inputs."""
    return as_given(objective, active, fit, exact, _MOST_EASING)


def by_evidence(objective: Objective, active: Array, fit: Fit) -> Polished:
    """With the ridge of MacKay's evidence rule. A chance of wrong labels stays only if it is significant."""
    loss = objective.loss
    if not isinstance(loss, NoisyLogistic):
        fit, factor = _evident(objective, active, fit, xp.ones((), active.dtype))
        return fit, _eased(objective, active, factor)

    def attempt(number: Array, carry: tuple[_Trial, _Trial]) -> tuple[_Trial, _Trial]:
        last = carry[1]
        own = objective._replace(loss=replace(loss, most=xp.array([loss.most, 0], active.dtype)[number]))
        found, factor = _evident(own, active, last.fit, last.factor)
        return last, _Trial(found, factor, own.terms(found.scores).value.sum())

    start = _Trial(fit, xp.ones((), active.dtype), fit.value)
    noisy, plain = fori_loop(2, attempt, (start, start))
    chosen = select(plain.loss - noisy.loss > SIGNIFICANT_GAIN, noisy, plain)
    return chosen.fit, _eased(objective, active, chosen.factor)


def _judged(objective: Objective, active: Array) -> Array:
    """The weights whose ridge the evidence sets. Levels have their own α, and idle rows no weight."""
    return active.any(1) & (True if objective.effects is None else objective.effects.unit == 0)


def _eased(objective: Objective, active: Array, factor: Array) -> Array:
    return xp.where(_judged(objective, active), factor, _MOST_EASING) * objective.ridge


def _evident(objective: Objective, active: Array, fit: Fit, factor: Array) -> tuple[Fit, Array]:
    """The fit at the factor on the ridge that equals the parameters determined over their squares."""
    ridge = objective.ridge * _judged(objective, active)

    def update(carry: tuple[Fit, Array, Array, Array]) -> tuple[Fit, Array, Array, Array]:
        fit, _, factor, count = carry
        own = objective._replace(ridge=_eased(objective, active, factor))
        fit = refit(own, active, fit, _ROUGH_TOLERANCE)
        hessian = gram(active, objective.terms(fit.scores).curvature)
        variances = (invert_factor(hessian_factor(own, hessian, own.penalties(fit.strength))) ** 2).sum(1)
        determined = xp.sum((ridge > 0) * (1 - factor * ridge * variances))
        wanted = xp.clip(determined / xp.sum(ridge * fit.weights**2), *_FACTORS)
        return fit, factor, xp.where(xp.isnan(wanted), factor, wanted), count + 1

    def unsettled(carry: tuple[Fit, Array, Array, Array]) -> Array:
        _, used, wanted, count = carry
        return (count < _EVIDENCE_ROUNDS) & (xp.abs(wanted - used) > _SETTLED * wanted)

    fit, factor, _, _ = while_loop(unsettled, update, (fit, 0 * factor, factor, xp.int32(0)))
    return fit, factor


def sharpened(objective: Objective, active: Array, fit: Fit, exact: bool) -> Polished:
    """With a far smaller ridge, if few rows are wrong and it mends most. The margin loss has no evidence."""
    labels, rows = winners(2 * objective.targets - 1), objective.weight.sum()
    inputs = active[1:].any(1).sum(dtype=rows.dtype)

    def wrong(fit: Fit) -> Array:
        return xp.sum(objective.weight * (winners(fit.scores) != labels))

    def attempt(carry: tuple[Array, Array, Fit]) -> tuple[Array, Array, Fit]:
        easing = carry[1]
        found, _ = as_given(*constant((objective, active, fit)), exact, easing)
        failed = (easing < 1) & ~(3 * wrong(found) <= wrong(fit))
        return failed, xp.where(failed, 1, easing), found

    # The gap between separable classes narrows as inputs / rows, and the ridge that suits it as the square.
    least = xp.clip(xp.square(4 * inputs / rows), _MOST_EASING, 1e-2)
    # With few rows for each input, classes that overlap can be separated by chance.
    few = xp.where(rows >= _ROWS_AN_INPUT * inputs, _FEW_WRONG * rows, 0)
    first = xp.where(wrong(fit) <= few, least, 1).astype(rows.dtype)
    _, easing, sharp = while_loop(lambda carry: carry[0], attempt, constant((xp.array(True), first, fit)))
    own = objective._replace(ridge=xp.where(easing < 1, first, 1) * objective.ridge)
    return at_minimum(own, active, sharp) if exact else sharp, own.ridge
