"""A fit under linear inequalities, such as those that make a curve monotone. It runs on NumPy."""

from typing import Any

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import nnls

from jaxsparse.solvers.linear.newton import Fit, gram, hessian_factor
from jaxsparse.solvers.linear.objective import Objective

_MOST_STEPS, _HALVINGS = 100, 20


def constrained(objective: Objective, active: Any, fit: Any, constraints: Any, tolerance: float) -> Fit:
    """From the free minimum `fit`, of one output, to the one where `constraints @ weights >= 0`.

    Each Newton step is projected by non-negative least squares. Random effects keep the α of `fit`.
    """
    constraints = constraints[constraints.any(1)]
    if (constraints @ fit.weights[0] >= 0).all():
        return fit  # type: ignore[no-any-return]
    penalties = objective.penalties(fit.strength)

    def value_at(weights: Any) -> Any:
        return objective.terms(weights @ active).value.sum() + (penalties * weights**2).sum() / 2

    # Weights of 0 meet every constraint, and so does any point between two that do.
    weights = fit.weights * (np.arange(len(active)) == 0)
    value = value_at(weights)
    for _ in range(_MOST_STEPS):
        terms = objective.terms(weights @ active)
        factor = hessian_factor(objective, gram(active, terms.curvature), penalties)[0]
        gradient = active @ terms.slope[0] + penalties * weights[0]
        free = factor.T @ weights[0] - solve_triangular(factor, gradient, lower=True)
        normals = solve_triangular(factor, constraints.T, lower=True)
        normals /= np.linalg.norm(normals, axis=0)
        projected = free + normals @ nnls(normals, -free, maxiter=30 * len(constraints))[0]
        step = solve_triangular(factor.T, projected).astype(weights.dtype) - weights
        trials = (weights + step / 2**halving for halving in range(_HALVINGS))
        weights = next((trial for trial in trials if value_at(trial) <= value), weights)
        before, value = value, value_at(weights)
        if before - value <= tolerance * abs(value):
            break
    scores = weights @ active
    return Fit(weights, scores, objective.at(weights, scores)[0].sum(), fit.strength)
