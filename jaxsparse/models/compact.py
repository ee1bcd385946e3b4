"""Quick predictions on the host: only the inputs and units that have links are computed."""

from __future__ import annotations

import weakref
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from jaxsparse.core.pytree import pytree, static
from jaxsparse.core.scaling import Scaling
from jaxsparse.core.threads import cores
from jaxsparse.models.architecture import Architecture
from jaxsparse.models.inhibition import lateral_among
from jaxsparse.models.network import Network, propagate

_BLOCK = 1024
# XLA's tanh is several times quicker than NumPy's. From this many rows on, that pays for compiling it.
_ROWS_WORTH_COMPILING = 2**16
_known: weakref.WeakKeyDictionary[Network, _Compact] = weakref.WeakKeyDictionary()


@pytree
class _Compact:
    columns: Any
    scaling: Scaling
    weights: Any
    bias: Any
    laterals: list[Any]
    architecture: Architecture = static()

    @classmethod
    def of(cls, network: Network) -> _Compact:
        architecture, columns = network.architecture, np.flatnonzero(network.used_inputs)
        layers = [live for live in np.split(network.used_units, np.cumsum(architecture.hidden)) if live.any()]
        laterals = [lateral_among(live) if architecture.inhibition else None for live in layers]
        sources = np.concatenate([network.used_inputs, network.used_units])
        targets = np.concatenate([network.used_units, np.ones(architecture.outputs, bool)])
        weights, bias = network.masked()
        hidden = tuple(int(live.sum()) for live in layers)
        return cls(
            columns,
            Scaling(network.scaling.mean[columns], network.scaling.scale[columns]),
            weights[sources][:, targets],
            bias[targets, None],
            laterals,
            Architecture(
                len(columns),
                hidden,
                architecture.outputs,
                True,
                architecture.inhibition,
                architecture.activation,
            ),
        )

    def outputs(self, X: Any) -> Any:
        inputs = self.scaling.apply(X[:, self.columns]).T
        return propagate(self.architecture, self.weights, self.bias, inputs, self.laterals)[1].T


@jax.jit
def _compiled(compact: _Compact, X: Any) -> Any:
    return jax.lax.map(compact.outputs, X.reshape(-1, _BLOCK // 4, X.shape[1])).reshape(len(X), -1)


def predict(network: Network, X: NDArray[Any]) -> NDArray[np.float64]:
    """`network(X)` for NumPy weights and (rows, inputs), in float64 and bounded memory."""
    if (compact := _known.get(network)) is None:
        compact = _known[network] = _Compact.of(network)
    outputs, done = np.empty((len(X), network.architecture.outputs)), 0
    if len(X) >= _ROWS_WORTH_COMPILING and jax.default_backend() != "tpu":
        chunk = _ROWS_WORTH_COMPILING // 4
        done = len(X) - len(X) % chunk

        def fill(start: int) -> None:
            with jax.enable_x64(True):
                outputs[start : start + chunk] = _compiled(compact, X[start : start + chunk])

        # The first call compiles. XLA keeps each call on one core, so threads share out the rest.
        fill(0)
        with ThreadPoolExecutor(cores()) as pool:
            list(pool.map(fill, range(chunk, done, chunk)))
    for start in range(done, len(X), _BLOCK):
        outputs[start : start + _BLOCK] = compact.outputs(X[start : start + _BLOCK])
    return outputs[:, 0] if network.flat else outputs
