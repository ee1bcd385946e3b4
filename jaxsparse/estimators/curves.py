"""Piecewise-linear curves: where their knots go, and the basis in which they are fitted.

A curve's coded inputs are its number clipped to each piece, so that their weights are the slopes. The solver
gets a straight line, and bends that are orthogonal to it and to each other (Demmler and Reinsch's basis). The
bends are random effects, as a text column's levels are, and so a curve pays for each that it uses.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxsparse.core.scaling import Scaling
from jaxsparse.models.linear import Linear

_MOST_PIECES, _ROWS_A_PIECE = 8, 20
_SAMPLED_ROWS = 2**14
# A priori, slopes against the rank are alike over this share of the rows.
_REACH = 0.3
# The prior spread of the level for missing cells, where that of a curve's rise is about 1.
_MISSING_SPREAD = 0.5


def quantiles(values: np.ndarray, weight: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The distinct values at these shares of the rows, from the least to the greatest.

    A value that many rows share counts by the root of their weight, or it would take most places.
    """
    sample = np.s_[:: len(values) // _SAMPLED_ROWS + 1]
    distinct, same = np.unique(values[sample], return_inverse=True)
    mass = np.sqrt(np.bincount(same, weight[sample]))
    # Rounding in the weights must not decide on which side of a tie a share falls.
    places = np.searchsorted(np.cumsum(mass) / mass.sum(), shares - 1e-12).clip(max=len(distinct) - 1)
    return np.unique(np.r_[values.min(), distinct[places], values.max()])


def knots_of(values: np.ndarray, observations: np.ndarray) -> list[float] | None:
    """For the cells that are there. None where they allow a straight line alone."""
    pieces = int(min(_MOST_PIECES, observations.sum() / _ROWS_A_PIECE + 1e-9))
    if pieces < 2:
        return None
    # Chebyshev's spacing gives the tails, where most of a column's range lies, short pieces.
    knots = quantiles(values, observations, (1 - np.cos(np.pi * np.arange(1, pieces) / pieces)) / 2)
    return knots.tolist() if len(knots) > 2 else None


class Block(NamedTuple):
    """One column's coded `inputs`. The solver's are `(X[:, inputs] - origin) @ change`."""

    inputs: slice
    origin: np.ndarray
    change: np.ndarray


class Basis(NamedTuple):
    """The blocks of the columns that have a curve, or a level for missing cells."""

    blocks: list[Block]

    @classmethod
    def learn(cls, X: np.ndarray, weight: np.ndarray, curves: Sequence[tuple[slice, int]]) -> Basis:
        """`curves` has each column's inputs, and how many are pieces. One more is the level for missing."""
        rows = np.flatnonzero(weight)
        rows = rows[:: len(rows) // _SAMPLED_ROWS + 1]
        share = weight[rows] / weight[rows].sum()
        return cls([_block(X[rows, inputs], share, inputs, pieces) for inputs, pieces in curves])

    def apply(self, X: np.ndarray) -> np.ndarray:
        changed = X.copy()
        for inputs, origin, change in self.blocks:
            changed[:, inputs] = (X[:, inputs] - origin) @ change
        return changed

    def restored(self, model: Linear) -> Linear:
        """A model of `apply(X)`, or a stack of them, as one of `X`."""
        weights, (mean, scale) = model.weights.copy(), map(np.copy, dataclasses.astuple(model.scaling))
        by_output = weights[..., None] if weights.ndim == scale.ndim else weights
        bias = model.bias.copy()
        for inputs, origin, change in self.blocks:
            coef = by_output[..., inputs, :] / scale[..., inputs, None]
            bias -= (mean[..., inputs, None] * coef).sum(-2).reshape(bias.shape)
            # Every piece has the scale of its number.
            mean[..., inputs], scale[..., inputs] = (
                origin,
                np.where(change[:, 0], scale[..., [inputs.start]], 1),
            )
            by_output[..., inputs, :] = change @ coef * scale[..., inputs, None]
        return dataclasses.replace(model, weights=weights, bias=bias, scaling=Scaling(mean, scale))


def _block(cells: np.ndarray, share: np.ndarray, inputs: slice, pieces: int) -> Block:
    origin, spans = cells[0] + share @ (cells - cells[0]), np.ptp(cells, axis=0)
    line, spans = 1.0 * (np.arange(len(spans)) < pieces), np.where(spans > 0, spans, np.inf)
    centred = cells - origin
    covariance: Any = (centred.T * share) @ centred
    # The share of the rows below the middle of each piece, roughly.
    ranks = (np.arange(pieces) + 0.5) / pieces
    root = np.eye(len(line)) * _MISSING_SPREAD
    root[:pieces, :pieces] = np.linalg.cholesky(np.exp(-np.abs(ranks - ranks[:, None]) / _REACH)) / pieces
    root /= spans[:, None]
    if (variance := line @ covariance @ line) > 0:
        root -= np.outer(line, line @ covariance @ root) / variance
    sizes, directions = np.linalg.eigh(root.T @ covariance @ root)
    bends = root @ (directions * (sizes > 1e-12))[:, :0:-1]
    return Block(inputs, origin, np.column_stack([line, bends]))
