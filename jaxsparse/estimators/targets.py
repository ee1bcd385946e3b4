"""What an estimator does with its targets: classes or numbers."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import expit, softmax
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets


class Classifier(ClassifierMixin):
    """For a model whose scores are log-odds: one column for two classes, else one a class."""

    class_weight: Any
    _scores: Callable[[Any], np.ndarray]

    def _targets(self, y: Any, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        if self.class_weight is not None:
            with np.errstate(divide="ignore"):
                by_class = compute_class_weight(
                    self.class_weight, classes=self.classes_, y=y, sample_weight=weight
                )
            weight = weight * np.where(weight > 0, by_class[labels], 0)
        present = self.classes_[np.unique(labels[weight > 0])].tolist()
        if len(present) < 2:
            raise ValueError(f"y holds one class only ({str(present)[1:-1]}); at least two are needed")
        return labels, weight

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
        return np.asarray(expit(np.stack([-scores, scores], 1)) if scores.ndim == 1 else softmax(scores, 1))


class Regressor(RegressorMixin):
    """For a model with one output or several. `target_shape_` is the shape of one row's target."""

    _scores: Callable[[Any], np.ndarray]

    def _targets(self, y: Any, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        self.target_shape_ = y.shape[1:]
        return np.asarray(y, np.float64), weight

    def predict(self, X: Any) -> np.ndarray:
        """(rows,) or (rows, outputs), as `y` was."""
        return self._scores(X).reshape(-1, *self.target_shape_)
