"""What every solver promises."""

import contextlib
import dataclasses
import re

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxsparse as js
from jaxsparse.core import xla

pytestmark = pytest.mark.optimised
SHORT = js.Course(settling=3, growing=1, pruning=3, cycles=0, polishing=3, iterations=2)
# Each solver, with other values for settings that must not compile anew.
CASES = {
    "dynamic": lambda: (js.DynamicDilution(3, epochs=8), {"budget": 2, "weight_rate": 0.03}),
    "adaptive": lambda: (js.HoKashyap(epochs=8), {"weight_rate": 0.03}),
    "direct": lambda: (js.DirectHoKashyap(epochs=8), {"tolerance": 1e-3}),
    "static": lambda: (js.StaticDilution(3, epochs=8), {"budget": 2, "margin_rate": 0.2}),
    "annealed": lambda: (js.AnnealedDilution(2), {"budget": 1, "r_end": 0.3}),
    "self-organising": lambda: (js.SelfOrganisingDevelopment((8,), epochs=8, density=0.6), {"rate": 0.1}),
    "development": lambda: (js.Development(6, course=SHORT), {"budget": 5, "rewiring": 0.3}),
    "minibatch": lambda: (js.MinibatchDilution(6, (4,), steps=200, capacity=8), {"budget": 5, "rate": 0.02}),
}
KEY = jax.random.key(7)


@pytest.fixture(params=CASES)
def case(request):
    return CASES[request.param]()


@contextlib.contextmanager
def compiled_quickly():
    """For eager calls, which compile hundreds of single operations."""
    jax.config.update("jax_disable_most_optimizations", True)
    try:
        yield
    finally:
        jax.config.update("jax_disable_most_optimizations", False)


def table(dtype=np.float64):
    X = np.random.default_rng(0).uniform(-1, 1, (32, 3)).astype(dtype)
    return X, (X[:, 0] + X[:, 2] + 0.25 > 0).astype(dtype)


def assert_same_model(one, other, X, atol=1e-6):
    np.testing.assert_array_equal(one.mask, other.mask)
    np.testing.assert_allclose(one(X), other(X), atol=atol)


@pytest.mark.usefixtures("x64")
def test_a_loop_by_hand_agrees_with_fit_and_leaves_its_states_untouched(case):
    solver, _ = case
    X, y = table()
    run = js.fit(solver, (X, y), KEY)
    with compiled_quickly():
        problem, state = solver.init((X, y), KEY)
    before = jax.tree.map(np.array, state)
    with compiled_quickly():
        eager, _ = solver.step(problem, state, jax.random.fold_in(KEY, 1))
    chex.assert_trees_all_equal(state, before)
    with pytest.raises(AttributeError):
        state.status = 1

    compiled_step = xla.jit(type(solver).step)
    for index in range(int(run.iterations)):
        assert state.status == js.Status.RUNNING
        state, record = compiled_step(solver, problem, state, jax.random.fold_in(KEY, index + 1))
        if index == 0:
            chex.assert_trees_all_close(state, eager, atol=1e-7, rtol=1e-5)
    with compiled_quickly():
        model, _, status = solver.finish(problem, state)
    assert status == run.status
    assert js.Status.usable(status)
    assert_same_model(model, run.model, X)
    chex.assert_trees_all_close(
        record, jax.tree.map(lambda rows: rows[-1], run.history), atol=1e-7, rtol=1e-5
    )


@pytest.mark.usefixtures("x64")
def test_vmap_over_keys_and_settings_agrees_with_single_fits(case):
    solver, changes = case
    X, y = table()
    solvers, keys = [solver, dataclasses.replace(solver, **changes)], jax.random.split(KEY)
    stacked = jax.tree.map(lambda *leaves: jnp.array(leaves), *solvers)
    runs = jax.jit(jax.vmap(js.fit, in_axes=(0, None, 0)))(stacked, (X, y), keys)
    for index, one in enumerate(solvers):
        alone, entry = js.fit(one, (X, y), keys[index]), jax.tree.map(lambda leaf, i=index: leaf[i], runs)
        assert (entry.status, entry.iterations) == (alone.status, alone.iterations)
        assert_same_model(entry.model, alone.model, X)


@pytest.mark.usefixtures("x64")
def test_same_key_same_result_and_new_values_trace_nothing(case, compilations):
    solver, changes = case
    first = js.fit(solver, table(), KEY)
    other_key = jax.random.key(1)
    compilations.clear()
    chex.assert_trees_all_equal(js.fit(solver, table(), KEY), first)
    js.fit(dataclasses.replace(solver, **changes), table(), other_key)
    assert not compilations
    jax.jit(lambda: 0)()
    assert compilations


@pytest.mark.usefixtures("x64")
def test_rows_of_weight_zero_have_no_effect(case):
    solver, _ = case
    X, y = table()
    weight = (np.arange(len(X)) % 4 > 0).astype(float)
    spoilt = np.where(weight[:, None] > 0, X, 3 - X), np.where(weight > 0, y, 1 - y), weight
    assert_same_model(js.fit(solver, spoilt, KEY).model, js.fit(solver, (X, y, weight), KEY).model, X)


def test_float32_gives_the_model_of_float64(case):
    solver, _ = case
    if isinstance(solver, js.Development):
        # By default only float64 fits on after the course, and this course is cut short.
        solver = dataclasses.replace(solver, converge=False)
    X, y = table(np.float32)
    run = js.fit(solver, (X, y), KEY)
    assert js.Status.usable(run.status)
    assert run.model(X).dtype == np.float32
    if isinstance(solver, js.SelfOrganisingDevelopment | js.MinibatchDilution):
        # Their random draws depend on the float type, so least squares is the yardstick.
        assert np.square(run.model(X) - y).sum() < np.linalg.lstsq(np.c_[X, np.ones(32)], y)[1].item()
        return
    with jax.enable_x64(True):
        exact = js.fit(solver, table(), KEY).model
        expected = np.asarray(exact(X))
    np.testing.assert_array_equal(run.model.mask, exact.mask)
    np.testing.assert_allclose(run.model(X), expected, atol=0.01 * expected.std())


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_lowers_for_accelerators(case, platform):
    exported = jax.export.export(
        jax.jit(lambda X, y: js.fit(case[0], (X, y)).model(X)), platforms=[platform]
    )(*table(np.float32))
    assert exported.out_avals[0].shape == (32,)


def test_no_lapack_call_is_batched(case):
    """Batched ones deadlock a CPU's thread pool when a sweep runs them side by side."""
    X, y = table(np.float32)
    fits = jax.jit(jax.vmap(lambda X: js.fit(case[0], (X, y))))
    text = fits.trace(np.stack([X] * 5)).lower(lowering_platforms=("cpu",)).as_text()
    calls = [line for line in text.splitlines() if "@lapack" in line]
    assert calls or not isinstance(case[0], js.AnnealedDilution | js.Development | js.DirectHoKashyap)
    assert not [call for call in calls if re.search(r"tensor<\d+x\d+x\d+x", call)]
