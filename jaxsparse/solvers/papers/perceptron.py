"""What the perceptron paper's solvers share: sign-normalised samples, the state and the model."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxsparse.core.data import Data, as_data, check_labels, labels_fit, signs
from jaxsparse.core.pytree import pytree
from jaxsparse.core.scaling import Scaling
from jaxsparse.core.status import Status
from jaxsparse.models.linear import Linear
from jaxsparse.solvers.base import Result, Solver

_FIRST_MARGIN = 0.1
_HOPELESS_ERROR = 1e20


class Samples(NamedTuple):
    """`Z` is (rows, 1 + inputs): each row is t·[1, x] with t = ±1 (eq. 2)."""

    Z: Array
    weight: Array


@pytree
class PerceptronState:
    """Weights `w`, gates `s` and `mask` (index 0 is the threshold), margins `b` by row, penalty `r`."""

    w: Array
    s: Array
    b: Array
    r: Array
    mask: Array
    epoch: Array
    status: Array


def ending(error: Array, tolerance: Any) -> Array:
    """The status after an epoch with this total error."""
    going = jnp.where(error < tolerance, Status.CONVERGED, Status.RUNNING)
    return jnp.where(error < _HOPELESS_ERROR, going, Status.DIVERGED).astype(jnp.int32)


class Perceptron(Solver):
    """A two-class linear solver on inputs as they are given."""

    @property
    def n_classes(self) -> int:
        return 2

    def check(self, data: Data) -> None:
        if self.max_iterations < 1:
            raise ValueError(f"epochs must be at least 1, not {self.max_iterations}")
        check_labels(data, 2)

    def init(self, data: Sequence[Any], key: Array) -> tuple[Any, PerceptronState]:
        X, y, weight = data = as_data(data)
        Z = signs(y, 2) * jnp.concatenate([jnp.ones_like(X[:, :1]), X], axis=1)
        state = PerceptronState(
            w=jnp.zeros_like(Z[0]),
            s=jnp.ones_like(Z[0]),
            b=jnp.full_like(weight, _FIRST_MARGIN),
            r=jnp.zeros((), Z.dtype),
            mask=jnp.ones(Z.shape[1], bool),
            epoch=jnp.int32(0),
            status=jnp.where(labels_fit(data, 2), Status.RUNNING, Status.BAD_DATA).astype(jnp.int32),
        )
        return Samples(Z, weight), state

    def finish(self, problem: Any, state: PerceptronState) -> Result:
        y = jnp.where(state.mask, state.s * state.w, 0)
        scaling = Scaling.identity(len(y) - 1, y.dtype)
        model = Linear(y[1:], y[0], state.mask[1:], state.mask.sum(dtype=jnp.int32), scaling)
        return Result(
            model, state, jnp.where(state.status == Status.RUNNING, Status.MAX_ITERATIONS, state.status)
        )

    def row_losses(self, model: Linear, data: Data) -> Array:
        """1 for a wrong row and 0 for a right one. J shrinks with the weights, so it cannot rank models."""
        return jnp.not_equal(model(data.X) > 0, data.y > 0).astype(data.X.dtype)

    def working_bytes(self, data: Data) -> int:
        return 16 * (len(data.X) + self.max_iterations) * data.X.dtype.itemsize + 2 * data.X.nbytes
