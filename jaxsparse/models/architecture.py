"""The layers of a network, and the places where it may have links."""

import dataclasses
import itertools
import numbers
from collections.abc import Iterable
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

Activation = Literal["sigmoid", "tanh", "relu"]


def layer_widths(hidden: Any) -> tuple[int, ...]:
    """A width, or a sequence of them, as a checked tuple."""
    widths = tuple(hidden) if isinstance(hidden, Iterable) else (hidden,)
    if not all(isinstance(n, numbers.Integral) and not isinstance(n, bool) and int(n) > 0 for n in widths):
        raise ValueError(f"hidden must be positive whole numbers, one for each layer, not {hidden!r}")
    return tuple(int(n) for n in widths)


@dataclasses.dataclass(frozen=True)
class Architecture:
    """What fixes a network's shapes and code.

    Links are the entries of one (sources, targets) matrix. Its rows are the inputs and then the hidden units,
    layer by layer; its columns are the hidden units and then the outputs.

    Attributes:
        span: whether a layer may link to every later one, and not only to the next.
        inhibition: whether hidden units inhibit their neighbours.

    >>> Architecture(3, (50,), 1).max_links
    203
    """

    inputs: int
    hidden: tuple[int, ...]
    outputs: int
    span: bool = True
    inhibition: bool = True
    activation: Activation = "sigmoid"

    def __post_init__(self) -> None:
        object.__setattr__(self, "hidden", layer_widths(self.hidden))
        if self.activation not in get_args(Activation):
            raise ValueError(f"activation must be one of {get_args(Activation)}, not {self.activation!r}")

    @property
    def sizes(self) -> tuple[int, ...]:
        """The width of each layer, from the inputs to the outputs."""
        return (self.inputs, *self.hidden, self.outputs)

    @property
    def units(self) -> int:
        """The number of hidden units."""
        return sum(self.hidden)

    @property
    def shape(self) -> tuple[int, int]:
        """(sources, targets)."""
        return self.inputs + self.units, self.units + self.outputs

    @property
    def source_layer(self) -> NDArray[np.int_]:
        """(sources,): the layer of each row; the inputs are layer 0."""
        return np.repeat(np.arange(len(self.sizes) - 1), self.sizes[:-1])

    @property
    def target_layer(self) -> NDArray[np.int_]:
        """(targets,): the layer of each column."""
        return np.repeat(np.arange(1, len(self.sizes)), self.sizes[1:])

    @property
    def allowed(self) -> NDArray[np.bool_]:
        """(sources, targets): where a link may be."""
        gap = self.target_layer - self.source_layer[:, None]
        return np.asarray(gap > 0 if self.span else gap == 1)

    @property
    def direct(self) -> NDArray[np.bool_]:
        """(sources, targets): the places from an input straight to an output."""
        return np.asarray((self.source_layer[:, None] == 0) & (self.target_layer > len(self.hidden)))

    @property
    def max_links(self) -> int:
        """The number of allowed links: c_all of eq. 3, where span links are on."""
        pairs = itertools.combinations(self.sizes, 2) if self.span else itertools.pairwise(self.sizes)
        return sum(before * after for before, after in pairs)
