import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from jaxsparse.cli.main import app


@pytest.fixture(scope="session")
def cli():
    """Runs a command that must succeed."""

    def run(*arguments, stdin=None):
        result = CliRunner().invoke(app, list(map(str, arguments)), input=stdin, catch_exceptions=False)
        assert result.exit_code == 0, result.stderr
        return result

    return run


@pytest.fixture(scope="session")
def refusal():
    """Runs a command that must exit with 2, and gives its one message."""

    def run(*arguments):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert (result.exit_code, result.stdout) == (2, "")
        [message] = [line for line in result.stderr.splitlines() if line.startswith("Error")]
        return message

    return run


@pytest.fixture(scope="session")
def plane(tmp_path_factory):
    """y = 2 b - 0.003 e + 1, with noise of 0.1."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(100, 6)) * [1, 1, 1, 1, 1000, 1], columns=list("abcdef"))
    frame["y"] = 2 * frame["b"] - 0.003 * frame["e"] + 1 + 0.1 * random.normal(size=100)
    path = tmp_path_factory.mktemp("plane") / "plane.csv"
    frame.to_csv(path, index=False)
    return path


@pytest.fixture(scope="session")
def clinic(tmp_path_factory):
    """Sorted by class, with gaps and awkward text. The label follows `[bold]dose` and `ward` alone."""
    random = np.random.default_rng(0)
    dose, ward = (
        random.choice([1.0, 2.0, 6.0, 7.0, 8.0], 120),
        random.choice(["east", "west", "x\n\x1b[2J"], 120),
    )
    frame = pd.DataFrame(
        {
            "id": [f"P{row}" for row in range(120)],
            "seen": pd.date_range("2024-01-01", periods=120),
            "noise": random.normal(size=120),
            "[bold]dose": dose,
            "ward": ward,
            "label": np.where((dose > 4) & (ward != "east"), "=1+1", "well"),
        }
    ).sort_values("label", ignore_index=True)
    frame.loc[:2, "[bold]dose"] = np.nan
    frame.loc[118:, "label"] = None
    path = tmp_path_factory.mktemp("clinic") / "clinic.csv"
    frame.to_csv(path, index=False)
    return path
