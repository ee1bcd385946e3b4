"""What each round of a free-run fit does, and how restarts differ."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsparse.core.scaling import namespace

_PRUNING_STEP, _PRUNING_ROUNDS = 0.93, 14
_SMOOTHING, _SHORT_HORIZON = (1.5, 24.0), 2
_CYCLE_SAMPLES, _MOST_CYCLES = 240_000, 6


class Restart(NamedTuple):
    """How one restart is regularised. No one way suits clean rigs and noisy plants alike.

    Attributes:
        linear: whether the hidden units are shut off.
        horizon: the samples over which errors build up. A short one keeps an integrator from drifting off.
        whiten: whether it has a noise model. One helps where the errors are disturbances.
        smoothing: the least ridge on the hidden units' input weights; 1 holds them near the size of 1.
    """

    linear: Any
    horizon: Any
    whiten: Any
    smoothing: Any

    @classmethod
    def of(cls, number: Any) -> "Restart":
        """For a number that may be traced. Steps of the golden ratio spread any count of them evenly."""
        xp, (least, most) = namespace(np.int32(0) + number), _SMOOTHING
        smoothing = (number > 2) * least * (most / least) ** ((number - 3) * 0.618 % 1)
        return cls(number == 1, xp.where(number == 2, _SHORT_HORIZON, np.inf), number % 2 == 1, smoothing)


class Round(NamedTuple):
    """Fit for so many iterations at this horizon, and then grow or prune.

    Attributes:
        left: the pruning rounds still to come. The count falls to the budget as this does to 0.
        swell: how far the count then stands from the budget towards its regrown peak.
        spare: whether pruning then spares the links that were regrown, if the last cycle changed none.
        compare: whether the result is then dropped, if an earlier one that was compared had less loss.
    """

    iterations: Any
    horizon: Any = math.inf
    left: Any = 0
    swell: Any = 0.0
    spare: Any = False
    compare: Any = False


class Schedule:
    """The rounds for windows of `steps` samples: a linear fit, a warm-up, pruning, and polishing.

    Pruning starts at the round `pruning`, and polishing at `polishing`.
    """

    def __init__(self, steps: int, samples: int, effort: float) -> None:
        # One step ahead first, and then ever further: a long horizon has many poor minima.
        growing = [horizon for horizon in (3, 10, 30, 100, 300, 1000) if 4 * horizon < steps]
        warm_up = [Round(5, horizon, _PRUNING_ROUNDS) for horizon in (1, 1, 1, 1, 1, *growing, math.inf)]
        # The last rounds at the budget refill what went with a whole unit, and refit.
        refill = [Round(4)] * 3
        rounds = [*warm_up, *(Round(4, left=left) for left in range(_PRUNING_ROUNDS - 1, 0, -1)), *refill]
        self.pruning, self.polishing, self.effort = len(warm_up), len(rounds), effort
        cycles = int(effort * min(_CYCLE_SAMPLES / samples, _MOST_CYCLES))
        rounds += [Round(1), Round(1), Round(8), Round(8, compare=True)]
        for cycle in range(cycles):
            # Links are regrown and pruned again, which swaps those that no longer serve. Where poles and
            # zeros cancel, any link seems free to go, so every other cycle may spare the new ones.
            regrow = [Round(1, swell=1.0), Round(4, swell=0.5, spare=cycle % 2 == 1)]
            rounds += [*regrow, *refill, Round(8, compare=True)]
        rounds += [Round(10)] * cycles
        self.rounds = rounds

    def at(self, number: Array) -> Round:
        """The round with this number."""
        table = Round(*map(np.array, zip(*self.rounds, strict=True)))
        iterations = np.maximum(np.round(table.iterations * self.effort), 1).astype(np.int32)
        found: Round = jax.tree.map(
            lambda rows: jnp.asarray(rows)[number], table._replace(iterations=iterations)
        )
        return found

    def first_pruning_round(self, first: Array, budget: Array) -> Array:
        """Where pruning from `first` links starts: a short way down skips some rounds."""
        return (self.pruning + _PRUNING_ROUNDS - _pruning_rounds(first, budget)).astype(jnp.int32)


def links_after(this: Round, first: Array, budget: Array, most: int) -> Array:
    """The count that a round moves to, on the way from `first` links to the budget."""
    start = jnp.where(this.swell > 0, jnp.minimum(peak_links(budget), most), first)
    share = jnp.maximum(this.swell, jnp.minimum(this.left / _pruning_rounds(first, budget), 1))
    return jnp.round((budget + 1) * ((start + 1) / (budget + 1)) ** share - 1).astype(jnp.int32)


def peak_links(budget: Any) -> Any:
    """The count that polishing regrows to."""
    return budget + namespace(np.int32(0) + budget).maximum(budget // 5, 2)


def _pruning_rounds(first: Array, budget: Array) -> Array:
    return jnp.clip(
        jnp.ceil(jnp.log((budget + 1) / (first + 1)) / math.log(_PRUNING_STEP)), 1, _PRUNING_ROUNDS
    )
