"""The lags on offer: long ones for linear models, and for networks those that polynomial models ask for.

The choice errs on the generous side, since pruning selects among them.
"""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxsparse.estimators.dynamic.recordings import Recordings, Signal
from jaxsparse.models.lags import Lags
from jaxsparse.run.folds import stretches

_ORDERS = (2, 3, 4, 6, 8, 12)
_LONG_ORDER, _MOST_TERMS, _RECENT = 50, 200, 4
_LONGEST_DEAD_TIME = 100
_MOST_ROWS = 4000
_ROWS_PER_TERM = 10
# A longer model must lower the mean squared error by this factor, and a dead time may raise it by this one.
_WORTH_MORE_LAGS = 1.15
_HARMLESS = 1.05


class LagSearch:
    """The lags as given, with those that are None chosen.

    Args:
        data: standardised and bridged.
        direct: for each input, whether u(t) may be offered.
    """

    def __init__(
        self, data: Recordings, output_lags: Any, input_lags: Any, dead_time: Any, direct: Sequence[bool]
    ) -> None:
        self._data, self._direct, self._output_lags = data, direct, output_lags
        self._input_lags = 0 if input_lags is None and not direct else input_lags
        self._is_delay_given = dead_time is not None or self._input_lags is not None
        self._dead_time = (
            (0 if dead_time is None else dead_time) if self._is_delay_given else _dead_times(data.steady(0))
        )

    def long(self, coupled: bool) -> Lags:
        """As many lags as the data supports. Unless `coupled`, an output is to read no other."""
        outputs = self._data.y.shape[1]

        def width(lags: Lags) -> int:
            return len(lags.terms) - (0 if coupled else lags.n_fed_back - lags.n_fed_back // outputs)

        for order in range(_LONG_ORDER, 2, -1):
            lags = self._of_order(order, from_first=not self._is_delay_given)
            if width(lags) <= _MOST_TERMS and _is_supported(self._data, lags, width(lags)):
                return lags
        return self._of_order(2)

    def short(self) -> Lags:
        """Those that linear and polynomial models need, one step ahead."""
        data, offers = self._data.steady(0), list(dict.fromkeys(map(self._of_order, _ORDERS)))
        offers = [lags for lags in offers if _is_supported(data, lags, len(lags.terms))] or offers[:1]
        if len(offers) == 1:
            return offers[0]
        rows = data.sample(offers[-1].max_lag)
        errors = np.array([_best_error(data.regressors(lags, rows), data.y[rows]) for lags in offers])
        return offers[np.argmax(errors <= _WORTH_MORE_LAGS * errors.min())]

    def beside(self, short: Lags, linear: Lags) -> Lags:
        """For networks: the `short` lags, and those that a `linear` model reads.

        One step ahead, further output lags only average noise, and they make a free run fragile.
        """
        recent = np.array([channel >= len(short.outputs) or lag <= _RECENT for channel, lag in short.terms])
        return self.narrowed(short, short.keep(recent).union(linear))

    def narrowed(self, lags: Lags, kept: Lags) -> Lags:
        """`lags` where they were given, and else those `kept`."""
        found = Lags(
            (kept if self._output_lags is None else lags).outputs,
            (kept if self._input_lags is None else lags).inputs,
        )
        return found if found.terms else lags.keep(np.arange(len(lags.terms)) == 0)

    def _of_order(self, order: int, from_first: bool = False) -> Lags:
        """With `from_first`, a dead time only lengthens the input lags, so that a wrong one loses nothing."""
        outputs = order if self._output_lags is None else self._output_lags
        inputs = range(order + 1) if self._input_lags is None else self._input_lags
        lags = Lags.of(outputs, inputs, self._data.y.shape[1], len(self._direct), self._dead_time)
        if self._input_lags is not None:
            return lags
        spans = [range(max(order, own[0] + order // 3) + 1) if from_first else own for own in lags.inputs]
        return Lags(
            lags.outputs,
            tuple(
                tuple(lag for lag in own if lag or direct)
                for own, direct in zip(spans, self._direct, strict=True)
            ),
        )


def _is_supported(data: Recordings, lags: Lags, width: int) -> bool:
    rows = data.rows(lags.max_lag)
    return bool(
        data.observed[rows].sum(0).min() >= _ROWS_PER_TERM * width and len(rows) >= len(data.rows(0)) / 2
    )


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
    while reach > 4 and not _is_supported(
        data, Lags.of(4, range(reach), n_outputs, n_inputs), 4 * n_outputs + reach * n_inputs
    ):
        reach = reach * 3 // 4
    if reach <= 4:
        return [0] * n_inputs
    lags = Lags.of(4, range(reach), n_outputs, n_inputs)
    rows = data.sample(lags.max_lag)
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
