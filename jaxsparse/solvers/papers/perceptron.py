"""What the perceptron paper's solvers share: samples, state, model, and one epoch of its rule."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxsparse.core import xla
from jaxsparse.core.data import Data, as_data, check_labels, labels_fit
from jaxsparse.core.gates import double_well, double_well_slope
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
        Z = jnp.where(y > 0, 1, -1)[:, None] * jnp.concatenate([jnp.ones_like(X[:, :1]), X], axis=1)
        state = PerceptronState(
            w=jnp.zeros_like(Z[0]),
            s=jnp.ones_like(Z[0]),
            b=jnp.full_like(weight, _FIRST_MARGIN),
            r=jnp.zeros((), Z.dtype),
            mask=jnp.ones(Z.shape[1], bool),
            epoch=jnp.int32(0),
            status=Status.first(True, labels_fit(data, 2)),
        )
        return Samples(Z, weight), state

    def finish(self, problem: Any, state: PerceptronState) -> Result:
        y = jnp.where(state.mask, state.s * state.w, 0)
        scaling = Scaling.identity(len(y) - 1, y.dtype)
        model = Linear(y[1:], y[0], state.mask[1:], state.mask.sum(dtype=jnp.int32), scaling)
        return Result(model, state, Status.ended(state.status))

    def row_losses(self, model: Linear, data: Data) -> Array:
        """1 for a wrong row and 0 for a right one. J shrinks with the weights, so it cannot rank models."""
        return jnp.not_equal(model(data.X) > 0, data.y > 0).astype(data.X.dtype)

    def working_bytes(self, data: Data) -> int:
        return 16 * (len(data.X) + self.max_iterations) * data.X.dtype.itemsize + 2 * data.X.nbytes


class Rule(NamedTuple):
    """The rates β1, β2 and β3, the budget P and the penalty r."""

    margin_rate: Array
    weight_rate: Array
    gate_rate: Array
    budget: Array
    r: Array


def present(
    rule: Rule, w: Array, s: Array, z: Array, margin: Array, weight: Array, new_weights: bool
) -> tuple[Array, Array, Array]:
    """Learn from one sign-normalised sample (eqs. 8 and 9); its row weight scales all three rates."""
    error = (z * (s * w)).sum(0) - margin
    # The margin absorbs part of the error, but only while it stays positive.
    moved = margin + weight * rule.margin_rate * error
    margin = jnp.where(moved > 0, moved, margin)
    error = jnp.where(moved > 0, error * (1 - weight * rule.margin_rate), error)
    learnt = w - weight * rule.weight_rate * error * s * z
    pull = error * (learnt if new_weights else w) * z
    penalty = rule.r * (double_well_slope(s) + (s.sum(0) - rule.budget))
    return learnt, s - weight * rule.gate_rate * (pull + penalty), margin


def _epoch(
    new_weights: bool, fixed: tuple[Samples, Rule], state: tuple[Array, Array, Array]
) -> tuple[Array, ...]:
    (Z, weight), rule = fixed
    unroll = xla.unrolling()

    def sample(
        carry: tuple[Array, Array], row: tuple[Array, Array, Array]
    ) -> tuple[tuple[Array, Array], Array]:
        w, s, margin = present(rule, *carry, *row, new_weights)
        return (w, s), margin

    (w, s), b = lax.scan(sample, state[:2], (Z, state[2], weight), unroll=unroll)
    y = s * w

    def add_error(total: Array, row: tuple[Array, Array, Array]) -> tuple[Array, None]:
        z, margin, weight = row
        return total + weight * ((z * y).sum(0) - margin) ** 2, None

    J, _ = lax.scan(add_error, jnp.zeros_like(b[0]), (Z, b, weight), unroll=unroll)
    return w, s, b, J, J + rule.r * (double_well(s).sum(0) + (s.sum(0) - rule.budget) ** 2)


@functools.cache
def epoch(new_weights: bool) -> Callable[[Any, Any], tuple[Array, ...]]:
    """The function from `(samples, rule), (w, s, b)` to the new w, s and b, and their J and E (eq. 6).

    Within it, arrays may carry runs on further, trailing axes.
    """
    return xla.batch_last(xla.one_kernel(functools.partial(_epoch, new_weights)))
