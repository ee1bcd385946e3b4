"""Recognising a checkpoint of format 1, which knows its solvers only by a digest of all their fields."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxsparse.run.identity import describe, fingerprint

_NETWORK = "budget hidden loss classes span inhibition activation"
_ADAPTIVE = "epochs margin_rate weight_rate tolerance"
# Each class's fields in format 1, in their order. Never edit this.
_FIELDS = {
    "AnnealedDilution": "budget loss classes ridge groups keep allowed start calibrate r_start r_end "
    "anneal_steps swap_rounds record_gates capacity slots",
    "Course": "settling growing pruning cycles polishing start peak iterations tolerance",
    "Development": f"{_NETWORK} rewiring ridge course capacity slots",
    "DirectHoKashyap": "epochs tolerance",
    "DynamicDilution": "budget epochs margin_rate weight_rate gate_rate penalty_step tolerance new_weights",
    "HoKashyap": _ADAPTIVE,
    "Linear": "weights bias mask connections scaling",
    "MinibatchDilution": f"{_NETWORK} steps rate decay batch capacity slots",
    "SelfOrganisingDevelopment": "hidden epochs rate tolerance density rewiring add_links peak final "
    "growth_threshold pruning_threshold growth_epochs pruning_epochs by_contribution span inhibition "
    "optimiser",
    "StaticDilution": f"budget delete {_ADAPTIVE}",
}
_RENAMED = {"slots": "max_budget"}


def digests(identity: Mapping[str, Any]) -> dict[str, str]:
    """What format 1 wrote for a sweep with these parts."""
    return {name: fingerprint(value, _fields_then) for name, value in identity.items()}


def _fields_then(value: Any) -> dict[str, Any]:
    if (names := _FIELDS.get(type(value).__qualname__)) is None:
        return dict(vars(value))
    # A setting that came later is left out while it has its default, and else makes another sweep.
    later = [name for name in describe(value) if name not in ("type", *names.split())]
    fields = {name: getattr(value, _RENAMED.get(name, name)) for name in (*names.split(), *later)}
    # These were tuples of indices.
    for name in {"groups", "keep"} & {name for name in fields if isinstance(fields[name], np.ndarray)}:
        array = fields[name]
        fields[name] = tuple((np.flatnonzero(array) if array.dtype == bool else array).tolist())
    return fields
