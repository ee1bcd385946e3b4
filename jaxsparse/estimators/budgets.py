"""Choosing a budget by validation."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd


def ladder(least: int, most: int, first_top: int = 32) -> list[list[int]]:
    """Every budget up to 16, then steps of √2, in stages that each end at twice the last.

    >>> ladder(14, 100)
    [[14, 15, 16, 23, 32], [45, 64], [91, 100]]
    """
    rungs = {*range(17), *(round(2 ** (half / 2)) for half in range(9, 60)), least, most}
    stages: dict[int, list[int]] = {}
    for rung in sorted(rung for rung in rungs if least <= rung <= most):
        stages.setdefault(max(first_top - 1, rung - 1).bit_length(), []).append(rung)
    return list(stages.values())


def choose_budget(
    stages: Iterable[list[int]], run: Callable[[list[int]], pd.DataFrame]
) -> tuple[int, dict[str, Any]]:
    """The smallest budget within one standard error of the best, and the curve that it was read from.

    `run` gives the columns `budget`, `failed`, `validation_loss` and `validation_loss_sem` for one stage.
    The next stage is run only while the best budget is at least half the largest one tried.
    """
    summaries: list[pd.DataFrame] = []
    for budgets in stages:
        summaries.append(run(budgets))
        curve = pd.concat(summaries, ignore_index=True)
        if curve["validation_loss"].isna().all():
            raise ValueError(
                "training failed in every fold; give a budget, or folds that each hold two classes"
            )
        sound = curve[curve["failed"] == curve["failed"].min()]
        best = sound.loc[sound["validation_loss"].idxmin()]
        if 2 * best["budget"] <= max(budgets):
            break
    # A fold that misses the right inputs inflates the best's standard error, so the smaller one counts.
    slack = np.minimum(sound["validation_loss_sem"], best["validation_loss_sem"])
    # Differences at the level of rounding, as on noise-free data, must not buy inputs.
    slack += 1e-10 * sound["validation_loss"].max()
    chosen = sound["budget"][sound["validation_loss"] <= best["validation_loss"] + slack].min()
    return int(chosen), {name: np.asarray(values) for name, values in curve.items()}
