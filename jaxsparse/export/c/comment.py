"""The comment at the top of a header: how to call it, and what a prediction costs."""

from typing import Any

import numpy as np

from jaxsparse.export.c.code import Code, quoted
from jaxsparse.export.c.dynamics import past_length
from jaxsparse.export.describe import headline, inputs_in_words, outputs_in_words
from jaxsparse.export.graph import ExportGraph
from jaxsparse.io.tables.names import counted


def top_comment(graph: ExportGraph, code: Code, port: np.dtype[Any], verdict: str | None) -> list[str]:
    """`verdict` gives the error of an export in integers."""
    real, is_narx = "float" if port == np.float32 else "double", graph.kind == "narx"
    cautions = {
        "It computes in double, since rounding in float would exceed the tolerance.": code.real != code.port,
        "Do not compile with -ffast-math, which drops the test for NaN.": "filled" in code.helpers,
    }
    return [
        f"{headline(graph)}.",
        "",
        *(_dynamics_usage if is_narx else _table_usage)(graph, code.name, real),
        *(_integer_usage(graph, code.name) if verdict else ()),
        "",
        *inputs_in_words(graph, "u" if is_narx else "x", quoted),
        *outputs_in_words(graph, "y" if is_narx else "out", quoted),
        "",
        *_costs(graph, code),
        *filter(None, [verdict]),
        *(caution for caution, applies in cautions.items() if applies),
    ]


def _table_usage(graph: ExportGraph, name: str, real: str) -> list[str]:
    return [
        f"void {name}_predict(const {real} *x, {real} *out)",
        f"void {name}_predict_kept(const {real} *x, {real} *out)",
        f"  Takes the {counted(len(graph.kept), 'input')} listed below alone, in that order.",
    ]


def _dynamics_usage(graph: ExportGraph, name: str, real: str) -> list[str]:
    return [
        f"void {name}_init({name}_state *s, const {real} *u_init, const {real} *y_init)",
        f"  Starts from {counted(graph.max_lag, 'row')} of inputs and of outputs, oldest first.",
        f"void {name}_step({name}_state *s, const {real} *u, {real} *y)",
        "  Takes u(t) and gives y(t), which is fed back.",
        f"void {name}_observe({name}_state *s, const {real} *y)",
        "  Puts a measured y(t) in the place of the last prediction.",
        *["  The noise model then corrects the next predictions by the errors seen."] * bool(graph.noise),
    ]


def _integer_usage(graph: ExportGraph, name: str) -> list[str]:
    macro = name.upper()
    meaning = "  A value is its OFFSET + SCALE * its integer, by the macros below. Values saturate at 32767."
    if graph.kind == "narx":
        return [
            f"{name}_state_q, {name}_init_q, {name}_step_q and {name}_observe_q",
            "  The same on int16_t, with no floating point.",
            meaning,
        ]
    columns = [graph.columns[index] for index in graph.kept]
    remarks = {
        f"  A missing cell is {macro}_MISSING.": any(column.fill is not None for column in columns),
        f"  A text is its number, or {macro}_NEW_TEXT.": any(column.texts for column in columns),
        "  No cell may be missing.": any(column.fill is None for column in columns),
        "  It gives the log of the prediction.": graph.exponentiated,
    }
    return [
        f"void {name}_predict_q(const int16_t *x, int16_t *out)",
        f"  As {name}_predict_kept, with no floating point.",
        meaning,
        *(remark for remark, applies in remarks.items() if applies),
    ]


def _costs(graph: ExportGraph, code: Code) -> list[str]:
    counts = (
        counted(count, kind) for kind, count in code.counts.items() if count or kind == "multiplication"
    )
    memory = f"{code.bytes} bytes of constants"
    if graph.kind == "narx":
        memory += f", {past_length(graph) * code.dtype.itemsize} bytes of state and a counter"
    return [
        f"Each prediction{' in integers' * bool(code.suffix)}: {' and '.join(counts)}.",
        f"Memory: {memory}, no heap.",
    ]
