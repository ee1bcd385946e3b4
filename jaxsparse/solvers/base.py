"""What the training loop asks of a solver."""

import abc
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

from jax import Array

from jaxsparse.core.callable_loss import CallableLoss
from jaxsparse.core.data import Data, as_data, is_sound
from jaxsparse.core.losses import Loss
from jaxsparse.core.programs import Tier
from jaxsparse.core.status import Status


class Result(NamedTuple):
    """What `Solver.finish` gives."""

    model: Any
    state: Any
    status: Array


class Solver(abc.ABC):
    """A frozen pytree of settings. Rates and budgets are leaves; whatever fixes a shape is static.

    `js.fit` is this loop, compiled:

        problem, state = solver.init((X, y), key)
        for i in range(solver.max_iterations):
            if state.status == js.Status.RUNNING:
                state, record = solver.step(problem, state, jax.random.fold_in(key, i + 1))
        model, state, status = solver.finish(problem, state)

    `problem` is the data in the form that the solver works on, and never changes. A state is a pytree with an
    int32 `status`.
    """

    revision: ClassVar[int] = 1
    """Raise it with any change to the results or the state, so that checkpoints never mix two algorithms."""

    shares_capacity: ClassVar[bool] = False
    """Whether a sweep may set `capacity` to its settings' largest `max_budget`, and so compile once."""

    in_sequence: ClassVar[bool] = False
    """Whether the rows are samples in time, so that a fold must hold out a stretch of them."""

    batch_last: ClassVar[bool] = False
    """Whether a `vmap` should carry this solver's runs on the last axis; see `core.xla.batch_last`."""

    runs_in_lanes: ClassVar[int] = 16
    """The fewest runs that keep a CPU's vector units busy: the floor on a sweep's chunks."""

    @property
    @abc.abstractmethod
    def max_iterations(self) -> int:
        """The most steps that a run takes, and the length of its history."""

    @abc.abstractmethod
    def init(self, data: Sequence[Any], key: Array) -> tuple[Any, Any]:
        """The problem and the first state."""

    @abc.abstractmethod
    def step(self, problem: Any, state: Any, key: Array) -> tuple[Any, Any]:
        """The next state, and a record of this iteration for the history."""

    @abc.abstractmethod
    def finish(self, problem: Any, state: Any) -> Result:
        """The model. A state that is still running gets the status `MAX_ITERATIONS`."""

    @abc.abstractmethod
    def row_losses(self, model: Any, data: Data) -> Array:
        """(rows,): the unweighted loss of each row, in raw units. Sweeps rank runs by its weighted mean."""

    def check(self, data: Data) -> None:  # noqa: B027
        """Raise an error if settings and data do not go together. What is traced is left to a status."""

    @property
    def n_classes(self) -> int | None:
        """The number of classes, or None for regression. Folds are stratified for classes."""
        return None

    @property
    def differentiable(self) -> bool:
        """Whether `finish` alone gives the model's derivatives, from the problem and a constant state."""
        return False

    @property
    def layout(self) -> Hashable:
        """The runs of a sweep go under one `vmap` only where this is the same."""
        return None

    def first_tier(self, data: Data) -> Tier:
        """How a fit runs until it has been repeated."""
        return Tier.OPTIMISED

    def read(self, data: Sequence[Any]) -> Data:
        """A user's data as checked arrays."""
        return as_data(data)

    def is_sound(self, data: Data) -> Array:
        """The value checks of `read`, for traced data."""
        return is_sound(data)

    def given_code(self, data: Data, key: Array) -> Any:
        """What the user's own functions compute, if there are any. A checkpoint knows them by its trace."""
        return None

    def resume(self, problem: Any, state: Any) -> Any:
        """A state that stopped at a larger budget, set to go on at this solver's. A budget path calls it."""
        status = Status.reopened(state.status)
        return state._replace(status=status) if hasattr(state, "_replace") else replace(state, status=status)

    def working_bytes(self, data: Data) -> int:
        """Roughly the memory that one more run on shared data needs. It sizes the chunks of a sweep."""
        return 4 * data.X.size * data.X.dtype.itemsize


def given_loss(loss: Loss, data: Data) -> Any:
    """`Solver.given_code` for a solver whose only such code is its loss."""
    if loss.takes_numpy:
        return None
    targets = loss.targets(data.y)
    own = loss.metric(targets, targets, data.weight), loss.link(targets), loss.mean(targets)
    return own if isinstance(loss, CallableLoss) else (own, loss.terms(targets, targets, data.weight))
