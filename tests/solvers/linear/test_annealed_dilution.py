import itertools

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from sklearn.linear_model import LogisticRegression

import jaxsparse as js
from experiments.benchmarks.problems import Recovery
from jaxsparse.solvers.linear.annealing import open_gates

pytestmark = pytest.mark.usefixtures("x64")
ROWS, INPUTS = 60, 12


def correlated(seed):
    X, y, *_ = Recovery(ROWS, INPUTS, 4, 0.7, signal_to_noise=4).draw(seed, 0)
    return X, y


def regress(budget, X, y, **settings):
    """Shorter and narrower tables are padded, so that these tests share one compilation."""
    padding = ROWS - len(X), INPUTS - X.shape[1]
    data = np.pad(X, [(0, padding[0]), (0, padding[1])]), np.pad(y, (0, padding[0])), np.arange(ROWS) < len(X)
    allowed = np.arange(INPUTS) < X.shape[1]
    run = js.fit(js.AnnealedDilution(budget, loss="squared", allowed=allowed, **settings), data)
    assert run.status == js.Status.CONVERGED
    return run.model, np.asarray(run.model(data[0]))[: len(X)]


def kept(model):
    return np.flatnonzero(model.mask).tolist()


def least_squares_error(X, y):
    A = np.c_[np.ones(len(X)), X]
    return ((A @ np.linalg.lstsq(A, y)[0] - y) ** 2).sum()


def test_reaches_the_exhaustive_optimum_of_least_squares():
    hits = 0
    for seed in range(20):
        X, y = correlated(seed)
        model, fitted = regress(3, X, y)
        np.testing.assert_allclose(((fitted - y) ** 2).sum(), least_squares_error(X[:, kept(model)], y))
        best = min(itertools.combinations(range(INPUTS), 3), key=lambda S: least_squares_error(X[:, S], y))
        hits += kept(model) == list(best)
    assert hits >= 18


def test_margin_weights_minimise_the_stated_objective():
    X, y = correlated(0)
    model = js.fit(js.AnnealedDilution(3), (X, y > 0)).model
    A = X[:, kept(model)]
    A = np.c_[np.ones(ROWS), (A - A.mean(0)) / A.std(0)]

    def objective(w):
        shortfall = np.maximum(0, 1 - np.sign(y) * (A @ w))
        return 1.5**2 / 2 * (1 - np.exp(-(shortfall**2) / 1.5**2)).sum() + w[1:] @ w[1:] / 2

    np.testing.assert_allclose(model(X), A @ minimize(objective, np.zeros(4)).x, atol=1e-2)


@pytest.mark.parametrize("classes", [2, 3])
def test_logistic_weights_equal_scikit_learn_with_row_weights(classes):
    X, y = correlated(1)
    labels, weight = y.argsort().argsort() * classes // ROWS, 1 + np.arange(ROWS) % 3
    model = js.fit(js.AnnealedDilution(3, loss="logistic", classes=classes), (X, labels, weight)).model
    repeated = np.repeat(X[:, kept(model)], weight, axis=0)
    A = (X[:, kept(model)] - repeated.mean(0)) / repeated.std(0)
    expected = LogisticRegression(tol=1e-10).fit(A, labels, weight).predict_proba(A)
    found = jax.nn.sigmoid(model(X)) if classes == 2 else jax.nn.softmax(model(X))
    np.testing.assert_allclose(found, expected[:, 1] if classes == 2 else expected, atol=1e-3)


def test_finds_true_inputs_among_correlated_ones_despite_wrong_labels():
    X, y, _, _, true = Recovery(400, 300, 8, 0.9, flips=0.05).draw(0, 0)
    assert kept(js.fit(js.AnnealedDilution(8), (X.astype(np.float32), y)).model) == true.tolist()


def test_groups_with_a_forced_one_and_two_outputs_reach_the_exhaustive_optimum():
    groups = np.array([0, 0, 0, 1, 2, 2, 3, 3, 3, 4, 5, 5])
    solver = js.AnnealedDilution(3, loss="squared", groups=groups, keep=[4])
    hits = 0
    for seed in range(10):
        X, y = correlated(seed)
        Y = np.c_[y, X[:, 1] - X[:, 9]]
        model = js.fit(solver, (X, Y)).model
        assert model.connections == 3
        assert model(X).shape == Y.shape
        choices = [np.isin(groups, [2, *pair]) for pair in itertools.combinations([0, 1, 3, 4, 5], 2)]
        assert any((model.mask == choice).all() for choice in choices)
        hits += (model.mask == min(choices, key=lambda mask: least_squares_error(X[:, mask], Y))).all()
    assert hits >= 9


def test_warm_start_skips_the_annealing_and_fills_a_larger_budget():
    X, y = correlated(2)
    model, fitted = regress(3, X, y)
    again = js.fit(js.AnnealedDilution(3, loss="squared", start=model), (X, y))
    assert again.iterations == 2
    np.testing.assert_allclose(again.model(X), fitted, atol=1e-6)
    larger = js.fit(js.AnnealedDilution(5, loss="squared", start=model), (X, y)).model
    assert larger.connections == 5
    assert ((larger(X) - y) ** 2).sum() < ((fitted - y) ** 2).sum()


def test_capacity_does_not_change_the_result_and_a_traced_budget_gets_a_status():
    X, y = correlated(3)
    runs = jax.vmap(lambda budget: js.fit(js.AnnealedDilution(budget, loss="squared"), (X, y)))(
        np.array([4, 12, 13, -1, 2.5])
    )
    assert runs.status.tolist() == [js.Status.CONVERGED] * 2 + [js.Status.BAD_BUDGET] * 3
    np.testing.assert_allclose(runs.model.coef[0], regress(4, X, y)[0].coef, atol=1e-9)


def test_constant_columns():
    x = np.arange(30.0)
    model, _ = regress(1, np.c_[x, np.full(30, 7.0), np.zeros(30)], 2 * x + 1)
    np.testing.assert_allclose([*model.coef[:3], model.intercept], [2, 0, 0, 1], atol=1e-6)
    model, fitted = regress(3, np.c_[np.full(30, 0.1), x, np.zeros(30)], 2 * x + 1)
    assert kept(model) == [0, 1, 2]
    np.testing.assert_allclose(fitted, 2 * x + 1, atol=1e-6)


@pytest.mark.parametrize("copy", [1, -3])
def test_a_copied_column_is_kept_once(copy):
    X = np.random.default_rng(0).normal(size=(ROWS, 5))
    X[:, 1] = copy * X[:, 0]
    assert kept(regress(2, X, 5 * X[:, 0] + X[:, 3] + 0.1 * X[:, 4])[0]) in ([0, 3], [1, 3])


@pytest.mark.parametrize("budget", range(1, 7))
def test_tied_weights_still_meet_the_budget(budget):
    X = np.linalg.qr(np.c_[np.ones(ROWS), np.random.default_rng(0).normal(size=(ROWS, 6))])[0][:, 1:]
    true = np.array([3, 2, 2, 2, 1, 0.5])
    first, second = (kept(regress(budget, X, X @ true)[0]) for _ in range(2))
    assert first == second
    assert true[first].tolist() == true[:budget].tolist()


@pytest.mark.parametrize("seed", range(10))
def test_more_inputs_than_distinct_rows(seed):
    rng = np.random.default_rng(seed)
    X, y = np.tile(rng.normal(size=(5, 12)), (2, 1)), np.tile(rng.normal(size=5), 2)
    errors = [((regress(budget, X, y)[1] - y) ** 2).mean() for budget in range(9)]
    assert errors[0] == pytest.approx(y.var())
    assert (np.diff(errors) < 1e-9).all()


@given(st.integers(0, 2**16), st.integers(0, 8), st.integers(1, ROWS))
def test_the_budget_is_met_on_any_small_table(seed, budget, rows):
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 3, (rows, INPUTS)) * 10.0 ** rng.integers(-6, 7, INPUTS)
    y = rng.integers(0, 3, rows).astype(float)
    model, fitted = regress(budget, X, y)
    assert model.mask.sum() == model.connections == budget
    assert not np.asarray(model.coef)[~np.asarray(model.mask)].any()
    assert ((fitted - y) ** 2).mean() <= y.var() + 1e-9


@given(st.integers(0, 2**16), st.integers(1, 19), st.floats(0.001, 0.9))
def test_gates_sum_to_the_budget_even_when_tied(seed, budget, pressure):
    strength = np.random.default_rng(seed).integers(1, 4, 20).astype(float)
    gates = jax.jit(open_gates)(strength, pressure, budget, np.arange(20) == 0)
    assert gates.sum() == pytest.approx(budget)
    assert gates[0] == 1
    assert ((gates >= 0) & (gates <= 1)).all()


def test_rows_of_weight_0_cost_no_digits():
    X, weight = np.random.default_rng(0).normal(size=(100, 20)).astype(np.float32), np.arange(100) >= 60
    y = 3 * X[:, 0] - 2 * X[:, 1]
    X[:60, 0] = -99999
    run = js.fit(js.AnnealedDilution(2, loss="squared"), (X, y, weight))
    np.testing.assert_allclose(run.model.coef[:2], [3, -2], rtol=1e-4)
