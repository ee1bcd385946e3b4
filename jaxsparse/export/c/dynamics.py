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
    """A ring for each channel that is read, as long as its largest kept lag needs.

    With a noise model, the outputs' errors are further channels.
    """
    # An input is stored before a step reads the ring, and an output after. Lags come in rising order.
    needs = {read.column: read.lag + (read.column >= graph.fed_back) for read in graph.inputs}
    for output in range(graph.fed_back) if graph.noise else ():
        needs.setdefault(output, 1)
        terms = _noise_terms(graph, output) + _memory_terms(graph, output)
        needs[len(graph.columns) + output] = max((lag for lag, _ in terms), default=1)
    rings, first = {}, 0
    for channel, need in needs.items():
        rings[channel] = Ring(first, 1 << (need - 1).bit_length())
        first += rings[channel].size
    return rings


def _noise_terms(graph: ExportGraph, output: int) -> list[tuple[int, float]]:
    """The lag and weight of each past error that foretells this output's next."""
    weights = graph.noise.weights[output] if graph.noise else ()
    return [(lag, weight) for lag, weight in enumerate(weights, 1) if weight]


def _memory_terms(graph: ExportGraph, channel: int) -> list[tuple[int, float]]:
    """The lag and weight of each past error that is read with this channel's past value."""
    memory = float(graph.noise.memory) if graph.noise and channel < graph.fed_back else 0.0
    # A smaller share is lost in rounding, and may be too small for a float literal.
    terms = ((read.lag, memory**read.lag) for read in graph.inputs if read.column == channel and memory)
    return [term for term in terms if term[1] > 1e-20]


def past_length(graph: ExportGraph) -> int:
    """The numbers in the state. C has no empty array."""
    return max(sum(ring.size for ring in rings_of(graph).values()), 1)


def write_dynamics(code: Code, lowered: LoweredGraph) -> None:
    graph, name, macro, real, port = lowered.graph, code.name, code.name.upper(), code.real, code.port
    rings, fed, state = rings_of(graph), graph.fed_back, f"{name}_state{code.suffix} *s"

    def store(channels: Iterable[int], array: str, row: str = "") -> None:
        read = [channel for channel in channels if channel in rings]
        for channel in read:
            cell = code.taken(f"{array}[{row}{channel if channel < fed else channel - fed}]")
            code.add(f"{rings[channel].at()} = {cell}{code.plus(-lowered.centres[channel])};")
        if not read:
            code.add("(void)s;", f"(void){array};")

    def past_errors(output: int, terms: list[tuple[int, float]]) -> list[tuple[float, str]]:
        return [(weight, errors[output].at(lag)) for lag, weight in terms]

    def move_errors(sign: int) -> None:
        for output, ring in errors.items():
            code.add(f"{ring.at()} = {code.blend([(1, ring.at()), (sign, rings[output].at())])};")

    outputs, inputs = range(fed), range(fed, len(graph.columns))
    errors = {output: rings[len(graph.columns) + output] for output in outputs if graph.noise}
    code.add(
        "typedef struct {",
        f"    {real} past[{past_length(graph)}]; /* A ring for each channel that is read. */",
        "    unsigned now;",
        f"}} {name}_state{code.suffix};",
        "",
        f"static inline void {name}_init{code.suffix}({state}, const {port} *u_init, const {port} *y_init)",
    )
    with code.block():
        code.add(f"for (int i = 0; i < {past_length(graph)}; ++i) s->past[i] = 0;", "s->now = 0;")
        with code.each(f"{macro}_MAX_LAG"):
            code.add("++s->now;")
            store(inputs, "u_init", f"i * {macro}_INPUTS + ")
            store(outputs, "y_init", f"i * {macro}_OUTPUTS + ")
    code.add("", f"static inline void {name}_observe{code.suffix}({state}, const {port} *y)")
    with code.block():
        move_errors(1)
        store(outputs, "y")
        move_errors(-1)
    code.add("", f"static inline void {name}_step{code.suffix}({state}, const {port} *u, {port} *y)")
    with code.block():
        code.add(f"{real} {f'v[{len(graph.sources)}], ' if graph.sources else ''}z[{fed}];", "++s->now;")
        store(inputs, "u")
        for slot, read in enumerate(graph.inputs):
            value, memory = rings[read.column].at(read.lag), _memory_terms(graph, read.column)
            if felt := past_errors(read.column, [term for term in memory if term[0] == read.lag]):
                value = code.blend([(1, value), *felt])
            code.add(f"v[{slot}] = {value}; /* {quoted(read.name)} */")
        write_layers(code, lowered, lambda channel, value: f"z[{channel}] = {value};")
        for channel in outputs:
            if channel in errors:
                error, past = errors[channel].at(), past_errors(channel, _noise_terms(graph, channel))
                code.add(f"{error} = {code.blend(past) if past else 0};")
                code.add(f"z[{channel}] = {code.blend([(1, f'z[{channel}]'), (-1, error)])};")
            if channel in rings:
                code.add(f"{rings[channel].at()} = z[{channel}];")
            raw = f"z[{channel}]{code.plus(lowered.centres[channel])}"
            code.add(f"y[{channel}] = {code.given(raw)};")
