"""The C state and functions of a NARX model."""

from collections.abc import Iterable
from typing import NamedTuple

from jaxsparse.export.c.code import Code, quoted
from jaxsparse.export.c.layers import write_layers
from jaxsparse.export.graph import ExportGraph
from jaxsparse.export.lowering import LoweredGraph


class Ring(NamedTuple):
    """Where a channel's past lies. Its size is a power of two, so the clock may overflow."""

    first: int
    size: int

    def at(self, lag: int = 0) -> str:
        if self.size == 1:
            return f"s->past[{self.first}]"
        return f"s->past[{self.first}u + ({f'(s->now - {lag}u)' if lag else 's->now'} & {self.size - 1}u)]"


def rings_of(graph: ExportGraph) -> dict[int, Ring]:
    """A ring for each channel that is read, as long as its largest kept lag needs."""
    # An input is stored before a step reads the ring, and an output after. Lags come in rising order.
    needs = {read.column: read.lag + (read.column >= graph.fed_back) for read in graph.inputs}
    rings, first = {}, 0
    for channel, need in needs.items():
        rings[channel] = Ring(first, 1 << (need - 1).bit_length())
        first += rings[channel].size
    return rings


def past_length(graph: ExportGraph) -> int:
    """The numbers in the state. C has no empty array."""
    return max(sum(ring.size for ring in rings_of(graph).values()), 1)


def write_dynamics(code: Code, lowered: LoweredGraph) -> None:
    graph, name, macro, real, port = lowered.graph, code.name, code.name.upper(), code.real, code.port
    rings, fed, state = rings_of(graph), graph.fed_back, f"{name}_state *s"

    def store(channels: Iterable[int], array: str, row: str = "") -> None:
        read = [channel for channel in channels if channel in rings]
        for channel in read:
            cell = code.taken(f"{array}[{row}{channel if channel < fed else channel - fed}]")
            code.add(f"{rings[channel].at()} = {cell}{code.plus(-lowered.centres[channel])};")
        if not read:
            code.add("(void)s;", f"(void){array};")

    outputs, inputs = range(fed), range(fed, len(graph.columns))
    code.add(
        "typedef struct {",
        f"    {real} past[{past_length(graph)}]; /* A ring for each channel that is read. */",
        "    unsigned now;",
        f"}} {name}_state;",
        "",
        f"static inline void {name}_init({state}, const {port} *u_init, const {port} *y_init)",
    )
    with code.block():
        code.add(f"for (int i = 0; i < {past_length(graph)}; ++i) s->past[i] = 0;", "s->now = 0;")
        with code.each(f"{macro}_MAX_LAG"):
            code.add("++s->now;")
            store(inputs, "u_init", f"i * {macro}_INPUTS + ")
            store(outputs, "y_init", f"i * {macro}_OUTPUTS + ")
    code.add("", f"static inline void {name}_observe({state}, const {port} *y)")
    with code.block():
        store(outputs, "y")
    code.add("", f"static inline void {name}_step({state}, const {port} *u, {port} *y)")
    with code.block():
        code.add(f"{real} {f'v[{len(graph.sources)}], ' if graph.sources else ''}z[{fed}];", "++s->now;")
        store(inputs, "u")
        for slot, read in enumerate(graph.inputs):
            code.add(f"v[{slot}] = {rings[read.column].at(read.lag)}; /* {quoted(read.name)} */")
        write_layers(code, lowered, lambda channel, value: f"z[{channel}] = {value};")
        for channel in outputs:
            if channel in rings:
                code.add(f"{rings[channel].at()} = z[{channel}];")
            raw = f"z[{channel}]{code.plus(lowered.centres[channel])}"
            code.add(f"y[{channel}] = {code.given(raw)};")
