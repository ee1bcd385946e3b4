"""A model as one C99 header."""

import os
import re
import zlib
from pathlib import Path
from typing import Any

import jaxsparse
from jaxsparse.core.files import atomic_write
from jaxsparse.io.c.code import Code, quoted
from jaxsparse.io.c.dynamics import past_length, write_dynamics
from jaxsparse.io.c.layers import TANH_MULTIPLICATIONS
from jaxsparse.io.c.predict import write_predict
from jaxsparse.io.circuit import Circuit, circuit_of
from jaxsparse.io.contract import headline, inputs_in_words, outputs_in_words
from jaxsparse.io.precision import TOLERANCE, fold_for_export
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
    folded = fold_for_export(circuit_of(fitted), double, tolerance)
    circuit, code = folded.circuit, Code(name, folded.dtype, folded.port)
    sizes = {"INPUTS": len(circuit.columns) - circuit.fed_back, "OUTPUTS": len(circuit.outputs)}
    if circuit.kind == "narx":
        sizes["MAX_LAG"] = circuit.max_lag
        write_dynamics(code, folded)
    else:
        write_predict(code, folded)
    macros = "\n".join(f"#define {name.upper()}_{size} {value}" for size, value in sizes.items())
    body = "\n\n".join(["#include <math.h>", macros, *code.helpers.values(), "\n".join(code.lines)])
    # Were two different models of one name to share a guard, the second would silently become the first.
    guard = f"{name.upper()}_H_{zlib.crc32(body.encode()):08X}"
    comment = "\n".join(f" * {line}".rstrip() for line in _top_comment(circuit, code))
    with atomic_write(path) as file:
        file.write(f"/*\n{comment}\n */\n#ifndef {guard}\n#define {guard}\n\n{body}\n\n#endif\n".encode())


def _name_from(stem: str) -> str:
    name = re.sub(r"[^A-Za-z0-9]+", "_", stem).strip("_")
    return name if name[:1].isalpha() else f"model_{name}".strip("_")


def _top_comment(circuit: Circuit, code: Code) -> list[str]:
    name, real, narx = code.name, code.port, circuit.kind == "narx"
    if narx:
        usage = [
            f"void {name}_init({name}_state *s, const {real} *u_init, const {real} *y_init)",
            f"  Starts from {counted(circuit.max_lag, 'row')} of inputs and of outputs, oldest first.",
            f"void {name}_step({name}_state *s, const {real} *u, {real} *y)",
            "  Takes u(t) and gives y(t), which is fed back.",
            f"void {name}_observe({name}_state *s, const {real} *y)",
            "  Puts a measured y(t) in the place of the last prediction.",
        ]
    else:
        usage = [f"void {name}_predict(const {real} *x, {real} *out)"]
    cautions = {
        "It computes in double, since rounding in float would exceed the tolerance.": code.real != code.port,
        "Do not compile with -ffast-math, which drops the test for NaN.": "filled" in code.helpers,
    }
    return [
        f"{headline(circuit)}. Written by jaxsparse {jaxsparse.__version__}.",
        "",
        *usage,
        "",
        *inputs_in_words(circuit, "u" if narx else "x", quoted),
        *outputs_in_words(circuit, "y" if narx else "out", quoted),
        "",
        *_costs(circuit, code),
        *(caution for caution, applies in cautions.items() if applies),
    ]


def _costs(circuit: Circuit, code: Code) -> list[str]:
    own_tanh = "tanh" in code.helpers
    work = counted(code.multiplications + own_tanh * code.tanhs * TANH_MULTIPLICATIONS, "multiplication")
    if code.tanhs:
        work += f" and {counted(code.tanhs, 'division' if own_tanh else 'tanh call')}"
    memory = f"{code.bytes} bytes of constants"
    if circuit.kind == "narx":
        memory += f", {(past_length(circuit) + 1) * code.dtype.itemsize} bytes of state"
    return [f"Each prediction: {work}.", f"Memory: {memory}, no heap."]
