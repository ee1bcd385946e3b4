"""Dead times and orders, chosen by the held-out error of models that take one solve to fit.

The choice errs on the generous side: it only fixes the lags on offer, and pruning selects among them.
"""

import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxsparse.estimators.recordings import Recordings, Signal
from jaxsparse.models.lags import Lags
from jaxsparse.run.folds import stretches

_ORDERS = (2, 3, 4, 6, 8, 12)
_LONGEST_DEAD_TIME = 100
_MOST_ROWS = 4000
_ROWS_PER_TERM = 10
# A longer model must lower the mean squared error by this factor, and a dead time may raise it by this one.
_WORTH_MORE_LAGS = 1.15
_HARMLESS = 1.05


def choose_lags(data: Recordings, output_lags: Any, input_lags: Any, dead_time: Any) -> Lags:
    """The lags as given, with those that are None chosen. `data` is standardised."""
    n_outputs, n_inputs = data.y.shape[1], data.u.shape[1]
    if n_inputs == 0 and input_lags is None:
        input_lags = 0
    if dead_time is None:
        dead_time = _dead_times(data) if input_lags is None else 0

    def of_order(order: int) -> Lags:
        outputs = order if output_lags is None else output_lags
        inputs = range(order + 1) if input_lags is None else input_lags
        return Lags.of(outputs, inputs, n_outputs, n_inputs, dead_time)

    offers = list(dict.fromkeys(map(of_order, _ORDERS)))
    offers = [lags for lags in offers if _is_supported(data, lags)] or offers[:1]
    if len(offers) == 1:
        return offers[0]
    rows = _sample(data, offers[-1].max_lag)
    errors = np.array([_best_error(data.regressors(lags, rows), data.y[rows]) for lags in offers])
    return offers[np.argmax(errors <= _WORTH_MORE_LAGS * errors.min())]


def _is_supported(data: Recordings, lags: Lags) -> bool:
    rows = len(data.rows(lags.max_lag))
    return rows >= max(_ROWS_PER_TERM * len(lags.terms), len(data.rows(0)) / 2)


def _sample(data: Recordings, max_lag: int) -> NDArray[np.int_]:
    # At random, since even steps could meet a periodic input at one phase only.
    rows = data.rows(max_lag)
    return np.sort(np.random.default_rng(0).permutation(rows)[:_MOST_ROWS])


class _HeldOut:
    """Least squares on any subset of some columns, scored on every fourth stretch of the rows."""

    def __init__(self, columns: Signal, y: Signal) -> None:
        held = stretches(len(y), 4, count=4) >= 0
        columns, y = columns - columns[~held].mean(0), y - y[~held].mean(0)
        self.gram, self.moment = columns[~held].T @ columns[~held], columns[~held].T @ y[~held]
        self.gram += 1e-10 * len(y) * np.eye(len(self.gram))
        self.columns, self.y = columns[held], y[held]

    def error(self, kept: Any) -> float:
        """The geometric mean over the outputs. Errors at the level of rounding count as equal."""
        weights = np.linalg.solve(self.gram[kept][:, kept], self.moment[kept])
        squares = np.mean(np.square(self.columns[:, kept] @ weights - self.y), axis=0)
        return float(np.exp(np.mean(np.log(squares + 1e-12))))


def _best_error(X: Signal, y: Signal) -> float:
    """Of a linear model and two polynomial ones, so that a lag with no linear effect is seen too."""
    width = X.shape[1]
    pairs = list(itertools.combinations(range(width), 2))
    if 3 * width + len(pairs) > min(len(y) // 4, 500):
        pairs = []
    columns = np.column_stack([X, X**2, X**3, *(X[:, a] * X[:, b] for a, b in pairs)])
    scorer = _HeldOut(columns, y)
    return min(scorer.error(slice(end)) for end in {width, 3 * width, columns.shape[1]})


def _dead_times(data: Recordings) -> list[int]:
    """For each input, how many of its first lags can go at no cost."""
    n_outputs, n_inputs = data.y.shape[1], data.u.shape[1]
    reach = min(
        _LONGEST_DEAD_TIME, min(len(data.rows(0)), _MOST_ROWS) // (_ROWS_PER_TERM * n_inputs) - 4 * n_outputs
    )
    while reach > 4 and not _is_supported(data, Lags.of(4, range(reach), n_outputs, n_inputs)):
        reach = reach * 3 // 4
    if reach <= 4:
        return [0] * n_inputs
    lags = Lags.of(4, range(reach), n_outputs, n_inputs)
    rows = _sample(data, lags.max_lag)
    X = data.regressors(lags, rows)
    channels, delays = np.transpose(lags.terms)
    scorer = _HeldOut(X, data.y[rows])
    found = []
    for channel in range(n_outputs, n_outputs + n_inputs):
        errors = np.array(
            [scorer.error((channels != channel) | (delays >= first)) for first in range(reach + 1)]
        )
        # The first lag whose loss hurts. An input with no linear effect has none, and gets no dead time.
        first_needed = int(np.argmax(errors > _HARMLESS * np.minimum.accumulate(errors))) - 1
        found.append(first_needed - 1 if first_needed > 3 else 0)
    return found
