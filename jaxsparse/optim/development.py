"""Thin-thick-thin development for any model: sparse from the first update."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax
from jax.typing import ArrayLike

from jaxsparse.core.batching import when
from jaxsparse.core.selection import top_masks
from jaxsparse.core.status import Status
from jaxsparse.optim.budgets import LeafBudgets
from jaxsparse.optim.config import PruningConfig, check_whole
from jaxsparse.optim.leaves import Leaves, Where, is_placeholder, start_inner
from jaxsparse.optim.patterns import Pattern
from jaxsparse.optim.ties import TiedUnits

_DEVELOPING = 0.8  # the share of `steps` in which the mask changes
_THIN, _THICK = 1 / 0.9, 1.2 / 0.9  # the first and the largest count, in budgets
_MEMORY = 0.98  # of the running mean of squared gradients
_SPIKE = 100.0  # the most that one square counts for, in such means
_SHUFFLE = 0.1  # noise on log |w| in the first mask: enough to reorder like weights, not to lose large ones


class DevelopState(NamedTuple):
    """The state of `develop`. The trees are like the parameters.

    Attributes:
        step: The updates so far.
        status: A `Status`: RUNNING, then CONVERGED once the mask is fixed, or BAD_BUDGET.
        gates: True for each weight, or group of weights, that exists.
        squares: The running mean of g², or of (g·w)² for `Units`; None for leaves that are not selected.
        inner_state: The state of the wrapped optimiser.
    """

    step: Array
    status: Array
    gates: optax.Params
    squares: optax.Params
    inner_state: optax.OptState


def develop(
    optimizer: optax.GradientTransformation,
    budget: Any = None,
    steps: ArrayLike | None = None,
    *,
    sparsity: ArrayLike | None = None,
    where: Where = None,
    per_leaf: bool = False,
    pattern: Pattern | None = None,
    cycles: ArrayLike = 40,
    key: Array | None = None,
) -> optax.GradientTransformationExtraArgs:
    """Wrap an optimiser so that it trains a sparse model throughout, and ends with exactly `budget` weights.

    The first update keeps the larger weights of each leaf. Each cycle then grows links where gradients are
    large, trains them, and prunes to the budget by saliency. The count never passes 1.34 budgets, or one
    weight or group more than the budget. `dilute` ends with less error, if a dense start is acceptable.

    Args:
        optimizer: Any first-order optax optimiser.
        budget: As in `dilute`.
        steps: The length of training. The mask is fixed after 80% of it.
        sparsity: As in `dilute`.
        where: As in `dilute`.
        per_leaf: As in `dilute`.
        pattern: As in `dilute`, but not `TiedUnits`.
        cycles: How often to grow and prune. A short run has fewer, of two updates each.
        key: Varies the first mask.

    >>> opt = develop(optax.sgd(0.1), budget=3, steps=100)
    >>> params = jnp.ones((4, 4))
    >>> updates, state = opt.update(params, opt.init(params), params)
    >>> int(jnp.count_nonzero(optax.apply_updates(params, updates)))
    3
    """
    config = PruningConfig(budget, sparsity, steps, per_leaf, pattern, where)
    check_whole("cycles", cycles)
    if isinstance(pattern, TiedUnits):
        raise ValueError(
            "develop cannot grow TiedUnits, since a unit with no weights has no gradient; use dilute"
        )
    inner = optax.with_extra_args_support(optimizer)

    def init(params: optax.Params) -> DevelopState:
        step, status = jnp.int32(0), jnp.int32(Status.RUNNING)
        if is_placeholder(params):
            return DevelopState(step, status, params, params, inner.init(params))
        leaves = config.choose(params)
        budgets = config.over(leaves)
        gates = _first_masks(budgets, leaves.weights, jax.random.key(0) if key is None else key)
        return DevelopState(
            step=step,
            status=status,
            gates=leaves.place(gates, leaves.all_kept()),
            squares=leaves.place([jnp.zeros_like(weight) for weight in leaves.weights]),
            inner_state=start_inner(inner, leaves.trained_tree()),
        )

    def update(
        updates: optax.Updates, state: DevelopState, params: optax.Params | None = None, **extra_args: Any
    ) -> tuple[optax.Updates, DevelopState]:
        leaves = Leaves.recall(params, state.gates, state.squares)
        budgets = config.over(leaves)
        gradient_tree = leaves.gradient_tree(updates)
        grads, weights = leaves.pick(gradient_tree), leaves.weights
        step = optax.safe_increment(state.step)
        running = state.status == Status.RUNNING
        grow, prune, last = _events(step, config.steps_in(_DEVELOPING), cycles)
        # Before a normalisation layer, an empty unit has a huge gradient; its product with a weight is fair.
        slopes = list(map(jnp.multiply, grads, weights)) if budgets.whole_units else grads
        squares = [
            _remembered(mean, g, step) for mean, g in zip(leaves.pick(state.squares), slopes, strict=True)
        ]
        gates = _rewire(
            budgets, leaves.pick(state.gates), weights, grads, squares, running & grow, running & prune
        )
        kept = budgets.by_weight(gates)
        moves, inner_state = inner.update(
            leaves.place([jnp.where(k, g, 0) for k, g in zip(kept, grads, strict=True)], gradient_tree),
            state.inner_state,
            leaves.place(
                [jnp.where(k, w, 0) for k, w in zip(kept, weights, strict=True)], leaves.trained_tree()
            ),
            **extra_args,
        )
        changes = [
            jnp.where(k, move, -w) for k, move, w in zip(kept, leaves.pick(moves), weights, strict=True)
        ]
        return leaves.update_tree(leaves.place(changes, moves)), DevelopState(
            step=step,
            status=jnp.where(running, budgets.status(last), state.status),
            gates=leaves.place(gates, state.gates),
            squares=leaves.place(squares),
            inner_state=_forget_absent(inner, inner_state, leaves, kept),
        )

    return optax.GradientTransformationExtraArgs(init, update)


def _remembered(mean: Array, grad: Array, step: Array) -> Array:
    """The mean of squares, which a gradient that the wrapped optimiser skips or clips must not spoil."""
    square = jnp.where(jnp.isfinite(jnp.square(grad)), jnp.square(grad), mean)
    # The first gradient had nothing to be compared with.
    mean = jnp.where(step == 2, jnp.minimum(mean, _SPIKE * square), mean)
    return _MEMORY * mean + (1 - _MEMORY) * jnp.minimum(square, jnp.where(mean > 0, _SPIKE * mean, jnp.inf))


def _events(step: Array, length: Array, cycles: ArrayLike) -> tuple[Array, Array, Array]:
    """Whether to grow at this step, whether to prune, and whether that is the last change."""
    half = jnp.maximum(length // (2 * jnp.int32(cycles)), 1)
    left = jnp.maximum(length - step, 0)
    # The first gradient is that of the dense model, so it grows nothing.
    return (left % (2 * half) == half) & (step > 1), left % (2 * half) == 0, left == 0


@jax.jit
def _rewire(
    budgets: LeafBudgets,
    gates: list[Array],
    weights: list[Array],
    grads: list[Array],
    squares: list[Array],
    grow: Array,
    prune: Array,
) -> list[Array]:
    """Grow by the size of the gradient, or prune by saliency, or neither."""

    def choose(gates: list[Array]) -> list[Array]:
        scores = [
            jnp.where(prune, _saliency(w, v, budgets.whole_units), jnp.nan_to_num(jnp.abs(g), posinf=0))
            for w, v, g in zip(weights, squares, grads, strict=True)
        ]
        scores = budgets.scores(scores)
        ranked = [
            jnp.where(prune, worth, jnp.where(kept, jnp.inf, score))
            for kept, score, worth in zip(gates, scores, budgets.worth(scores, gates, weights), strict=True)
        ]
        thick = _times(budgets, _THICK, least=np.array(budgets.costs))
        return budgets.keep(ranked, jnp.where(prune, budgets.budget, thick))

    return when(grow | prune, choose, gates)


def _saliency(weight: Array, squares: Array, whole_units: bool) -> Array:
    # The floor lets size decide where there is no gradient.
    return jnp.sqrt(squares) * jnp.abs(weight) ** (1 if whole_units else 2) + 1e-12 * jnp.square(weight)


def _times(budgets: LeafBudgets, factor: float, least: Any = 0) -> Array:
    """So many budgets, and at least `least` weights more than one."""
    least = (budgets.budget > 0) * (np.max(least) if budgets.shared else least)
    extra = jnp.maximum(budgets.budget * (factor - 1), least).astype(jnp.int32)
    return budgets.budget + jnp.minimum(extra, budgets.size - budgets.budget)


@jax.jit
def _first_masks(budgets: LeafBudgets, weights: list[Array], key: Array) -> list[Array]:
    """The larger weights of each leaf. Leaves share the count as in an Erdős-Rényi graph."""
    sizes = budgets.scores([jnp.abs(weight) for weight in weights])
    noise = [jax.random.gumbel(jax.random.fold_in(key, i), size.shape) for i, size in enumerate(sizes)]
    scores = [(size + 1e-20) * jnp.exp(_SHUFFLE * n) for size, n in zip(sizes, noise, strict=True)]
    if budgets.whole_units:
        every = [jnp.ones_like(score, bool) for score in scores]
        scores = list(map(jnp.sqrt, budgets.worth(list(map(jnp.square, scores)), every, weights)))
    if budgets.runs:
        return budgets.keep(scores, budgets.budget)
    count = _times(budgets, _THIN)
    if not budgets.shared:
        return budgets.keep(scores, count)
    most, sides = budgets.leaf_sizes, np.array([max(sum(shape), 1) for shape in budgets.shapes])

    def share_out(_: int, shares: Array) -> Array:
        takers = jnp.where(shares < most, sides, 0)
        return jnp.minimum(shares + (count - shares.sum()) * takers / jnp.maximum(takers.sum(), 1), most)

    shares = lax.fori_loop(0, len(most), share_out, jnp.zeros(len(most), float))
    chosen = top_masks(scores, shares.astype(jnp.int32), budgets.costs, lambda own: own)
    # Whole groups leave some of the count over, and perhaps a leaf empty.
    lifted = [jnp.where(kept, 2, 1) - 1 / (1 + s / s.max()) for kept, s in zip(chosen, scores, strict=True)]
    return budgets.keep(lifted, count)


def _forget_absent(inner: optax.GradientTransformation, state: Any, leaves: Leaves, kept: list[Array]) -> Any:
    """The inner state, reset for every absent weight, so that one that grows starts afresh."""
    zeros = [jnp.zeros_like(weight) for weight in leaves.weights]
    fresh = inner.init(leaves.place(zeros, leaves.trained_tree()))
    by_path = {
        path: (zero.shape, mask)
        for (path, zero), mask in zip(jax.tree.leaves_with_path(leaves.place(zeros)), kept, strict=True)
    }

    def clear(path: tuple[Any, ...], old: Array, new: Array) -> Array:
        # A moment has its parameter's shape, and a path that ends in the parameter's.
        for start in range(len(path) + 1):
            shape, mask = by_path.get(path[start:], (None, False))
            if shape == jnp.shape(old):
                return jnp.where(mask, old, new)
        return old

    return jax.tree.map_with_path(clear, state, fresh)
