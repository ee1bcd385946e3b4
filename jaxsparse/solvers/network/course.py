"""The thin, thick, thin course of development, in rounds."""

import math
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxsparse.core.pytree import is_traced, pytree, static

# So that a small budget, too, has some units and links to choose from.
_SPARE_LINKS, _FEWEST_REGROWN = 16, 4
_CYCLE = 4  # rounds: one that grows, and three that prune


@pytree
class Course:
    """How many links a network has in each round, and how long it is fitted.

    The first round fits the span links alone. The phases follow it, in this order.

    Attributes:
        settling: rounds at the first count, which is `start` times the budget, and 16 more.
        growing: rounds in which the count rises to `peak` times the first.
        pruning: rounds in which it falls to the budget, by the same fraction in each.
        cycles: how often it then grows to `peak` times the budget, or by 4 links, and falls back, in
            four rounds.
        polishing: the most rounds at the budget.
        iterations: Levenberg-Marquardt iterations in a round. Budgets under 100 get up to twice as many.
        tolerance: a round ends at a step that gains less than this fraction; at the budget, the run does.
    """

    settling: int = static(default=6)
    growing: int = static(default=2)
    pruning: int = static(default=12)
    cycles: int = static(default=2)
    polishing: int = static(default=7)
    start: float = static(default=1.5)
    peak: float = static(default=1.2)
    iterations: Any = 4
    tolerance: Any = 1e-7

    def __post_init__(self) -> None:
        if min(self.settling, self.growing, self.cycles) < 0 or self.pruning < 1 or self.polishing < 2:
            raise ValueError("pruning needs at least 1 round, polishing 2, and the others 0")
        if min(self.start, self.peak) < 1:
            raise ValueError(f"start and peak must be at least 1, not {self.start} and {self.peak}")
        if not is_traced(self.iterations) and self.iterations < 1:
            raise ValueError(f"iterations must be at least 1, not {self.iterations}")

    @property
    def shaping(self) -> int:
        """The rounds before polishing."""
        return 1 + self.settling + self.growing + self.pruning + _CYCLE * self.cycles

    @property
    def rounds(self) -> int:
        return self.shaping + self.polishing

    @property
    def resumed(self) -> int:
        """The rounds that a run skips when it goes on from a larger budget: all before the last cycle."""
        return self.shaping - _CYCLE * min(self.cycles, 1)

    def most_links(self, budget: int) -> tuple[int, int]:
        """Bounds on the first count and on the peak."""
        first = math.ceil(self.start * budget) + _SPARE_LINKS
        return first, int(self.peak * first) + 1

    def first_links(self, budget: Array) -> Array:
        """One link can only be a span link, and the best one is found at once."""
        first = jnp.floor(self.start * budget).astype(jnp.int32) + _SPARE_LINKS
        return jnp.where(budget > 1, first, budget)

    def links(self, done: Array, budget: Array, first: Array) -> Array:
        """The count after `done` rounds, for a network that began with `first` links."""
        grown = jnp.clip((done - 1 - self.settling) / max(self.growing, 1), 0, min(self.growing, 1))
        thick = jnp.maximum(first * (1 + (self.peak - 1) * grown), budget)
        past = done - (self.shaping - _CYCLE * self.cycles)
        falling = budget * (thick / jnp.maximum(budget, 1)) ** jnp.clip(-past / self.pruning, 0, 1)
        swell = (-past % _CYCLE) * ((past > 0) & (done < self.shaping)) / (_CYCLE - 1)
        return jnp.round(falling + swell * jnp.maximum((self.peak - 1) * falling, _FEWEST_REGROWN)).astype(
            jnp.int32
        )

    def steps(self, budget: Array) -> Array:
        """The iterations in a round."""
        return jnp.round(self.iterations * jnp.clip(10 / jnp.sqrt(budget), 1, 2)).astype(jnp.int32)

    def blocks(self, done: Array, sample: Array, every: Array) -> Array:
        """The blocks of rows in use: `sample` while shaping, and `every` one by the last three rounds."""
        along = jnp.clip((done - self.shaping) / max(self.polishing - 2, 1), 0, 1)
        return jnp.round(sample * (every / sample) ** along).astype(jnp.int32)
