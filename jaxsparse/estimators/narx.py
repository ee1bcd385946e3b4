"""System identification with an exact number of links."""

import math
import warnings
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, Self

import jax
import numpy as np
from sklearn.base import BaseEstimator
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_is_fitted

from jaxsparse.core.threads import one_blas_thread
from jaxsparse.estimators.identification import Identification
from jaxsparse.estimators.lag_search import choose_lags
from jaxsparse.estimators.preparation import key_of
from jaxsparse.estimators.recordings import Recordings, as_signal, given_names, in_order, is_several, names_of
from jaxsparse.models.narx import NARX
from jaxsparse.solvers.dynamic.course import Course

_PROGRESS_STEPS = 1000


class SparseNARX(BaseEstimator):
    """A dynamic model y(t) = G(y(t−1), …, u(t), u(t−1), …) of exactly `budget` links, trained to run free.

    Signals are arrays or pandas objects of shape (T,) or (T, channels), or lists of them for several
    recordings. NaN marks a gap, which splits a recording.

    Args:
        budget: the links to keep. From a list, or with "auto", held-out error chooses.
        output_lags: an integer n for 1…n, a sequence of lags, or one of those for each channel. By default
            they are chosen by validation.
        input_lags: the same, for the inputs. Lag 0 is direct feed-through.
        dead_time: samples added to the input lags; one number, or one for each input. By default it is
            estimated where `input_lags` is not given, and 0 where it is.
        hidden: the hidden layers' sizes. By default one layer, sized from the budget.
        horizon: the samples over which errors build up in training. By default there is no limit, or 1 where
            there is no input. Limit it for chaotic or open-loop unstable systems.
        n_init: the restarts, which differ in their start and in their caution. By default 6, and 12 for
            a short record.
        effort: scales the iterations, and the samples used while links are chosen.
        cv: one sample in `cv` is held out, in stretches, to choose the restart and the budget. A splitter's
            last split may say which. The winner is then fitted on all samples.
        random_state: the source of all randomness.

    Attributes:
        model_: the `NARX` model, in raw units, with NumPy float64 weights.
        budget_: the budget given, or chosen.
        validation_error_: the winner's held-out error, in standard deviations of the outputs.
        cv_results_: that error at each budget, as arrays by name; only where the budget was chosen.
        input_names_: the input channels' names: those of a frame's columns, or `u`, or `u0`, `u1`, ….
        output_names_: the same, for the outputs.
    """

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

    def fit(
        self, u: Any, y: Any, sample_weight: Any = None, *, progress: Callable[[int, int], None] | None = None
    ) -> Self:
        """Identify the system.

        Args:
            u: the inputs; None for a plain time series.
            y: the outputs.
            sample_weight: how much each sample's error counts; (T,), or a list like `y`.
            progress: called with (done, total).
        """
        for name in ("model_", "cv_results_", "feature_names_in_"):
            self.__dict__.pop(name, None)
        self._check_settings()
        raw = Recordings.read(u, y)
        weight = raw.weights(sample_weight)
        if not raw.measured.any():
            raise ValueError("no sample has a value in every channel")
        self.input_names_ = names_of(u, "u", raw.u.shape[1])
        self.output_names_ = names_of(y, "y", raw.y.shape[1])
        scalings = raw.scalings()
        data = raw.scaled(*scalings)
        task = Identification(
            data, choose_lags(data, self.output_lags, self.input_lags, self.dead_time), weight
        )
        budgets = task.budgets(self.budget, self.hidden)
        for name, channel in zip(self.input_names_, data.u[data.measured].T, strict=True):
            if not channel.any():
                warnings.warn(f"the input {name!r} is constant, so its effect cannot be learnt", stacklevel=2)

        def report(share: float) -> None:
            if progress is not None:
                progress(round(share * _PROGRESS_STEPS), _PROGRESS_STEPS)

        # Without an input, a free run soon forgets its start and has nothing else to follow.
        horizon = self.horizon or (math.inf if any(task.lags.inputs) else 1)
        course = Course(float(horizon), float(self.effort), report)
        key = key_of(self.random_state)
        report(0)
        with jax.enable_x64(True), one_blas_thread():
            model, error, choices = task.fit(course, budgets, self.hidden, self.n_init, self.cv, key)
        if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(model)):
            raise ValueError("training failed: the weights are not finite; try a short horizon, such as 10")
        if np.ndim(self.budget) or isinstance(self.budget, str):
            errors = np.array([choice.error for choice in choices[::-1]])
            self.cv_results_ = {"budget": np.array(budgets), "validation_loss": np.square(errors)}
        if names := given_names(u):
            self.feature_names_in_ = np.array(names, object)
        self.budget_, self.validation_error_ = int(model.connections), error
        self.model_: NARX = model.rescaled(*scalings)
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

    def _check_settings(self) -> None:
        if self.n_init is not None and not (isinstance(self.n_init, Integral) and self.n_init >= 1):
            raise ValueError(f"n_init must be a whole number, 1 or more, not {self.n_init!r}")
        if not isinstance(self.effort, Real) or not 0 < self.effort < math.inf:
            raise ValueError(f"effort must be a positive number, not {self.effort!r}")
        if self.horizon is not None and not (isinstance(self.horizon, Real) and self.horizon >= 1):
            raise ValueError(f"horizon must be None or a number of samples, 1 or more, not {self.horizon!r}")

    def _in_order(self, u: Any, y: Any) -> tuple[Any, Any]:
        return in_order(u, self.input_names_, "u"), in_order(y, self.output_names_, "y")
