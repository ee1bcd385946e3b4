"""How many weights may stay and where: the budget, laid over the selected leaves."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsparse.core.budget import budget_fits, check_budget
from jaxsparse.core.gates import top_mask
from jaxsparse.core.projection import Mass, find_shift, mass
from jaxsparse.core.pytree import is_traced
from jaxsparse.core.selection import top_masks
from jaxsparse.optim.leaves import Leaves
from jaxsparse.optim.patterns import NOfM, Pattern, group_means


@dataclass(frozen=True)
class Request:
    """What the user asked for. The numbers may be traced."""

    budget: Any
    sparsity: Any
    steps: Any
    per_leaf: bool
    pattern: Pattern | None

    def __post_init__(self) -> None:
        if not isinstance(self.pattern, Pattern | None):
            raise ValueError(f"pattern must be Blocks, Units, NOfM or None, not {self.pattern!r}")
        given = (self.budget is not None) + (self.sparsity is not None)
        if given == 2 or (given == 0 and not isinstance(self.pattern, NOfM)):
            raise ValueError("give either `budget`, a count to keep, or `sparsity`, a fraction to prune")
        for budget in jax.tree.leaves(self.budget):
            check_budget(budget)
        if self.sparsity is not None and not is_traced(self.sparsity) and not 0 <= float(self.sparsity) < 1:
            raise ValueError(f"sparsity must be at least 0 and below 1, not {self.sparsity}")
        if not is_traced(self.steps) and not (float(self.steps) >= 1 and float(self.steps) % 1 == 0):
            raise ValueError(f"steps must be a whole number of updates, at least 1, not {self.steps}")


class Allowance:
    """A request applied to some leaves.

    Leaves that compete for one count form a pool: all of them, or each alone. Vectors have an item for each
    leaf, and count the weights of its whole pool.

    Attributes:
        size: The weights that exist.
        budget: The weights that stay in the end.
        valid: False if a traced budget cannot be met. `budget` is then the nearest that can.
    """

    def __init__(self, request: Request, leaves: Leaves) -> None:
        self.pattern = request.pattern
        self.shapes = [leaf.shape for leaf in leaves.weights]
        self.groups = [
            self._group(leaves.names[i], shape) for i, shape in zip(leaves.selected, self.shapes, strict=True)
        ]
        self.costs = [math.prod(group) for group in self.groups]
        self.leaf_sizes = np.array([math.prod(shape) for shape in self.shapes])
        if self.leaf_sizes.sum() >= 2**31:
            raise ValueError("at most 2**31 - 1 weights can be selected; share them out with optax.partition")
        listed = request.budget is not None and not jax.tree_util.all_leaves([request.budget])
        self.shared = not (request.per_leaf or listed or isinstance(self.pattern, NOfM))
        self.size = np.full_like(self.leaf_sizes, self.leaf_sizes.sum()) if self.shared else self.leaf_sizes
        self.valid = jnp.array(True)
        if isinstance(self.pattern, NOfM):
            budget = self._from_runs(request, self.pattern)
        elif request.sparsity is not None:
            budget = self._from_sparsity(request.sparsity)
        else:
            budget = self._from_list(request.budget) if listed else self._from_total(request.budget)
        self.budget = jnp.clip(jnp.asarray(budget).astype(jnp.int32), 0, self.size.astype(np.int32))

    def pool(self, by_leaf: Array) -> Array:
        """Give each leaf the sum over its pool."""
        return jnp.full_like(by_leaf, by_leaf.sum()) if self.shared else by_leaf

    def total(self, by_pool: Any) -> Any:
        """The sum over all pools."""
        return by_pool[0] if self.shared else by_pool.sum()

    def means(self, values: Sequence[Array]) -> list[Array]:
        """The mean over each group of weights that share a gate."""
        return list(map(group_means, values, self.groups))

    def keep(self, scores: Sequence[Array], count: Array) -> list[Array]:
        """Masks over the groups with the highest scores, which hold `count` weights or as many as fit."""
        if isinstance(runs := self.pattern, NOfM):
            each = -(-count // (self.size // runs.m))
            return [runs.from_runs(top_mask(runs.to_runs(score), each[i])) for i, score in enumerate(scores)]
        return top_masks(scores, count, self.costs, self.pool)

    def project(
        self, moved: Sequence[Array], gates: Sequence[Array], count: Array, shift: Array
    ) -> tuple[list[Array], Array]:
        """The gates nearest to `moved` that let `count` weights through, and the shift to try next time."""
        if isinstance(runs := self.pattern, NOfM):
            each = count / (self.size // runs.m)
            return [
                runs.from_runs(_project_runs(runs.to_runs(v), each[i])) for i, v in enumerate(moved)
            ], shift
        costs = jnp.asarray(self.costs, shift.dtype)

        def measure(shift: Array) -> Mass:
            masses = [mass(leaf - shift[i]) for i, leaf in enumerate(moved)]
            return Mass(*(costs * jnp.stack(part).astype(shift.dtype) for part in zip(*masses, strict=True)))

        shift, totals = find_shift(measure, count, shift, self.pool)
        # A layer that closed would cut off every gradient, so its last gates wait where they are.
        starved = totals < costs / 2
        return [
            jnp.where(starved[i], old, jnp.clip(new - shift[i], 0, 1))
            for i, (new, old) in enumerate(zip(moved, gates, strict=True))
        ], shift

    def _group(self, name: str, shape: tuple[int, ...]) -> tuple[int, ...]:
        try:
            return self.pattern.group(shape) if self.pattern else (1,) * len(shape)
        except ValueError as error:
            raise ValueError(f"leaf {name!r}: {error}; leave it out with `where`") from None

    def _from_runs(self, request: Request, runs: NOfM) -> Any:
        budget = self.size // runs.m * runs.n
        if request.budget is not None:
            self._require(
                sum(jax.tree.leaves(request.budget)) == budget.sum(),
                f"{runs} needs the budget {budget.sum()}",
            )
        if request.sparsity is not None:
            pruned = 1 - runs.n / runs.m
            self._require(abs(request.sparsity - pruned) < 1e-3, f"{runs} needs the sparsity {pruned:g}")
        return budget

    def _from_sparsity(self, sparsity: Any) -> Any:
        self._require((sparsity >= 0) & (sparsity < 1), "sparsity must be at least 0 and below 1")
        xp: Any = jnp if is_traced(sparsity) else np
        step = math.gcd(*self.costs) if self.shared else np.array(self.costs)
        groups = self.size // step
        kept = groups - xp.round(groups * xp.asarray(sparsity, float)).astype(int)
        return xp.maximum(kept * step, min(self.costs) if self.shared else step)

    def _from_list(self, budgets: Any) -> Any:
        counts = jax.tree.leaves(budgets)
        if len(counts) != len(self.shapes):
            raise ValueError(f"budget holds {len(counts)} counts, but {len(self.shapes)} leaves are selected")
        for count, size, cost in zip(counts, self.leaf_sizes, self.costs, strict=True):
            self._check(count, int(size), cost)
        return counts

    def _from_total(self, budget: Any) -> Any:
        if len(set(self.costs)) > 1:
            raise ValueError(
                f"groups of {sorted(set(self.costs))} weights may not add up to one exact budget; "
                "give a budget for each leaf, or `sparsity`"
            )
        cost, leaves = self.costs[0], len(self.costs)
        self._check(budget, int(self.leaf_sizes.sum()), cost)
        xp: Any = jnp if is_traced(budget) else np
        groups = xp.asarray(budget).astype(int) // cost
        if self.shared:
            return xp.full(leaves, groups * cost)
        # One group for each leaf, then the others in proportion to size, then what rounding left over.
        least = (groups >= leaves).astype(int)
        spare, rest = self.leaf_sizes // cost - least, groups - leaves * least
        shares = xp.floor(spare * (rest / xp.maximum(spare.sum(), 1) * (1 - 1e-6))).astype(int)
        for most in (1, spare):
            room = xp.minimum(spare - shares, most)
            shares += xp.clip(rest - shares.sum() - (room.cumsum() - room), 0, room)
        return (least + shares) * cost

    def _check(self, budget: Any, size: int, cost: int) -> None:
        if jnp.ndim(budget):
            raise ValueError(f"budget must be one count, not an array of the shape {jnp.shape(budget)}")
        check_budget(budget, size, of="selected weights")
        self.valid &= budget_fits(budget, size)
        self._require(budget % cost == 0, f"budget must be a multiple of {cost}, the weights in one group")

    def _require(self, holds: Any, message: str) -> None:
        if not is_traced(holds) and not holds:
            raise ValueError(message)
        self.valid &= holds


def _project_runs(runs: Array, count: Array) -> Array:
    start = jnp.zeros_like(runs[..., 0])
    shift, _ = find_shift(lambda shift: mass(runs - shift[..., None], -1), count.astype(runs.dtype), start)
    return jnp.clip(runs - shift[..., None], 0, 1)
