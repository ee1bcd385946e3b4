"""What the linear search minimises."""

from __future__ import annotations

from typing import NamedTuple

import jax
from jax import Array

from jaxsparse.core.arrays import gathered, xp
from jaxsparse.core.losses import Loss, Terms
from jaxsparse.solvers.linear.random_effects import RandomEffects


class Objective(NamedTuple):
    """Σ weight·loss(scores, targets) + Σ ridge/2·weights², and the cost of any random effects.

    `ridge` and `effects` have an entry for each input, or for each row of an active matrix.
    """

    loss: Loss
    targets: Array
    weight: Array
    ridge: Array
    effects: RandomEffects | None = None

    @property
    def is_by_output(self) -> bool:
        """Whether it is a sum of terms that each depend on one output."""
        return self.effects is None and not self.loss.coupled

    def terms(self, scores: Array) -> Terms:
        return self.loss.terms(scores, self.targets, self.weight)

    def on(self, inputs: Array) -> Objective:
        """For the active matrix of these inputs, whose intercept is free."""

        def taken(values: Array, idle: int) -> Array:
            return xp.concatenate([xp.zeros(1, values.dtype), gathered(values, inputs, idle)])

        effects = jax.tree.map(lambda values: taken(values, 0), self.effects)
        return self._replace(ridge=taken(self.ridge, 1), effects=effects)

    def noise(self, value: Array) -> Array:
        """What a unit of log-likelihood is worth, where the objective has this value."""
        return xp.ones_like(value) if self.loss.known_dispersion else 2 * value / self._observations

    def penalties(self, strength: Array) -> Array:
        """The ridge on each weight, where the random effects have this α."""
        return self.ridge if self.effects is None else self.ridge + strength * self.effects.unit

    def at(self, weights: Array, scores: Array) -> tuple[Array, Array]:
        """The value, (outputs, 1) if it `is_by_output` and else (1, 1); and the best α."""
        losses = self.terms(scores).value.sum(-1, keepdims=True)
        squares = (self.ridge * weights**2).sum(-1, keepdims=True) / 2
        if self.is_by_output:
            return losses + squares, xp.zeros_like(self.ridge)
        plain = value = losses.sum(keepdims=True) + squares.sum()
        if self.effects is None:
            return value, xp.zeros_like(self.ridge)
        # Noise that is not known is estimated with the penalty in it, which takes a second pass.
        for _ in range(1 if self.loss.known_dispersion else 2):
            strength = self.effects.fitted(weights, self.noise(value))
            value = plain + (strength * self.effects.unit * weights**2).sum() / 2
        price = len(weights) * self.effects.price(strength).sum()
        if self.loss.known_dispersion:
            return value + price, strength
        return value * xp.exp(2 * price / self._observations), strength

    @property
    def _observations(self) -> Array:
        count: Array = (
            self.weight.sum() * len(self.targets) / self.loss.noise_ratio(self.targets, self.weight)
        )
        return count
