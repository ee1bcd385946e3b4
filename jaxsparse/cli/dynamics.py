"""What `identify` and `simulate` share: scores beside a linear model's, the lags kept, and the plots."""

from pathlib import Path
from typing import Any

import numpy as np

import jaxsparse as js
from jaxsparse.cli.terminal import note
from jaxsparse.estimators.recordings import Recordings, Signal
from jaxsparse.models.narx import NARX, DivergenceError


def free_run(model: NARX, data: Recordings, what: str) -> Signal:
    """The simulation; all NaN, with a note that says where, if it diverges."""
    try:
        return data.predicted(model, None)
    except DivergenceError as error:
        note(f"Warning: {what}: {error}.")
        return np.full_like(data.y, np.nan)


def scores(measured: Signal, simulated: Signal) -> dict[str, Any]:
    """By output: the RMSE, and the fit, 100·(1 − RMSE / standard deviation). NaN in `measured` is skipped."""
    known = ~np.isnan(measured)
    rmse = np.sqrt(np.mean(np.square(simulated - measured), axis=0, where=known))
    spread = np.std(measured, axis=0, where=known)
    return {"rmse": rmse, "fit_percent": 100 * (1 - rmse / np.where(spread > 0, spread, np.nan))}


def score_lines(names: list[str], ours: dict[str, Any], arx: dict[str, Any] | None) -> list[str]:
    def words(score: dict[str, Any], output: int) -> str:
        rmse, fit = score["rmse"][output], score["fit_percent"][output]
        return (
            "diverged"
            if np.isnan(rmse)
            else f"RMSE {rmse:.4g}" + ("" if np.isnan(fit) else f", fit {fit:.1f}%")
        )

    return [
        f"{name}: {words(ours, output)}" + ("" if arx is None else f" (linear ARX: {words(arx, output)})")
        for output, name in enumerate(names)
    ]


def kept_lags(model: NARX, outputs: list[str], inputs: list[str]) -> dict[str, tuple[int, ...]]:
    kept = model.kept_lags
    return dict(zip(outputs + inputs, kept.outputs + kept.inputs, strict=True))


def lags_line(lags: dict[str, tuple[int, ...]]) -> str:
    parts = (f"{name}: {', '.join(map(str, own)) or 'none'}" for name, own in lags.items())
    return f"Lags kept. {'; '.join(parts)}."


def draw(
    plot: Path | None,
    residuals: Path | None,
    data: Recordings,
    simulated: Signal,
    names: tuple[list[str], list[str]],
) -> None:
    """`data.y` is NaN where there is nothing to compare with. `names` are the inputs' and the outputs'."""
    measured = None if np.isnan(data.y).all() else data.y
    if plot is not None:
        js.plots.save(js.plots.simulation(measured, simulated, names[1]), plot)
    if residuals is not None:
        if measured is None:
            raise ValueError("--residuals needs measured outputs to compare with")
        js.plots.save(js.plots.residual_correlations(data.u, measured - simulated, *names), residuals)
