"""C source that counts what it costs."""

import abc
import contextlib
import re
import string
import textwrap
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from jaxsparse.export.lowering import LoweredGraph

Terms = Sequence[tuple[Any, ...]]
"""Each is a real weight, and then the values that it multiplies: as many in each."""

WIDTH = 100
# Between the two characters of */, /* or a trigraph's ??.
_DANGERS = re.compile(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)")
# Each type's name in C, and in avr-libc's functions that read it from flash.
_TYPES = {
    "float32": ("float", "float"),
    "float64": ("double", None),
    "int16": ("int16_t", "word"),
    "int32": ("int32_t", "dword"),
    "uint8": ("uint8_t", "byte"),
    "uint16": ("uint16_t", "word"),
    "uint32": ("uint32_t", "dword"),
}


def quoted(text: object) -> str:
    r"""A user's text, on one line and unable to end or open a comment.

    >>> print(quoted("*/ int x; /*\n"))
    '*\/ int x; /\*\n'
    """
    return _DANGERS.sub(r"\\", repr(text))


class Code(abc.ABC):
    """Lines of C, with the bytes of their constants and the operations of one pass through them.

    It holds values in the type `real`, and takes and gives the type `port`. A subclass is a number format.
    """

    suffix: str
    """What ends the names of its functions."""

    one: float
    """A text's input, where the cell holds it."""

    most_unrolled: int
    """Up to this many links or inputs are written out: quicker than a table with its loop."""

    def __init__(self, name: str, dtype: np.dtype[Any], port: np.dtype[Any], depth: int = 0) -> None:
        self.name, self.dtype = name, dtype
        self.real, self.port = _TYPES[dtype.name][0], _TYPES[port.name][0]
        self.lines: list[str] = []
        self.helpers: dict[str, str] = {}
        self.counts: Counter[str] = Counter(multiplication=0)
        self.bytes, self.has_tables, self._depth = 0, False, depth

    @property
    @abc.abstractmethod
    def wide(self) -> str:
        """The type of a sum."""

    @abc.abstractmethod
    def literal(self, value: Any) -> str:
        """A value in C."""

    @abc.abstractmethod
    def total(self, terms: Sequence[tuple[Any, str]], bias: Any) -> str:
        """Σ weight · value + bias, in the type `wide`."""

    @abc.abstractmethod
    def added(self, total: str, weight: str, value: str) -> str:
        """A sum with one more product."""

    @abc.abstractmethod
    def is_missing(self, cell: str) -> str:
        """A condition."""

    @abc.abstractmethod
    def narrowed(self, total: str, shift: int) -> str:
        """A layer's sum as a value."""

    @abc.abstractmethod
    def blend(self, terms: Terms) -> str:
        """The sum of these terms, as a value."""

    @abc.abstractmethod
    def activation(self, lowered: LoweredGraph, calls: int) -> str:
        """The name of the units' function, which will be called so often."""

    def add(self, *lines: str) -> None:
        self.lines += ["    " * self._depth + line if line else "" for line in lines]

    def add_wrapped(self, statement: str) -> None:
        """Add a long statement of numbers and names, without text of the user's."""
        width = WIDTH - 4 * self._depth
        self.add(
            *textwrap.wrap(
                statement, width, subsequent_indent="    ", break_long_words=False, break_on_hyphens=False
            )
        )

    @contextlib.contextmanager
    def block(self, opening: str = "") -> Iterator[None]:
        self.add(f"{opening} {{".lstrip())
        self._depth += 1
        yield
        self._depth -= 1
        self.add("}")

    def each(self, count: int | str) -> contextlib.AbstractContextManager[None]:
        return self.block(f"for (int i = 0; i < {count}; ++i)")

    def taken(self, cell: str) -> str:
        return cell if self.port == self.real else f"({self.real}){cell}"

    def given(self, value: str) -> str:
        return value if self.port == self.real else f"({self.port})({value})"

    @contextlib.contextmanager
    def repeated(self, times: int) -> Iterator[None]:
        """Count the products that are written within so many times."""
        before = self.counts["multiplication"]
        yield
        self.counts["multiplication"] += (times - 1) * (self.counts["multiplication"] - before)

    def mean(self, score: str, exponentiated: bool) -> str:
        return f"{'expf' if self.real == 'float' else 'exp'}({score})" if exponentiated else score

    def number(self, value: Any) -> str:
        """A literal that takes memory."""
        self.bytes += self.dtype.itemsize
        return self.literal(value)

    def plus(self, value: Any) -> str:
        """` + value` or ` - value`; nothing for 0."""
        return f" {'-' if value < 0 else '+'} {self.number(abs(value))}" if value else ""

    def counter(self, most: int) -> str:
        """The smallest type that counts so far."""
        return _TYPES[np.min_scalar_type(most).name][0]

    def table(self, name: str, values: np.ndarray) -> Callable[[str], str]:
        """Declare a constant array, and give what reads it at an index. Indices take the least room."""
        values = values.astype(np.min_scalar_type(values.max())) if values.dtype == np.int64 else values
        (kind, read), macro = _TYPES[values.dtype.name], self.name.upper()
        cells = ", ".join(map(self.literal if values.dtype.kind == "f" else str, values))
        self.add_wrapped(
            f"static const {kind} {name}[{len(values)}] {f'{macro}_FLASH ' * bool(read)}= {{{cells}}};"
        )
        self.bytes, self.has_tables = self.bytes + values.nbytes, self.has_tables or bool(read)
        return lambda index: f"{macro}_READ({kind}, {read}, {name}[{index}])" if read else f"{name}[{index}]"

    def helper(self, name: str, source: str, **parts: Any) -> str:
        """The name of a function that will stand above this code. `source` has $name, $real, $f and these."""
        own = {"name": f"{self.name}_{name}", "real": self.real, "f": "f" * (self.real == "float")}
        self.helpers[name] = string.Template(source).substitute(own | parts)
        return own["name"]
