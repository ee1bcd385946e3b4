"""Which fits share compiled code, and which need none."""

import os
import subprocess
import sys

import jax
import numpy as np
import pandas as pd
import pytest

import jaxsparse as js
from jaxsparse.core import programs
from jaxsparse.core.arrays import xp


@pytest.fixture(autouse=True)
def nothing_compiled():
    programs.forget()
    jax.config.update("jax_enable_compilation_cache", False)
    yield
    jax.config.update("jax_enable_compilation_cache", True)


def frame(seed, rows=200, numbers=20):
    """With a text column of 3 to 5 levels in a place of its own."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows, numbers))).add_prefix("x")
    X.insert(seed % numbers, "kind", rng.choice(list("abcde")[: 3 + seed % 3], rows))
    return X, X.x1 + 2 * (X.kind == "b") + 0.1 * rng.normal(size=rows)


def test_a_first_linear_fit_compiles_nothing(compilations):
    X, y = frame(0)
    js.SparseLinearClassifier(random_state=12345).fit(X, y > 0).predict_proba(X)
    js.SparseLinearRegressor(2).fit(X, y).predict(X)
    assert compilations == []


def test_one_program_serves_every_layout_of_text_and_every_kind_of_budget(compilations):
    X, y = frame(0)
    first = js.SparseLinearRegressor(2).fit(X, y)
    for seed in range(1, 16):
        model = js.SparseLinearRegressor(2 + seed % 2, keep=["x1"][: seed % 2])
        model.fit(*frame(seed, 150 + seed, 20 + seed % 2 * 4))
        assert {"x1", "kind"} <= set(model.get_feature_names_out())
    for budget in ([1, 2, 3], "auto"):
        js.SparseLinearRegressor(budget).fit(X, y)
    assert compilations == ["jit(_whole_path)"]
    np.testing.assert_allclose(js.SparseLinearRegressor(2).fit(X, y).coef_, first.coef_, atol=1e-10)


def test_networks_on_small_tables_share_a_program(compilations):
    for seed, rows in enumerate((300, 600, 1000)):
        js.SparseNetRegressor(10 + seed).fit(*frame(seed, rows, 5 + seed * 2 + 2))
    assert compilations == ["jit(_whole_path)"]


def test_strict_broadcasting_is_honoured():
    X, y = frame(0)
    with jax.numpy_rank_promotion("raise"):
        assert js.SparseNetRegressor(6).fit(X, y).score(X, y) > 0.98


def test_the_default_device_and_a_mesh_are_honoured():
    script = """
import jax, numpy as np, jaxsparse as js
from jaxsparse.core.program_store import Executable
X, used, call = np.random.default_rng(0).normal(size=(40, 4)), set(), Executable.__call__
def spy(self, leaves):
    result = call(self, leaves)
    used.update(*(leaf.devices() for leaf in jax.tree.leaves(result)))
    return result
Executable.__call__ = spy
with jax.default_device(jax.devices()[1]):
    js.SparseLinearRegressor([1, 2], cv=2).fit(X, X[:, 0])
    alone = js.sweep(js.HoKashyap(epochs=3), (X, X[:, 0] > 0), seeds=2).table()
assert used == {jax.devices()[1]}, used
with jax.set_mesh(jax.make_mesh((2,), ("rows",))):
    spread = js.sweep(js.HoKashyap(epochs=3), (X, X[:, 0] > 0), seeds=2).table()
np.testing.assert_allclose(spread.train_loss, alone.train_loss, atol=1e-6)
"""
    flags = {"JAX_NUM_CPU_DEVICES": "2", "JAX_PLATFORMS": "cpu", "JAX_DISABLE_MOST_OPTIMIZATIONS": "1"}
    subprocess.run([sys.executable, "-c", script], env=os.environ | flags, check=True, timeout=300)


@pytest.mark.parametrize("at_once", [2**24, 0])
def test_compiled_paths_on_a_shortlist_give_numpys_curve(at_once, monkeypatch):
    X = np.random.default_rng(0).normal(size=(120, 400))
    model, y = js.SparseLinearRegressor([1, 2, 3, 5], cv=3), X[:, 7] - X[:, 300] + X[:, 9] ** 2
    plain = model.fit(X, y).cv_results_["validation_loss"]
    monkeypatch.setattr(programs, "_REPEATS", 0)
    monkeypatch.setattr("jaxsparse.run.path._MOST_BYTES_AT_ONCE", at_once)
    np.testing.assert_allclose(model.fit(X, y).cv_results_["validation_loss"], plain, rtol=1e-9)


def test_calls_that_have_taken_long_are_compiled(compilations, monkeypatch):
    monkeypatch.setattr(programs, "_BUILD_SECONDS", 0)
    doubled = programs.Program(lambda x: 2 * xp.asarray(x))
    kinds = [type(doubled.starting_at(programs.Tier.NUMPY, np.ones(2))) is np.ndarray for _ in range(2)]
    assert (kinds, len(compilations)) == ([True, False], 1)


def test_a_progress_function_may_start_fits_of_its_own():
    X, y = frame(0)
    inner = []

    def progress(done, total):
        if not inner:
            assert isinstance(xp.zeros(1), jax.Array)
            inner.append(js.SparseLinearRegressor([1, 2], cv=2).fit(X, y).coef_)

    outer = js.SparseLinearRegressor(2).fit(X, y, progress=progress)
    np.testing.assert_allclose(inner[0], outer.coef_, atol=1e-6)
