"""A sparse linear test problem with known true inputs."""

from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter


class Recovery(NamedTuple):
    """Gaussian rows with correlation ρ^|i−j|, and evenly spaced true weights of ±1.

    Labels are the sign of the score, with a share `flips` of them wrong in training. With `signal_to_noise`
    the target is the score plus noise.
    """

    rows: int
    inputs: int
    budget: int
    correlation: float
    flips: float = 0.0
    signal_to_noise: float | None = None

    def draw(self, seed: int, test_rows: int = 2000) -> tuple[np.ndarray, ...]:
        """Training rows and targets, test rows and targets, and the true inputs."""
        rng = np.random.default_rng(seed)
        fresh = np.sqrt(1 - self.correlation**2)
        noise = rng.normal(size=(self.rows + test_rows, self.inputs))
        noise[:, 0] /= fresh
        X = np.ascontiguousarray(lfilter([fresh], [1, -self.correlation], noise, axis=1))
        true = np.linspace(0, self.inputs - 1, self.budget).round().astype(int)
        score = X[:, true] @ rng.choice([-1.0, 1.0], self.budget)
        if self.signal_to_noise:
            y = score + rng.normal(size=len(X)) * score.std() / np.sqrt(self.signal_to_noise)
        else:
            flipped = (rng.random(len(X)) < self.flips) & (np.arange(len(X)) < self.rows)
            y = ((score > 0) ^ flipped).astype(int)
        return X[: self.rows], y[: self.rows], X[self.rows :], y[self.rows :], true
