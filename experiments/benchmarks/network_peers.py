"""Dense networks from scikit-learn, and the same pruned by magnitude. They take standardised data."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize import minimize
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor

Predictor = Callable[[np.ndarray], np.ndarray]
ALPHAS = (1e-4, 1e-2, 1e-1)


def _fitted(model: Any, X: np.ndarray, y: np.ndarray) -> Any:
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return model.fit(X, y)


def lbfgs(X: np.ndarray, y: np.ndarray, alpha: float, seed: int) -> Any:
    options = {"activation": "tanh", "solver": "lbfgs", "max_iter": 2000, "tol": 1e-5}
    return _fitted(MLPRegressor(hidden_layer_sizes=(50,), alpha=alpha, random_state=seed, **options), X, y)


def adam(X: np.ndarray, y: np.ndarray, seed: int) -> Any:
    options = {"learning_rate_init": 3e-3, "max_iter": 5000, "tol": 1e-6, "n_iter_no_change": 40}
    return _fitted(MLPRegressor(hidden_layer_sizes=(50,), random_state=seed, **options), X, y)


def best_alpha(X: np.ndarray, y: np.ndarray) -> float:
    """The L-BFGS network's best penalty on the last quarter of these shuffled rows."""
    cut = 3 * len(X) // 4
    return max(ALPHAS, key=lambda alpha: float(lbfgs(X[:cut], y[:cut], alpha, 0).score(X[cut:], y[cut:])))


def pruned(dense: Any, X: np.ndarray, y: np.ndarray, links: int) -> Predictor:
    """Keep the largest weights of a tanh network, and refit them and the biases by L-BFGS."""
    table = np.vstack([dense.coefs_[0], dense.coefs_[1].T])
    kept = np.abs(table) >= np.sort(np.abs(table), axis=None)[-links]
    # Units with no way out cannot matter, so they are not computed.
    live = kept[-1]
    table, kept = table[:, live], kept[:, live]
    count = kept.sum()

    def forward(theta: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        weights = np.zeros(kept.shape)
        weights[kept] = theta[:count]
        hidden = np.tanh(rows @ weights[:-1] + theta[count:-1])
        return hidden @ weights[-1] + theta[-1], hidden, weights[-1]

    def objective(theta: np.ndarray) -> tuple[float, np.ndarray]:
        output, hidden, outgoing = forward(theta, X)
        error, free = output - y, theta[:count]
        drive = error[:, None] * outgoing * (1 - hidden**2)
        slope = np.vstack([X.T @ drive, error @ hidden])[kept] + dense.alpha * free
        loss = (error @ error + dense.alpha * free @ free) / 2
        return loss / len(X), np.concatenate([slope, drive.sum(0), [error.sum()]]) / len(X)

    start = np.concatenate([table[kept], dense.intercepts_[0][live], dense.intercepts_[1]])
    theta = minimize(objective, start, jac=True, method="L-BFGS-B", options={"maxiter": 1000}).x
    return lambda rows: forward(theta, rows)[0]
