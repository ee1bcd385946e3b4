"""Damped Newton's method for a ridge-penalised loss on a few inputs."""

from typing import NamedTuple

from jax import Array
from jax.typing import ArrayLike

from jaxsparse.core.arrays import inner, while_loop, xp
from jaxsparse.core.implicit import constant, implicit
from jaxsparse.core.linalg import cholesky, conjugate_gradients, solve_factored
from jaxsparse.core.losses import Logistic
from jaxsparse.solvers.linear.objective import Objective

_MOST_STEPS = 40
_CONJUGATE_STEPS, _CONJUGATE_TOLERANCE = 8, 1e-2


class Fit(NamedTuple):
    """(outputs, 1 + inputs) weights, intercept first, with their scores, objective and random effects' α."""

    weights: Array
    scores: Array
    value: Array
    strength: Array


def gram(active: Array, curvature: Array) -> Array:
    """The loss's Hessian for each output; one for all if they share their curvature."""
    return inner(curvature[:, None] * active, active)


def hessian_factor(objective: Objective, hessian: Array, penalties: Array) -> Array:
    """The Cholesky factors of the penalised Hessians."""
    # Copied inputs, or a class with no row inside its margin, would leave it singular at this precision.
    diagonal = xp.diagonal(hessian, axis1=1, axis2=2)
    floor = 32 * xp.finfo(hessian.dtype).eps * (diagonal + 1e-3 * objective.weight.sum())
    return cholesky(hessian + (penalties + floor)[:, None] * xp.eye(len(penalties), dtype=hessian.dtype))


def _solve(factor: Array, values: Array) -> Array:
    if len(factor) == 1:
        return solve_factored(factor[0], values.T).T
    return solve_factored(factor, values[..., None])[..., 0]


def _direction(objective: Objective, active: Array, fit: Fit, fixed: Array | None) -> tuple[Array, Array]:
    """The step to the minimum of the loss's quadratic model at `fit.scores`, and the fall it promises."""
    terms = objective.terms(fit.scores)
    penalties = objective.penalties(fit.strength)
    hessian = gram(active, terms.curvature) if fixed is None else fixed
    factor = hessian_factor(objective, hessian, penalties)
    bend = objective.loss.hessian(fit.scores, objective.targets, objective.weight, terms)
    slope = terms.slope + bend(fit.weights @ active - fit.scores)
    gradient = inner(slope, active) + penalties * fit.weights
    if objective.loss.coupled:
        # Softmax couples the classes, and Cox's loss the rows. The separate Hessians precondition the joint
        # one. The small shift holds the one direction that both losses ignore: all intercepts together.
        shift = penalties + 1e-5 * objective.weight.sum() * (penalties == 0)
        step = conjugate_gradients(
            lambda v: inner(bend(v @ active), active) + shift * v,
            -gradient,
            lambda v: _solve(factor, v),
            _CONJUGATE_TOLERANCE,
            _CONJUGATE_STEPS,
        )
    else:
        step = -_solve(factor, gradient)
    return step, -(gradient * step).sum(-1, keepdims=True) / 2


def refit(
    objective: Objective, active: Array, start: Fit, tolerance: float, to_beat: ArrayLike = xp.inf
) -> Fit:
    """Minimise the objective over the (1 + inputs, rows) matrix `active`.

    The first step is taken from `start.scores`, which may be those of a model on other inputs: the new inputs
    then take over from the old at once. It stops when a step promises less than `tolerance` of the objective,
    or when `to_beat` is out of reach.
    """
    objective, active, start = constant((objective, active, start))
    fixed = gram(active, objective.weight[None]) if objective.loss.quadratic else None
    blank = objective.loss.null_value(start.scores, objective.targets, objective.weight)
    blank = blank if blank is None or objective.is_by_output else blank.sum()

    def advance(carry: tuple[Fit, Array, Array, Array]) -> tuple[Fit, Array, Array, Array]:
        fit, length, _, count = carry
        step, promise = _direction(objective, active, fit, fixed)
        # Independent outputs each take their own step length.
        moved = fit.weights + length * step
        scores = moved @ active
        value, strength = objective.at(moved, scores)
        if objective.effects is not None:
            strength = objective.effects.revised(moved, fit.strength, objective.noise(value.sum()))
        if blank is not None:
            # From saturated scores the first step, which has no value to beat, can end far worse than none.
            lost = (count == 0) & ~(value <= blank)
            moved, scores = xp.where(lost, 0, moved), xp.where(lost, 0, scores)
            value = xp.where(lost, blank, value)
        # Close to the minimum rounding hides the fall, and Newton's step is good anyway.
        better = value <= fit.value + 8 * xp.finfo(value.dtype).eps * xp.abs(fit.value)
        fit = Fit(
            xp.where(better, moved, fit.weights),
            xp.where(better, scores, fit.scores),
            xp.where(better, value, fit.value),
            xp.where(better.all(), strength, fit.strength),
        )
        total, hope = fit.value.sum(), xp.abs(promise * length).sum()
        going = (count == 0) | ((hope > tolerance * xp.abs(total)) & (total - 2 * hope < to_beat))
        return fit, xp.where(better, xp.minimum(2 * length, 1), length / 4), going, count + 1

    unknown = xp.full((len(start.weights) if objective.is_by_output else 1, 1), xp.inf, active.dtype)
    first = start._replace(value=unknown), xp.ones_like(unknown), xp.array(True), xp.int32(0)
    fit = while_loop(lambda carry: carry[2] & (carry[3] < _MOST_STEPS), advance, first)[0]
    return fit._replace(value=fit.value.sum())


def at_minimum(objective: Objective, active: Array, fit: Fit) -> Fit:
    """`fit`, as a function of the rows and the ridge of its objective, which has no random effects."""
    loss = objective.loss

    def gradient(weights: Array, given: tuple[Array, ...]) -> Array:
        active, targets, weight, ridge = given
        return inner(loss.terms(weights @ active, targets, weight).slope, active) + ridge * weights

    weights = implicit(gradient, fit.weights, (active, objective.targets, objective.weight, objective.ridge))
    return fit._replace(weights=weights, scores=weights @ active)


def log_odds_map(scores: Array, member: Array, weight: Array) -> Array:
    """(outputs, 1 + outputs): the affine map from margin scores to log-odds, by Platt's method."""
    inside = (member @ weight)[:, None]
    if len(scores) == 1:
        shares = xp.where(member > 0, (inside + 1) / (inside + 2), 1 / (weight.sum() - inside + 2))
    else:
        own = (inside * member).sum(0)
        shares = xp.where(member > 0, own + 1, 1 / (len(scores) - 1)) / (own + 2)
    share = weight / weight.sum()
    mean = scores @ share
    spread = xp.sqrt((scores - mean[:, None]) ** 2 @ share) + xp.finfo(scores.dtype).eps ** 0.5
    active = xp.concatenate([xp.ones_like(scores[:1]), (scores - mean[:, None]) / spread[:, None]])
    # Several classes have a scale for each pair, which needs a real penalty.
    ridge = xp.array([0, *[1e-3 if len(scores) == 1 else 0.1] * len(scores)], scores.dtype)
    objective = Objective(Logistic(max(len(scores), 2)), shares, weight, ridge)
    start = Fit(xp.zeros((len(scores), len(active)), scores.dtype), xp.zeros_like(scores), ridge[0], ridge)
    fitted = at_minimum(objective, active, refit(objective, active, start, 1e-7)).weights
    scale = fitted[:, 1:] / spread
    return xp.concatenate([fitted[:, :1] - (scale @ mean)[:, None], scale], axis=1)
