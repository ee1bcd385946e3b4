"""Hidden units with fixed lateral inhibition (eq. 2 of the 2019 paper). Units are on the first axis."""

from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from jaxsparse.core import xla
from jaxsparse.core.scaling import namespace
from jaxsparse.models.architecture import Activation

# exp(-d²/2) is under float64's precision from d = 9 on.
_REACH = 8
# Up to this width the band fills much of the matrix, and one product is quicker than 16 shifted sums.
_NARROW = 64


def lateral_band(width: int) -> NDArray[np.float64]:
    """The strength with which a unit inhibits those 1, 2, … places away, in a layer of this width."""
    distance = np.arange(1, min(2 * width // 3, _REACH) + 1)
    return np.exp(-np.square(distance) / 2)


def lateral_weights(band: Any, places: Any, others: Any) -> Any:
    """The entries of V between the units at `places` and those at `others`, which broadcast."""
    xp = namespace(places, others)
    return xp.asarray(np.pad(band, 1))[xp.minimum(abs(places - others), len(band) + 1)]


def inhibition(activity: Any) -> Any:
    """V·activity, at a cost that is linear in the width."""
    xp, width = namespace(activity), len(activity)
    if width <= _NARROW:
        places = np.arange(width)
        lateral = lateral_weights(lateral_band(width), places, places[:, None])
        return xla.product(lateral.astype(activity.dtype), activity)
    padded = xp.pad(activity, [(_REACH, _REACH)] + [(0, 0)] * (activity.ndim - 1))
    return sum(
        float(strength) * (padded[_REACH - d :][:width] + padded[_REACH + d :][:width])
        for d, strength in enumerate(lateral_band(width), start=1)
    )


def centred(z: Any, activation: Activation) -> Any:
    """f(z) − f(0): what a unit inhibits its neighbours with."""
    xp = namespace(z)
    if activation == "relu":
        return np.maximum(z, 0) if xp is np else jax.nn.relu(z)
    return xp.tanh(z) if activation == "tanh" else xp.tanh(z / 2) / 2


def activate(z: Any, activation: Activation) -> Any:
    """f(z)."""
    return centred(z, activation) + 0.5 if activation == "sigmoid" else centred(z, activation)


def settle(z: Any, activation: Activation, inhibited: bool, lateral: Any = None) -> Any:
    """A layer's output, f(z − V·(f(z) − f(0))): one pass settles eq. 2.

    `z` is (width,) or (width, rows). `lateral` is V, where the units are only some of their layer's.
    """
    if inhibited:
        activity = centred(z, activation)
        z = z - (inhibition(activity) if lateral is None else xla.product(lateral, activity))
    return activate(z, activation)
