"""System identification with an exact number of links."""

import itertools
import math
import warnings
from collections.abc import Sequence
from numbers import Integral
from typing import Any, Self

import jax
import numpy as np
import pandas as pd
from scipy.signal import StateSpace
from sklearn.base import BaseEstimator
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_is_fitted

from jaxsparse.core.threads import one_blas_thread
from jaxsparse.estimators.dynamic import verdict
from jaxsparse.estimators.dynamic.arx import least_squares
from jaxsparse.estimators.dynamic.predictor import Predictor
from jaxsparse.estimators.dynamic.recordings import (
    Recordings,
    as_signal,
    given_names,
    in_order,
    is_several,
    names_of,
)
from jaxsparse.estimators.dynamic.search import ModelSearch
from jaxsparse.estimators.dynamic.spikes import spikes
from jaxsparse.estimators.dynamic.timing import shared_sample_time, timed
from jaxsparse.estimators.frames import as_pandas
from jaxsparse.models.linearised import Linearised
from jaxsparse.models.narx import NARX
from jaxsparse.run.folds import Splitting, blocks, stretches
from jaxsparse.run.progress import Progress, progress_bar

_MOST_NAMED = 5


class SparseNARX(BaseEstimator):
    """A dynamic model y(t) = G(y(t−1), …, u(t), u(t−1), …) of exactly `budget` links, trained to run free.

    Signals are arrays or pandas objects of shape (T,) or (T, channels), or lists of them for several
    recordings. A missing input is a gap, which splits a recording; a missing output only does not count.
    An index or a column of times gives the order, the sample time and the outages.

    Args:
        budget: the links to keep. From a list, or with "auto", it is chosen: for a linear model by the BIC,
            and for a network the smallest within one standard error of the best in validation.
        output_lags: an integer n for 1…n, a sequence of lags, or one of those for each channel. By default
            they are chosen from the data, up to 50.
        input_lags: the same, for the inputs. Lag 0 is direct feed-through.
        dead_time: samples added to the input lags; one number, or one for each input. By default it is
            estimated where `input_lags` is not given, and 0 where it is.
        hidden: the hidden layers' sizes. By default one layer, sized from the budget.
        horizon: the samples over which errors build up in training. By default there is no limit, or 1 where
            there is no input. Limit it for chaotic or open-loop unstable systems.
        n_init: the restarts, which differ in their start and in their ridge. By default 6, and 12 for
            a short record.
        effort: scales the iterations, and the samples used while links are chosen.
        cv: one sample in `cv` is held out, in stretches, to choose the restart and the budget. A splitter's
            last split may say which. The lags are chosen without them, and the winner is then fitted on all.
        random_state: the source of all randomness.

    Attributes:
        model_: the `NARX` model, in raw units, with NumPy float64 weights.
        budget_: the budget given, or chosen.
        validation_error_: the held-out error at that budget, in standard deviations of the outputs.
        cv_results_: its square at each budget, as arrays by name; only where the budget was chosen.
        arx_: the least-squares linear model on the same lags.
        long_arx_: that on up to 50 lags of each signal, as a yardstick.
        covariance_: of `model_.parameters`.
        feedback_: the names of the inputs that seem to follow from the outputs, as under a controller.
        outliers_: (recording, row, output) of each isolated reading that was left out.
        verdict_: what is wrong with the model, as the sentences that `fit` warns with.
        file_columns_: what `fit` was given under that name.
        input_names_: the input channels' names: those of a frame's columns, or `u`, or `u0`, `u1`, ….
        output_names_: the same, for the outputs.
    """

    arx_: NARX | None = None
    long_arx_: NARX | None = None
    covariance_: np.ndarray | None = None
    file_columns_: list[str] | None = None
    verdict_: Sequence[str] = ()
    _sample_time: float | None = None

    def __init__(
        self,
        budget: Any = "auto",
        *,
        output_lags: Any = None,
        input_lags: Any = None,
        dead_time: Any = None,
        hidden: Any = None,
        horizon: float | None = None,
        n_init: int | None = None,
        effort: float = 1.0,
        cv: Any = 5,
        random_state: Any = 0,
    ) -> None:
        self.budget = budget
        self.output_lags = output_lags
        self.input_lags = input_lags
        self.dead_time = dead_time
        self.hidden = hidden
        self.horizon = horizon
        self.n_init = n_init
        self.effort = effort
        self.cv = cv
        self.random_state = random_state

    @one_blas_thread()
    def fit(
        self,
        u: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        progress: Progress | bool | None = True,
        file_columns: Sequence[str] | None = None,
        pad_to: int = 0,
    ) -> Self:
        """Identify the system.

        Args:
            u: the inputs; None for a plain time series.
            y: the outputs.
            sample_weight: how much each sample's error counts; (T,), or a list like `y`. Samples of weight 0
                are a gap, unless gaps would then come more often than every 100 samples.
            progress: whether a long fit shows a bar on a terminal or in a notebook; or a function of
                (done, total).
            file_columns: all the columns of the file that the signals came from. `jaxsparse simulate` needs
                them to read such a file without a header.
            pad_to: the samples of a record that this is part of, so that fits on both share compiled code.
        """
        for name in ("model_", "cv_results_", "feature_names_in_", "file_reading_"):
            self.__dict__.pop(name, None)
        raw = Recordings.read(u, y)
        self.input_names_ = names_of(u, "u", raw.u.shape[1])
        self.output_names_ = names_of(y, "y", raw.y.shape[1])
        weight = raw.weights(sample_weight)
        raw, weight = self._without_spikes(raw, weight).weighed(weight, pad_to)
        if not len((raw := raw.bridged()).rows(0)):
            raise ValueError("no sample has a value in every channel")
        scalings = raw.scalings()
        data = raw.scaled(*scalings)
        for name, channel in zip(self.input_names_, data.u[data.rows(0)].T, strict=True):
            if not channel.any():
                warnings.warn(f"the input {name!r} is constant, so its effect cannot be learnt", stacklevel=3)
        with jax.enable_x64(True), progress_bar("Fitting", progress) as report:
            search = ModelSearch(self, data, weight, held := self._held_out(data))
            found = search.run(report)
        predictor = Predictor(data, weight, found.final().max_lag)
        model = predictor.with_noise(found.final())
        self.budget_, self.covariance_ = found.budget, predictor.covariance(model, scalings[1].scale)
        (loss,) = found.curve["validation_loss"][found.curve["budget"] == found.budget]
        self.validation_error_, self._sample_time = math.sqrt(loss), raw.sample_time
        if np.ndim(self.budget) or isinstance(self.budget, str):
            self.cv_results_ = found.curve
        if names := given_names(u):
            self.feature_names_in_ = np.array(names, object)
        self.file_columns_ = None if file_columns is None else list(file_columns)
        signals = np.c_[raw.y, raw.u][raw.rows(0)]
        self.ranges_ = np.stack([signals.min(0), signals.max(0), signals.mean(0), signals.std(0)])
        self.feedback_ = list(itertools.compress(self.input_names_, search.feedback))
        self.arx_ = least_squares(data, model.lags).rescaled(*scalings)
        self.long_arx_ = search.yardstick().rescaled(*scalings)
        self.model_: NARX = model.rescaled(*scalings)
        self._judge(search, model, data, held >= 0)
        return self

    def simulate(self, u: Any, y_init: Any) -> Any:
        """Run free.

        Args:
            u: the inputs of one recording; for a plain time series, the number of samples.
            y_init: the first `max_lag_` outputs. Any further ones are not read.

        Returns:
            `len(u)` rows, which start with `y_init`.

        Raises:
            DivergenceError: a `ValueError` that gives the sample at which the simulation left all bounds.
        """
        check_is_fitted(self)
        if u is None:
            raise ValueError("u is None; to simulate a plain time series, pass the number of samples")
        if isinstance(u, Integral) and not self.input_names_:
            u = np.empty((int(u), 0))
        y_init = np.empty((0, self.n_outputs_)) if y_init is None else y_init
        if clock := timed(as_pandas(u), ""):
            self.check_sample_time(clock.sample_time)
            if (broken := np.flatnonzero(np.diff(clock.places) != 1)).size:
                raise ValueError(
                    f"row {broken[0] + 1} of u is not the sample after row {broken[0]}. Sort u by time, "
                    "or call predict(u, y, horizon=None), which takes any order and restarts after an outage"
                )
        u, y_init = self._in_order(u, np.atleast_1d(y_init) if np.isscalar(y_init) else y_init)
        return self.model_.simulate(as_signal(u, "u"), as_signal(y_init, "y_init"))

    def predict(self, u: Any, y: Any, horizon: int | None = 1) -> Any:
        """Each y(t) from the outputs measured up to t − horizon; with None, from the first ones alone.

        The result lines up with `y`, and is a list for a list of recordings. The first `max_lag_` rows of a
        recording, and those after a gap, are the measured ones. A gap stays NaN, and a missing output is
        predicted. Past errors correct each prediction, by the noise model.
        """
        data = self._read(u, y)
        predicted = data.predicted(self.model_, horizon)[:, 0 if self.model_.network.flat else slice(None)]
        return data.split(predicted) if is_several(y) else data.split(predicted)[0]

    def score(self, u: Any, y: Any) -> float:
        """R² of a free run, over the samples that do not start one, averaged over the outputs."""
        data = self._read(u, y)
        pairs = zip(data.without_starts(self.max_lag_).y.T, data.predicted(self.model_, None).T, strict=True)
        return float(np.mean([r2_score(own[~np.isnan(own)], run[~np.isnan(own)]) for own, run in pairs]))

    def residual_tests(self, u: Any, y: Any) -> pd.DataFrame:
        """Whether the one-step residuals are white, and unrelated to each input's past, over 20 lags.

        Returns:
            A row for each test: the `output`, the `test` ("whiteness" or "input"), the `input`, the largest
            `correlation` and its `lag`, the `p_value`, and whether it `passed`. A failure against an input
            says that the model misses part of its effect; one of whiteness alone, that the noise model does.
        """
        data = self._read(u, y)
        measured, predicted = data.without_starts(self.max_lag_).y, data.predicted(self.model_, 1)
        return verdict.residual_tests(data.u, measured, predicted, self.input_names_, self.output_names_)

    def linearise(self, u: Any = None) -> StateSpace:
        """A minimal discrete state-space model of small changes, at the steady state for a constant input.

        Args:
            u: a number for each input; by default their means in training.
        """
        check_is_fitted(self)
        if not self.input_names_:
            raise ValueError("a plain time series has no input, and so no state-space model of its response")
        if isinstance(u, pd.Series | dict) and set(self.input_names_) <= set(u.keys()):
            u = [u[name] for name in self.input_names_]
        return Linearised.of(self.model_, u).state_space(self.sample_time_)

    def check_sample_time(self, sample_time: float | None) -> None:
        """Raise an error if this and that of the training data are both known, and differ."""
        shared_sample_time([self._sample_time, sample_time])

    @property
    def sample_time_(self) -> float:
        """From the times of the training data, in seconds where those were dates or durations; else 1."""
        check_is_fitted(self)
        return self._sample_time or 1.0

    @property
    def max_lag_(self) -> int:
        """The largest lag asked for, or chosen: the number of outputs that start a simulation."""
        return self.model_.max_lag

    @property
    def n_connections_(self) -> int:
        """The links in the fitted model."""
        return int(self.model_.connections)

    @property
    def n_features_in_(self) -> int:
        """The number of input channels."""
        return len(self.model_.lags.inputs)

    @property
    def n_outputs_(self) -> int:
        """The number of output channels."""
        return len(self.model_.lags.outputs)

    @property
    def terms_(self) -> list[str]:
        """The regressors that have a link, such as `u[t-2]`."""
        return self.model_.kept_lags.names(self.output_names_, self.input_names_)

    @property
    def linear_terms_(self) -> dict[str, dict[str, float]]:
        """For each output, the weight of each span link by its regressor's name, in raw units."""
        network, names = self.model_.network, self.model_.lags.names(self.output_names_, self.input_names_)
        span = np.s_[: len(names), network.architecture.units :]
        weights = network.weights[span] / network.scaling.scale[:, None]
        return {
            output: {names[term]: float(column[term]) for term in np.flatnonzero(kept)}
            for output, column, kept in zip(self.output_names_, weights.T, network.mask[span].T, strict=True)
        }

    def __sklearn_is_fitted__(self) -> bool:
        return "model_" in vars(self)

    def _without_spikes(self, data: Recordings, weight: np.ndarray) -> Recordings:
        found = spikes(data.without(weight[:, None] == 0))
        self.outliers_ = [(*data.locate(int(sample)), int(output)) for sample, output in np.argwhere(found)]
        if self.outliers_:
            named = [
                f"{self.output_names_[output]!r} in row {row}"
                + f" of recording {number}" * (len(data.places) > 1)
                for number, row, output in self.outliers_[:_MOST_NAMED]
            ]
            more = f", and {len(self.outliers_) - _MOST_NAMED} more" * (len(self.outliers_) > _MOST_NAMED)
            warnings.warn(
                f"isolated readings that the inputs cannot explain are left out: {', '.join(named)}{more}",
                stacklevel=4,
            )
        return data.without(found)

    def _judge(self, search: ModelSearch, model: NARX, data: Recordings, held: np.ndarray) -> None:
        """Warn of a model that is of no use."""
        horizon = self.horizon or (None if self.input_names_ else 1)
        errors = search.errors(model, None if horizon in (None, math.inf) else round(horizon))
        counted = ~np.isnan(errors) & (data.counted is None or data.counted[:, None])
        errors = np.sqrt(np.mean(errors**2, axis=0, where=counted))
        if len(errors) == 1 and not horizon:
            # A model can follow the noise of the samples that it was fitted to.
            errors = np.maximum(errors, self.validation_error_ / max(np.sqrt(np.mean(data.y[held] ** 2)), 1))
        reads = bool(model.network.masked()[0][model.lags.n_fed_back : len(model.lags.terms)].any())
        self.verdict_ = verdict.complaints(errors, reads if self.input_names_ else None, self.output_names_)
        for complaint in self.verdict_:
            warnings.warn(complaint, stacklevel=4)

    def _held_out(self, data: Recordings) -> np.ndarray:
        """For each sample, its held-out stretch, or −1."""
        rows, stretch = data.rows(0), np.full(len(data.y), -1)
        if hasattr(self.cv, "split") and not isinstance(self.cv, str):
            y = data.y[rows, 0] if data.flat else data.y[rows]
            rows = rows[Splitting(self.cv, data.u[rows], y).folds(np.ones(len(rows)), None)[-1, 1] > 0]  # type: ignore[arg-type]
            stretch[rows] = blocks(len(rows), 5)
        elif isinstance(self.cv, Integral) and int(self.cv) >= 2:
            stretch[rows] = stretches(len(rows), int(self.cv))
        else:
            raise ValueError(f"cv must be a count of 2 or more, or a splitter, not {self.cv!r}")
        return stretch

    def _read(self, u: Any, y: Any) -> Recordings:
        check_is_fitted(self)
        data = Recordings.read(*self._in_order(u, y))
        self.check_sample_time(data.sample_time)
        return data

    def _in_order(self, u: Any, y: Any) -> tuple[Any, Any]:
        return in_order(u, self.input_names_, "u"), in_order(y, self.output_names_, "y")
