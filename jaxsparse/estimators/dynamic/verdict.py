"""What a fit's errors say of the model."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import chi2

from jaxsparse.core.correlation import correlations
from jaxsparse.estimators.dynamic.recordings import Signal

_LAGS, _CHANCE = 20, 0.01
# A long record makes any correlation significant.
_SLIGHT = 0.02
# Of the output's standard deviation. A larger error barely beats the mean, and a smaller one is rounding.
_USELESS, _EXACT = 0.9, 1e-5


def complaints(errors: Signal, reads_an_input: bool | None, names: Sequence[str]) -> list[str]:
    """`errors` are each output's, in its standard deviations. A plain time series has no input to read."""
    found = []
    if reads_an_input is False:
        found.append("the model keeps no input, so it says nothing of how the outputs respond to one")
    for name, error in zip(names, errors, strict=True):
        if not np.isfinite(error):
            found.append(
                f"the free run of {name!r} diverges on the training data; "
                "if the plant is unstable, limit the horizon"
            )
        elif error > _USELESS:
            found.append(
                f"the model {'barely beats' if error < 1 else 'does not beat'} the mean of {name!r}: "
                f"its error is {error:.0%} of the standard deviation. "
                "Check that the inputs act on it, vary enough, and are logged in step with it"
            )
    return found


def residual_tests(
    u: Signal, y: Signal, predicted: Signal, inputs: Sequence[str], outputs: Sequence[str]
) -> pd.DataFrame:
    """A row for each output's residuals against their own past, and against each input's past.

    The tests share a chance of 1% that a right model fails any.
    """
    rows = []
    for output, measured, residuals in zip(outputs, y.T, (y - predicted).T, strict=True):
        known = np.flatnonzero(np.isfinite(residuals))
        if not len(known):
            raise ValueError(f"{output!r} has no measured sample to test")
        lags = np.arange(1, max(min(_LAGS, len(known) // 10), 1) + 1)
        # An output that is measured seldom is compared with its own last measurements.
        own = correlations(residuals[known], residuals[known], lags)
        tests: list[tuple[Any, ...]] = [
            (
                "whiteness",
                None,
                own,
                len(known) * (len(known) + 2) * np.sum(own**2 / np.maximum(len(known) - lags, 1)),
                len(lags),
            )
        ]
        for name, signal in zip(inputs, u.T, strict=True):
            # Neighbouring lags of an input are alike, so they are tested together.
            past = np.nan_to_num(signal - np.nanmean(signal))[np.maximum(known[:, None] - lags, 0)]
            past, centred = past - past.mean(0), residuals[known] - residuals[known].mean()
            weights, _, rank, _ = np.linalg.lstsq(past, centred, rcond=1e-8)
            explained = np.sum((past @ weights) ** 2) / max(centred.var(), np.finfo(float).tiny)
            tests.append(("input", name, correlations(residuals, signal, lags), explained, max(rank, 1)))
        is_exact = np.nanstd(residuals) <= _EXACT * np.nanstd(measured)
        for test, name, values, statistic, freedom in tests:
            peak = np.abs(values).argmax()
            rows.append(
                (
                    output,
                    test,
                    name,
                    values[peak],
                    lags[peak],
                    1.0 if is_exact else chi2.sf(statistic, freedom),
                )
            )
    table = pd.DataFrame(rows, columns=["output", "test", "input", "correlation", "lag", "p_value"])
    return table.assign(
        passed=(table["p_value"] > _CHANCE / len(table)) | (table["correlation"].abs() < _SLIGHT)
    )
