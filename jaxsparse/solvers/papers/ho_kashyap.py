"""Adaptive Ho-Kashyap, and the static dilution that the perceptron paper compares with."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxsparse.core.budget import budget_fits, check_budget
from jaxsparse.core.data import Data
from jaxsparse.core.gates import top_mask
from jaxsparse.core.pytree import is_traced, pytree, static
from jaxsparse.core.status import Status
from jaxsparse.solvers.base import Result
from jaxsparse.solvers.dilution_rule import Rule, epoch
from jaxsparse.solvers.papers.perceptron import Perceptron, PerceptronState, Samples, ending


class ErrorRecord(NamedTuple):
    """The summed squared error after an epoch."""

    J: Array


class _Adaptive(Perceptron):
    runs_last = True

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
