import io
import json
import re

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


def plant_log(outages=True):
    """Ten-second samples of a slow lag, with noise of 0.02 and the rows of three outages absent."""
    random = np.random.default_rng(0)
    u = np.repeat(random.choice([-1.0, 1.0], 60), 10)
    y = lfilter([0, 0.1], [1, -0.95], u) + 0.02 * random.normal(size=600)
    log = pd.DataFrame({"time": pd.date_range("2024-02-01 23:30", periods=600, freq="10s"), "u": u, "y": y})
    return log[np.arange(600) % 150 < 125] if outages else log


SLOW = ("--input", "u", "--output", "y", "--budget", 2, "--output-lags", 1, "--input-lags", 1)


@pytest.mark.parametrize("spelling", ["%Y-%m-%d %H:%M:%S", "%d/%m/%Y %H:%M:%S", "%H:%M:%S", None])
def test_a_time_column_gives_the_order_the_sample_time_and_the_outages(cli, tmp_path, spelling):
    log = plant_log()[::-1]
    log["time"] = log["time"].dt.strftime(spelling) if spelling else 10.0 * log.index
    log.to_csv(tmp_path / "log.csv", index=False)
    result = cli("identify", tmp_path / "log.csv", *SLOW, "--json", "--out", tmp_path / "model")
    report = json.loads(result.stdout)
    assert (report["sample_time"], report["rows"]) == (10, 500)
    assert report["score"] < 0.025
    assert all(test["passed"] for test in report["residual_tests"])
    assert "3 outages" in result.stderr
    np.testing.assert_allclose(
        table(cli("simulate", tmp_path / "model", tmp_path / "log.csv"))["y"], log["y"], atol=0.1
    )


def test_uneven_sampling_is_refused_with_its_row(cli, refusal, tmp_path):
    log = plant_log(outages=False).assign(time=np.arange(600.0))
    log.loc[98, "time"] += 0.45
    log.to_csv(tmp_path / "log.csv", index=False)
    assert "row 100, column 'time': the sampling is uneven" in refusal(
        "identify", tmp_path / "log.csv", *SLOW
    )
    assert "0.95" in cli("identify", tmp_path / "log.csv", *SLOW, "--no-time").stdout.replace("0.949", "0.95")


def test_a_spike_is_named_and_not_scored_and_show_gives_the_dynamics(cli, tmp_path):
    log = plant_log(outages=False)
    log.loc[550, "y"] = -999
    log.to_csv(tmp_path / "log.csv", index=False)
    result = cli("identify", tmp_path / "log.csv", *SLOW, "--out", tmp_path / "model")
    assert "row 552" in result.stderr
    assert float(result.stdout.split("y: RMSE ")[1].split(",")[0]) < 0.025
    assert "The tests find nothing" in result.stdout
    shown = cli(
        "show", tmp_path / "model", "--bode", tmp_path / "bode.png", "--step", tmp_path / "step.png"
    ).stdout
    assert float(shown.split("Steady-state gain from u to y: ")[1].split()[0]) == pytest.approx(2, abs=0.02)
    pole, time_constant = map(float, re.search(r"^\W*(0\.9\d+)\W+(\d+\.?\d*)", shown, re.MULTILINE).groups())
    assert (pole, time_constant) == pytest.approx((0.95, -10 / np.log(0.95)), rel=0.02)
    assert (tmp_path / "bode.png").exists()
