import json
import shutil
from pathlib import Path

import pandas as pd

from tests.run.format_1 import sweeps

OPTIONS = ("--target", "y", "--budget", "1:4", "--folds", 4, "--seeds", 2)


def test_it_finds_the_true_budget_and_inputs(cli, plane, tmp_path):
    facts = json.loads(cli("sweep", plane, *OPTIONS, "--json", "--out", tmp_path / "runs.csv").stdout)
    assert (facts["connections"], facts["selection_frequency"]) == (2, {"b": 1, "e": 1})
    assert [point["budget"] for point in facts["curve"]] == [1, 2, 3, 4]
    assert 0.08 < facts["score"] < 0.12 < 1.5 < facts["curve"][0]["score"]
    assert len(pd.read_csv(tmp_path / "runs.csv")) == 4 * 4 * 2


def test_a_checkpoint_resumes_and_refuses_other_data(cli, refusal, plane, tmp_path):
    resumed = (*OPTIONS, "--checkpoint", tmp_path / "kept")
    printed = cli("sweep", plane, *resumed).stdout
    assert "Budget 2 is the smallest" in printed
    assert cli("sweep", plane, *resumed).stdout == printed
    assert "data" in refusal("sweep", plane, *resumed, "--drop", "a")


def test_plot(cli, plane, tmp_path):
    cli("sweep", plane, *OPTIONS, "--plot", tmp_path / "curve.png")
    assert (tmp_path / "curve.png").read_bytes().startswith(b"\x89PNG")


def test_a_range_past_the_table_gives_the_maximum(refusal, plane):
    assert "the maximum is 6" in refusal("sweep", plane, "--target", "y", "--budget", "1:20")


def test_a_checkpoint_of_format_1_is_kept_and_the_sweep_says_that_it_starts_anew(cli, tmp_path):
    stored = Path(sweeps.__file__).with_name("command")
    folder = shutil.copytree(stored, tmp_path / "kept")
    text = pd.DataFrame(sweeps.X, columns=list("abc")).assign(y=sweeps.TARGET).to_csv(index=False)
    options = ("--target", "y", "--budget", "1:2", "--folds", 2, "--checkpoint", folder)
    first, again = (cli("sweep", "-", *options, stdin=text) for _ in range(2))
    assert ("old chunks are kept" in first.stderr, "old chunks" in again.stderr) == (True, False)
    assert first.stdout == again.stdout
    assert all((folder / path.name).read_bytes() == path.read_bytes() for path in stored.iterdir())
