import jax
import numpy as np
import pytest
from scipy.optimize import linprog

import jaxsparse as js

pytestmark = [pytest.mark.usefixtures("x64"), pytest.mark.optimised]


def plane(seed, rows=50, inputs=3):
    X = np.random.default_rng(seed).uniform(-1, 1, (rows, inputs))
    return X, np.where(X[:, 0] + X[:, 2] + 0.25 > 0, 1, -1)


def printed_rule(X, t, P, epochs, gated=True, new_weights=False):
    """Eqs. 8 to 10, line by line."""
    Z = t[:, None] * np.c_[np.ones(len(X)), X]
    w, s, b, r = np.zeros(Z.shape[1]), np.full(Z.shape[1], 0.5 if gated else 1.0), np.full(len(Z), 0.1), 0.0
    history = []
    for _ in range(epochs):
        for k, z in enumerate(Z):
            e = z @ (s * w) - b[k]
            if b[k] + 0.1 * e > 0:
                b[k] += 0.1 * e
            e = z @ (s * w) - b[k]
            old, w = w, w - 0.05 * e * s * z
            if gated:
                constraint = s * (s - 1) * (2 * s - 1) + s.sum() - P
                s = s - 0.1 * e * (w if new_weights else old) * z - 0.1 * r * constraint
        J = ((Z @ (s * w) - b) ** 2).sum()
        E = J + gated * r * ((s**2 * (1 - s) ** 2).sum() + (s.sum() - P) ** 2)
        history.append([J, E, r, *s])
        if E < 1e-4:
            break
        r += 0.01
    return w, s, b, r, np.array(history)


@pytest.mark.parametrize("new_weights", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_dynamic_dilution_equals_the_printed_rule_epoch_by_epoch(seed, new_weights):
    X, t = plane(seed)
    w, s, b, r, history = printed_rule(X, t, 3, 200, new_weights=new_weights)
    run = js.fit(js.DynamicDilution(3, new_weights=new_weights), (X, t))
    assert run.iterations == len(history)
    np.testing.assert_allclose(np.column_stack(run.history[:4])[: len(history)], history, atol=1e-9, rtol=0)
    for ours, theirs in zip((run.state.w, run.state.s, run.state.b, run.state.r), (w, s, b, r), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-9, rtol=0)
    np.testing.assert_array_equal(run.model.mask, s[1:] > 0.5)
    assert run.model.connections == (s > 0.5).sum()


def test_nested_vmaps_over_data_and_budgets_equal_the_printed_rule():
    X, t = map(np.array, zip(*map(plane, range(3)), strict=True))

    def gates(budget, X, t):
        return js.fit(js.DynamicDilution(budget, epochs=5), (X, t)).state.s

    found = jax.vmap(jax.vmap(gates, (0, None, None)), (None, 0, 0))(np.array([1, 3]), X, t)
    expected = [[printed_rule(X[i], t[i], P, 5)[1] for P in (1, 3)] for i in range(3)]
    np.testing.assert_allclose(found, expected, atol=1e-9)


def test_zero_one_labels_equal_signs():
    X, t = plane(0)
    np.testing.assert_array_equal(*(js.fit(js.DynamicDilution(3), (X, y)).state.w for y in (t, t > 0)))


def test_unscaled_inputs_and_a_missed_count_are_statuses():
    X, t = plane(0)
    assert js.fit(js.DynamicDilution(3), (100 * X, t)).status == js.Status.DIVERGED
    run = js.fit(js.DynamicDilution(3), plane(0, inputs=31))
    assert run.iterations == 1800 // 33
    assert run.model.connections != 3
    assert run.status == js.Status.WRONG_COUNT


def test_adaptive_ho_kashyap_and_static_dilution():
    X, t = plane(1)
    w = printed_rule(X, t, 0, 200, gated=False)[0]
    np.testing.assert_allclose(js.fit(js.HoKashyap(), (X, t)).state.w, w, atol=1e-9)
    for solver, deleted in ((js.StaticDilution(3), np.abs(w).argmin()), (js.StaticDilution(3, delete=1), 1)):
        kept = np.where(np.arange(4) == deleted, 0, w)
        model = js.fit(solver, (X, t)).model
        np.testing.assert_allclose(model(X), kept[0] + X @ kept[1:], atol=1e-9)
        assert model.connections == 3


@pytest.mark.parametrize("seed", range(8))
def test_direct_ho_kashyap_decides_separability_as_a_linear_programme_does(seed):
    X, t = plane(seed)
    t[: seed % 2 * 5] *= -1
    Z = t[:, None] * np.c_[np.ones(len(X)), X]
    separable = linprog(np.zeros(4), A_ub=-Z, b_ub=-np.ones(len(Z)), bounds=(None, None)).success
    run = js.fit(js.DirectHoKashyap(), (X * [1e-4, 1, 1e4], t))
    assert run.status == (js.Status.CONVERGED if separable else js.Status.NOT_SEPARABLE)
    assert (t * run.model(X * [1e-4, 1, 1e4]) > 0).all() == separable
