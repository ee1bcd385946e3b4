"""`jaxsparse predict`."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from jaxsparse.cli import options
from jaxsparse.cli.files import check_outputs, load_model, write_columns
from jaxsparse.cli.terminal import note

if TYPE_CHECKING:
    from jaxsparse.io.tables import Table


@options.reads_tables
def predict(
    read: options.Reader,
    model: options.ModelFile,
    data: options.DataFile,
    out: options.CsvOut = None,
    proba: Annotated[bool, Option("--proba", help="Add each class's probability.")] = False,
    copy: Annotated[
        list[str] | None, Option(metavar="COLS", help="Copy these columns, such as an id.")
    ] = None,
    exposure: Annotated[
        str | None, Option(metavar="COL", help="Each row's exposure; by default the column that fit had.")
    ] = None,
    survival: Annotated[
        str | None, Option(metavar="TIMES", help="Add the chance of no event by these times, as in 365,730.")
    ] = None,
) -> None:
    """Write a prediction for each row of a table, as CSV.

    Columns are matched by name, and only those that the model uses must be there.
    """
    check_outputs([out], [model, data])
    fitted = load_model(model)
    if hasattr(fitted, "simulate"):
        raise ValueError(f"{model} is a dynamic model; run it with `jaxsparse simulate`")
    if proba and not hasattr(fitted, "predict_proba"):
        raise ValueError(f"--proba needs a classifier, and {model} is not one")
    if survival is not None and not hasattr(fitted, "predict_survival"):
        raise ValueError(f"--survival needs a model fitted with --loss cox, and {model} is not one")
    if exposure is not None and getattr(fitted, "loss", None) != "poisson":
        raise ValueError(f"--exposure needs a model fitted with --loss poisson, and {model} is not one")
    table, inputs = read_inputs(read, data, fitted)
    from jaxsparse.cli.problem import find_columns

    copied = {name: table.cells(name).to_numpy() for name in find_columns(table, copy)}
    results = _predictions(fitted, inputs, proba)
    if (exposures := _exposures(fitted, _named(fitted, table), exposure)) is not None:
        results = {name: rates * exposures for name, rates in results.items()}
    if survival is not None:
        results |= _survival(fitted, inputs, survival)
    write_columns(out, [*copied, *results], [*copied.values(), *results.values()])


def read_inputs(read: options.Reader, data: str, fitted: Any) -> tuple[Table, Any]:
    """The table, and what the model takes of it."""
    table = read(data, getattr(fitted, "columns_", None) or (), fitted)
    return table, _inputs(fitted, _named(fitted, table))


def _named(fitted: Any, table: Table) -> Table:
    """A file with no header, under the names of the training file."""
    from jaxsparse.io.tables.matching import named_like

    if table.has_header or (columns := getattr(fitted, "columns_", None)) is None:
        return table
    trained = fitted.file_columns_ or columns
    return named_like(table, [trained, [name for name in trained if name != fitted.target_name_], columns])


def _exposures(fitted: Any, table: Table, given: str | None) -> Any:
    from jaxsparse.io.tables.target import read_amounts

    trained = getattr(fitted, "exposure_name_", None)
    if (name := table.find(given) if given else trained and table.match(trained)) is None:
        if trained:
            note(f"There is no column {trained!r}, so the predictions are for an exposure of 1.")
        return None
    table.numbers([name], gaps=False)
    note(f"The predictions are counts for the exposure in {name!r}.")
    return read_amounts(table, name, "an exposure", zero=True)


def _survival(fitted: Any, inputs: Any, text: str) -> dict[str, Any]:
    times, last = [part.strip() for part in text.split(",")], fitted.baseline_hazard_[0, -1]
    if not all(re.fullmatch(r"\d*\.?\d+", time) and float(time) <= last for time in times):
        raise ValueError(f"--survival takes times from 0 to {last:g}, the last in training; not {text!r}")
    chances = fitted.predict_survival(inputs, list(map(float, times)))
    return {f"survival({time})": own for time, own in zip(times, chances.T, strict=True)}


def _inputs(fitted: Any, table: Table) -> Any:
    """What the model takes: a frame if it knows names, and else an array of all the columns."""
    from jaxsparse.cli.summary import note_filled
    from jaxsparse.io.tables.matching import model_frame, named_like
    from jaxsparse.io.tables.names import positional

    columns, coding = getattr(fitted, "columns_", None), getattr(fitted, "coding_", None)
    if columns is None:
        width = len(getattr(fitted, "model_", fitted).used_inputs) if coding is None else len(coding.columns)
        named_like(table, [[positional(index) for index in range(width)]])
        note("The model has no column names, so the columns are taken in their order.")
        return table.numbers(table.names, gaps=getattr(fitted, "missing", None) == "median")
    levels = coding.levels if coding else [None] * len(columns)
    frame = model_frame(table, columns, fitted.used_columns_, levels, gaps=fitted.missing == "median")
    note_filled(fitted, frame, table)
    if coding:
        return frame
    frame = frame.reindex(columns=columns, fill_value=0.0)
    return frame if hasattr(fitted, "feature_names_in_") else frame.to_numpy()


def _predictions(fitted: Any, inputs: Any, proba: bool) -> dict[str, Any]:
    import numpy as np

    with np.errstate(over="ignore", invalid="ignore"):
        predicted = np.asarray(getattr(fitted, "predict", fitted)(inputs)).reshape(len(inputs), -1)
    if predicted.dtype.kind == "f" and not np.isfinite(predicted).all():
        raise ValueError("a prediction is not finite: the table holds values far too large for this model")
    width = predicted.shape[1]
    names = ["prediction"] if width == 1 else [f"prediction{index + 1}" for index in range(width)]
    results = dict(zip(names, predicted.T, strict=True))
    if proba:
        results |= zip(
            (f"p({label})" for label in fitted.classes_), fitted.predict_proba(inputs).T, strict=True
        )
    return results
