import json

import numpy as np
import pandas as pd
import pytest

import jaxsparse as js
from jaxsparse.core import program_store, programs


def test_weights_are_in_the_users_units_and_fitted_on_all_rows(cli, plane):
    result = cli("fit", plane, "--target", " Y", "--budget", 2, "--json")
    facts, frame = json.loads(result.stdout), pd.read_csv(plane)
    exact = np.linalg.lstsq(frame[["b", "e"]].assign(one=1), frame["y"])[0]
    np.testing.assert_allclose([*facts["weights"].values(), facts["intercept"]], exact, rtol=1e-4)
    assert (facts["connections"], facts["inputs"], facts["rows"]) == (2, ["b", "e"], 100)
    assert 0.08 < facts["score"] < 0.12
    assert "regression on 'y'" in result.stderr


def test_an_untidy_table_is_fitted_and_what_was_done_is_told(cli, clinic):
    result = cli("fit", clinic, "--target", "label", "--budget", 2, "--json")
    facts, frame = json.loads(result.stdout), pd.read_csv(clinic).dropna(subset="label")
    assert (facts["connections"], facts["inputs"], facts["rows"]) == (2, ["[bold]dose", "ward"], 118)
    assert facts["filled"] == {"[bold]dose": {"cells": 3, "value": frame["[bold]dose"].median()}}
    assert min(facts["score"], facts["auc"]) > 0.95
    for told in (
        "identifiers: 'id'",
        "times: 'seen'",
        "Dropped 2 rows",
        "Filled 3",
        "classification of 'label'",
    ):
        assert told in result.stderr


def test_users_text_is_printed_as_text(cli, clinic):
    printed = cli("fit", clinic, "--target", "label", "--budget", 2).stdout
    assert "[bold]dose" in printed
    assert r"ward=x\n\x1b[2J" in printed


def test_the_score_is_from_rows_that_were_not_trained_on(cli):
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 31))).add_prefix("x")
    result = cli("fit", "-", "--target", "x0", "--budget", 8, "--json", stdin=noise.to_csv(index=False))
    facts = json.loads(result.stdout)
    assert facts["score"] > facts["baseline"] > 0.5 * noise["x0"].std()


def test_a_seed_repeats_its_result_and_another_deals_other_folds(cli, plane):
    first, again, other = (
        cli("fit", plane, "--target", "y", "--budget", 2, *more).stdout
        for more in ([], ["--seed", 0], ["--seed", 1])
    )
    assert first == again != other


def test_the_held_out_fits_and_the_final_one_share_a_compilation(cli, clinic, compilations, monkeypatch):
    # A category of one row is absent from some training rows, and must not change their width.
    text = clinic.read_text().replace("west", "rare", 1)
    programs.forget()
    monkeypatch.setattr(programs, "_REPEATS", 0)
    monkeypatch.setattr(program_store, "load", lambda name, device: None)
    cli("fit", "-", "--target", "label", "--budget", 2, "--refits", 0, stdin=text)
    assert compilations == ["jit(_whole_path)"]


def test_mistyped_cells_are_named_and_neither_fitted_nor_scored(cli, refusal, plane):
    frame = pd.read_csv(plane)
    frame.loc[9, "y"], frame.loc[20, "b"], frame.loc[30, "a"] = 400, 9999, 9999
    options, text = ("--target", "y", "--budget", 2, "--json"), frame.to_csv(index=False)
    done = cli("fit", "-", *options, stdin=text)
    facts = json.loads(done.stdout)
    assert "400 in row 11 of 'y', 9999 in row 22 of 'b' (" in done.stderr
    assert ([cell["row"] for cell in facts["gross_errors"]], facts["inputs"]) == ([11, 22], ["b", "e"])
    assert facts["score"] == pytest.approx(0.1, abs=0.02)
    assert json.loads(cli("fit", "-", *options, "--loss", "squared", stdin=text).stdout)["score"] > 30
    assert "too many to be classes" in refusal("fit", plane, *options, "--loss", "logistic")


def test_a_table_pasted_twice_is_scored_as_if_once(cli, plane):
    frame, options = pd.read_csv(plane), ("--target", "y", "--budget", 6, "--json")
    texts = (pd.concat([frame] * copies).to_csv(index=False) for copies in (1, 2))
    once, twice = (json.loads(cli("fit", "-", *options, stdin=text).stdout) for text in texts)
    assert twice["score"] == pytest.approx(once["score"])


def test_columns_can_be_chosen_dropped_and_forced_in(cli, plane):
    def kept(*options):
        return json.loads(cli("fit", plane, "--target", -1, "--json", *options).stdout)["inputs"]

    assert kept("--budget", 1, "--drop", "e,a") == ["b"]
    assert kept("--budget", 2, "--inputs", "c", "--inputs", "4") == ["c", "d"]
    assert kept("--budget", 2, "--keep", "a") == ["a", "e"]


def test_the_built_in_example(cli):
    facts = json.loads(cli("fit", "--example", "breast-cancer", "--budget", 4, "--json").stdout)
    assert (len(facts["inputs"]), facts["rows"], facts["classes"]) == (4, 569, ["benign", "malignant"])
    assert facts["score"] > 0.94


def test_hidden_trains_a_network(cli, plane, tmp_path):
    path = tmp_path / "net.safetensors"
    result = cli("fit", plane, "--target", "y", "--budget", 6, "--hidden", 3, "--out", path)
    fitted = js.load(path)
    assert (fitted.n_connections_, fitted.model_.architecture.hidden) == (6, (3,))
    assert "A network of 6 links" in result.stdout
    predicted = np.array(cli("predict", path, plane).stdout.split()[1:], float)
    assert np.std(predicted - pd.read_csv(plane)["y"]) < 0.12


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ([], "--target must name"),
        (["--target", "z"], "no column 'z'"),
        (["--target", "y", "--budget", 7], "the maximum is 6"),
        (["--target", "y", "--budget", -1], "not negative"),
        (["--target", "y", "--budget", 1.5], "whole numbers"),
        (["--target", "y", "--hidden", "3,0"], "--hidden takes"),
        (["--target", "y", "--task", "classes"], "too many to be classes"),
        (["--target", "y", "--keep", "y"], "is the target"),
        (["--target", "y", "--balanced"], "this is a regression"),
        (["--target", "y", "--encoding", "runes"], "not a known text encoding"),
        (["--target", "y", "--max-cells", 50], "--max-cells"),
        (["--target", "y", "--out", "no/such/model"], "no folder"),
        (["--example", "iris"], "either a DATA file or --example"),
    ],
)
def test_bad_input_gets_one_message(refusal, plane, options, cause):
    assert cause in refusal("fit", plane, *options)


def test_a_missing_file_is_named(refusal):
    assert "absent.csv: No such file" in refusal("fit", "absent.csv", "--target", "y")


def test_the_input_is_never_overwritten(refusal, plane, tmp_path):
    before, link = plane.read_bytes(), tmp_path / "link"
    link.symlink_to(plane)
    for command, option in (("fit", "--out"), ("sweep", "--out"), ("sweep", "--plot")):
        assert "is an input" in refusal(command, plane, "--target", "y", "--budget", 1, option, link)
    assert plane.read_bytes() == before
