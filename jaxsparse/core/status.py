"""How a run ended."""

import enum
from typing import Any

from jaxsparse.core.arrays import xp


class Status(enum.IntEnum):
    """A run's outcome, held as an integer array so that it survives `jit` and `vmap`.

    >>> Status(3).name, bool(Status.usable(3))
    ('WRONG_COUNT', True)
    """

    RUNNING = 0
    CONVERGED = 1
    MAX_ITERATIONS = 2
    WRONG_COUNT = 3
    NOT_SEPARABLE = 4
    DIVERGED = 5
    BAD_BUDGET = 6
    BAD_DATA = 7

    @staticmethod
    def usable(code: Any) -> Any:
        """Whether a run with this code (or each of an array of codes) holds a model worth scoring."""
        return (code > Status.RUNNING.value) & (code < Status.DIVERGED.value)

    @staticmethod
    def ended(code: Any) -> Any:
        """The code of a run that takes no more steps."""
        return xp.where(code == Status.RUNNING, Status.MAX_ITERATIONS, code).astype(xp.int32)

    @staticmethod
    def reopened(code: Any) -> Any:
        """The code of a finished run that is to go on; one that failed stays so."""
        return xp.where(Status.usable(code), Status.RUNNING, code).astype(xp.int32)

    @staticmethod
    def first(budget_fits: Any, data_fits: Any = True) -> Any:
        """The code that a run starts with."""
        code = xp.where(budget_fits, Status.RUNNING, Status.BAD_BUDGET)
        return xp.where(data_fits, code, Status.BAD_DATA).astype(xp.int32)

    @property
    def message(self) -> str:
        """What happened, and what to try."""
        return _MESSAGES[self]


_MESSAGES = {
    Status.RUNNING: "the run has not finished",
    Status.CONVERGED: "the stopping rule was met",
    Status.MAX_ITERATIONS: "the run used all its iterations",
    Status.WRONG_COUNT: "the gates ended on another count than the budget; AnnealedDilution always meets it",
    Status.NOT_SEPARABLE: "no plane separates the two classes",
    Status.DIVERGED: "the weights grew without bound; standardise the inputs or lower the rates",
    Status.BAD_BUDGET: "the budget is not a whole number that the model, and the solver's capacity, can hold",
    Status.BAD_DATA: "the data holds NaN or infinity, labels that the solver does not take, or no weight",
}
