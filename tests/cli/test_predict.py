import io

import numpy as np
import pandas as pd
import pytest

import jaxsparse as js


@pytest.fixture(scope="module")
def saved(cli, tmp_path_factory):
    def save(data, target, *options):
        path = tmp_path_factory.mktemp("model") / "model.safetensors"
        cli("fit", data, "--target", target, "--budget", 2, "--out", path, *options)
        return path

    return save


@pytest.fixture(scope="module")
def classifier(saved, clinic):
    return saved(clinic, "label")


@pytest.fixture
def predicted(cli):
    def run(model, text, *options):
        return pd.read_csv(io.StringIO(cli("predict", model, "-", *options, stdin=text).stdout))

    return run


def test_only_the_used_columns_are_needed_in_any_order_and_case(predicted, classifier):
    text = "WARD;noise; [bold]Dose\nwest;oops;7,5\neast;1;7\nWest;2;1\nwest;3;?\n"
    assert predicted(classifier, text)["prediction"].tolist() == ["'=1+1", "well", "well", "'=1+1"]


def test_every_row_gets_a_prediction_in_order(predicted, classifier, clinic):
    frame = pd.read_csv(clinic)
    result = predicted(classifier, clinic.read_text(), "--copy", "id", "--proba")
    assert result["id"].equals(frame["id"])
    np.testing.assert_allclose(result[["p(=1+1)", "p(well)"]], js.load(classifier).predict_proba(frame))


def test_unseen_text_is_reported(cli, classifier):
    assert "never saw ('north')" in cli("predict", classifier, "-", stdin="ward,[bold]dose\nnorth,1\n").stderr


def test_a_file_with_no_header_may_lack_the_target(saved, predicted, refusal, plane, tmp_path):
    frame, path = pd.read_csv(plane)[list("yabcdef")], tmp_path / "bare.csv"
    frame.to_csv(path, index=False, header=False)
    model = saved(path, 1)
    for columns in ("yabcdef", "abcdef"):
        result = predicted(model, frame[list(columns)].to_csv(index=False, header=False))
        np.testing.assert_allclose(result["prediction"], frame["y"], atol=0.4)
    frame[list("abcde")].to_csv(path, index=False, header=False)
    assert "has 5 columns and no names" in refusal("predict", model, path)


@pytest.mark.parametrize("kind", ["frame", "array", "model"])
def test_what_was_saved_from_python_predicts_the_same(predicted, plane, tmp_path, kind):
    X = pd.read_csv(plane)
    y = X.pop("y")
    rows = X if kind == "frame" else X.to_numpy()
    fitted = js.SparseLinearRegressor(2).fit(rows, y)
    js.save(fitted.model_ if kind == "model" else fitted, tmp_path / "model")
    result = predicted(tmp_path / "model", (X[["e", "b"]] if kind == "frame" else X).to_csv(index=False))
    np.testing.assert_allclose(result["prediction"], fitted.predict(rows), atol=1e-9)


def test_out_is_written_whole_or_left_alone(cli, refusal, classifier, clinic, plane, tmp_path):
    out = tmp_path / "out.csv"
    assert cli("predict", classifier, clinic, "--out", out).stdout == ""
    assert "lacks columns that the model needs: '[bold]dose', 'ward'" in refusal(
        "predict", classifier, plane, "--out", out
    )
    assert out.read_text() == cli("predict", classifier, clinic).stdout


def test_neither_input_is_overwritten(refusal, classifier, clinic):
    for path in (classifier, clinic):
        assert "is an input" in refusal("predict", classifier, clinic, "--out", path)


def test_a_record_with_every_cell_missing_keeps_its_place_and_a_spacer_does_not(predicted, classifier):
    gaps = predicted(classifier, "ward,[bold]dose\n,\neast,\n,\n\n,1\n", "--copy", "ward")
    assert gaps["ward"].fillna("").tolist() == ["", "east", "", ""]
    assert len(predicted(classifier, "ward,[bold]dose\neast,1\n,\nwest,1\n,\n")) == 2


def test_a_model_remembers_how_its_file_wrote_numbers_and_gaps(cli, refusal, tmp_path):
    area = np.arange(905, 2900, 50)
    rows = [f"{size:,}".replace(",", ".") + f";{size / 40:.4f}".replace(".", ",") for size in area]
    (tmp_path / "train").write_text("\n".join(["area;y", *rows, "-999;48,0"]))
    cli(
        "fit",
        tmp_path / "train",
        "--target",
        "y",
        "--budget",
        1,
        "--na",
        "-999",
        "--refits",
        0,
        "--out",
        tmp_path / "m",
    )
    printed = cli("predict", tmp_path / "m", "-", stdin="area\n2.500\n-999\n").stdout.split()[1:]
    np.testing.assert_allclose(np.array(printed, float), [62.5, np.median(area) / 40], atol=0.1)
    (tmp_path / "new").write_text("area,other\n2.500,1\n")
    assert "--decimal" in refusal("predict", tmp_path / "m", tmp_path / "new")


@pytest.mark.parametrize("option", [["--text", "region"], ["--na", "?"], []], ids=str)
def test_na_is_a_region_if_the_user_says_so_and_else_a_note_names_it(cli, tmp_path, option):
    frame = pd.DataFrame({"region": ["EU", "EU", "AS", "NA"] * 10, "y": np.tile([1.5, 1.5, 2.5, 9.5], 10)})
    frame.to_csv(table := tmp_path / "table", index=False)
    told = cli(
        "fit",
        table,
        "--target",
        "y",
        "--budget",
        1,
        "--task",
        "regression",
        "--refits",
        0,
        "--out",
        tmp_path / "m",
        *option,
    ).stderr
    assert ("(written 'NA';" in told) == (not option)
    predicted = float(cli("predict", tmp_path / "m", table).stdout.split()[4])
    assert (predicted == pytest.approx(9.5, abs=0.1)) == bool(option)
