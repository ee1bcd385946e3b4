"""Which weights stay."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxsparse as js
from jaxsparse.optim.config import PruningConfig
from jaxsparse.optim.leaves import Leaves

both = pytest.mark.parametrize("prune", [js.optim.dilute, js.optim.develop], ids=["dilute", "develop"])
RNG = np.random.default_rng(0)
GOAL = {"a": RNG.normal(size=(8, 4)).astype(np.float32), "b": RNG.normal(size=(4, 6)).astype(np.float32)}


def train(optimizer, params, loss, steps):
    """The last parameters and state, and the count of non-zeros after each update."""

    def step(carry, _):
        updates, state = optimizer.update(jax.grad(loss)(carry[0]), carry[1], carry[0])
        params = optax.apply_updates(carry[0], updates)
        return (params, state), sum(map(jnp.count_nonzero, jax.tree.leaves(params)))

    (params, state), counts = jax.jit(lambda p: jax.lax.scan(step, (p, optimizer.init(p)), length=steps))(
        params
    )
    return params, state, np.asarray(counts)


def masks_near(goal, prune, **settings):
    def distance(params):
        return sum(jnp.sum((params[name] - goal[name]) ** 2) for name in goal)

    params, state, _ = train(prune(optax.adam(0.01), steps=100, **settings), goal, distance, 100)
    masks = jax.device_get(js.optim.masks(state))
    assert all(((np.asarray(params[name]) != 0) == masks[name]).all() for name in goal)
    return masks


@both
def test_the_true_weights_of_a_regression_are_found(prune):
    X = RNG.normal(size=(200, 40)).astype(np.float32)
    true = np.zeros((40, 2), np.float32)
    true.flat[RNG.choice(80, 6, replace=False)] = [1, -1, 2, -2, 1.5, 0.7]
    start = RNG.normal(size=(40, 2)).astype(np.float32) / 10
    optimizer = prune(optax.adam(0.05), budget=6, steps=1000)
    params, state, counts = train(optimizer, start, lambda w: jnp.mean((X @ (w - true)) ** 2), 1000)
    np.testing.assert_allclose(params, true, atol=0.02)
    assert counts.max() == (80 if prune is js.optim.dilute else 8)
    sparse = js.optim.to_bcoo(params, state)
    assert sparse.nse == 6
    np.testing.assert_array_equal(sparse.todense(), params)
    assert str(js.optim.summary(state)).splitlines()[-1].split() == ["total", "6", "of", "80", "7.50%"]


@both
def test_pretrained_weights_keep_their_largest_and_no_layer_is_emptied(prune):
    large = np.abs(GOAL["a"]) > np.sort(np.abs(GOAL["a"]), None)[-6]
    masks = masks_near({"a": np.where(large, 3, 0.1) * GOAL["a"], "b": 1e-3 * GOAL["b"]}, prune, budget=6)
    assert (masks["a"] == large).all()
    assert masks["b"].sum() == 1


@both
def test_n_of_m(prune):
    for mask in masks_near(GOAL, prune, pattern=js.optim.NOfM(2, 4)).values():
        assert (mask.T.reshape(-1, 4).sum(1) == 2).all()


@both
def test_blocks_with_a_budget_for_each_leaf(prune):
    masks = masks_near(GOAL, prune, budget={"a": 12, "b": 4}, pattern=js.optim.Blocks((2, 2)))
    for name, blocks in (("a", 3), ("b", 1)):
        sums = masks[name].reshape(-1, 2, masks[name].shape[1] // 2, 2).sum((1, 3))
        assert sorted(sums[sums > 0]) == [4] * blocks


def test_units_of_two_sizes_share_a_sparsity():
    masks = masks_near(GOAL, js.optim.dilute, sparsity=0.5, pattern=js.optim.Units())
    assert all((mask == mask[0]).all() and mask.any() for mask in masks.values())
    assert 28 - 8 < sum(mask.sum() for mask in masks.values()) <= 28


def test_weights_loaded_after_init_are_the_ones_trained():
    optimizer, loaded = js.optim.dilute(optax.sgd(0.0), budget=4, steps=1000), GOAL["a"]
    updates, _ = jax.jit(optimizer.update)(0 * loaded, optimizer.init(np.ones_like(loaded)), loaded)
    np.testing.assert_allclose(loaded + updates, loaded, rtol=0.05)


def test_a_budget_shared_by_leaf_is_exact_and_in_proportion():
    leaves = Leaves.choose({**GOAL, "c": np.ones((1, 2))}, None)
    sizes = np.array([32, 24, 2])
    for budget in range(3, 59):
        shares = np.asarray(PruningConfig(budget, None, 1, True, None).over(leaves).budget)
        assert shares.sum() == budget
        assert ((shares >= 1) & (shares <= sizes) & (np.abs(shares - budget * sizes / 58) < 2)).all()
    assert PruningConfig(None, 0.75, 1, True, None).over(leaves).budget.tolist() == [8, 6, 1]


@pytest.mark.parametrize(
    "where",
    [
        {"net": True, "out": False},
        {"net": {"w": True, "b": True}, "out": None},
        lambda path, _: path[0].key == "net",
    ],
)
def test_where_may_be_a_tree_a_prefix_or_a_function(where):
    params = {"net": {"w": GOAL["a"], "b": np.ones(4)}, "out": GOAL["b"]}
    state = js.optim.dilute(optax.sgd(0.1), 3, 10, where=where).init(params)
    assert list(js.optim.summary(state).leaves) == ["net/b", "net/w"]


def test_the_decay_cannot_outweigh_small_steps_on_pretrained_weights():
    optimizer = js.optim.dilute(optax.sgd(1e-6), budget=56, steps=1000)
    params, _, _ = train(optimizer, GOAL, lambda params: params["a"].sum() + params["b"].sum(), 1000)
    np.testing.assert_allclose(params["a"], GOAL["a"] - 1e-3, atol=1e-3)


@pytest.mark.parametrize("budget", [1, 2])
def test_develop_rewires_at_the_smallest_budgets(budget):
    X, true = RNG.normal(size=(100, 20)), np.zeros((20, 1))
    true[[13, 17][:budget]] = 1
    optimizer = js.optim.develop(optax.adam(0.05), budget, 1000)
    params, _, _ = train(optimizer, jnp.eye(20, 1), lambda w: jnp.mean((X @ (w - true)) ** 2), 1000)
    np.testing.assert_allclose(params, true, atol=0.02)


def test_a_small_weight_that_the_loss_is_sensitive_to_beats_a_large_one():
    X, start = RNG.normal(size=(4000, 2)) * [30, 1], jnp.array([[0.2], [1.0]])
    y = X @ start + RNG.normal(size=(4000, 1))
    optimizer = js.optim.dilute(optax.adam(1e-3), 3, 200)
    wide = jnp.tile(start, 3)
    params, _, _ = train(optimizer, wide, lambda w: jnp.mean((X @ w - y) ** 2), 200)
    assert (np.asarray(params) != 0).tolist() == [[True] * 3, [False] * 3]
