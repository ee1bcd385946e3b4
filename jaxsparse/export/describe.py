"""What goes into an exported model and what comes out, in words."""

import math
from collections.abc import Callable

from jaxsparse.export.graph import ExportGraph
from jaxsparse.io.tables.names import counted

Quote = Callable[[object], str]


def headline(graph: ExportGraph) -> str:
    """Such as "A network with 40 connections and 9 hidden units"."""
    kind = {"linear": "linear model", "network": "network", "narx": "NARX model"}[graph.kind]
    units = f" and {counted(len(graph.units), 'hidden unit')}" if graph.units else ""
    return f"A {kind} with {counted(graph.connections, 'connection')}{units}"


def inputs_in_words(graph: ExportGraph, array: str, quote: Quote = repr) -> list[str]:
    """A line for each column that is read and for each of its texts; for NARX, for each input channel."""
    read = {each.column for each in graph.inputs}
    columns = dict(enumerate(graph.columns[graph.fed_back :]))
    if graph.kind == "narx":
        lines = [f"{array}: {counted(len(columns), 'input')}, in the recording's own units."]
        for index, column in columns.items():
            unread = "" if graph.fed_back + index in read else " (not read)"
            lines.append(f"  {array}[{index}]  {quote(column.name)}{unread}")
        return lines
    lines = [f"{array}: {counted(len(columns), 'raw input')}, unscaled and in the fitted order."]
    if len(read) < len(columns):
        lines[0] += " Only these are read:" if read else " None is read."
    flagged = {each.column for each in graph.inputs if each.is_gap}
    for index in sorted(read):
        name, texts, fill, new = columns[index]
        if texts is None:
            missing = "" if fill is None else f"; NaN counts as {fill:.9g}"
            missing = "; NaN has a level of its own" if index in flagged else missing
            lines.append(f"  {array}[{index}]  {quote(name)}{missing}")
        else:
            missing = "gives NaN" if fill is None else f"counts as {fill}"
            other = f"counts as {new.index(1)}" if 1 in new else "takes the average of these"
            rule = f"NaN {missing}, and any other value {'gives NaN' if math.isnan(new[0]) else other}"
            lines.append(f"  {array}[{index}]  {quote(name)}, as its text's number; {rule}")
            lines += [f"          {number} = {quote(text)}" for number, text in enumerate(texts)]
    return lines


def outputs_in_words(graph: ExportGraph, array: str, quote: Quote = repr) -> list[str]:
    """What the outputs mean, and a line for each."""
    labels = [quote(label) for label in graph.classes]
    if len(labels) == 2:
        probability = f"0.5 + {0.5 - graph.label_noise:.9g} * tanh({array}[0] / 2)"
        return [
            f"{array}: 1 score, the log-odds of {labels[1]} against {labels[0]}. It is not a probability.",
            f"  The class is {labels[1]} if {array}[0] > 0, else {labels[0]}.",
            f"  The probability of {labels[1]} is {probability}, which cannot overflow.",
        ]
    if labels:
        head = f"{len(labels)} scores. The largest names the class; their softmax gives the probabilities."
    else:
        head = f"{counted(len(graph.outputs), 'number')}, in the units in which Python gives them."
        head += " A count is for an exposure of 1." * (graph.ratio == "rate ratio")
    names = labels or [quote(name) for name in graph.outputs]
    return [f"{array}: {head}", *(f"  {array}[{index}]  {name}" for index, name in enumerate(names))]
