"""C for a graph's layers. The array `v` holds the inputs that are read, and then the units."""

from collections.abc import Callable

import numpy as np

from jaxsparse.export.c.code import Code
from jaxsparse.export.graph import Layer
from jaxsparse.export.lowering import LoweredGraph

Store = Callable[[int | str, str], str]
"""From a unit's index and its value to the statement that keeps it."""


def write_layers(code: Code, lowered: LoweredGraph, output: Store) -> None:
    """Compute the units from the inputs in `v`, and then the outputs."""
    for depth, layer in enumerate(lowered.layers[:-1], start=1):
        code.add("", f"/* Hidden layer {depth}. */")
        _write_hidden(code, lowered, layer)
    code.add("", "/* Outputs. */")
    _write_sums(code, lowered.layers[-1], output)


def _write_sums(code: Code, layer: Layer, store: Store) -> None:
    by_unit = layer.weights.T
    if (links := int(np.count_nonzero(by_unit))) <= code.most_unrolled:
        for unit, (bias, weights) in enumerate(zip(layer.bias, by_unit, strict=True)):
            total = code.total(
                [(weights[source], f"v[{source}]") for source in np.flatnonzero(weights)], bias
            )
            code.add_wrapped(store(unit, code.narrowed(total, layer.shift)))
        return
    code.counts["multiplication"] += links
    with code.block():
        bias, weight = code.table("bias", layer.bias), code.table("weight", by_unit[by_unit != 0])
        if links == by_unit.size:
            loop, source = f"for (int j = 0; j < {len(layer.weights)}; ++j, ++k)", "j"
        else:
            source = code.table("source", np.nonzero(by_unit)[1])("k")
            end = code.table("end", np.count_nonzero(by_unit, axis=1).cumsum())("i")
            loop = f"for (const {code.counter(links)} stop = {end}; k < stop; ++k)"
        code.add(f"{code.counter(links)} k = 0;")
        with code.each(len(by_unit)):
            code.add(
                f"{code.wide} sum = 0;", loop, f"    sum = {code.added('sum', weight('k'), f'v[{source}]')};"
            )
            code.add(store("i", code.narrowed(f"sum + {bias('i')}", layer.shift)))


def _write_hidden(code: Code, lowered: LoweredGraph, layer: Layer) -> None:
    _write_sums(code, layer, lambda unit, value: f"v[{len(layer.weights)} + {unit}] = {value};")
    units, unit, felt = len(layer.names), f"v[{len(layer.weights)} + i]", layer.felt
    function = code.activation(lowered, units * (2 if felt else 1))
    if not felt:
        code.add(f"for (int i = 0; i < {units}; ++i) {unit} = {function}({unit});")
        return
    # A run of dead units need be no longer than the reach of the inhibition.
    reach = felt[0]
    places = np.cumsum([0, *np.minimum(np.diff(layer.places), reach + 1)])
    code.add("/* Each unit inhibits its neighbours. */")
    with code.block():
        place = "i" if places[-1] == units - 1 else code.table("place", places)("i")
        code.add(
            f"{code.real} row[{places[-1] + 1 + 2 * reach}] = {{0}};",
            f"for (int i = 0; i < {units}; ++i) row[{reach} + {place}] = {function}({unit});",
        )
        with code.each(units), code.repeated(units):
            pairs = [(layer.band[d - 1], f"at[-{d}]", f"at[{d}]") for d in felt]
            code.add(f"const {code.real} *at = row + {reach} + {place};")
            code.add_wrapped(f"const {code.real} inhibition = {code.blend(pairs)};")
            code.add(f"{unit} = {function}({code.blend([(1, unit), (-1, 'inhibition')])});")
