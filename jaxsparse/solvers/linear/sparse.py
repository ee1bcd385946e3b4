"""The linear solver on a SciPy sparse matrix. It runs on NumPy: XLA's sparse products are slow on a CPU."""

from __future__ import annotations

from typing import Any

import numpy as np
from jax import Array

from jaxsparse.core.arrays import gathered, scattered, top_k
from jaxsparse.core.data import Data
from jaxsparse.core.pytree import pytree
from jaxsparse.solvers.linear.groups import Groups
from jaxsparse.solvers.linear.matrix import StandardisedMatrix
from jaxsparse.solvers.linear.newton import Fit
from jaxsparse.solvers.linear.objective import Objective
from jaxsparse.solvers.linear.swaps import Swaps, estimate_swaps

# A round of swaps holds several arrays of (outputs, kept inputs, candidates).
_MOST_CELLS, _FEWEST_CANDIDATES = 2**17, 128


@pytree
class SparseMatrix(StandardisedMatrix):
    """`columns` is a CSR array, so its origin is 0. Only `gather` makes anything dense."""

    columns: Any

    @classmethod
    def of(cls, data: Data, allowed: Array, bounds: Array | None = None) -> SparseMatrix:
        X: Any = data.X
        zeros: Any = np.zeros(X.shape[1], X.dtype)
        return cls(X.T.tocsr(), zeros, zeros, zeros, data.weight)._standardised(allowed)

    def on(self, inputs: Any) -> SparseMatrix:
        parts = self.columns, self.origin, self.mean, self.gain
        return SparseMatrix(*(part[inputs] for part in parts), self.weight)  # type: ignore[call-arg]

    def _chosen(self, inputs: Array, clipped: bool) -> Any:
        return self.columns[np.minimum(inputs, len(self.mean) - 1)].toarray()

    def _times(self, values: Array) -> Any:
        return _products(self.columns, values)

    def _squares_times(self, values: Array) -> Any:
        return _products(self.columns**2, values)


def _products(columns: Any, values: Any) -> Any:
    return (columns @ values.reshape(-1, values.shape[-1]).T).T.reshape(*values.shape[:-1], -1)


def estimate_on_shortlist(
    matrix: Any,
    groups: Groups,
    objective: Objective,
    inputs: Array,
    active: Array,
    fit: Fit,
    free: Array,
    forced: Array,
    pairs: Array | None,
) -> Swaps:
    """`estimate_swaps` for the groups most like the residuals, and those most like the scores.

    The second kind holds the near copies of kept inputs, which the residuals hardly show.
    """
    count = max(_MOST_CELLS // fit.weights.size, _FEWEST_CANDIDATES) // 2
    owners = gathered(groups.of_input, inputs, groups.size)
    listed = scattered(np.zeros_like(free), owners, True)  # type: ignore[arg-type]
    for values in (objective.terms(fit.scores).slope, objective.weight * fit.scores):
        likeness = np.where(free & ~listed, groups.norms(matrix.rmatvec(values)), -1)
        listed = scattered(listed, top_k(likeness, count)[1], True)  # type: ignore[arg-type]
    labels, columns = np.flatnonzero(listed), np.flatnonzero(groups.spread(listed))
    found = estimate_swaps(
        matrix.on(columns),
        groups._replace(of_input=labels.searchsorted(groups.of_input[columns]), size=len(labels)),  # type: ignore[arg-type]
        objective._replace(ridge=objective.ridge[columns]),
        columns.searchsorted(inputs),  # type: ignore[arg-type]
        active,
        fit,
        free[labels],
        forced[labels],
        None,
    )
    add, drop = (gathered(labels, side, groups.size) for side in (found.add, found.drop))  # type: ignore[arg-type]
    return Swaps.none(groups, fit.value.dtype)._replace(add=add, drop=drop, gain=found.gain)
