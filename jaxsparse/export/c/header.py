"""A model as one C99 header."""

import os
import re
import zlib
from pathlib import Path
from typing import Any

import numpy as np

import jaxsparse
from jaxsparse.core.files import atomic_write
from jaxsparse.export.c.code import Code
from jaxsparse.export.c.comment import top_comment
from jaxsparse.export.c.dynamics import write_dynamics
from jaxsparse.export.c.formats import Floats, Integers
from jaxsparse.export.c.predict import write_predict
from jaxsparse.export.c.wrappers import (
    integer_macros,
    write_dynamics_wrappers,
    write_gathering,
    write_table_wrapper,
)
from jaxsparse.export.graph import graph_of
from jaxsparse.export.lowering import LoweredGraph
from jaxsparse.export.precision import TOLERANCE, check_tolerance, lower_for_export

_FLASH = """\
/* On AVR, tables stay in flash. */
#ifdef __AVR__
#include <avr/pgmspace.h>
#define {0}_FLASH PROGMEM
#define {0}_READ(type, size, cell) ((type)pgm_read_##size(&(cell)))
#else
#define {0}_FLASH
#define {0}_READ(type, size, cell) (cell)
#endif"""
_HAS_DOUBLE = "DBL_MANT_DIG >= 53"
_NEEDS_DOUBLE = f"""\
#if !({_HAS_DOUBLE})
#error "This model needs a 64-bit double, and this compiler's has fewer. Export with a higher tolerance."
#endif"""


def export_c(
    fitted: Any,
    path: str | os.PathLike[str],
    name: str | None = None,
    *,
    precision: str = "float",
    calibration: Any = None,
    double: bool = False,
    tolerance: float | None = None,
) -> None:
    """Write an estimator or a model as a header for C99 and C++ that needs no heap.

    It holds only the links and units that have an effect. Its top comment says what goes in, what comes out
    and what a prediction costs.

    Args:
        fitted: an estimator or a model.
        path: the header to write.
        name: what the functions and macros start with, as in `pump_predict`; by default the file's stem.
        precision: "float", or "int16" for functions that use no floating point.
        calibration: for "int16", rows like the real ones, or `(u, y)` for a dynamic model. They set the
            scales, and the error is measured on them. By default an estimator's training ranges serve.
        double: take and give double in the place of float.
        tolerance: how far rounding may move the outputs, in their standard deviations. For float it is the
            worst error, by default 1e-5, past which a model computes in double within. For "int16" it is the
            root mean square, by default 0.01, past which a model is refused.

    Raises:
        ValueError: where float is too coarse for a kept input, such as a timestamp; or 16 bits for the model.
    """
    name = _name_from(Path(path).stem) if name is None else name
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name):
        raise ValueError(f"name must be a C identifier: a letter, then letters, digits or _; not {name!r}")
    graph, verdict = graph_of(fitted), None
    if precision == "int16":
        from jaxsparse.export.quantisation import INTEGER_TOLERANCE, quantise

        tolerance = check_tolerance(INTEGER_TOLERANCE if tolerance is None else tolerance)
        quantised = quantise(fitted, graph, calibration, tolerance, double)
        lowered, verdict = quantised.lowered, quantised.verdict
    elif precision != "float":
        raise ValueError(f"precision must be 'float' or 'int16', not {precision!r}")
    elif calibration is not None:
        raise ValueError("calibration is for precision='int16'; float needs none")
    else:
        lowered = lower_for_export(graph, double, TOLERANCE if tolerance is None else tolerance)
    body, code = _body(name, lowered)
    # Were two different models of one name to share a guard, the second would silently become the first.
    guard = f"{name.upper()}_H_{zlib.crc32(body.encode()):08X}"
    lines = top_comment(graph, code, np.dtype(lowered.port), verdict)
    lines[0] += f" Written by jaxsparse {jaxsparse.__version__}."
    comment = "\n".join(f" * {line}".rstrip() for line in lines)
    with atomic_write(path) as file:
        file.write(f"/*\n{comment}\n */\n#ifndef {guard}\n#define {guard}\n\n{body}\n\n#endif\n".encode())


def _body(name: str, lowered: LoweredGraph) -> tuple[str, Code]:
    """All the C, and the part of it that holds the model."""
    graph, is_narx, is_fixed = lowered.graph, lowered.graph.kind == "narx", lowered.fixed is not None
    code = (
        Integers(name, lowered.dtype, lowered.dtype)
        if is_fixed
        else Floats(name, lowered.dtype, lowered.port)
    )
    around = Floats(name, lowered.port, lowered.port)
    sizes = {"INPUTS": len(graph.columns) - graph.fed_back, "OUTPUTS": len(graph.outputs)}
    sizes |= {"MAX_LAG": graph.max_lag} if is_narx else {"KEPT": len(graph.kept)}
    macros = [f"#define {name.upper()}_{size} {value}" for size, value in sizes.items()]
    (write_dynamics if is_narx else write_predict)(code, lowered)
    if is_fixed:
        macros += integer_macros(lowered, around)
        write_dynamics_wrappers(around, graph) if is_narx else write_table_wrapper(around, lowered)
    if not is_narx:
        write_gathering(around, graph)
    wrappers = [*around.helpers.values(), "\n".join(around.lines).strip()]
    if is_fixed and around.real == "double":
        # The integer functions need no double, so they stay where it is too short.
        wrappers = [f"#if {_HAS_DOUBLE}", *wrappers, "#endif"]
    parts = [
        "#include <float.h>\n#include <math.h>\n#include <stdint.h>",
        _NEEDS_DOUBLE * (code.real == "double"),
        _FLASH.format(name.upper()) * (code.has_tables or around.has_tables),
        "\n".join(macros),
        *code.helpers.values(),
        "\n".join(code.lines),
        *wrappers,
    ]
    return "\n\n".join(filter(None, parts)), code


def _name_from(stem: str) -> str:
    name = re.sub(r"[^A-Za-z0-9]+", "_", stem).strip("_")
    return name if name[:1].isalpha() else f"model_{name}".strip("_")
