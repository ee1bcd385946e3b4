"""The C function of a model on a table's kept columns."""

import numpy as np

from jaxsparse.export.c.code import Code, quoted
from jaxsparse.export.c.layers import write_layers
from jaxsparse.export.graph import Input
from jaxsparse.export.lowering import LoweredGraph

_FILLED = """\
/* A missing cell takes the training median, from which cells are measured. */
static inline $real $name($real centred)
{
    return $is_missing ? 0 : centred;
}"""
_IS_TEXT = """\
/* Whether the cell holds the number of this text, or that of another. */
static inline $real $name($real cell, $real text, $real texts, $real missing, $real otherwise)
{
    if ($is_missing) return missing;
    if (!(cell >= 0 && cell < texts && cell == ($real)(long)cell)) return otherwise;
    return cell == text ? $one : 0;
}"""
_CLIPPED = """\
/* A number within one piece of its curve. */
static inline $real $name($real centred, $real low, $real high)
{
    return centred < low ? low : centred > high ? high : centred;
}"""


def write_predict(code: Code, lowered: LoweredGraph) -> None:
    graph, sources = lowered.graph, len(lowered.graph.sources)
    # In integers the outputs stay sums, and only the wrapper takes their exponential.
    exponentiated = graph.exponentiated and lowered.fixed is None
    name = f"{code.name}_predict{code.suffix or '_kept'}"
    code.add(f"static inline void {name}(const {code.port} *x, {code.port} *out)")
    with code.block():
        code.add(*[f"{code.real} v[{sources}];"] * bool(sources), *["(void)x;"] * (not graph.inputs))
        _write_reads(code, lowered)
        write_layers(
            code,
            lowered,
            lambda index, value: f"out[{index}] = {code.given(code.mean(value, exponentiated))};",
        )
    code.counts["exp call"] = len(graph.outputs) * exponentiated


def _write_reads(code: Code, lowered: LoweredGraph) -> None:
    inputs, columns = lowered.graph.inputs, lowered.graph.columns
    places = np.searchsorted(lowered.graph.kept, [read.column for read in inputs])
    filled = [columns[read.column].fill is not None for read in inputs if read.is_number]
    looped = len(filled) > code.most_unrolled and len(set(filled)) == 1
    if looped:
        with code.block():
            cell = code.taken(
                f"x[{'i' if places[-1] == len(inputs) - 1 else code.table('place', places)('i')}]"
            )
            if lowered.centres.any():
                cell += f" - {code.table('centre', lowered.centres[[read.column for read in inputs]])('i')}"
            code.add(f"for (int i = 0; i < {len(inputs)}; ++i) v[i] = {_filled(code, cell, filled[0])};")
    for slot, (read, place, bounds) in enumerate(zip(inputs, places, lowered.bounds.T, strict=True)):
        if read.piece or not (read.is_number and looped):
            value = (
                f"v[{slot}]"
                if looped and read.piece
                else _value(code, lowered, read, code.taken(f"x[{place}]"))
            )
            if read.piece:
                low, high = map(code.number, bounds)
                value = f"{code.helper('clipped', _CLIPPED)}({value}, {low}, {high})"
            code.add(f"v[{slot}] = {value}; /* {quoted(read.name)} */")


def _filled(code: Code, cell: str, has_fill: bool) -> str:
    return (
        f"{code.helper('filled', _FILLED, is_missing=code.is_missing('centred'))}({cell})"
        if has_fill
        else cell
    )


def _value(code: Code, lowered: LoweredGraph, read: Input, cell: str) -> str:
    column, one = lowered.graph.columns[read.column], code.literal(code.one)
    if read.is_gap:
        return f"{code.is_missing(cell)} ? {one} : 0"
    if column.texts is None:
        return _filled(code, cell + code.plus(-lowered.centres[read.column]), column.fill is not None)
    shares = np.array(
        [np.nan if column.fill is None else column.fill == read.text, column.new[read.text or 0]]
    )
    # Integers have no NaN, so what Python would refuse counts as training's average.
    shares = code.one * (shares if lowered.fixed is None else np.nan_to_num(shares, nan=read.mean).clip(0, 1))
    given = (code.number(share) if 0 < share < code.one else code.literal(share) for share in shares)
    function = code.helper("is_text", _IS_TEXT, is_missing=code.is_missing("cell"), one=one)
    return f"{function}({cell}, {read.text}, {len(column.texts)}, {', '.join(given)})"
