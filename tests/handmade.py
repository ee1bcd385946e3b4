"""Models and estimators with random weights, for tests that need no training."""

import numpy as np
import pandas as pd

import jaxsparse as js
from jaxsparse.core.scaling import Scaling
from jaxsparse.estimators.coding import Coding
from jaxsparse.models.architecture import Architecture
from jaxsparse.models.lags import Lags

ODD_NAMES = ["*/ int x; /*", "[bold]", "$x^$", "two\nlines", "end??/", "back\\", "_größe", "\x1b[2J\u202e"]


def scaling(rng, inputs):
    scale = 10.0 ** rng.uniform(-3, 3, inputs)
    return Scaling(scale * rng.choice([0.0, 1.0, -20.0], inputs), scale)


def linear(inputs=6, kept=3, outputs=(), seed=0):
    rng = np.random.default_rng(seed)
    mask = rng.permutation(inputs) < kept
    weights = (rng.normal(size=(*outputs, inputs)) * mask).T.copy()
    return js.Linear(weights, np.array(rng.normal(size=outputs)), mask, np.array(kept), scaling(rng, inputs))


def network(inputs=6, hidden=(8,), outputs=1, links=30, seed=0, **options):
    rng, layout = np.random.default_rng(seed), Architecture(inputs, hidden, outputs, **options)
    mask = np.zeros(layout.shape, bool)
    mask.flat[rng.permutation(np.flatnonzero(layout.allowed))[:links]] = True
    weights, bias = rng.normal(size=layout.shape) * mask, rng.normal(size=layout.shape[1])
    return js.Network(weights, bias, mask, scaling(rng, inputs), layout, flat=outputs == 1)


def narx(output_lags=3, input_lags=(0, 1, 4), outputs=1, inputs=1, hidden=(6,), links=28, seed=0):
    """Stable, since its feedback is weak. Inputs are 5 ± 2, and outputs about 300 ± 10."""
    lags = Lags.of(output_lags, input_lags, outputs, inputs)
    net = network(len(lags.terms), hidden, outputs, links, seed)
    weights = net.weights.copy()
    weights[: lags.n_fed_back] *= 0.3 / max(lags.n_fed_back, 1)
    unscaled = Scaling(np.zeros(len(lags.terms)), np.ones(len(lags.terms)))
    model = js.NARX(js.Network(weights, net.bias, net.mask, unscaled, net.architecture, net.flat), lags)
    u, y = (
        Scaling(np.full(inputs, 5.0), np.full(inputs, 2.0)),
        Scaling(*np.outer([300.0, 10], np.ones(outputs))),
    )
    return model.rescaled(u, y)


def rows(model, count=200, seed=1):
    """Raw rows like those that the model's scaling was learnt from."""
    return model.scaling.undo(np.random.default_rng(seed).normal(size=(count, len(model.scaling.mean))))


def estimator(model, classes=None, columns=None, coding=None):
    """The estimator that would hold this table model."""
    is_linear = isinstance(model, js.Linear)
    name = f"Sparse{'Linear' if is_linear else 'Net'}{'Regressor' if classes is None else 'Classifier'}"
    fitted = getattr(js, name)(int(model.connections))
    columns = list(coding.columns) if coding else columns
    fitted.model_, fitted.budget_, fitted.columns_, fitted.coding_ = model, fitted.budget, columns, coding
    fitted.n_features_in_ = len(columns or model.scaling.mean)
    if columns:
        fitted.feature_names_in_ = np.array(columns, object)
    if classes is None:
        fitted.target_shape_ = model(rows(model, 1)).shape[1:]
    else:
        fitted.classes_ = np.asarray(classes)
    return fitted


def table(numbers=3, fill=True):
    """A frame with two text columns among its numbers, and with gaps if `fill`; and its coding."""
    rng = np.random.default_rng(2)
    frame = pd.DataFrame(rng.normal(50, 5, (120, numbers)), columns=[f"n{index}" for index in range(numbers)])
    frame.insert(1, "colour", rng.choice(["red", "green", "*/ blue"], 120, p=[0.6, 0.2, 0.2]))
    frame.insert(3, "valve", rng.choice(["open", "shut"], 120))
    frame = frame.mask(rng.random(frame.shape) < 0.1 * fill)
    return frame, Coding.learn(frame, fill=fill)


def on_table(model, frame, coding, classes=None):
    """An estimator of this model, with its scaling taken from the coded table."""
    learnt = Scaling.learn(coding.encode(frame), np.ones(len(frame)))
    return estimator(type(model)(**vars(model) | {"scaling": learnt}), classes, coding=coding)


def as_numbers(frame, coding):
    """The table as an export takes it: each text as its place in the sorted list."""
    numbered = {
        name: frame[name].map({text: place for place, text in enumerate(texts)})
        for name, texts in zip(coding.columns, coding.levels, strict=True)
        if texts
    }
    return frame.assign(**numbered).to_numpy(float)
