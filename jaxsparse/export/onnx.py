"""A model as an ONNX graph of standard operators."""

from __future__ import annotations

import itertools
import json
import os
from collections.abc import Iterator
from typing import Any

import numpy as np

import jaxsparse
from jaxsparse.core.files import atomic_write
from jaxsparse.export.describe import headline, inputs_in_words, outputs_in_words
from jaxsparse.export.graph import graph_of
from jaxsparse.export.lowering import LoweredGraph
from jaxsparse.export.precision import TOLERANCE, lower_for_export

try:
    from onnx import helper, numpy_helper
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("export to ONNX needs the onnx package: pip install onnx") from error

# Those of ONNX 1.12, so that runtimes from 2022 on open the file.
_OPSET, _IR_VERSION = 17, 8


def export_onnx(
    fitted: Any, path: str | os.PathLike[str], *, double: bool = False, tolerance: float = TOLERANCE
) -> None:
    """Write an estimator or a model as ONNX, with its scaling and without dead inputs and units.

    A table model takes `x`, (rows, columns), and gives `out`: what `decision_function` or a regressor's
    `predict` gives. A NARX model takes `u`, (T, inputs), and `y_init`, (max_lag, outputs), and gives `y`:
    what `simulate` gives. The file's doc string says what each column is.

    Args:
        fitted: an estimator or a model.
        path: the file to write.
        double: take and give float64 in the place of float32.
        tolerance: as for `export_c`.

    Raises:
        ValueError: where float32 is too coarse for a kept input, such as a timestamp.
    """
    lowered = lower_for_export(graph_of(fitted), double, tolerance)
    graph, narx = lowered.graph, lowered.graph.kind == "narx"
    words = [
        f"{headline(graph)}.",
        *inputs_in_words(graph, "u" if narx else "x"),
        *outputs_in_words(graph, "y" if narx else "out"),
    ]
    model = helper.make_model(
        (_simulation if narx else _prediction)(lowered),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="jaxsparse",
        producer_version=jaxsparse.__version__,
        doc_string="\n".join(words),
    )
    columns = graph.columns[graph.fed_back :]
    read = sorted({each.column - graph.fed_back for each in graph.inputs if each.text is not None})
    facts = {
        "columns": [column.name for column in columns],
        "texts": {columns[index].name: columns[index].texts for index in read},
        "classes": graph.classes,
    }
    helper.set_model_props(model, {key: json.dumps(fact, default=str) for key, fact in facts.items()})
    with atomic_write(path) as file:
        file.write(model.SerializeToString())


class _Nodes:
    """Nodes and constants. An operand is the name of a value, or an array."""

    def __init__(self, dtype: np.dtype[Any], counter: Iterator[int] | None = None) -> None:
        self.dtype, self.counter = dtype, counter or itertools.count()
        self.made: list[Any] = []
        self.constants: list[Any] = []

    def __call__(self, operator: str, *operands: Any, output: str = "", **attributes: Any) -> str:
        output = output or f"{operator.lower()}{next(self.counter)}"
        self.made.append(helper.make_node(operator, [*map(self.name, operands)], [output], **attributes))
        return output

    def name(self, operand: Any) -> str:
        if isinstance(operand, str):
            return operand
        array, name = np.asarray(operand), f"constant{next(self.counter)}"
        dtype: Any = {"f": self.dtype, "b": bool}.get(array.dtype.kind, np.int64)
        self.constants.append(numpy_helper.from_array(array.astype(dtype), name))
        return name

    def port(self, name: str, *shape: int | str, dtype: Any = None) -> Any:
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(self.dtype if dtype is None else dtype))
        return helper.make_tensor_value_info(name, kind, shape)

    def cast(self, value: str, source: np.dtype[Any], target: np.dtype[Any]) -> str:
        return value if source == target else self("Cast", value, to=helper.np_dtype_to_tensor_dtype(target))

    def finish(self, name: str, inputs: list[Any], outputs: list[Any]) -> Any:
        return helper.make_graph(self.made, name, inputs, outputs, self.constants)


def _layers(nodes: _Nodes, lowered: LoweredGraph, sources: str) -> str:
    """From centred inputs, (rows, inputs), to the outputs."""
    activation = "Relu" if lowered.relu else "Tanh"
    for layer in lowered.layers[:-1]:
        drive = nodes("Add", nodes("MatMul", sources, layer.weights), layer.bias)
        if layer.lateral.any():
            drive = nodes("Sub", drive, nodes("MatMul", nodes(activation, drive), layer.lateral))
        sources = nodes("Concat", sources, nodes(activation, drive), axis=1)
    return nodes("Add", nodes("MatMul", sources, lowered.layers[-1].weights), lowered.layers[-1].bias)


def _result(nodes: _Nodes, lowered: LoweredGraph, values: str, name: str, rows: str) -> Any:
    shape = () if lowered.graph.flat else (len(lowered.graph.outputs),)
    nodes("Reshape", nodes.cast(values, lowered.dtype, lowered.port), [-1, *shape], output=name)
    return nodes.port(name, rows, *shape, dtype=lowered.port)


def _prediction(lowered: LoweredGraph) -> Any:
    nodes, inputs = _Nodes(lowered.dtype), lowered.graph.inputs
    read = np.array([each.column for each in inputs], int)
    columns = [lowered.graph.columns[index] for index in read]
    cells = nodes.cast(nodes("Gather", "x", read, axis=1), lowered.port, lowered.dtype)
    values = nodes("Sub", cells, lowered.centres[read])
    if any(filled := [column.fill is not None for column in columns]):
        values = nodes("Where", nodes("And", nodes("IsNaN", values), filled), 0.0, values)
    if any(each.piece for each in inputs):
        for comparison, bound in zip(("Less", "Greater"), lowered.bounds, strict=True):
            values = nodes("Where", nodes(comparison, values, bound), bound, values)
    if any(is_gap := [each.is_gap for each in inputs]):
        values = nodes("Where", is_gap, nodes("Where", nodes("IsNaN", cells), 1.0, 0.0), values)
    if any(is_text := [each.text is not None for each in inputs]):
        texts = np.array([each.text for each in inputs], float)
        fills = np.array([column.fill for column in columns], float)
        counts = np.array([len(column.texts or ()) for column in columns], float)
        in_range = nodes("And", nodes("GreaterOrEqual", cells, 0.0), nodes("Less", cells, counts))
        known = nodes("And", in_range, nodes("Equal", cells, nodes("Floor", cells)))
        found = nodes("Where", nodes("Equal", cells, texts), 1.0, 0.0)
        new = [
            0.0 if each.text is None else column.new[each.text]
            for each, column in zip(inputs, columns, strict=True)
        ]
        unknown = nodes("Where", nodes("IsNaN", cells), np.where(filled, fills == texts, np.nan), new)
        coded = nodes("Where", known, found, unknown)
        values = nodes("Where", is_text, coded, values)
    scores = _layers(nodes, lowered, values)
    result = _result(
        nodes, lowered, nodes("Exp", scores) if lowered.graph.exponentiated else scores, "out", "rows"
    )
    rows = nodes.port("x", "rows", len(lowered.graph.columns), dtype=lowered.port)
    return nodes.finish("predict", [rows], [result])


def _simulation(lowered: LoweredGraph) -> Any:
    nodes, graph = _Nodes(lowered.dtype), lowered.graph
    outputs, first = graph.fed_back, graph.max_lag
    u, y_init = (nodes.cast(name, lowered.port, lowered.dtype) for name in ("u", "y_init"))
    past = nodes("Reshape", nodes("Sub", y_init, lowered.centres[:outputs]), [-1])
    steps = nodes("Sub", nodes("Gather", nodes("Shape", "u"), 0), first)
    body = _step(_Nodes(lowered.dtype, nodes.counter), lowered, nodes("Sub", u, lowered.centres[outputs:]))
    nodes.made.append(helper.make_node("Loop", [steps, nodes.name(True), past], ["last", "run"], body=body))
    run = nodes("Add", nodes("Reshape", "run", [-1, outputs]), lowered.centres[:outputs])
    result = _result(nodes, lowered, nodes("Concat", y_init, run, axis=0), "y", "samples")
    shapes: dict[str, Any] = {"u": ("samples", len(graph.columns) - outputs), "y_init": (first, outputs)}
    ports = [nodes.port(name, *shape, dtype=lowered.port) for name, shape in shapes.items()]
    return nodes.finish("simulate", ports, [result])


def _step(nodes: _Nodes, lowered: LoweredGraph, u: str) -> Any:
    """The loop's body. It carries the last `max_lag` outputs, and reads them and a window of u."""
    graph = lowered.graph
    outputs, first = graph.fed_back, graph.max_lag
    inputs, held = len(graph.columns) - outputs, first * outputs
    places = [
        (first - read.lag) * outputs + read.column
        if read.column < outputs
        else held + (first - read.lag) * inputs + read.column - outputs
        for read in graph.inputs
    ]
    window = nodes("Gather", u, nodes("Add", "step", np.arange(first + 1)), axis=0)
    known = nodes("Concat", "past", nodes("Reshape", window, [-1]), axis=0)
    nodes(
        "Reshape",
        _layers(nodes, lowered, nodes("Gather", known, np.array([places], int))),
        [-1],
        output="now",
    )
    nodes("Slice", nodes("Concat", "past", "now", axis=0), [outputs], [held + outputs], output="next")
    nodes("Identity", "going", output="still_going")
    given = [nodes.port("step", dtype=np.int64), nodes.port("going", dtype=bool), nodes.port("past", held)]
    made = [nodes.port("still_going", dtype=bool), nodes.port("next", held), nodes.port("now", outputs)]
    return nodes.finish("step", given, made)
