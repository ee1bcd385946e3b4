"""The default for linear models: anneal gates, round them, then swap inputs while that helps."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array
from scipy import sparse

from jaxsparse.core.arrays import fori_loop, xp
from jaxsparse.core.batching import when
from jaxsparse.core.budget import bucket, budget_fits, check_budget
from jaxsparse.core.callable_loss import CallableLoss
from jaxsparse.core.data import Data, as_data
from jaxsparse.core.losses import ClassLoss, Loss, as_loss
from jaxsparse.core.programs import Tier
from jaxsparse.core.pytree import is_traced, pytree, static
from jaxsparse.core.selection import top_mask
from jaxsparse.core.status import Status
from jaxsparse.models.linear import Linear
from jaxsparse.solvers.base import Result, Solver, given_loss
from jaxsparse.solvers.linear.annealing import Momentum, anneal
from jaxsparse.solvers.linear.groups import Groups, GroupSizes, dense_labels
from jaxsparse.solvers.linear.matrix import StandardisedMatrix
from jaxsparse.solvers.linear.newton import log_odds_map
from jaxsparse.solvers.linear.objective import Objective
from jaxsparse.solvers.linear.polish import Polish, as_given, by_evidence, sharpened, unpenalised
from jaxsparse.solvers.linear.random_effects import RandomEffects
from jaxsparse.solvers.linear.search import Search, Subset
from jaxsparse.solvers.linear.sparse import SparseMatrix
from jaxsparse.solvers.traits import Traits

_TRACED_CAPACITY = 128
# A constant input would otherwise promise 0 / 0.
_LEAST_RIDGE = 1e-12
# Up to so many cells and working bytes, a fit on NumPy takes less time than the compiler does.
_BRIEF_SIZE = 2**26
_FEWEST_ANNEAL_STEPS, _SMALL_CELLS = 8, 2**17


class Problem(NamedTuple):
    """`target_mean` has the shape of a prediction. It and `target_scale` undo the scaling of the scores."""

    matrix: StandardisedMatrix
    targets: Array
    target_mean: Array
    target_scale: Array
    curvature: Any
    allowed: Array
    anneal_steps: Array


@pytree
class AnnealedState:
    """`subset.weights` are y = s∘w on standardised inputs; `s` and `strength` have an entry a group."""

    subset: Subset
    momentum: Momentum
    s: Array
    r: Array
    strength: Array
    iteration: Array
    status: Array


class AnnealedRecord(NamedTuple):
    """`connections` counts the gates that are not shut. `s` is empty unless `record_gates` is set."""

    objective: Array
    r: Array
    s: Array
    connections: Array


@pytree
class AnnealedDilution(Solver):
    """The best linear model that it can find on exactly `budget` inputs.

    Gates in [0, 1] that sum to the budget are learnt with the weights, while a growing penalty r pushes them
    to 0 or 1. The largest are kept and refitted. Then kept inputs are swapped for others while the objective
    falls. Inputs are standardised within, and the intercept is free. It uses no randomness.

    Args:
        budget: the inputs to keep, or the groups if `groups` is given.
        loss: "margin" (a bounded squared hinge), "logistic", "squared", "huber", "poisson", "gamma", "cox",
            a `Loss`, or a JAX function of `(scores, y)` that gives a loss for each row.
        classes: the number of classes, for "margin" and "logistic".
        ridge: α in the penalty α/2·|y|². By default the search takes 1 for classes and else 0.001, and the
            last fit eases that.
        groups: a label for each input. Inputs with one label are kept or dropped together.
        keep: the indices of inputs that must be kept. They count towards the budget.
        allowed: a bool for each input; those marked False are never kept.
        start: a fitted `Linear` model to start from, in place of the annealing.
        calibrate: rescale the scores of the margin loss to log-odds.
        r_start: the first penalty, for each row.
        r_end: the last penalty, for each row; below 1.
        anneal_steps: the most annealing steps. Large tables with plenty of rows need, and take, fewer.
        swap_rounds: the most rounds of swaps.
        record_gates: keep every gate in the history, which on a wide table is most of a run's memory.
        capacity: the largest budget that the compiled code can hold. It defaults to `budget` rounded up, or
            to 128 where the solver is made from a traced budget.
        traits: what the estimators know of the inputs. The evidence then sets a classifier's last ridge.

    >>> import jaxsparse as js
    >>> X = np.random.default_rng(0).normal(size=(100, 20))
    >>> run = js.fit(js.AnnealedDilution(budget=2, loss="squared"), (X, X[:, 3] - 2 * X[:, 7]))
    >>> np.flatnonzero(run.model.mask).tolist()
    [3, 7]
    """

    budget: Any
    loss: str | Loss | Callable[[Array, Array], Array] = static(default="margin")
    classes: int = static(default=2)
    ridge: Any = None
    groups: Any = None
    keep: Any = ()
    allowed: Any = None
    start: Linear | None = None
    calibrate: bool = static(default=False)
    r_start: Any = 0.02
    r_end: Any = 0.2
    anneal_steps: int = static(default=40)
    swap_rounds: int = static(default=200)
    record_gates: bool = static(default=False)
    capacity: int | None = static(default=None)
    traits: Traits | None = None
    max_budget: int = static(init=False)
    group_sizes: GroupSizes | None = static(init=False)

    shares_capacity = True

    def __post_init__(self) -> None:
        self._loss_for(())
        if self.anneal_steps < 2 or self.swap_rounds < 0:
            raise ValueError("anneal_steps must be at least 2, and swap_rounds at least 0")
        check_budget(self.budget)
        needed = _TRACED_CAPACITY if is_traced(self.budget) else bucket(int(np.max(self.budget)))
        labels = None if self.groups is None else dense_labels(self.groups)
        self.__dict__.update(
            max_budget=self.capacity or needed,
            keep=self.keep if is_traced(self.keep) else _checked_keep(self.keep),
            groups=labels,
            group_sizes=GroupSizes.of(labels, self.capacity or needed, shared=self.traits is not None),
        )

    @property
    def revision(self) -> int:  # type: ignore[override]
        return 1 if self.ridge is None else 2

    @property
    def max_iterations(self) -> int:
        return self.anneal_steps + 1 + self.swap_rounds

    @property
    def n_classes(self) -> int | None:
        return self._loss.n_classes

    @property
    def differentiable(self) -> bool:
        return self.traits is None

    @property
    def layout(self) -> Hashable:
        return tuple(np.asarray(part).tobytes() for part in jax.tree.leaves((self.groups, self.keep)))

    def read(self, data: Sequence[Any]) -> Data:
        return as_data(data, keep_sparse=self._loss.takes_numpy)

    def first_tier(self, data: Data) -> Tier:
        if sparse.issparse(data.X) or (self.traits and self.traits.constraints is not None):
            return Tier.ONLY_NUMPY
        if data.X.size + self.working_bytes(data) > _BRIEF_SIZE:
            return Tier.OPTIMISED
        return Tier.NUMPY if self._loss.takes_numpy and type(self) is AnnealedDilution else Tier.QUICK

    def check(self, data: Data) -> None:
        inputs = data.X.shape[1]
        if self.groups is not None and len(self.groups) != inputs:
            raise ValueError(f"groups has {len(self.groups)} labels, but X has {inputs} inputs")
        keep = np.zeros(0, int) if is_traced(self.keep) else np.asarray(self.keep)
        keep = np.flatnonzero(keep) if keep.dtype == bool else keep.astype(int)
        if ((keep < 0) | (keep >= inputs)).any():
            raise ValueError(f"keep holds {keep.tolist()}, but the inputs are numbered 0 to {inputs - 1}")
        if self.start is not None and self.start.mask.shape[-1] != inputs:
            raise ValueError(f"start has {self.start.mask.shape[-1]} inputs, but X has {inputs}")
        if self.allowed is not None and np.shape(self.allowed) != (inputs,):
            raise ValueError(f"allowed has the shape {np.shape(self.allowed)}, but X has {inputs} inputs")
        check_budget(
            self.budget, self._sizes(inputs).groups, of="inputs" if self.groups is None else "groups"
        )
        check_budget(self.budget, self.max_budget, of="connections that `capacity` gives room for")
        forced = len(np.unique(keep if self.groups is None or is_traced(self.groups) else self.groups[keep]))
        if not is_traced(self.budget) and self.budget < forced:
            raise ValueError(f"budget {self.budget} is too small: keep alone takes {forced}")
        if not is_traced(self.ridge) and self.ridge is not None and not 0 <= self.ridge < np.inf:
            raise ValueError(f"ridge must be 0 or more, not {self.ridge}")
        if not is_traced(self.r_start, self.r_end) and not 0 < self.r_start <= self.r_end < 1:
            raise ValueError("the penalties must satisfy 0 < r_start <= r_end < 1")
        self._loss.check(data)

    def given_code(self, data: Data, key: Array) -> Any:
        return given_loss(self._loss_for(data.y.shape[1:]), data)

    def working_bytes(self, data: Data) -> int:
        rows, inputs = data.X.shape
        width = self._sizes(inputs).most_inputs + 8
        outputs = math.prod(self._loss.shape(data.y))
        hessians = 1 if self._loss.quadratic else outputs
        return 4 * width * (hessians * rows + outputs * inputs) * data.X.dtype.itemsize

    def init(self, data: Sequence[Any], key: Array | None) -> tuple[Problem, AnnealedState]:
        data = self.read(data)
        inputs, dtype = data.X.shape[1], data.X.dtype
        loss = self._loss_for(data.y.shape[1:])
        targets, mean, scale, curvature = loss.standardised(loss.targets(data.y), data.weight)
        mean = mean.reshape(loss.shape(data.y))
        allowed = xp.ones(inputs, bool) if self.allowed is None else xp.asarray(self.allowed)
        # Gates pay where rows are scarce. Elsewhere swaps do as well, so a large table takes few steps.
        rows, width = data.weight.sum(), allowed.sum(dtype=dtype)
        share = xp.maximum(width / (2 * rows), _SMALL_CELLS / (rows * width))
        steps = xp.maximum(share * self.anneal_steps, _FEWEST_ANNEAL_STEPS)
        steps = xp.minimum(steps, self.anneal_steps).astype(xp.int32)
        kind = SparseMatrix if sparse.issparse(data.X) else StandardisedMatrix
        matrix = kind.of(data, allowed, self.traits.bounds if self.traits else None)
        problem = Problem(matrix, targets, mean, scale, curvature, allowed, steps)

        search = self._search(problem)
        most, least = xp.minimum(self.max_budget, search.allowed.sum()), search.forced.sum()
        y, gates, zero = (xp.zeros(shape, dtype) for shape in ((mean.size, inputs), search.groups.size, ()))
        state = AnnealedState(
            subset=Subset(gates > 0, y, y[:, 0], zero),
            momentum=Momentum(y, y, y, zero),
            s=gates,
            r=zero,
            strength=gates,
            iteration=xp.int32(0),
            status=Status.first(budget_fits(self.budget, most, least=least), self._loss.accepts(data)),
        )
        return problem, state if self.start is None else self._warm(problem, state, self.start)

    def step(
        self, problem: Problem, state: AnnealedState, key: Array
    ) -> tuple[AnnealedState, AnnealedRecord]:
        annealing = state.iteration < problem.anneal_steps
        running = state.status == Status.RUNNING
        state = when(annealing, lambda state: self._anneal(problem, state), state)
        state = when(~annealing & running, lambda state: self._swap(problem, state), state)
        gates = state.s if self.record_gates else state.s[:0]
        record = AnnealedRecord(state.subset.value, state.r, gates, (state.s > 0).sum(dtype=xp.int32))
        return replace(state, iteration=state.iteration + 1), record

    def finish(self, problem: Problem, state: AnnealedState) -> Result:
        search = self._search(problem)
        (mask, y, intercept, _), scores = search.finish(state.subset, self._polish)
        if self._calibrated:
            affine = log_odds_map(scores, problem.targets, problem.matrix.weight)
            y, intercept = affine[:, 1:] @ y, affine[:, 1:] @ intercept + affine[:, 0]
        elif self._loss.ignores_shift:
            intercept = intercept - intercept.mean()
        shape = problem.target_mean.shape
        model = Linear(
            weights=(problem.target_scale * y).T.reshape(-1, *shape),
            bias=problem.target_scale * intercept.reshape(shape) + problem.target_mean,
            mask=search.groups.spread(mask),
            connections=mask.sum(dtype=xp.int32),
            scaling=problem.matrix.scaling,
        )
        return Result(model, state, Status.ended(state.status))

    def resume(self, problem: Problem, state: AnnealedState) -> AnnealedState:
        """A finished state, set to go on at this solver's smaller budget from its largest weights."""
        sizes = self._search(problem).groups.norms(state.subset.weights)
        return replace(
            state,
            strength=xp.where(state.subset.mask, sizes, -1),
            iteration=problem.anneal_steps,
            status=Status.reopened(state.status),
        )

    def screening_scores(self, data: Data) -> Array:
        """(2, groups): each one's strength after the first step of annealing, and after the last."""
        problem, state = self.init(data, None)

        def advance(count: Array, carry: tuple[Array, AnnealedState]) -> tuple[Array, AnnealedState]:
            state = self._anneal(problem, replace(carry[1], iteration=count))
            return xp.where(count == 0, state.strength, carry[0]), state

        first, end = fori_loop(problem.anneal_steps, advance, (state.strength, state))
        return xp.stack([first, end.strength])

    def row_losses(self, model: Linear, data: Data) -> Array:
        """The loss's metric; the Brier score where the scores were calibrated after fitting."""
        scores, targets = model(data.X).reshape(len(data.y), -1).T, self._loss.targets(data.y)
        if calibrated := self._calibrated:
            return calibrated.brier(scores, targets)
        return self._loss_for(data.y.shape[1:]).metric(scores, targets, data.weight)

    @property
    def _loss(self) -> Loss:
        return self._loss_for(())

    def _loss_for(self, shape: tuple[int, ...]) -> Loss:
        """Where a row's target has this shape."""
        if callable(self.loss) and not isinstance(self.loss, Loss | type):
            return CallableLoss(self.loss, flat=not shape)
        return as_loss(self.loss, self.classes)  # type: ignore[arg-type]

    @property
    def _calibrated(self) -> ClassLoss | None:
        """The loss, if its scores are to be rescaled to log-odds."""
        loss = self._loss
        return loss if self.calibrate and isinstance(loss, ClassLoss) and not loss.gives_log_odds else None

    @property
    def _polish(self) -> Polish:
        loss = self._loss
        if self.ridge is None and self.traits and isinstance(loss, ClassLoss) and loss.gives_log_odds:
            return by_evidence
        polish = as_given if self.ridge is not None else sharpened if self.n_classes else unpenalised
        return functools.partial(polish, exact=self.differentiable)

    def _sizes(self, inputs: int) -> GroupSizes:
        return self.group_sizes or GroupSizes(inputs, min(self.max_budget, inputs))

    def _search(self, problem: Problem) -> Search:
        matrix, traits, default_ridge = problem.matrix, self.traits, 1.0 if self.n_classes else 1e-3
        given = None if self.ridge is None else xp.maximum(self.ridge / problem.curvature, _LEAST_RIDGE)
        ridge = xp.full_like(matrix.mean, default_ridge if given is None else given)
        groups, effects = Groups.of(self.groups, self._sizes(len(ridge))), None
        if traits and traits.levels is not None:
            curvature = self._loss.null_curvature(problem.targets, matrix.weight)
            effects = RandomEffects.of(traits.levels, groups, matrix.gain, curvature)
        ridge = ridge * traits.share if traits else ridge
        objective = Objective(
            self._loss_for(problem.target_mean.shape), problem.targets, matrix.weight, ridge, effects
        )
        forced = groups.holding(xp.asarray(self.keep))
        allowed = groups.total(problem.allowed.astype(xp.int32)) > 0
        pairs = xp.asarray(traits.pairs) if traits else None
        return Search(
            matrix, groups, objective, forced, allowed, pairs, traits.constraints if traits else None
        )

    def _warm(self, problem: Problem, state: AnnealedState, start: Linear) -> AnnealedState:
        matrix, groups, objective, *_ = self._search(problem)
        coef = xp.asarray(start.coef, state.r.dtype).reshape(len(matrix.mean), -1).T
        centre = coef @ matrix.scaling.mean + xp.ravel(start.intercept - problem.target_mean)
        y = coef * matrix.scaling.scale / problem.target_scale
        intercept = (centre / problem.target_scale).astype(y.dtype)
        pull = groups.norms(matrix.rmatvec(objective.terms(matrix.matvec(y) + intercept[:, None]).slope))
        # The start's inputs rank first, by weight; the others fill a larger budget, by gradient.
        kept = groups.total(xp.asarray(start.mask, y.dtype)) > 0
        strength = xp.where(kept, groups.norms(y), -1 / (1 + pull))
        subset = state.subset._replace(weights=y, intercept=intercept)
        return replace(state, subset=subset, strength=strength, iteration=problem.anneal_steps)

    def _anneal(self, problem: Problem, state: AnnealedState) -> AnnealedState:
        dtype = state.r.dtype
        count, last = state.iteration.astype(dtype), (problem.anneal_steps - 1).astype(dtype)
        unit = problem.matrix.weight.sum() * self._loss.typical_curvature
        r = (unit * self.r_start * (self.r_end / self.r_start) ** (count / last)).astype(dtype)
        subset, momentum, gates, strength = anneal(
            self._search(problem),
            state.subset,
            state.momentum,
            count,
            r,
            unit,
            xp.asarray(self.budget, dtype),
        )
        return replace(state, subset=subset, momentum=momentum, s=gates, r=r, strength=strength)

    def _swap(self, problem: Problem, state: AnnealedState) -> AnnealedState:
        """Round the gates, the first time; from then on, one round of swaps."""
        search = self._search(problem)
        rounding = state.iteration == problem.anneal_steps
        rank = xp.where(search.forced, xp.inf, xp.where(search.allowed, state.strength, -xp.inf))
        subset = when(
            rounding,
            lambda old: old._replace(
                mask=top_mask(rank, self.budget, self.max_budget), value=xp.full_like(old.value, xp.inf)
            ),
            state.subset,
        )
        subset, improved = search.improve(subset, rounding, state.status == Status.RUNNING)
        status = xp.where(improved, state.status, xp.int32(Status.CONVERGED))
        return replace(state, subset=subset, s=subset.mask.astype(state.s.dtype), status=status)


def _checked_keep(keep: Any) -> Any:
    """Indices, or a bool for each input, as one array."""
    array = np.atleast_1d(() if keep is None else keep)
    if array.size and array.dtype.kind not in "biu":
        raise ValueError(f"keep must hold the indices of inputs, not {keep!r}")
    return array if array.size else ()
