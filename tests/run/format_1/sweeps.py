"""The sweeps whose checkpoints of format 1 lie in this folder. `expected.json` has their results then."""

import numpy as np

import jaxsparse as js

X = (np.arange(1, 91).reshape(30, 3) ** 3 % 101 - 50) / 64
LABELS, TARGET = X[:, 0] + X[:, 2] + 0.25 > 0, X[:, 0] * X[:, 1] - X[:, 2]
SHORT = js.Course(settling=3, growing=1, pruning=3, cycles=0, polishing=3, iterations=2)
SWEEPS = {
    "dynamic": (js.DynamicDilution(3, epochs=8), LABELS, {"budget": [2, 3]}),
    "adaptive": (js.HoKashyap(epochs=8), LABELS, {"weight_rate": [0.03, 0.05]}),
    "direct": (js.DirectHoKashyap(epochs=8), LABELS, {}),
    "static": (js.StaticDilution(3, epochs=8), LABELS, {"budget": [2, 3]}),
    "annealed": (js.AnnealedDilution(1, loss="squared"), TARGET, {"budget": [1, 2]}),
    "self-organising": (js.SelfOrganisingDevelopment((8,), epochs=8, density=0.6), TARGET, {}),
    "minibatch": (js.MinibatchDilution(8, (4,), steps=100), TARGET, {}),
    "development": (js.Development(6, course=SHORT), TARGET, {}),
}


def run(name, **options):
    solver, y, over = SWEEPS[name]
    folds = [(np.arange(20), np.arange(20, 30)), (np.arange(10, 30), np.arange(10))]
    return js.sweep(solver, (X, y), **{"over": over, "folds": folds, "chunk": 4, **options})


def results(runs):
    stack = runs.stacked()
    return {
        "mask": stack.model.mask.astype(int).tolist(),
        "weights": stack.model.weights.tolist(),
        **runs.table()[["status", "iterations", "train_loss", "validation_loss"]].to_dict("list"),
    }
