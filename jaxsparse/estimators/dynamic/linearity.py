"""Whether a linear model's errors show anything that a network could learn."""

import itertools

import numpy as np
from scipy.signal import lfilter
from scipy.stats import chi2

from jaxsparse.estimators.dynamic.autoregression import LEAST_SPREAD
from jaxsparse.estimators.dynamic.box_jenkins import BoxJenkins, Fit

_CHANCE, _MOST_FEATURES = 3e-3, 8


def looks_linear(problem: BoxJenkins, fit: Fit) -> bool:
    """A test of each output's innovations against products of its free run and of some regressors."""
    (channel, lag), first, errors = problem.terms, problem.lags.max_lag, problem.errors(fit)
    if np.concatenate(errors).std(0).max() < 10 * LEAST_SPREAD:
        return True
    # The regressors that the model reads come first, and then the most recent ones.
    is_first = np.r_[True, np.diff(channel) > 0]
    read = np.lexsort((lag, ~is_first, ~fit.mask[:-1].any(1)))
    read = np.union1d(read[:_MOST_FEATURES], np.flatnonzero(is_first)[:_MOST_FEATURES])
    for output, taps in enumerate(problem.filters):
        blocks = []
        for stretch, error in zip(problem.stretches, errors, strict=True):
            y, u = np.hsplit(stretch.signals, [error.shape[1]])
            x = np.c_[problem.lags.regressors(u, y + error)[:, read], (y + error)[first:, output]].T
            powers = [*x**2, *x**3, *(a * b for a, b in itertools.combinations(x, 2)), np.sign(x[-1] - x[0])]
            seen = stretch.observed[first:, output]
            block = np.c_[np.ones(len(seen)), *powers, error[first:, output]][seen]
            if len(block) > len(taps):
                # A term that drives the plant is smoothed by it, which about undoes the whitening.
                block = np.c_[block[:, :-1], lfilter(np.r_[1, -taps], 1, block, axis=0)]
                blocks.append((block * np.sqrt(stretch.weight[first:][seen, None]))[len(taps) :])
        if not blocks:
            return False
        columns, innovations = np.hsplit(np.vstack(blocks), [-1])
        weights, _, rank, _ = np.linalg.lstsq(columns, innovations, rcond=1e-8)
        explained = np.sum((columns @ weights) ** 2) / np.mean(innovations**2)
        # With few samples the test sees nothing, and so clears nothing.
        if 4 * rank > np.count_nonzero(innovations) or explained > chi2.isf(_CHANCE, rank):
            return False
    return True
