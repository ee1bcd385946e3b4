"""A user's own model in `js.fit`, `js.sweep`, checkpoints, files and plots."""

import dataclasses

import chex
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from sklearn.model_selection import StratifiedKFold

import jaxsparse as js

RNG = np.random.default_rng(0)
X = RNG.normal(size=(160, 12)).astype(np.float32)
ALL = {"x": X, "y": X[:, 3] - 2 * X[:, 7] + 0.1 * RNG.normal(size=160).astype(np.float32)}
DATA, TEST = (jax.tree.map(lambda leaf, rows=rows: leaf[rows], ALL) for rows in np.s_[:120, 120:])
ADAM, POWER = optax.adam(0.05), 2


def residual(params, batch):
    return batch["x"] @ params["w"][:, 0] + params["b"] - batch["y"]


def loss(params, batch):
    return jnp.abs(residual(params, batch)) ** POWER


def init(key):
    return {"w": 0.1 * jax.random.normal(key, (12, 1)), "b": 0.0}


SOLVER = js.Pruning(loss, init, ADAM, budget=2, steps=150, batch_size=32)


def test_a_fit_on_all_rows_is_the_plain_optax_loop():
    key = jax.random.key(3)
    run = js.fit(dataclasses.replace(SOLVER, batch_size=None), DATA, key)
    optimizer, params = js.optim.dilute(ADAM, 2, 150), jax.tree.map(jnp.float32, init(key))

    def step(carry, _):
        grads = jax.grad(lambda params: loss(params, DATA).mean())(carry[0])
        updates, state = optimizer.update(grads, carry[1], carry[0])
        return (optax.apply_updates(carry[0], updates), state), None

    (params, state), _ = jax.lax.scan(step, (params, optimizer.init(params)), length=150)
    chex.assert_trees_all_close(run.model.params, params, atol=1e-4)
    chex.assert_trees_all_equal(run.model.mask, js.optim.masks(state))
    assert (run.status, run.iterations, run.model.connections) == (js.Status.CONVERGED, 150, 2)


def test_a_sweep_scores_plots_and_saves(tmp_path):
    metrics = {"mae": lambda model, data: jnp.abs(residual(model.params, data)).mean()}
    runs = js.sweep(SOLVER, DATA, seeds=2, over={"budget": [1, 2]}, folds=3, test=TEST, metrics=metrics)
    table, params = runs.table(), runs[7].model.params
    held = runs.folds[0, 1, 1] > 0
    assert table.connections.tolist() == [1] * 6 + [2] * 6
    assert table.test_loss[7] == pytest.approx(float(loss(params, TEST).mean()), rel=1e-5)
    assert table.validation_mae[7] == pytest.approx(np.abs(residual(params, DATA))[held].mean(), rel=1e-5)
    assert np.flatnonzero(runs.selection_frequency(budget=2)["w"] == 1).tolist() == [3, 7]
    ticks = js.plots.selection_frequency(runs, list("abcdefghijkl")).axes[0].get_yticklabels()
    assert [tick.get_text() for tick in ticks] == ["h", "d"]
    line = js.plots.error_against_budget(runs, metric="test_mae").axes[0].lines[0]
    np.testing.assert_allclose(line.get_ydata(), table.groupby("budget").test_mae.mean())

    js.save(runs, tmp_path / "runs.safetensors")
    loaded = js.load(tmp_path / "runs.safetensors")
    assert loaded.table().equals(table)
    chex.assert_trees_all_equal(loaded.best().model, runs.best().model)
    counts = js.plots.learning_curve(loaded.stacked(budget=2)).axes[1].lines[0].get_ydata()
    assert (counts[0], counts[-1]) == (12, 2)


@pytest.mark.parametrize("batch_size", [32, None])
def test_held_out_rows_have_no_effect(batch_size):
    solver, folds = dataclasses.replace(SOLVER, batch_size=batch_size), [(np.arange(80), np.arange(80, 120))]
    spoilt = DATA | {"y": np.where(np.arange(120) < 80, DATA["y"], 50).astype(np.float32)}
    chex.assert_trees_all_equal(*(js.sweep(solver, data, folds=folds)[0].model for data in (DATA, spoilt)))


def test_a_checkpoint_notices_an_edit_that_changes_no_name(tmp_path, monkeypatch):
    first = js.sweep(SOLVER, DATA, checkpoint=tmp_path).table()
    stored = {path: path.stat().st_mtime_ns for path in tmp_path.iterdir()}
    again = js.Pruning(loss, init=init, optimizer=optax.adam(0.05), budget=2, steps=150, batch_size=32)
    assert js.sweep(again, DATA, checkpoint=tmp_path, test=TEST).table()[first.columns].equals(first)
    assert stored == {path: path.stat().st_mtime_ns for path in tmp_path.iterdir()}
    monkeypatch.setitem(globals(), "POWER", 1)
    with pytest.raises(ValueError, match="other code in its loss"):
        js.sweep(SOLVER, DATA, checkpoint=tmp_path)


def test_an_equinox_model_in_bfloat16_with_a_splitter_is_saved(tmp_path):
    def make(key):
        return eqx.nn.Linear(12, 2, key=key, dtype=jnp.bfloat16)

    def cross_entropy(layer, batch):
        return optax.softmax_cross_entropy_with_integer_labels(jax.vmap(layer)(batch[0]), batch[1])

    labels = (X[:, 0] > 1).astype(int)
    solver = js.Pruning(cross_entropy, make, ADAM, sparsity=0.75, steps=20)
    runs = js.sweep(solver, (X, labels), folds=StratifiedKFold(2))
    assert np.ptp(runs.folds[0, :, 1] @ labels) <= 1
    js.save(model := runs[0].model, tmp_path / "model.safetensors")
    loaded = js.load(tmp_path / "model.safetensors")
    assert np.count_nonzero(loaded.params.weight) == loaded.connections == 6
    chex.assert_trees_all_equal(jax.tree.leaves(loaded), jax.tree.leaves(model), strict=True)


@pytest.mark.parametrize(
    ("changes", "data", "cause"),
    [
        ({"loss": lambda params, batch: loss(params, batch).mean()}, DATA, "each of the 120 rows"),
        ({"budget": 13}, DATA, "maximum is 12"),
        ({"budget": None}, DATA, "either `budget`"),
        ({"batch_size": 0}, DATA, "batch_size must be"),
        ({"stepz": 3}, DATA, "no setting 'stepz'"),
        ({}, DATA | {"y": TEST["y"]}, "the same rows"),
        ({}, DATA | {"y": DATA["y"] * np.nan}, r"\['y'\] holds NaN"),
        ({}, DATA | {"y": ["a"] * 120}, "must hold numbers"),
    ],
)
def test_bad_input_names_the_cause(changes, data, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        js.fit(dataclasses.replace(SOLVER, **changes), data)
