"""An estimator's `summary`, as `fit` and `show` print it."""

from typing import Any

import pandas as pd

from jaxsparse.cli.terminal import print_table, say

_MOST_OUTPUTS_SHOWN = 10


def print_terms(estimator: Any) -> None:
    """With what its refits have shown, if there were any."""
    table = estimator.summary(0)
    if "output" in table:
        table = _by_output(table)
    else:
        table = _with_intervals(table.drop(columns="column"), estimator._loss().ratio)
    table["kept"] = table["kept"].map("{:.0%}".format, na_action="ignore")
    table = table.astype(object).where(table.notna(), "")
    table = table.loc[:, (table != "").any()]
    left = [0, *(place for place, name in enumerate(table, 1) if name == "reference")]
    print_table(["term", *table], table.itertuples(), left=left)
    if refits := estimator._review.refits:
        say()
        say(f"Intervals and `kept` are from {refits} bootstrap refits, each of which chose its own columns.")
    else:
        say()
        say("For how often each column is kept, and any intervals, fit with --refits 100.")


def _with_intervals(table: pd.DataFrame, ratio: str | None) -> pd.DataFrame:
    """The interval as one column: the ratio's, if there is one."""
    if "weight" not in table:
        return table
    low, high = table["ratio low" if ratio else "low"], table["ratio high" if ratio else "high"]
    intervals = [
        "" if pd.isna(one) else f"{one:.4g} to {other:.4g}" for one, other in zip(low, high, strict=True)
    ]
    table = table.drop(columns=["low", "high", "ratio low", "ratio high"], errors="ignore")
    table.insert(table.columns.get_loc(ratio or "weight") + 1, "95% interval", intervals)
    return table


def _by_output(table: pd.DataFrame) -> pd.DataFrame:
    """A column of weights for each output, or their range. The intervals would not fit."""
    outputs = table["output"].unique()
    weights, first = table["weight"].to_numpy().reshape(-1, len(outputs)), table.iloc[:: len(outputs)]
    wide = {f"weight({output})": own for output, own in zip(outputs, weights.T, strict=True)}
    if len(outputs) > _MOST_OUTPUTS_SHOWN:
        wide = {"lowest weight": weights.min(1), "highest weight": weights.max(1)}
    return first[["reference", "count"]].assign(**wide, kept=first["kept"].to_numpy())
