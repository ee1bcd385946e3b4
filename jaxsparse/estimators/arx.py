"""The linear ARX model: the start of every fit, and the yardstick for its result."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxsparse.core.scaling import Scaling
from jaxsparse.estimators.recordings import Recordings, Signal, as_signal
from jaxsparse.models.architecture import Architecture
from jaxsparse.models.lags import Lags
from jaxsparse.models.narx import NARX
from jaxsparse.models.network import Network

_BLOCK = 16_384


def least_squares(data: Recordings, lags: Lags, rows: NDArray[np.int_]) -> tuple[NARX, float]:
    """The model that best predicts these rows one step ahead, and its root-mean-square error."""
    width, outputs = len(lags.terms), data.y.shape[1]
    # QR in blocks: memory stays bounded, and nearly collinear lags keep digits that XᵀX would lose.
    factor = np.empty((0, width + 1 + outputs))
    for block in np.split(rows, range(_BLOCK, len(rows), _BLOCK)):
        columns = np.column_stack([data.regressors(lags, block), np.ones(len(block)), data.y[block]])
        factor = np.asarray(np.linalg.qr(np.vstack([factor, columns]), mode="r"))
    design, targets = np.hsplit(factor, [width + 1])
    solution = np.linalg.lstsq(design, targets, rcond=1e-10)[0]
    error = np.linalg.norm(design @ solution - targets) / np.sqrt(len(rows) * outputs)
    return _linear(lags, solution, Scaling(np.zeros(width), np.ones(width)), data.flat), float(error)


def _linear(lags: Lags, solution: Signal, scaling: Scaling, flat: bool) -> NARX:
    """`solution` is (regressors + 1, outputs), with the intercepts last."""
    architecture = Architecture(len(lags.terms), (), len(lags.outputs))
    return NARX(Network(solution[:-1], solution[-1], architecture.allowed, scaling, architecture, flat), lags)


def fit_arx(u: Any, y: Any, lags: Lags) -> NARX:
    """The least-squares linear model on all of `lags`, for signals as `SparseNARX.fit` takes them."""
    data = Recordings.read(u, y)
    scalings = data.scalings()
    return least_squares(data.scaled(*scalings), lags, data.rows(lags.max_lag))[0].rescaled(*scalings)


def to_record(linear: NARX) -> list[list[float]]:
    """Plain numbers for a model file: each regressor's weights, mean and scale, and then the intercepts."""
    network = linear.network
    terms = np.column_stack([network.weights, network.scaling.mean, network.scaling.scale])
    return [*terms.tolist(), [*network.bias.tolist(), 0.0, 1.0]]


def from_record(record: Any, lags: Lags) -> NARX:
    table = as_signal(record, "the saved linear model")
    if table.shape != (len(lags.terms) + 1, len(lags.outputs) + 2):
        raise ValueError("the model file is damaged: its linear model does not fit its lags")
    return _linear(lags, table[:, :-2], Scaling(table[:-1, -2], table[:-1, -1]), flat=False)


def time_constant(linear: NARX) -> float:
    """The samples that the slowest mode of a linear model of standardised signals takes to fall by e."""
    outputs, fed = len(linear.lags.outputs), linear.lags.terms[: linear.lags.n_fed_back]
    companion: Signal = np.eye(outputs * max((lag for _, lag in fed), default=1), k=-outputs)
    for (channel, lag), weights in zip(fed, linear.network.weights, strict=False):
        companion[:outputs, (lag - 1) * outputs + channel] = weights
    slowest = np.abs(np.linalg.eigvals(companion)).max()
    return float(-1 / np.log(np.clip(slowest, 1e-9, 1 - 1e-9)))
