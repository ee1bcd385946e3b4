"""What optax holds its own optimisers to, and what users of other pruning libraries have reported."""

import os
import subprocess
import sys
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import orbax.checkpoint as ocp
import pytest

import jaxsparse as js

both = pytest.mark.parametrize("prune", [js.optim.dilute, js.optim.develop], ids=["dilute", "develop"])
RNG = np.random.default_rng(0)
START, GOAL = RNG.normal(size=(2, 2, 5)).astype(np.float32)
ADAMW = optax.adamw(0.05, weight_decay=0.1)


def train(optimizer, params, steps, gradient=lambda params: params - GOAL, state=None):
    """The last state, and the parameters after each update. `scan` insists on stable shapes and types."""

    def step(carry, _):
        updates, state = optimizer.update(gradient(carry[0]), carry[1], carry[0])
        params = optax.apply_updates(carry[0], updates)
        return (params, state), params

    (_, state), path = jax.lax.scan(
        step, (params, optimizer.init(params) if state is None else state), length=steps
    )
    return state, path


@both
@pytest.mark.parametrize("every", [1, 3])
def test_pruned_weights_stay_zero_under_momentum_decay_and_clipping(prune, every):
    optimizer = optax.chain(optax.clip_by_global_norm(1.0), prune(ADAMW, budget=4, steps=20))
    if every > 1:
        optimizer = optax.MultiSteps(optimizer, every)
    state, path = train(optimizer, START, 70 * every)
    mask = np.asarray(js.optim.masks(state))
    assert mask.sum() == 4
    assert ((np.asarray(path)[20 * every - 1 :] != 0) == mask).all()


@both
def test_vmap_over_seeds_and_budgets_under_inject_hyperparams(prune):
    def run(params, budget):
        state, path = train(optax.inject_hyperparams(prune)(ADAMW, budget=budget, steps=20), params, 20)
        return path[-1], js.optim.masks(state), state.inner_state.status

    starts, budgets = RNG.normal(size=(5, 2, 5)).astype(np.float32), np.array([4, 0, 1, 10, 11])
    params, masks, status = jax.jit(jax.vmap(run))(starts, budgets)
    assert (
        np.sum(masks, (1, 2)).tolist()
        == np.count_nonzero(np.asarray(params), (1, 2)).tolist()
        == [4, 0, 1, 10, 10]
    )
    assert status.tolist() == [js.Status.CONVERGED] * 4 + [js.Status.BAD_BUDGET]
    np.testing.assert_allclose(params[0], train(prune(ADAMW, 4, 20), starts[0], 20)[1][-1], atol=1e-4)


@both
def test_a_checkpoint_resumes_the_same_run(prune, tmp_path):
    optimizer, params = prune(ADAMW, budget=4, steps=20), {"w": jnp.asarray(START), "b": jnp.ones(2)}
    go_on = jax.jit(lambda params, state: train(optimizer, params, 10, lambda p: p, state))
    state, path = go_on(params, optimizer.init(params))
    params = jax.tree.map(lambda leaf: leaf[-1], path)
    with ocp.StandardCheckpointer() as checkpointer:
        checkpointer.save(tmp_path / "state", state)
        checkpointer.wait_until_finished()
        restored = checkpointer.restore(tmp_path / "state", optimizer.init(params))
    chex.assert_trees_all_equal(go_on(params, jax.device_get(restored)), go_on(params, state))


class Layer(NamedTuple):
    weights: jax.Array
    bias: jax.Array


@both
def test_a_mixed_tree_in_bfloat16_with_no_gradient_on_the_weights(prune):
    layer = Layer(jnp.ones((2, 5), jnp.bfloat16), jnp.zeros(3))
    params = {"net": {"layer": layer, "none": None}, "count": jnp.arange(4).reshape(2, 2)}
    grads = {
        "net": {"layer": Layer(jnp.zeros((2, 5)), jnp.ones(3)), "none": None},
        "count": np.zeros((2, 2), int),
    }
    optimizer = prune(optax.sgd(0.1, momentum=0.0), budget=3, steps=10)
    state, path = train(optimizer, params, 10, lambda _: grads)
    updates, _ = jax.eval_shape(optimizer.update, grads, state, params)
    chex.assert_trees_all_equal_shapes_and_dtypes(updates, params)
    chex.assert_trees_all_equal_shapes(js.optim.masks(state), params)
    assert np.count_nonzero(path["net"]["layer"].weights[-1]) == 3
    np.testing.assert_allclose(path["net"]["layer"].bias[0], -0.1)
    assert (path["count"] == params["count"]).all()
    assert js.optim.summary(state).leaves == {"net/layer/weights": (3, 10)}


@both
def test_a_loop_without_jit_forwards_extra_arguments_and_compiles_once(prune, compilations):
    inner = optax.GradientTransformationExtraArgs(
        lambda _: (),
        lambda grads, state, params, *, rate: (jax.tree.map(lambda g: -rate() * g, grads), state),
    )
    optimizer, params = prune(inner, budget=4, steps=10), jnp.asarray(START)
    state, counts = optimizer.init(params), []
    for _ in range(12):
        before = params
        updates, state = optimizer.update(params - GOAL, state, params, rate=lambda: 0.25)
        params = optax.apply_updates(params, updates)
        counts.append(len(compilations))
    assert counts[-1] == counts[1]
    np.testing.assert_allclose(params, js.optim.masks(state) * (0.75 * before + 0.25 * GOAL), atol=1e-6)


@both
def test_the_state_is_small_and_tree_map_params_finds_it(prune):
    optimizer = prune(optax.adam(0.1), budget=4, steps=10)
    state = optimizer.init(START)
    found = []
    optax.tree_map_params(optimizer, found.append, state)
    assert len(found) == sum(leaf.shape == START.shape for leaf in jax.tree.leaves(state)) == 2 + 2


@both
@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"budget": 11}, "maximum is 10"),
        ({"budget": -1}, "negative"),
        ({"budget": 0.5}, "whole number"),
        ({}, "either `budget`"),
        ({"budget": 1, "sparsity": 0.5}, "either `budget`"),
        ({"sparsity": 90}, "below 1"),
        ({"budget": 1, "steps": None}, "steps must be"),
        ({"budget": 1, "where": lambda path, leaf: False}, "no parameters are selected"),
        ({"budget": 1, "where": {"w": True}}, "structure"),
        ({"budget": [1, 1]}, "2 counts, but 1 leaves"),
        ({"budget": 3, "pattern": js.optim.Units()}, "multiple of 2"),
        ({"budget": 4, "pattern": js.optim.Blocks((2, 2))}, "do not tile"),
        ({"pattern": js.optim.NOfM(2, 4)}, "not a multiple of 4"),
        ({"budget": 4, "pattern": js.optim.NOfM(1, 2)}, "needs the budget 5"),
        ({"budget": 4, "pattern": "2:4"}, "pattern must be"),
    ],
)
def test_bad_settings_name_the_cause(prune, settings, cause):
    with pytest.raises(ValueError, match=cause):
        prune(ADAMW, **{"steps": 10, **settings}).init(START)


@both
def test_misuse_names_the_cause(prune):
    optimizer = prune(ADAMW, budget=4, steps=10)
    with pytest.raises(ValueError, match="needs the parameters"):
        optimizer.update(START, optimizer.init(START))
    for nothing in ({"bias": np.ones(5)}, {}):
        with pytest.raises(ValueError, match="no parameters are selected"):
            optimizer.init(nothing)
    with pytest.raises(ValueError, match="line search"):
        prune(optax.lbfgs(), budget=4, steps=10).init(START)
    with pytest.raises(ValueError, match="schedule_free"):
        prune(optax.contrib.schedule_free_adamw(0.1), budget=4, steps=10).init(START)
    with pytest.raises(ValueError, match="lookahead"):
        prune(optax.lookahead(ADAMW, 2, 0.5), 4, 10).init(optax.LookaheadParams.init_synced(START))
    with pytest.raises(ValueError, match="holds 0"):
        js.optim.masks(ADAMW.init(START))


@both
@pytest.mark.parametrize("pattern", [None, js.optim.NOfM(1, 2), js.optim.Units()], ids=str)
def test_the_state_keeps_its_types_with_float64_on(prune, pattern, x64):
    optimizer = prune(ADAMW, sparsity=0.5, steps=10, pattern=pattern)
    params = {"wide": START.astype(np.float64), "narrow": START}
    first = jax.eval_shape(optimizer.init, params)
    chex.assert_trees_all_equal_shapes_and_dtypes(
        jax.eval_shape(optimizer.update, params, first, params), (params, first)
    )


@both
def test_a_sparsity_that_16_bits_have_rounded_is_refused(prune):
    params, settings = jnp.ones((100, 100), jnp.bfloat16), {"sparsity": 0.99, "steps": 2}
    with pytest.raises(ValueError, match="hyperparam_dtype"):
        optax.inject_hyperparams(prune)(ADAMW, **settings).init(params)
    optimizer = optax.inject_hyperparams(prune, hyperparam_dtype=jnp.float32)(ADAMW, **settings)
    assert js.optim.summary(train(optimizer, params, 2, lambda params: params)[0]).kept == 100


def test_two_pruners_under_partition_are_summed_up_together():
    parts = {"a": js.optim.dilute(ADAMW, 3, 10), "b": js.optim.develop(ADAMW, 5, 20), "c": ADAMW}
    optimizer, params = optax.partition(parts, {name: name for name in parts}), dict.fromkeys(parts, START)
    for steps, status in ((10, js.Status.RUNNING), (20, js.Status.CONVERGED)):
        state, path = train(optimizer, params, steps, lambda params: params)
        assert js.optim.summary(state).status == status
    assert js.optim.summary(state).leaves == {"a": (3, 10), "b": (5, 10)}
    assert all((mask == (path[name][-1] != 0)).all() for name, mask in js.optim.masks(state).items())


@pytest.mark.parametrize("gate_rate", [None, 0.05])
def test_a_kept_weight_that_the_optimiser_never_moves_keeps_its_value(gate_rate):
    frozen = optax.partition({"a": optax.set_to_zero(), "b": ADAMW}, {"a": "a", "b": "b"})
    optimizer = js.optim.dilute(frozen, 8, 50, per_leaf=True, gate_rate=gate_rate)
    state, path = train(optimizer, {"a": START, "b": START}, 50, lambda params: params)
    np.testing.assert_allclose(path["a"][-1], js.optim.masks(state)["a"] * START, rtol=1e-6)
    fractions = path["a"] / START
    assert ((fractions > 0.01) & (fractions < 0.99)).any() == (gate_rate is not None)


@both
@pytest.mark.parametrize(
    ("guard", "bad"),
    [
        (lambda inner: optax.apply_if_finite(inner, 100), np.nan),
        (lambda inner: optax.apply_if_finite(inner, 100), np.inf),
        (lambda inner: optax.chain(optax.zero_nans(), inner), np.nan),
        (lambda inner: optax.chain(optax.clip(1.0), inner), 1e15),
    ],
    ids=["skipped NaN", "skipped infinity", "zeroed", "clipped"],
)
def test_a_bad_gradient_that_the_optimiser_handles_does_no_harm(prune, guard, bad):
    goal = np.array([[3, 0.1, -2, 0.1, 0], [0.1, 0, 0.2, 4, -0.1]], np.float32)
    optimizer = prune(guard(optax.adam(0.05)), budget=3, steps=300)

    def step(carry, is_bad):
        grads = carry[0] - goal + jnp.where(is_bad & (np.abs(goal) < 3), bad, 0)
        updates, state = optimizer.update(grads, carry[1], carry[0])
        return (optax.apply_updates(carry[0], updates), state), None

    start = goal + START / 3
    (params, state), _ = jax.lax.scan(step, (start, optimizer.init(start)), np.arange(300) % 59 == 0)
    np.testing.assert_allclose(params, goal * (np.abs(goal) > 1), atol=0.2)
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(state))


SHARDED = """
import jax, numpy as np, optax, jaxsparse as js
from jax.sharding import AxisType, NamedSharding, PartitionSpec

start = np.random.default_rng(0).normal(size=(8, 6)).astype("float32")
dilute, develop = js.optim.dilute, js.optim.develop
plain, runs = {"budget": 24}, {"pattern": js.optim.NOfM(2, 4)}
for prune, kind, options in (
    (dilute, AxisType.Auto, plain),
    *((prune, AxisType.Explicit, options) for prune in (dilute, develop) for options in (plain, runs)),
    (dilute, AxisType.Explicit, {"budget": 24, "pattern": js.optim.Blocks((2, 2))}),
    (dilute, AxisType.Explicit, {"budget": 24, "pattern": js.optim.Units()}),
    (develop, AxisType.Explicit, {"budget": 24, "pattern": js.optim.Units(0)}),
):
    mesh = jax.make_mesh((2,), ("rows",), (kind,))
    rows = NamedSharding(mesh, PartitionSpec("rows"))
    optimizer = prune(optax.adam(0.01), steps=20, **options)

    def step(_, carry):
        updates, state = optimizer.update(carry[0] - start, carry[1], carry[0])
        return optax.apply_updates(carry[0], updates), state

    with jax.set_mesh(mesh):
        params = jax.device_put(start, rows)
        params, state = jax.lax.fori_loop(0, 20, step, (params, optimizer.init(params)))
    assert np.count_nonzero(np.asarray(params)) == js.optim.to_bcoo(params, state).nse == 24
    whole = [x for x in jax.tree.leaves((params, state)) if x.shape == start.shape]
    assert all(x.sharding.is_equivalent_to(rows, 2) for x in whole)

# With no mesh set, and with runs that cross the shards.
params = jax.device_put(start[:4], rows)
optimizer = dilute(optax.adam(0.01), steps=1, **runs)
updates, state = jax.jit(optimizer.update)(params, optimizer.init(params), params)
assert (np.count_nonzero(js.optim.to_bcoo(params + updates, state).todense(), axis=0) == 2).all()
"""


def test_sharded_parameters_meet_the_budget_and_stay_sharded():
    env = os.environ | {"JAX_NUM_CPU_DEVICES": "2", "JAX_PLATFORMS": "cpu"}
    done = subprocess.run(
        [sys.executable, "-c", SHARDED], env=env, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
