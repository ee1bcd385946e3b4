"""How much work an experiment does."""

from typing import NamedTuple

from jaxsparse.solvers.base import Solver


class Scale(NamedTuple):
    """`epochs` is for the 2019 rule. Perceptron runs cost so little that they get more seeds."""

    seeds: int
    perceptron_seeds: int
    epochs: int
    quick: bool

    def methods(self, solvers: dict[str, Solver], *, when_quick: tuple[str, ...]) -> dict[str, Solver]:
        """Each method costs a compilation, so a quick run takes only some."""
        return {name: solver for name, solver in solvers.items() if not self.quick or name in when_quick}


FULL = Scale(seeds=50, perceptron_seeds=1000, epochs=3000, quick=False)
QUICK = Scale(seeds=3, perceptron_seeds=8, epochs=4, quick=True)
