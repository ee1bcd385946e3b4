"""Dynamic dilution for any model: gates learnt with the weights, and annealed to a budget."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike

from jaxsparse.core.batching import when
from jaxsparse.core.gates import double_well_slope
from jaxsparse.core.status import Status
from jaxsparse.optim.allowance import Allowance, Request
from jaxsparse.optim.leaves import Leaves, Where, start_inner
from jaxsparse.optim.patterns import Pattern, spread

_GATING = 0.8  # the share of `steps` in which gates move
_FALLING = 0.8  # the share of that in which their sum falls to the budget
_OPEN = 1e-4  # a weight is not recovered from its parameter through a smaller gate


class DiluteState(NamedTuple):
    """The state of `dilute`."""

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
) -> optax.GradientTransformationExtraArgs:
    """Wrap an optimiser so that it ends with exactly `budget` weights."""
    request = Request(budget, sparsity, steps, per_leaf, pattern)
    inner = optax.with_extra_args_support(optimizer)

    def init(params: optax.Params) -> DiluteState:
        leaves = Leaves.choose(params, where)
        allowance = Allowance(request, leaves)
        first = _first_gate(allowance)
        gates = [jnp.zeros_like(y) + first[i] for i, y in enumerate(allowance.means(leaves.weights))]
        weights = [y / first[i] for i, y in enumerate(leaves.weights)]
        return DiluteState(
            step=jnp.zeros((), jnp.int32),
            status=jnp.int32(Status.RUNNING),
            gates=leaves.place(gates, leaves.all_kept()),
            weights=leaves.place(weights),
            shift=jnp.zeros_like(first),
            inner_state=start_inner(inner, leaves.place(weights, leaves.trained_tree())),
        )

    def update(
        updates: optax.Updates, state: DiluteState, params: optax.Params | None = None, **extra_args: Any
    ) -> tuple[optax.Updates, DiluteState]:
        leaves = Leaves.recall(params, state.gates, state.weights)
        allowance = Allowance(request, leaves)
        gradient_tree = leaves.gradient_tree(updates)
        grads, ys = leaves.pick(gradient_tree), leaves.weights
        step = optax.safe_increment(state.step)
        progress = step.astype(jnp.float32) / jnp.maximum(jnp.floor(_GATING * jnp.float32(request.steps)), 1)
        gating = progress < 1

        def anneal(carry: Any) -> Any:
            gates, weights, shift = carry
            weights = [
                jnp.where(s > _OPEN, y / s, w)
                for y, w, s in zip(ys, weights, map(spread, gates, allowance.shapes), strict=True)
            ]
            size, last = (
                allowance.size.astype(jnp.float32),
                jnp.maximum(allowance.budget, 1).astype(jnp.float32),
            )
            first = _first_gate(allowance) * size
            count = first * (last / first) ** jnp.minimum(progress / _FALLING, 1)
            slopes = allowance.means([g * w for g, w in zip(grads, weights, strict=True)])
            squares = sum(
                cost * jnp.sum(jnp.square(d)) for cost, d in zip(allowance.costs, slopes, strict=True)
            )
            scale = jnp.sqrt(squares / allowance.total(count)).astype(jnp.float32)
            if gate_rate is None:
                ratio = size.sum() / len(ys) if allowance.shared else size.sum()
                rate = 0.1 * jnp.minimum(
                    1, ratio / allowance.total(count) / jnp.sqrt(jnp.float32(request.steps))
                )
            else:
                rate = jnp.float32(gate_rate(state.step) if callable(gate_rate) else gate_rate)
            moved = [
                s - rate * (jnp.where(scale > 0, d / scale, 0) + progress * double_well_slope(s))
                for s, d in zip(gates, slopes, strict=True)
            ]
            gates, shift = allowance.project(moved, gates, count, shift)
            return gates, weights, shift

        def settle(gates: list[Array]) -> list[Array]:
            sizes = allowance.means([jnp.abs(y) for y in ys])
            scores = [s + 1e-3 * size / (1 + size) for s, size in zip(gates, sizes, strict=True)]
            masks = allowance.keep(scores, allowance.budget)
            return [mask.astype(s.dtype) for mask, s in zip(masks, gates, strict=True)]

        gates, weights, shift = when(
            gating, anneal, (leaves.pick(state.gates), leaves.pick(state.weights), state.shift)
        )
        gates = when(~gating & (state.status == Status.RUNNING), settle, gates)
        wide = list(map(spread, gates, allowance.shapes))
        current = [jnp.where(gating, w, y) for w, y in zip(weights, ys, strict=True)]
        moves, inner_state = inner.update(
            leaves.place([g * s for g, s in zip(grads, wide, strict=True)], gradient_tree),
            state.inner_state,
            leaves.place(current, leaves.trained_tree()),
            **extra_args,
        )
        changes = [
            jnp.where(s > 0, s * move + (s * w - y), -y)
            for s, w, y, move in zip(wide, current, ys, leaves.pick(moves), strict=True)
        ]
        status = jnp.where(
            gating, Status.RUNNING, jnp.where(allowance.valid, Status.CONVERGED, Status.BAD_BUDGET)
        )
        return leaves.update_tree(leaves.place(changes, moves)), DiluteState(
            step,
            status.astype(jnp.int32),
            leaves.place(gates, state.gates),
            leaves.place(weights),
            shift,
            inner_state,
        )

    return optax.GradientTransformationExtraArgs(init, update)


def _first_gate(allowance: Allowance) -> Array:
    return jnp.maximum(0.5, allowance.budget / allowance.size).astype(jnp.float32)
