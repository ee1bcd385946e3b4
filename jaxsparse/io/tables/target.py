"""A target column as class labels or as numbers, and the choice between the two."""

import logging
import re
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jaxsparse.core.texts import spelling
from jaxsparse.io.tables.inputs import is_text, tidy_texts
from jaxsparse.io.tables.names import counted
from jaxsparse.io.tables.table import Table

log = logging.getLogger(__name__)

_CLASS_NAME = re.compile(r"(?i)(.*[\W_])?(label|class|category|digit)(e?s)?")
_EVENTS = {"0": 0, "no": 0, "n": 0, "false": 0, "censored": 0, "alive": 0}
_EVENTS |= {"1": 1, "yes": 1, "y": 1, "true": 1, "event": 1, "dead": 1, "died": 1}
_FEW_CLASSES, _MANY_CLASSES = 10, 100


class Target(NamedTuple):
    """`values` has an entry for each row of the table that is `present`."""

    name: str
    values: NDArray[Any]
    present: NDArray[np.bool_]
    is_classes: bool


def read_target(
    table: Table, name: str, classes: bool | None = None, known: Any = True, as_written: bool = False
) -> Target:
    """The target, as class labels or numbers: as `classes` says, or else as the column suggests.

    A number is missing, too, in a row that is not `known`.
    """
    has_text = is_text(table, name) or (classes and table.words(name).any())
    if has_text and classes is not False:
        cells = tidy_texts(table, name, as_written)
        present, values, is_classes = cells.notna().to_numpy(), cells.dropna().to_numpy(object), True
    else:
        numbers = table.numbers([name], advice="; mend or empty the cell, or give --task classes")[:, 0]
        present = ~np.isnan(numbers) & known
        is_classes = _suggests_classes(name, numbers[present]) if classes is None else classes
        values = _labels(table, name, numbers, present) if is_classes else numbers[present]
    _check(table, name, values, is_classes)
    if not present.all():
        log.info(f"Dropped {counted(int((~present).sum()), 'row')} with no target.")
    return Target(name, values, present, is_classes)


def read_amounts(table: Table, name: str, purpose: str, zero: bool = False) -> NDArray[np.float64]:
    """A column that must be above 0, or with `zero` not below it; NaN where it is missing."""
    numbers = table.numbers([name])
    cause = f"is {'negative' if zero else 'not above 0'}, which {purpose} does not allow"
    table.refuse([name], numbers < 0 if zero else numbers <= 0, cause)
    return numbers[:, 0]


def read_events(table: Table, name: str) -> NDArray[np.float64]:
    """1 for an event, 0 for censoring, and NaN where it is missing."""
    if is_text(table, name):
        codes = table.texts(name).map(lambda text: _EVENTS.get(spelling(text), -1), na_action="ignore")
        events = codes.to_numpy(float, na_value=np.nan)[:, None]
    else:
        events = table.numbers([name])
    cause = "is no event: write 1, yes or true for one, and 0, no or false for censoring"
    table.refuse([name], ~(np.isin(events, (0, 1)) | np.isnan(events)), cause)
    return np.asarray(events[:, 0])


def _suggests_classes(name: str, numbers: NDArray[np.float64]) -> bool:
    found, counts = np.unique(numbers, return_counts=True)
    if len(found) == 2:
        return True
    if not 2 < len(found) <= min(_MANY_CLASSES, len(numbers) / 3) or (found % 1).any():
        return False
    if _CLASS_NAME.fullmatch(name):
        return True
    # Counts start at 0, and thin out towards their largest.
    if found[0] == 0 and len(found) > 3 and 4 * counts[-1] < counts.max() and 2 * numbers.mean() < found[-1]:
        return False
    is_balanced_code = (np.diff(found) == 1).all() and counts.min() >= max(10, counts.max() / 2)
    return len(found) <= _FEW_CLASSES or bool(is_balanced_code)


def _labels(
    table: Table, name: str, numbers: NDArray[np.float64], present: NDArray[np.bool_]
) -> NDArray[Any]:
    """Labels that print as the file spells them: 1, 1.0 or "01"."""
    found, first, codes = np.unique(numbers[present], return_index=True, return_inverse=True)
    spelled = table.cells(name).take(np.flatnonzero(present)[first]).to_pylist()
    if not (found % 1).any() and np.abs(found).max(initial=0) < 2**53:
        for labels in (found.astype(np.int64), found):
            if spelled == [str(label) for label in labels.tolist()]:
                return labels[codes]
    return np.array(spelled, object)[codes]


def _check(table: Table, name: str, values: NDArray[Any], is_classes: bool) -> None:
    where = f"{table.source}: the target {name!r}"
    distinct = len(set(values.tolist()))
    if distinct == 0:
        raise ValueError(f"{where} is empty")
    if distinct == 1:
        only = values.tolist()[0]
        raise ValueError(f"{where} has one class or value only ({only!r}), so there is nothing to learn")
    if is_classes and distinct > max(_FEW_CLASSES, len(values) / 2):
        raise ValueError(f"{where} has {distinct:,} labels in {len(values):,} rows: too many to be classes")
