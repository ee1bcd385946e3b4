"""The solver for dynamic models: a network developed on the error of its own simulation."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsparse.core.budget import bucket, budget_fits, check_budget, check_count
from jaxsparse.core.pytree import entry, is_traced, pytree, select, static
from jaxsparse.core.scaling import Scaling
from jaxsparse.core.status import Status
from jaxsparse.models.architecture import Architecture, layer_widths
from jaxsparse.models.lags import Lags
from jaxsparse.models.narx import NARX
from jaxsparse.models.network import Network
from jaxsparse.solvers.base import Result, Solver
from jaxsparse.solvers.dynamic.objective import FreeRun
from jaxsparse.solvers.dynamic.schedule import Restart, Schedule, links_after, peak_links
from jaxsparse.solvers.dynamic.windows import GROUP_SAMPLES, Layout, Signals
from jaxsparse.solvers.network.base import Record
from jaxsparse.solvers.network.initial import initial_network
from jaxsparse.solvers.network.objective import Slots
from jaxsparse.solvers.network.pruning import prune
from jaxsparse.solvers.network.rewiring import pad
from jaxsparse.solvers.network.rule import Growth, develop

_TRACED_CAPACITY = 64
_START, _FEWEST_START_LINKS, _LINKS_A_UNIT, _FEWEST_UNITS = 1.8, 16, 10, 4
_LEAST_RIDGE, _SHUT, _TOLERANCE = 1e-14, 1e15, 1e-5
# Per sample. It keeps the first, linear fit unique where lags are exactly collinear.
_LINEAR_RIDGE = 1e-11


@pytree
class Problem:
    """The second round starts at `initial`. `scalings` are those of the inputs and of the outputs."""

    objective: FreeRun
    initial: Network
    scalings: tuple[Scaling, Scaling]
    flat: bool = static()


class FreeRunState(NamedTuple):
    """`growth` holds the network of standardised signals, and `best` the best that polishing has found.

    Attributes:
        first: the link count that pruning started from.
        linear_error: the linear model's one-step error: the scale of what the hidden units can add.
        stuck: whether the last cycle of regrowth came back to the links that it began with.
    """

    growth: Growth
    best: Growth
    first: Array
    linear_error: Array
    stuck: Array
    round: Array
    status: Array


@pytree
class FreeRunDevelopment(Solver):
    """Fit a `NARX` model with exactly `budget` links to the error of its free run.

    Its data is `(u, y)` or `(u, y, weight)`, with signals of shape (T,) or (T, channels). NaN marks a gap,
    and `u` is None for a plain time series. One run is one restart of `SparseNARX`. Use float64: slow or
    finely sampled systems need it.

    Args:
        budget: the feed-forward and span links to end with.
        output_lags: an integer n for 1…n, a sequence of lags, or one of those for each channel.
        input_lags: the same, for the inputs. Lag 0 is direct feed-through.
        hidden: the width of each hidden layer. By default there is one, sized from the capacity.
        horizon: the samples over which errors build up. By default there is no limit, or 1 with no input.
        restart: which restart this is. They differ in their first weights and in their ridge; 1 is linear.
        effort: scales the iterations.
        window: a longer record is simulated in windows of this many samples. Make it long beside the
            slowest mode.
        samples: fit only about this many, in windows spread over the record. By default all.
        polish: whether links are regrown and pruned again at the end.
        start: a fitted model with these lags and this budget, which is then only polished. Without
            `polish` it only gives the architecture.
        capacity: the largest budget that the compiled code serves; by default this one, rounded up.
        whiten: whether the errors are whitened by a noise model, as a log under feedback needs. By default
            those of odd restarts are.

    >>> import jaxsparse as js
    >>> from scipy.signal import lfilter
    >>> u = np.random.default_rng(0).normal(size=200)
    >>> run = js.fit(js.FreeRunDevelopment(budget=2), (u, lfilter([0, 1], [1, -0.5], u)))
    >>> run.model.kept_lags.names()
    ['y[t-1]', 'u[t-1]']
    """

    budget: Any
    output_lags: Any = static(default=2)
    input_lags: Any = static(default=2)
    hidden: Any = static(default=None)
    horizon: Any = None
    restart: Any = 0
    effort: float = static(default=1.0)
    window: int = static(default=1024)
    samples: int | None = static(default=None)
    polish: Any = True
    start: NARX | None = None
    capacity: int | None = static(default=None)
    whiten: Any = None
    max_budget: int = static(init=False)
    rounds: int = static(init=False)

    revision = 3
    in_sequence = True

    def __post_init__(self) -> None:
        check_budget(self.budget)
        check_count("window", self.window, 8)
        if not isinstance(self.effort, Real) or not 0 < self.effort < math.inf:
            raise ValueError(f"effort must be a positive number, not {self.effort!r}")
        horizon = 1 if self.horizon is None or is_traced(self.horizon) else self.horizon
        if np.asarray(horizon).dtype.kind not in "iuf" or not horizon >= 1:
            raise ValueError(f"horizon must be None or a number of samples, 1 or more, not {self.horizon!r}")
        known = _TRACED_CAPACITY if is_traced(self.budget) else int(np.max(self.budget))
        self.__dict__.update(
            output_lags=_hashable(self.output_lags),
            input_lags=_hashable(self.input_lags),
            hidden=None if self.hidden is None else layer_widths(self.hidden),
            max_budget=self.capacity or bucket(known, 16, steps=8),
            rounds=len(Schedule(2 * self.window, 1, self.effort).rounds),
        )

    @property
    def max_iterations(self) -> int:
        return self.rounds

    def read(self, data: Sequence[Any]) -> Any:
        signals = data if isinstance(data, Signals) else Signals.read(data)
        return signals.after_lags(self.lags(signals).max_lag)

    def lags(self, data: Any) -> Lags:
        """The lags of each of these signals' channels."""
        inputs = data.X.shape[1]
        return Lags.of(self.output_lags, self.input_lags if inputs else 0, data.y[0].size, inputs)

    def horizon_for(self, lags: Lags) -> Any:
        """The horizon given, or the default for these lags."""
        # Without an input, a free run soon forgets its start and has nothing else to follow.
        return (math.inf if any(lags.inputs) else 1) if self.horizon is None else self.horizon

    def architecture(self, lags: Lags) -> Architecture:
        """The network that these lags get."""
        if self.start is not None:
            return self.start.network.architecture
        terms, outputs = len(lags.terms), len(lags.outputs)
        links = int(_hidden_links(np.float64(self.max_budget), terms * outputs))
        units = max(math.ceil(links / min(terms + outputs, _LINKS_A_UNIT)), _FEWEST_UNITS)
        return Architecture(terms, units if self.hidden is None else self.hidden, outputs, activation="tanh")  # type: ignore[arg-type]

    def check(self, data: Any) -> None:
        lags = self.lags(data)
        data.check_length(lags.max_lag)
        check_budget(
            self.budget, self.architecture(lags).max_links, of="links that these lags and units allow"
        )
        check_budget(self.budget, self.max_budget, of="connections that `capacity` gives room for")
        if not is_traced(self.restart):
            check_count("restart", np.asarray(self.restart).item(), 0)
        if self.start is not None and self.start.lags != lags:
            raise ValueError(f"start has the lags {self.start.lags}, but this solver has {lags}")
        if self.start is not None and not is_traced(self.start, self.budget, self.polish) and self.polish:
            check_budget(
                self.budget, self.start.connections, least=self.start.connections, of="links in start"
            )

    def blank_model(self, data: Any) -> NARX:
        """A model without links. As `start`, it lets a search share its compiled code with a polish."""
        lags = self.lags(data)
        architecture, dtype = self.architecture(lags), data.X.dtype
        weights, inputs = np.zeros(architecture.shape, dtype), np.zeros(architecture.inputs, dtype)
        network = Network(
            weights, weights[0], weights > 0, Scaling(inputs, inputs + 1), architecture, data.y.ndim == 1
        )
        return NARX(network, lags)

    def working_bytes(self, data: Any) -> int:
        architecture = self.architecture(self.lags(data))
        at_once = min(len(data.X), GROUP_SAMPLES) * sum(architecture.shape)
        return int(
            8 * (at_once + architecture.max_links**2 + data.X.size + data.y.size) * data.X.dtype.itemsize
        )

    def init(self, data: Sequence[Any], key: Array) -> tuple[Problem, FreeRunState]:
        signals = self.read(data)
        lags, scalings, dtype = self.lags(signals), signals.scalings(), signals.X.dtype
        architecture = self.architecture(lags)
        weight = signals.weight * jnp.sum(signals.weight > 0) / signals.weight.sum()
        windows = Layout.of(len(weight), lags.max_lag, self.window).cut(
            signals.standardised(*scalings), signals.measured, weight.astype(dtype), self.samples
        )
        span = architecture.direct
        links = _hidden_links(self._budget, int(span.sum())).astype(jnp.int32)
        initial = initial_network(jax.random.fold_in(key, self.restart), architecture, links, dtype, gain=1.0)
        if self.start is not None:
            initial = select(self._is_started, _standardised(self.start, *scalings), initial)
        linear = replace(initial, weights=0 * initial.weights, bias=0 * initial.bias, mask=jnp.asarray(span))
        one = jnp.ones((), dtype)
        growth = Growth.start(linear)._replace(ridge=jnp.ones(4, dtype), damping=1e-12 * one)
        status = Status.first(budget_fits(self.budget, min(self.max_budget, architecture.max_links)))
        problem = Problem(FreeRun(windows, one, one, lags), initial, scalings, signals.y.ndim == 1)
        return problem, FreeRunState(
            growth, growth, jnp.int32(0), one, jnp.bool_(False), jnp.int32(0), status
        )

    def step(self, problem: Problem, state: FreeRunState, key: Array) -> tuple[FreeRunState, Record]:
        schedule, budget, before = self._schedule(problem), self._budget, state.growth
        this, architecture = schedule.at(state.round), before.network.architecture
        count, is_first = before.network.connections.astype(jnp.int32), state.round == 0
        objective, ridge_range = self._regularised(problem.objective, state, this.horizon)
        growth = develop(
            objective,
            before,
            links=jnp.where(is_first, count, links_after(this, state.first, budget, architecture.max_links)),
            budget=budget,
            iterations=jnp.where(state.status == Status.RUNNING, this.iterations, 0),
            sizes=(self._size(architecture),),
            ridge_range=ridge_range,
            tolerance=_TOLERANCE,
            kinds=_kinds,
            pruner=functools.partial(
                _prune_with_care, objective, this.spare & state.stuck & ~state.best.network.mask
            ),
        )
        record = Record(growth.loss / objective.observations, count)
        stuck = jnp.where(this.compare, (growth.network.mask == state.best.network.mask).all(), state.stuck)
        growth = select(this.compare & (state.best.loss <= growth.loss), state.best, growth)
        number, last = state.round + 1, jnp.where(self.polish, len(schedule.rounds), schedule.polishing)
        state = state._replace(
            growth=growth,
            best=select(this.compare, growth, state.best),
            stuck=stuck,
            round=jnp.where(
                number == schedule.pruning, schedule.first_pruning_round(state.first, budget), number
            ),
            status=jnp.where(number == last, jnp.int32(Status.CONVERGED), state.status),
        )
        return select(is_first, self._after_linear_fit(problem, state, record.loss), state), record

    def finish(self, problem: Problem, state: FreeRunState) -> Result:
        network = replace(pad(state.growth.network, self._budget), flat=problem.flat)
        model = NARX(network, problem.objective.lags).rescaled(*problem.scalings)
        return Result(model, state, Status.ended(state.status))

    def resume(self, problem: Problem, state: FreeRunState) -> FreeRunState:
        """Prune from the present count to this budget, as after the warm-up."""
        first = state.growth.network.connections.astype(jnp.int32)
        return state._replace(
            best=state.best._replace(loss=state.best.loss + jnp.inf),
            first=first,
            round=self._schedule(problem).first_pruning_round(first, self._budget),
            status=Status.reopened(state.status),
        )

    def row_losses(self, model: NARX, data: Any) -> Array:
        """The squared error of each sample, as a mean over the outputs."""
        return jnp.square(self.errors(model, data)).mean(1)

    def errors(self, model: NARX, data: Signals) -> Array:
        """(T, outputs): simulated less measured, in windows and at this solver's horizon."""
        scalings = data._replace(weight=data.measured.astype(data.X.dtype)).scalings()
        layout, network = Layout.of(len(data.X), model.max_lag, self.window), _standardised(model, *scalings)
        windows = layout.cut(data.standardised(*scalings), data.measured, data.weight)
        objective = FreeRun(
            windows, jnp.asarray(1 - 1 / self.horizon_for(model.lags), data.X.dtype), 1, model.lags
        )
        errors: Array = layout.join(objective.all_errors(network)) * scalings[1].scale
        return errors

    @property
    def _budget(self) -> Array:
        """A bad budget has its status, and must only stay within the arrays."""
        return jnp.clip(jnp.asarray(self.budget), 0, self.max_budget).astype(jnp.int32)

    @property
    def _is_started(self) -> Array:
        return jnp.logical_and(self.start is not None, self.polish)

    def _schedule(self, problem: Problem) -> Schedule:
        weight = problem.objective.windows.weight
        return Schedule(min(weight.shape[1], 2 * self.window), weight.size, self.effort)

    def _size(self, architecture: Architecture) -> int:
        """The length of a parameter vector that holds the most links of any round, and every bias."""
        span = architecture.inputs * architecture.outputs
        only_polishes = self.start is not None and self.capacity is None
        hidden = 0 if only_polishes else _hidden_links(np.float64(self.max_budget), span)
        links = max(span + int(hidden) + 2 * len(architecture.hidden[1:]), int(peak_links(self.max_budget)))
        return bucket(min(links, architecture.max_links) + architecture.shape[1], 32, 8)

    def _after_linear_fit(self, problem: Problem, state: FreeRunState, mean_square: Array) -> FreeRunState:
        """Add the hidden units, on paths that hardly act yet; or go on from `start`."""
        error, network = jnp.maximum(jnp.sqrt(mean_square), 1e-7), problem.initial
        linear, units, started = state.growth.network, network.architecture.units, self._is_started
        hidden = jnp.logical_not(Restart.of(self.restart).linear)
        weights = network.weights.at[:, units:].multiply(0.3 * error) * hidden + linear.weights
        bias, mask = network.bias * hidden + linear.bias, network.mask | linear.mask
        network = select(started, network, replace(network, weights=weights, bias=bias, mask=mask))
        state = state._replace(round=jnp.where(started, self._schedule(problem).polishing, state.round))
        # A start is near its optimum, where full damping would waste the first rounds.
        damping = jnp.where(started, error**2, 1)
        growth = Growth.start(network)._replace(ridge=jnp.full(4, error**2), damping=damping)
        first = jnp.maximum(network.connections, self._budget).astype(jnp.int32)
        return state._replace(growth=growth, first=first, linear_error=error)

    def _regularised(self, objective: FreeRun, state: FreeRunState, horizon: Array) -> tuple[FreeRun, Any]:
        """The objective of this round, and the least and the greatest ridge of each of `_kinds`."""
        own, dtype, is_first = (
            Restart.of(jnp.asarray(self.restart)),
            state.linear_error.dtype,
            state.round == 0,
        )
        # Over a short horizon a linear model can follow nonlinear effects by being unstable, and stay so.
        horizon = jnp.where(own.linear & ~is_first, jnp.inf, horizon)
        horizon = jnp.minimum(horizon, limit := jnp.minimum(own.horizon, self.horizon_for(objective.lags)))
        objective = replace(objective, memory=(1 - 1 / horizon).astype(dtype))
        # A limited horizon is a noise model already.
        whiten = (own.whiten if self.whiten is None else self.whiten) & jnp.isinf(limit) & ~is_first
        objective, variance, correlation = objective.with_noise_model(state.growth.network, whiten)
        # So many neighbouring residuals of a first-order process hold one observation's worth of evidence.
        most_redundant = jnp.maximum(objective.windows.weight.sum() / 20, 1)
        redundancy = jnp.clip((1 + correlation) / (jnp.maximum(1 - correlation, 0) + 1e-9), 1, most_redundant)

        # Left to itself the evidence would shut the units off before they have found anything.
        unit_prior = 2 * redundancy * variance
        least = jnp.array([own.smoothing * unit_prior, 0, 0, 0], dtype)
        most = jnp.array([jnp.maximum(least[0], unit_prior), variance / state.linear_error**2, _SHUT, _SHUT])
        shut, first = own.linear & (np.arange(4) < 2), _LINEAR_RIDGE * objective.observations
        ridges = [
            jnp.where(is_first, first, jnp.where(shut, _SHUT, one + _LEAST_RIDGE)) for one in (least, most)
        ]
        return replace(objective, redundancy=jnp.where(whiten | (self.restart == 0), redundancy, 1)), ridges


def _hashable(lags: Any) -> Any:
    return tuple(map(_hashable, lags)) if isinstance(lags, Iterable) and not isinstance(lags, str) else lags


def _hidden_links(budget: Any, span: int) -> Any:
    """The links that the hidden units start with."""
    xp = jnp if isinstance(budget, Array) else np
    return xp.maximum(xp.maximum(xp.round(_START * budget) - span, budget // 2), _FEWEST_START_LINKS)


def _standardised(model: NARX, inputs: Scaling, outputs: Scaling) -> Network:
    """The network of a raw model, for signals under these scalings and with no scaling of its own."""
    network = jax.tree.map(jnp.asarray, model).rescaled(inputs.inverse, outputs.inverse).network
    (weights, bias), scaling, count = network.masked(), network.scaling, network.architecture.inputs
    weights = weights.at[:count].divide(scaling.scale[:, None])
    weights, bias = (
        part.astype(inputs.mean.dtype) for part in (weights, bias - scaling.mean @ weights[:count])
    )
    return Network(weights, bias, network.mask, Scaling.identity(count, weights.dtype), network.architecture)


def _kinds(architecture: Architecture, slots: Slots) -> Array:
    """Each has its own ridge: into a unit (0), from a unit to an output (1), a span link (2), a bias (3).

    Where signals are sampled fast, a unit needs large input weights and a tiny output weight.
    """
    from_unit = jnp.where(slots.source < architecture.shape[0], 1, 3)
    return jnp.where(
        slots.target < architecture.units, 0, jnp.where(slots.source < architecture.inputs, 2, from_unit)
    )


def _prune_with_care(
    objective: FreeRun,
    spared: Array,
    network: Network,
    slots: Slots,
    covariance: Array,
    links: Any,
    budget: Any,
    inputs: Array,
) -> Network:
    """Prune once as usual and once sparing every unit, and keep the better.

    The loss of a whole unit is too large a move for the surgeon's quadratic model, and feedback magnifies it.
    """

    def attempt(needed: Array) -> tuple[Network, Array]:
        pruned = prune(
            network, slots, covariance, links, needed, inputs, spared=spared[slots.source, slots.target]
        )
        return pruned, objective.loss(pruned)

    attempts, losses = lax.map(attempt, jnp.array([budget, network.architecture.max_links]))
    best: Network = entry(attempts, jnp.nanargmin(losses))
    return best
