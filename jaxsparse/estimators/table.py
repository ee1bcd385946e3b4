"""A user's training rows, and the arrays that a solver gets for any part of them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from jaxsparse.core.data import Data
from jaxsparse.core.losses import Loss
from jaxsparse.core.scaling import Scaling
from jaxsparse.estimators.preparation import padded, rough_scaling, scaled_inputs
from jaxsparse.run.folds import Splitting

# Above this, folds share the rough scaling of the inputs, which only guards their digits.
_MOST_RESCALED_CELLS = 2**17


class Prepared(NamedTuple):
    """Scaled and padded data, with what undoes that. `rows` picks the user's rows that it holds."""

    data: Data
    rows: Any
    inputs: Scaling
    outputs: Scaling | None

    @property
    def loss_unit(self) -> float:
        """What a loss on the scaled targets is multiplied by to be in the user's units."""
        return 1.0 if self.outputs is None else float(np.mean(self.outputs.scale**2))

    def lined_up(self, values: np.ndarray) -> np.ndarray:
        """Values whose last axis is the user's rows, for the rows of `data`."""
        return padded(values[..., self.rows], len(self.data.X), axis=-1)


@dataclass(frozen=True)
class Table:
    """Checked rows: `X` is numbers, and `y` is as the solver takes it.

    Attributes:
        weigh: from how often each row trains to its weight in training, with sample and class weights.
        recode: from the rows that train to `X` as they alone would have coded it; None if that is `X`.
        dtype: the float type to train in.
        width: the number of inputs after padding.
    """

    X: Any
    y: np.ndarray
    loss: Loss
    weigh: Callable[[Any], np.ndarray]
    recode: Callable[[np.ndarray], np.ndarray | None]
    splitting: Splitting
    dtype: Any
    width: int

    @cached_property
    def weight(self) -> np.ndarray:
        """Each row's weight where all train. Scores are weighted so too."""
        return self.weigh(1)

    @cached_property
    def whole(self) -> Prepared:
        """All rows, to train on."""
        return self._prepared(
            *scaled_inputs(self.X, self.weight, self.dtype, self.width), self.weight, np.s_[:]
        )

    def training_on(self, counts: np.ndarray, rows: Any = None) -> Prepared:
        """All rows, or these, with all that is learnt from data learnt from those that `counts` counts."""
        weight = self.weigh(counts)
        recoded = self.recode(weight > 0)
        if recoded is None and rows is None and self.whole.data.X.size > _MOST_RESCALED_CELLS:
            return self._prepared(self.whole.data.X, self.whole.inputs, weight, np.s_[:])
        X = self.X if recoded is None else recoded
        X, rows = (X, np.s_[:]) if rows is None else (X[rows], rows)
        return self._prepared(*scaled_inputs(X, weight[rows], self.dtype, self.width), weight, rows)

    def _prepared(self, X: Any, inputs: Scaling, weight: np.ndarray, rows: Any) -> Prepared:
        y, weight = self.y[rows], weight[rows]
        outputs = rough_scaling(y.reshape(len(y), -1), weight) if self.loss.additive else None
        y = y if outputs is None else outputs.apply(y)
        parts = padded(y, len(X), mode="edge"), padded(weight, len(X))
        return Prepared(Data._make((X, *(part.astype(self.dtype) for part in parts))), rows, inputs, outputs)
