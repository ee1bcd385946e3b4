"""Pytrees of arrays as JSON and tensors: stacks of runs, and users' own parameters."""

import collections
import dataclasses
import functools
from typing import Any

import jax
import numpy as np

from jaxsparse.core.scaling import Scaling
from jaxsparse.io.stored.values import Tensors, pack, unpack
from jaxsparse.models.architecture import Architecture
from jaxsparse.models.lags import Lags
from jaxsparse.models.linear import Linear
from jaxsparse.models.narx import NARX
from jaxsparse.models.network import Network
from jaxsparse.models.pruned import Pruned
from jaxsparse.run.loop import Run

# Files hold these names, and those of the classes' fields.
_CLASSES: dict[str, Any] = {
    "run": Run,
    "linear": Linear,
    "network": Network,
    "narx": NARX,
    "pruned": Pruned,
    "scaling": Scaling,
    "architecture": Architecture,
    "lags": Lags,
}
_NAMES = {kind: name for name, kind in _CLASSES.items()}


def store_tree(tree: Any, name: str, tensors: Tensors) -> Any:
    """A pytree as JSON. A class that is not ours keeps only its name, and its children by theirs."""

    def stored(pairs: Any) -> list[Any]:
        return [
            [pack(key, name, tensors), store_tree(child, f"{name}.{place}", tensors)]
            for place, (key, child) in enumerate(pairs)
        ]

    if type(tree) in _NAMES:
        fields = dataclasses.fields(tree)
        return {_NAMES[type(tree)]: stored((field.name, getattr(tree, field.name)) for field in fields)}
    if type(tree) in (dict, list, tuple):
        return {type(tree).__name__: stored(tree.items() if isinstance(tree, dict) else enumerate(tree))}
    if isinstance(tree, jax.Array | np.ndarray | np.generic):
        tensors[name] = np.asarray(tree)
        return {"tensor": name}
    if tree is None or jax.tree_util.all_leaves([tree]):
        return {"value": pack(tree, name, tensors)}
    children, _ = jax.tree.flatten_with_path(tree, is_leaf=lambda node: node is not tree)
    pairs = stored((jax.tree_util.keystr(path, simple=True), child) for path, child in children)
    return {"record": [type(tree).__name__, pairs]}


def restore_tree(stored: Any, tensors: Tensors) -> Any:
    """A class that is not ours comes back as a named tuple, with its leaves in the same order."""
    ((kind, content),) = stored.items()
    if kind in ("tensor", "value"):
        return tensors[content] if kind == "tensor" else unpack(content, tensors)
    pairs = content[1] if kind == "record" else content
    children = {unpack(key, tensors): restore_tree(child, tensors) for key, child in pairs}
    if kind == "record":
        return _named_tuple(content[0], tuple(children))(*children.values())
    if kind in ("list", "tuple"):
        return (list if kind == "list" else tuple)(children.values())
    return children if kind == "dict" else _CLASSES[kind](**children)


@functools.lru_cache
def _named_tuple(name: str, fields: tuple[str, ...]) -> Any:
    """One class for each shape, so that the runs of several settings can be stacked."""
    return collections.namedtuple(name, fields, rename=True)
