"""The functions on raw numbers, around those on the kept columns or on integers; and the integers' macros."""

import re
from typing import Any

import numpy as np

from jaxsparse.export.c.code import Code, quoted
from jaxsparse.export.fixed_point import MISSING, NEW_TEXT
from jaxsparse.export.graph import ExportGraph
from jaxsparse.export.lowering import LoweredGraph

_CODE = """\
/* The nearest integer within 16 bits. */
static inline int16_t $name($real value)
{
    if (isnan(value)) return $missing;
    if (value >= 32767) return 32767;
    if (value <= -32767) return -32767;
    return (int16_t)(value < 0 ? value - 0.5$f : value + 0.5$f);
}"""


def write_gathering(code: Code, graph: ExportGraph) -> None:
    """`predict`, from `predict_kept`."""
    code.add("", f"static inline void {code.name}_predict(const {code.port} *x, {code.port} *out)")
    with code.block():
        if graph.kept == list(range(len(graph.kept))):
            code.add(f"{code.name}_predict_kept(x, out);")
            return
        if len(graph.kept) > code.most_unrolled:
            column = code.table("column", np.array(graph.kept))
            code.add(
                f"{code.port} kept[{len(graph.kept)}];",
                f"for (int i = 0; i < {len(graph.kept)}; ++i) kept[i] = x[{column('i')}];",
            )
        else:
            code.add_wrapped(
                f"const {code.port} kept[] = {{{', '.join(f'x[{column}]' for column in graph.kept)}}};"
            )
        code.add(f"{code.name}_predict_kept(kept, out);")


def integer_macros(lowered: Any, code: Code) -> list[str]:
    """`code` is in the float type of the wrappers."""
    graph, fixed, stem = lowered.graph, lowered.fixed, f"#define {code.name.upper()}"
    lines = [f"{stem}_MISSING ({MISSING + 1} - 1)"] + [f"{stem}_NEW_TEXT ({NEW_TEXT})"] * (
        graph.kind != "narx"
    )
    is_narx, fed = graph.kind == "narx", graph.fed_back
    columns = range(fed, len(graph.columns)) if is_narx else graph.kept
    for place, index in enumerate(columns):
        own, column = f"{stem}_{'U' if is_narx else 'X'}{place}", graph.columns[index]
        if column.texts is None:
            lines += _scaling(code, own, fixed.steps[index], fixed.offsets[index], column.name)
        words = [re.sub(r"[^A-Z0-9]+", "_", text.upper()).strip("_")[:24] for text in column.texts or ()]
        # Where two texts would have one name, all go by their numbers.
        words = (
            words if len({"", *words}) > len(words) else [f"TEXT_{number}" for number in range(len(words))]
        )
        lines += [f"{own}_IS_{word} {number}" for number, word in enumerate(words)]
    for place, name in enumerate(graph.outputs):
        own = f"{stem}_{'Y' if is_narx else 'OUT'}{place}"
        lines += _scaling(code, own, fixed.output_steps[place], fixed.output_offsets[place], name)
    return lines


def _scaling(code: Code, stem: str, step: float, offset: float, name: str) -> list[str]:
    if code.real == "float" and not (1e-30 < step < 1e30 and np.spacing(np.float32(abs(offset))) <= 8 * step):
        raise ValueError(
            f"float cannot hold {name!r}, which moves in steps of {step:.3g} around {offset:.10g}. Export "
            "with double=True or --double, which leaves the integer functions as they are"
        )
    return [
        f"{stem}_SCALE {code.literal(step)} /* {quoted(name)} */",
        f"{stem}_OFFSET ({code.literal(offset)})",
    ]


def _coded(code: Code, value: str, stem: str | None) -> str:
    macro = code.name.upper()
    scaled = value if stem is None else f"({value} - {macro}_{stem}_OFFSET) / {macro}_{stem}_SCALE"
    return f"{code.helper('code', _CODE, missing=f'{macro}_MISSING')}({scaled})"


def _decoded(code: Code, value: str, stem: str) -> str:
    return f"{code.name.upper()}_{stem}_OFFSET + {code.name.upper()}_{stem}_SCALE * ({code.real}){value}"


def write_table_wrapper(code: Code, lowered: LoweredGraph) -> None:
    """`predict_kept`, from `predict_q`."""
    graph, real = lowered.graph, code.real
    columns = [graph.columns[index] for index in graph.kept]
    code.add(f"static inline void {code.name}_predict_kept(const {real} *x, {real} *out)")
    with code.block():
        code.add(
            f"int16_t q[{max(len(columns), 1)}] = {{0}}, result[{len(graph.outputs)}];",
            "int refused = 0;",
            "(void)x;",
        )
        for place, column in enumerate(columns):
            if column.texts is None:
                code.add(f"q[{place}] = {_coded(code, f'x[{place}]', f'X{place}')};")
            else:
                is_known = f"q[{place}] >= 0 && q[{place}] < {len(column.texts)} && x[{place}] == q[{place}]"
                is_new = f"!isnan(x[{place}]) && !({is_known})"
                action = (
                    "refused = 1" if np.isnan(column.new[0]) else f"q[{place}] = {code.name.upper()}_NEW_TEXT"
                )
                code.add(f"q[{place}] = {_coded(code, f'x[{place}]', None)};", f"if ({is_new}) {action};")
            if column.fill is None:
                code.add(f"if (isnan(x[{place}])) refused = 1;")
        code.add(f"{code.name}_predict_q(q, result);")
        for place in range(len(graph.outputs)):
            value = code.mean(_decoded(code, f"result[{place}]", f"OUT{place}"), graph.exponentiated)
            code.add(f"out[{place}] = refused ? ({real})NAN : {value};")


def write_dynamics_wrappers(code: Code, graph: ExportGraph) -> None:
    name, real, state = code.name, code.real, f"{code.name}_state *s"
    widths = {"U": len(graph.columns) - graph.fed_back, "Y": graph.fed_back}

    def convert(kind: str, array: str, rows: int) -> None:
        code.add(f"int16_t {kind.lower()}_q[{max(rows * widths[kind], 1)}] = {{0}};", f"(void){array};")
        with code.each(rows):
            for place in range(widths[kind]):
                at = f"[{widths[kind]} * i + {place}]"
                code.add(f"{kind.lower()}_q{at} = {_coded(code, array + at, f'{kind}{place}')};")

    code.add(
        f"typedef {name}_state_q {name}_state;",
        "",
        f"static inline void {name}_init({state}, const {real} *u_init, const {real} *y_init)",
    )
    with code.block():
        convert("U", "u_init", graph.max_lag)
        convert("Y", "y_init", graph.max_lag)
        code.add(f"{name}_init_q(s, u_q, y_q);")
    code.add("", f"static inline void {name}_observe({state}, const {real} *y)")
    with code.block():
        convert("Y", "y", 1)
        code.add(f"{name}_observe_q(s, y_q);")
    code.add("", f"static inline void {name}_step({state}, const {real} *u, {real} *y)")
    with code.block():
        convert("U", "u", 1)
        code.add(f"int16_t y_q[{widths['Y']}];", f"{name}_step_q(s, u_q, y_q);")
        code.add(
            *(f"y[{place}] = {_decoded(code, f'y_q[{place}]', f'Y{place}')};" for place in range(widths["Y"]))
        )
