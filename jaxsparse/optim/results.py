"""What is left after pruning: masks, counts by leaf, and sparse arrays."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jax.experimental import sparse

from jaxsparse.core.status import Status
from jaxsparse.optim.development import DevelopState
from jaxsparse.optim.dilution import DiluteState
from jaxsparse.optim.leaves import is_none, path_name
from jaxsparse.optim.patterns import spread

_STATES = (DiluteState, DevelopState)


class Kept(NamedTuple):
    """How many of a leaf's weights are kept."""

    kept: int
    size: int


class Summary(NamedTuple):
    """Kept weights of each selected leaf, by path. It prints as a table."""

    leaves: dict[str, Kept]
    status: Status

    @property
    def kept(self) -> int:
        """The kept weights of all selected leaves."""
        return sum(leaf.kept for leaf in self.leaves.values())

    @property
    def size(self) -> int:
        """All the weights of the selected leaves."""
        return sum(leaf.size for leaf in self.leaves.values())

    def __str__(self) -> str:
        rows = [*self.leaves.items(), ("total", Kept(self.kept, self.size))]
        width, digits = max(len(name) for name, _ in rows), len(f"{self.size:,}")
        lines = [f"{name:<{width}}  {k:>{digits},} of {n:>{digits},}  {k / n:7.2%}" for name, (k, n) in rows]
        if self.status == Status.RUNNING:
            lines.append("the mask is not fixed yet")
        elif self.status != Status.CONVERGED:
            lines.append(self.status.message)
        return "\n".join(lines)


def masks(state: optax.OptState) -> Any:
    """A tree of bool like the parameters: true where a weight is kept, and all over leaves not selected.

    `state` may be that of a chain or a wrapper around `dilute` or `develop`.
    """
    found = _find(state)
    return jax.tree.map(_mask, _marks(found), found.gates, is_leaf=is_none)


def summary(state: optax.OptState) -> Summary:
    """Count the kept weights of each selected leaf."""
    found = _find(state)
    if jnp.ndim(found.status):
        raise ValueError("the state holds several runs; take one with jax.tree.map(lambda x: x[i], state)")
    counts = {
        path_name(path): Kept(int(mask.sum()), mask.size)
        for path, mask in jax.tree.leaves_with_path(_selected_masks(found))
    }
    return Summary(counts, Status(int(found.status)))


def to_bcoo(params: optax.Params, state: optax.OptState) -> Any:
    """The parameters with each selected leaf as a `BCOO` array that stores exactly its kept weights."""
    by_path = {
        path_name(path): mask for path, mask in jax.tree.leaves_with_path(_selected_masks(_find(state)))
    }

    def convert(path: tuple[Any, ...], leaf: Any) -> Any:
        mask = by_path.pop(path_name(path), None)
        if mask is None:
            return leaf
        if mask.shape != jnp.shape(leaf):
            raise ValueError(
                f"leaf {path_name(path)!r} has the shape {leaf.shape}, but its mask {mask.shape}"
            )
        stored = jnp.asarray(np.asarray(leaf)[np.asarray(mask)]), jnp.asarray(np.argwhere(mask), jnp.int32)
        return sparse.BCOO(stored, shape=mask.shape, indices_sorted=True, unique_indices=True)

    converted = jax.tree.map_with_path(convert, params)
    if by_path:
        raise ValueError(f"the parameters lack the pruned leaves {list(by_path)}")
    return converted


def _find(state: optax.OptState) -> DiluteState | DevelopState:
    nodes = jax.tree.leaves(state, is_leaf=lambda node: isinstance(node, _STATES))
    found = [node for node in nodes if isinstance(node, _STATES)]
    if len(found) != 1:
        raise ValueError(f"the state must hold one state of `dilute` or `develop`, but it holds {len(found)}")
    return found[0]


def _marks(state: DiluteState | DevelopState) -> Any:
    """A tree with an array of each selected leaf's shape, and None for the others."""
    return state.weights if isinstance(state, DiluteState) else state.squares


def _mask(mark: Array | None, gates: Array) -> Array:
    return gates if mark is None else jnp.broadcast_to(spread(gates > 0, mark.shape), mark.shape)


def _selected_masks(state: DiluteState | DevelopState) -> Any:
    return jax.tree.map(
        lambda mark, gates: None if mark is None else _mask(mark, gates),
        _marks(state),
        state.gates,
        is_leaf=is_none,
    )
