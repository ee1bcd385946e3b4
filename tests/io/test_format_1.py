"""Files that version 0.1.0 wrote, with what their models gave before saving. Never write them again."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jaxsparse as js

FOLDER = Path(__file__).with_name("format_1")
EXPECTED = json.loads((FOLDER / "expected.json").read_text())


@pytest.mark.parametrize("name", EXPECTED)
def test_an_old_file_loads_predicts_and_exports(name, tmp_path):
    fitted, case = js.load(FOLDER / f"{name}.safetensors"), EXPECTED[name]
    assert type(fitted) is getattr(js, case["type"])
    arguments = [
        pd.DataFrame(each) if isinstance(each, dict) else np.array(each) for each in case["arguments"]
    ]
    for method, expected in case["results"].items():
        found, expected = np.asarray(getattr(fitted, method)(*arguments)), np.array(expected)
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(found, expected, rtol=1e-5 if found.dtype == np.float32 else 1e-10)
        else:
            np.testing.assert_array_equal(found, expected)
    js.export_c(fitted, tmp_path / "old.h")
    assert "OLD_OUTPUTS" in (tmp_path / "old.h").read_text()
