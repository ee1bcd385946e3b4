"""Textbook plants with random parameters, logged in open or closed loop. One sample is one time unit."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.signal import cont2discrete, lfilter

from experiments.benchmarks.identification.cases import Recording, Signal

SAMPLES = 2000


class Transfer(NamedTuple):
    """b(q⁻¹) / a(q⁻¹), under a zero-order hold."""

    b: Signal
    a: Signal

    @classmethod
    def of(cls, numerator: list[float] | Signal, *factors: list[float], delay: int = 0) -> "Transfer":
        """From polynomials in s."""
        denominator = np.ones(1)
        for factor in factors:
            denominator = np.polymul(denominator, factor)
        b, a, _ = cont2discrete((numerator, denominator), 1)
        return cls(np.r_[np.zeros(delay), b[0]], a)

    def __call__(self, u: Signal) -> Signal:
        return lfilter(self.b, self.a, u)


class Plant(NamedTuple):
    """`linear` is (outputs, inputs) transfer functions, unless there is a nonlinear `response`.

    Attributes:
        hold: the samples for which the input keeps a level.
        noise: its standard deviation over the output's.
        colour: the pole of the noise.
        reset: the reset time of a PI controller of gain 1, in closed loop.
    """

    linear: list[list[Transfer]]
    hold: int
    noise: float
    colour: float = 0.0
    reset: float | None = None
    response: Callable[[Signal], Signal] | None = None

    def record(self, random: Generator, clean: bool = False) -> Recording:
        """A clean record is in open loop, and has no noise."""
        if self.reset and not clean:
            return self._under_control(random)
        shape = SAMPLES // self.hold + 1, len(self.linear[0]) if self.linear else 1
        levels = random.uniform(-1.5, 1.5, shape) if self.response else random.choice([-1.0, 1.0], shape)
        u = np.repeat(levels, self.hold, axis=0)[:SAMPLES]
        if self.response:
            y = self.response(u[:, 0])[:, None]
        else:
            y = np.column_stack([sum(g(own) for g, own in zip(row, u.T, strict=True)) for row in self.linear])
        return Recording(u, y if clean else y + self._disturbance(random, y.shape) * y.std(0))

    def _disturbance(self, random: Generator, shape: tuple[int, ...]) -> Signal:
        white = self.noise * np.sqrt(1 - self.colour**2) * random.normal(size=shape)
        return lfilter([1], [1, -self.colour], white, axis=0)

    def _under_control(self, random: Generator) -> Recording:
        ((plant,),) = self.linear
        target = np.repeat(random.choice([-1.0, 1.0], SAMPLES // 100), 100)
        disturbance = self._disturbance(random, (SAMPLES,))
        top, bottom = [1 + 1 / self.reset, -1], [1, -1]
        loop = np.polynomial.polynomial.polyadd(np.convolve(plant.a, bottom), np.convolve(plant.b, top))
        u = lfilter(np.convolve(plant.a, top), loop, target - disturbance)
        return Recording(u[:, None], (plant(u) + disturbance)[:, None])


def _mode(hertz: float, damping: float) -> list[float]:
    """At 1 kHz."""
    rate = 2e-3 * np.pi * hertz
    return [1 / rate**2, 2 * damping / rate, 1]


def _modes(near: Callable[[float], float], *hertz: float) -> Transfer:
    modes = [_mode(near(each), near(0.02)) for each in hertz]
    numerator = np.zeros(1)
    for place in range(len(modes)):
        term = np.array([near(1) / (place + 1)])
        for other in modes[:place] + modes[place + 1 :]:
            term = np.polymul(term, other)
        numerator = np.polyadd(numerator, term)
    return Transfer.of(numerator, *modes)


def _friction(rate: float, coulomb: float) -> Callable[[Signal], Signal]:
    def speed(force: Signal) -> Signal:
        v = np.zeros(len(force))
        for t in range(1, len(v)):
            free = v[t - 1] + rate * (force[t - 1] - v[t - 1])
            v[t] = np.sign(free) * max(abs(free) - rate * coulomb, 0)
        return v

    return speed


def draw(kind: str, random: Generator) -> Plant:
    """Each parameter lies within a factor of 1.4 of the one written here."""

    def near(value: float) -> float:
        return float(value * 1.4 ** random.uniform(-1, 1))

    def lags(gain: float, *times: float, delay: int = 0) -> Transfer:
        return Transfer.of([near(gain)], *([near(time), 1] for time in times), delay=round(near(delay)))

    def single(plant: Transfer, hold: int, noise: float, **others: float) -> Plant:
        return Plant([[plant]], round(near(hold)), near(noise), **others)

    def nonlinear(response: Callable[[Signal], Signal]) -> Plant:
        return Plant([], round(near(15)), near(0.03), response=response)

    inner, bend = lags(1, 8, 3, delay=1), near(1.5)
    kinds: dict[str, Callable[[], Plant]] = {
        "first order": lambda: single(lags(2, 20), 10, 0.1),
        "dead time": lambda: single(lags(1, 10, 3, delay=25), 12, 0.05),
        "inverse response": lambda: single(Transfer.of([-near(8), 1], [near(12), 1], [near(4), 1]), 15, 0.05),
        "integrator": lambda: single(Transfer.of([0.05], [near(8), 1], [1, 0]), 15, 0.02),
        "resonance": lambda: single(Transfer.of([1], _mode(near(30), near(0.08))), 5, 0.1),
        "two modes": lambda: single(_modes(near, 5, 17), 10, 0.05),
        "three modes": lambda: single(_modes(near, 8, 25, 60), 4, 0.05),
        "stiff": lambda: single(Transfer.of([near(30), 1], [near(100), 1], [near(3), 1]), 25, 0.05),
        "drift": lambda: single(lags(1, 12, 5, delay=3), 20, 0.3, colour=0.98),
        "2x2": lambda: Plant(
            [
                [lags(1, 16, delay=1), lags(-1.4, 21, delay=3)],
                [lags(0.6, 11, delay=7), lags(-1.5, 14, delay=3)],
            ],
            round(near(15)),
            near(0.05),
        ),
        "PI loop": lambda: single(lags(1.5, 15, 4, delay=2), 10, 0.2, colour=0.97, reset=near(18)),
        "PI loop, dead time": lambda: single(lags(0.7, 20, delay=8), 10, 0.1, colour=0.8, reset=near(22)),
        "Hammerstein": lambda: nonlinear(lambda u: inner(np.tanh(bend * u) + 0.2 * u**2)),
        "Wiener": lambda: nonlinear(lambda u: np.tanh(bend * inner(u))),
        "friction": lambda: nonlinear(_friction(near(0.08), near(0.3))),
    }
    return kinds[kind]()


KINDS = (
    *("first order", "dead time", "inverse response", "integrator", "resonance", "two modes", "three modes"),
    *("stiff", "drift", "2x2", "PI loop", "PI loop, dead time", "Hammerstein", "Wiener", "friction"),
)
