import io
import json

import numpy as np
import pandas as pd
import pytest

import jaxsparse as js


@pytest.fixture(scope="module")
def trial(tmp_path_factory):
    """Risk rises with |dose|. `years` is the exposure of `falls`, and the time until `died`."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(200, 3)).round(4), columns=["dose", "age", "noise"])
    risk = np.exp(abs(frame["dose"]) + 0.7 * frame["age"])
    frame["years"], frame["died"] = (
        random.exponential(5 / risk),
        np.where(random.random(200) < 0.8, "Yes", "No"),
    )
    frame["falls"] = random.poisson(frame["years"] * risk)
    frame.loc[0, ["died", "years"]] = None
    frame.to_csv(path := tmp_path_factory.mktemp("trial") / "trial.csv", index=False)
    return path


COX = ["--loss", "cox", "--target", "years", "--event", "died", "--drop", "falls"]
POISSON = ["--loss", "poisson", "--target", "falls", "--exposure", "years", "--drop", "died"]


def test_survival_is_fitted_shown_predicted_and_swept(cli, trial, tmp_path):
    saved, picture = tmp_path / "model", tmp_path / "effects.png"
    printed = cli(
        "fit", trial, *COX, "--budget", 2, "--curves", "--rising", "age", "--refits", 3, "--out", saved
    ).stdout
    table = printed[printed.index("term ") : printed.index("Held-out concordance 0.")].strip()
    assert "hazard ratio" in table
    assert table in cli("show", saved, "--effects", picture).stdout
    assert picture.read_bytes().startswith(b"\x89PNG")
    predicted = pd.read_csv(io.StringIO(cli("predict", saved, trial, "--survival", "1,2").stdout))
    np.testing.assert_allclose(
        predicted.iloc[:, 1:], js.load(saved).predict_survival(pd.read_csv(trial), [1, 2])
    )
    swept = json.loads(cli("sweep", trial, *COX, "--budget", "0:1", "--folds", 3, "--json").stdout)
    assert (swept["inputs"], swept["rows"], swept["curve"][0]["score"]) == (["age"], 199, 0)


def test_counts_are_predicted_for_their_exposure(cli, trial, tmp_path):
    facts = json.loads(
        cli("fit", trial, *POISSON, "--budget", 1, "--json", "--refits", 2, "--out", tmp_path / "m").stdout
    )
    assert facts["deviance"] < facts["baseline_deviance"]
    assert facts["terms"][0]["rate ratio"] == pytest.approx(np.exp(facts["weights"]["age"]))
    rows = pd.read_csv(trial).dropna()
    counts, rates = (
        pd.read_csv(io.StringIO(cli("predict", tmp_path / "m", "-", stdin=part.to_csv(index=False)).stdout))[
            "prediction"
        ]
        for part in (rows, rows.drop(columns="years"))
    )
    assert counts.sum() == pytest.approx(rows["falls"].sum())
    np.testing.assert_allclose(counts, rates * rows["years"].to_numpy())


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--loss", "cox", "--target", "years"], "--event"),
        (["--target", "years", "--event", "died"], "--loss cox"),
        (["--loss", "cox", "--target", "years", "--event", "falls"], "is no event"),
        (["--loss", "cox", "--target", "dose", "--event", "died"], "is negative"),
        (["--loss", "gamma", "--target", "falls"], "'0' is not above 0"),
        (["--target", "falls", "--exposure", "years"], "needs --loss poisson"),
        (["--target", "years", "--curves", "--max-inputs", 2], "--curves is for linear models"),
        ([*COX, "--hidden", 3], "--loss cox is for linear models"),
    ],
)
def test_bad_outcomes_get_one_message(refusal, trial, options, cause):
    assert cause in refusal("fit", trial, *options)
