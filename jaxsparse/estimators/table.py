"""A user's training rows, and the arrays that a solver gets for any part of them."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from jaxsparse.core.data import Data
from jaxsparse.core.losses import Loss
from jaxsparse.core.scaling import Scaling
from jaxsparse.estimators.coding import Coding
from jaxsparse.estimators.curves import Basis
from jaxsparse.estimators.preparation import (
    padded,
    padded_length,
    robust_scaling,
    rough_scaling,
    sampled,
    scaled_inputs,
    scaled_nonzeros,
)
from jaxsparse.run.folds import Splitting

# Above this, folds share the rough scaling of the inputs, which only guards their digits.
_MOST_RESCALED_CELLS = 2**17


class Prepared(NamedTuple):
    """Scaled and padded data, with what undoes that. `rows` picks the user's rows that it holds."""

    data: Data
    rows: Any
    inputs: Scaling
    outputs: Scaling | None
    basis: Basis | None

    @property
    def loss_unit(self) -> float:
        """What a loss on the scaled targets is multiplied by to be in the user's units."""
        return 1.0 if self.outputs is None else float(np.mean(self.outputs.scale**2))

    def lined_up(self, values: np.ndarray) -> np.ndarray:
        """Values whose last axis is the user's rows, for the rows of `data`."""
        return padded(values[..., self.rows], len(self.data.y), axis=-1)


@dataclass(frozen=True)
class Table:
    """Checked rows: `X` is numbers, and `y` is as the solver takes it.

    Attributes:
        weigh: from how often each row trains to its weight in training, with sample and class weights.
        recode: from how often each row trains to `X` as those would have coded it; None if that is `X`.
        first: for each row, the first that is equal to it. That one trains, with the weight of all.
        observations: for each row, the independent observations that it stands for.
        coding: what made `X`, if anything did, from `cells`. Without one, those are `X`.
        dtype: the float type to train in.
        width: the number of inputs after padding.
        height: the rows are padded as those of a table of this many would be.
        is_sparse: whether a solver gets `X` as a sparse matrix. It is then not padded.
    """

    X: Any
    y: np.ndarray
    loss: Loss
    weigh: Callable[[Any], np.ndarray]
    recode: Callable[[np.ndarray], np.ndarray | None]
    first: np.ndarray
    observations: np.ndarray
    coding: Coding | None
    cells: Any
    splitting: Splitting
    dtype: Any
    width: int
    height: int
    is_sparse: bool

    @cached_property
    def weight(self) -> np.ndarray:
        """Each row's weight where all train. Scores are weighted so too."""
        return self.weigh(1)

    @property
    def levels(self) -> np.ndarray | None:
        """For each of a solver's inputs, whether it is a random effect; None if none is."""
        return self.coding.is_level if self.coding and self.coding.is_level.any() else None

    @property
    def places(self) -> np.ndarray:
        """Where each row stood among the user's, which may include rows of weight 0."""
        return np.arange(len(self.y)) if self.splitting.rows is None else np.flatnonzero(self.splitting.rows)

    @cached_property
    def whole(self) -> Prepared:
        """All rows, to train on."""
        return self._scaled(self.X, self._merged(self.weight, np.s_[:]), np.s_[:])

    def training_on(self, counts: np.ndarray, rows: Any = None) -> Prepared:
        """All rows, or these, with all that is learnt from data learnt from those that `counts` counts."""
        recoded, part = self.recode(counts), np.s_[:] if rows is None else rows
        weight = self._merged(self.weigh(counts), part)
        if recoded is None and rows is None and math.prod(self.whole.data.X.shape) > _MOST_RESCALED_CELLS:
            return self._prepared(self.whole.data.X, self.whole.inputs, weight, part, self.whole.basis)
        X = self.X if recoded is None else recoded
        return self._scaled(X if rows is None else X[rows], weight, part)

    def resampled(self, counts: np.ndarray) -> Prepared:
        """`whole`, with each row drawn so often. It reads no array of the user's: those may change."""
        weight = self.whole.lined_up(self._merged(self.weight * counts, np.s_[:])).astype(self.dtype)
        return self.whole._replace(data=self.whole.data._replace(weight=weight))  # type: ignore[arg-type]

    def _merged(self, weight: np.ndarray, rows: Any) -> np.ndarray:
        if (self.first == np.arange(len(weight))).all():
            return np.asarray(weight[rows])
        _, first, same = np.unique(self.first[rows], return_index=True, return_inverse=True)
        return np.bincount(first[same], weight[rows], len(same))

    def _scaled(self, X: Any, weight: np.ndarray, rows: Any) -> Prepared:
        # Solvers standardise again, so a rough scaling serves.
        if self.is_sparse:
            scaled, scaling = scaled_nonzeros(X)
            return self._prepared(scaled, scaling, weight, rows, None)
        basis = Basis.learn(X, weight, self.coding.curves) if self.coding and self.coding.curves else None
        X = X if basis is None else basis.apply(X)
        scaling = robust_scaling(sampled(X, np.flatnonzero(weight)))[0]
        if self.levels is not None:
            # The effect of a level must keep its unit.
            scaling = Scaling(scaling.mean, np.where(self.levels, 1, scaling.scale))
        length = padded_length(self.height if isinstance(rows, slice) else len(rows), self.width)
        return self._prepared(
            scaled_inputs(X, scaling, self.dtype, length, self.width), scaling, weight, rows, basis
        )

    def _prepared(
        self, X: Any, inputs: Scaling, weight: np.ndarray, rows: Any, basis: Basis | None
    ) -> Prepared:
        y = self.y[rows]
        outputs = rough_scaling(y.reshape(len(y), -1), weight) if self.loss.additive else None
        y = y if outputs is None else outputs.apply(y)
        parts = padded(y, X.shape[0], mode="edge"), padded(weight, X.shape[0])
        return Prepared(
            Data._make((X, *(part.astype(self.dtype) for part in parts))), rows, inputs, outputs, basis
        )
