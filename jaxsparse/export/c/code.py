"""C source that counts what it costs."""

import contextlib
import re
import textwrap
from collections.abc import Iterator
from typing import Any

import numpy as np

WIDTH = 100
# Between the two characters of */, /* or a trigraph's ??.
_DANGERS = re.compile(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)")
_INDEX_TYPES = ((2**8, "unsigned char", 1), (2**16, "unsigned short", 2), (2**31, "long", 4))


def quoted(text: object) -> str:
    r"""A user's text, on one line and unable to end or open a comment.

    >>> print(quoted("*/ int x; /*\n"))
    '*\/ int x; /\*\n'
    """
    return _DANGERS.sub(r"\\", repr(text))


class Code:
    """Lines of C, with the bytes of their constants and the operations of one pass through them.

    It computes in the type `real`, and takes and gives the type `port`.
    """

    def __init__(self, name: str, dtype: np.dtype[Any], port: np.dtype[Any]) -> None:
        self.name, self.dtype = name, dtype
        self.real, self.port = ("float" if kind == np.float32 else "double" for kind in (dtype, port))
        self.lines: list[str] = []
        self.helpers: dict[str, str] = {}
        self.bytes = self.multiplications = self.tanhs = 0
        self._depth = 0

    def add(self, *lines: str) -> None:
        self.lines += ["    " * self._depth + line if line else "" for line in lines]

    def add_wrapped(self, statement: str) -> None:
        """Add a long statement of numbers and names, without text of the user's."""
        width = WIDTH - 4 * self._depth
        self.add(*textwrap.wrap(statement, width, subsequent_indent="    ", break_on_hyphens=False))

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

    def number(self, value: Any) -> str:
        """The shortest literal that gives this value back."""
        self.bytes += self.dtype.itemsize
        return str(self.dtype.type(value)) + "f" * (self.real == "float")

    def plus(self, value: Any) -> str:
        """` + value` or ` - value`; nothing for 0."""
        return f" {'-' if value < 0 else '+'} {self.number(abs(value))}" if value else ""

    def table(self, name: str, values: np.ndarray) -> None:
        """Declare a constant array: of reals, or of the smallest type that holds these indices."""
        if values.dtype.kind == "f":
            kind, cells = self.real, [self.number(value) for value in values]
        else:
            _, kind, size = next(entry for entry in _INDEX_TYPES if values.max() < entry[0])
            cells = [str(value) for value in values]
            self.bytes += size * len(values)
        self.add_wrapped(f"static const {kind} {name}[{len(values)}] = {{{', '.join(cells)}}};")

    def lookup(self, name: str, indices: np.ndarray) -> str:
        """An expression for `indices[i]`, which needs no table if they count from 0."""
        if np.array_equal(indices, np.arange(len(indices))):
            return "i"
        self.table(name, indices)
        return f"{name}[i]"

    def helper(self, name: str, source: str) -> str:
        """The name of a function that will stand above this code. `source` has $name, $real and $f."""
        full, suffix = f"{self.name}_{name}", "f" * (self.real == "float")
        self.helpers[name] = source.replace("$name", full).replace("$real", self.real).replace("$f", suffix)
        return full
