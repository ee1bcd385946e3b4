"""What a network might read: the inputs that a linear model, curves, or gates on a dense network keep."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jax import Array

from jaxsparse.core.arrays import on_numpy
from jaxsparse.core.data import Data
from jaxsparse.estimators.coding import Coding
from jaxsparse.estimators.curves import Basis
from jaxsparse.estimators.preparation import in_float32
from jaxsparse.estimators.traits import traits_of
from jaxsparse.run.path import follow
from jaxsparse.run.scores import scores_of_each
from jaxsparse.solvers.linear.annealed_dilution import AnnealedDilution
from jaxsparse.solvers.network.column_gates import steps_open
from jaxsparse.solvers.network.minibatch import MinibatchDilution
from jaxsparse.solvers.traits import Traits

_MOST_LINEAR = 24
# Curves are fitted to a sample of a taller table, and give way to straight lines in a larger one.
_MOST_CURVED_ROWS, _MOST_CURVED_CELLS = 2**13, 2**22


def linear_inputs(solver: Any, data: Data, traits: Traits, key: Array) -> np.ndarray:
    """The inputs of the least-squares model that gains most over what as many inputs of noise would."""
    inputs, rows = np.count_nonzero(np.ptp(data.X, axis=0)), float(data.weight.sum())
    if not (most := int(min(_MOST_LINEAR, solver.budget, rows // 4, inputs))):
        return np.zeros(0, int)
    with on_numpy():
        targets = solver.row_loss.targets(data.y).T
    outputs = solver.n_classes - 1 if solver.n_classes else targets.shape[1]
    linear = AnnealedDilution(
        most, "squared", capacity=_MOST_LINEAR, traits=traits._replace(bounds=None, levels=None)
    )
    data, sizes = data._replace(X=np.clip(data.X, *traits.bounds), y=targets), np.arange(most, -1, -1)
    models = follow(linear, data, key, sizes.tolist()).model
    losses = scores_of_each(linear, models, data, None)["train_loss"][: most + 1]
    # The k-th best input of noise gains about 2·log(inputs / k) + 1 for each output. AIC asks for 2 more.
    chance = np.cumsum(np.r_[0, 2 * np.log(inputs / np.arange(1, most + 1)) + outputs + 2])[sizes]
    best = np.argmin(rows * outputs * np.log(losses + 1e-12 * losses[-1] + 1e-300) + chance)
    return np.flatnonzero(models.mask[best])


def additive_columns(
    solver: Any, data: Data, traits: Traits, labels: np.ndarray, sizes: Sequence[int], key: Array
) -> dict[int, np.ndarray]:
    """For each of the falling `sizes`, the columns that a sum of curves keeps. Each input has a label."""
    rows = np.flatnonzero(data.weight)
    X, y, weight = (np.asarray(part)[rows[:: len(rows) // _MOST_CURVED_ROWS + 1]] for part in data)
    loss, levels = solver.row_loss, traits.levels
    with on_numpy():
        if not loss.takes_numpy or (loss.n_classes or 0) > 2:
            y, loss = loss.targets(y).T, "squared"
        if X.size <= _MOST_CURVED_CELLS:
            plain = Coding(list(map(str, range(len(labels)))), [None] * len(labels), [None] * len(labels))
            coding = plain.with_curves(X, weight)
            X = Basis.learn(pieces := coding.expand(X), weight, coding.curves).apply(pieces)
            labels, levels = labels[coding.groups], levels[coding.groups] | coding.is_level
        curved = Data._make((X, y, weight))
        own = traits_of(curved, levels, clipped=bool(solver.n_classes), own_ridge=False)
        models = follow(AnnealedDilution(sizes[0], loss, groups=labels, traits=own), curved, key, sizes).model
    return {size: np.unique(labels[mask]) for size, mask in zip(sizes, models.mask, strict=False)}


def gated_columns(
    solver: Any, data: Data, traits: Traits, labels: np.ndarray, count: int, key: Array
) -> np.ndarray:
    """All the labels, best first, by how long their gates stay open as all but `count` are shut."""
    steps = np.int32(np.clip(4 * np.count_nonzero(data.weight), 600, 3000))
    scaler = MinibatchDilution(0, (1,), solver.row_loss, traits=traits)
    lasted = steps_open(scaler, in_float32(data), labels.astype(np.int32), np.int32(count), steps, key)
    return np.argsort(-np.asarray(lasted)[: labels.max() + 1], kind="stable")
