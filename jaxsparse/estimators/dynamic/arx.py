"""The linear ARX model: the yardstick for a fit, and the measure of how slow the system is."""

import numpy as np
from numpy.typing import NDArray

from jaxsparse.core.scaling import Scaling
from jaxsparse.estimators.dynamic.recordings import Recordings, Signal
from jaxsparse.models.architecture import Architecture
from jaxsparse.models.lags import Lags
from jaxsparse.models.narx import NARX
from jaxsparse.models.network import Network

_BLOCK = 16_384


def least_squares(data: Recordings, lags: Lags, sampled: bool = False) -> NARX:
    """The model that best predicts the counted samples one step ahead; or a sample of them."""
    data = data.steady(lags.max_lag)
    rows = data.sample(lags.max_lag) if sampled else data.rows(lags.max_lag)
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


def poles(lags: Lags, weights: Signal) -> NDArray[np.complex128]:
    """Of the linear model with these weights, (regressors, outputs)."""
    outputs = len(lags.outputs)
    fed = [
        (term, own) for term, own in zip(lags.terms[: lags.n_fed_back], weights, strict=False) if own.any()
    ]
    companion = np.eye(outputs * max((lag for (_, lag), _ in fed), default=0), k=-outputs)
    for (channel, lag), own in fed:
        companion[:outputs, (lag - 1) * outputs + channel] = own
    return np.linalg.eigvals(companion).astype(complex)


def time_constant(linear: NARX) -> float:
    """The samples that the slowest mode of a linear model of standardised signals takes to fall by e."""
    slowest = np.abs(poles(linear.lags, linear.network.weights)).max(initial=0)
    return float(-1 / np.log(np.clip(slowest, 1e-9, 1 - 1e-9)))
