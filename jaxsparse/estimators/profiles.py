"""What training saw of each kept column, and a model's effect along it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxsparse.estimators.coding import Coding
from jaxsparse.estimators.curves import quantiles
from jaxsparse.models.linear import Linear
from jaxsparse.models.network import Network

_STRETCHES = 12


class Profile(NamedTuple):
    """One column of the table.

    Attributes:
        places: the cells at which its effect is worked out: each level's number, or rising values from the
            least to the greatest, with the knots among them. NaN is last, if gaps have a level.
        reference: which place the effect is measured from: the commonest level, or the median.
        counts: the rows at each level; or above the place before and up to this one.
        events: how many of those had the outcome, if a row can.
        spread: a number's standard deviation.
    """

    column: int
    places: np.ndarray
    reference: int
    counts: np.ndarray
    events: np.ndarray | None
    spread: float

    @classmethod
    def of(cls, column: int, cells: np.ndarray, events: Any, coding: Coding | None) -> Profile:
        gaps, texts, spread = np.isnan(cells), coding.levels[column] if coding else None, np.nan
        if coding and gaps.any():
            fill: Any = coding.fills[column]
            cells = np.where(gaps, fill if texts is None else texts.index(fill), cells)
        if texts is not None:
            # A text too rare for any level has the number −1, and is not counted.
            places, rows = (
                np.arange(len(texts), dtype=float),
                np.where(cells < 0, len(texts), cells).astype(int),
            )
            reference = int(np.bincount(rows)[: len(texts)].argmax()) if len(texts) > 2 else 0
        else:
            median, spread = np.quantile(cells, 0.5, method="lower"), float(cells.std())
            inner = quantiles(cells, np.ones(len(cells)), np.arange(1, _STRETCHES) / _STRETCHES)
            # Even steps show a network's effect in a long tail, where there are few quantiles.
            steps = np.linspace(inner[0], inner[-1], _STRETCHES * (len(np.unique(inner)) > 3))
            places = np.unique(np.r_[inner, steps, median, coding.knots.get(column, ()) if coding else ()])
            reference, rows = int(np.searchsorted(places, median)), np.searchsorted(places, cells)
            if coding and column in coding.flagged:
                places, rows = np.r_[places, np.nan], np.where(gaps, len(places), rows)
        counts = np.bincount(rows, minlength=len(places))[: len(places)]
        had = None if events is None else np.bincount(rows, events, len(places))[: len(places)].astype(int)
        return cls(column, places, reference, counts, had, spread)

    def inputs(self, coding: Coding | None) -> np.ndarray:
        """The column's coded inputs."""
        return np.array([self.column]) if coding is None else np.r_[coding.inputs_of(self.column)]

    def coded(self, coding: Coding | None) -> np.ndarray:
        """(places, inputs)."""
        gaps = np.isnan(self.places)
        if coding is None:
            return self.places[:, None]
        fill: Any = coding.fills[self.column] if gaps.any() else 0
        return coding.column(self.column, np.where(gaps, fill, self.places), gaps)


def effects_of(
    model: Linear | Network, profiles: Sequence[Profile], coding: Coding | None
) -> list[np.ndarray]:
    """For each column, (places, outputs): the scores at its places, less those at its reference.

    A network has the other kept columns at their references, and any further ones at their means.
    """
    inputs, coded = (
        [part(profile, coding) for profile in profiles] for part in (Profile.inputs, Profile.coded)
    )
    if isinstance(model, Linear):
        coef = model.coef.reshape(len(model.mask), -1)
        scores = [cells @ coef[own] for own, cells in zip(inputs, coded, strict=True)]
    else:
        typical, used, scores = model.scaling.mean.copy(), np.flatnonzero(model.used_inputs), []
        for profile, own, cells in zip(profiles, inputs, coded, strict=True):
            typical[own] = cells[profile.reference]
        for own, cells in zip(inputs, coded, strict=True):
            read = np.union1d(used, own)
            rows = np.tile(typical[read], (len(cells), 1))
            rows[:, np.searchsorted(read, own)] = cells
            scores.append(model.take(read)(rows).reshape(len(rows), -1))
    return [own - own[profile.reference] for profile, own in zip(profiles, scores, strict=True)]


class Contrast(NamedTuple):
    """A term of a linear model: the effect at the place `end` less that at `start`, over `run`.

    `rows` picks the places whose rows it concerns.
    """

    name: str
    reference: str
    start: int
    end: int
    run: float
    rows: slice


def contrasts_of(profile: Profile, name: str, coding: Coding | None) -> list[Contrast]:
    """Each level against the reference, each piece's slope, or the one slope."""
    column, places, first = profile.column, profile.places, profile.reference
    if coding and (texts := coding.levels[column]) is not None:
        order = sorted(range(len(texts)), key=lambda level: level != first)
        return [Contrast(f"{name}={texts[i]}", texts[first], first, i, 1, slice(i, i + 1)) for i in order]
    numbers, found = places[~np.isnan(places)], []
    for term in coding.terms[coding.inputs_of(column)] if coding else [None]:
        own = coding.name_of(term, name) if coding and term else name
        if term and term.is_gap:
            found.append(Contrast(own, f"{places[first]:.6g}", first, len(numbers), 1, slice(-1, None)))
        else:
            start, end = (
                np.searchsorted(numbers, term.piece) if term and term.piece else (0, len(numbers) - 1)
            )
            run = numbers[end] - numbers[start] or 1
            found.append(Contrast(own, "", start, end, run, slice(start + (start > 0), end + 1)))
    return found


def term_weights(effect: np.ndarray, contrasts: Sequence[Contrast]) -> np.ndarray:
    """From (…, places, outputs) to (…, terms, outputs)."""
    start, end, run = (np.array(part) for part in list(zip(*contrasts, strict=True))[2:5])
    return np.asarray((effect[..., end, :] - effect[..., start, :]) / run[:, None])
