"""`jaxsparse identify`."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import jaxsparse as js
from jaxsparse.cli import options
from jaxsparse.cli.files import check_outputs
from jaxsparse.cli.terminal import note, print_json, print_table, say

if TYPE_CHECKING:
    from jaxsparse.estimators.recordings import Recordings
    from jaxsparse.io.tables import Table

Residuals = Annotated[
    Path | None, Option(metavar="PNG", help="Draw the residuals' correlations in this file.")
]

_PARTS = 5
_LAGS = (
    "N for 1 to N, or as in 0:4 or 1,3. Repeat it to give each channel its own. By default, validation picks."
)


@options.reads_tables
def identify(
    read: options.Reader,
    data: Annotated[list[str], Argument(metavar="DATA...", help="Recordings, with a row for each sample.")],
    inputs: Annotated[
        list[str] | None, Option("--input", metavar="COLS", help="As in u or u1,u2; none for a time series.")
    ] = None,
    outputs: Annotated[list[str] | None, Option("--output", metavar="COLS", help="As in y or y1,y2.")] = None,
    budget: Annotated[
        str, Option(metavar="K", help="Links to keep. Validation picks from 10:40 or auto.")
    ] = "auto",
    input_lags: Annotated[list[str] | None, Option(metavar="LAGS", help=_LAGS)] = None,
    output_lags: Annotated[
        list[str] | None, Option(metavar="LAGS", help="The same, for the outputs.")
    ] = None,
    dead_time: Annotated[
        str | None, Option(metavar="N", help="Samples added to the input lags; 3, or 3,0 for two inputs.")
    ] = None,
    hidden: options.Hidden = None,
    horizon: Annotated[
        int | None, Option(min=1, metavar="N", help="Train this far ahead, not in free run.")
    ] = None,
    effort: Annotated[float, Option(metavar="X", help="Scales the training time.")] = 1.0,
    test: Annotated[list[str] | None, Option(metavar="DATA", help="Score on this recording.")] = None,
    out: options.ModelOut = None,
    plot: options.Plot = None,
    residuals: Residuals = None,
    as_json: options.Json = False,
    seed: options.Seed = 0,
) -> None:
    """Identify a dynamic model with exactly K links from logged inputs and outputs.

    The model that is shown and saved is fitted on all of DATA. Its score is the error of a free run on
    --test; without that, the last fifth of DATA is held out of a second fit and scores it.
    """
    if not outputs:
        raise ValueError("name the column to simulate with --output")
    delays = None if dead_time is None else options.whole_numbers(dead_time, "--dead-time")
    estimator = js.SparseNARX(
        options.parse_budget(budget),
        output_lags=_lags(output_lags, "--output-lags"),
        input_lags=_lags(input_lags, "--input-lags"),
        dead_time=delays[0] if delays and len(delays) == 1 else delays,
        hidden=options.parse_hidden(hidden),
        horizon=horizon,
        effort=effort,
        random_state=seed,
    )
    check_outputs([out, plot, residuals], [*data, *(test or ())])
    from jaxsparse.cli import dynamics
    from jaxsparse.run.progress import progress_bar

    asked = [name for option in (*(inputs or ()), *outputs) for name in option.split(",")]
    tables = [read(path, asked) for path in data]
    names = _channels(tables[0], inputs, outputs)
    train = _recordings(tables, names, tables[0])
    tested = _recordings([read(path, asked) for path in test], names, tables[0]) if test else None
    if not inputs:
        note("No --input is given, so this is a plain time series.")
    if gaps := int((~train.measured).sum()) - len(train.joins):
        note(f"Rows with a missing value: {gaps:,}. Each gap splits its recording.")

    with progress_bar("Fit" if test else "Fit 1 of 2") as progress:
        fitted = estimator.fit(*_frames(train, names), progress=progress, file_columns=tables[0].names)
    if out is not None:
        js.save(fitted, out)
        note(f"Saved the model as {out}.")
    judged, scored = (fitted, tested) if tested else _without_the_end(fitted, train)
    assert judged.arx_ is not None
    simulated = dynamics.free_run(judged.model_, scored, "the model")
    shown = scored.without_starts(judged.max_lag_)
    ours = dynamics.scores(shown.y, simulated)
    linear = dynamics.scores(shown.y, dynamics.free_run(judged.arx_, scored, "the linear ARX model"))
    dynamics.draw(plot, residuals, shown, simulated, names)

    facts = _facts(fitted, dynamics.kept_lags(fitted.model_, names[1], names[0]))
    counts = {"rows": int(train.measured.sum()), "scored_rows": int(shown.measured.sum())}
    if as_json:
        score = {
            "score": (ours["rmse"] ** 2).mean() ** 0.5,
            "metric": "rmse",
            "scored_on": "test" if test else "end",
        }
        print_json({**facts, **counts, **score, **ours, "arx": linear})
        return
    _print_model(facts)
    say(dynamics.lags_line(facts["lags"]))
    where = "of the test data" if test else "at the end, held out of a second fit"
    say(f"Free run on {counts['scored_rows']:,} samples {where}:")
    for line in dynamics.score_lines(names[1], ours, linear):
        say(f"  {line}")


def _lags(given: list[str] | None, option: str) -> Any:
    """Lags for the estimator. A lone 0 is direct feed-through for an input, and no lag for an output."""
    if not given:
        return None
    each = [options.whole_numbers(text, option) for text in given]
    for text, lags in zip(given, each, strict=True):
        if text.strip().isdigit() and (lags[0] or option == "--output-lags"):
            lags[:] = options.whole_numbers(f"1:{lags[0]}", option) if lags[0] else []
    return each[0] if len(each) == 1 else each


def _channels(table: Table, inputs: list[str] | None, outputs: list[str]) -> tuple[list[str], list[str]]:
    from jaxsparse.cli.problem import find_columns

    names = find_columns(table, inputs), find_columns(table, outputs)
    every = [*names[0], *names[1]]
    if twice := [name for name in every if every.count(name) > 1]:
        raise ValueError(f"the column {twice[0]!r} is named twice among --input and --output")
    return names


def _recordings(tables: Sequence[Table], names: tuple[list[str], list[str]], first: Table) -> Recordings:
    from jaxsparse.estimators.recordings import Recordings
    from jaxsparse.io.tables.matching import named_like

    tables = [
        table if table.has_header and first.has_header else named_like(table, [first.names])
        for table in tables
    ]
    u, y = ([table.numbers([table.find(name) for name in own]) for table in tables] for own in names)
    return Recordings.read(u, y)


def _frames(data: Recordings, names: tuple[list[str], list[str]]) -> tuple[Any, Any]:
    import pandas as pd

    # One output is a series, so that the saved model gives (T,) as one fitted to a plain array does.
    return pd.DataFrame(data.u, columns=names[0]), pd.DataFrame(data.y, columns=names[1]).squeeze("columns")


def _without_the_end(fitted: Any, data: Recordings) -> tuple[Any, Recordings]:
    """The whole fit again, with its choice of lags and budget, without the last fifth; and that fifth."""
    from sklearn.base import clone

    from jaxsparse.run.folds import blocks
    from jaxsparse.run.progress import progress_bar

    rows = data.rows(fitted.max_lag_)
    first = rows[blocks(len(rows), _PARTS).argmax()]
    with progress_bar("Fit 2 of 2") as progress:
        y = data.y[:, 0] if data.y.shape[1] == 1 else data.y
        second = clone(fitted).fit(data.u[:first], y[:first], progress=progress, pad_to=len(y))
    start = max(first - second.max_lag_, 0)
    return second, dataclasses.replace(data, u=data.u[start:], y=data.y[start:], joins=data.joins[:0])


def _facts(fitted: Any, lags: dict[str, tuple[int, ...]]) -> dict[str, Any]:
    return {
        "connections": fitted.n_connections_,
        "budget": fitted.budget_,
        "hidden_units": int(fitted.model_.network.used_units.sum()),
        "inputs": [name for name in fitted.input_names_ if lags[name]],
        "outputs": fitted.output_names_,
        "max_lag": fitted.max_lag_,
        "lags": lags,
        "terms": fitted.terms_,
        "linear_terms": fitted.linear_terms_,
    }


def _print_model(facts: dict[str, Any]) -> None:
    from jaxsparse.io.tables.names import counted

    links, units = counted(facts["connections"], "link"), counted(facts["hidden_units"], "hidden unit")
    say(f"A NARX model of {links}, with {units}")
    say()
    terms = [(output, *term) for output, own in facts["linear_terms"].items() for term in own.items()]
    if terms and not facts["hidden_units"]:
        print_table(["output", "term", "weight"], terms, left=(0, 1))
        say()
