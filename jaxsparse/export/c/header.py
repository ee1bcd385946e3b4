"""A model as one C99 header."""

import os
import re
import zlib
from pathlib import Path
from typing import Any

import jaxsparse
from jaxsparse.core.files import atomic_write
from jaxsparse.export.c.code import Code, quoted
from jaxsparse.export.c.dynamics import past_length, write_dynamics
from jaxsparse.export.c.layers import TANH_MULTIPLICATIONS
from jaxsparse.export.c.predict import write_predict
from jaxsparse.export.describe import headline, inputs_in_words, outputs_in_words
from jaxsparse.export.graph import ExportGraph, graph_of
from jaxsparse.export.precision import TOLERANCE, lower_for_export
from jaxsparse.io.tables.names import counted


def export_c(
    fitted: Any,
    path: str | os.PathLike[str],
    name: str | None = None,
    *,
    double: bool = False,
    tolerance: float = TOLERANCE,
) -> None:
    """Write an estimator or a model as a header for C99 and C++ that needs no heap and only `math.h`.

    It holds only the links and units that have an effect. Its top comment says what goes in, what comes out
    and what a prediction costs.

    Args:
        fitted: an estimator or a model.
        path: the header to write.
        name: what the functions and macros start with, as in `pump_predict`; by default the file's stem.
        double: take and give double in the place of float.
        tolerance: how far rounding may move the outputs, in their standard deviations. A model for which
            float would exceed it in a trial, as one with slow feedback does, computes in double within.

    Raises:
        ValueError: where float is too coarse for a kept input, such as a timestamp.
    """
    name = _name_from(Path(path).stem) if name is None else name
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name):
        raise ValueError(f"name must be a C identifier: a letter, then letters, digits or _; not {name!r}")
    lowered = lower_for_export(graph_of(fitted), double, tolerance)
    graph, code = lowered.graph, Code(name, lowered.dtype, lowered.port)
    sizes = {"INPUTS": len(graph.columns) - graph.fed_back, "OUTPUTS": len(graph.outputs)}
    if graph.kind == "narx":
        sizes["MAX_LAG"] = graph.max_lag
        write_dynamics(code, lowered)
    else:
        write_predict(code, lowered)
    macros = "\n".join(f"#define {name.upper()}_{size} {value}" for size, value in sizes.items())
    body = "\n\n".join(["#include <math.h>", macros, *code.helpers.values(), "\n".join(code.lines)])
    # Were two different models of one name to share a guard, the second would silently become the first.
    guard = f"{name.upper()}_H_{zlib.crc32(body.encode()):08X}"
    comment = "\n".join(f" * {line}".rstrip() for line in _top_comment(graph, code))
    with atomic_write(path) as file:
        file.write(f"/*\n{comment}\n */\n#ifndef {guard}\n#define {guard}\n\n{body}\n\n#endif\n".encode())


def _name_from(stem: str) -> str:
    name = re.sub(r"[^A-Za-z0-9]+", "_", stem).strip("_")
    return name if name[:1].isalpha() else f"model_{name}".strip("_")


def _top_comment(graph: ExportGraph, code: Code) -> list[str]:
    name, real, narx = code.name, code.port, graph.kind == "narx"
    if narx:
        usage = [
            f"void {name}_init({name}_state *s, const {real} *u_init, const {real} *y_init)",
            f"  Starts from {counted(graph.max_lag, 'row')} of inputs and of outputs, oldest first.",
            f"void {name}_step({name}_state *s, const {real} *u, {real} *y)",
            "  Takes u(t) and gives y(t), which is fed back.",
            f"void {name}_observe({name}_state *s, const {real} *y)",
            "  Puts a measured y(t) in the place of the last prediction.",
            *(
                ["  The noise model then corrects the next predictions by the errors seen."]
                if graph.noise
                else []
            ),
        ]
    else:
        usage = [f"void {name}_predict(const {real} *x, {real} *out)"]
    cautions = {
        "It computes in double, since rounding in float would exceed the tolerance.": code.real != code.port,
        "Do not compile with -ffast-math, which drops the test for NaN.": "filled" in code.helpers,
    }
    return [
        f"{headline(graph)}. Written by jaxsparse {jaxsparse.__version__}.",
        "",
        *usage,
        "",
        *inputs_in_words(graph, "u" if narx else "x", quoted),
        *outputs_in_words(graph, "y" if narx else "out", quoted),
        "",
        *_costs(graph, code),
        *(caution for caution, applies in cautions.items() if applies),
    ]


def _costs(graph: ExportGraph, code: Code) -> list[str]:
    own_tanh = "tanh" in code.helpers
    work = counted(code.multiplications + own_tanh * code.tanhs * TANH_MULTIPLICATIONS, "multiplication")
    if code.tanhs:
        work += f" and {counted(code.tanhs, 'division' if own_tanh else 'tanh call')}"
    if graph.exponentiated:
        work += f", then {counted(len(graph.outputs), 'exp call')}"
    memory = f"{code.bytes} bytes of constants"
    if graph.kind == "narx":
        memory += f", {(past_length(graph) + 1) * code.dtype.itemsize} bytes of state"
    return [f"Each prediction: {work}.", f"Memory: {memory}, no heap."]
