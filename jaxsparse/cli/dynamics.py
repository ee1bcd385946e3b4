"""What `identify` and `simulate` share: scores beside a linear model's, the lags kept, and the plots."""

from pathlib import Path
from typing import Any

import numpy as np

import jaxsparse as js
from jaxsparse.cli.terminal import note
from jaxsparse.estimators.dynamic import verdict
from jaxsparse.estimators.dynamic.recordings import Recordings, Signal
from jaxsparse.models.narx import NARX, DivergenceError


def free_run(model: NARX, data: Recordings, what: str, horizon: int | None = None) -> Signal:
    """The simulation; all NaN, with a note that says where, if it diverges."""
    try:
        return data.predicted(model, horizon)
    except DivergenceError as error:
        note(f"Warning: {what}: {error}.")
        return np.full_like(data.y, np.nan)


def scores(measured: Signal, simulated: Signal) -> dict[str, Any]:
    """By output: the RMSE, and the fit, 100·(1 − RMSE / standard deviation). NaN in `measured` is skipped."""
    known = ~np.isnan(measured)
    rmse = np.sqrt(np.mean(np.square(simulated - measured), axis=0, where=known))
    spread = np.std(measured, axis=0, where=known)
    return {"rmse": rmse, "fit_percent": 100 * (1 - rmse / np.where(spread > 0, spread, np.nan))}


def yardstick(fitted: Any, data: Recordings, first: int = 0) -> dict[str, Any] | None:
    """The scores of the long ARX model from the sample `first` on; of the short one, if the data is short."""
    for model in filter(None, (getattr(fitted, name, None) for name in ("long_arx_", "arx_"))):
        part = data.since(first - model.max_lag)
        measured = part.without_starts(model.max_lag).y
        if (np.sum(~np.isnan(measured), axis=0) > model.max_lag).all():
            return scores(measured, free_run(model, part, "the linear ARX model")) | {
                "max_lag": model.max_lag
            }
    return None


def residual_tests(model: NARX, data: Recordings, names: tuple[list[str], list[str]]) -> list[dict[str, Any]]:
    """Empty if there is nothing to test."""
    measured, predicted = data.without_starts(model.max_lag).y, free_run(model, data, "the prediction", 1)
    if not np.isfinite(measured - predicted).any(0).all():
        return []
    table = verdict.residual_tests(data.u, measured, predicted, *names)
    return list(table.astype(object).where(table.notna(), None).to_dict("records"))


def test_lines(tests: list[dict[str, Any]]) -> list[str]:
    lines = ["Residuals of its one-step predictions there:"] * bool(tests)
    for test in tests:
        good, bad = (
            ("white", "not white")
            if test["input"] is None
            else (f"{word} to {test['input']}" for word in ("unrelated", "related"))
        )
        lines.append(
            f"  {test['output']}: {good if test['passed'] else bad} (p = {test['p_value']:.2g}; "
            f"largest correlation {test['correlation']:.2f}, at lag {test['lag']})"
        )
    failed = {test["test"] for test in tests if not test["passed"]}
    if "input" in failed:
        return [
            *lines,
            "The model misses part of an input's effect. For a closer fit, try more links or longer lags.",
        ]
    if failed:
        return [*lines, "No effect of an input is missed, but the noise model leaves some pattern."]
    return lines + ["The tests find nothing that the model has missed."] * bool(tests)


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
