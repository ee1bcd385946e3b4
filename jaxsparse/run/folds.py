"""Folds as row counts, so that all of them share the data."""

from numbers import Integral
from typing import Any

import jax
import numpy as np
from jax import Array


def make_folds(
    folds: Any, y: np.ndarray, weight: np.ndarray, stratified: bool, key: Array, groups: Any = None
) -> np.ndarray:
    """(folds, 2, rows): how often each row is in each fold's training part, and in its validation part.

    `folds` is a count, a scikit-learn splitter, or a sequence of (training rows, validation rows).
    """
    if isinstance(folds, Integral):
        if groups is not None:
            raise ValueError("groups of rows need a splitter that uses them, such as GroupKFold(5)")
        return _dealt(int(folds), y, weight, stratified, key)
    if hasattr(folds, "split") and not isinstance(folds, str):
        folds = folds.split(np.zeros((len(y), 1)), y, *(() if groups is None else (groups,)))
    elif isinstance(folds, str) or not np.iterable(folds):
        raise ValueError(f"folds must be a count, a splitter or (train, validation) pairs, not {folds!r}")
    rows = np.arange(len(y))
    counts = [
        [np.bincount(rows[part], minlength=len(y)).astype(np.uint16) for part in fold] for fold in folds
    ]
    if not counts or not (np.array(counts) @ weight > 0).all():
        raise ValueError("every fold needs rows to train on and rows to validate on")
    return np.array(counts)


def _dealt(count: int, y: np.ndarray, weight: np.ndarray, stratified: bool, key: Array) -> np.ndarray:
    """Shuffle the rows, sort them by class, and deal them out in turn."""
    rows = np.flatnonzero(weight > 0)
    if not 2 <= count <= len(rows):
        raise ValueError(f"cannot make {count} folds: it takes at least 2, and there are {len(rows)} rows")
    rows = np.random.default_rng(np.asarray(jax.random.key_data(key))).permutation(rows)
    if stratified:
        rows = rows[np.argsort(y[rows], kind="stable")]
    held_out = np.zeros((count, len(y)), bool)
    held_out[np.arange(len(rows)) % count, rows] = True
    return np.stack([~held_out, held_out], axis=1).astype(np.uint16)
