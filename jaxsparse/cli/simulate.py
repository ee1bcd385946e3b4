"""`jaxsparse simulate`."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from jaxsparse.cli import options
from jaxsparse.cli.files import check_outputs, load_model, write_columns
from jaxsparse.cli.identify import Residuals
from jaxsparse.cli.terminal import note

if TYPE_CHECKING:
    from jaxsparse.io.tables import Table


@options.reads_tables
def simulate(
    read: options.Reader,
    model: options.ModelFile,
    data: options.DataFile,
    out: options.CsvOut = None,
    plot: options.Plot = None,
    residuals: Residuals = None,
    initial: Annotated[
        list[float] | None, Option(metavar="Y", help="Start from this value; repeat it for each output.")
    ] = None,
    time: options.SampleTimes = None,
    no_time: options.NoTime = False,
) -> None:
    """Run a dynamic model free on a recording's inputs, and write its outputs as CSV.

    The first measured outputs start the run. Where DATA has more of them, the run is scored. After a gap in
    an input, or an outage, it starts again. The result has the rows of DATA, in their order.
    """
    check_outputs([out, plot, residuals], [model, data])
    fitted = load_model(model)
    if not hasattr(fitted, "simulate"):
        raise ValueError(f"{model} is not a dynamic model; run it with `jaxsparse predict`")
    import numpy as np

    from jaxsparse.cli import dynamics

    narx = getattr(fitted, "model_", fitted)
    logged, u, (inputs, outputs) = read_recording(read, data, fitted, time, no_time)
    bridged = logged.bridged().y
    started = dataclasses.replace(logged, y=_starts(narx, bridged, initial))
    simulated = started.predicted(narx, None)
    if initial is None and any(
        np.isnan(bridged[part][: narx.max_lag]).any() for part in started.bridged().stretches()
    ):
        note("Outputs to start from are missing, so their means in training stand in; --initial sets others.")

    compared = dataclasses.replace(
        logged, y=np.where(np.isnan(started.without_starts(narx.max_lag).y), np.nan, logged.y)
    )
    dynamics.draw(plot, residuals, compared, simulated, (inputs, outputs))
    note(dynamics.lags_line(dynamics.kept_lags(narx, outputs, inputs)))
    if compared.observed.any(0).all():
        linear = None if np.isnan(u[:, ~narx.used_inputs]).any() else dynamics.yardstick(fitted, logged)
        for line in dynamics.score_lines(outputs, dynamics.scores(compared.y, simulated), linear):
            note(f"Free run, {line}")
    (simulated,) = logged.split(simulated)
    if gaps := int(np.isnan(simulated).any(1).sum()):
        note(f"Rows with a missing input, which are left empty: {gaps:,}.")
        simulated = np.where(np.isnan(simulated), "", simulated.astype(object))
    write_columns(out, outputs, list(simulated.T))


def read_recording(
    read: options.Reader, data: str, fitted: Any, time: str | None, no_time: bool
) -> tuple[Any, Any, Any]:
    """The recording, its inputs as the file has them, and the names of the inputs and the outputs."""
    import numpy as np

    from jaxsparse.cli.logs import read_clock, without_spikes
    from jaxsparse.estimators.dynamic.recordings import Recordings
    from jaxsparse.models.lags import channel_names

    narx = getattr(fitted, "model_", fitted)
    inputs = list(getattr(fitted, "input_names_", channel_names("u", len(narx.lags.inputs))))
    outputs = list(getattr(fitted, "output_names_", channel_names("y", len(narx.lags.outputs))))
    table = _named(
        read(data, inputs + outputs + [time] * (time is not None), fitted),
        inputs,
        outputs,
        getattr(fitted, "file_columns_", None) or [],
    )
    u, y = _columns(table, inputs, narx.used_inputs), _columns(table, outputs, [False] * len(outputs))
    clock = read_clock(table, [name for name in map(table.match, inputs + outputs) if name], time, no_time)
    if hasattr(fitted, "check_sample_time"):
        fitted.check_sample_time(clock and clock.sample_time)
    # An input that the model does not read may be absent, or have gaps.
    logged = without_spikes(
        Recordings.read(np.where(narx.used_inputs, u, np.nan_to_num(u)), y, [clock]), [table], outputs
    )
    return logged, u, (inputs, outputs)


def _named(table: Table, inputs: list[str], outputs: list[str], trained: list[str]) -> Table:
    """A table without names takes those of training."""
    from jaxsparse.io.tables.matching import named_like
    from jaxsparse.io.tables.names import listed

    if table.has_header:
        return table
    named = named_like(table, [trained, inputs + outputs, inputs])
    note(f"{table.source} has no header, so its columns are taken as {listed(named.names)}.")
    return named


def _columns(table: Table, names: list[str], needed: Any) -> Any:
    """(rows, names); NaN for a column that is absent and not needed."""
    import numpy as np

    values = np.full((len(table), len(names)), np.nan)
    for index, (name, is_needed) in enumerate(zip(names, needed, strict=True)):
        if is_needed or table.match(name):
            values[:, index] = table.numbers([table.find(name)])[:, 0]
    return values


def _starts(narx: Any, y: Any, initial: list[float] | None) -> Any:
    """A value to start from at every sample."""
    import numpy as np

    if initial is not None:
        if len(initial) != y.shape[1] or not np.isfinite(initial).all():
            raise ValueError(f"--initial needs one finite number for each of the {y.shape[1]} outputs")
        return np.broadcast_to(initial, y.shape)
    typical = np.reshape(narx.network(narx.network.scaling.mean), -1)
    for (channel, _), mean in zip(
        narx.lags.terms[: narx.lags.n_fed_back], narx.network.scaling.mean, strict=False
    ):
        typical[channel] = mean
    return np.where(np.isnan(y), typical, y)
