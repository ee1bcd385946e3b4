"""Whether a controller made the inputs follow from the outputs.

Then u(t) holds the noise of y(t), and a model that may read it learns the controller and not the plant.
"""

import numpy as np
from scipy.stats import chi2

from jaxsparse.estimators.dynamic.recordings import Recordings, Signal
from jaxsparse.models.lags import Lags

# A model that lowers the squared free-run error by more than this factor has not done so by feedback's bias.
MOST_BIAS = 2.0
_OUTPUT_LAGS, _INPUT_LAGS, _LAW_LAGS = 4, 30, 3
_CHANCE, _LEAST_SHARE = 1e-4, 0.02
# In standard deviations of the input.
_EXACT = 1e-5
_REWEIGHTINGS = 15


def under_feedback(data: Recordings) -> list[bool]:
    """For each input of standardised recordings."""
    outputs, inputs = data.y.shape[1], data.u.shape[1]
    reach = min(_INPUT_LAGS, len(data.rows(0)) // (20 * (inputs + 1)))
    if reach < _OUTPUT_LAGS or len(rows := data.sample(reach)) < 10 * reach * inputs:
        return [False] * inputs
    lags = Lags.of(_OUTPUT_LAGS, reach, outputs, inputs)
    past, is_output = data.regressors(lags, rows), np.arange(len(lags.terms)) < lags.n_fed_back
    recent = np.transpose(lags.terms)[1] <= _LAW_LAGS
    return [
        _follows_the_past(u, past[:, ~is_output], past[:, is_output])
        or _follows_a_law(u, past[:, recent & ~is_output], np.c_[past[:, recent & is_output], data.y[rows]])
        for u in data.u[rows].T
    ]


def _left(u: Signal, columns: Signal, weight: Signal | float = 1.0) -> Signal:
    columns = np.c_[columns, np.ones(len(u))]
    return np.asarray(u - columns @ np.linalg.lstsq((columns.T * weight).T, u * weight)[0])


def _follows_the_past(u: Signal, inputs: Signal, outputs: Signal) -> bool:
    """Granger's test: past outputs foretell the input better than past inputs alone do."""
    left = _left(np.c_[u, outputs], inputs)
    surprise, news = left[:, 0], left[:, 1:]
    # White's form, since an input of steps has rare and large surprises.
    terms = news * surprise[:, None]
    statistic = terms.sum(0) @ np.linalg.lstsq(terms, np.ones(len(u)))[0]
    share = 1 - (np.mean(_left(surprise, news) ** 2) + _EXACT**2) / (np.mean(surprise**2) + _EXACT**2)
    return bool(statistic > chi2.isf(_CHANCE, outputs.shape[1]) and share > _LEAST_SHARE)


def _follows_a_law(u: Signal, inputs: Signal, outputs: Signal) -> bool:
    """Between steps of its set point, a controller's output is an exact function of what it has measured.

    So the outputs shrink the typical error far more than the mean square. Feed-through shrinks both alike.
    """

    def sharpness(columns: Signal) -> float:
        left = _left(u, columns)
        spread = left.std()
        for _ in range(_REWEIGHTINGS):
            left = _left(u, columns, 1 / (np.abs(left) + np.median(np.abs(left)) + _EXACT))
        return float((spread + _EXACT) / (np.median(np.abs(left)) + _EXACT))

    return sharpness(np.c_[inputs, outputs]) > 2 * sharpness(inputs)
