"""Dynamic dilution for any model: gates learnt with the weights, and annealed to a budget."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike

from jaxsparse.core.status import Status
from jaxsparse.optim.config import PruningConfig, check_rate
from jaxsparse.optim.gating import GATING, Gated, default_rate, move_gates, open_gates, shrunk
from jaxsparse.optim.leaves import Leaves, Where, is_placeholder, start_inner
from jaxsparse.optim.patterns import Pattern, spread


class DiluteState(NamedTuple):
    """The state of `dilute`. The trees are like the parameters.

    Attributes:
        step: The updates so far.
        status: A `Status`: RUNNING, then CONVERGED once the mask is fixed, or BAD_BUDGET.
        gates: In [0, 1], for each weight or group of weights; True for leaves that are not selected.
        weights: What the gates multiplied when they last moved; None for leaves that are not selected.
        shift: Where the next projection of the gates starts its search.
        inner_state: The state of the wrapped optimiser.
    """

    step: Array
    status: Array
    gates: optax.Params
    weights: optax.Params
    shift: Array
    inner_state: optax.OptState


def dilute(
    optimizer: optax.GradientTransformation,
    budget: Any = None,
    steps: ArrayLike | None = None,
    *,
    sparsity: ArrayLike | None = None,
    where: Where = None,
    per_leaf: bool = False,
    pattern: Pattern | None = None,
    gate_rate: optax.ScalarOrSchedule | None = None,
    boldness: ArrayLike = 1.0,
) -> optax.GradientTransformationExtraArgs:
    """Wrap an optimiser so that training starts dense and ends with exactly `budget` weights.

    Each weight gets a gate in [0, 1] that learns from the same gradient. The sum of the gates falls to the
    budget while they are pushed to 0 or 1. Put it last in a chain: a later step could move a pruned weight.

    Args:
        optimizer: Any first-order optax optimiser. Extra arguments of `update` are passed on to it.
        budget: The weights to keep over all selected leaves, or a list or tree with a count for each.
        steps: The length of training, in updates. The mask is fixed after 80% of it.
        sparsity: In the place of `budget`, the fraction of the selected weights to prune.
        where: The leaves to prune: a tree of flags (or a prefix of one), or a function of path and leaf,
            as in `jax.tree.map_with_path`. By default, those with two or more axes.
        per_leaf: Keep the same fraction of each leaf. By default all leaves compete for the budget.
        pattern: `Blocks`, `Units` or `NOfM`. By default single weights are pruned.
        gate_rate: The gates' step size, or a schedule for it. The default follows the density and `steps`.
        boldness: A factor on the gate rate, and the first setting to tune.

    >>> opt = dilute(optax.sgd(0.1), budget=2, steps=1)
    >>> params = jnp.array([[1.0, -4.0], [3.0, 2.0]])
    >>> updates, state = opt.update(jnp.zeros((2, 2)), opt.init(params), params)
    >>> optax.apply_updates(params, updates).tolist()
    [[0.0, -4.0], [3.0, 0.0]]
    """
    config = PruningConfig(budget, sparsity, steps, per_leaf, pattern)
    check_rate("boldness", boldness)
    if gate_rate is not None and not callable(gate_rate):
        check_rate("gate_rate", gate_rate)
    inner = optax.with_extra_args_support(optimizer)

    def init(params: optax.Params) -> DiluteState:
        step, status = jnp.int32(0), jnp.int32(Status.RUNNING)
        if is_placeholder(params):
            return DiluteState(step, status, params, params, jnp.zeros(1), inner.init(params))
        leaves = Leaves.choose(params, where)
        gates, weights, shift = open_gates(config.over(leaves), leaves.weights)
        inner_state = start_inner(inner, leaves.place(list(map(jnp.copy, weights)), leaves.trained_tree()))
        return DiluteState(
            step, status, leaves.place(gates, leaves.all_kept()), leaves.place(weights), shift, inner_state
        )

    def update(
        updates: optax.Updates, state: DiluteState, params: optax.Params | None = None, **extra_args: Any
    ) -> tuple[optax.Updates, DiluteState]:
        leaves = Leaves.recall(params, state.gates, state.weights)
        budgets = config.over(leaves)
        gradient_tree = leaves.gradient_tree(updates)
        grads, ys = leaves.pick(gradient_tree), leaves.weights
        step, was_fixed = optax.safe_increment(state.step), state.status != Status.RUNNING
        # Compared as integers: a quotient may be computed through a reciprocal, and miss 1.
        length = config.steps_in(GATING)
        fixed = was_fixed | (step >= length)
        progress = jnp.where(fixed, 1, jnp.minimum(jnp.float32(step) / length, 1 - 1e-6))
        if gate_rate is None:
            rate = default_rate(budgets, progress, jnp.float32(config.steps))
        else:
            rate = gate_rate(state.step) if callable(gate_rate) else gate_rate
        gated = Gated(leaves.pick(state.gates), leaves.pick(state.weights), state.shift)
        gated = move_gates(budgets, gated, ys, grads, jnp.float32(rate * boldness), progress, was_fixed)

        gates = list(map(spread, gated.gates, budgets.shapes))
        weights = [jnp.where(fixed, y, w) for y, w in zip(ys, gated.weights, strict=True)]
        moves, inner_state = inner.update(
            leaves.place([g * s for g, s in zip(grads, gates, strict=True)], gradient_tree),
            state.inner_state,
            leaves.place(weights, leaves.trained_tree()),
            **extra_args,
        )
        shrinking_steps = jnp.where(fixed, jnp.inf, jnp.float32(config.steps))
        changes = [
            jnp.where(s > 0, s * shrunk(move, w, shrinking_steps) + (s * w - y), -y)
            for s, w, y, move in zip(gates, weights, ys, leaves.pick(moves), strict=True)
        ]
        return leaves.update_tree(leaves.place(changes, moves)), DiluteState(
            step=step,
            status=jnp.where(was_fixed, state.status, budgets.status(fixed)),
            gates=leaves.place(gated.gates, state.gates),
            weights=leaves.place(gated.weights),
            shift=gated.shift,
            inner_state=inner_state,
        )

    return optax.GradientTransformationExtraArgs(init, update)
