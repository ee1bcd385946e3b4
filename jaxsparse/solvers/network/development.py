"""The default solver for networks: thin, thick and thin again, with second-order fitting."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsparse.core.budget import bucket, check_budget
from jaxsparse.core.data import Data, as_data
from jaxsparse.core.implicit import constant
from jaxsparse.core.programs import Tier
from jaxsparse.core.pytree import is_traced, pytree, select, static
from jaxsparse.core.status import Status
from jaxsparse.models.architecture import Architecture
from jaxsparse.models.network import Network
from jaxsparse.solvers.base import Result
from jaxsparse.solvers.network.base import NetworkSolver, Record, Unscaler
from jaxsparse.solvers.network.convergence import converged, differentiable
from jaxsparse.solvers.network.course import Course
from jaxsparse.solvers.network.initial import initial_network, units_for
from jaxsparse.solvers.network.objective import Slots
from jaxsparse.solvers.network.rewiring import grow, pad
from jaxsparse.solvers.network.rule import KINDS, Growth, Penalty, develop, kinds_of
from jaxsparse.solvers.network.sampling import counted_first, sample_rows, unevenness
from jaxsparse.solvers.network.table_objective import BLOCK, TableObjective

_TRACED_CAPACITY, _MOST_LINKS = 64, 4096
# Up to this `work`, optimising the code takes longer than it saves on one fit.
_BRIEF_WORK = 1e8
# Up to this many multiplications in an iteration, converging takes a few seconds at most.
_BRIEF_CONVERGENCE = 5e7
_STEADY_ROWS_A_LINK = 4
# On a noisy table, the hidden units get this many times the ridge that the evidence asks for.
_CAUTION = 3.0
# The ridge is capped for the first rounds, or the evidence would shut the new units off.
_UNJUDGED_ROUNDS, _FIRST_RIDGE, _RIDGE_RANGE, _BIAS_RIDGE = 4, 0.01, (1e-9, 1e4), 1e-6


class Problem(NamedTuple):
    """The shape is found on the objective's first `sample` blocks. The second round starts at `initial`."""

    objective: TableObjective
    unscaler: Unscaler
    sample: Array
    initial: Network


class DevelopmentState(NamedTuple):
    """`growth` holds the network of standardised data, and its ridge."""

    growth: Growth
    round: Array
    status: Array


@pytree
class Development(NetworkSolver):
    """Fit a span-lateral inhibition network with exactly `budget` links.

    It starts from a small-world network with more links than that, grows it by gradient, and prunes it by the
    optimal brain surgeon. Between changes it takes Levenberg-Marquardt steps, with a ridge that the evidence
    sets. An iteration of a run is one round of the `Course`. It is far more exact in float64.

    Args:
        budget: the feed-forward and span links to end with.
        hidden: the width of each hidden layer. By default there is one, as wide as the first links need.
        loss: "squared", "huber", "poisson", "gamma", "logistic" or a `Loss`.
        classes: the number of classes, for "logistic".
        span: whether links may skip layers.
        inhibition: whether hidden units inhibit their neighbours.
        activation: "sigmoid", "tanh" or "relu".
        rewiring: the chance that a link of the first lattice moves.
        ridge: a fixed penalty on each squared weight, against the sum of squared errors or the deviance.
        course: the lengths of the phases.
        capacity: the largest budget that the compiled code serves; by default this one, rounded up.
        converge: after the course, fit on until the weights and the ridge are stationary, as exact
            derivatives need. By default it does so for a small network in float64.
        trim: leave out of each round the few rows whose residual is a gross error, for the squared loss.
        traits: what the estimators know of the inputs.

    >>> import jaxsparse as js
    >>> X = np.random.default_rng(0).uniform(-1, 1, (200, 3))
    >>> run = js.fit(js.Development(budget=12), (X, X[:, 0] * X[:, 2]))
    >>> int(run.model.connections), bool(np.std(run.model(X) - X[:, 0] * X[:, 2]) < 0.01)
    (12, True)
    """

    rewiring: Any = 0.1
    ridge: Any = None
    course: Course = dataclasses.field(default_factory=Course)
    capacity: int | None = static(default=None)
    converge: bool | None = static(default=None, kw_only=True)
    max_budget: int = static(init=False)

    revision = 4
    shares_capacity = True

    def __post_init__(self) -> None:
        super().__post_init__()
        known = _TRACED_CAPACITY if is_traced(self.budget) else int(np.max(self.budget))
        object.__setattr__(
            self, "max_budget", self.capacity or bucket(known, 16, steps=8 if known > 64 else 4)
        )

    @property
    def max_iterations(self) -> int:
        return self.course.rounds

    @property
    def differentiable(self) -> bool:
        return self.traits is None

    def default_width(self, inputs: int, outputs: int) -> int:
        return units_for(self.course.most_links(self.max_budget)[0], inputs, outputs)

    def check(self, data: Data) -> None:
        super().check(data)
        check_budget(self.budget, _MOST_LINKS, of="links that Development fits; MinibatchDilution takes more")
        check_budget(self.budget, self.max_budget, of="connections that `capacity` gives room for")
        if not is_traced(self.ridge) and self.ridge is not None and not 0 < self.ridge < np.inf:
            raise ValueError(f"ridge must be above 0, not {self.ridge}")
        if not is_traced(self.rewiring) and not 0 <= self.rewiring <= 1:
            raise ValueError(f"rewiring is a chance, from 0 to 1, not {self.rewiring}")

    def work(self, data: Data) -> float:
        """Roughly the multiplications in one iteration on the thick network."""
        architecture = self._working(self.architecture(data))
        size, rows = (
            self._sizes(architecture)[-1],
            sample_rows(np.float64(len(data.X)), np.float64(self.max_budget)),
        )
        return float(rows * architecture.outputs + size) * size**2

    def first_tier(self, data: Data) -> Tier:
        # In float32, or with few rows for each link, training magnifies how two builds differ in rounding.
        rows = 0 if is_traced(data.weight) else np.count_nonzero(data.weight)
        is_steady = data.X.dtype == np.float64 and rows >= _STEADY_ROWS_A_LINK * self.max_budget
        return Tier.QUICK if is_steady and self.work(data) <= _BRIEF_WORK else Tier.OPTIMISED

    def working_bytes(self, data: Data) -> int:
        size = self._sizes(self._working(self.architecture(data)))[-1]
        return (3 * (data.X.size + data.y.size) + 4 * size * (2 * size + BLOCK)) * data.X.dtype.itemsize

    def init(self, data: Sequence[Any], key: Array) -> tuple[Problem, DevelopmentState]:
        data = as_data(data)
        rows, unscaler = self.standardised(data)
        architecture, order = self._working(unscaler.architecture), counted_first(rows.weight, key)
        X, targets, weight = (part[order] for part in rows)
        objective = TableObjective.of(X, targets, weight, self.row_loss, self._sizes(architecture)[-1])

        links, varying = self.course.first_links(self._budget), jnp.abs(rows.X).max(0) > 0
        spans = jnp.minimum(
            jnp.where(links > 1, links // 3, links), self.span * varying.sum() * architecture.outputs
        )
        network = initial_network(
            key, architecture, links - spans, rows.X.dtype, rewiring=self.rewiring, inputs=varying
        )
        if self.span:
            relevance = jnp.abs(rows.X.T @ self.row_loss.terms(0 * rows.y.T, rows.y.T, rows.weight).slope.T)
            if self.traits:
                relevance /= jnp.sqrt(self.traits.share)[:, None]
            scores = jnp.pad(
                relevance, ((0, architecture.units), (architecture.units, 0)), constant_values=-1
            )
            network = grow(network, scores, network.connections + spans, varying)
        wanted = sample_rows(jnp.sum(rows.weight > 0), self._budget, unevenness(rows, self.n_classes))
        sample = jnp.maximum(jnp.ceil(wanted / BLOCK - 1e-3), 1).astype(jnp.int32)

        linear = Network(
            0 * network.weights,
            0 * network.bias,
            network.mask & architecture.direct,
            network.scaling,
            architecture,
        )
        growth = Growth.start(linear, _FIRST_RIDGE, varying)
        status = self._first_status(data, min(self.max_budget, architecture.max_links))
        state = DevelopmentState(growth, jnp.int32(0), status)
        return Problem(objective, unscaler, sample, network), state

    def step(self, problem: Problem, state: DevelopmentState, key: Array) -> tuple[DevelopmentState, Record]:
        course, before, done, every = self.course, state.growth, state.round + 1, problem.objective.blocks
        objective = dataclasses.replace(problem.objective, blocks=course.blocks(done, problem.sample, every))
        if self.trim:
            # Suspects sit out the first rounds, or the units would fit a gross error before it stood out.
            trimmed = objective.trimmed(before.network, suspected=done <= _UNJUDGED_ROUNDS)
            objective = select(done > 1, trimmed, objective)
        objective, architecture = objective.adapted(before.network), before.network.architecture
        count, polishing = before.network.connections, done > course.shaping
        # Only a resumed run has too many links here. It loses them gently, and its clock waits.
        surplus = (state.round == course.resumed) & (count > self._budget)
        links = course.links(done, self._budget, problem.initial.connections * (self._budget > 1))
        links = jnp.where(surplus, jnp.maximum(self._budget, 7 * count // 8), links)
        growth = develop(
            objective,
            before,
            links=jnp.where(done == 1, count, links),
            budget=self._budget,
            iterations=jnp.where(state.status == Status.RUNNING, course.steps(self._budget), 0),
            sizes=self._sizes(architecture),
            ridge_range=self._ridge_range(done, before.ridge.dtype),
            tolerance=course.tolerance,
            caution=_CAUTION,
            share=jnp.asarray(self.traits.share) if self.traits else None,
        )
        # The first round fitted the span links alone. The hidden units start on top of that linear model.
        first, linear = problem.initial, growth.network
        first = dataclasses.replace(
            first, weights=first.weights + linear.weights, bias=first.bias + linear.bias
        )
        growth = select(done == 1, before._replace(network=first, loss=growth.loss), growth)

        steady = polishing & (count == growth.network.connections) & (objective.blocks == every)
        gained = before.loss - growth.loss > course.tolerance * growth.loss
        status = jnp.where(steady & growth.stalled & ~gained, Status.CONVERGED, state.status).astype(
            jnp.int32
        )
        loss = self._recorded(growth.loss / 2 / objective.rows, architecture.outputs)
        return DevelopmentState(growth, done - surplus, status), Record(loss, count.astype(jnp.int32))

    def finish(self, problem: Problem, state: DevelopmentState) -> Result:
        network, whole = state.growth.network, problem.unscaler.architecture
        if self.differentiable:
            network = self._stationary(problem, state)
        if (added := whole.units - network.architecture.units) > 0:
            network = network.take(
                units=[np.pad(np.arange(whole.units - added), (0, added), constant_values=-1)]
            )
        model = problem.unscaler.model(pad(network, self._budget, state.growth.inputs))
        return Result(model, state, Status.ended(state.status))

    def resume(self, problem: Problem, state: DevelopmentState) -> DevelopmentState:
        """Prune to this budget, an eighth of the links a round; then regrow and prune once, and polish."""
        return state._replace(round=jnp.int32(self.course.resumed), status=Status.reopened(state.status))

    def _stationary(self, problem: Problem, state: DevelopmentState) -> Network:
        """The last network, converged if that is wanted, as a function of the rows and the ridge."""
        objective, growth = problem.objective, state.growth
        architecture = growth.network.architecture
        if self.trim:
            kept = constant(objective).trimmed(growth.network, suspected=jnp.bool_(False)).weight
            objective = dataclasses.replace(objective, weight=objective.weight * (kept == objective.weight))
        slots = Slots.of(growth.network, self._sizes(architecture)[-1])
        bounds = self._ridge_range(state.round, growth.ridge.dtype)
        penalty = Penalty.of(kinds_of(architecture, slots), len(KINDS), slots, bounds, _CAUTION)
        is_brief = objective.targets.size * len(slots.active) ** 2 <= _BRIEF_CONVERGENCE
        if is_brief and growth.ridge.dtype == np.float64 if self.converge is None else self.converge:
            growth = converged(constant(objective).adapted(growth.network), growth, slots, penalty)
        return differentiable(objective, growth, slots, penalty)

    @property
    def _budget(self) -> Array:
        """A bad budget has its status, and must only stay within the arrays."""
        return jnp.clip(jnp.asarray(self.budget), 0, self.max_budget).astype(jnp.int32)

    def _working(self, architecture: Architecture) -> Architecture:
        """Units of a lone hidden layer that the first links do not reach are never computed."""
        if len(architecture.hidden) != 1:
            return architecture
        return dataclasses.replace(
            architecture,
            hidden=(min(architecture.units, self.default_width(architecture.inputs, architecture.outputs)),),
        )

    def _sizes(self, architecture: Architecture) -> tuple[int, ...]:
        """The lengths of the parameter vector for a thin network and for a thick one."""
        peak = min(
            self.course.most_links(self.max_budget)[1] + 2 * len(architecture.hidden), architecture.max_links
        )
        thick, thin = (
            peak + architecture.shape[1],
            8 * round((1.5 * self.max_budget + architecture.outputs) / 8),
        )
        return (thin, thick) if thick > max(64, 1.3 * thin) else (thick,)

    def _ridge_range(self, done: Array, dtype: Any) -> tuple[Array, Array]:
        most = jnp.where(done > _UNJUDGED_ROUNDS, _RIDGE_RANGE[1], _FIRST_RIDGE)
        bounds = (_RIDGE_RANGE[0], most) if self.ridge is None else (self.ridge, self.ridge)
        low, high = (jnp.array([bound, bound, _BIAS_RIDGE], dtype) for bound in bounds)
        return low, high
