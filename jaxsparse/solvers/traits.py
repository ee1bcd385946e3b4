"""What a solver can be told of the inputs before it starts."""

from typing import Any, NamedTuple


class Traits(NamedTuple):
    """The estimators work these out from a few rows.

    Attributes:
        share: (inputs,), the part of the ridge that each gets. One that nearly repeats another gets little,
            or the ridge would silence their difference.
        pairs: (pairs, 2) inputs that may help only together; (0, 0) is no pair.
        bounds: (2, inputs), or None. Past them a cell counts neither in its input's scale nor in its promise.
        levels: (inputs,) bool, or None: the levels of a text column. A rare one is shrunk more than a common.
        constraints: (constraints, inputs), or None. A linear model's `constraints @ coef` is never negative.
    """

    share: Any
    pairs: Any
    bounds: Any
    levels: Any
    constraints: Any = None
