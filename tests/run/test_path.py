import itertools

import jax
import numpy as np
import pytest

import jaxsparse as js
from jaxsparse.core.pytree import entry
from jaxsparse.run.path import follow
from jaxsparse.run.scores import summarise
from jaxsparse.run.validation import best_and_chosen

pytestmark = pytest.mark.usefixtures("x64")
RANDOM, KEY = np.random.default_rng(0), jax.random.key(0)
X = RANDOM.normal(size=(80, 7))
Y = X[:, :4] @ [3, -2, 1, 0.5] + 0.3 * RANDOM.normal(size=80)


def test_a_linear_path_meets_the_best_subset_at_each_budget():
    def error(columns):
        return np.linalg.lstsq(np.c_[X[:, columns], np.ones(80)], Y)[1].item()

    solver, budgets = js.AnnealedDilution(6, loss="squared"), [6, 4, 3, 1]
    runs = follow(solver, solver.read((X, Y)), KEY, budgets)
    for place, budget in enumerate(budgets):
        best = min(itertools.combinations(range(7), budget), key=error)
        assert tuple(np.flatnonzero(runs.model.mask[place])) == best


def test_a_network_path_starts_with_the_plain_fit_and_stops_where_told():
    solver, y = js.Development(16), np.tanh(X[:, 0] + X[:, 1])
    data = solver.read((X, y))
    whole, part = (follow(solver, data, KEY, [16, 8, 3, 1], stop) for stop in (None, 3))
    np.testing.assert_allclose(entry(whole.model, 0)(X), js.fit(solver, data, KEY).model(X), atol=1e-6)
    assert whole.model.connections[:4].tolist() == [16, 8, 3, 1]
    np.testing.assert_array_equal(entry(part.model, -1)(X), entry(whole.model, 2)(X))
    np.testing.assert_allclose(entry(part.model, -1)(X), y, atol=0.01)


def test_one_failed_fold_at_the_best_budget_does_not_excuse_a_poor_one():
    curve = {"validation_loss": [0.22, 0.17, 0.15], "validation_loss_sem": [0.01, 0.03, 0.08]}
    curve["validation_excess_sem"] = [0.08, 0.07, 0]
    assert best_and_chosen(curve | {"budget": [1, 2, 3], "failed": [0, 0, 0]}) == (3, 2)
    assert best_and_chosen(curve | {"budget": [1, 2, 3], "failed": [0, 1, 1]}) == (1, 1)


@pytest.mark.parametrize(
    ("excess", "chosen"), [([0.14, 0.16, 0.15], 2), ([0.02, 0.02, 0.02], 1), ([0.6, -0.3, 0.1], 1)]
)
def test_a_budget_that_is_worse_in_every_fold_and_by_much_is_not_chosen(excess, chosen):
    best = np.array([0.5, 1.0, 1.5])
    curve = summarise({"validation_loss": np.stack([best + excess, best])}, np.zeros((2, 3), bool), 1)
    assert best_and_chosen(curve | {"budget": [1, 2]}) == (2, chosen)
