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
from jaxsparse.io.circuit import circuit_of
from jaxsparse.io.contract import headline, inputs_in_words, outputs_in_words
from jaxsparse.io.folding import Folded
from jaxsparse.io.precision import TOLERANCE, fold_for_export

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
    folded = fold_for_export(circuit_of(fitted), double, tolerance)
    circuit, narx = folded.circuit, folded.circuit.kind == "narx"
    words = [
        f"{headline(circuit)}.",
        *inputs_in_words(circuit, "u" if narx else "x"),
        *outputs_in_words(circuit, "y" if narx else "out"),
    ]
    model = helper.make_model(
        (_simulation if narx else _prediction)(folded),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="jaxsparse",
        producer_version=jaxsparse.__version__,
        doc_string="\n".join(words),
    )
    columns = circuit.columns[circuit.fed_back :]
    read = sorted({each.column - circuit.fed_back for each in circuit.inputs if each.text is not None})
    facts = {
        "columns": [column.name for column in columns],
        "texts": {columns[index].name: columns[index].texts for index in read},
        "classes": circuit.classes,
    }
    helper.set_model_props(model, {key: json.dumps(fact, default=str) for key, fact in facts.items()})
    with atomic_write(path) as file:
        file.write(model.SerializeToString())


class _Graph:
    """Nodes and constants. An operand is the name of a value, or an array."""

    def __init__(self, dtype: np.dtype[Any], counter: Iterator[int] | None = None) -> None:
        self.dtype, self.counter = dtype, counter or itertools.count()
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def __call__(self, operator: str, *operands: Any, output: str = "", **attributes: Any) -> str:
        output = output or f"{operator.lower()}{next(self.counter)}"
        self.nodes.append(helper.make_node(operator, [*map(self.name, operands)], [output], **attributes))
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
        return helper.make_graph(self.nodes, name, inputs, outputs, self.constants)


def _layers(graph: _Graph, folded: Folded, sources: str) -> str:
    """From centred inputs, (rows, inputs), to the outputs."""
    activation = "Relu" if folded.relu else "Tanh"
    for layer in folded.layers[:-1]:
        drive = graph("Add", graph("MatMul", sources, layer.weights), layer.bias)
        if layer.lateral.any():
            drive = graph("Sub", drive, graph("MatMul", graph(activation, drive), layer.lateral))
        sources = graph("Concat", sources, graph(activation, drive), axis=1)
    return graph("Add", graph("MatMul", sources, folded.layers[-1].weights), folded.layers[-1].bias)


def _result(graph: _Graph, folded: Folded, values: str, name: str, rows: str) -> Any:
    shape = () if folded.circuit.flat else (len(folded.circuit.outputs),)
    graph("Reshape", graph.cast(values, folded.dtype, folded.port), [-1, *shape], output=name)
    return graph.port(name, rows, *shape, dtype=folded.port)


def _prediction(folded: Folded) -> Any:
    graph, inputs = _Graph(folded.dtype), folded.circuit.inputs
    read = np.array([each.column for each in inputs], int)
    columns = [folded.circuit.columns[index] for index in read]
    cells = graph.cast(graph("Gather", "x", read, axis=1), folded.port, folded.dtype)
    values = graph("Sub", cells, folded.centres[read])
    if any(filled := [column.fill is not None for column in columns]):
        values = graph("Where", graph("And", graph("IsNaN", values), filled), 0.0, values)
    if any(is_text := [each.text is not None for each in inputs]):
        texts = np.array([each.text for each in inputs], float)
        fills = np.array([column.fill for column in columns], float)
        counts = np.array([len(column.texts or ()) for column in columns], float)
        in_range = graph("And", graph("GreaterOrEqual", cells, 0.0), graph("Less", cells, counts))
        known = graph("And", in_range, graph("Equal", cells, graph("Floor", cells)))
        found = graph("Where", graph("Equal", cells, texts), 1.0, 0.0)
        coded = graph("Where", known, found, np.where(filled, fills == texts, np.nan))
        values = graph("Where", is_text, coded, values)
    result = _result(graph, folded, _layers(graph, folded, values), "out", "rows")
    rows = graph.port("x", "rows", len(folded.circuit.columns), dtype=folded.port)
    return graph.finish("predict", [rows], [result])


def _simulation(folded: Folded) -> Any:
    graph, circuit = _Graph(folded.dtype), folded.circuit
    outputs, first = circuit.fed_back, circuit.max_lag
    u, y_init = (graph.cast(name, folded.port, folded.dtype) for name in ("u", "y_init"))
    past = graph("Reshape", graph("Sub", y_init, folded.centres[:outputs]), [-1])
    steps = graph("Sub", graph("Gather", graph("Shape", "u"), 0), first)
    body = _step(_Graph(folded.dtype, graph.counter), folded, graph("Sub", u, folded.centres[outputs:]))
    graph.nodes.append(helper.make_node("Loop", [steps, graph.name(True), past], ["last", "run"], body=body))
    run = graph("Add", graph("Reshape", "run", [-1, outputs]), folded.centres[:outputs])
    result = _result(graph, folded, graph("Concat", y_init, run, axis=0), "y", "samples")
    shapes: dict[str, Any] = {"u": ("samples", len(circuit.columns) - outputs), "y_init": (first, outputs)}
    ports = [graph.port(name, *shape, dtype=folded.port) for name, shape in shapes.items()]
    return graph.finish("simulate", ports, [result])


def _step(graph: _Graph, folded: Folded, u: str) -> Any:
    """The loop's body. It carries the last `max_lag` outputs, and reads them and a window of u."""
    circuit = folded.circuit
    outputs, first = circuit.fed_back, circuit.max_lag
    inputs, held = len(circuit.columns) - outputs, first * outputs
    places = [
        (first - read.lag) * outputs + read.column
        if read.column < outputs
        else held + (first - read.lag) * inputs + read.column - outputs
        for read in circuit.inputs
    ]
    window = graph("Gather", u, graph("Add", "step", np.arange(first + 1)), axis=0)
    known = graph("Concat", "past", graph("Reshape", window, [-1]), axis=0)
    graph(
        "Reshape", _layers(graph, folded, graph("Gather", known, np.array([places], int))), [-1], output="now"
    )
    graph("Slice", graph("Concat", "past", "now", axis=0), [outputs], [held + outputs], output="next")
    graph("Identity", "going", output="still_going")
    given = [graph.port("step", dtype=np.int64), graph.port("going", dtype=bool), graph.port("past", held)]
    made = [graph.port("still_going", dtype=bool), graph.port("next", held), graph.port("now", outputs)]
    return graph.finish("step", given, made)
