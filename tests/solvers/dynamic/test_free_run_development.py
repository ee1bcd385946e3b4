import jax
import numpy as np
import pytest
from scipy.signal import lfilter

import jaxsparse as js

pytestmark = pytest.mark.usefixtures("x64")
U = np.random.default_rng(0).normal(size=250)
Y = 3 + lfilter([0, 1], [1, -0.5], U)
SOLVER, KEY = js.FreeRunDevelopment(2), jax.random.key(0)


def test_every_seed_finds_a_linear_plant_and_compiles_nothing_new(compilations):
    js.fit(SOLVER, (U, Y))
    keys = list(jax.random.split(KEY, 10))
    compilations.clear()
    runs = [js.fit(SOLVER, (U, Y), key) for key in keys]
    assert not compilations
    for run in jax.device_get(runs):
        assert (run.status, run.model.kept_lags.names()) == (js.Status.CONVERGED, ["y[t-1]", "u[t-1]"])
        np.testing.assert_allclose(run.model.simulate(U, Y[:2]), Y, atol=1e-6)


def test_a_gap_and_samples_of_weight_zero_have_no_effect():
    y, weight = Y.copy(), np.arange(250) < 200
    y[100], y[200:] = np.nan, -999
    model = jax.device_get(js.fit(SOLVER, (U, y, weight)).model)
    np.testing.assert_allclose(model.simulate(U, Y[:2]), Y, atol=1e-6)


def test_a_sweep_holds_out_stretches_and_resumes(tmp_path):
    y = Y + 0.1 * np.random.default_rng(1).normal(size=250)
    options = {"over": {"budget": [1, 2]}, "folds": 3, "checkpoint": tmp_path}
    runs = js.sweep(SOLVER, (U, y), **options)
    assert runs.best_setting() == {"budget": 2}
    assert all(np.ptp(np.flatnonzero(held)) + 1 == held.sum() for held in runs.folds[0, :, 1])
    for row in runs.table().itertuples():
        error = (runs[row.Index].model.simulate(U, y[:2]) - y)[runs.folds[0, row.fold, 1] > 0]
        assert row.validation_loss == pytest.approx(np.mean(error**2))
    written = {path: path.stat().st_mtime_ns for path in tmp_path.iterdir()}
    assert js.sweep(SOLVER, (U, y), **options).table().equals(runs.table())
    assert written == {path: path.stat().st_mtime_ns for path in tmp_path.iterdir()}


def test_under_jit_a_bad_budget_is_a_status():
    start = jax.jit(lambda budget: js.FreeRunDevelopment(budget, capacity=4).init((U, Y), KEY)[1].status)
    assert (start(2), start(5)) == (js.Status.RUNNING, js.Status.BAD_BUDGET)


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_lowers_for_accelerators_in_float32(platform):
    with jax.enable_x64(False):
        fit = jax.jit(lambda u, y: js.fit(SOLVER, (u, y)).model.network.weights)
        exported = jax.export.export(fit, platforms=[platform])(U.astype(np.float32), Y.astype(np.float32))
    assert exported.out_avals[0].dtype == np.float32
