import jax
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import jaxsparse as js
from jaxsparse import plots
from tests import handmade


@pytest.fixture(scope="module")
def runs():
    return js.sweep(js.DynamicDilution(3, epochs=60), js.datasets.plane, seeds=4, over={"budget": [2, 3, 4]})


def texts(labels):
    return [label.get_text() for label in labels]


def test_error_against_budget_shows_the_mean_and_spread(runs):
    (ax,) = plots.error_against_budget(runs).axes
    losses = runs.table().groupby("budget")["train_loss"]
    np.testing.assert_allclose(ax.lines[0].get_xydata(), losses.mean().reset_index())
    assert ax.collections[0].get_paths()[0].vertices[:, 1].max() == pytest.approx(
        (losses.mean() + losses.std()).max()
    )


def test_an_estimators_curve_marks_its_choice():
    fitted = handmade.estimator(handmade.linear())
    with pytest.raises(ValueError, match="chose among several budgets"):
        plots.error_against_budget(fitted)
    fitted.cv_results_ = {"budget": [3, 1], "validation_loss": [0.5, 2.0], "failed": [0, 2]}
    figure = Figure()
    ax = figure.subplots()
    assert plots.error_against_budget(fitted, ax=ax) is figure
    assert ax.lines[0].get_xydata().tolist() == [[1, 2], [3, 0.5]]
    assert "chosen: 3" in texts(ax.get_legend().texts)
    assert "2 failed" in ax.get_title("right")


def test_selection_frequencies_go_with_their_names(runs):
    (ax,) = plots.selection_frequency(runs, ["a", "b", "c"], budget=2).axes
    bars = dict(zip(texts(ax.get_yticklabels()), ax.containers[0].datavalues, strict=True))
    shares = runs.selection_frequency(budget=2)
    assert bars == {name: share for name, share in zip("abc", shares, strict=True) if share}
    ax, _ = plots.selection_frequency(runs, ["a", "b", "c"]).axes
    order = ["abc".index(name) for name in texts(ax.get_yticklabels())]
    np.testing.assert_array_equal(ax.images[0].get_array()[:, 1], runs.selection_frequency(budget=3)[order])
    assert texts(ax.get_xticklabels()) == ["2", "3", "4"]


def test_gates_are_named_after_the_threshold(runs):
    run = runs[4]
    (ax,) = plots.gates(run, ["a", "_b", "c"]).axes
    assert texts(ax.get_legend().texts) == ["threshold", "a", "_b", "c"]
    np.testing.assert_array_equal(ax.lines[-1].get_ydata(), run.history.s[: run.iterations, 3])


def test_a_learning_curve_has_the_connection_count(runs):
    stack = runs.stacked(budget=3)
    loss, count = plots.learning_curve(stack).axes
    steps = stack.iterations.max()
    np.testing.assert_allclose(loss.lines[0].get_ydata(), np.median(stack.history.J, 0)[:steps], rtol=1e-6)
    np.testing.assert_array_equal(count.lines[0].get_ydata(), np.median(stack.history.connections, 0)[:steps])


def test_a_history_that_is_not_there_is_named(runs):
    with pytest.raises(ValueError, match="no 'loss'; it holds J"):
        plots.learning_curve(runs[0], "loss")
    with pytest.raises(ValueError, match="history_every=0"):
        plots.gates(jax.tree.map(lambda leaf: leaf[:0] if leaf.ndim else leaf, runs[0]))


def test_the_drawing_has_a_line_for_each_link():
    model = handmade.network(3, (2,), 1, 10)
    (ax,) = plots.network(model, ["a", "b", "c"]).axes
    assert sum(len(lines.get_segments()) for lines in ax.collections) == 10
    assert texts(ax.texts) == ["a", "b", "c", "y"]


def test_residuals_peak_at_the_lag_that_was_missed():
    u = np.random.default_rng(0).normal(size=500)
    residuals = np.roll(u, 3) + 0.5 * np.roll(u, 1)
    _, ax = plots.residual_correlations(u, residuals, lags=5).axes
    full = np.correlate(residuals - residuals.mean(), u - u.mean(), "full") / (
        500 * u.std() * residuals.std()
    )
    np.testing.assert_allclose(ax.lines[-1].get_ydata(), full[494:505])
    residuals[100:110] = np.nan
    lag, correlation = plots.residual_correlations(u, residuals).axes[1].lines[-1].get_data()
    assert lag[np.argmax(correlation)] == 3


def test_a_simulation_is_drawn_above_its_error():
    measured = np.arange(20.0).reshape(10, 2)
    axes = plots.simulation(measured, measured - [1, 2], ["a", "b"]).axes
    assert [ax.get_ylabel() for ax in axes] == ["a", "error", "b", "error"]
    assert set(axes[3].lines[0].get_ydata()) == {2}


def test_odd_names_and_empty_models_are_drawn(runs, tmp_path):
    names, signal = handmade.ODD_NAMES, np.ones((9, 1))
    figures = [
        plots.network(handmade.linear(8, 8), names),
        plots.network(handmade.narx(links=0), names[2:4]),
        plots.selection_frequency(runs, names[1:4], budget=4),
        plots.gates(runs[0], names[1:4]),
        plots.simulation(None, signal, ["$x^$"]),
        plots.residual_correlations(signal[:, :0], signal, [], ["$x^$"]),
    ]
    for figure in figures:
        plots.save(figure, tmp_path / "plot.svg")
        assert "$x^$" in (tmp_path / "plot.svg").read_text().replace("\\", "")


def test_effects_are_the_change_in_the_score_from_the_median_or_the_commonest_level():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"$a^$": random.normal(size=201), "ward": np.resize(["b", "a", "b", "c"], 201)})
    y = 3 * abs(frame["$a^$"]) + (frame["ward"] == "c") + 0.1 * random.normal(size=201)
    model = js.SparseLinearRegressor(2, curves=True).fit(frame, y)
    figure = plots.effects(model, refits=0)
    number, text = figure.axes
    x, effect = number.lines[1].get_data()
    along = model.predict(pd.DataFrame({"$a^$": [*x, frame["$a^$"].median()], "ward": "a"}))
    np.testing.assert_allclose(effect, along[:-1] - along[-1], atol=1e-9)
    np.testing.assert_allclose(text.lines[2].get_ydata(), [0, 0, 1], atol=0.06)
    assert texts(text.get_xticklabels()) == ["a", "b", "c"]
    assert figure._repr_png_()
    with pytest.raises(ValueError, match="does not use 'b'"):
        plots.effects(model, "b", refits=0)


@pytest.mark.parametrize("task", ["classes", "counts", "survival"])
def test_a_true_model_is_calibrated_and_one_of_another_population_is_not(task):
    random = np.random.default_rng(0)
    X = random.normal(size=(3000, 1))
    model, draw = {
        "classes": (js.SparseLinearClassifier(1), lambda scores: scores > random.logistic(size=3000)),
        "counts": (
            js.SparseLinearRegressor(1, loss="poisson"),
            lambda scores: random.poisson(np.exp(scores)),
        ),
        "survival": (
            js.SparseCox(1),
            lambda scores: pd.DataFrame(
                {"time": random.exponential(np.exp(-scores)), "event": random.random(3000) < 0.7}
            ),
        ),
    }[task]
    model.fit(X, draw(X[:, 0]))
    held = []
    for shift in (0, 1):
        bars = np.array(
            plots.calibration(model, X, draw(X[:, 0] + shift)).axes[0].collections[0].get_segments()
        )
        held.append(np.sum((bars[:, 0, 1] <= bars[:, 0, 0]) & (bars[:, 0, 0] <= bars[:, 1, 1])))
    assert held[0] >= 7 > 2 >= held[1]
