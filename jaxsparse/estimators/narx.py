"""System identification with an exact number of links."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import jax
import numpy as np
from sklearn.base import BaseEstimator
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_is_fitted

from jaxsparse.core.budget import bucket, check_count
from jaxsparse.core.threads import one_blas_thread
from jaxsparse.estimators.arx import least_squares, time_constant
from jaxsparse.estimators.lag_search import choose_lags
from jaxsparse.estimators.preparation import key_of, padded
from jaxsparse.estimators.recordings import Recordings, as_signal, given_names, in_order, is_several, names_of
from jaxsparse.estimators.restarts import RestartSearch
from jaxsparse.models.lags import Lags
from jaxsparse.models.narx import NARX
from jaxsparse.run.folds import Splitting, blocks, stretches
from jaxsparse.run.progress import Progress, part_of, progress_bar
from jaxsparse.run.validation import Validation, budget_stages, ladder
from jaxsparse.solvers.dynamic.free_run_development import FreeRunDevelopment
from jaxsparse.solvers.dynamic.windows import Signals

_SHORT_RECORD = 1500
_MOST_AUTO_HIDDEN_LINKS, _RESIDUALS_A_LINK = 64, 10
# Windows are long beside the system's slowest mode, so that they show what a free run does.
_TIME_CONSTANTS, _WINDOWS = 16, (512, 16_384)
_SEARCH_SHARE = 0.6


class SparseNARX(BaseEstimator):
    """A dynamic model y(t) = G(y(t−1), …, u(t), u(t−1), …) of exactly `budget` links, trained to run free.

    Signals are arrays or pandas objects of shape (T,) or (T, channels), or lists of them for several
    recordings. NaN marks a gap, which splits a recording.

    Args:
        budget: the links to keep. From a list, or with "auto", validation chooses: the smallest within one
            standard error of the best.
        output_lags: an integer n for 1…n, a sequence of lags, or one of those for each channel. By default
            they are chosen by validation.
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
        arx_: the least-squares linear model on the same lags, as a yardstick.
        file_columns_: what `fit` was given under that name.
        input_names_: the input channels' names: those of a frame's columns, or `u`, or `u0`, `u1`, ….
        output_names_: the same, for the outputs.
    """

    arx_: NARX | None = None
    file_columns_: list[str] | None = None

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
        for name in ("model_", "cv_results_", "feature_names_in_"):
            self.__dict__.pop(name, None)
        raw = Recordings.read(u, y)
        raw, weight = raw.weighed(raw.weights(sample_weight), pad_to)
        if not len(raw.rows(0)):
            raise ValueError("no sample has a value in every channel")
        self.input_names_ = names_of(u, "u", raw.u.shape[1])
        self.output_names_ = names_of(y, "y", raw.y.shape[1])
        scalings, stretch, key = raw.scalings(), self._held_out(raw, 0), key_of(self.random_state)
        data = raw.scaled(*scalings)
        training = replace(data, counted=(weight > 0) & (stretch < 0))
        lags = choose_lags(training, self.output_lags, self.input_lags, self.dead_time)
        if self.output_lags is not None and self.input_lags is not None and len(raw.rows(lags.max_lag)):
            # Nothing was learnt yet, so the stretches can leave out the samples that only start a run.
            stretch = self._held_out(raw, lags.max_lag)
        with jax.enable_x64(True), progress_bar("Fitting", progress) as report:
            solver, signals, arx = self._solver(data, weight, lags)
            (budgets,) = budget_stages(
                self.budget,
                lambda: [self._ladder(solver, signals)],
                lambda budget: replace(solver, budget=budget).check(signals),
            )
            for name, channel in zip(self.input_names_, data.u[data.rows(0)].T, strict=True):
                if not channel.any():
                    warnings.warn(
                        f"the input {name!r} is constant, so its effect cannot be learnt", stacklevel=3
                    )
            search = RestartSearch(
                replace(solver, budget=budgets[-1]),
                signals,
                padded(stretch, len(signals.X), constant_values=-1),
                budgets[::-1],
                self.n_init or (12 if len(data.rows(lags.max_lag)) * data.y.shape[1] <= _SHORT_RECORD else 6),
                key,
                part_of(report, 0, _SEARCH_SHARE),
            )
            validation = Validation(search, [budgets], search.folds[None], key)
            run = validation.final(validation.budget, part_of(report, _SEARCH_SHARE, 1))
        if np.ndim(self.budget) or isinstance(self.budget, str):
            self.cv_results_ = validation.curve
        if names := given_names(u):
            self.feature_names_in_ = np.array(names, object)
        self.budget_, self.file_columns_ = (
            validation.budget,
            None if file_columns is None else list(file_columns),
        )
        self.validation_error_ = math.sqrt(validation.curve["validation_loss"][budgets.index(self.budget_)])
        self.model_: NARX = run.model.rescaled(*scalings)
        self.arx_ = arx.rescaled(*scalings)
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
        u, y_init = self._in_order(u, np.atleast_1d(y_init) if np.isscalar(y_init) else y_init)
        return self.model_.simulate(as_signal(u, "u"), as_signal(y_init, "y_init"))

    def predict(self, u: Any, y: Any, horizon: int | None = 1) -> Any:
        """Each y(t) from the outputs measured up to t − horizon; with None, from the first ones alone.

        The result lines up with `y`, and is a list for a list of recordings. The first `max_lag_` rows of a
        recording, and those after a gap, are the measured ones. A gap stays NaN.
        """
        check_is_fitted(self)
        data = Recordings.read(*self._in_order(u, y))
        predicted = data.predicted(self.model_, horizon)[:, 0 if self.model_.network.flat else slice(None)]
        return data.split(predicted) if is_several(y) else predicted

    def score(self, u: Any, y: Any) -> float:
        """R² of a free run, over the samples that do not start one, averaged over the outputs."""
        check_is_fitted(self)
        data = Recordings.read(*self._in_order(u, y))
        rows = data.rows(self.max_lag_)
        return float(r2_score(data.y[rows], data.predicted(self.model_, None)[rows]))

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

    def _held_out(self, data: Recordings, max_lag: int) -> np.ndarray:
        """For each sample, its held-out stretch, or −1."""
        rows, stretch = data.rows(max_lag), np.full(len(data.y), -1)
        if hasattr(self.cv, "split") and not isinstance(self.cv, str):
            y = data.y[rows, 0] if data.flat else data.y[rows]
            rows = rows[Splitting(self.cv, data.u[rows], y).folds(np.ones(len(rows)), None)[-1, 1] > 0]  # type: ignore[arg-type]
            stretch[rows] = blocks(len(rows), 5)
        elif isinstance(self.cv, Integral) and int(self.cv) >= 2:
            stretch[rows] = stretches(len(rows), int(self.cv))
        else:
            raise ValueError(f"cv must be a count of 2 or more, or a splitter, not {self.cv!r}")
        return stretch

    def _solver(
        self, data: Recordings, weight: np.ndarray, lags: Lags
    ) -> tuple[FreeRunDevelopment, Any, NARX]:
        """The solver of the final fit, at any budget; its data; and the linear model."""
        check_count("n_init", 1 if self.n_init is None else self.n_init)
        solver = FreeRunDevelopment(
            0, lags.outputs, lags.inputs, self.hidden, self.horizon, effort=self.effort
        )
        signals = solver.read((data.u, data.y[:, 0] if data.flat else data.y, weight))
        solver.check(signals)
        arx = least_squares(data, lags)
        window = int(np.clip(2 ** math.ceil(math.log2(_TIME_CONSTANTS * time_constant(arx))), *_WINDOWS))
        if (steps := len(weight) - lags.max_lag) <= 2 * window:
            # A record of one window is padded with a gap, so that like records share a compilation.
            steps = bucket(steps, 256, 4)
            window = max(2 ** math.ceil(math.log2(steps / 2)), _WINDOWS[0])
            signals = Signals._make(padded(part, lags.max_lag + steps) for part in signals)
        return replace(solver, window=window, horizon=float(solver.horizon_for(lags))), signals, arx

    def _ladder(self, solver: FreeRunDevelopment, signals: Signals) -> list[int]:
        lags = solver.lags(signals)
        most = math.inf if self.hidden is None else solver.architecture(lags).max_links
        supported = max(int(np.count_nonzero(signals.weight)) * len(lags.outputs) // _RESIDUALS_A_LINK, 2)
        linear = len(lags.terms) * len(lags.outputs)
        return ladder(1, int(min(most, supported, linear + _MOST_AUTO_HIDDEN_LINKS)), tops=())[0]

    def _in_order(self, u: Any, y: Any) -> tuple[Any, Any]:
        return in_order(u, self.input_names_, "u"), in_order(y, self.output_names_, "y")
