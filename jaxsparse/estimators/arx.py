"""The linear ARX model: the yardstick for a fit, and the measure of how slow the system is."""

import numpy as np

from jaxsparse.core.scaling import Scaling
from jaxsparse.estimators.recordings import Recordings, Signal
from jaxsparse.models.architecture import Architecture
from jaxsparse.models.lags import Lags
from jaxsparse.models.narx import NARX
from jaxsparse.models.network import Network

_BLOCK = 16_384


def least_squares(data: Recordings, lags: Lags) -> NARX:
    """The model that best predicts the counted samples one step ahead."""
    rows = data.rows(lags.max_lag)
    width, outputs = len(lags.terms), data.y.shape[1]
    # QR in blocks: memory stays bounded, and nearly collinear lags keep digits that XᵀX would lose.
    factor = np.empty((0, width + 1 + outputs))
    for block in np.split(rows, range(_BLOCK, len(rows), _BLOCK)):
        columns = np.column_stack([data.regressors(lags, block), np.ones(len(block)), data.y[block]])
        factor = np.asarray(np.linalg.qr(np.vstack([factor, columns]), mode="r"))
    design, targets = np.hsplit(factor, [width + 1])
    solution = np.linalg.lstsq(design, targets, rcond=1e-10)[0]
    return linear_narx(lags, solution, Scaling(np.zeros(width), np.ones(width)), data.flat)


def linear_narx(lags: Lags, solution: Signal, scaling: Scaling, flat: bool) -> NARX:
    """`solution` is (regressors + 1, outputs), with the intercepts last."""
    architecture = Architecture(len(lags.terms), (), len(lags.outputs))
    return NARX(Network(solution[:-1], solution[-1], architecture.allowed, scaling, architecture, flat), lags)


def time_constant(linear: NARX) -> float:
    """The samples that the slowest mode of a linear model of standardised signals takes to fall by e."""
    outputs, fed = len(linear.lags.outputs), linear.lags.terms[: linear.lags.n_fed_back]
    companion: Signal = np.eye(outputs * max((lag for _, lag in fed), default=1), k=-outputs)
    for (channel, lag), weights in zip(fed, linear.network.weights, strict=False):
        companion[:outputs, (lag - 1) * outputs + channel] = weights
    slowest = np.abs(np.linalg.eigvals(companion)).max()
    return float(-1 / np.log(np.clip(slowest, 1e-9, 1 - 1e-9)))
