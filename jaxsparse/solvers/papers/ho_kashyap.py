"""What the perceptron paper compares with: adaptive and direct Ho-Kashyap, and static dilution."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxsparse.core.budget import budget_fits, check_budget
from jaxsparse.core.data import Data
from jaxsparse.core.linalg import pseudoinverse
from jaxsparse.core.pytree import is_traced, pytree, static
from jaxsparse.core.selection import top_mask
from jaxsparse.core.status import Status
from jaxsparse.solvers.base import Result
from jaxsparse.solvers.papers.perceptron import Perceptron, PerceptronState, Rule, Samples, ending, epoch


class ErrorRecord(NamedTuple):
    """The summed squared error after an epoch."""

    J: Array


class _Adaptive(Perceptron):
    batch_last = True

    epochs: int
    margin_rate: Any
    weight_rate: Any
    tolerance: Any

    @property
    def max_iterations(self) -> int:
        return self.epochs

    def step(
        self, problem: Samples, state: PerceptronState, key: Array
    ) -> tuple[PerceptronState, ErrorRecord]:
        rule = Rule(
            *(jnp.asarray(value, state.r.dtype) for value in (self.margin_rate, self.weight_rate, 0, 0, 0))
        )
        w, _, b, J, _ = epoch(False)((problem, rule), (state.w, state.s, state.b))
        return replace(state, w=w, b=b, epoch=state.epoch + 1, status=ending(J, self.tolerance)), ErrorRecord(
            J
        )


@pytree
class HoKashyap(_Adaptive):
    """Adaptive Ho-Kashyap: the step of `DynamicDilution` with every gate held open."""

    epochs: int = static(default=200)
    margin_rate: Any = 0.1
    weight_rate: Any = 0.05
    tolerance: Any = 1e-4


@pytree
class StaticDilution(_Adaptive):
    """Adaptive Ho-Kashyap, then deletion of the smallest weights with no refit.

    Args:
        budget: the weights to keep, counting the threshold.
        delete: the index of a weight to delete first, whatever its size; 0 is the threshold.
    """

    budget: Any
    delete: Any = None
    epochs: int = static(default=200)
    margin_rate: Any = 0.1
    weight_rate: Any = 0.05
    tolerance: Any = 1e-4

    def check(self, data: Data) -> None:
        super().check(data)
        weights = data.X.shape[1] + 1
        check_budget(self.budget, weights - (self.delete is not None), of="weights left, with the threshold")
        if self.delete is not None and not is_traced(self.delete) and self.delete not in range(weights):
            raise ValueError(f"delete is {self.delete}, but the weights are numbered 0 to {weights - 1}")

    def init(self, data: Sequence[Any], key: Array) -> tuple[Samples, PerceptronState]:
        samples, state = super().init(data, key)
        fits = budget_fits(self.budget, len(state.w) - (self.delete is not None))
        return samples, replace(state, status=jnp.where(fits, state.status, jnp.int32(Status.BAD_BUDGET)))

    def finish(self, problem: Samples, state: PerceptronState) -> Result:
        size = jnp.abs(state.w)
        mask = top_mask(size if self.delete is None else size.at[self.delete].set(-1), self.budget)
        return super().finish(problem, replace(state, mask=mask, s=mask.astype(state.s.dtype)))


@pytree
class DirectHoKashyap(Perceptron):
    """Repeat w = Z⁺b, e = Zw − b, b += (e + |e|)/2.

    It ends `CONVERGED` once every row is on its side, and `NOT_SEPARABLE` once no error is positive.

    Args:
        epochs: the most iterations.
        tolerance: the share of the largest error below which a positive error counts as 0.
    """

    epochs: int = static(default=2000)
    tolerance: Any = 1e-4

    @property
    def max_iterations(self) -> int:
        return self.epochs

    def init(self, data: Sequence[Any], key: Array) -> tuple[tuple[Samples, Array], PerceptronState]:
        samples, state = super().init(data, key)
        root = jnp.sqrt(samples.weight)
        weighted = root[:, None] * samples.Z
        # With columns of one length, the pseudoinverse does not mistake a small unit for a lost rank.
        lengths = jnp.linalg.norm(weighted, axis=0)
        lengths = jnp.where(lengths > 0, lengths, 1)
        inverse = pseudoinverse(weighted / lengths)
        return (samples, inverse / lengths[:, None] * root), state

    def step(
        self, problem: tuple[Samples, Array], state: PerceptronState, key: Array
    ) -> tuple[PerceptronState, ErrorRecord]:
        (Z, weight), inverse = problem
        w = inverse @ state.b
        scores = Z @ w
        error = jnp.where(weight > 0, scores - state.b, 0)
        separated = ((scores > 0) | (weight == 0)).all()
        stuck = error.max() <= self.tolerance * jnp.abs(error).max()
        status = jnp.where(
            separated, Status.CONVERGED, jnp.where(stuck, Status.NOT_SEPARABLE, Status.RUNNING)
        )
        b = state.b + jnp.maximum(error, 0)
        state = replace(state, w=w, b=b, epoch=state.epoch + 1, status=status.astype(jnp.int32))
        return state, ErrorRecord(weight @ error**2)
