"""C for a graph's layers. The array `v` holds the inputs that are read, and then the units."""

from collections.abc import Callable

import numpy as np

from jaxsparse.export.c.code import Code
from jaxsparse.export.graph import Layer
from jaxsparse.export.lowering import LoweredGraph

Store = Callable[[int | str, str], str]
"""From a unit's index and its value to the statement that keeps it."""

MOST_UNROLLED = 32
"""Up to this many links or inputs are written out: quicker than a table with its loop, and little larger."""

TANH_MULTIPLICATIONS = 10
# A minimax fit of the relative error on [0, 8].
_TANH = """\
/* Within 4e-7 of tanh, and several times smaller and quicker than tanhf. */
static inline float $name(float z)
{
    const float low = z < -8.0f ? -8.0f : z, x = low > 8.0f ? 8.0f : low, s = x * x;
    const float p = ((1.5292445e-8f * s + 2.1939113e-5f) * s + 3.5743127e-3f) * s + 0.13446794f;
    const float q = ((8.547688e-7f * s + 3.4157175e-4f) * s + 2.61748e-2f) * s + 0.46780124f;
    return x * (p * s + 1.0f) / (q * s + 1.0f);
}"""
_RELU = """\
static inline $real $name($real z)
{
    return z < 0.0$f ? 0.0$f : z;
}"""


def write_layers(code: Code, lowered: LoweredGraph, output: Store) -> None:
    """Compute the units from the inputs in `v`, and then the outputs."""
    for depth, layer in enumerate(lowered.layers[:-1], start=1):
        code.add("", f"/* Hidden layer {depth}. */")
        _write_hidden(code, layer, lowered.relu)
    code.add("", "/* Outputs. */")
    _write_sums(code, lowered.layers[-1], output)


def _write_hidden(code: Code, layer: Layer, relu: bool) -> None:
    _write_sums(code, layer, lambda unit, value: f"v[{len(layer.weights)} + {unit}] = {value};")
    _write_activation(code, layer, relu)


def _write_sums(code: Code, layer: Layer, store: Store) -> None:
    """The bias comes last: a large one would take digits from every term added after it."""
    by_unit = layer.weights.T
    links = int(np.count_nonzero(by_unit))
    code.multiplications += links
    if links <= MOST_UNROLLED:
        for unit, (bias, weights) in enumerate(zip(layer.bias, by_unit, strict=True)):
            terms = [f"{code.plus(weights[source])} * v[{source}]" for source in np.flatnonzero(weights)]
            total = ("".join(terms) + code.plus(bias)).removeprefix(" + ").strip() or "0"
            code.add_wrapped(store(unit, total))
        return
    with code.block():
        code.table("bias", layer.bias)
        code.table("weight", by_unit[by_unit != 0])
        if links == by_unit.size:
            loop = f"for (int j = 0; j < {len(layer.weights)}; ++j) sum += weight[k++] * v[j];"
        else:
            code.table("source", np.nonzero(by_unit)[1])
            code.table("end", np.count_nonzero(by_unit, axis=1).cumsum())
            loop = "for (; k < end[i]; ++k) sum += weight[k] * v[source[k]];"
        code.add("long k = 0;")
        with code.each(len(by_unit)):
            code.add(f"{code.real} sum = 0;", loop, store("i", "sum + bias[i]"))


def _write_activation(code: Code, layer: Layer, relu: bool) -> None:
    if relu:
        function = code.helper("relu", _RELU)
    else:
        function = code.helper("tanh", _TANH) if code.real == "float" else "tanh"
    units, unit = len(layer.names), f"v[{len(layer.weights)} + i]"
    distances = np.abs(layer.places - layer.places[:, None])
    felt = np.unique(distances[layer.lateral != 0])
    code.tanhs += 0 if relu else units * (2 if len(felt) else 1)
    if not len(felt):
        code.add(f"for (int i = 0; i < {units}; ++i) {unit} = {function}({unit});")
        return
    # A run of dead units need be no longer than the reach of the inhibition.
    reach = felt.max()
    places = np.cumsum([0, *np.minimum(np.diff(layer.places), reach + 1)])
    code.multiplications += units * len(felt)
    code.add("/* Each unit inhibits its neighbours. */")
    with code.block():
        place = code.lookup("place", places)
        code.add(
            f"{code.real} row[{places[-1] + 1 + 2 * reach}] = {{0}};",
            f"for (int i = 0; i < {units}; ++i) row[{reach} + {place}] = {function}({unit});",
        )
        with code.each(units):
            terms = [f"{code.number(layer.band[d - 1])} * (at[-{d}] + at[{d}])" for d in felt[::-1]]
            code.add(f"const {code.real} *at = row + {reach} + {place};")
            code.add_wrapped(f"const {code.real} inhibition = {' + '.join(terms)};")
            code.add(f"{unit} = {function}({unit} - inhibition);")
