import dataclasses
import re

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import jaxsparse as js
from jaxsparse.cli.main import app
from jaxsparse.core.scaling import Scaling
from tests import handmade


@pytest.fixture
def on(tmp_path, monkeypatch):
    """Runs a command on a saved model."""
    monkeypatch.chdir(tmp_path)

    def run(fitted, command, *options, saved_as="model.safetensors"):
        js.save(fitted, saved_as)
        return CliRunner().invoke(app, [command, saved_as, *options])

    return run


def test_the_printed_equation_gives_the_predictions(on):
    scaling = Scaling(np.array([3.0, 1.7e9, -5e4]), np.array([2.0, 1e3, 1.0]))
    model = dataclasses.replace(handmade.linear(3, 3), scaling=scaling)
    equation = on(handmade.estimator(model, columns=["flow", "time", "depth"]), "show").stdout.partition(
        "y ="
    )[2]
    X = handmade.rows(model)
    found = eval(f"({equation})", dict(zip(["flow", "time", "depth"], X.T, strict=True)))
    np.testing.assert_allclose(found, model(X), atol=1e-4)


def test_labels_texts_and_fills_are_shown(on):
    shown = on(handmade.on_table(handmade.linear(7, 7), *handmade.table(), ["no", "yes"]), "show").stdout
    assert "'yes' if the score is above 0" in shown
    assert "* [valve=shut]" in shown
    assert re.search(r"colour +red", shown)


def test_a_network_is_a_table_of_its_links(on, tmp_path):
    model = handmade.narx(1, (2,), hidden=(2,), links=8)
    shown = on(model, "show", "--plot", "links.png").stdout
    assert "A NARX model with 8 connections and 2 hidden units" in shown
    assert re.search(rf"u\[t-2\] +{model.network.weights[1, 0]:.5g}", shown)
    assert (tmp_path / "links.png").read_bytes().startswith(b"\x89PNG")


def test_names_stay_text(on):
    shown = on(handmade.estimator(handmade.linear(8, 8), columns=handmade.ODD_NAMES), "show").stdout
    assert all(name in shown for name in ("[bold]", "$x^$", "two\\nlines", "\\x1b[2J\\u202e"))


def test_export_takes_the_format_and_the_name_from_the_file(on, tmp_path):
    assert on(handmade.narx(), "export", "--to", "my-pump.h").exit_code == 0
    assert "void my_pump_step(my_pump_state *s, const float *u" in (tmp_path / "my-pump.h").read_text()
    assert on(handmade.linear(), "export", "--to", "a.h", "--name", "fan", "--double").exit_code == 0
    assert "void fan_predict(const double *x" in (tmp_path / "a.h").read_text()
    onnx = pytest.importorskip("onnx")
    assert on(handmade.linear(), "export", "--to", "a.onnx").exit_code == 0
    assert onnx.load("a.onnx").graph.input[0].name == "x"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["export", "--to", "model.h"], "is an input"),
        (["show", "--plot", "model.h"], "is an input"),
        (["export", "--to", "a.txt"], ".h or .onnx"),
        (["export", "--to", "a.h", "--name", "a b"], "C identifier"),
        (["export", "--to", "a.onnx", "--name", "a"], "--name"),
        (["export", "--to", "nowhere/a.h"], "nowhere"),
        (["show", "--plot", "a.unknown"], "not supported"),
    ],
)
def test_bad_options_write_nothing(on, tmp_path, arguments, cause):
    result = on(handmade.linear(), *arguments, saved_as="model.h")
    assert (result.exit_code, result.stdout) == (2, "")
    assert cause in result.stderr
    assert [file.name for file in tmp_path.iterdir()] == ["model.h"]
    assert js.load("model.h").connections == 3


@pytest.mark.parametrize(
    "command", [["show"], ["export", "--to", "model.h"], ["predict", "model.safetensors"]]
)
def test_a_saved_sweep_is_named_as_such(on, command):
    X = np.random.default_rng(0).normal(size=(30, 3))
    done = on(js.SparseLinearRegressor([1, 2], cv=2).sweep(X, X[:, 0]), *command)
    assert done.exit_code == 2
    assert "holds a sweep" in done.output


@pytest.mark.parametrize("kind", ["table", "recording"])
def test_integers_are_calibrated_on_a_file_and_their_error_is_printed(cli, refusal, tmp_path, kind):
    frame, coding = handmade.table()
    fitted = handmade.on_table(handmade.linear(7, 7), frame, coding).set_params(missing="median")
    if kind == "recording":
        fitted, u = handmade.narx(), np.random.default_rng(0).normal(5, 2, 200)
        frame = pd.DataFrame({"u": u, "y": fitted.simulate(u, np.full(4, 300.0))})
    js.save(fitted, tmp_path / "model")
    frame.to_csv(tmp_path / "rows.csv", index=False)
    command = "export", tmp_path / "model", "--to", tmp_path / "pump.h", "--precision", "int16"
    assert "calibration" in refusal(*command)
    assert "RMS error against Python" in cli(*command, "--calibration", tmp_path / "rows.csv").stderr
    assert "tolerance of 1e-09" in refusal(
        *command, "--calibration", tmp_path / "rows.csv", "--tolerance", 1e-9
    )
    assert "ONNX has no use" in refusal(*command[:3], tmp_path / "pump.onnx", *command[4:])
