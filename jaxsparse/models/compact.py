"""The part of a network that has an effect: what exports hold, and what predictions on the host compute."""

from __future__ import annotations

import dataclasses
import itertools
import weakref
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from jaxsparse.core.programs import Program
from jaxsparse.core.pytree import pytree
from jaxsparse.core.threads import side_by_side
from jaxsparse.models.inhibition import lateral_band, lateral_weights
from jaxsparse.models.network import Network, propagate

_BLOCK = 1024
# XLA's tanh is several times quicker than NumPy's. From this many rows on, that pays for compiling it.
_ROWS_WORTH_COMPILING = 2**16
_known: weakref.WeakKeyDictionary[Network, Compact] = weakref.WeakKeyDictionary()


@pytree
class Compact:
    """A NumPy network without the inputs and units that have no effect.

    Attributes:
        network: the live part. Its weights and biases are as they take effect, whatever its mask.
        inputs: where its inputs stand in the whole network.
        places: for each hidden layer of the whole network, where the live units stand.
        laterals: V among the live units of each layer that has some; None without inhibition.
    """

    network: Network
    inputs: Any
    places: list[Any]
    laterals: list[Any]

    @classmethod
    def of(cls, network: Network) -> Compact:
        whole, (weights, bias) = network.architecture, network.masked()
        linked, first = weights != 0, whole.inputs
        live, edges = np.arange(whole.shape[1]) >= whole.units, np.cumsum((0, *whole.hidden))
        for start, stop in reversed(list(itertools.pairwise(edges))):
            heard = linked[first + start : first + stop, live].any(1)
            # A unit with no link out still counts if it is driven and inhibits one that is heard.
            reach = len(lateral_band(stop - start)) * whole.inhibition
            near = np.convolve(heard, np.ones(2 * reach + 1))[reach:][: stop - start] > 0
            live[start:stop] = heard | (near & (linked[:, start:stop].any(0) | (bias[start:stop] != 0)))
        inputs = np.flatnonzero(linked[:first, live].any(1))
        places = [np.flatnonzero(live[start:stop]) for start, stop in itertools.pairwise(edges)]
        laterals = [
            lateral_weights(lateral_band(width), own, own[:, None]) if whole.inhibition else None
            for width, own in zip(whole.hidden, places, strict=True)
            if len(own)
        ]
        part = dataclasses.replace(network, weights=weights, bias=bias).take(inputs, places)
        return cls(part, inputs, places, laterals)

    def outputs(self, X: Any) -> Any:
        """(rows, outputs), from raw rows of all the whole network's inputs."""
        part = self.network
        inputs = part.scaling.apply(X[:, self.inputs]).T
        return propagate(part.architecture, part.weights, part.bias[:, None], inputs, self.laterals)[1].T


@Program
def _compiled(compact: Compact, X: Any) -> Any:
    return jax.lax.map(compact.outputs, X.reshape(-1, _BLOCK // 4, X.shape[1])).reshape(len(X), -1)


def predict(network: Network, X: NDArray[Any]) -> NDArray[np.float64]:
    """`network(X)` for NumPy weights and (rows, inputs), in float64 and bounded memory."""
    if (compact := _known.get(network)) is None:
        compact = _known[network] = Compact.of(network)
    outputs, done = np.empty((len(X), network.architecture.outputs)), 0
    if len(X) >= _ROWS_WORTH_COMPILING and jax.default_backend() != "tpu":
        chunk = _ROWS_WORTH_COMPILING // 4
        done = len(X) - len(X) % chunk

        def fill(start: int) -> None:
            outputs[start : start + chunk] = _compiled(compact, X[start : start + chunk])

        with jax.enable_x64(True):
            list(side_by_side(fill, range(0, done, chunk)))
    for start in range(done, len(X), _BLOCK):
        outputs[start : start + _BLOCK] = compact.outputs(X[start : start + _BLOCK])
    return outputs[:, 0] if network.flat else outputs
