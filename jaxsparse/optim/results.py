"""Masks from an optimiser's state."""

from typing import Any
import jax
import jax.numpy as jnp
from jaxsparse.optim.dilution import DiluteState
from jaxsparse.optim.leaves import is_none
from jaxsparse.optim.patterns import spread


def masks(state: Any) -> Any:
    """A tree of bool like the parameters: true where a weight is kept."""
    (found,) = [
        s
        for s in jax.tree.leaves(state, is_leaf=lambda s: isinstance(s, DiluteState))
        if isinstance(s, DiluteState)
    ]
    return jax.tree.map(
        lambda w, s: s if w is None else jnp.broadcast_to(spread(s > 0, w.shape), w.shape),
        found.weights,
        found.gates,
        is_leaf=is_none,
    )
