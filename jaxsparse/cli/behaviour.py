"""What `show` adds for a dynamic model: its poles, its steady-state gain and its noise model."""

from typing import Any

import numpy as np

from jaxsparse.cli.terminal import note, print_table, say
from jaxsparse.export.graph import ExportGraph
from jaxsparse.io.fitted import model_of
from jaxsparse.models.linearised import Linearised
from jaxsparse.models.narx import NARX

# A real pole this near 1 outlasts any record that a fit simulates in one piece.
_INTEGRATOR = 1e-4


def print_behaviour(fitted: Any, graph: ExportGraph) -> None:
    model, sample_time = model_of(fitted), getattr(fitted, "sample_time_", 1.0)
    assert isinstance(model, NARX)
    inputs = [column.name for column in graph.columns[graph.fed_back :]]
    say()
    say(f"Sample time: {sample_time:.6g}.")
    try:
        linear = Linearised.of(model)
    except ValueError as error:
        note(f"There are no poles to show: {error}.")
    else:
        if graph.units:
            levels = zip([*inputs, *graph.outputs], [*linear.u, *linear.y], strict=True)
            say(f"At the steady state {', '.join(f'{name} = {level:.6g}' for name, level in levels)}.")
        _print_poles(linear, sample_time)
        _print_gains(linear, inputs, graph.outputs)
    if graph.noise is not None:
        say()
        say(
            f"Predictions use a noise model of order {graph.noise.weights.shape[1]}, "
            f"with a memory of {float(graph.noise.memory):g}."
        )
    for complaint in getattr(fitted, "verdict_", ()):
        note(f"Warning: {complaint}")


def _print_poles(linear: Linearised, sample_time: float) -> None:
    poles, faint = linear.dominant_poles()
    rows = []
    for pole in poles[poles.imag >= 0]:
        rate = np.log(pole) / sample_time
        settles = (
            "integrator"
            if abs(pole - 1) < _INTEGRATOR
            else f"{-1 / rate.real:.4g}"
            if rate.real < 0
            else "unstable"
        )
        ringing = (
            (f"{abs(rate) / (2 * np.pi):.4g}", f"{-rate.real / abs(rate):.3g}") if rate.imag else ("", "")
        )
        rows.append((f"{pole.real:.6g}" + f" ± {pole.imag:.6g}j" * bool(pole.imag), settles, *ringing))
    say("Poles:" if rows else "Poles: none but 0.")
    if rows:
        say()
        print_table(["pole", "time constant", "frequency", "damping"], rows)
        say()
    if faint:
        say(f"Poles that are not listed, since zeros all but cancel them: {faint}.")


def _print_gains(linear: Linearised, inputs: list[str], outputs: list[str]) -> None:
    if inputs and (np.abs(linear.dominant_poles()[0] - 1) < _INTEGRATOR).any():
        say("The model integrates, so a steady-state gain through that pole is as good as infinite.")
    for (output, column), gain in np.ndenumerate(linear.frequency_response(np.zeros(1))[0].real):
        say(f"Steady-state gain from {inputs[column]} to {outputs[output]}: {gain:.6g}")
