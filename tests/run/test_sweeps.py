import dataclasses

import jax
import numpy as np
import pytest
from sklearn.model_selection import KFold

import jaxsparse as js
from experiments.benchmarks.problems import Recovery

pytestmark = pytest.mark.optimised
KEY = jax.random.key(3)


def plane(key):
    X = jax.random.uniform(key, (30, 3), minval=-1, maxval=1)
    return X, X[:, 0] + X[:, 2] + 0.25 > 0


@pytest.fixture(scope="module")
def rates():
    """The middle rate diverges."""
    over = {"budget": [2, 3], "weight_rate": [0.05, 50.0, 0.02]}
    return js.sweep(
        js.DynamicDilution(3, epochs=20), plane, KEY, seeds=5, over=over, chunk=4, history_every=5
    )


def test_each_entry_is_the_fit_with_its_key_and_setting(rates):
    table = rates.table()
    assert len(table) == len(rates) == 30
    for row in table[~table.failed].itertuples():
        key = jax.random.fold_in(KEY, row.seed)
        alone = js.fit(
            js.DynamicDilution(row.budget, epochs=20, weight_rate=row.weight_rate), plane(key), key
        )
        entry = rates[row.Index]
        assert (row.status, row.connections) == (alone.status, alone.model.connections)
        np.testing.assert_allclose(entry.state.s, alone.state.s, atol=1e-4)
        np.testing.assert_allclose(entry.history.E, alone.history.E[::5], rtol=1e-3)
        X, y = plane(key)
        assert row.train_loss == pytest.approx(float(((alone.model(X) > 0) != y).mean()))


def test_diverged_runs_are_marked_counted_and_left_out(rates):
    table, summary = rates.table(), rates.summary()
    assert ((table.status == js.Status.DIVERGED) == (table.weight_rate == 50)).all()
    assert summary.failed.tolist() == [0, 5, 0] * 2
    expected = table.groupby(["budget", "weight_rate"], sort=False).train_loss.agg(["mean", "std", "sem"])
    np.testing.assert_allclose(summary[["train_loss", "train_loss_std", "train_loss_sem"]], expected)
    assert rates.best_setting()["weight_rate"] != 50
    assert js.Status.usable(rates.best().status)
    masks = [rates[index].model.mask for index in table.index[~table.failed & (table.budget == 3)]]
    np.testing.assert_allclose(rates.selection_frequency(budget=3), np.mean(masks, 0))
    with pytest.raises(ValueError, match="every run failed: the weights grew"):
        rates.selection_frequency(weight_rate=50.0)
    with pytest.raises(ValueError, match="no run has"):
        rates.stacked(budget=7)


def test_settings_that_change_shapes_are_run_in_turn():
    runs = js.sweep(
        js.HoKashyap(tolerance=0.0), plane(KEY), over={"weight_rate": [0.1, 0.2], "epochs": [2, 3]}
    )
    assert runs.table()[["epochs", "iterations"]].to_numpy().tolist() == [[2, 2], [3, 3]] * 2
    assert runs.stacked(epochs=3).history.J.shape == (2, 3)
    with pytest.raises(ValueError, match="differ in shape"):
        runs.stacked()


def test_a_budget_gives_the_same_inputs_alone_and_among_others():
    solver = js.AnnealedDilution(2, loss="squared")
    for seed in range(10):
        data = Recovery(60, 8, 3, 0.9, signal_to_noise=3).draw(seed, 0)[:2]
        among = js.sweep(solver, data, over={"budget": [1, 2, 3]})
        np.testing.assert_array_equal(among[1].model.mask, js.fit(solver, data).model.mask)


@pytest.mark.usefixtures("x64")
def test_budgets_above_a_folds_rows_score_as_a_plain_loop_does():
    X, y, *_ = Recovery(12, 20, 3, 0.0, signal_to_noise=2).draw(0, 0)
    solver = js.AnnealedDilution(1, loss="squared", capacity=12)
    runs = js.sweep(solver, (X, y), over={"budget": range(1, 11)}, folds=KFold(3))
    folds = list(KFold(3).split(X))
    for row in runs.table().itertuples():
        train, test = folds[row.fold]
        model = js.fit(dataclasses.replace(solver, budget=row.budget), (X[train], y[train])).model
        assert row.validation_loss == pytest.approx(float(((model(X[test]) - y[test]) ** 2).mean()), rel=1e-5)
        assert row.validation_loss > 1e-3
    best = runs.table().groupby("budget").validation_loss.mean().idxmin()
    assert runs.best_setting() == {"budget": best}
    assert runs.best().model.connections == best


def test_noise_labels_on_a_wide_table_score_at_chance():
    rng = np.random.default_rng(0)
    data = rng.normal(size=(100, 5000)), np.arange(100) % 2
    table = js.sweep(js.AnnealedDilution(8), data, folds=5, seeds=2).table()
    assert table.train_loss.max() < 0.05
    assert 0.35 < table.validation_error.mean() < 0.65


def test_dealing_the_same_rows_again_does_not_shrink_the_standard_error():
    row = js.sweep(js.HoKashyap(epochs=2), plane(KEY), folds=5, seeds=20).summary().iloc[0]
    assert row.validation_loss_std > 0
    assert row.validation_loss_sem == pytest.approx(row.validation_loss_std / 5**0.5)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"over": {"budgets": [1]}}, "no setting 'budgets'"),
        ({"over": {"budget": []}}, "is empty"),
        ({"over": {"budget": 2}}, "must be a list"),
        ({"over": {"budget": [1, 9]}}, "the maximum is 4"),
        ({"seeds": 0}, "seeds must be"),
        ({"folds": 31}, "there are 30 rows"),
        ({"folds": 2.5}, "folds must be"),
        ({"folds": [([0, 1], np.array([], int))]}, "rows to validate on"),
    ],
)
def test_bad_options_are_refused_by_cause(options, cause):
    with pytest.raises(ValueError, match=cause):
        js.sweep(js.DynamicDilution(1), plane, **options)


@pytest.mark.parametrize("terminal", [False, True])
def test_the_bar_shows_on_a_terminal_only(terminal, capsys, monkeypatch):
    monkeypatch.setattr("jaxsparse.run.progress._SILENT_SECONDS", 0)
    monkeypatch.setattr("sys.stderr.isatty", lambda: terminal)
    monkeypatch.setenv("TERM", "xterm")
    js.sweep(js.HoKashyap(epochs=2), plane, seeds=2)
    out, err = capsys.readouterr()
    assert not out
    assert ("Sweeping" in err) == terminal
