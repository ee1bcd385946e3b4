"""What is left after pruning: masks, counts by leaf, and smaller or sparse arrays."""

from collections.abc import Callable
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
from jaxsparse.optim.ties import TiedUnits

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

    `state` may be that of a chain or a wrapper around `dilute` or `develop`. Under `optax.partition`, a leaf
    that no pruner sees gets one True.
    """

    def merged(*parts: Any) -> Any:
        return next((part for part in parts if not _is_absent(part)), jnp.bool_(True))

    each = [jax.tree.map(_mask, _marks(found), found.gates, is_leaf=is_none) for found in _find(state)]
    return jax.tree.map(merged, *each, is_leaf=_is_absent)


def summary(state: optax.OptState) -> Summary:
    """Count the kept weights of each selected leaf."""
    statuses = [found.status for found in _find(state)]
    if jnp.ndim(statuses[0]):
        raise ValueError("the state holds several runs; take one with jax.tree.map(lambda x: x[i], state)")
    counts = {name: Kept(int(mask.sum()), mask.size) for name, mask in selected_masks(state).items()}
    codes = list(map(int, statuses))
    return Summary(counts, Status.RUNNING if Status.RUNNING in codes else Status(max(codes)))


def kept_units(state: optax.OptState, units: TiedUnits) -> list[np.ndarray]:
    """For each layer, the indices of the units that stay: to cut a norm's running statistics, for example."""
    return [np.flatnonzero(kept) for kept in units.kept(selected_masks(state))]


def shrink(params: optax.Params, state: optax.OptState, units: TiedUnits) -> Any:
    """The parameters without their pruned units: smaller dense arrays, which give the same outputs.

    Raises:
        ValueError: if the mask is not fixed yet.
    """
    if summary(state).status == Status.RUNNING:
        raise ValueError("the mask is not fixed yet; train for all of `steps` first")
    layers = list(zip(map(dict, units.layers), kept_units(state, units), strict=True))

    def cut(name: str, leaf: Any, mask: Array) -> Any:
        array = np.asarray(leaf)
        for axes, kept in layers:
            array = array.take(kept, axes[name]) if name in axes else array
        return jnp.asarray(array)

    return _map_selected(cut, params, state)


def to_bcoo(params: optax.Params, state: optax.OptState) -> Any:
    """The parameters with each selected leaf as a `BCOO` array that stores exactly its kept weights."""

    def convert(name: str, leaf: Any, mask: Any) -> Any:
        mask = np.asarray(mask)
        stored = jnp.asarray(np.asarray(leaf)[mask]), jnp.asarray(np.argwhere(mask), jnp.int32)
        return sparse.BCOO(stored, shape=mask.shape, indices_sorted=True, unique_indices=True)

    return _map_selected(convert, params, state)


def selected_masks(state: optax.OptState) -> dict[str, Array]:
    """The mask of each selected leaf, by path."""
    found: dict[str, Array] = {}
    for one in _find(state):
        tree = jax.tree.map(
            lambda mark, gates: None if mark is None else _mask(mark, gates),
            _marks(one),
            one.gates,
            is_leaf=is_none,
        )
        found |= {path_name(path): mask for path, mask in jax.tree.leaves_with_path(tree)}
    return found


def _map_selected(function: Callable[[str, Any, Array], Any], params: Any, state: optax.OptState) -> Any:
    by_path = selected_masks(state)

    def convert(path: tuple[Any, ...], leaf: Any) -> Any:
        mask = by_path.pop(path_name(path), None)
        if mask is None:
            return leaf
        if mask.shape != jnp.shape(leaf):
            raise ValueError(
                f"leaf {path_name(path)!r} has the shape {leaf.shape}, but its mask {mask.shape}"
            )
        return function(path_name(path), leaf, mask)

    converted = jax.tree.map_with_path(convert, params)
    if by_path:
        raise ValueError(f"the parameters lack the pruned leaves {list(by_path)}")
    return converted


def _find(state: optax.OptState) -> list[DiluteState | DevelopState]:
    nodes = jax.tree.leaves(state, is_leaf=lambda node: isinstance(node, _STATES))
    found = [node for node in nodes if isinstance(node, _STATES)]
    if not found:
        raise ValueError("the state must hold one of `dilute` or `develop`, but it holds 0")
    paths = [path for one in found for path, _ in jax.tree.leaves_with_path(one.gates)]
    if len(set(paths)) < len(paths):
        raise ValueError("two pruners in the state see the same leaves; share them out with optax.partition")
    return found


def _is_absent(node: Any) -> bool:
    return isinstance(node, optax.MaskedNode)


def _marks(state: DiluteState | DevelopState) -> Any:
    """A tree with an array of each selected leaf's shape, and None for the others."""
    return state.weights if isinstance(state, DiluteState) else state.squares


def _mask(mark: Array | None, gates: Array) -> Array:
    return gates if mark is None else jnp.broadcast_to(spread(gates > 0, mark.shape), mark.shape)
