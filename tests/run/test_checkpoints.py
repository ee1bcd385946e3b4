import dataclasses
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import jaxsparse as js
from jaxsparse.core.pytree import pytree
from jaxsparse.run.identity import describe
from tests.run.format_1 import sweeps

pytestmark = pytest.mark.usefixtures("x64")
STORED = Path(sweeps.__file__).parent
EXPECTED = json.loads((STORED / "expected.json").read_text())
CHANGED = ("development", "minibatch")


def chunks(folder):
    return {path.name: path.read_bytes() for path in folder.glob("runs-*")}


@pytest.mark.parametrize("name", [name for name in sweeps.SWEEPS if name not in CHANGED])
def test_format_1_resumes_and_its_solver_still_gives_those_results(name, tmp_path, compilations):
    folder = shutil.copytree(STORED / name, tmp_path / name)
    for _ in ("migrating", "migrated"):
        assert sweeps.results(sweeps.run(name, checkpoint=folder)) == EXPECTED[name]
    assert chunks(folder) == chunks(STORED / name)
    assert json.loads((folder / "sweep.json").read_text())["format"] == 2
    for column, values in sweeps.results(sweeps.run(name)).items():
        np.testing.assert_allclose(values, EXPECTED[name][column], atol=1e-6, err_msg=column)


def test_format_1_goes_on_where_it_stopped_and_refuses_another_sweep(tmp_path):
    folder = shutil.copytree(STORED / "dynamic", tmp_path / "kept")
    with pytest.raises(ValueError, match="with other solver settings"):
        sweeps.run("dynamic", checkpoint=folder, over={"budget": [1, 3]})
    next(folder.glob("runs-*")).unlink()
    found = sweeps.results(sweeps.run("dynamic", checkpoint=folder))
    np.testing.assert_allclose(found["weights"], EXPECTED["dynamic"]["weights"], atol=1e-9)


@pytest.mark.parametrize("name", CHANGED)
def test_a_changed_algorithm_is_computed_again_beside_the_old_chunks(name, tmp_path, recwarn):
    folder = shutil.copytree(STORED / name, tmp_path / "kept")
    with pytest.warns(UserWarning, match="results differ.*old chunks are kept"):
        first = sweeps.results(sweeps.run(name, checkpoint=folder))
    assert first == sweeps.results(sweeps.run(name)) != EXPECTED[name]
    assert first == sweeps.results(sweeps.run(name, checkpoint=folder))
    assert not recwarn
    assert chunks(folder) == chunks(STORED / name)


def test_a_checkpoint_says_what_it_holds(tmp_path):
    runs = sweeps.run("dynamic", checkpoint=tmp_path)
    record = json.loads((tmp_path / "sweep.json").read_text())
    assert record["algorithm"] == "DynamicDilution-1"
    assert record["identity"]["solver settings"][0] == {"type": "DynamicDilution", "budget": 2, "epochs": 8}
    with np.load(tmp_path / "runs-0-0-4.npz") as chunk:
        assert (chunk["setting"].tolist(), chunk["fold"].tolist()) == ([0, 0, 1, 1], [0, 1, 0, 1])
        np.testing.assert_array_equal(chunk["run.model.mask"], runs.stacked().model.mask)


def test_a_new_setting_at_its_default_changes_no_description():
    @pytree
    class HoKashyap(js.HoKashyap):
        momentum: float = 0.0

    later = HoKashyap(epochs=8)
    assert describe(later) == describe(js.HoKashyap(epochs=8))
    assert describe(later) != describe(dataclasses.replace(later, momentum=0.5))


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        ('{"format": 3}', "upgrade jaxsparse"),
        ("[]", "not a sweep's checkpoint"),
        (None, "lost its sweep.json"),
    ],
)
def test_a_folder_that_cannot_be_trusted_is_refused_and_left_whole(tmp_path, record, cause):
    folder = shutil.copytree(STORED / "dynamic", tmp_path / "kept")
    (folder / "sweep.json").unlink()
    if record:
        (folder / "sweep.json").write_text(record)
    with pytest.raises(ValueError, match=cause):
        sweeps.run("dynamic", checkpoint=folder)
    assert chunks(folder) == chunks(STORED / "dynamic")
