import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from jaxsparse.cli.holdout import _auc

RANDOM = np.random.default_rng(0)


@pytest.fixture(scope="module")
def visits(tmp_path_factory):
    """Twenty patients of six visits. Their outcomes are noise, which their traits can be made to fit."""
    patients = pd.DataFrame(RANDOM.normal(size=(20, 17))).add_prefix("x").assign(id=range(20))
    path = tmp_path_factory.mktemp("visits") / "visits.csv"
    rows = pd.concat([patients] * 6).rename(columns={"x0": "y"})
    rows.assign(y=rows["y"] + np.linspace(0, 0.01, 120)).to_csv(path, index=False)
    return path


@pytest.fixture(scope="module")
def months(tmp_path_factory):
    """Two random walks, which seem related within any stretch."""
    walks = pd.DataFrame(RANDOM.normal(0.3, 1, (120, 2)).cumsum(0) ** [1, 2], columns=["x", "y"])
    path = tmp_path_factory.mktemp("months") / "months.csv"
    walks.assign(date=pd.date_range("2001-01-01", periods=120, freq="MS")).to_csv(path, index=False)
    return path


def facts(cli, *arguments):
    return json.loads(cli(*arguments, "--target", "y", "--json").stdout)


@pytest.mark.parametrize("command", ["fit", "sweep"])
def test_a_repeating_identifier_keeps_its_rows_in_one_fold(cli, visits, command):
    found, named, shuffled = (
        facts(cli, command, visits, "--budget", 14, *more) for more in ([], ["--group", "ID"], ["--shuffle"])
    )
    assert found == named
    assert (found["group"], shuffled["group"]) == ("id", None)
    assert "id" not in found["inputs"]
    assert shuffled["score"] < 0.6 < 1 < found["score"]
    told = cli(command, visits, "--target", "y", "--budget", 14).stderr
    assert "'id' is an identifier that repeats" in told


def test_a_rising_date_scores_later_rows_as_a_plain_loop_does(cli, months, tmp_path):
    frame, errors = pd.read_csv(months), []
    for end in (60, 80, 100):
        line, later = np.polyfit(frame.x[:end], frame.y[:end], 1), frame[end : end + 20]
        errors.extend(np.polyval(line, later.x) - later.y)
    found = facts(cli, "fit", months, "--budget", 1)
    assert (found["time"], found["held_out_rows"]) == ("date", 60)
    assert found["score"] == pytest.approx(np.sqrt(np.mean(np.square(errors))), rel=1e-4)
    assert facts(cli, "fit", months, "--budget", 1, "--shuffle")["score"] < 0.7 * found["score"]
    frame.sample(frac=1, random_state=0).to_csv(mixed := tmp_path / "mixed.csv", index=False)
    assert facts(cli, "fit", mixed, "--budget", 1, "--time", "date")["score"] == pytest.approx(found["score"])


def test_the_standard_error_is_that_of_the_rows_or_of_their_groups(cli, plane):
    alone = facts(cli, "fit", plane, "--budget", 2)
    assert alone["score_sem"] == pytest.approx(alone["score"] / np.sqrt(2 * 100), rel=0.25)
    assert f"± {alone['score_sem']:.3g} " in cli("fit", plane, "--target", "y", "--budget", 2).stdout
    copies = pd.concat([pd.read_csv(plane).assign(id=range(100))] * 4).to_csv(index=False)
    grouped = json.loads(cli("fit", "-", "--target", "y", "--budget", 2, "--json", stdin=copies).stdout)
    assert grouped["score_sem"] == pytest.approx(alone["score_sem"], rel=0.1)


def test_the_auc_and_its_error_agree_with_a_bootstrap():
    positive = RANDOM.random(300) < 0.3
    margins = np.round(positive + RANDOM.normal(size=300))
    area, error = _auc(positive, margins, np.arange(300))
    draws = [roc_auc_score(positive[rows], margins[rows]) for rows in RANDOM.integers(0, 300, (300, 300))]
    assert area == pytest.approx(roc_auc_score(positive, margins))
    assert error == pytest.approx(np.std(draws), rel=0.15)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--group", "y"], "is the target"),
        (["--time", "when"], "no column 'when'"),
        (["--group", "id", "--shuffle"], "does not go with"),
        (["--folds", 21], "there are 20 groups"),
    ],
)
def test_folds_that_cannot_be_made_are_refused(refusal, visits, options, cause):
    assert cause in refusal("fit", visits, "--target", "y", "--budget", 1, *options)


def test_a_missing_time_in_an_unsorted_file_is_named(refusal, tmp_path):
    (path := tmp_path / "gap.csv").write_text("t,x,y\n3,1,2.5\n1,2,3.5\n,3,4.1\n2,4,5.2\n")
    assert "row 4: the time 't' is missing" in refusal("fit", path, "--target", "y", "--time", "t")
