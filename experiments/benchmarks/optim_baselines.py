"""Four pruning methods, written from their papers as optax transformations of a dict of parameters.

One-shot magnitude: Han et al. 2015. Gradual magnitude: Zhu and Gupta 2017. SET: Mocanu et al. 2018.
RigL: Evci et al. 2020. Magnitude pruning ranks all matrices together, and no method leaves a matrix empty.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array

from jaxsparse.core.batching import when
from jaxsparse.core.selection import top_masks
from jaxsparse.optim import NOfM

Arrays = list[Array]
# (step, weights, gradients, masks) -> the masks of the weights that stay, and the new masks
Rewire = Callable[[Array, Arrays, Arrays, Arrays], tuple[Arrays, Arrays]]
_RIGL_PERIOD = 50


def _masked_adam(
    rate: Array, first: Callable[[Arrays], Arrays], due: Callable[[Array], Array], rewire: Rewire
) -> optax.GradientTransformation:
    adam = optax.adam(rate)

    def matrices(tree: dict[str, Array]) -> dict[str, Array]:
        return {name: leaf for name, leaf in sorted(tree.items()) if leaf.ndim == 2}

    def init(params: Any) -> Any:
        return jnp.array(0), first(list(matrices(params).values())), adam.init(params)

    def update(grads: Any, state: Any, params: Any) -> Any:
        step, masks, (moments, rest) = state
        names = list(matrices(params))
        weights, slopes = [params[name] for name in names], [grads[name] for name in names]
        stay, masks = when(due(step), lambda old: rewire(step, weights, slopes, old[1]), (masks, masks))

        def only(tree: Any, kept: Arrays) -> Any:
            return tree | {name: tree[name] * mask for name, mask in zip(names, kept, strict=True)}

        moments = moments._replace(mu=only(moments.mu, stay), nu=only(moments.nu, stay))
        moves, inner = adam.update(only(grads, masks), (moments, rest))
        updates = jax.tree.map(lambda new, old, move: new - old + move, only(params, stay), params, moves)
        return updates, (step + 1, masks, inner)

    return optax.GradientTransformation(init, update)


def _top_of_each(scores: Arrays, counts: Array) -> Arrays:
    return top_masks(scores, counts.astype(jnp.int32), [1] * len(scores), lambda own: own)


def _by_magnitude(rate: Array, due: Callable[[Array], Array], count: Callable[[Array, int], Array]) -> Any:
    def rewire(step: Array, weights: Arrays, grads: Arrays, masks: Arrays) -> tuple[Arrays, Arrays]:
        room = jnp.full(len(weights), jnp.round(count(step, sum(w.size for w in weights))), jnp.int32)
        sizes = [jnp.abs(w) for w in weights]
        kept = top_masks(sizes, room, [1] * len(weights), lambda own: jnp.full_like(own, own.sum()))
        return kept, kept

    return _masked_adam(rate, lambda weights: [jnp.ones_like(w, bool) for w in weights], due, rewire)


def one_shot(rate: Array, budget: Array, steps: int, knob: Array, key: Array) -> Any:
    """Train densely for the share `knob` of the steps, keep the largest weights, and train on."""
    return _by_magnitude(rate, lambda step: step == jnp.round(knob * steps), lambda step, size: budget)


def gradual(rate: Array, budget: Array, steps: int, knob: Array, key: Array) -> Any:
    """Prune every 20 steps over the first 80%, with the count to the power `knob` falling along a cubic.

    A knob of 1 is the paper's schedule. Smaller ones spend longer near the budget, which suits tiny budgets.
    """
    end = 0.8 * steps

    def count(step: Array, size: int) -> Array:
        return budget * (1 + ((size / budget) ** knob - 1) * jnp.maximum(1 - step / end, 0) ** 3) ** (
            1 / knob
        )

    return _by_magnitude(rate, lambda step: (step % 20 == 0) & (step < end + 20), count)


def gradual_to_sparsity(rate: Array, sparsity: float | None, steps: int, per_leaf: Array) -> Any:
    """The paper's cubic, every 3 steps over the first 80%, in all matrices together or in each.

    With no sparsity it ends at 2:4: the two largest of each four are never pruned.
    """
    end = round(0.8 * steps)

    def rewire(step: Array, weights: Arrays, grads: Arrays, masks: Arrays) -> tuple[Arrays, Arrays]:
        def pool(own: Array) -> Array:
            return jnp.where(per_leaf, own, own.sum())

        sizes, totals = [jnp.abs(w) for w in weights], pool(jnp.array([w.size for w in weights]))
        if sparsity is None:
            sizes = [jnp.where(NOfM(2, 4).best(size), jnp.inf, size) for size in sizes]
        pruned = (sparsity or 0.5) * (1 - (1 - step / end) ** 3) * totals
        kept = top_masks(sizes, totals - jnp.round(pruned).astype(jnp.int32), [1] * len(weights), pool)
        return kept, kept

    def due(step: Array) -> Array:
        return (step <= end) & ((end - step) % 3 == 0)

    return _masked_adam(rate, lambda weights: [jnp.ones_like(w, bool) for w in weights], due, rewire)


def _drop_and_grow(
    rate: Array, budget: Array, steps: int, knob: Array, key: Array, *, by_gradient: bool
) -> Any:
    """From an Erdős-Rényi mask, replace the smallest weights: the share `knob`, on a cosine to 0."""
    end = 0.75 * steps

    def noise(step: Any, like: Arrays) -> Arrays:
        keys = jax.random.split(jax.random.fold_in(key, step), len(like))
        return [jax.random.uniform(k, leaf.shape) for k, leaf in zip(keys, like, strict=True)]

    def first(weights: Arrays) -> Arrays:
        sizes, sides = jnp.array([w.size for w in weights]), jnp.array([sum(w.shape) for w in weights])
        shares = jnp.zeros(len(weights))
        for _ in weights:
            takers = sides * (shares < sizes)
            shares = jnp.minimum(shares + (budget - shares.sum()) * takers / takers.sum(), sizes)
        return _top_of_each(noise(0, weights), jnp.diff(jnp.round(shares.cumsum()), prepend=0))

    def rewire(step: Array, weights: Arrays, grads: Arrays, masks: Arrays) -> tuple[Arrays, Arrays]:
        counts = jnp.stack([mask.sum() for mask in masks])
        dropped = jnp.floor(counts * knob / 2 * (1 + jnp.cos(jnp.pi * step / end)))
        sizes = [mask * (jnp.abs(w) + 1e-20) for w, mask in zip(weights, masks, strict=True)]
        stay = _top_of_each(sizes, counts - dropped)
        wishes = [jnp.abs(g) for g in grads] if by_gradient else noise(step, weights)
        grown = _top_of_each([jnp.where(s, jnp.inf, x) for s, x in zip(stay, wishes, strict=True)], counts)
        # A link that is dropped and grown at once keeps its weight.
        return [old & new for old, new in zip(masks, grown, strict=True)], grown

    return _masked_adam(
        rate, first, lambda step: (step % _RIGL_PERIOD == 0) & (step > 0) & (step < end), rewire
    )


sparse_evolution = partial(_drop_and_grow, by_gradient=False)
rigl = partial(_drop_and_grow, by_gradient=True)
