"""The C function of a model on table rows."""

import numpy as np

from jaxsparse.export.c.code import Code, quoted
from jaxsparse.export.c.layers import MOST_UNROLLED, write_layers
from jaxsparse.export.graph import Input
from jaxsparse.export.lowering import LoweredGraph

_FILLED = """\
/* A missing cell takes the training median, from which cells are measured. */
static inline $real $name($real centred)
{
    return isnan(centred) ? 0.0$f : centred;
}"""
_IS_TEXT = """\
/* 1 if the cell holds the number of this text, and 0 if that of another. */
static inline $real $name($real cell, $real text, $real texts, $real missing, $real otherwise)
{
    if (isnan(cell)) return missing;
    if (!(cell >= 0.0$f && cell < texts && cell == ($real)(long)cell)) return otherwise;
    return cell == text ? 1.0$f : 0.0$f;
}"""
_CLIPPED = """\
/* A number within one piece of its curve. */
static inline $real $name($real centred, $real low, $real high)
{
    return centred < low ? low : centred > high ? high : centred;
}"""


def write_predict(code: Code, lowered: LoweredGraph) -> None:
    sources = len(lowered.graph.sources)
    code.add(f"static inline void {code.name}_predict(const {code.port} *x, {code.port} *out)")
    with code.block():
        code.add(f"{code.real} v[{sources}];" if sources else "(void)x;")
        _write_reads(code, lowered)
        exp = f"{'expf' if code.real == 'float' else 'exp'}({{}})" if lowered.graph.exponentiated else "{}"
        write_layers(code, lowered, lambda index, value: f"out[{index}] = {code.given(exp.format(value))};")


def _write_reads(code: Code, lowered: LoweredGraph) -> None:
    inputs, columns = lowered.graph.inputs, lowered.graph.columns
    bounds = lowered.bounds.T
    filled = [columns[read.column].fill is not None for read in inputs if read.is_number]
    looped = len(filled) > MOST_UNROLLED and len(set(filled)) == 1
    if looped:
        read_columns = np.array([read.column for read in inputs])
        with code.block():
            cell = code.taken(f"x[{code.lookup('column', read_columns)}]")
            if lowered.centres.any():
                code.table("centre", lowered.centres[read_columns])
                cell += " - centre[i]"
            code.add(f"for (int i = 0; i < {len(inputs)}; ++i) v[i] = {_filled(code, cell, filled[0])};")
    for slot, read in enumerate(inputs):
        if read.piece or not (read.is_number and looped):
            value = f"v[{slot}]" if looped and read.piece else _value(code, lowered, read)
            if read.piece:
                low, high = map(code.number, bounds[slot])
                value = f"{code.helper('clipped', _CLIPPED)}({value}, {low}, {high})"
            code.add(f"v[{slot}] = {value}; /* {quoted(read.name)} */")


def _filled(code: Code, cell: str, has_fill: bool) -> str:
    return f"{code.helper('filled', _FILLED)}({cell})" if has_fill else cell


def _value(code: Code, lowered: LoweredGraph, read: Input) -> str:
    cell, column = code.taken(f"x[{read.column}]"), lowered.graph.columns[read.column]
    if read.is_gap:
        return f"({code.real})(isnan({cell}) != 0)"
    if column.texts is None:
        return _filled(code, cell + code.plus(-lowered.centres[read.column]), column.fill is not None)
    missing = np.nan if column.fill is None else column.fill == read.text
    shares = (_share(code, share) for share in (missing, column.new[read.text or 0]))
    return (
        f"{code.helper('is_text', _IS_TEXT)}({cell}, {read.text}, {len(column.texts)}, {', '.join(shares)})"
    )


def _share(code: Code, share: float) -> str:
    return f"({code.real})NAN" if np.isnan(share) else code.number(share) if share % 1 else str(int(share))
