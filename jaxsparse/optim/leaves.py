"""The leaves of a user's parameters: which are pruned, and what the wrapped optimiser sees of them."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array

Where = Callable[[tuple[Any, ...], Array], bool] | Any
_LINE_SEARCH = (
    "an optimiser with a line search cannot be wrapped, since it would test steps that pruning then "
    "changes; use a first-order one, or optax.lbfgs(learning_rate, linesearch=None)"
)
_OWN_COPY = "cannot be wrapped, since it keeps its own copy of the parameters, which would not be pruned"
_REFUSED = {
    optax.ScaleByZoomLinesearchState: _LINE_SEARCH,
    optax.ScaleByBacktrackingLinesearchState: _LINE_SEARCH,
    optax.LookaheadState: f"optax.lookahead {_OWN_COPY}",
    optax.contrib.ScheduleFreeState: f"a schedule_free optimiser {_OWN_COPY}",
}


def is_none(node: Any) -> bool:
    return node is None


def is_placeholder(params: Any) -> bool:
    """Whether this is the private marker with which `optax.tree_map_params` finds parameters in a state."""
    return type(params).__name__ == "_ParamsPlaceholder"


def path_name(path: tuple[Any, ...]) -> str:
    """A leaf's path as text, such as `layers/0/kernel`."""
    # Flax NNX wraps each array in a variable at `init` but not at `update`.
    if path and path[-1] == jax.tree_util.GetAttrKey("value"):
        path = path[:-1]
    return jax.tree_util.keystr(path, simple=True, separator="/")


def _widened(leaf: Any, dtype: Any = None) -> Array:
    # Gates and second moments underflow in 16 bits.
    return jnp.asarray(leaf, dtype or jnp.promote_types(jnp.result_type(leaf), jnp.float32))


def _holds(leaf: Any, kind: Any) -> bool:
    is_number = hasattr(leaf, "dtype") or isinstance(leaf, int | float | complex)
    return is_number and jnp.issubdtype(jax.typeof(leaf).dtype, kind)


class Leaves:
    """Flat parameters. Lists passed to and from the methods have an item for each selected leaf."""

    def __init__(self, params: Any, like: Any) -> None:
        self.structure: Any
        paths, self.structure = jax.tree.flatten_with_path(like, is_leaf=is_none)
        self.paths = [path for path, _ in paths]
        # What was None at `init` stays out, so that `update` may be given a whole Equinox model.
        given = zip(self.structure.flatten_up_to(params), paths, strict=True)
        self.given: list[Any] = [None if marker is None else leaf for leaf, (_, marker) in given]
        self.trained = [_widened(leaf) if _holds(leaf, jnp.inexact) else None for leaf in self.given]
        self.selected: list[int] = []

    @classmethod
    def choose(cls, params: Any, where: Where) -> "Leaves":
        """The leaves at `init`, selected by `where`."""
        self = cls(params, params)
        real = [i for i, leaf in enumerate(self.given) if _holds(leaf, jnp.floating) and jnp.size(leaf)]
        if where is None:
            self.selected = [i for i in real if jnp.ndim(self.given[i]) >= 2]
        # A tree of flags that mirrors an Equinox model is callable too.
        elif callable(where) and not any(isinstance(flag, bool) for flag in jax.tree.leaves(where)):
            self.selected = [i for i in real if where(self.paths[i], self.given[i])]
        else:
            try:
                full = jax.tree.map(_fill, where, params, is_leaf=is_none)
            except ValueError as error:
                raise ValueError(f"`where` does not have the structure of the parameters: {error}") from None
            flags = self.structure.flatten_up_to(full)
            self.selected = [i for i in real if flags[i]]
        if not self.selected:
            cause = (
                "none is a float array with two or more axes"
                if where is None
                else "`where` picks no float array"
            )
            raise ValueError(f"no parameters are selected for pruning: {cause}")
        return self

    @classmethod
    def recall(cls, params: Any, gates: Any, marks: Any) -> "Leaves":
        """The leaves at `update`: those are selected for which the tree `marks` holds an array."""
        if params is None:
            raise ValueError("pruning needs the parameters: call `update(grads, state, params)`")
        self = cls(params, gates)
        self.selected = [i for i, mark in enumerate(self.structure.flatten_up_to(marks)) if mark is not None]
        return self

    @property
    def weights(self) -> list[Array]:
        """The selected parameters, in at least 32 bits."""
        return self.pick(self.trained_tree())

    @property
    def names(self) -> list[str]:
        return [path_name(self.paths[i]) for i in self.selected]

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Those of the selected leaves, by name."""
        return {name: leaf.shape for name, leaf in zip(self.names, self.weights, strict=True)}

    def pick(self, tree: Any) -> list[Array]:
        """The selected leaves of a tree like the parameters."""
        flat = self.structure.flatten_up_to(tree)
        return [flat[i] for i in self.selected]

    def place(self, values: Sequence[Any], tree: Any = None) -> Any:
        """`tree`, or a tree of None, with `values` as its selected leaves."""
        flat = [None] * len(self.given) if tree is None else self.structure.flatten_up_to(tree)
        for i, value in zip(self.selected, values, strict=True):
            flat[i] = value
        return self.structure.unflatten(flat)

    def all_kept(self) -> Any:
        """A mask that is true everywhere."""
        return self.structure.unflatten(
            jnp.ones_like(leaf, bool) if _holds(leaf, jnp.generic) else None for leaf in self.given
        )

    def trained_tree(self) -> Any:
        """The parameters for the wrapped optimiser: None stands for those that cannot be trained."""
        return self.structure.unflatten(self.trained)

    def gradient_tree(self, grads: Any) -> Any:
        """The gradients, shaped and typed like `trained_tree`."""
        return self.structure.unflatten(
            None if leaf is None else jnp.zeros_like(leaf) if grad is None else _widened(grad, leaf.dtype)
            for leaf, grad in zip(self.trained, self.structure.flatten_up_to(grads), strict=True)
        )

    def update_tree(self, updates: Any) -> Any:
        """Updates like `trained_tree`, in the types of the user's parameters."""

        def typed(leaf: Any, update: Array | None) -> Array | None:
            if update is not None:
                return update.astype(jnp.result_type(leaf))
            return jnp.zeros_like(leaf) if _holds(leaf, jnp.generic) else None

        return self.structure.unflatten(map(typed, self.given, self.structure.flatten_up_to(updates)))


def _fill(flag: Any, subtree: Any) -> Any:
    if getattr(flag, "ndim", 0):
        raise ValueError("it must hold one flag for each leaf, not arrays")
    return jax.tree.map(lambda _: bool(flag), subtree)


def start_inner(optimizer: optax.GradientTransformation, params: Any) -> optax.OptState:
    """The wrapped optimiser's first state."""
    state = optimizer.init(params)
    for node in jax.tree.leaves(state, is_leaf=lambda node: type(node) in _REFUSED):
        if type(node) in _REFUSED:
            raise ValueError(_REFUSED[type(node)])
    return state
