"""A sweep as tensors: its scores, and the model and history of each run. Solvers' states are left out."""

import dataclasses
from typing import Any

import jax
import numpy as np

from jaxsparse.io.stored.models import require
from jaxsparse.io.stored.trees import restore_tree, store_tree
from jaxsparse.io.stored.values import Tensors, pack, unpack
from jaxsparse.run.batch import Scored
from jaxsparse.run.loop import Run
from jaxsparse.run.results import Sweep


def store_sweep(sweep: Sweep, tensors: Tensors) -> dict[str, Any]:
    """The sweep's JSON record. A file has no data to refit on, so it holds the best run too."""
    try:
        best = dataclasses.replace(sweep.best(), state=None)
    except ValueError:
        best = None
    parts = {
        "seeds": sweep.seeds,
        "folds": sweep.folds,
        "redundancy": sweep.redundancy,
        "runs": [dataclasses.replace(scored.run, state=None) for scored in sweep.by_setting],
        "scores": [scored.scores for scored in sweep.by_setting],
        "best": best,
    }
    settings = [
        [
            [name, _store_setting(value, f"settings.{place}.{name}", tensors)]
            for name, value in setting.items()
        ]
        for place, setting in enumerate(sweep.settings)
    ]
    return {"settings": settings} | {name: store_tree(part, name, tensors) for name, part in parts.items()}


def restore_sweep(record: dict[str, Any], tensors: Tensors) -> Sweep:
    parts = {name: restore_tree(part, tensors) for name, part in record.items() if name != "settings"}
    settings = [dict(unpack(setting, tensors)) for setting in record["settings"]]
    by_setting = [Scored(*each) for *each, _ in zip(parts["runs"], parts["scores"], settings, strict=True)]
    counts = {np.shape(leaf)[:1] for leaf in jax.tree.leaves(by_setting)}
    require(
        len(counts) == 1 and by_setting[0].run.status.size % parts["seeds"] == 0, "its runs differ in number"
    )
    best: Run = parts["best"]

    def refit(setting: int, seed: int) -> Run:
        require(best, "the refit on all rows had failed when this sweep was saved")
        return best

    return Sweep(settings, parts["seeds"], parts["folds"], by_setting, refit, parts["redundancy"])


def _store_setting(value: Any, name: str, tensors: Tensors) -> Any:
    """A swept value that only a pickle could hold, such as an optimiser, is kept as its text."""
    try:
        return pack(value, name, tensors)
    except TypeError:
        return str(value)
