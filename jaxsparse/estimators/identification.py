"""From standardised recordings to a fitted NARX network: the sizes, the held-out stretches, the course."""

import dataclasses
import functools
import math
from numbers import Integral
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from jaxsparse.core.budget import check_budget
from jaxsparse.estimators.arx import least_squares, time_constant
from jaxsparse.estimators.budgets import ladder
from jaxsparse.estimators.recordings import Recordings
from jaxsparse.models.architecture import Architecture
from jaxsparse.models.lags import Lags
from jaxsparse.models.narx import NARX
from jaxsparse.solvers.dynamic.course import Choice, Course, smallest_good
from jaxsparse.solvers.dynamic.restarts import Restarts, portfolio
from jaxsparse.solvers.dynamic.windows import Windows, cut

_FEWEST_ROWS = 10
_HELD_OUT_STRETCHES = 5
_SEARCH_SAMPLES, _SHORT_RECORD = 8192, 1500
_START, _FEWEST_START_LINKS, _LINKS_A_UNIT, _FEWEST_UNITS = 1.8, 16, 10, 4
_MOST_AUTO_HIDDEN_LINKS, _RESIDUALS_A_LINK = 64, 10


@dataclasses.dataclass(frozen=True)
class Identification:
    """Standardised recordings, the lags on offer, and a weight for each sample."""

    data: Recordings
    lags: Lags
    weight: NDArray[np.float64]

    def __post_init__(self) -> None:
        if len(self.rows) < _FEWEST_ROWS:
            longest = max((part.stop - part.start for part in self.data.stretches()), default=0)
            raise ValueError(
                f"the data is too short for lags up to {self.lags.max_lag}: its longest recording without a "
                f"gap has {longest} samples, which leaves {len(self.rows)} to fit in all, and at least "
                f"{_FEWEST_ROWS} are needed. Record for longer, or use shorter lags"
            )

    @functools.cached_property
    def rows(self) -> NDArray[np.int_]:
        """The samples whose error counts."""
        rows = self.data.rows(self.lags.max_lag)
        return rows[self.weight[rows] > 0]

    @property
    def _span_links(self) -> int:
        return len(self.lags.terms) * len(self.lags.outputs)

    def budgets(self, budget: Any, hidden: Any) -> list[int]:
        """The budgets to try, checked."""
        most = math.inf if hidden is None else self._plan(hidden).max_links
        if isinstance(budget, str):
            if budget != "auto":
                raise ValueError(f"budget must be a whole number, a list of them or 'auto', not {budget!r}")
            supported = max(len(self.rows) * len(self.lags.outputs) // _RESIDUALS_A_LINK, 2)
            top = int(min(most, supported, self._span_links + _MOST_AUTO_HIDDEN_LINKS))
            return [rung for stage in ladder(1, top) for rung in stage]
        if not np.size(budget):
            raise ValueError("budget is an empty list")
        for each in np.ravel(budget).tolist():
            check_budget(each, most, of="links that these lags and hidden units allow")
        return sorted({int(each) for each in np.ravel(budget)})

    def fit(
        self, course: Course, budgets: list[int], hidden: Any, restarts: int | None, cv: Any, key: Any
    ) -> tuple[NARX, float, list[Choice]]:
        """The finished model, its held-out error, and the best restart at every budget."""
        rows = self.rows
        held = _held_out(cv, rows)
        train = np.setdiff1d(rows, held, assume_unique=True)
        linear, error = least_squares(self.data, self.lags, train)
        top = max(budgets)
        links = max(round(_START * top) - self._span_links, top // 2, _FEWEST_START_LINKS)
        architecture = self._plan(self._units(links) if hidden is None else hidden)
        restarts = restarts or (12 if len(rows) * len(self.lags.outputs) <= _SHORT_RECORD else 6)
        started = Restarts.start(key, linear, error, architecture, links, portfolio(restarts, course.horizon))
        most = round(_SEARCH_SAMPLES * course.effort)
        searched, scored = (self._lanes(part, linear, 4096, most) for part in (train, held))
        choices = course.search(started, searched, scored, budgets)
        every = self._lanes(rows, linear, 16_384, None)
        winner = course.steadied(smallest_good(choices), searched, scored)
        network, held_error = course.finish(winner, searched, every)
        return NARX(dataclasses.replace(network, flat=self.data.flat), self.lags), held_error, choices

    def _plan(self, hidden: Any) -> Architecture:
        return Architecture(len(self.lags.terms), hidden, len(self.lags.outputs), activation="tanh")

    def _units(self, links: int) -> int:
        each = min(len(self.lags.terms) + len(self.lags.outputs), _LINKS_A_UNIT)
        return max(math.ceil(links / each), _FEWEST_UNITS)

    def _lanes(self, counted: NDArray[np.int_], linear: NARX, longest: int, most: int | None) -> Windows:
        """Windows that are long beside the system's slowest mode, so that they show what a free run does."""
        steps = int(np.clip(2 ** math.ceil(math.log2(16 * time_constant(linear))), 512, longest))
        live, weighed = np.zeros(len(self.weight), bool), np.zeros_like(self.weight)
        live[self.data.rows(self.lags.max_lag)] = True
        weighed[counted] = self.weight[counted] / self.weight[self.rows].mean()
        lanes: Windows = jax.device_put(
            cut(np.hstack([self.data.y, self.data.u]), live, weighed, self.lags.max_lag, steps, most)
        )
        return lanes


def _held_out(cv: Any, rows: NDArray[np.int_]) -> NDArray[np.int_]:
    """One `cv`-th of the rows, in stretches spread over the data; or a splitter's last test rows."""
    if hasattr(cv, "split"):
        *_, (_, test) = cv.split(rows[:, None])
        return np.asarray(rows[np.sort(test)])
    if not isinstance(cv, Integral) or int(cv) < 2:
        raise ValueError(f"cv must be a count of 2 or more, or a splitter, not {cv!r}")
    folds = min(int(cv), len(rows))
    stretches = min(_HELD_OUT_STRETCHES, len(rows) // folds)
    return np.asarray(rows[np.arange(len(rows)) * stretches * folds // len(rows) % folds == folds - 1])
