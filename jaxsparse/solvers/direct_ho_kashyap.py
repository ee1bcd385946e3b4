"""Ho and Kashyap's own batch algorithm, which the perceptron paper cites."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxsparse.core.linalg import pseudoinverse
from jaxsparse.core.pytree import pytree, static
from jaxsparse.core.status import Status
from jaxsparse.solvers.papers.ho_kashyap import ErrorRecord
from jaxsparse.solvers.papers.perceptron import Perceptron, PerceptronState, Samples


@pytree
class DirectHoKashyap(Perceptron):
    """Repeat w = Z⁺b, e = Zw − b, b += (e + |e|)/2.

    It ends `CONVERGED` once every row is on its side, and `NOT_SEPARABLE` once no error is positive.

    Args:
        epochs: the most iterations.
        tolerance: the share of the largest error below which a positive error counts as 0.
    """

    epochs: int = static(default=2000)
    tolerance: Any = 1e-4

    @property
    def max_iterations(self) -> int:
        return self.epochs

    def init(self, data: Sequence[Any], key: Array) -> tuple[tuple[Samples, Array], PerceptronState]:
        samples, state = super().init(data, key)
        root = jnp.sqrt(samples.weight)
        weighted = root[:, None] * samples.Z
        # With columns of one length, the pseudoinverse does not mistake a small unit for a lost rank.
        lengths = jnp.linalg.norm(weighted, axis=0)
        lengths = jnp.where(lengths > 0, lengths, 1)
        inverse = pseudoinverse(weighted / lengths)
        return (samples, inverse / lengths[:, None] * root), state

    def step(
        self, problem: tuple[Samples, Array], state: PerceptronState, key: Array
    ) -> tuple[PerceptronState, ErrorRecord]:
        (Z, weight), inverse = problem
        w = inverse @ state.b
        scores = Z @ w
        error = jnp.where(weight > 0, scores - state.b, 0)
        separated = ((scores > 0) | (weight == 0)).all()
        stuck = error.max() <= self.tolerance * jnp.abs(error).max()
        status = jnp.where(
            separated, Status.CONVERGED, jnp.where(stuck, Status.NOT_SEPARABLE, Status.RUNNING)
        )
        b = state.b + jnp.maximum(error, 0)
        state = replace(state, w=w, b=b, epoch=state.epoch + 1, status=status.astype(jnp.int32))
        return state, ErrorRecord(weight @ error**2)
