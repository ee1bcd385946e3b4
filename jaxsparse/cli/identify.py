"""`jaxsparse identify`."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import jaxsparse as js
from jaxsparse.cli import options
from jaxsparse.cli.files import check_outputs
from jaxsparse.cli.terminal import note, print_json, print_table, say

if TYPE_CHECKING:
    from jaxsparse.estimators.dynamic.recordings import Recordings
    from jaxsparse.io.tables import Table

Residuals = Annotated[
    Path | None, Option(metavar="PNG", help="Draw the residuals' correlations in this file.")
]

Names = tuple[list[str], list[str]]

_PARTS = 5
_LAGS = (
    "N for 1 to N, or as in 0:4 or 1,3. Repeat it to give each channel its own. By default they are chosen."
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
        str, Option(metavar="K", help="Links to keep. It is chosen from 10:40 or auto.")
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
    time: options.SampleTimes = None,
    no_time: options.NoTime = False,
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
    from jaxsparse.estimators.dynamic.timing import shared_sample_time
    from jaxsparse.run.progress import progress_bar

    asked = [name for option in (*(inputs or ()), *outputs) for name in option.split(",")] + [time] * (
        time is not None
    )
    tables = [read(path, asked) for path in data]
    names = _channels(tables[0], inputs, outputs)
    train = _recordings(tables, names, tables[0], time, no_time)
    tested = (
        _recordings([read(path, asked) for path in test], names, tables[0], time, no_time) if test else None
    )
    shared_sample_time([train.sample_time, tested.sample_time if tested else None])
    if not inputs:
        note("No --input is given, so this is a plain time series.")
    used = _note_missing(train)

    with progress_bar("Fit" if test else "Fit 1 of 2") as progress:
        fitted = estimator.fit(*_frames(train, names), progress=progress, file_columns=tables[0].names)
    if fitted.feedback_:
        note(
            f"These inputs follow from the outputs, as under a controller: "
            f"{', '.join(map(repr, fitted.feedback_))}."
        )
    if out is not None:
        fitted.file_reading_ = read.remembered(tables[0])
        js.save(fitted, out)
        note(f"Saved the model as {out}.")
    judged, first = (fitted, 0) if tested else _without_the_end(fitted, train, names)
    scored = (tested or train).since(first - judged.max_lag_)
    simulated = dynamics.free_run(judged.model_, scored, "the model")
    shown = scored.without_starts(judged.max_lag_)
    ours, linear = dynamics.scores(shown.y, simulated), dynamics.yardstick(judged, tested or train, first)
    dynamics.draw(plot, residuals, shown, simulated, names)
    tests = dynamics.residual_tests(judged.model_, scored, names)

    facts = _facts(fitted, dynamics.kept_lags(fitted.model_, names[1], names[0]))
    counts = {"rows": used, "scored_rows": int(shown.observed.any(1).sum())}
    if as_json:
        score = {
            "score": (ours["rmse"] ** 2).mean() ** 0.5,
            "metric": "rmse",
            "scored_on": "test" if test else "end",
        }
        print_json({**facts, **counts, **score, **ours, "arx": linear, "residual_tests": tests})
        return
    _print_model(facts)
    say(dynamics.lags_line(facts["lags"]))
    where = "of the test data" if test else "at the end, held out of a second fit"
    say(f"Free run on {counts['scored_rows']:,} samples {where}:")
    for line in dynamics.score_lines(names[1], ours, linear):
        say(f"  {line}")
    for line in dynamics.test_lines(tests):
        say(line)


def _lags(given: list[str] | None, option: str) -> Any:
    """Lags for the estimator. A lone 0 is direct feed-through for an input, and no lag for an output."""
    if not given:
        return None
    each = [options.whole_numbers(text, option) for text in given]
    for text, lags in zip(given, each, strict=True):
        if text.strip().isdigit() and (lags[0] or option == "--output-lags"):
            lags[:] = options.whole_numbers(f"1:{lags[0]}", option) if lags[0] else []
    return each[0] if len(each) == 1 else each


def _channels(table: Table, inputs: list[str] | None, outputs: list[str]) -> Names:
    from jaxsparse.cli.problem import find_columns

    names = find_columns(table, inputs), find_columns(table, outputs)
    every = [*names[0], *names[1]]
    if twice := [name for name in every if every.count(name) > 1]:
        raise ValueError(f"the column {twice[0]!r} is named twice among --input and --output")
    return names


def _recordings(
    tables: Sequence[Table], names: Names, first: Table, time: str | None, no_time: bool
) -> Recordings:
    from jaxsparse.cli.logs import read_clock, without_spikes
    from jaxsparse.estimators.dynamic.recordings import Recordings
    from jaxsparse.io.tables.matching import named_like

    tables = [
        table if table.has_header and first.has_header else named_like(table, [first.names])
        for table in tables
    ]
    u, y = ([table.numbers([table.find(name) for name in own]) for table in tables] for own in names)
    clocks = [
        read_clock(table, [table.find(name) for own in names for name in own], time, no_time)
        for table in tables
    ]
    return without_spikes(Recordings.read(u, y, clocks), tables, names[1])


def _note_missing(data: Recordings) -> int:
    """It gives the number of rows that are used."""
    import numpy as np

    rows = np.concatenate(data.places)
    is_driven, observed = ~np.isnan(data.u[rows]).any(1), data.observed[rows]
    if count := np.sum(~is_driven):
        note(f"Rows with a missing value: {count:,}. Each gap in an input splits its recording.")
    if count := np.sum(is_driven & ~observed.all(1)):
        note(f"Rows with a missing output: {count:,}. The free run goes on through them.")
    return int(np.sum(is_driven & observed.any(1)))


def _frames(data: Recordings, names: Names, end: int | None = None) -> tuple[Any, Any]:
    """A frame for each run of samples before `end`."""
    import pandas as pd

    def framed(signal: Any, part: slice, columns: list[str]) -> Any:
        frame = pd.DataFrame(signal[:end][part], columns=columns)
        return frame.set_axis((frame.index * data.sample_time).rename("time")) if data.sample_time else frame

    parts = [part for part in data.logged() if end is None or part.start < end]
    # One output is a series, so that the saved model gives (T,) as one fitted to a plain array does.
    return [framed(data.u, part, names[0]) for part in parts], [
        framed(data.y, part, names[1]).squeeze("columns") for part in parts
    ]


def _without_the_end(fitted: Any, data: Recordings, names: Names) -> tuple[Any, int]:
    """The whole fit again, with its choice of lags and budget, without the last fifth; and its start."""
    from sklearn.base import clone

    from jaxsparse.run.folds import blocks
    from jaxsparse.run.progress import progress_bar

    rows = data.bridged().rows(fitted.max_lag_)
    rows = rows[data.observed[rows].any(1)]
    first = int(rows[blocks(len(rows), _PARTS).argmax()])
    # The first fit has said what there is to say of the data, and the score judges this one.
    with progress_bar("Fit 2 of 2") as progress, warnings.catch_warnings(action="ignore"):
        return clone(fitted).fit(*_frames(data, names, first), progress=progress, pad_to=len(data.y)), first


def _facts(fitted: Any, lags: dict[str, tuple[int, ...]]) -> dict[str, Any]:
    from jaxsparse.export.graph import graph_of

    return {
        "connections": fitted.n_connections_,
        "budget": fitted.budget_,
        "hidden_units": len(graph_of(fitted).units),
        "inputs": [name for name in fitted.input_names_ if lags[name]],
        "outputs": fitted.output_names_,
        "max_lag": fitted.max_lag_,
        "sample_time": fitted.sample_time_,
        "feedback": fitted.feedback_,
        "verdict": fitted.verdict_,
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
