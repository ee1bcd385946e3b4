import gc
import pickle
import weakref

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import jaxsparse as js

RANDOM = np.random.default_rng(0)
FRAME = pd.DataFrame(RANDOM.normal(size=(240, 12))).add_prefix("x")
FRAME["<b>ward"] = np.resize(["east", "west", "west", "north"], 240)
SCORES = 2 * FRAME["x3"] + 1.5 * (FRAME["<b>ward"] == "north")
Y = SCORES + RANDOM.normal(size=240)


@pytest.fixture(scope="module")
def model():
    return js.SparseLinearRegressor(3).fit(FRAME, Y)


def test_terms_have_their_reference_counts_and_weights(model):
    table, weights = model.summary(), pd.Series(model.coef_, model.coef_names_)
    levels = table[table["column"] == "<b>ward"]
    assert levels["count"].to_dict() == {"<b>ward=west": 120, "<b>ward=east": 60, "<b>ward=north": 60}
    assert set(levels["reference"]) == {"west"}
    np.testing.assert_allclose(levels["weight"], weights[levels.index] - weights["<b>ward=west"])
    terms = pd.get_dummies(FRAME, prefix_sep="=", dtype=float).assign(**{"(intercept)": 1})
    np.testing.assert_allclose(terms[table.index] @ table["weight"], model.predict(FRAME))


def test_a_strong_input_has_the_textbook_interval_and_one_kept_by_chance_has_zero_in_it(model):
    table = model.summary()
    [lucky] = set(table["column"]) - {"x3", "<b>ward", ""}
    textbook = sm.OLS(Y, sm.add_constant(np.c_[FRAME["x3"], SCORES - 2 * FRAME["x3"]])).fit().conf_int()
    np.testing.assert_allclose(table.loc["x3", ["low", "high"]].astype(float), textbook.iloc[1], atol=0.05)
    assert table.loc[lucky, "low"] <= 0 <= table.loc[lucky, "high"]
    assert table.loc[lucky, "kept"] < 0.7 < table.loc["x3", "kept"] == 1


def test_visits_of_one_patient_are_resampled_together_and_weights_count_as_rows():
    def width(*data, **more):
        return np.ptp(js.SparseLinearRegressor(1).fit(*data, **more).summary()[["low", "high"]].iloc[0])

    patients = np.arange(240) % 15
    visits = FRAME.iloc[patients, :12] + 0.01 * FRAME.iloc[:, :12].to_numpy(), Y.iloc[patients]
    assert width(*visits, groups=patients) > 2.5 * width(*visits)
    cells = np.array([[0.0], [0], [1], [1]]), [0.0, 1, 0, 1]
    exact = 2 * 1.96 * (0.16 / 500 + 0.24 / 500) ** 0.5
    assert width(*cells, [400, 100, 200, 300]) == pytest.approx(exact, rel=0.3)


def test_odds_ratios_come_with_events():
    table = js.SparseLinearClassifier(2).fit(FRAME, Y > 0).summary(0).iloc[:-1]
    np.testing.assert_allclose(table["odds ratio"], np.exp(table["weight"]))
    assert table.loc["<b>ward=north", "events"] == (Y[FRAME["<b>ward"] == "north"] > 0).sum()


def test_a_file_and_a_pickle_hold_the_summary_and_no_row(tmp_path):
    X = np.array(FRAME.iloc[:, :12])
    model, cell = js.SparseLinearRegressor(1).fit(X, Y), X[7, 0].tobytes()
    early, expected = pickle.dumps(model), js.SparseLinearRegressor(1).fit(X, Y).summary()
    X[:] = 0
    js.save(model, tmp_path / "model")
    for stored in (js.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        pd.testing.assert_frame_equal(stored.summary(), expected)
    assert cell not in early + (tmp_path / "model").read_bytes()
    assert len(early) < X.nbytes / 4
    with pytest.warns(UserWarning, match="need the training rows"):
        assert pickle.loads(early).summary()["count"].iloc[0] == 240


def test_the_training_table_goes_with_its_estimator():
    gc.disable()
    try:
        table = weakref.ref(js.SparseLinearClassifier(1).fit(FRAME, Y > 0)._review._training.procedure.table)
        assert table() is None
    finally:
        gc.enable()


def test_a_notebook_shows_it_and_names_stay_text(model):
    page = model._repr_mimebundle_()["text/html"]
    assert "&lt;b&gt;ward=north" in page
    assert "<b>ward" not in page


def test_a_networks_terms_are_its_links_and_it_has_effects_with_bands():
    y = np.tanh(2 * FRAME["x1"]) + 0.1 * RANDOM.normal(size=240)
    network = js.SparseNetRegressor(6).fit(FRAME, y)
    table = network.summary(4)
    assert (table.index[0], table["kept"].iloc[0]) == ("x1", 1)
    assert table["links"].sum() == network.model_.mask[: len(network.coef_names_)].sum()
    [panel] = js.plots.effects(network, "x1").axes
    x, effect = panel.lines[1].get_data()
    np.testing.assert_allclose(effect, np.tanh(2 * x) - np.tanh(2 * FRAME["x1"].median()), atol=0.1)
    assert panel.collections[0].get_paths()[0].vertices.std() > 0
