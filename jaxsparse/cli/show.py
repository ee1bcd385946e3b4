"""`jaxsparse show`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import jaxsparse
from jaxsparse.cli.files import check_outputs, load_model
from jaxsparse.cli.options import ModelFile, Plot
from jaxsparse.cli.terminal import print_table, say

if TYPE_CHECKING:
    from jaxsparse.export.graph import ExportGraph, Input

# Further from 0 than this many standard deviations, a printed weight and the intercept would cancel.
_FAR = 100


def show(
    model: ModelFile,
    plot: Plot = None,
    effects: Annotated[Path | None, Option(metavar="PNG", help="Draw each kept column's effect.")] = None,
    bode: Annotated[
        Path | None, Option(metavar="PNG", help="Draw a dynamic model's frequency response.")
    ] = None,
    step: Annotated[Path | None, Option(metavar="PNG", help="Draw a dynamic model's step response.")] = None,
) -> None:
    """Print a saved model: as equations, or as a table of links if it has hidden units."""
    check_outputs([plot, effects, bode, step], [model])
    from jaxsparse.export.describe import headline
    from jaxsparse.export.graph import graph_of

    fitted = load_model(model)
    graph = graph_of(fitted)
    if plot is not None:
        jaxsparse.plots.save(jaxsparse.plots.network(fitted), plot)
    if effects is not None:
        if not getattr(fitted, "_review", None):
            raise ValueError(f"--effects needs counts of a table's rows, and {model} holds none")
        jaxsparse.plots.save(jaxsparse.plots.effects(fitted, refits=0), effects)
    if bode is not None:
        jaxsparse.plots.save(jaxsparse.plots.bode(fitted), bode)
    if step is not None:
        jaxsparse.plots.save(jaxsparse.plots.step_response(fitted), step)
    say(f"{headline(graph)}.")
    _print_meaning(graph)
    (_print_links if graph.units else _print_equations)(graph)
    if getattr(fitted, "_review", None):
        from jaxsparse.cli.terms import print_terms

        say()
        print_terms(fitted)
    _print_fills(graph)
    if graph.kind == "narx":
        from jaxsparse.cli.behaviour import print_behaviour

        print_behaviour(fitted, graph)


def _print_meaning(graph: ExportGraph) -> None:
    if graph.kind == "narx":
        say(f"Samples needed to start a simulation: {graph.max_lag}.")
    else:
        say(f"Inputs read: {len(graph.kept)} of {len(graph.columns)}.")
    if graph.kind != "linear" and graph.links < graph.connections:
        say(f"Links that have no effect, and are not listed: {graph.connections - graph.links}.")
    if len(graph.classes) == 2:
        say(f"The class is {graph.classes[1]!r} if the score is above 0, else {graph.classes[0]!r}.")
        if graph.label_noise:
            say(f"The chance of a wrong label, which bounds the probabilities: {graph.label_noise:.3g}.")
    elif graph.exponentiated:
        say("The prediction is the exponential of the sum below.")
    elif graph.classes:
        say("The class is the one with the largest score.")


def _signed(value: float, digits: int = 6) -> str:
    return f"{'-' if value < 0 else '+'} {abs(value):.{digits}g}"


def _term(read: Input) -> tuple[str, float]:
    """An input as an equation writes it, and what that takes off its raw value."""
    if not read.is_number:
        return f"[{read.name}]", 0.0
    if abs(read.mean) <= _FAR * abs(read.scale):
        return read.name, 0.0
    centre = float(f"{read.mean:.10g}")
    return f"({read.name} {_signed(-centre, 10)})", centre


def _print_equations(graph: ExportGraph) -> None:
    layer, terms = graph.layers[-1], [_term(read) for read in graph.inputs]
    for output, bias, weights in zip(layer.names, layer.bias, layer.weights.T, strict=True):
        lines = []
        for read, (term, centre), weight in zip(graph.inputs, terms, weights, strict=True):
            bias += weight * (centre - read.mean) / read.scale
            if weight:
                lines.append(f"    {_signed(weight / read.scale)} * {term}")
        for line in ("", f"{f'log({output})' if graph.exponentiated else output} = {bias:.10g}", *lines):
            say(line)
    if not all(read.is_number for read in graph.inputs):
        say()
        say("A term in square brackets is 1 where it holds, and else 0.")
    if any(read.piece for read in graph.inputs):
        say()
        say("x[a, b] is x, but at least a and at most b.")


def _print_links(graph: ExportGraph) -> None:
    sources, rows = graph.sources, []
    for layer in graph.layers:
        for unit, bias, weights in zip(layer.names, layer.bias, layer.weights.T, strict=True):
            rows.append((unit, "(bias)", float(bias)))
            rows += [("", sources[source], float(weights[source])) for source in weights.nonzero()[0]]
    say(f"Each hidden unit is the {graph.activation} of its sum, and each output is its sum.")
    if any(layer.lateral.any() for layer in graph.layers):
        say("A unit's sum is first lowered by the activity of those with numbers near its own.")
    say()
    print_table(["to", "from", "weight"], rows, left=(0, 1))
    say()
    say("Links read an input as (value - mean) / scale:")
    say()
    scaling = [(read.name, f"{read.mean:.10g}", float(read.scale)) for read in graph.inputs]
    print_table(["input", "mean", "scale"], scaling)


def _print_fills(graph: ExportGraph) -> None:
    columns = [graph.columns[index] for index in graph.kept]
    rows = [
        (name, f"{fill:.10g}" if texts is None else texts[int(fill)])
        for name, texts, fill, _ in columns
        if fill is not None
    ]
    if rows:
        say()
        print_table(["input", "if missing"], rows)
