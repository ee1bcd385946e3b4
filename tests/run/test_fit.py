import subprocess
import sys

import chex
import jax
import numpy as np
import pytest

import jaxsparse as js
from jaxsparse.core.keys import key_from

X = np.random.default_rng(0).uniform(-1, 1, (20, 3)).astype(np.float32)
Y = np.sign(X[:, 0])


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ((np.where(X > 0.9, np.nan, X), Y), "X holds NaN"),
        ((X, np.where(Y > 0, np.inf, Y)), "y holds NaN, infinity"),
        ((X.astype(float) * 1e100, Y), "too large for float32"),
        ((X, np.ones(20)), "one class only"),
        ((X, Y, Y > 0), "one class only"),
        ((X, np.arange(20) % 3), "pass classes=C"),
        ((X, Y + 2), "not labels of 2 classes"),
        ((X, np.array(["a", "b"] * 10)), "y must hold real numbers"),
        ((X[:0], Y[:0]), "no rows"),
        ((X[:, 0], Y), r"shape \(rows, inputs\)"),
        ((X, Y[1:]), "X has 20 rows, but y"),
        ((X, Y, Y), "must not be negative"),
    ],
)
@pytest.mark.parametrize("solver", [js.AnnealedDilution(1), js.DynamicDilution(1)])
def test_bad_data_is_refused_by_cause(solver, data, cause):
    with pytest.raises(ValueError, match=cause):
        js.fit(solver, data)


@pytest.mark.parametrize(
    ("budget", "cause"),
    [(-1, "negative"), (1.5, "whole number"), (True, "whole"), (5, "the maximum is [34]")],
)
@pytest.mark.parametrize("kind", [js.AnnealedDilution, js.DynamicDilution, js.StaticDilution])
def test_a_bad_budget_is_refused_by_cause(kind, budget, cause):
    with pytest.raises(ValueError, match=cause):
        js.fit(kind(budget), (X, Y))


def test_traced_faults_are_statuses_and_spoil_no_other_run():
    Xs, Ys = np.stack([X, X * np.nan, X, X]), np.stack([Y, Y, Y**2, Y])
    solvers = jax.vmap(js.DynamicDilution)(np.array([2, 2, 2, 9]))
    runs = jax.vmap(js.fit)(solvers, (Xs, Ys))
    assert runs.status.tolist()[1:] == [js.Status.BAD_DATA, js.Status.BAD_DATA, js.Status.BAD_BUDGET]
    np.testing.assert_allclose(runs.state.w[0], js.fit(js.DynamicDilution(2), (X, Y)).state.w, atol=1e-5)


def test_progress_changes_nothing_and_the_history_repeats_its_last_row():
    solver, seen = js.DynamicDilution(2, tolerance=1e-2), []
    run = js.fit(solver, (X, Y), progress=lambda *counts: seen.append(counts))
    chex.assert_trees_all_close(run, js.fit(solver, (X, Y)), atol=1e-6)
    assert seen == sorted(seen)
    assert (seen[0], seen[-1]) == ((0, 200), (200, 200))
    assert run.iterations < 200
    assert len(np.unique(run.history.E[run.iterations - 1 :])) == 1


def test_the_functional_core_loads_no_heavy_library_and_changes_no_setting():
    script = """
import sys, jax
before = dict(jax.config.values)
import jaxsparse as js
# The first use of a name may come under a transformation.
first_use = jax.jit(lambda X: js.fit(js.HoKashyap(), (X, X[:, 0] > 0)).state.w)
first_use.lower(jax.numpy.eye(2))
js.fit, js.sweep, js.AnnealedDilution, js.Development, js.optim
assert not {"pandas", "sklearn", "matplotlib"} & set(sys.modules)
assert all(jax.config.values[name] == value for name, value in before.items())
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("seed", [0, 7, 2**31 - 1, 2**31, -1])
def test_a_seed_gives_jaxs_own_key(seed):
    assert key_from(seed) == jax.random.key(seed)
