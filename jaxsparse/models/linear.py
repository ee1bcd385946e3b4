"""A linear model on a subset of its inputs."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np
from scipy import sparse

from jaxsparse.core.arrays import exact_arithmetic
from jaxsparse.core.pytree import discrete, pytree
from jaxsparse.core.scaling import Scaling, namespace, take


@pytree
class Linear:
    """Scores or predictions `scaling.apply(X) @ weights + bias`.

    Attributes:
        weights: (inputs,) or (inputs, outputs), for scaled inputs; 0 where the mask is False.
        bias: () or (outputs,).
        mask: (inputs,) bool, the inputs kept.
        connections: the count that the budget was set on: kept inputs, kept groups, or the perceptron
            paper's P, which counts the threshold.
        scaling: what raw inputs go through first.
    """

    weights: Any
    bias: Any
    mask: Any = discrete(bool)
    connections: Any = discrete(np.int32)
    scaling: Scaling

    @property
    def coef(self) -> Any:
        """The weights in the inputs' own units."""
        # The mask keeps a gradient off the inputs that are dropped.
        mask, scale = self.mask, self.scaling.scale
        if self.weights.ndim == scale.ndim:
            return self.weights * mask / scale
        return self.weights * mask[..., None] / scale[..., None]

    @property
    def intercept(self) -> Any:
        """The bias that goes with `coef`."""
        mean = self.scaling.mean
        if self.weights.ndim == mean.ndim:
            return self.bias - (mean * self.coef).sum(-1)
        return self.bias - (mean[..., None] * self.coef).sum(-2)

    @property
    def used_inputs(self) -> Any:
        """(inputs,) bool: the inputs that the output depends on."""
        return self.mask

    def __call__(self, X: Any) -> Any:
        """Raw rows in, scores out. NumPy weights on NumPy rows are computed by NumPy, in float64."""
        library = np if sparse.issparse(X) else namespace(self.weights, X)
        X = X if sparse.issparse(X) else library.asarray(X)
        if X.shape[-1:] != self.mask.shape:
            raise ValueError(f"the model takes {len(self.mask)} inputs, but X has the shape {X.shape}")
        if library is np:
            return X @ np.asarray(self.coef) + np.asarray(self.intercept)
        with exact_arithmetic():
            return X @ self.coef + self.intercept

    def take(self, inputs: Any) -> Linear:
        """The model on these inputs, which hold all that it keeps. An index of −1 adds one that it drops."""
        weights = take(self.weights, inputs, -1 if self.weights.ndim == self.mask.ndim else -2)
        return Linear(
            weights, self.bias, take(self.mask, inputs), self.connections, self.scaling.take(inputs)
        )

    def rescaled(self, inputs: Scaling, outputs: Scaling | None = None) -> Linear:
        """This model for raw data, given that it was fitted to `inputs.apply(X)` and `outputs.apply(y)`."""
        model = dataclasses.replace(self, scaling=self.scaling.after(inputs))
        if outputs is None:
            return model
        bias = outputs.undo(self.bias).reshape(self.bias.shape)
        return dataclasses.replace(model, weights=self.weights * outputs.scale, bias=bias)
