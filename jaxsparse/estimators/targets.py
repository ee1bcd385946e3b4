"""What an estimator does with its targets: classes or numbers."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets

from jaxsparse.core.losses import Logistic, Loss, NoisyLogistic, Squared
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
        check_loss(self.loss, "squared")
        return Squared()

    def _targets(self, y: Any, weight: np.ndarray) -> np.ndarray:
        self.target_shape_ = y.shape[1:]
        return np.asarray(y, np.float64)

    def _weighed(self, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
        return weight

    def predict(self, X: Any) -> np.ndarray:
        """(rows,) or (rows, outputs), as `y` was."""
        return np.asarray(self._loss().mean(self._scores(X))).reshape(-1, *self.target_shape_)
