"""A fitted table estimator, in the user's names and units."""

from typing import Any

import numpy as np
import pandas as pd

from jaxsparse.cli.terminal import note, say
from jaxsparse.cli.terms import print_terms
from jaxsparse.estimators.summary import column_names
from jaxsparse.io.tables import Table
from jaxsparse.io.tables.inputs import is_text
from jaxsparse.io.tables.names import counted, listed
from jaxsparse.models.linear import Linear

_MOST_CELLS_SHOWN = 8
_MEANINGS = {
    "poisson": ": the log of the rate",
    "gamma": ": the log of the mean",
    "cox": ": the log hazard ratio",
}


def kept_columns(estimator: Any) -> list[str]:
    return [name for name, used in zip(column_names(estimator), estimator.used_columns_, strict=True) if used]


def model_facts(estimator: Any) -> dict[str, Any]:
    """What `--json` says of a model."""
    model, names = estimator.model_, estimator.coef_names_
    facts = {
        "connections": estimator.n_connections_,
        "budget": estimator.budget_,
        "inputs": kept_columns(estimator),
    }
    if hasattr(estimator, "classes_"):
        facts |= {"classes": estimator.classes_, "label_noise": estimator.label_noise_}
    if not isinstance(model, Linear):
        return {**facts, "model": "network", "hidden": model.architecture.hidden}
    coef = model.coef
    weights = {names[index]: coef[index] for index in np.flatnonzero(model.mask)}
    return {**facts, "model": "linear", "weights": weights, "intercept": model.intercept}


def print_model(estimator: Any) -> None:
    """A line on the model, and its terms."""
    kept = f"{len(kept_columns(estimator))} of {counted(estimator.n_features_in_, 'input')}"
    model, classes = estimator.model_, getattr(estimator, "classes_", np.array([])).tolist()
    if isinstance(model, Linear):
        head = f"A linear model on {kept}"
    else:
        units = counted(int(model.used_units.sum()), "hidden unit")
        head = f"A network of {counted(estimator.n_connections_, 'link')}, with {units}, on {kept}"
    meaning = _MEANINGS.get(estimator.loss, "")
    say(head + (f": the log-odds of {classes[1]!r} against {classes[0]!r}" if len(classes) == 2 else meaning))
    say()
    print_terms(estimator)
    if noise := getattr(estimator, "label_noise_", 0):
        say(f"The chance of a wrong label, which bounds the probabilities: {noise:.3g}.")


def note_filled(estimator: Any, frame: pd.DataFrame, table: Table) -> dict[str, dict[str, Any]]:
    """Say which missing cells took which training value, and give the same by column."""
    coding, gaps = estimator.coding_, frame.isna().sum()
    fills = dict(zip(coding.columns, coding.fills, strict=True)) if coding else {}
    filled = {
        name: {"cells": int(count), "value": fills[name]}
        for name, count in gaps[gaps > 0].sort_values(ascending=False, kind="stable").items()
        if fills.get(name) is not None
    }
    if filled:
        each = [
            f"{fill['cells']} in {name!r}{_gap_words(table, name)} with {_short(fill['value'])}"
            for name, fill in list(filled.items())[:_MOST_CELLS_SHOWN]
        ]
        more = len(filled) - len(each)
        cells = counted(sum(fill["cells"] for fill in filled.values()), "missing cell")
        note(
            f"Filled {cells} with the training median (for text, the most common): "
            f"{', '.join(each)}{f', and the rest in {more} more' if more > 0 else ''}."
        )
    return filled


def _gap_words(table: Table, name: str) -> str:
    """How a text column's missing cells are written, since NA may be a region."""
    if (own := table.match(name)) is None or not is_text(table, own):
        return ""
    words = sorted(set(table.cells(own).unique().to_pylist()) & set(table.missing) - {""})
    return f" (written {listed(words)}; if that is a category, see --text and --na)" if words else ""


def gross_errors(estimator: Any) -> list[tuple[int, int | None]]:
    """The row and column of each gross error in a kept column. The target's column is None."""
    far = estimator.far_cells_
    far = far[estimator.used_columns_[far[:, 1]]] if hasattr(estimator, "model_") else far
    return [(row, None) for row in estimator.outliers_.tolist()] + list(map(tuple, far.tolist()))


def note_gross_errors(estimator: Any, frame: pd.DataFrame, y: pd.Series) -> list[dict[str, Any]]:
    """Say which cells were left out as gross errors, and give the same."""
    cells = [(row, y if column is None else frame.iloc[:, column]) for row, column in gross_errors(estimator)]
    found = [{"row": frame.index[row], "column": of.name, "value": of.iloc[row]} for row, of in cells]
    if found:
        each = ["{value:.6g} in row {row} of {column!r}".format(**cell) for cell in found[:_MOST_CELLS_SHOWN]]
        more = f" and {len(found) - len(each)} more" * (len(found) > len(each))
        plain = "logistic" if hasattr(estimator, "classes_") else "squared"
        note(f"Left out as gross errors: {', '.join(each)}{more} (--loss {plain} keeps them).")
    return found


def _short(value: float | str) -> str:
    return repr(value) if isinstance(value, str) else f"{value:.6g}"
