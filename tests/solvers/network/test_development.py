import jax
import numpy as np
import pytest

import jaxsparse as js
from jaxsparse.solvers.network.minibatch import MinibatchDilution

pytestmark = pytest.mark.usefixtures("x64")
RNG = np.random.default_rng(0)
X, FRESH = RNG.normal(size=(300, 6)), RNG.normal(size=(2000, 6))
NOISE = RNG.normal(size=300)


def curved(X):
    return np.sin(X[:, 0]) + np.tanh(X[:, 1] - X[:, 4]) + X[:, 5] / 2


def fit(budget, y, X=X, weight=None, seed=0):
    data = X, y, np.ones(len(X)) if weight is None else weight
    return jax.device_get(js.fit(js.Development(budget, capacity=32), data, jax.random.key(seed)))


def broken_links(model):
    architecture = model.architecture
    fed, feeds = model.mask[:, : architecture.units].sum(0), model.mask[architecture.inputs :].sum(1)
    return fed[feeds == 0].sum() + feeds[fed == 0].sum()


@pytest.mark.parametrize("budget", [0, 1, 2, 3, 4, 7, 13, 32])
def test_ends_on_the_budget_with_every_path_complete(budget):
    run = fit(budget, curved(X))
    assert js.Status.usable(run.status)
    assert run.model.connections == np.count_nonzero(run.model.weights) == budget
    assert not (run.model.mask & ~run.model.architecture.allowed).any()
    assert broken_links(run.model) == 0


@pytest.mark.parametrize("budget", [2, 5, 6, 11, 12])
def test_one_input_wastes_no_link_at_odd_or_even_budgets(budget):
    model = fit(budget, np.sinc(X[:, 0]), X * (np.arange(6) == 0)).model
    assert model.connections == budget
    assert model.used_inputs.tolist() == [True] + [False] * 5
    assert broken_links(model) == 0


def test_the_course_is_thin_thick_thin_and_learns():
    run = fit(20, 100 * curved(X) + 7, 3 * X + 50)
    counts = run.history.connections
    assert counts[1] < counts.max() > counts[-1] == 20
    assert np.std(run.model(3 * FRESH + 50) - 100 * curved(FRESH)) < 3


def test_one_link_is_the_best_single_span_link():
    y = X @ [1, 0, -1.2, 0, 1.1, 0] + NOISE
    best = np.abs(np.corrcoef(X.T, y)[-1, :-1]).argmax()
    model = fit(1, y).model
    assert np.flatnonzero(model.used_inputs).tolist() == [best]
    np.testing.assert_allclose(model(X), np.polyval(np.polyfit(X[:, best], y, 1), X[:, best]), atol=0.1)


@pytest.mark.parametrize("seed", range(3))
def test_is_no_worse_than_least_squares_on_a_noisy_linear_table(seed):
    slopes = np.random.default_rng(seed).normal(size=6) / 2
    y = X @ slopes + NOISE
    peer = np.c_[FRESH, np.ones(2000)] @ np.linalg.lstsq(np.c_[X, np.ones(300)], y)[0]
    ours = fit(32, y, seed=seed).model(FRESH)
    assert np.mean((ours - FRESH @ slopes) ** 2) < np.mean((peer - FRESH @ slopes) ** 2) + 0.01


def test_a_constant_target_is_learnt():
    np.testing.assert_allclose(fit(10, np.full(300, 3.0)).model(FRESH), 3, atol=1e-4)


def test_weights_count_as_repeats_and_capacity_changes_nothing():
    y, weight = curved(X) + NOISE / 10, np.r_[np.full(100, 2.0), np.ones(100), np.zeros(100)]
    rows = np.repeat(np.arange(300), weight.astype(int))
    weighted = fit(9, y, weight=weight).model
    repeated = js.fit(js.Development(9), (X[rows], y[rows])).model
    np.testing.assert_allclose(weighted(FRESH), repeated(FRESH), atol=1e-5)


def test_two_layers_and_two_outputs_on_a_tall_table():
    tall = np.random.default_rng(1).normal(size=(5000, 6))
    tall = tall[np.argsort(tall[:, 0])]

    def targets(X):
        return np.c_[curved(X), 1000 * X[:, 2] * X[:, 3]]

    errors = []
    for key in map(jax.random.key, range(3)):
        model = jax.device_get(js.fit(js.Development(48, hidden=(10, 4)), (tall, targets(tall)), key).model)
        assert (model.connections, broken_links(model)) == (48, 0)
        errors.append(np.std(model(FRESH) - targets(FRESH), axis=0))
    # A narrow last layer leaves some starts in a local minimum that misses the sine's curve.
    assert (np.max(errors, axis=0) < [0.3, 100]).all()
    assert np.min(errors, axis=0)[0] < 0.05


def test_minibatches_end_on_the_budget_with_every_path_complete():
    solver = MinibatchDilution(60, hidden=(16, 8), steps=2000)
    model = jax.device_get(js.fit(solver, (X, curved(X))).model)
    assert (model.connections, broken_links(model)) == (60, 0)
    assert not model.weights[~model.mask].any()
    assert np.std(model(FRESH) - curved(FRESH)) < 0.15


def test_a_traced_budget_out_of_range_gets_a_status():
    statuses = jax.jit(
        jax.vmap(lambda b: js.Development(b, capacity=16).init((X, NOISE), jax.random.key(0))[1].status)
    )
    assert statuses(np.array([-1, 16, 17])).tolist() == [js.Status.BAD_BUDGET, 0, js.Status.BAD_BUDGET]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"budget": 21, "hidden": 2}, "maximum is 20"),
        ({"budget": 10**6}, "MinibatchDilution"),
        ({"budget": 20, "capacity": 16}, "too large"),
        ({"budget": 5, "loss": "hinge"}, "loss must be"),
        ({"budget": 5, "loss": "logistic"}, "not labels"),
        ({"budget": 5, "ridge": 0.0}, "ridge must be"),
        ({"budget": 5, "activation": "step"}, "activation must be"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        js.fit(js.Development(**settings), (X, NOISE))
