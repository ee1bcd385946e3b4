import runpy
from pathlib import Path

import pytest

import jaxsparse as js

EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"


@pytest.mark.parametrize(
    ("name", "kept"), [("plain_jax", 300), ("flax_cnn", 406), ("equinox", 400), ("attention", 464)]
)
def test_example_learns_within_its_budget(name, kept):
    if name == "flax_cnn":
        # Flax 0.12.12 cannot be imported on jax 0.12.2.
        pytest.importorskip("flax.nnx", exc_type=ImportError)
    found = runpy.run_path(str(EXAMPLES / f"prune_{name}.py"))
    assert (found["summary"].kept, found["summary"].status) == (kept, js.Status.CONVERGED)
    assert found["accuracy"] > 0.83
