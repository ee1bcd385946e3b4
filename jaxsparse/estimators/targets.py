"""What an estimator does with its targets: classes or numbers."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets

from jaxsparse.core.losses import Logistic, Loss, Squared


class Classifier(ClassifierMixin):
    """For a model whose scores are log-odds: one column for two classes, else one a class."""

    class_weight: Any
    _scores: Callable[[Any], np.ndarray]

    def _loss(self) -> Loss:
        return Logistic(len(self.classes_))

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
        return np.asarray(self._loss().mean(np.stack([-scores, scores]) if scores.ndim == 1 else scores.T).T)


class Regressor(RegressorMixin):
    """For a model with one output or several. `target_shape_` is the shape of one row's target."""

    _scores: Callable[[Any], np.ndarray]

    def _loss(self) -> Loss:
        return Squared()

    def _targets(self, y: Any, weight: np.ndarray) -> np.ndarray:
        self.target_shape_ = y.shape[1:]
        return np.asarray(y, np.float64)

    def _weighed(self, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
        return weight

    def predict(self, X: Any) -> np.ndarray:
        """(rows,) or (rows, outputs), as `y` was."""
        return np.asarray(self._loss().mean(self._scores(X))).reshape(-1, *self.target_shape_)
