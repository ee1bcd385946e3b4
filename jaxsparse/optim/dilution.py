"""Dynamic dilution for any model: gates that follow what the weights learn, and thin out to a budget."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike

from jaxsparse.core.status import Status
from jaxsparse.optim import sensitivity
from jaxsparse.optim.config import PruningConfig, check_rate
from jaxsparse.optim.gating import GATING, Gated, move_gates, pulled
from jaxsparse.optim.leaves import Leaves, Where, is_placeholder, start_inner
from jaxsparse.optim.patterns import Pattern


class DiluteState(NamedTuple):
    """The state of `dilute`. The trees are like the parameters.

    Attributes:
        step: The updates so far.
        status: A `Status`: RUNNING, then CONVERGED once the mask is fixed, or BAD_BUDGET.
        gates: True for each weight, or group of weights, that is kept; in [0, 1] with a `gate_rate`.
        weights: What the gates multiply; None for leaves that are not selected.
        sensitivities: For each selected leaf, the gradients' sizes so far by row and by column.
        inner_state: The state of the wrapped optimiser.
    """

    step: Array
    status: Array
    gates: optax.Params
    weights: optax.Params
    sensitivities: Any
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

    It serves a trained model as well as a new one. All weights are ranked by their size and the loss's
    sensitivity to them, and ever fewer stay. A pruned weight goes on learning, and may return. Put it last
    in a chain: a later step could move a pruned weight.

    Args:
        optimizer: Any first-order optax optimiser. Extra arguments of `update` are passed on to it.
        budget: The weights to keep over all selected leaves, or a list or tree with a count for each.
        steps: The length of training, in updates. The mask is fixed after 80% of it.
        sparsity: In the place of `budget`, the fraction of the selected weights to prune.
        where: The leaves to prune: a tree of flags (or a prefix of one), or a function of path and leaf,
            as in `jax.tree.map_with_path`. By default, those with two or more axes.
        per_leaf: Keep the same fraction of each leaf. By default all leaves compete for the budget.
        pattern: `Blocks`, `Units`, `TiedUnits` or `NOfM`. By default single weights are pruned.
        gate_rate: How far a gate moves in an update, or a schedule for that. By default it shuts at once.
        boldness: A factor on the steps of pruned weights. More lets them return sooner.

    >>> opt = dilute(optax.sgd(0.1), budget=2, steps=1)
    >>> params = jnp.array([[1.0, -4.0], [3.0, 2.0]])
    >>> updates, state = opt.update(jnp.zeros((2, 2)), opt.init(params), params)
    >>> optax.apply_updates(params, updates).tolist()
    [[0.0, -4.0], [3.0, 0.0]]
    """
    config = PruningConfig(budget, sparsity, steps, per_leaf, pattern, where)
    check_rate("boldness", boldness)
    if gate_rate is not None and not callable(gate_rate):
        check_rate("gate_rate", gate_rate)
    inner = optax.with_extra_args_support(optimizer)

    def init(params: optax.Params) -> DiluteState:
        step, status = jnp.int32(0), jnp.int32(Status.RUNNING)
        if is_placeholder(params):
            return DiluteState(step, status, params, params, step, inner.init(params))
        leaves = config.choose(params)
        budgets, weights = config.over(leaves), list(map(jnp.copy, leaves.weights))
        masks = budgets.by_leaf([jnp.ones_like(score, bool) for score in budgets.scores(weights)])
        gates = [mask.astype(bool if gate_rate is None else jnp.float32) for mask in masks]
        return DiluteState(
            step=step,
            status=status,
            gates=leaves.place(gates, leaves.all_kept()),
            weights=leaves.place(weights),
            sensitivities=list(map(sensitivity.unknown, weights)),
            inner_state=start_inner(inner, leaves.place(list(map(jnp.copy, weights)), leaves.trained_tree())),
        )

    def update(
        updates: optax.Updates, state: DiluteState, params: optax.Params | None = None, **extra_args: Any
    ) -> tuple[optax.Updates, DiluteState]:
        leaves = Leaves.recall(params, state.gates, state.weights)
        budgets = config.over(leaves)
        gradient_tree = leaves.gradient_tree(updates)
        grads, ys = leaves.pick(gradient_tree), leaves.weights
        step, length = optax.safe_increment(state.step), config.steps_in(GATING)
        running = state.status == Status.RUNNING
        moving = running & (step < length)
        # The parameters are the truth: the user may have loaded or clipped them since the last update.
        before = budgets.by_weight(leaves.pick(state.gates))
        weights = [
            jnp.where((s == 1) | ~running, y, w)
            for s, y, w in zip(before, ys, leaves.pick(state.weights), strict=True)
        ]
        rate = 1 if gate_rate is None else gate_rate(state.step) if callable(gate_rate) else gate_rate
        gated = Gated(leaves.pick(state.gates), state.sensitivities)
        gated = move_gates(budgets, gated, weights, grads, step, length, jnp.float32(rate), running)

        gates = budgets.by_weight(gated.gates)
        # Before a normalisation layer, a unit with no weight left has a huge gradient.
        bounds = [jnp.nan_to_num(one.typical) for one in gated.sensitivities]
        passed = [
            jnp.where(s > 0, g, jnp.where(moving, jnp.clip(g, -b, b), 0))
            for s, g, b in zip(gates, grads, bounds, strict=True)
        ]
        moves, inner_state = inner.update(
            leaves.place(passed, gradient_tree),
            state.inner_state,
            leaves.place(weights, leaves.trained_tree()),
            **extra_args,
        )
        # A pruned unit never returns. Its weights stay, and say which units have taken over its work.
        pace = jnp.float32(config.steps), jnp.float32(0 if budgets.whole_units else boldness)
        taken = [
            jnp.where(moving, pulled(move, w, s, *pace), move)
            for move, w, s in zip(leaves.pick(moves), weights, gates, strict=True)
        ]
        changes = [
            jnp.where(s > 0, s * move + (s * w - y), -y)
            for s, w, y, move in zip(gates, weights, ys, taken, strict=True)
        ]
        return leaves.update_tree(leaves.place(changes, moves)), DiluteState(
            step=step,
            status=jnp.where(running, budgets.status(~moving), state.status),
            gates=leaves.place(gated.gates, state.gates),
            weights=leaves.place(list(map(jnp.add, weights, taken))),
            sensitivities=gated.sensitivities,
            inner_state=inner_state,
        )

    return optax.GradientTransformationExtraArgs(init, update)
