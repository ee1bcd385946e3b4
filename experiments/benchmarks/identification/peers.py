"""Linear ARX, fastcan and SysIdentPy behind one face, and the search over their sizes.

Nothing here needs jaxsparse, so that it runs in SysIdentPy's own environment.
"""

import warnings
from collections.abc import Callable
from math import comb
from typing import Any

import numpy as np

from experiments.benchmarks.identification.cases import Case, Recording, Signal, free_run_rmse

DEGREES = (1, 2, 3)
TERMS = (5, 10, 20, 40, 80)
MOST_TERMS = 160
SEARCH_SAMPLES = 8000
SEARCH_EVALUATIONS = 20
FINAL_EVALUATIONS = 50


def _terms(case: Case, recording: Recording) -> list[tuple[int, int]]:
    """(column of [u, y], lag) of each regressor."""
    inputs, outputs = recording.u.shape[1], recording.y.shape[1]
    return [
        (c, lag)
        for c in range(inputs + outputs)
        for lag in (case.input_lags if c < inputs else case.output_lags)
    ]


def _regressors(case: Case, recording: Recording) -> Signal:
    signals, end = np.c_[recording.u, recording.y], len(recording.y)
    return np.stack(
        [signals[case.max_lag - lag : end - lag, c] for c, lag in _terms(case, recording)], axis=1
    )


class ARX:
    """Least squares, one step ahead, on every regressor."""

    def __init__(self, case: Case, train: Recording) -> None:
        self.case = case
        rows = _regressors(case, train)
        self.weights = np.linalg.lstsq(np.c_[rows, np.ones(len(rows))], train.y[case.max_lag :])[0]
        self.size = self.weights[:-1].size

    def simulate(self, u: Signal, y_init: Signal) -> Signal:
        columns, lags = np.transpose(_terms(self.case, Recording(u, y_init)))
        signals = np.c_[u, np.resize(y_init, (len(u), y_init.shape[1]))]
        for t in range(len(y_init), len(u)):
            signals[t, u.shape[1] :] = signals[t - lags, columns] @ self.weights[:-1] + self.weights[-1]
        return np.asarray(signals[:, u.shape[1] :])


class _Polynomial:
    """A polynomial NARX model on standardised signals. `terms` counts for each output."""

    size: int

    def __init__(self, case: Case, train: Recording, degree: int, terms: int) -> None:
        self.case, self.degree, self.terms = case, degree, terms
        self.u_mean, self.u_scale = train.u.mean(0), train.u.std(0)
        self.y_mean, self.y_scale = train.y.mean(0), train.y.std(0)

    def scaled(self, u: Signal, y: Signal) -> Recording:
        return Recording((u - self.u_mean) / self.u_scale, (y - self.y_mean) / self.y_scale)

    def simulate(self, u: Signal, y_init: Signal) -> Signal:
        return np.asarray(self.run(*self.scaled(u, y_init)) * self.y_scale + self.y_mean)

    def run(self, u: Signal, y_init: Signal) -> Signal:
        raise NotImplementedError

    def refit(self, train: Recording) -> None:
        """Keep the chosen size, and learn from the whole training record."""
        raise NotImplementedError


class Fastcan(_Polynomial):
    """The steps of `make_narx` on exactly the case's lags, then multi-step training."""

    def __init__(self, case: Case, train: Recording, degree: int, terms: int) -> None:
        from fastcan import FastCan
        from fastcan.narx import NARX, make_poly_features, make_poly_ids, tp2fd

        super().__init__(case, train, degree, terms)
        train = self.scaled(*train)
        shifts = np.array(_terms(case, train))
        products = make_poly_ids(len(shifts), degree)
        candidates = make_poly_features(_regressors(case, train), products)
        chosen = [FastCan(terms, verbose=0).fit(candidates, y).indices_ for y in train.y[case.max_lag :].T]
        features, delays = tp2fd(shifts, products[np.concatenate(chosen)])
        self.model = NARX(
            feat_ids=features, delay_ids=delays, output_ids=np.repeat(range(len(chosen)), terms)
        )
        self.model.fit(*train, coef_init="one_step_ahead", max_nfev=SEARCH_EVALUATIONS)
        self.size = len(features)

    def refit(self, train: Recording) -> None:
        start = np.r_[self.model.coef_, self.model.intercept_]
        self.model.fit(*self.scaled(*train), coef_init=start, max_nfev=FINAL_EVALUATIONS)

    def run(self, u: Signal, y_init: Signal) -> Signal:
        unused = len(y_init) - self.model.max_delay_
        simulated = self.model.predict(u[unused:], y_init=y_init[unused:])
        return np.vstack([y_init[:unused], simulated.reshape(-1, y_init.shape[1])])


class SysIdentPy(_Polynomial):
    """FROLS with least squares. It has one output and no input lag 0.

    So each output gets a model of its own, and inputs are moved one sample earlier where lag 0 is wanted.
    """

    def __init__(self, case: Case, train: Recording, degree: int, terms: int) -> None:
        super().__init__(case, train, degree, terms)
        self.lead = int(0 in case.input_lags)
        self._fit(train)

    def _fit(self, train: Recording) -> None:
        from sysidentpy.basis_function import Polynomial
        from sysidentpy.model_structure_selection import FROLS
        from sysidentpy.parameter_estimation import LeastSquares

        u, y = self.scaled(*train)
        lags = [lag + self.lead for lag in self.case.input_lags]
        self.models = [
            FROLS(
                ylag=list(self.case.output_lags),
                xlag=lags if u.shape[1] == 1 else [lags] * u.shape[1],
                order_selection=False,
                n_terms=self.terms,
                estimator=LeastSquares(),
                basis_function=Polynomial(degree=self.degree),
            ).fit(X=u[self.lead :], y=column[: len(u) - self.lead, None])
            for column in y.T
        ]
        self.size = self.terms * len(self.models)

    def refit(self, train: Recording) -> None:
        # FROLS holds several copies of every candidate term, so the longest records are cut to fit memory.
        candidates = comb(len(_terms(self.case, train)) + self.degree, self.degree)
        self._fit(train.part(-max(SEARCH_SAMPLES, 40_000_000 // candidates), None))

    def run(self, u: Signal, y_init: Signal) -> Signal:
        # A moved input needs one more row at each end. Neither reaches the part that is scored.
        u, y_init = np.r_[u, u[-1:]][: len(u) + self.lead], np.r_[y_init[: self.lead], y_init]
        columns = []
        for model, start in zip(self.models, y_init.T, strict=True):
            unused = len(start) - model.max_lag
            columns.append(np.r_[start[:unused], model.predict(X=u[unused:], y=start[unused:, None])[:, 0]])
        return np.transpose(columns)[self.lead :]


def search(peer: Callable[[Case, Recording, int, int], _Polynomial], case: Case, train: Recording) -> Any:
    """The degree and size with the least free-run error on the last quarter of the samples searched."""
    part = train.part(-SEARCH_SAMPLES, None)
    split = len(part.y) * 3 // 4
    outputs = 1 if peer is SysIdentPy else train.y.shape[1]
    regressors = len(case.input_lags) * train.u.shape[1] + len(case.output_lags) * outputs
    scored = []
    with warnings.catch_warnings(action="ignore"):
        for degree in DEGREES:
            most = min(comb(regressors + degree, degree) - 1, MOST_TERMS // train.y.shape[1])
            for terms in sorted({min(terms, most) for terms in TERMS}):
                try:
                    model = peer(case, part.part(None, split), degree, terms)
                except (ValueError, RuntimeError, np.linalg.LinAlgError):
                    # Too few independent terms, or a start that diverges: this size loses.
                    continue
                error = np.mean(free_run_rmse(model, case, part.part(split, None)) / train.y.std(0))
                scored.append((float(error), model))
        # A size that is stable on the part searched may diverge on the rest of the training record.
        for _, model in sorted(scored, key=lambda pair: pair[0]):
            try:
                model.refit(train)
            except ValueError:
                continue
            if np.isfinite(free_run_rmse(model, case, train)).all():
                return model
    raise ArithmeticError("every size diverged on the training record")
