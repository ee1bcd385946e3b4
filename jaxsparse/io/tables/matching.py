"""A new table's columns, matched to those that a model was fitted on."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from jaxsparse.io.tables.names import counted, listed
from jaxsparse.io.tables.table import Table


def named_like(table: Table, layouts: Sequence[Sequence[str]]) -> Table:
    """`table` under the first of these lists of names that has its width."""
    for names in layouts:
        if len(names) == len(table.names):
            return dataclasses.replace(table, names=list(names))
    widths = " or ".join(map(str, sorted({len(names) for names in layouts})))
    raise ValueError(
        f"{table.source} has {counted(len(table.names), 'column')} and no names to match them by; "
        f"the model can then take {widths}, in the order of training"
    )


def model_frame(
    table: Table, columns: Sequence[str], used: Any, levels: Sequence[Sequence[str] | None], gaps: bool
) -> pd.DataFrame:
    """The `used` ones of a model's `columns`, under the model's names.

    Args:
        table: the new table.
        columns: the columns at training.
        used: a bool for each of them.
        levels: the categories of each, or None for numbers.
        gaps: whether numbers may be missing.
    """
    known = set(columns)
    texts_of = {columns[index]: levels[index] for index in np.flatnonzero(used).tolist()}
    found = {name: table.match(name) for name in texts_of}
    # Where a model knows both "x" and "X", one must not stand in for the other.
    matched = {
        name: match for name, match in found.items() if match and (match == name or match not in known)
    }
    if absent := [name for name in found if name not in matched]:
        raise ValueError(f"{table.source} lacks columns that the model needs: {listed(absent)}")
    numeric = [name for name, texts in texts_of.items() if texts is None]
    numbers = table.numbers([matched[name] for name in numeric], gaps=gaps)
    texts = {name: table.texts(matched[name], texts) for name, texts in texts_of.items() if texts}
    return pd.concat([pd.DataFrame(numbers, table.rows, numeric), pd.DataFrame(texts, table.rows)], axis=1)
