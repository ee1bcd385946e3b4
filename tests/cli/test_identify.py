import io
import json

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import jaxsparse as js

LAGS = ("--output-lags", 3, "--input-lags", "1:1", "--budget", 2)


def recording(seed, length=250):
    """level[t] = 0.5 level[t-3] + pump[t-1], measured with noise of 0.01."""
    random = np.random.default_rng(seed)
    pump = random.normal(size=length)
    level = lfilter([0, 1], [1, 0, 0, -0.5], pump) + 0.01 * random.normal(size=length)
    return pd.DataFrame({"time": np.arange(length), "pump": pump, "level": level})


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("tank")
    for seed, name in enumerate(("a.csv", "b.csv", "test.csv")):
        recording(seed, 120).to_csv(path / name, index=False)
    return path


@pytest.fixture(scope="module")
def report(cli, folder):
    files = (
        "--test",
        folder / "test.csv",
        "--out",
        folder / "model",
        "--residuals",
        folder / "residuals.png",
    )
    columns = ("--input", "pump", "--output", "level")
    return json.loads(
        cli("identify", folder / "a.csv", folder / "b.csv", *columns, *LAGS, *files, "--json").stdout
    )


def table(result):
    return pd.read_csv(io.StringIO(result.stdout), skip_blank_lines=False)


def test_json_reports_the_model_and_its_free_run_error(report, folder):
    test = recording(2, 120)
    simulated = js.load(folder / "model").simulate(test["pump"], test["level"])
    error = np.sqrt(np.mean((simulated - test["level"])[3:] ** 2))
    assert report["score"] == pytest.approx(error)
    assert report["fit_percent"] == pytest.approx([100 * (1 - error / test["level"][3:].std(ddof=0))])
    assert error < 0.015 > report["arx"]["rmse"][0]
    assert (report["connections"], report["inputs"], report["rows"]) == (2, ["pump"], 240)
    assert report["lags"] == {"level": [3], "pump": [1]}
    assert (folder / "residuals.png").read_bytes().startswith(b"\x89PNG")


def test_without_a_test_file_the_end_is_held_out(cli, tmp_path):
    data = recording(0)
    data.loc[200:, "level"] += 3 * (np.arange(50) % 2)
    data.loc[60, "pump"] = np.nan
    data.to_csv(tmp_path / "drift.csv", index=False)
    result = cli("identify", tmp_path / "drift.csv", "--input", "pump", "--output", "level", *LAGS)
    assert "Free run on 48 samples at the end" in result.stdout
    assert float(result.stdout.split("level: RMSE ")[1].split(",")[0]) > 1.5
    assert "Rows with a missing value: 1." in result.stderr


def test_simulate_writes_a_row_for_each_sample_and_scores_it(cli, report, folder, tmp_path):
    result = cli("simulate", folder / "model", folder / "test.csv", "--plot", tmp_path / "run.png")
    np.testing.assert_allclose(table(result)["level"], recording(2, 120)["level"], atol=0.05)
    assert f"RMSE {report['score']:.4g}" in result.stderr
    assert f"linear ARX: RMSE {report['arx']['rmse'][0]:.4g}" in result.stderr
    assert (tmp_path / "run.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.usefixtures("report")
def test_simulate_needs_only_the_inputs_and_restarts_after_a_gap(cli, folder, tmp_path):
    data = pd.DataFrame({"time": range(12), "pump": [0.0] * 7 + [np.nan] + [0.0] * 4})
    data.to_csv(tmp_path / "inputs.csv", index=False)
    result = cli("simulate", folder / "model", tmp_path / "inputs.csv", "--initial", 1)
    np.testing.assert_allclose(
        table(result)["level"], [1, 1, 1, 0.5, 0.5, 0.5, 0.25, np.nan, 1, 1, 1, 0.5], atol=0.01
    )
    assert "--initial" in cli("simulate", folder / "model", tmp_path / "inputs.csv").stderr


@pytest.mark.usefixtures("report")
def test_simulate_refuses_a_missing_input_and_a_run_that_diverges(refusal, folder, tmp_path):
    data = recording(0, 50)
    data.drop(columns="pump").to_csv(tmp_path / "data.csv", index=False)
    assert "no column 'pump'" in refusal("simulate", folder / "model", tmp_path / "data.csv")
    data.loc[20, "pump"] = 1e12
    data.to_csv(tmp_path / "data.csv", index=False)
    assert "diverged at sample 21" in refusal("simulate", folder / "model", tmp_path / "data.csv")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--input", "pump"), "--output"),
        (("--input", "pumps", "--output", "level"), "did you mean 'pump'"),
        (("--input", "level", "--output", "level"), "named twice"),
        (("--input", "pump", "--output", "level", "--input-lags", "4:1"), "--input-lags takes"),
        (("--input", "pump", "--output", "level", "--output-lags", "200"), "too short"),
        (
            ("--input", "pump", "--output", "level", "--input-lags", "1", "--input-lags", "2"),
            "2 lists of lags",
        ),
    ],
)
def test_identify_refuses_bad_options(refusal, folder, arguments, message):
    assert message in refusal("identify", folder / "a.csv", *arguments)
