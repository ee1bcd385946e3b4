"""The sparse span-lateral inhibition network."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from jaxsparse.core import xla
from jaxsparse.core.arrays import exact_arithmetic
from jaxsparse.core.pytree import discrete, pytree, static
from jaxsparse.core.scaling import Scaling, namespace, take
from jaxsparse.models.architecture import Activation, Architecture
from jaxsparse.models.inhibition import settle


def propagate(
    architecture: Architecture, weights: Any, bias: Any, inputs: Any, laterals: Sequence[Any] = ()
) -> tuple[Any, Any]:
    """Eqs. 1 and 2, with units on the first axis and no masking or scaling.

    Args:
        weights: (sources, targets).
        bias: (targets,) for one row; else (targets, 1), or (targets, rows) to get each row's own gradient.
        inputs: (inputs,) or (inputs, rows).
        laterals: V for each layer, where unused units have been taken out.

    Returns:
        The activity of the hidden units, (units, …), and the outputs, (outputs, …).
    """
    xp, first = namespace(weights, bias, inputs), architecture.inputs
    # What has reached each later unit so far. Every layer adds its share once it has settled.
    drive = xla.product(weights[:first].T, inputs) + bias
    layers, done = [drive[:0]], 0
    for width, lateral in itertools.zip_longest(architecture.hidden, laterals):
        layers.append(settle(drive[:width], architecture.activation, architecture.inhibition, lateral))
        outgoing = weights[first + done : first + done + width, done + width :]
        drive = drive[width:] + xla.product(outgoing.T, layers[-1])
        done += width
    return xp.concatenate(layers), drive


@pytree
class Network:
    """Hidden layers with lateral inhibition, linear outputs, and links from any layer to any later one.

    Attributes:
        weights: (sources, targets), laid out as `Architecture` says, for scaled inputs; 0 off the mask.
        bias: (targets,). It counts as 0 for a hidden unit with no input link, which so inhibits nobody.
        mask: (sources, targets) bool, the links that exist.
        scaling: what raw inputs go through first.
        architecture: the layers and the kind of unit.
        flat: whether the single output comes as (rows,) and not as (rows, 1).
    """

    weights: Any
    bias: Any
    mask: Any = discrete(bool)
    scaling: Scaling
    architecture: Architecture = static()
    flat: bool = static(default=False)

    @property
    def connections(self) -> Any:
        """The number of feed-forward and span links."""
        return self.mask.sum((-2, -1))

    @property
    def density(self) -> Any:
        """Links over possible links (eq. 3)."""
        return self.connections / self.architecture.max_links

    @property
    def used_inputs(self) -> Any:
        """(inputs,) bool: the inputs that have a link."""
        return self.mask[..., : self.architecture.inputs, :].any(-1)

    @property
    def used_units(self) -> Any:
        """(units,) bool: the hidden units that have a link, in or out."""
        first, units = self.architecture.inputs, self.architecture.units
        return self.mask[..., :units].any(-2) | self.mask[..., first:, :].any(-1)

    @property
    def bias_mask(self) -> Any:
        """(targets,) bool: the biases that count."""
        return self.mask.any(-2) | (self.architecture.target_layer > len(self.architecture.hidden))

    @classmethod
    def from_layers(cls, layers: Sequence[tuple[Any, Any]], activation: Activation = "relu") -> Network:
        """A plain perceptron, such as a pruned one, as a model that can be saved, drawn and exported.

        Args:
            layers: `(W, b)` for each `x @ W + b`; `b` may be None. A weight of 0 is an absent link.
            activation: what follows each layer but the last.
        """
        matrices, biases = _checked_layers(layers)
        sizes = [len(matrices[0]), *(matrix.shape[1] for matrix in matrices)]
        architecture = Architecture(sizes[0], tuple(sizes[1:-1]), sizes[-1], False, False, activation)
        # A unit with no input link has no bias here, so its constant activity moves to the next biases.
        for place, (before, after) in enumerate(itertools.pairwise(matrices)):
            idle = ~before.any(0)
            biases[place + 1] += (idle * settle(biases[place], activation, False)) @ after
            after[idle], biases[place][idle] = 0, 0
        weights = block_diag(*matrices)
        scaling = Scaling(np.zeros(sizes[0], weights.dtype), np.ones(sizes[0], weights.dtype))
        return cls(weights, np.concatenate(biases), weights != 0, scaling, architecture)

    def masked(self) -> tuple[Any, Any]:
        """The weights and biases as they take effect."""
        xp = namespace(self.weights, self.bias, self.mask)
        return xp.where(self.mask, self.weights, 0), xp.where(self.bias_mask, self.bias, 0)

    def activities(self, X: Any) -> tuple[Any, Any]:
        """Raw rows in; the hidden units' activity, (…, units), and the outputs, (…, outputs), out."""
        X = namespace(self.weights, X).asarray(X)
        inputs = self.architecture.inputs
        if X.shape[-1:] != (inputs,):
            raise ValueError(f"the model takes {inputs} inputs, but X has the shape {X.shape}")
        weights, bias = self.masked()
        with exact_arithmetic():
            columns = self.scaling.apply(X).reshape(-1, inputs).T
            hidden, outputs = propagate(self.architecture, weights, bias[:, None], columns)
        return hidden.T.reshape(*X.shape[:-1], len(hidden)), outputs.T.reshape(*X.shape[:-1], len(outputs))

    def __call__(self, X: Any) -> Any:
        """Raw rows in, scores out. NumPy weights on NumPy rows are computed by NumPy, in float64."""
        _, outputs = self.activities(X)
        return outputs[..., 0] if self.flat else outputs

    def take(self, inputs: Any = None, units: Sequence[Any] | None = None) -> Network:
        """The network of these inputs and, layer by layer, these hidden units; by default all.

        An index of −1 adds one that has no link. Inhibition goes by place, so units that move change it.
        """
        whole = self.architecture
        inputs = np.arange(whole.inputs) if inputs is None else inputs
        units = [np.arange(width) for width in whole.hidden] if units is None else units
        xp, starts = namespace(inputs, *units), np.cumsum((0, *whole.hidden))
        hidden = [xp.where(own < 0, -1, start + own) for start, own in zip(starts, units, strict=False)]
        sources = xp.concatenate([inputs, *(xp.where(own < 0, -1, whole.inputs + own) for own in hidden)])
        targets = xp.concatenate([*hidden, whole.units + np.arange(whole.outputs)])
        weights, mask = (take(take(part, sources, -2), targets) for part in (self.weights, self.mask))
        part = dataclasses.replace(whole, inputs=len(inputs), hidden=tuple(filter(None, map(len, units))))
        return Network(weights, take(self.bias, targets), mask, self.scaling.take(inputs), part, self.flat)

    def rescaled(self, inputs: Scaling, outputs: Scaling | None = None) -> Network:
        """This model for raw data, given that it was fitted to `inputs.apply(X)` and `outputs.apply(y)`."""
        model = dataclasses.replace(self, scaling=self.scaling.after(inputs))
        if outputs is None:
            return model
        xp, units = namespace(self.weights, outputs.scale), self.architecture.units
        weights = xp.concatenate([self.weights[..., :units], self.weights[..., units:] * outputs.scale], -1)
        bias = xp.concatenate([self.bias[..., :units], outputs.undo(self.bias[..., units:])], -1)
        return dataclasses.replace(model, weights=weights, bias=bias)


def _checked_layers(layers: Sequence[tuple[Any, Any]]) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Copies of the matrices and biases, in one float type."""
    if not len(layers) or not all(isinstance(layer, tuple | list) and len(layer) == 2 for layer in layers):
        raise ValueError("layers must be a list of (weights, bias) pairs")
    dtype = np.float64 if any(np.asarray(W).dtype == np.float64 for W, _ in layers) else np.float32
    matrices, biases = [np.array(W, dtype) for W, _ in layers], []
    for place, (W, (_, b)) in enumerate(zip(matrices, layers, strict=True)):
        biases.append(np.zeros(W.shape[1:], dtype) if b is None else np.array(b, dtype))
        if W.ndim != 2 or biases[-1].shape != W.shape[1:] or (place and len(W) != len(biases[-2])):
            after = f", after {len(biases[-2])} units" if place else ""
            raise ValueError(
                f"layer {place} has weights of the shape {W.shape} and a bias of {biases[-1].shape}{after}; "
                "weights must be (inputs, outputs), so transpose those of Equinox or PyTorch"
            )
        if not (np.isfinite(W).all() and np.isfinite(biases[-1]).all()):
            raise ValueError(f"layer {place} holds NaN or infinity")
    return matrices, biases
