"""Columns which show that rows are not independent: an identifier that repeats, or a date that rises."""

import logging
import re
from collections.abc import Iterable

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaxsparse.io.tables.dates import is_in_order, read_times
from jaxsparse.io.tables.inputs import (
    DATE_NAME,
    EARLIEST,
    IDENTIFIER_NAME,
    MOST_CATEGORIES,
    holds_dates,
    is_text,
    tidy_texts,
)
from jaxsparse.io.tables.table import Table

log = logging.getLogger(__name__)

_SUBJECT_NAME = re.compile(
    r"(?i)id|(subject|subj|patient|participant|person|individual|respondent|household|customer|user|animal)"
    r"([\W_]?(id|no|nr|number|code)\.?)?"
)
_TIME_NAME = re.compile(r"(?i)(.*[\W_])?(year|time|timestamp|datetime)")
_FEWEST_SUBJECTS, _FEWEST_IDENTIFIERS, _FEWEST_TIMES = 5, 21, 12
_MOST_DISTINCT, _LARGEST_GROUP = 0.9, 1 / 3


def read_groups(table: Table, name: str) -> NDArray[np.int_]:
    """A number for each row's group. A row whose cell is empty is a group of its own."""
    values = table.floats(name)
    # Long identifiers differ in digits that a float drops.
    as_text = table.words(name).any() or (np.abs(values) >= 2**53).any()
    codes: NDArray[np.int_] = pd.factorize(tidy_texts(table, name) if as_text else values)[0]
    return np.where(codes < 0, codes.max() + np.cumsum(codes < 0), codes)


def repeating_identifier(table: Table, names: Iterable[str]) -> str | None:
    """The column that names a subject of several rows. Of several, the one with the fewest subjects."""
    found = []
    for name in names:
        if (fewest := _fewest_identifiers(table, name)) is not None:
            sizes = np.bincount(read_groups(table, name))
            if fewest <= len(sizes) <= _MOST_DISTINCT * len(table) and sizes.max() <= _LARGEST_GROUP * len(
                table
            ):
                found.append((fewest, len(sizes), name))
    return min(found)[2] if found else None


def rising_date(table: Table, names: Iterable[str]) -> str | None:
    """The column of dates by which the rows are sorted, either way. Of several, the finest."""
    counts = {}
    for name in filter(lambda name: _may_be_dates(table, name), names):
        try:
            times = read_times(table, name)
        except ValueError as error:
            log.info(f"{name!r} does not shape the folds. {error}.")
            continue
        if is_in_order(times) and np.isnan(times).mean() < 1 - _MOST_DISTINCT:
            counts[name] = len(np.unique(times[~np.isnan(times)]))
    return max(counts, key=counts.__getitem__) if max(counts.values(), default=0) >= _FEWEST_TIMES else None


def _fewest_identifiers(table: Table, name: str) -> int | None:
    """How many values make this column an identifier; None if no number would."""
    is_subject, is_named = _SUBJECT_NAME.fullmatch(name), IDENTIFIER_NAME.fullmatch(name)
    if not is_text(table, name):
        if not (is_subject or is_named) or (table.floats(name) % 1 > 0).any():
            return None
        return _FEWEST_SUBJECTS if is_subject else _FEWEST_IDENTIFIERS
    texts = table.texts(name).cat.categories
    # Words under a name such as `subject` are categories, unless they are many.
    are_codes = np.mean(texts[:100].str.contains(r"\d")) > 0.8 and not holds_dates(texts)
    if is_subject or is_named:
        return _FEWEST_SUBJECTS if is_subject and are_codes else _FEWEST_IDENTIFIERS
    return MOST_CATEGORIES + 1 if are_codes else None


def _may_be_dates(table: Table, name: str) -> bool:
    is_named = bool(DATE_NAME.fullmatch(name))
    if is_text(table, name):
        return is_named or holds_dates(table.texts(name).cat.categories)
    return (is_named or bool(_TIME_NAME.fullmatch(name))) and not (table.floats(name) < EARLIEST).any()
