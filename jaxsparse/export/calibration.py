"""What integers are scaled to and tried on: the user's data, or some made up from stored ranges."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.utils import check_array

from jaxsparse.estimators.dynamic.recordings import Recordings
from jaxsparse.estimators.frames import as_pandas, framed, in_columns
from jaxsparse.estimators.preparation import dense
from jaxsparse.export.evaluation import free_run, held, outputs_of
from jaxsparse.export.graph import ExportGraph
from jaxsparse.export.lowering import LoweredGraph
from jaxsparse.export.precision import held_levels

_MADE_UP_ROWS, _MOST_SAMPLES = 2000, 20_000
_NO_RANGES = "this model holds no ranges of its inputs; give rows like the real ones as calibration="


class Calibration(NamedTuple):
    """In the user's units.

    Attributes:
        inputs: (rows, the graph's inputs).
        ranges: (2, columns), the least and greatest of each number.
        mean: of each output; `spread` is its standard deviation.
        runs: for NARX, (samples, recordings, channels) free runs, and (samples, recordings) bool for the
            samples that count.
        is_made_up: whether the inputs were drawn from stored ranges.
    """

    inputs: np.ndarray
    ranges: np.ndarray
    mean: np.ndarray
    spread: np.ndarray
    runs: list[tuple[np.ndarray, np.ndarray]]
    is_made_up: bool


def calibration_of(fitted: Any, exact: LoweredGraph, given: Any) -> Calibration:
    """`exact` is the graph in float64."""
    return (_of_recordings if exact.graph.kind == "narx" else _of_table)(fitted, exact, given)


def _of_table(fitted: Any, exact: LoweredGraph, X: Any) -> Calibration:
    graph, review = exact.graph, getattr(fitted, "_review", None)
    if X is not None:
        inputs = _coded(fitted, graph, as_pandas(X))
        scores = outputs_of(exact)(held(exact, inputs))
        mean, spread = scores.mean(0), scores.std(0)
    elif review:
        inputs, (mean, spread) = _made_up(review.profiles, fitted.coding_, graph), review.scores
    else:
        raise ValueError(_NO_RANGES)
    ranges = np.outer([np.inf, -np.inf], np.ones(len(graph.columns)))
    columns = [read.column for read in graph.inputs]
    numbers = np.where([read.is_number for read in graph.inputs], inputs, np.nan)
    np.fmin.at(ranges[0], columns, numbers.min(0))
    np.fmax.at(ranges[1], columns, numbers.max(0))
    return Calibration(inputs, ranges, mean, spread, [], X is None)


def _coded(fitted: Any, graph: ExportGraph, X: Any) -> np.ndarray:
    coding, names = getattr(fitted, "coding_", None), getattr(fitted, "columns_", None)
    is_named = isinstance(X, pd.DataFrame) and names
    if coding is not None:
        X = coding.encode(X if is_named else framed(X, coding.columns), fitted.used_columns_)[:, graph.places]
    elif is_named:
        X = in_columns(X, [names[place] for place in graph.places])  # type: ignore[index]
    else:
        X = check_array(X, accept_sparse="csr", ensure_all_finite=False, input_name="calibration")
        if X.shape[1] != len(graph.columns):
            raise ValueError(
                f"calibration has {X.shape[1]} columns, but the model takes {len(graph.columns)}"
            )
        X = dense(X[:, graph.places])
    return np.asarray(
        check_array(X, dtype=float, ensure_min_samples=2, ensure_min_features=0, input_name="calibration")
    )


def _made_up(profiles: Any, coding: Any, graph: ExportGraph) -> np.ndarray:
    """Each column is drawn by itself, as training had it. Its extremes come first."""
    random = np.random.default_rng(0)
    drawn: dict[int, np.ndarray] = {}
    for profile in profiles:
        coded, count = profile.coded(coding), len(profile.places)
        upper = np.r_[
            np.arange(count), random.choice(count, _MADE_UP_ROWS, p=profile.counts / profile.counts.sum())
        ]
        upper, share = (
            upper[:_MADE_UP_ROWS],
            random.random(_MADE_UP_ROWS) * (np.arange(_MADE_UP_ROWS) >= count),
        )
        is_between = np.isfinite(profile.spread) & np.isfinite(profile.places[upper]) & (count > 3)
        rows = coded[upper] + (share * is_between)[:, None] * (coded[np.maximum(upper - 1, 0)] - coded[upper])
        drawn |= dict(zip(profile.inputs(coding).tolist(), rows.T, strict=True))
    return np.reshape([drawn[place] for place in graph.places.tolist()], (-1, _MADE_UP_ROWS)).T


def _of_recordings(fitted: Any, exact: LoweredGraph, given: Any) -> Calibration:
    graph, fed, first = exact.graph, exact.graph.fed_back, exact.graph.max_lag
    if given is not None:
        if not isinstance(given, tuple) or len(given) != 2:
            raise ValueError("calibration for a dynamic model is (u, y), as fit takes them")
        data = fitted._read(*given) if hasattr(fitted, "_read") else Recordings.read(*given)
        signals = np.c_[data.bridged().y, data.u]
        if signals.shape[1] != len(graph.columns) or data.y.shape[1] != fed:
            raise ValueError(f"calibration needs {len(graph.columns) - fed} inputs and {fed} outputs")
        parts = [signals[part] for part in data.bridged().stretches() if len(signals[part]) > first + 1]
        if not parts:
            raise ValueError(f"calibration needs a stretch of over {first + 1} samples without a gap")
        measured, starts = np.concatenate(parts), np.cumsum([0, *map(len, parts)])
        raws = [
            part[: max(_MOST_SAMPLES - start, 0), None] for part, start in zip(parts, starts, strict=False)
        ]
        low, high, mean, spread = measured.min(0), measured.max(0), measured.mean(0), measured.std(0)
    elif (stored := getattr(fitted, "ranges_", None)) is not None:
        low, high, mean, spread = stored
        raws = [
            held_levels(
                np.maximum(low, mean - 2 * spread), np.minimum(high, mean + 2 * spread), mean[:fed], first
            )
        ]
    else:
        raise ValueError(_NO_RANGES)
    runs = []
    with np.errstate(all="ignore"):
        for run in (free_run(exact, raw, first) for raw in raws if len(raw) > first):
            # Made-up inputs may drive a model where the real ones never did.
            is_near = (
                abs(run - mean)
                <= (1.5 if given is None else 100) * np.maximum(high - mean, mean - low) + 1e-9
            ).all(2)
            runs.append((run, np.logical_and.accumulate(is_near) & (np.arange(len(run)) >= first)[:, None]))
    lags, channels = np.reshape([(read.lag, read.column) for read in graph.inputs], (-1, 2)).T.astype(int)
    places = [(run, *np.nonzero(counts)) for run, counts in runs]
    inputs = np.concatenate(
        [run[now[:, None] - lags, which[:, None], channels] for run, now, which in places]
    )
    if len(inputs) < (2 if given is not None else _MADE_UP_ROWS):
        raise ValueError("the model's free run leaves its range at once; give a recording as calibration=")
    if given is not None:
        simulated = np.concatenate([run[counts] for run, counts in runs])
        low, high = np.minimum(low, simulated.min(0)), np.maximum(high, simulated.max(0))
    return Calibration(inputs, np.stack([low, high]), mean[:fed], spread[:fed], runs, given is None)
