"""What a few rows show of a table's columns: their ordinary range, and which nearly repeat another."""

from typing import Any

import numpy as np
from scipy import sparse

from jaxsparse.core.data import Data
from jaxsparse.estimators.preparation import robust_scaling, sampled
from jaxsparse.solvers.traits import Traits

# In median deviations: nearly 7 standard deviations of a normal column.
_ORDINARY = 10.0
_PAIRS, _WINDOW = 64, 64
# As 1 − ρ²: below these, two columns are one; float32 loses their difference; they are a pair.
_COPIED, _FINE, _CLOSE = 1e-14, 1e-3, 0.1


def ordinary_range(sample: np.ndarray) -> np.ndarray:
    """(2, inputs): the bounds past which a cell is far. A column that seems constant has none.

    They lie at least twice as far out as nine cells in ten, so a second mode is ordinary.
    """
    scaling, varies = robust_scaling(sample)
    outer = np.sort(np.abs(scaling.apply(sample)).T)[:, -1 - len(sample) // 10]
    reach = np.maximum(_ORDINARY, 2 * outer)
    return np.asarray(scaling.undo(np.outer([-1, 1], np.where(varies, reach, np.inf))))


def close_pairs(X: Any, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(pairs, 2) columns that are highly correlated in these rows, closest first, and each pair's 1 − ρ²."""
    varying, columns = _directions(sampled(X, rows))
    # Close columns have like projections, so in that order a wide table is searched in windows.
    order = np.argsort(np.abs(columns @ np.random.default_rng(0).normal(size=columns.shape[1])))
    found, gaps = [np.zeros((0, 2), int)], [np.zeros(0)]
    for start in range(0, len(order), _WINDOW):
        near = order[start : start + 2 * _WINDOW]
        correlation = np.abs(columns[near[:_WINDOW]] @ columns[near].T)
        one, other = np.divmod(np.flatnonzero(correlation > (1 - _CLOSE) ** 0.5), len(near))
        gap = 1 - np.square(correlation[one, other])
        distinct = (one < other) & (gap > _COPIED)
        found.append(varying[near[np.column_stack([one, other])[distinct]]])
        gaps.append(gap[distinct])
    pairs = np.concatenate(found)[np.argsort(np.concatenate(gaps), kind="stable")[:_PAIRS]]
    if not len(pairs):
        return pairs, np.zeros(0)
    # The sample of a wide table has so few rows that columns agree in it by chance.
    first, second = _unit(sampled(X, rows, pairs.T.ravel()).T).reshape(2, len(pairs), -1)
    gap = 1 - np.square((first * second).sum(1))
    best = np.argsort(gap, kind="stable")[: np.count_nonzero(gap < _CLOSE)]
    return pairs[best], gap[best].clip(_COPIED)


def has_fine_pair(traits: Traits) -> bool:
    """Whether two columns differ by less than float32 can work with."""
    return bool(traits.share.min() < _FINE / _CLOSE)


def has_fine_direction(X: Any, kept: np.ndarray) -> bool:
    """The same for any combination of these few columns."""
    columns = _directions(sampled(X, np.arange(X.shape[0]), kept))[1]
    energies = np.linalg.eigvalsh(columns @ columns.T)
    return bool(((energies > _COPIED * len(columns)) & (energies < _FINE / 2)).any())


def traits_of(data: Data, levels: np.ndarray | None, clipped: bool, own_ridge: bool) -> Traits:
    """`clipped` says whether far cells are to be held back, and `own_ridge` that the user gave a ridge."""
    if sparse.issparse(data.X):
        # A few rows show next to nothing of its columns.
        return Traits(np.ones(data.X.shape[1]), np.zeros((_PAIRS, 2), np.int32), None, None)
    X, rows = np.asarray(data.X), np.flatnonzero(data.weight)
    (pairs, gaps), share, bounds = close_pairs(X, rows), np.ones(X.shape[1], X.dtype), None
    is_level = np.zeros(X.shape[1], bool) if levels is None else levels
    pairs, gaps = (part[~is_level[pairs].any(1)] for part in (pairs, gaps))
    if not own_ridge:
        np.minimum.at(share, pairs, gaps[:, None] / _CLOSE)
    if clipped and not own_ridge:
        bounds = ordinary_range(sampled(X, rows) * ~is_level).astype(X.dtype)
    return Traits(share, np.pad(pairs.astype(np.int32), ((0, _PAIRS - len(pairs)), (0, 0))), bounds, levels)


def _directions(sample: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The columns that vary, and each of them as a row of `_unit`."""
    varying = np.flatnonzero(np.ptp(sample, axis=0))
    return varying, _unit(sample.T[varying])


def _unit(rows: np.ndarray) -> np.ndarray:
    rows = rows - rows.mean(1, keepdims=True)
    return np.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-300))
