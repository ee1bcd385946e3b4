"""What an estimator does with its targets: classes, numbers or survival times."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import check_array, check_consistent_length
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets

from jaxsparse.core.losses import Cox, Logistic, Loss, NoisyLogistic, as_loss
from jaxsparse.estimators.intake import checked_exposure
from jaxsparse.estimators.survival import (
    concordance,
    refuse_survival,
    survival_at,
    time_and_event,
    warn_of_survival,
)
from jaxsparse.estimators.table import Table


def check_loss(loss: Any, *names: str) -> None:
    if loss not in ("auto", *names):
        raise ValueError(f"loss must be {' or '.join(map(repr, ('auto', *names)))}, not {loss!r}")


class Classifier(ClassifierMixin):
    """For a model whose scores are log-odds: one column for two classes, else one a class.

    Attributes:
        label_noise_: the chance ε of a wrong label. A probability is ε + (1 − 2ε) times that of the scores.
    """

    loss: str
    class_weight: Any
    _scores: Callable[[Any], np.ndarray]
    _training_scores: Callable[[Table], np.ndarray]

    label_noise_ = 0.0

    def _loss(self) -> Loss:
        check_loss(self.loss, "logistic")
        return Logistic(len(self.classes_))

    def _after_fit(self, table: Table) -> None:
        if isinstance(table.loss, NoisyLogistic):
            self.label_noise_ = table.loss.significant_noise(
                self._training_scores(table), table.y, table.weight
            )

    def _targets(self, y: Any, weight: np.ndarray) -> np.ndarray:
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        present = self.classes_[np.unique(labels[self._weighed(labels, weight) > 0])].tolist()
        if len(present) < 2:
            raise ValueError(f"y holds one class only ({str(present)[1:-1]}); at least two are needed")
        return np.asarray(labels)

    def _strata(self, labels: np.ndarray) -> np.ndarray:
        return labels

    def _events(self, labels: np.ndarray) -> np.ndarray | None:
        return labels if len(self.classes_) == 2 else None

    def _weighed(self, labels: np.ndarray, weight: np.ndarray) -> np.ndarray:
        if self.class_weight is None:
            return weight
        with np.errstate(divide="ignore"):
            by_class = compute_class_weight(
                self.class_weight, classes=self.classes_, y=self.classes_[labels], sample_weight=weight
            )
        return np.asarray(weight * np.where(weight > 0, by_class[labels], 0))

    def decision_function(self, X: Any) -> np.ndarray:
        """Log-odds: (rows,) of the second class for two classes, else (rows, classes)."""
        scores = self._scores(X)
        return scores.ravel() if len(self.classes_) == 2 else scores

    def predict(self, X: Any) -> np.ndarray:
        """The most probable label of each row."""
        scores = self.decision_function(X)
        labels: np.ndarray = self.classes_.take(scores > 0 if scores.ndim == 1 else scores.argmax(1))
        return labels

    def predict_proba(self, X: Any) -> np.ndarray:
        """(rows, classes) probabilities, in the order of `classes_`."""
        scores = self.decision_function(X)
        clean = self._loss().mean(np.stack([-scores, scores]) if scores.ndim == 1 else scores.T).T
        return np.asarray(self.label_noise_ + (1 - 2 * self.label_noise_) * clean)


class Regressor(RegressorMixin):
    """For a model with one output or several. `target_shape_` is the shape of one row's target."""

    loss: str
    _scores: Callable[[Any], np.ndarray]

    def _loss(self) -> Loss:
        check_loss(self.loss, "squared", "huber", "poisson", "gamma")
        return as_loss("squared" if self.loss == "auto" else self.loss)

    def _read_targets(self, y: Any) -> Any:
        refuse_survival(y)
        return y

    def _targets(self, y: Any, weight: np.ndarray) -> np.ndarray:
        self.target_shape_, numbers = y.shape[1:], np.asarray(y, np.float64)
        self._loss().check_targets(numbers)
        warn_of_survival(numbers)
        return numbers

    def predict(self, X: Any, exposure: Any = None) -> np.ndarray:
        """The mean: (rows,) or (rows, outputs), as `y` was.

        Under the Poisson loss it is for this `exposure`, a number or one for each row; by default for 1.
        """
        mean = np.asarray(self._loss().mean(self._scores(X))).reshape(-1, *self.target_shape_)
        if exposure is None:
            return mean
        if not ((exposure := checked_exposure(exposure, len(mean), self._loss())) >= 0).all():
            raise ValueError("exposure must not be negative or missing")
        return np.asarray(mean * exposure)


class Survival:
    """For a model of the log hazard ratio, against a row at the training mean.

    Attributes:
        baseline_hazard_: (2, times): each time of an event and the last of all, and such a row's cumulative
            hazard by then.
    """

    _scores: Callable[[Any], np.ndarray]
    _training_scores: Callable[[Table], np.ndarray]

    loss = "cox"

    def _loss(self) -> Cox:
        return Cox()

    def _read_targets(self, y: Any) -> Any:
        return time_and_event(y)

    def _targets(self, y: Any, weight: np.ndarray) -> np.ndarray:
        self._loss().check_targets(y)
        return np.asarray(y, np.float64)

    def _events(self, y: np.ndarray) -> np.ndarray:
        return y[:, 1]

    _strata = _events

    def _after_fit(self, table: Table) -> None:
        self.baseline_hazard_ = self._loss().baseline(self._training_scores(table), table.y.T, table.weight)

    @property
    def baseline_survival_(self) -> pd.Series:
        """By time, the chance that a row at the training mean has had no event."""
        times, hazard = self.baseline_hazard_
        return pd.Series(np.exp(-hazard), pd.Index(times, name="time"), name="survival")

    def predict(self, X: Any) -> np.ndarray:
        """(rows,): the log hazard ratio. A higher one means an earlier event."""
        return self._scores(X)

    def predict_survival(self, X: Any, times: Any) -> np.ndarray:
        """(rows, times): the chance of no event up to each time. It is NaN past the last time in training."""
        risk = self.predict(X)
        return survival_at(self.baseline_hazard_, risk, times)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Harrell's concordance index."""
        risk, y = self.predict(X), check_array(time_and_event(y), input_name="y")
        check_consistent_length(risk, y, sample_weight)
        return concordance(y, risk, np.ones(len(y)) if sample_weight is None else np.asarray(sample_weight))
