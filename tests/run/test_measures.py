"""Test data, metrics and swept data in a sweep, and sweeps in files."""

import chex
import jax
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import jaxsparse as js

pytestmark = pytest.mark.usefixtures("x64")
RNG = np.random.default_rng(0)
X, NEW = RNG.normal(size=(2, 60, 4))
y, NEW_Y = (rows[:, 0] + RNG.normal(size=60) > 0 for rows in (X, NEW))
CLASSIFIER = js.AnnealedDilution(1, "logistic")


def noisy_line(key, rows=40, noise=1.0, part=0):
    X, errors = jax.random.normal(jax.random.fold_in(key, part), (2, rows, 3))
    return X, 2 * X[:, 1] + noise * errors[:, 0]


def test_metrics_see_each_part_and_test_data_chooses_nothing():
    metrics = {
        "auc": lambda model, data: roc_auc_score(data[1], model(data[0])),
        "wrong": lambda model, data: (model(data[0]) > 0) != data[1],
    }
    options = {"over": {"budget": [1, 4]}, "folds": 3, "seeds": 2}
    runs = js.sweep(CLASSIFIER, (pd.DataFrame(X), y.tolist()), test=(NEW, NEW_Y), metrics=metrics, **options)
    table = runs.table()
    for row in table.itertuples():
        model, (train, held) = runs[row.Index].model, runs.folds[row.seed, row.fold] > 0
        parts = (X[train], y[train]), (X[held], y[held]), (NEW, NEW_Y)
        found = row.train_auc, row.validation_auc, row.test_auc
        assert found == pytest.approx([roc_auc_score(labels, model(rows)) for rows, labels in parts])
        assert row.test_loss == pytest.approx(np.logaddexp(0, (1 - 2 * NEW_Y) * model(NEW)).mean())
    np.testing.assert_allclose(
        table[["validation_wrong", "test_wrong"]], table[["validation_error", "test_error"]]
    )
    plain = js.sweep(CLASSIFIER, (X, y), **options).table()
    assert table[plain.columns].equals(plain)
    assert set(table.status_name) == {"CONVERGED"}
    assert {"test_auc_sem", "test_loss_std"} <= set(runs.summary())


def test_arguments_of_the_data_function_are_swept(tmp_path):
    def test(key, noise):
        return noisy_line(key, 500, noise, part=1)

    solver, key = js.AnnealedDilution(1, "squared"), jax.random.key(5)
    options = {"seeds": 2, "folds": 2, "test": test, "checkpoint": tmp_path}
    over = {"budget": [1, 2], "noise": [0.1, 1.0], "rows": [30]}
    runs = js.sweep(solver, noisy_line, key, over=over, **options)
    np.testing.assert_allclose(runs.summary().test_loss, [0.01, 1] * 2, rtol=0.5)
    rows = noisy_line(jax.random.fold_in(key, 1), 30, 1.0)
    alone = js.fit(solver, (*rows, runs.folds[1][1, 0, 0]))
    np.testing.assert_allclose(runs[6].model.coef, alone.model.coef, atol=1e-9)
    lines = js.plots.error_against(runs, "noise", metric="test_loss").axes[0].lines
    assert [(line.get_label(), *line.get_xdata()) for line in lines] == [
        ("budget=1", 0.1, 1),
        ("budget=2", 0.1, 1),
    ]
    pd.testing.assert_frame_equal(
        js.sweep(solver, noisy_line, key, over=over, **options).table(), runs.table()
    )
    with pytest.raises(ValueError, match="other data"):
        js.sweep(solver, noisy_line, key, over=over | {"noise": [0.1, 2.0]}, **options)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"test": (NEW[:, :3], NEW_Y)}, "a row of test"),
        ({"test": (NEW, 2 * NEW_Y)}, "the label 2"),
        ({"metrics": {"loss": len}}, "another name"),
        ({"metrics": {"wide": lambda model, data: data[0]}}, "'wide' must give one number"),
    ],
)
def test_bad_measures_are_refused_before_the_sweep_has_run(options, cause):
    reports = []
    with pytest.raises(ValueError, match=cause):
        js.sweep(CLASSIFIER, (X, y), seeds=2, chunk=1, progress=lambda *now: reports.append(now), **options)
    assert not reports


def test_a_data_function_is_not_its_own_test():
    with pytest.raises(ValueError, match="training data itself"):
        js.sweep(CLASSIFIER, noisy_line, test=noisy_line)


def test_a_checkpoint_notices_an_edited_loss(tmp_path):
    losses = lambda scores, y: (scores - y) ** 2, lambda scores, y: (scores - y) ** 4
    js.sweep(js.AnnealedDilution(1, losses[0]), (X, y), checkpoint=tmp_path)
    with pytest.raises(ValueError, match="other code"):
        js.sweep(js.AnnealedDilution(1, losses[1]), (X, y), checkpoint=tmp_path)


SWEEPS = {
    "linear": lambda: js.sweep(CLASSIFIER, (X, y), over={"ridge": [None, 2.0]}, folds=2),
    "network": lambda: js.sweep(
        js.SelfOrganisingDevelopment(epochs=2), (X, y), over={"hidden": [(4,), (3, 3)]}
    ),
    "estimator": lambda: js.SparseLinearClassifier([1, 2]).sweep(X, y),
}


@pytest.mark.parametrize("name", SWEEPS)
def test_a_saved_sweep_comes_back(name, tmp_path):
    runs, path = SWEEPS[name](), tmp_path / "runs.safetensors"
    js.save(runs, path)
    js.save(js.load(path), path)
    loaded = js.load(path)
    assert loaded.table().equals(runs.table())
    assert loaded.summary().equals(runs.summary())
    chex.assert_trees_all_equal((loaded[-1].model, loaded.best().model), (runs[-1].model, runs.best().model))
    np.testing.assert_equal(tuple(loaded[0].history), tuple(runs[0].history))
    ticks = js.plots.error_against(loaded, *runs.settings[0]).axes[0].get_xticklabels()
    assert name != "network" or [tick.get_text() for tick in ticks] == ["(4,)", "(3, 3)"]
    path.write_bytes(path.read_bytes().replace(b'\\"seeds\\"', b'\\"weeds\\"'))
    with pytest.raises(ValueError, match="damaged"):
        js.load(path)
