"""Frozen dataclasses that are pytrees."""

import dataclasses
from typing import Any, TypeVar, dataclass_transform

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsparse.core.arrays import is_numpy

T = TypeVar("T")


def static(**options: Any) -> Any:
    """A field that fixes shapes or code: a new value compiles anew."""
    return dataclasses.field(metadata={"static": True}, **options)


class _Discrete:
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __set__(self, instance: Any, value: Any) -> None:
        vars(instance)[self.name] = jax.tree.map(lambda leaf: _cast(leaf, np.float32), value)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is None:
            raise AttributeError(self.name)  # tells `dataclass` that there is no default
        return jax.tree.map(lambda leaf: _cast(leaf, self.dtype), vars(instance)[self.name])


def _cast(leaf: Any, dtype: Any) -> Any:
    if not hasattr(leaf, "astype"):
        return leaf
    # Weight decay may have worn a count down a little.
    return (leaf.round() if dtype is np.int32 else leaf).astype(dtype)


def discrete(dtype: Any) -> Any:
    """A field that reads as bool or int32, and is held as float32: `jax.grad` refuses any other leaf."""
    return _Discrete(dtype)


@dataclass_transform(frozen_default=True, field_specifiers=(static, discrete, dataclasses.field))
def pytree(cls: type[T]) -> type[T]:
    """Make `cls` a frozen dataclass whose fields are pytree children, except the `static` ones.

    JAX rebuilds an instance without calling `__init__`. So `__post_init__` sees only what a caller wrote, and
    may check it or derive `static(init=False)` fields from it.
    """
    cls = dataclasses.dataclass(frozen=True, eq=False)(cls)
    fields = dataclasses.fields(cls)  # type: ignore[arg-type]
    fixed = [field.name for field in fields if field.metadata.get("static")]
    traced = [field.name for field in fields if field.name not in fixed]

    def flatten(self: T) -> tuple[list[Any], tuple[Any, ...]]:
        return [vars(self)[name] for name in traced], tuple(getattr(self, name) for name in fixed)

    def flatten_with_keys(self: T) -> tuple[list[Any], tuple[Any, ...]]:
        children, constants = flatten(self)
        return list(zip(map(jax.tree_util.GetAttrKey, traced), children, strict=True)), constants

    def unflatten(constants: tuple[Any, ...], children: Any) -> T:
        self = object.__new__(cls)
        self.__dict__.update(zip(fixed + traced, (*constants, *children), strict=True))
        return self

    jax.tree_util.register_pytree_with_keys(cls, flatten_with_keys, unflatten, flatten)
    return cls


def select(condition: Array, chosen: T, other: T) -> T:
    """`where` over two pytrees. A leaf that both share stays shared, so `vmap` does not copy it."""
    if is_numpy():
        return chosen if condition else other
    picked: T = jax.tree.map(lambda a, b: a if a is b else jnp.where(condition, a, b), chosen, other)
    return picked


def is_traced(*trees: Any) -> bool:
    """Whether any value is unknown until compiled code runs."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(trees))


def on_host(tree: T) -> T:
    """A copy with NumPy arrays, and its floats in float64."""
    copy: T = jax.tree.map(lambda leaf: np.array(leaf, float if leaf.dtype.kind == "f" else None), tree)
    return copy


def entry(stack: T, index: Any) -> T:
    """One of a stack of pytrees, or a slice of them."""
    picked: T = jax.tree.map(lambda leaf: leaf[index, ...], stack)
    return picked
