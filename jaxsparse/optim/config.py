"""The settings that `dilute` and `develop` share: their checks, and the counts that they stand for."""

import math
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsparse.core.budget import budget_fits, check_budget
from jaxsparse.core.pytree import is_traced
from jaxsparse.optim.budgets import LeafBudgets
from jaxsparse.optim.leaves import Leaves, Where, path_name
from jaxsparse.optim.patterns import NOfM, Pattern, Units
from jaxsparse.optim.ties import Shape, TiedUnits


@dataclass(frozen=True)
class PruningConfig:
    """What the user asked for. The numbers may be traced."""

    budget: Any
    sparsity: Any
    steps: Any
    per_leaf: bool
    pattern: Pattern | None
    where: Where = None

    def __post_init__(self) -> None:
        if not isinstance(self.pattern, Pattern | None):
            raise ValueError(f"pattern must be Blocks, Units, TiedUnits, NOfM or None, not {self.pattern!r}")
        given = (self.budget is not None) + (self.sparsity is not None)
        if given == 2 or (given == 0 and not isinstance(self.pattern, NOfM)):
            raise ValueError("give either `budget`, a count to keep, or `sparsity`, a fraction to prune")
        if isinstance(self.pattern, TiedUnits) and self.where is not None:
            raise ValueError("TiedUnits names the leaves to prune; leave `where` out")
        for name in ("budget", "sparsity", "steps"):
            _check_precision(name, getattr(self, name))
        for budget in jax.tree.leaves(self.budget):
            check_budget(budget)
        if self.sparsity is not None and not is_traced(self.sparsity) and not 0 <= float(self.sparsity) < 1:
            raise ValueError(f"sparsity must be at least 0 and below 1, not {self.sparsity}")
        check_whole("steps", self.steps)

    def steps_in(self, share: float) -> Array:
        """The updates in this share of training: at least one."""
        return jnp.maximum((share * jnp.float32(self.steps)).astype(jnp.int32), 1)

    def choose(self, params: Any) -> Leaves:
        """The leaves at `init`."""
        if not isinstance(self.pattern, TiedUnits):
            return Leaves.choose(params, self.where)
        paths = self.pattern.paths
        self.pattern.over(Leaves.choose(params, lambda path, leaf: True).shapes)
        return Leaves.choose(params, lambda path, leaf: path_name(path) in paths)

    def over(self, leaves: Leaves) -> LeafBudgets:
        """What this config allows the selected leaves."""
        ties = self.pattern.over(leaves.shapes) if isinstance(self.pattern, TiedUnits) else None
        shapes = ties.units if ties else tuple(leaf.shape for leaf in leaves.weights)
        if sum(map(math.prod, shapes)) >= 2**31:
            raise ValueError("at most 2**31 - 1 weights can be selected; share them out with optax.partition")
        groups = ((1,),) * len(shapes) if ties else tuple(map(self._group, leaves.names, shapes))
        runs = self.pattern if isinstance(self.pattern, NOfM) else None
        listed = self.budget is not None and not jax.tree_util.all_leaves([self.budget])
        shared = not (self.per_leaf or listed or runs)
        counter = _Counter(shapes, groups, shared, *(("layers", "units") if ties else ("leaves", "weights")))
        if runs:
            budget = counter.from_runs(self, runs)
        elif self.sparsity is not None:
            budget = counter.from_sparsity(self.sparsity)
        else:
            budget = counter.from_list(self.budget) if listed else counter.from_total(self.budget)
        budget = jnp.clip(jnp.asarray(budget).astype(jnp.int32), 0, counter.size.astype(np.int32))
        whole_units = isinstance(self.pattern, Units | TiedUnits)
        return LeafBudgets(
            budget, jnp.asarray(counter.valid), shapes, groups, shared, runs, ties, whole_units
        )

    def _group(self, name: str, shape: Shape) -> Shape:
        try:
            return (
                (1,) * len(shape) if isinstance(self.pattern, TiedUnits | None) else self.pattern.group(shape)
            )
        except ValueError as error:
            raise ValueError(f"leaf {name!r}: {error}; leave it out with `where`") from None


def _check_precision(name: str, value: Any) -> None:
    for leaf in jax.tree.leaves(value):
        dtype = getattr(leaf, "dtype", None)
        if dtype is not None and jnp.issubdtype(dtype, jnp.floating) and dtype.itemsize < 4:
            raise ValueError(
                f"{name} is a {dtype}, which has rounded it; under optax.inject_hyperparams, "
                "pass hyperparam_dtype=jnp.float32"
            )


def check_whole(name: str, value: Any) -> None:
    """Raise an error unless the value is a positive whole number, or is traced."""
    if not is_traced(value) and (value is None or not (float(value) >= 1 and float(value) % 1 == 0)):
        raise ValueError(f"{name} must be a whole number, at least 1, not {value}")


def check_rate(name: str, value: Any) -> None:
    """Raise an error unless the value is finite and not negative, or is traced."""
    if not is_traced(value) and not 0 <= float(value) < math.inf:
        raise ValueError(f"{name} must be finite and not negative, not {value}")


class _Counter:
    """Turns each form of a budget into a count for each leaf's pool. `valid` gathers the traced checks."""

    def __init__(
        self, shapes: tuple[Shape, ...], groups: tuple[Shape, ...], shared: bool, parts: str, counted: str
    ) -> None:
        self.shared, self.parts, self.counted = shared, parts, counted
        self.costs = list(map(math.prod, groups))
        self.leaf_sizes = np.array(list(map(math.prod, shapes)))
        self.size = np.full_like(self.leaf_sizes, self.leaf_sizes.sum()) if shared else self.leaf_sizes
        self.valid: Any = True

    def from_runs(self, config: PruningConfig, runs: NOfM) -> Any:
        budget = self.size // runs.m * runs.n
        if config.budget is not None:
            self._require(
                sum(jax.tree.leaves(config.budget)) == budget.sum(),
                f"{runs} needs the budget {budget.sum()}",
            )
        if config.sparsity is not None:
            pruned = 1 - runs.n / runs.m
            self._require(abs(config.sparsity - pruned) < 1e-3, f"{runs} needs the sparsity {pruned:g}")
        return budget

    def from_sparsity(self, sparsity: Any) -> Any:
        self._require((sparsity >= 0) & (sparsity < 1), "sparsity must be at least 0 and below 1")
        xp: Any = jnp if is_traced(sparsity) else np
        step = math.gcd(*self.costs) if self.shared else np.array(self.costs)
        groups = self.size // step
        kept = groups - xp.round(groups * xp.asarray(sparsity, float)).astype(int)
        return xp.maximum(kept * step, min(self.costs) if self.shared else step)

    def from_list(self, budgets: Any) -> Any:
        counts = jax.tree.leaves(budgets)
        if len(counts) != len(self.costs):
            raise ValueError(
                f"budget holds {len(counts)} counts, but {len(self.costs)} {self.parts} are selected"
            )
        for count, size, cost in zip(counts, self.leaf_sizes, self.costs, strict=True):
            self._check(count, int(size), cost)
        return counts

    def from_total(self, budget: Any) -> Any:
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
        check_budget(budget, size, of=f"selected {self.counted}")
        self.valid &= budget_fits(budget, size)
        self._require(budget % cost == 0, f"budget must be a multiple of {cost}, the weights in one group")

    def _require(self, holds: Any, message: str) -> None:
        if not is_traced(holds) and not holds:
            raise ValueError(message)
        self.valid &= holds
