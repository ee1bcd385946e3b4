"""How `SparseNARX` fits: a sweep over restarts, a choice among them on held-out stretches, and a polish."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxsparse.core.arrays import exact_arithmetic, stacked
from jaxsparse.core.keys import folded
from jaxsparse.core.programs import Program
from jaxsparse.core.pytree import entry
from jaxsparse.core.status import Status
from jaxsparse.core.threads import side_by_side
from jaxsparse.estimators.dynamic.autoregression import innovations
from jaxsparse.estimators.dynamic.consensus import Consensus
from jaxsparse.estimators.dynamic.feedback import MOST_BIAS
from jaxsparse.estimators.dynamic.recordings import Signal
from jaxsparse.models.narx import NARX
from jaxsparse.run.loop import Run
from jaxsparse.run.path import follow
from jaxsparse.run.progress import Progress
from jaxsparse.run.validation import Procedure, Trained
from jaxsparse.solvers.dynamic.free_run_development import FreeRunDevelopment
from jaxsparse.solvers.dynamic.schedule import Restart
from jaxsparse.solvers.dynamic.windows import Layout, Signals

_SEARCH_SAMPLES, _LONGEST_SEARCH_WINDOW = 8192, 4096
# A network must beat the linear restart by this factor: on noisy data the best of several wins by luck.
CLEARLY_BETTER = 0.95
_ROUNDING = 1e-6
# Up to this many samples in all restarts, the held-out ones alone are a poor judge.
_FEW_SAMPLES, _FEWEST_VOTERS = 24_000, 3
# With less held-out error, in standard deviations, the plain free run on the record alone serves best.
_LITTLE_ERROR = 0.05


@Program
def _errors(solver: FreeRunDevelopment, models: NARX, signals: Signals) -> Array:
    """(models, T, outputs)."""
    with exact_arithmetic():
        return jax.vmap(solver.errors, (0, None))(models, signals)


class RestartSearch(Procedure):
    """Every restart goes down the budgets once, without the held-out stretches.

    A fold validates on one stretch, and the others choose its restart. So the curve is not flattered by that
    choice, and no fold needs a training of its own. The final fit chooses by all, and polishes the winner.

    Args:
        solver: with the settings of the final fit, and the capacity for the first of the falling `path`.
        stretch: for each sample, its held-out stretch, or −1.
        filters: (outputs, order): under feedback, the noise model after which held-out errors are judged.
    """

    def __init__(
        self,
        solver: FreeRunDevelopment,
        signals: Signals,
        stretch: np.ndarray,
        path: Sequence[int],
        restarts: Sequence[int],
        filters: Signal,
        key: Array,
        progress: Progress | None,
    ) -> None:
        self._solver, self._signals, self._restarts = solver, signals, restarts
        self._held = stretch == np.unique(stretch[(stretch >= 0) & (signals.weight > 0)])[:, None]
        self._training = signals._replace(weight=signals.weight * (stretch < 0))
        if not len(self._held) or not self._training.weight.any():
            raise ValueError("the data is too short to train on some samples and validate on others; see cv")
        window, samples = min(solver.window, _LONGEST_SEARCH_WINDOW), round(_SEARCH_SAMPLES * solver.effort)
        self._search = replace(solver, window=window, samples=samples, polish=False)
        layout = Layout.of(len(stretch), solver.lags(signals).max_lag, window)
        if window == solver.window and layout.kept(samples) == layout.windows:
            # The search reads the whole record, so one program can serve it and the polish.
            self._solver = replace(solver, capacity=solver.max_budget)
            self._search = replace(self._solver, polish=False, start=solver.blank_model(signals))
        each = [replace(self._search, restart=number, whiten=self._whitens(number)) for number in restarts]
        if progress:
            progress(0, len(restarts))
        # The key is that of a sweep's first seed.
        searched = side_by_side(
            lambda one: follow(one, self._training, folded(key, 0), path), each, progress=progress
        )
        self._runs: Run = stacked(list(searched))
        self._linear = Restart.of(np.array(restarts)).linear
        self._weights = self._held @ signals.weight
        self._sums = self._held_out_sums(len(path), filters[:, :0])
        self._whitened_sums = self._held_out_sums(len(path), filters) if filters.size else self._sums
        self._is_short = len(stretch) * len(restarts) <= _FEW_SAMPLES and math.isinf(solver.horizon)

    @property
    def folds(self) -> np.ndarray:
        """A fold for each held-out stretch."""
        return np.stack([~self._held, self._held], axis=1).astype(np.uint16)

    def train(
        self, path: list[int], fold: np.ndarray | None, key: Array, stop: int, progress: Progress | None
    ) -> Trained:
        if fold is None:
            return self._polished(path.index(stop), stop, key, progress)
        own, places = self._held @ fold[1] > 0, list(range(len(path)))
        others = ~own if len(own) > 1 else own
        winners = [self._winner(self._held_out(place, others)) for place in places]
        loss = self._sums[places, winners][:, own].sum(1) / self._weights[own].sum()
        return Trained(
            jax.tree.map(lambda leaf: leaf[winners, places], self._runs), {"validation_loss": loss}
        )

    def trained(self, place: int) -> NARX:
        """The winner at this place of the path, which has not seen the held-out samples."""
        model: NARX = entry(self._models(place), self._winner(self._held_out(place)))
        return model

    def _whitens(self, number: int) -> bool:
        """Always given, so that the search and the polish share their compiled code."""
        return bool(Restart.of(number).whiten if self._solver.whiten is None else self._solver.whiten)

    def _models(self, place: int) -> NARX:
        models: NARX = jax.tree.map(lambda leaf: leaf[:, place], self._runs.model)
        return models

    def _held_out_sums(self, places: int, filters: Signal) -> np.ndarray:
        """(places, restarts, stretches): the weighted sum of the squared errors."""

        def of_place(place: int) -> np.ndarray:
            errors = np.asarray(_errors(self._search, self._models(place), self._signals))
            squares = np.square([innovations(own, filters) for own in errors]).mean(2)
            return np.asarray(np.nan_to_num((squares * self._signals.weight) @ self._held.T, nan=np.inf))

        return np.where(
            Status.usable(self._runs.status.T[:places, :, None]), list(map(of_place, range(places))), np.inf
        )

    def _held_out(self, place: int, stretches: Any = slice(None)) -> np.ndarray:
        """(restarts,): the root-mean-square error on these stretches.

        Under feedback, those near the best rank by their innovations, which the disturbance does not sway.
        """
        plain, whitened = (sums[place][:, stretches].sum(1) for sums in (self._sums, self._whitened_sums))
        is_near = plain <= MOST_BIAS * plain.min()
        is_disturbed = plain.min() > _LITTLE_ERROR**2 * self._weights[stretches].sum()
        if (
            is_disturbed
            and self._whitened_sums is not self._sums
            and 0 < (most := whitened[is_near].max()) < np.inf
        ):
            plain = np.where(is_near, whitened / most * plain[is_near].max(), plain)
        return np.asarray(np.sqrt(plain / self._weights[stretches].sum()))

    def _winner(self, errors: np.ndarray) -> int:
        return int(np.argmin(np.maximum(errors, _ROUNDING) * np.where(self._linear, CLEARLY_BETTER, 1)))

    def _polished(self, place: int, budget: int, key: Array, progress: Progress | None) -> Trained:
        """The winner, fitted on all samples. On a short record it is the one nearest to the others."""
        errors, models, signals = self._held_out(place), self._models(place), self._signals
        winner, better = self._winner(errors), np.argsort(errors)[: max(2 * len(errors) // 3, _FEWEST_VOTERS)]
        solver, is_disturbed = replace(self._solver, budget=budget), errors[winner] > _LITTLE_ERROR
        if self._is_short and is_disturbed and len(better) >= _FEWEST_VOTERS:
            voters = [entry(models, index) for index in better]
            signals, nearest = Consensus.of(voters, signals, self._held.any(0) * signals.weight)
            winner, solver = better[nearest], replace(solver, capacity=None)
            # The errors on made-up samples are no disturbances. Only feedback still asks for a noise model.
            is_disturbed = self._whitened_sums is not self._sums
        solver = replace(
            solver,
            restart=self._restarts[winner],
            start=entry(models, winner),
            whiten=self._whitens(self._restarts[winner]) and bool(is_disturbed),
        )
        return Trained(follow(solver, signals, key, [budget], progress=progress), {})
