"""What a sweep found."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from jaxsparse.core.pytree import entry
from jaxsparse.core.status import Status
from jaxsparse.run.batch import Scored
from jaxsparse.run.loop import Run
from jaxsparse.run.scores import summarise

if TYPE_CHECKING:
    import pandas as pd


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Sweep:
    """The runs of `js.sweep`, on the host, ordered by setting, then seed, then fold.

    `runs[i]` is the `Run` of row i of `table()`. A run whose status is not `Status.usable` has failed: its
    losses are NaN, it is left out of means and frequencies, and it never wins.

    Attributes:
        settings: each combination of the swept values.
        seeds: the number of seeds.
        folds: (seeds, folds, 2, rows), how often each row trains and validates; or None. Where `over`
            names arguments of the data function, a list with one for each setting.
        by_setting: the stacked runs of each setting, and their scores.
        redundancy: how often the folds validate on one row.
    """

    settings: list[dict[str, Any]]
    seeds: int
    folds: Any
    by_setting: list[Scored]
    _refit: Callable[[int, int], Run]
    redundancy: float

    def __len__(self) -> int:
        return len(self.settings) * self._repeats

    def __repr__(self) -> str:
        failed = self._columns["failed"].sum()
        return f"Sweep({len(self)} runs of {len(self.settings)} settings, {failed} failed)"

    def __getitem__(self, index: int) -> Run:
        setting, repeat = divmod(range(len(self))[index], self._repeats)
        return entry(self.by_setting[setting].run, repeat)

    def stacked(self, **setting: Any) -> Run:
        """All runs with these swept values as one `Run`, whose arrays have a leading axis over runs."""
        return self._joined(setting, lambda run: run)  # type: ignore[no-any-return]

    def table(self) -> pd.DataFrame:
        """A row for each run: seed, fold, each swept name, its status, connections, losses and metrics."""
        import pandas as pd

        setting, seed, fold = np.indices((len(self.settings), self.seeds, self._repeats // self.seeds))
        swept = {name: pd.Series(values).to_numpy()[setting.ravel()] for name, values in self._swept.items()}
        measured = {name: values.ravel() for name, values in self._columns.items()}
        names = np.array([status.name for status in Status])[measured["status"]]
        return pd.DataFrame(
            {"seed": seed.ravel(), "fold": fold.ravel(), **swept, **measured, "status_name": names}
        )

    def summary(self) -> pd.DataFrame:
        """A row for each setting: its runs, how many failed, and each loss's mean, `_std` and `_sem`.

        Folds that are dealt again over the same rows do not lower `_sem`.
        """
        import pandas as pd

        return pd.DataFrame({**self._swept, **self._summary})

    def means(self, **measures: Any) -> dict[str, np.ndarray]:
        """The columns that `summary` would have for your own measures, each with a value for every run."""
        failed = self._columns["failed"]
        by_setting = {
            name: np.asarray(values, float).reshape(failed.shape) for name, values in measures.items()
        }
        return summarise(by_setting, failed, self.redundancy)

    def best_setting(self) -> dict[str, Any]:
        """Of the settings with the fewest failed runs, the one with the lowest mean loss.

        That is the validation loss where there are folds, and else the training loss.
        """
        return self.settings[self._best_index()]

    def best(self) -> Run:
        """The best setting, refitted on all rows; without folds, its seed with the lowest loss."""
        best = self._best_index()
        if self.folds is None:
            return self[best * self._repeats + int(np.nanargmin(self._columns["train_loss"][best]))]
        for seed in range(self.seeds):
            run = self._refit(best, seed)
            if Status.usable(run.status):
                return jax.device_get(run)  # type: ignore[no-any-return]
        raise ValueError(f"the refit on all rows failed: {Status(int(run.status)).message}")

    def selection_frequency(self, **setting: Any) -> Any:
        """The share of runs that kept each input or link, like a model's mask: an array, or a tree.

        Name swept values, such as `budget=3`, to count only their runs.
        """
        masks, status = self._joined(setting, lambda run: (run.model.mask, run.status))
        self._require_usable(status)
        return jax.tree.map(lambda mask: mask[Status.usable(status)].mean(0), masks)

    @property
    def _repeats(self) -> int:
        return len(self.by_setting[0].run.status)

    @property
    def _swept(self) -> dict[str, list[Any]]:
        return {name: [setting[name] for setting in self.settings] for name in self.settings[0]}

    @cached_property
    def _columns(self) -> dict[str, np.ndarray]:
        """(settings, repeats) arrays."""
        runs = [scored.run for scored in self.by_setting]
        status = np.stack([run.status for run in runs])
        columns = {
            "status": status,
            "failed": ~Status.usable(status),
            "iterations": np.stack([run.iterations for run in runs]),
            "connections": np.stack([run.model.connections for run in runs]),
        }
        for name in self.by_setting[0].scores:
            values = np.stack([scored.scores[name] for scored in self.by_setting]).astype(float)
            columns[name] = np.where(columns["failed"], np.nan, values)
        return columns

    @cached_property
    def _summary(self) -> dict[str, np.ndarray]:
        return self.means(**{name: self._columns[name] for name in self.by_setting[0].scores})

    def _best_index(self) -> int:
        self._require_usable(self._columns["status"])
        loss = self._summary["train_loss" if self.folds is None else "validation_loss"]
        return int(np.lexsort((loss, self._summary["failed"]))[0])

    def _joined(self, wanted: dict[str, Any], part: Callable[[Run], Any]) -> Any:
        parts = [
            part(scored.run)
            for setting, scored in zip(self.settings, self.by_setting, strict=True)
            if all(name in setting and np.array_equal(setting[name], value) for name, value in wanted.items())
        ]
        if not parts:
            raise ValueError(f"no run has {wanted}; the sweep was over {list(self.settings[0])}")
        if len({str(jax.tree.map(np.shape, one)) for one in parts}) > 1:
            raise ValueError(f"these runs differ in shape; name one setting, such as {self.settings[0]}")
        return parts[0] if len(parts) == 1 else jax.tree.map(lambda *leaves: np.concatenate(leaves), *parts)

    @staticmethod
    def _require_usable(status: np.ndarray) -> None:
        if not Status.usable(status).any():
            raise ValueError(f"every run failed: {Status(int(status.flat[0])).message}")
