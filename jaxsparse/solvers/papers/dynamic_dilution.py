"""Dynamic dilution, as Wang and Xing printed it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxsparse.core.budget import budget_fits, check_budget
from jaxsparse.core.data import Data
from jaxsparse.core.pytree import pytree, static
from jaxsparse.core.status import Status
from jaxsparse.solvers.base import Result
from jaxsparse.solvers.papers.perceptron import Perceptron, PerceptronState, Rule, Samples, ending, epoch

_MOST_EPOCHS = 200


class DilutionRecord(NamedTuple):
    """After an epoch: the summed squared error J, the penalised E, the r that it ran with, and the gates."""

    J: Array
    E: Array
    r: Array
    s: Array
    connections: Array


@pytree
class DynamicDilution(Perceptron):
    """Learn a gate with each weight, while a growing penalty drives the gates to `budget` ones.

    This is the printed rule (eqs. 8 to 10). It does not scale its inputs and may diverge unless they are
    near [-1, 1]. From about ten inputs it often ends on another count, with the status `WRONG_COUNT`.

    Args:
        budget: the paper's P, which counts the threshold.
        epochs: the most passes over the rows. The step is unstable once β3·r·(inputs + 2) reaches 2, so the
            default is min(200, 1800 / (inputs + 2)).
        margin_rate: β1.
        weight_rate: β2.
        gate_rate: β3.
        penalty_step: Δr, added after each epoch.
        tolerance: stop once E is below it.
        new_weights: update the gates with the new weights; eq. 8c has the old ones.
    """

    batch_last = True

    budget: Any
    epochs: int | None = static(default=None)
    margin_rate: Any = 0.1
    weight_rate: Any = 0.05
    gate_rate: Any = 0.1
    penalty_step: Any = 0.01
    tolerance: Any = 1e-4
    new_weights: bool = static(default=False)

    @property
    def max_iterations(self) -> int:
        return _MOST_EPOCHS if self.epochs is None else self.epochs

    def check(self, data: Data) -> None:
        super().check(data)
        check_budget(self.budget, data.X.shape[1] + 1, of="inputs plus the threshold")

    def init(self, data: Sequence[Any], key: Array) -> tuple[Samples, PerceptronState]:
        samples, state = super().init(data, key)
        status = jnp.where(budget_fits(self.budget, len(state.w)), state.status, jnp.int32(Status.BAD_BUDGET))
        return samples, replace(state, s=state.s / 2, mask=~state.mask, status=status)

    def step(
        self, problem: Samples, state: PerceptronState, key: Array
    ) -> tuple[PerceptronState, DilutionRecord]:
        settings = self.margin_rate, self.weight_rate, self.gate_rate, self.budget, state.r
        rule = Rule(*(jnp.asarray(value, state.r.dtype) for value in settings))
        w, s, b, J, E = epoch(self.new_weights)((problem, rule), (state.w, state.s, state.b))
        status = ending(E, self.tolerance)
        r = jnp.where(status == Status.RUNNING, state.r + self.penalty_step, state.r).astype(state.r.dtype)
        if self.epochs is None:
            unstable = state.epoch + 1 >= 1800 // (len(w) + 1)
            status = jnp.where(
                unstable & (status == Status.RUNNING), jnp.int32(Status.MAX_ITERATIONS), status
            )
        record = DilutionRecord(J, E, state.r, s, (s > 0.5).sum(dtype=jnp.int32))
        return PerceptronState(w, s, b, r, s > 0.5, state.epoch + 1, status), record

    def finish(self, problem: Samples, state: PerceptronState) -> Result:
        model, state, status = super().finish(problem, state)
        missed = Status.usable(status) & (model.connections != self.budget)
        return Result(model, state, jnp.where(missed, Status.WRONG_COUNT, status))
