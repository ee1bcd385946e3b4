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
_FEW_SAMPLES, _FEWEST_TOP_RESTARTS = 24_000, 3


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
        filters: (outputs, order): held-out errors are judged after this noise model.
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
        self._solver, self._signals, self._restarts, self._filters = solver, signals, restarts, filters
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
        each = [replace(self._search, restart=number) for number in restarts]
        if progress:
            progress(0, len(restarts))
        # The key is that of a sweep's first seed.
        searched = side_by_side(
            lambda one: follow(one, self._training, folded(key, 0), path), each, progress=progress
        )
        self._runs: Run = stacked(list(searched))
        self._linear = Restart.of(np.array(restarts)).linear
        self._sums = np.stack([self._held_out_sums(self._models(place)) for place in range(len(path))])
        self._sums[~Status.usable(self._runs.status.T[: len(path)])] = np.inf
        self._weights = self._held @ signals.weight
        self._is_short = len(stretch) * len(restarts) <= _FEW_SAMPLES and math.isinf(solver.horizon)
        self._reversed = [self._on_reversed_input(self._models(place)) for place in range(len(path))]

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
        winners = [self._winner(self._held_out(place, others), self._reversed[place]) for place in places]
        loss = self._sums[places, winners][:, own].sum(1) / self._weights[own].sum()
        return Trained(
            jax.tree.map(lambda leaf: leaf[winners, places], self._runs), {"validation_loss": loss}
        )

    def trained(self, place: int) -> NARX:
        """The winner at this place of the path, which has not seen the held-out samples."""
        model: NARX = entry(self._models(place), self._winner(self._held_out(place), self._reversed[place]))
        return model

    def _models(self, place: int) -> NARX:
        models: NARX = jax.tree.map(lambda leaf: leaf[:, place], self._runs.model)
        return models

    def _held_out_sums(self, models: NARX) -> np.ndarray:
        """(models, stretches): the weighted sum of the squared errors."""
        errors = np.asarray(_errors(self._search, models, self._signals))
        squares = np.square([innovations(own, self._filters) for own in errors]).mean(2)
        return np.asarray(np.nan_to_num((squares * self._signals.weight) @ self._held.T, nan=np.inf))

    def _held_out(self, place: int, stretches: Any = slice(None)) -> np.ndarray:
        """(restarts,): the root-mean-square error on these stretches."""
        return np.asarray(np.sqrt(self._sums[place][:, stretches].sum(1) / self._weights[stretches].sum()))

    def _on_reversed_input(self, models: NARX) -> np.ndarray | None:
        """(restarts, cells) on a short record. Played backwards, the input leads to states not trained on."""
        if not self._is_short:
            return None
        u: Any = np.array(self._signals.X)
        measured, weight = self._signals.measured, self._signals.weight
        u[measured] = u[measured][::-1]
        errors = np.asarray(_errors(self._search, models, self._signals._replace(X=u)))
        share = weight[:, None] / weight.sum() / errors.shape[2]
        return np.reshape(errors * np.sqrt(share), (len(errors), -1))

    def _winner(self, errors: np.ndarray, runs: np.ndarray | None) -> int:
        """The restart with the least error, counting how far each of `runs` strays from the better ones."""
        top_restarts = np.argsort(errors)[: max(2 * len(errors) // 3, _FEWEST_TOP_RESTARTS)]
        if runs is not None and len(top_restarts) >= _FEWEST_TOP_RESTARTS:
            disagreement = np.linalg.norm(runs - np.median(runs[top_restarts], axis=0), axis=1)
            # Where the linear restart differs from networks it is biased, and its held-out error shows that.
            errors = np.hypot(errors, np.where(self._linear, 0, np.nan_to_num(disagreement, nan=np.inf)))
        return int(np.argmin(np.maximum(errors, _ROUNDING) * np.where(self._linear, CLEARLY_BETTER, 1)))

    def _polished(self, place: int, budget: int, key: Array, progress: Progress | None) -> Trained:
        """The winner, fitted on all samples. On a short record every restart is, before one is chosen."""
        errors, models = self._held_out(place), self._models(place)
        each = [
            replace(self._solver, budget=budget, restart=number, start=entry(models, index))
            for index, number in enumerate(self._restarts)
        ]
        winner = self._winner(errors, None)
        if not self._is_short:
            return Trained(follow(each[winner], self._signals, key, [budget], progress=progress), {})
        polished = side_by_side(
            lambda solver: follow(solver, self._signals, key, [budget]), each, progress=progress
        )
        runs = jax.tree.map(lambda *leaves: np.concatenate(leaves), *polished)
        errors = np.where(Status.usable(runs.status), errors, np.inf)
        return Trained(entry(runs, [self._winner(errors, self._on_reversed_input(runs.model))]), {})
