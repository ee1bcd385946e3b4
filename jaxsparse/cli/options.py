"""Options that several commands share."""

from __future__ import annotations

import functools
import inspect
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

if TYPE_CHECKING:
    from jaxsparse.io.tables import Table

DATA_HELP = "CSV, TSV, .dat, xlsx or Parquet, compressed or not; - is standard input."

Decorator = Callable[[Callable[..., None]], Callable[..., None]]

ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A saved model.")]
DataFile = Annotated[str, Argument(metavar="DATA", help=DATA_HELP)]
ModelOut = Annotated[Path | None, Option("--out", metavar="MODEL", help="Save the model to this file.")]
CsvOut = Annotated[Path | None, Option("--out", metavar="CSV", help="Write here, not to standard output.")]
Plot = Annotated[Path | None, Option("--plot", metavar="PNG", help="Draw the result in this file.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object and nothing else.")]
Seed = Annotated[
    int, Option("--seed", min=0, max=2**31 - 1, metavar="N", help="The source of all randomness.")
]
Hidden = Annotated[
    str | None,
    Option("--hidden", metavar="SIZES", help="A network with these layers, such as 30,10, or auto."),
]
SampleTimes = Annotated[
    str | None,
    Option("--time", metavar="COL", help="The samples' times. By default such a column is looked for."),
]
NoTime = Annotated[bool, Option("--no-time", help="Take the rows as they stand, at an even rate.")]

_READING: dict[str, tuple[Any, Any]] = {
    "encoding": (str, Option(metavar="NAME", help="The text's encoding, such as cp1251.")),
    "delimiter": (str, Option(metavar="CHAR", help="What parts the cells: a character, tab or space.")),
    "decimal": (str, Option(metavar="CHAR", help="The decimal mark, . or , where 1,234 is unclear.")),
    "header": (bool, Option("--header/--no-header", help="Whether the first row holds the names.")),
    "skip": (int, Option(min=0, metavar="N", help="Lines to pass over at the top.")),
    "sheet": (str, Option(metavar="NAME", help="The workbook's sheet.")),
    "na": (
        str,
        Option(
            metavar="WORDS",
            help="What means a missing cell, as in -999,n/a, in the place of the usual words.",
        ),
    ),
    "totals": (
        bool,
        Option("--totals/--no-totals", help="Whether a first or last row in doubt holds totals."),
    ),
    "max_cells": (int, Option(min=1, metavar="N", help="Raise the limit on a table's cells.")),
    "max_bytes": (int, Option(min=1, metavar="N", help="Raise the limit on a file's unpacked size.")),
}
_MOST_NUMBERS = 100_000


class Reader:
    """`read_table` with the user's reading options."""

    def __init__(self, **options: Any) -> None:
        self.options = {name: value for name, value in options.items() if value is not None}
        if (delimiter := options.get("delimiter")) is not None:
            self.options["delimiter"] = {"tab": "\t", "\\t": "\t", "space": " "}.get(delimiter, delimiter)

        if (words := options.get("na")) is not None:
            self.options["na"] = [word.strip() for word in words.split(",") if word.strip()]

    def remembered(self, table: Table) -> dict[str, Any] | None:
        """What a model keeps of how its training file was written."""
        facts = {"usual": table.decimal, "na": self.options.get("na")}
        return {name: value for name, value in facts.items() if value is not None} or None

    def __call__(self, path: str | Path, expected: Iterable[str] = (), fitted: Any = None) -> Table:
        from jaxsparse.io.tables import Reading, read_table

        return read_table(
            path, Reading(**(getattr(fitted, "file_reading_", None) or {}) | self.options), expected
        )


def spread(name: str, make: Callable[..., Any], fields: Iterable[inspect.Parameter]) -> Decorator:
    """Give a command these options in the place of its parameter `name`, which gets what they `make`."""
    added = {field.name: field.replace(kind=inspect.Parameter.KEYWORD_ONLY) for field in fields}

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def gathering(**options: Any) -> None:
            command(**{name: make(**{field: options.pop(field) for field in added})}, **options)

        own = inspect.signature(command, eval_str=True).parameters.values()
        parameters = [*(each for each in own if each.name != name), *added.values()]
        gathering.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        gathering.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return gathering

    return decorate


reads_tables = spread(
    "read",
    Reader,
    (
        inspect.Parameter(
            name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind | None, option]
        )
        for name, (kind, option) in _READING.items()
    ),
)


def whole_numbers(text: str, option: str) -> list[int]:
    """Numbers and ranges, parted by commas. A range `first:last[:step]` includes both its ends.

    >>> whole_numbers("1:3,10:30:10", "--budget")
    [1, 2, 3, 10, 20, 30]
    """
    numbers: list[int] = []
    for part in text.split(","):
        match = re.fullmatch(r"(\d+)(?::(\d+)(?::([1-9]\d*))?)?", part.strip())
        span = range(int(match[1]), int(match[2] or match[1]) + 1, int(match[3] or 1)) if match else range(0)
        if not span or span[_MOST_NUMBERS:]:
            raise ValueError(
                f"{option} takes whole numbers that are not negative, as in 4, 2,4,8 or 1:20; not {text!r}"
            )
        numbers += span
    return numbers


def parse_budget(text: str) -> int | list[int] | str:
    """`--budget` as the estimators take it: a count, counts to choose from, or "auto"."""
    if text.strip().lower() == "auto":
        return "auto"
    budgets = sorted(set(whole_numbers(text, "--budget")))
    return budgets[0] if len(budgets) == 1 else budgets


def parse_hidden(text: str | None) -> tuple[int, ...] | None:
    """`--hidden` as the estimators take it: layer sizes, or None to derive them from the budget."""
    if text is None or text.strip().lower() == "auto":
        return None
    if not re.fullmatch(r"\s*[1-9]\d*\s*(,\s*[1-9]\d*\s*)*", text):
        raise ValueError(f"--hidden takes the layers' sizes, as in 30 or 30,10, or auto; not {text!r}")
    return tuple(map(int, text.split(",")))
