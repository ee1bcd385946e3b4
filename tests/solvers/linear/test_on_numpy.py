"""The linear solver gives the same runs on NumPy as compiled, and on a sparse matrix as on a dense one."""

import jax
import numpy as np
import pytest
from scipy import sparse

import jaxsparse as js
from jaxsparse.core.losses import NoisyLogistic
from jaxsparse.core.programs import Tier
from jaxsparse.estimators.traits import traits_of
from jaxsparse.run.fit import train

pytestmark = pytest.mark.filterwarnings("error::FutureWarning", "error::RuntimeWarning")
RNG = np.random.default_rng(0)
X = np.c_[RNG.normal(size=(150, 16)), np.eye(4)[RNG.integers(4, size=150)]]
X[:, 1] = X[:, 0] + 0.1 * X[:, 1]
SCORE = X[:, 2] - X[:, 5] + 2 * X[:, 17] + 0.3 * RNG.normal(size=150)
GROUPS = np.minimum(np.arange(20), 16)
CASES = {
    "two outputs": (np.c_[SCORE, X[:, 7]], {"loss": "squared", "keep": [9]}),
    "margin": (np.digitize(SCORE, [0, 1]), {"classes": 3, "calibrate": True}),
    "softmax": (np.digitize(SCORE, [0, 1]), {"loss": "logistic", "classes": 3, "groups": GROUPS}),
    "levels": ((SCORE > 0) ^ (np.arange(150) % 15 == 0), {"loss": NoisyLogistic(), "groups": GROUPS}),
}


def problem(name, dtype):
    y, settings = CASES[name]
    solver = js.AnnealedDilution(np.int32(4), **settings)
    data = solver.read((X.astype(dtype), y, RNG.uniform(0.5, 2, 150)))
    if name == "levels":
        solver = js.AnnealedDilution(4, **settings, traits=traits_of(data, GROUPS == 16, True, False))
    return solver, data, jax.random.key(0)


@pytest.mark.parametrize("name", CASES)
def test_numpy_gives_the_compiled_run(name, x64):
    arguments = problem(name, np.float64)
    plain, compiled = train.starting_at(Tier.ONLY_NUMPY, *arguments), train(*arguments)
    assert isinstance(plain.model.weights, np.ndarray)
    assert isinstance(compiled.model.weights, jax.Array)
    for ours, theirs in zip(jax.tree.leaves(plain), jax.tree.leaves(compiled), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("name", CASES)
def test_numpy_keeps_every_type(name):
    arguments = problem(name, np.float32)
    plain, traced = train.starting_at(Tier.ONLY_NUMPY, *arguments), jax.eval_shape(train, *arguments)
    for (place, ours), theirs in zip(jax.tree.leaves_with_path(plain), jax.tree.leaves(traced), strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), place


@pytest.mark.parametrize("name", ["two outputs", "margin", "softmax"])
def test_a_sparse_matrix_gives_the_dense_run(name, x64):
    (y, settings), cells = CASES[name], np.where(np.abs(X) > 0.7, X, 0)
    solver = js.AnnealedDilution(4, **settings)
    dense, kept = (js.fit(solver, (table, y)).model for table in (cells, sparse.csc_matrix(cells)))
    np.testing.assert_allclose(kept(sparse.csr_array(cells)), dense(cells), atol=1e-8)


def test_groups_and_forced_inputs_may_be_traced():
    def kept(groups, keep):
        return js.fit(js.AnnealedDilution(3, "squared", groups=groups, keep=keep), (X, SCORE)).model.mask

    assert np.flatnonzero(jax.jit(kept)(7 * GROUPS, np.array([9]))).tolist() == [2, 5, 9]
    assert np.flatnonzero(jax.jit(kept)(7 * GROUPS, np.array([19]))).tolist() == [2, 5, 16, 17, 18, 19]
