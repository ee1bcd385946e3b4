"""What a summary needs beside the model: the kept columns' profiles, and what bootstrap refits made of them.

Both are worked out when they are first asked for. The training rows are held for that, and are never
pickled or saved.
"""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from jaxsparse.core.budget import check_count
from jaxsparse.core.keys import folded
from jaxsparse.core.status import Status
from jaxsparse.core.threads import cores, side_by_side
from jaxsparse.estimators.preparation import dense
from jaxsparse.estimators.procedure import TableProcedure
from jaxsparse.estimators.profiles import Profile, contrasts_of, effects_of, term_weights
from jaxsparse.run.progress import progress_bar

# With 39 samples or more, the extremes bound 95% of all.
_REFITS_IF_BRIEF, _REFITS = 100, 40
_TAILS = 0.025, 0.975


class Bands(NamedTuple):
    """For one column: the share of the refits that kept it, and 95% bounds over them all.

    `effect` is (2, places, outputs), and `weights` is (2, terms, outputs).
    """

    kept: float
    effect: np.ndarray
    weights: np.ndarray


class _Training(NamedTuple):
    procedure: TableProcedure
    key: Array
    budget: int
    columns: np.ndarray
    cells: Any
    events: np.ndarray | None


@dataclass(eq=False)
class Review:
    """`scores` is (2, outputs): their mean and standard deviation in training.

    `bands` has an entry for each profile, once there have been `refits`.
    """

    scores: np.ndarray
    _profiles: list[Profile] | None = None
    bands: list[Bands] | None = None
    refits: int = 0
    _training: _Training | None = None

    @classmethod
    def of(
        cls,
        procedure: TableProcedure,
        key: Array,
        budget: int,
        used: np.ndarray,
        events: Any,
        scores: np.ndarray,
    ) -> Review:
        columns = np.flatnonzero(used)
        return cls(
            np.stack([scores.mean(0), scores.std(0)]),
            _training=_Training(procedure, key, budget, columns, procedure.table.cells[:, columns], events),
        )

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_profiles": self.profiles, "_training": None}

    @property
    def profiles(self) -> list[Profile]:
        if self._profiles is None and self._training:
            procedure, _, _, columns, cells, events = self._training
            self._profiles = [
                Profile.of(
                    column, dense(cells[:, [place]])[:, 0].astype(float), events, procedure.table.coding
                )
                for place, column in enumerate(columns.tolist())
            ]
        return self._profiles or []

    @property
    def is_brief(self) -> bool:
        """Whether refits can be made, and take seconds at most."""
        return bool(self._training and self._training.procedure.is_brief(self._training.budget))

    @property
    def has_rows(self) -> bool:
        return self._training is not None

    def refit_if_brief(self, count: int | None = None) -> None:
        """`refit`, but with no `count` only if that takes seconds at most."""
        self.refit(count if count is not None or self.is_brief else 0)

    def refit(self, count: int | None) -> None:
        """Make this many refits, unless they have been made, or the rows are gone. None takes any count."""
        check_count("refits", count or 0, 0)
        if self._training is None or count in (0, self.refits) or (count is None and self.refits):
            return
        procedure, key, budget, *_ = self._training
        table, profiles, key = procedure.table, self.profiles, folded(key, 1)
        count = count or (_REFITS_IF_BRIEF if self.is_brief else _REFITS)
        samples = enumerate(table.splitting.resamples(table.first, table.observations, key))

        def outcome(sample: tuple[int, np.ndarray]) -> tuple[np.ndarray, list[np.ndarray]] | None:
            run = procedure.refit(budget, sample[1], folded(key, sample[0]))
            if not Status.usable(run.status):
                return None
            kept = [run.model.used_inputs[profile.inputs(table.coding)].any() for profile in profiles]
            return np.array(kept), effects_of(run.model, profiles, table.coding)

        outcomes: list[Any] = []
        with jax.enable_x64(table.dtype == np.float64), progress_bar("Refitting") as report:
            # A few samples at a time, since each is as long as the table.
            while left := min(count - len(outcomes), 4 * cores()):
                outcomes += side_by_side(outcome, list(itertools.islice(samples, left)))
                if report:
                    report(len(outcomes), count)
        # A sample may lack a class, or any event.
        if not (outcomes := [each for each in outcomes if each]):
            return
        kept, self.bands = np.mean([kept for kept, _ in outcomes], axis=0), []
        for place, profile in enumerate(profiles):
            effects = np.stack([effects[place] for _, effects in outcomes])
            parts = effects, term_weights(effects, contrasts_of(profile, "", table.coding))
            bounds = (np.quantile(part, _TAILS, axis=0, method="weibull") for part in parts)
            self.bands.append(Bands(float(kept[place]), *bounds))
        self.refits = count
