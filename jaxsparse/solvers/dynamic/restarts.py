"""Several networks under development side by side, each with its own start and its own caution."""

from __future__ import annotations

import dataclasses
import functools
import itertools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsparse.core.xla import quick_jit
from jaxsparse.models.architecture import Architecture
from jaxsparse.models.lags import Lags
from jaxsparse.models.narx import NARX
from jaxsparse.models.network import Network
from jaxsparse.solvers.dynamic.objective import FreeRun
from jaxsparse.solvers.dynamic.windows import Windows
from jaxsparse.solvers.network.initial import initial_network
from jaxsparse.solvers.network.objective import Slots
from jaxsparse.solvers.network.pruning import prune
from jaxsparse.solvers.network.rule import Growth, develop

_LEAST_RIDGE, _SHUT = 1e-14, 1e15
_TOLERANCE = 1e-5


class Recipe(NamedTuple):
    """How one restart is trained. No one recipe suits clean rigs and noisy plants alike.

    Attributes:
        horizon: the samples over which errors build up in training.
        wary: whether the evidence discounts residuals that are correlated in time.
        smooth: the least ridge on the hidden units' input weights; 1 holds them near the size of 1.
        linear: whether the hidden units are shut off.
    """

    horizon: float = np.inf
    wary: bool = False
    smooth: float = 0.0
    linear: bool = False


_RECIPES = (
    Recipe(wary=True),
    Recipe(linear=True),
    Recipe(smooth=6),
    Recipe(),
    Recipe(smooth=1.5),
    Recipe(horizon=2),
    # Short records can afford more restarts, and need the caution.
    *(Recipe(smooth=smooth) for smooth in (3, 5, 8, 12, 20)),
    Recipe(wary=True, smooth=3),
)


def portfolio(count: int, horizon: float) -> tuple[Recipe, ...]:
    """Recipes for `count` restarts, none with a longer horizon than this."""
    recipes = itertools.islice(itertools.cycle(_RECIPES), count)
    return tuple(recipe._replace(horizon=min(recipe.horizon, horizon)) for recipe in recipes)


class Round(NamedTuple):
    """Fit at this horizon for so many iterations, then move to `links` on the way to `budget`."""

    horizon: float
    iterations: int
    links: int
    budget: int


@dataclasses.dataclass(frozen=True)
class Restarts:
    """The restarts' state on the host. The leaves of `growth` have a row for each recipe.

    Attributes:
        linear_error: the one-step error of the linear model: the scale of what the hidden units can add.
    """

    growth: Growth
    recipes: tuple[Recipe, ...]
    lags: Lags
    linear_error: float

    @classmethod
    def start(
        cls,
        key: Array,
        linear: NARX,
        error: float,
        architecture: Architecture,
        links: int,
        recipes: tuple[Recipe, ...],
    ) -> Restarts:
        """Every span link at its least-squares value, and about `links` on paths that hardly act yet."""
        count = len(recipes)
        growth = jax.tree.map(np.array, _seedlings(key, links, architecture, count))
        network = growth.network
        span, error = np.s_[:, : architecture.inputs, architecture.units :], max(error, 1e-7)
        network.weights[..., architecture.units :] *= 0.3 * error
        shut = [recipe.linear for recipe in recipes]
        network.weights[shut] = network.bias[shut] = 0
        network.weights[span], network.mask[span] = linear.network.weights, True
        network.bias[:, architecture.units :] = linear.network.bias
        return cls(growth._replace(ridge=np.full((count, 4), error**2)), recipes, linear.lags, error)

    def advance(self, lanes: Windows, step: Round, size: int) -> Restarts:
        """One round of development. `size`, the length of the parameter vector, is compiled in."""
        horizon, wary, smooth, linear = map(np.array, zip(*self.recipes, strict=True))
        # Over a short horizon a linear model can follow nonlinear effects by being unstable, and stay so.
        memory = 1 - 1 / np.minimum(horizon, np.where(linear, np.inf, step.horizon))
        variance, correlation = self._residuals(lanes, memory)
        # So many neighbouring residuals of a first-order process hold one observation's worth of evidence.
        redundancy = np.clip((1 + correlation) / (1 - correlation + 1e-9), 1, None)
        redundancy = np.minimum(redundancy, max(np.asarray(lanes.weight).sum() / 20, 1))

        least, most = np.full((2, len(memory), 4), [[[_LEAST_RIDGE]], [[_SHUT]]])
        unit_prior = 2 * redundancy * variance + _LEAST_RIDGE
        least[:, 0] = smooth * unit_prior + _LEAST_RIDGE
        # Left to itself the evidence would shut the units off before they have found anything.
        most[:, 0], most[:, 1] = (
            np.maximum(least[:, 0], unit_prior),
            variance / self.linear_error**2 + _LEAST_RIDGE,
        )
        least[linear, :2] = most[linear, :2] = _SHUT

        objective = FreeRun(lanes, memory, np.where(wary, redundancy, 1.0), self.lags)
        growth = _develop(
            objective, self.growth, (least, most), step.iterations, step.links, step.budget, size
        )
        return dataclasses.replace(self, growth=jax.device_get(growth))

    def errors(self, lanes: Windows, horizon: float) -> Any:
        """(restarts,): the root-mean-square error of a simulation."""
        return np.sqrt(self._residuals(lanes, np.full(len(self.recipes), 1 - 1 / horizon))[0])

    def persistence(self, lanes: Windows) -> Any:
        """(restarts,): the correlation of a free run's error with the one before."""
        return self._residuals(lanes, np.ones(len(self.recipes)))[1]

    def only(self, index: int) -> Restarts:
        growth = jax.tree.map(lambda leaf: leaf[index, None], self.growth)
        return dataclasses.replace(self, growth=growth, recipes=(self.recipes[index],))

    def better_of(self, other: Restarts) -> Restarts:
        """Each restart from here or from `other`, wherever its last fit ended lower."""
        ours = self.growth.loss <= other.growth.loss
        growth = jax.tree.map(lambda a, b: np.where(ours, a.T, b.T).T, self.growth, other.growth)
        return dataclasses.replace(self, growth=growth)

    def disagreement(self, lanes: Windows, jury: Any) -> Any:
        """(restarts,): how far each strays from the `jury`'s median simulation, on an input not trained on.

        The recorded input played backwards has the same range and spectrum, but leads to other states.
        """
        outputs, signals = len(self.lags.outputs), np.array(lanes.signals)
        signals[:, outputs:] = signals[:, outputs:, ::-1]
        runs = self._weighted_errors(dataclasses.replace(lanes, signals=signals), np.ones(len(self.recipes)))
        return np.sqrt(np.square(runs - np.median(runs[jury], axis=0)).sum((1, 2, 3, 4)))

    def _residuals(self, lanes: Windows, memory: Any) -> tuple[Any, Any]:
        """The residuals' mean square, and their correlation with the one before."""
        errors = self._weighted_errors(lanes, memory)
        square = np.square(errors).sum((1, 2, 3, 4))
        return square, (errors[:, :, 1:] * errors[:, :, :-1]).sum((1, 2, 3, 4)) / (square + 1e-300)

    def _weighted_errors(self, lanes: Windows, memory: Any) -> Any:
        """(restarts, groups, steps, outputs, lanes), scaled so that their squares sum to the mean square."""
        return np.asarray(_errors(FreeRun(lanes, memory, memory, self.lags), self.growth.network))


def _axes(objective: FreeRun) -> Any:
    return FreeRun(None, 0, 0, objective.lags)  # type: ignore[arg-type]


@functools.partial(quick_jit, static_argnames=("architecture", "count"))
def _seedlings(key: Array, links: int, architecture: Architecture, count: int) -> Growth:
    def sow(index: Array) -> Growth:
        return Growth.start(
            initial_network(jax.random.fold_in(key, index), architecture, links, jnp.float64, gain=1.0)
        )

    return jax.vmap(sow)(jnp.arange(count))


@quick_jit
def _errors(objective: FreeRun, networks: Network) -> Array:
    def of_one(objective: FreeRun, network: Network) -> Array:
        errors: Array = lax.map(lambda group: objective.errors(network, group), objective.lanes)
        return errors * jnp.sqrt(objective.lanes.weight / objective.observations)[:, :, None]

    return jax.vmap(of_one, (_axes(objective), 0))(objective, networks)


@functools.partial(quick_jit, static_argnames="size")
def _develop(
    objective: FreeRun, growth: Growth, ridge_range: Any, iterations: int, links: int, budget: int, size: int
) -> Growth:
    def of_one(objective: FreeRun, growth: Growth, ridge_range: Any) -> Growth:
        return develop(
            objective,
            growth,
            links=links,
            budget=budget,
            iterations=iterations,
            sizes=(size,),
            ridge_range=ridge_range,
            tolerance=_TOLERANCE,
            kinds=_kinds,
            pruner=functools.partial(_prune_with_care, objective),
        )

    return jax.vmap(of_one, (_axes(objective), 0, 0))(objective, growth, ridge_range)


def _kinds(architecture: Architecture, slots: Slots) -> Array:
    """Each has its own ridge: into a unit (0), from a unit to an output (1), a span link (2), a bias (3).

    Where signals are sampled fast, a unit needs large input weights and a tiny output weight.
    """
    to_output = jnp.where(
        slots.source < architecture.inputs, 2, jnp.where(slots.source < architecture.shape[0], 1, 3)
    )
    return jnp.where(slots.target < architecture.units, 0, to_output)


def _prune_with_care(
    objective: FreeRun, network: Network, slots: Slots, spread: Array, links: Any, budget: Any, inputs: Array
) -> Network:
    """Prune once as usual and once sparing every unit, and keep the better.

    The loss of a whole unit is too large a move for the surgeon's quadratic model, and feedback magnifies it.
    """

    def attempt(needed: Array) -> tuple[Network, Array]:
        pruned = prune(network, slots, spread, links, needed, inputs)
        return pruned, objective.loss(pruned)

    attempts, losses = lax.map(attempt, jnp.array([budget, network.architecture.max_links]))
    best: Network = jax.tree.map(lambda leaf: leaf[jnp.nanargmin(losses)], attempts)
    return best
