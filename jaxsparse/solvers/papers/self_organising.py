"""Self-organising development of a sparse span-lateral inhibition network, after Yang, Wang, Dai and Yang."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax

from jaxsparse.core.batching import when
from jaxsparse.core.budget import check_count
from jaxsparse.core.data import Data, as_data
from jaxsparse.core.pytree import is_traced, pytree, static
from jaxsparse.core.scaling import Scaling
from jaxsparse.core.shuffle import shuffled
from jaxsparse.core.status import Status
from jaxsparse.models.architecture import Architecture, layer_widths
from jaxsparse.models.lattice import small_world_mask
from jaxsparse.models.network import Network
from jaxsparse.solvers.base import Result, Solver
from jaxsparse.solvers.papers.backpropagation import Learner, Samples
from jaxsparse.solvers.papers.contribution import contribution_rates, link_to_grow, link_to_prune
from jaxsparse.solvers.papers.descent import Structure, descend
from jaxsparse.solvers.papers.links import Links

_RANGES = {
    "density": (0, 1),
    "rewiring": (0, 1),
    "peak": (1, np.inf),
    "final": (0, np.inf),
    "rate": (0, np.inf),
}


@pytree
class Problem:
    """Each row has standardised inputs, raw targets and a weight. Those past `counted` have weight 0."""

    rows: Array
    counted: Array
    scaling: Scaling
    first_links: Array
    architecture: Architecture = static()
    flat: bool = static()

    def samples(self, order: Array | slice = slice(None)) -> Samples:
        rows, inputs = self.rows[order], self.architecture.inputs
        return Samples(rows[:, :inputs], rows[:, inputs:-1], rows[:, -1])


@pytree
class OrganisingState:
    """`weights.blocks[α, β]` is the paper's ω from layer α to layer β; layer −1 holds the biases."""

    weights: Links
    optimiser_state: Any
    structure: Structure
    connections: Array
    epoch: Array
    status: Array


class OrganisingRecord(NamedTuple):
    """An epoch's mean squared error, each row's taken just before learning from it, and its link count."""

    loss: Array
    connections: Array


@pytree
class SelfOrganisingDevelopment(Solver):
    """The 2019 paper's sS-LINN: a small-world network grows, is pruned, and learns by per-sample descent.

    The paper leaves its rate, schedule and scaling open, so this is a reading of it; docs/reproduction.md
    has the details. Inputs are standardised and targets are not, so they should be near 1 in size. The link
    count follows from the layer sizes. `Development` takes a budget, and is far quicker and more accurate.

    Args:
        hidden: the width of each hidden layer.
        epochs: the most passes over the rows.
        rate: the first learning rate; it falls in a straight line to 0.
        tolerance: stop once pruning is over and the mean squared error is below it.
        density: the share of all possible links at the start (eq. 3).
        rewiring: the chance p that a link of the starting lattice moves.
        add_links: add the random links instead of moving old ones (Newman-Watts, not Watts-Strogatz).
        peak: the link count after growth, as a multiple of the first.
        final: the link count after pruning, as a multiple of the first.
        growth_threshold: c_sg. Only units with a higher contribution rate gain links.
        pruning_threshold: c_sp. Only units with a lower contribution rate lose links.
        growth_epochs: the epochs over which links are added, one at a time.
        pruning_epochs: those over which links are then removed. Both shrink to fit into `epochs`.
        by_contribution: rank units by contribution rate (eq. 4); if False, at random.
        span: whether a layer may link to every later one.
        inhibition: whether hidden units inhibit their neighbours.
        optimiser: an optax transformation, whose updates are multiplied by the falling rate and by the row's
            weight over the mean weight. The default is `optax.sgd(1.0)`.
    """

    hidden: tuple[int, ...] = static(default=(50,))
    epochs: int = static(default=3000)
    rate: Any = 0.15
    tolerance: Any = 1e-7
    density: Any = 0.21
    rewiring: Any = 0.1
    add_links: bool = static(default=False)
    peak: Any = 1.2
    final: Any = 0.9
    growth_threshold: Any = 0.0
    pruning_threshold: Any = np.inf
    growth_epochs: int = static(default=50)
    pruning_epochs: int = static(default=70)
    by_contribution: Any = True
    span: bool = static(default=True)
    inhibition: bool = static(default=True)
    optimiser: optax.GradientTransformation | None = static(default=None)

    runs_in_lanes: ClassVar[int] = 64

    def __post_init__(self) -> None:
        object.__setattr__(self, "hidden", layer_widths(self.hidden))

    @classmethod
    def dense(cls, hidden: tuple[int, ...], **settings: Any) -> SelfOrganisingDevelopment:
        """The dense S-LINN: every link, and no development."""
        return cls(hidden, density=1.0, peak=1.0, final=1.0, **settings)

    @property
    def max_iterations(self) -> int:
        return self.epochs

    def check(self, data: Data) -> None:
        for name in ("epochs", "growth_epochs", "pruning_epochs"):
            check_count(name, getattr(self, name))
        for name, (low, high) in _RANGES.items():
            if not is_traced(value := getattr(self, name)) and not low <= value <= high:
                raise ValueError(f"{name} must be between {low} and {high}, not {value}")
        if not is_traced(self.peak, self.final) and self.final > self.peak:
            raise ValueError(f"final ({self.final}) must not exceed peak ({self.peak})")

    def init(self, data: Sequence[Any], key: Array) -> tuple[Problem, OrganisingState]:
        X, y, weight = as_data(data)
        targets, counts = y.reshape(len(X), -1), weight > 0
        architecture = Architecture(X.shape[1], self.hidden, targets.shape[1], self.span, self.inhibition)
        scaling = Scaling.learn(X, weight)
        rows = jnp.column_stack([scaling.apply(X), targets, weight * counts.sum() / weight.sum()])
        rows = jnp.where(counts[:, None], rows, 0)[jnp.argsort(~counts, stable=True)]

        links = _whole(self.density * architecture.max_links + 0.5)
        mask = small_world_mask(key, architecture, links, self.rewiring, add=self.add_links)
        links = mask.sum(dtype=jnp.int32)
        problem = Problem(rows, counts.sum(), scaling, links, architecture, y.ndim == 1)
        drawn = jax.random.uniform(jax.random.fold_in(key, 0), (1 + len(mask), mask.shape[1]), X.dtype)
        learnt, structure = _taken_apart(Network(drawn[1:], drawn[0], mask, scaling, architecture))
        running = jnp.int32(Status.RUNNING)
        return problem, OrganisingState(
            learnt, self._optimiser.init(learnt), structure, links, jnp.int32(0), running
        )

    def step(
        self, problem: Problem, state: OrganisingState, key: Array
    ) -> tuple[OrganisingState, OrganisingRecord]:
        due, developed = self._schedule(problem, state.epoch + 1)
        changes = jnp.where(state.status == Status.RUNNING, due, state.connections) != state.connections
        state = when(changes, lambda state: self._develop(problem, state, due, key), state)

        samples = problem.samples(shuffled(key, problem.counted, len(problem.rows)))
        dtype = samples.x.dtype
        rate = jnp.asarray(self.rate * (1 - state.epoch.astype(dtype) / self.epochs), dtype)
        learner = Learner(state.weights, state.optimiser_state)
        learner, errors = descend(
            problem.architecture, self._optimiser, samples, state.structure, rate, learner
        )

        loss = errors / (problem.counted * problem.architecture.outputs).astype(dtype)
        status = jnp.where(developed & (loss < self.tolerance), Status.CONVERGED, Status.RUNNING)
        status = jnp.where(jnp.isfinite(loss), status, Status.DIVERGED).astype(jnp.int32)
        state = OrganisingState(*learner, state.structure, state.connections, state.epoch + 1, status)
        return state, OrganisingRecord(loss, state.connections)

    def finish(self, problem: Problem, state: OrganisingState) -> Result:
        status = Status.ended(state.status)
        return Result(_network(problem, state, problem.scaling), state, status)

    def row_losses(self, model: Network, data: Data) -> Array:
        return jnp.square(model(data.X) - data.y).reshape(len(data.X), -1).mean(1)

    def given_code(self, data: Data, key: Array) -> Any:
        return self.optimiser and self.optimiser.update(data.y, self.optimiser.init(data.y), data.y)

    def working_bytes(self, data: Data) -> int:
        units = sum(self.hidden) + data.X.shape[1]
        return (2 * len(data.X) * units + 8 * units**2 + 2 * self.epochs) * data.X.dtype.itemsize

    @property
    def _optimiser(self) -> optax.GradientTransformation:
        return self.optimiser or optax.sgd(1.0)

    def _schedule(self, problem: Problem, epoch: Array) -> tuple[Array, Array]:
        """The link count that is due in this epoch (the first is 1), and whether it is the final one."""
        planned = self.growth_epochs + self.pruning_epochs
        end = min(planned, self.epochs)
        turn = self.growth_epochs * end // planned
        first, most = problem.first_links, problem.architecture.max_links
        peak = jnp.minimum(_whole(self.peak * first), most)
        final = jnp.minimum(_whole(self.final * first + 0.5), peak)
        grown = (peak - first) * epoch // max(turn, 1)
        pruned = (peak - final) * (jnp.minimum(epoch, end) - turn) // (end - turn)
        return jnp.where(epoch <= turn, first + grown, peak - pruned), epoch >= end

    def _develop(self, problem: Problem, state: OrganisingState, due: Array, key: Array) -> OrganisingState:
        """Steps 2 and 3: add or remove links one at a time, until the count is due or no unit qualifies."""
        architecture, (x, _, weight) = problem.architecture, problem.samples()
        network = _network(problem, state, Scaling.identity(architecture.inputs, x.dtype))
        activity = jnp.concatenate([weight @ jnp.abs(x), weight @ network.activities(x)[0]])
        growing = due > state.connections

        def change_one(number: Array, network: Network) -> Network:
            weight, bias, *chance = jax.random.uniform(jax.random.fold_in(key, number), (3, *activity.shape))
            rates = contribution_rates(architecture, network.masked()[0], activity)
            rates = jnp.where(self.by_contribution, rates, chance[0])
            grown = growing & link_to_grow(architecture, network.mask, rates, self.growth_threshold)
            pruned = ~growing & link_to_prune(architecture, network.mask, rates, self.pruning_threshold)
            return replace(
                network,
                weights=jnp.where(grown, weight[0].astype(x.dtype), network.weights),
                bias=jnp.where(network.bias_mask, network.bias, bias[0].astype(x.dtype)),
                mask=network.mask & ~pruned | grown,
            )

        network = lax.fori_loop(jnp.int32(0), jnp.abs(due - state.connections), change_one, network)
        weights, structure = _taken_apart(network)
        return replace(
            state, weights=weights, structure=structure, connections=network.mask.sum(dtype=jnp.int32)
        )


def _whole(count: Any) -> Array:
    """Round down, but not for a rounding error: 1.2 · 15 is 18."""
    return jnp.floor(count * (1 + 1e-6)).astype(jnp.int32)


def _network(problem: Problem, state: OrganisingState, scaling: Scaling) -> Network:
    architecture = problem.architecture
    mask, _ = state.structure.mask.join(architecture)
    return Network(*state.weights.join(architecture), mask, scaling, architecture, problem.flat)


def _taken_apart(network: Network) -> tuple[Links, Structure]:
    return Links.split(network.architecture, *network.masked()), Structure.of(network)
