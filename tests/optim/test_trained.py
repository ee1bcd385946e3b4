"""Pruning a trained network, and what can be done with the result."""

import subprocess

import chex
import jax
import jax.numpy as jnp
import numpy as np
import onnxruntime
import optax
import pytest

import jaxsparse as js
from experiments.benchmarks.optim_trained import ADAM, HIDDEN, Digits, cut_by_magnitude, mlp, with_batch_norm

KEY = jax.random.key(1)


@pytest.fixture(scope="module")
def digits():
    return Digits(mlp, (64, 32, 32, 10), validation=True, seeds=1)


def first(digits):
    return jax.tree.map(lambda leaf: leaf[0], digits.networks)


def error(digits, optimizer, steps):
    params, _ = digits.train(optimizer, first(digits), steps, KEY)
    return (digits.forward(params, digits.X).argmax(1) != digits.y).mean()


@pytest.mark.parametrize("sparsity", [0.5, None])
def test_short_runs_are_as_good_as_a_cut_by_magnitude(digits, sparsity):
    def excess(steps):
        pattern = None if sparsity else js.optim.NOfM(2, 4)
        ours = js.optim.dilute(ADAM, steps=steps, sparsity=sparsity, pattern=pattern)
        return error(digits, ours, steps) - error(digits, cut_by_magnitude(first(digits), sparsity), steps)

    assert (jax.lax.map(excess, jnp.array([1, 10, 50])) < 0.01).all()


def test_units_emptied_before_a_batch_norm_do_not_take_the_budget():
    digits = Digits(with_batch_norm, (64, 32, 10), validation=True, seeds=1)
    assert error(digits, js.optim.dilute(optax.sgd(0.02, 0.9), sparsity=0.93, steps=600), 600) < 0.07
    units = {"pattern": js.optim.Units(), "where": {name: name == "w0" for name in digits.networks}}
    for prune in (js.optim.dilute, js.optim.develop):
        assert error(digits, prune(optax.adam(0.01), 6 * 64, 600, **units), 600) < 0.04


@pytest.mark.parametrize("prune", [js.optim.dilute, js.optim.develop])
@pytest.mark.parametrize("kinds", [3, 75])
def test_one_of_each_pair_of_twin_units_stays(prune, kinds):
    # By size alone both twins of the largest kinds would stay.
    units = np.repeat(np.eye(kinds, dtype="f4") * np.linspace(1, 3, kinds, dtype="f4"), 2, axis=1)
    optimizer = prune(optax.sgd(0.0), sparsity=0.5, steps=1, pattern=js.optim.Units())
    updates, _ = jax.jit(optimizer.update)(0 * units, optimizer.init(units), units)
    assert np.count_nonzero(np.any(units + updates, axis=1)) >= kinds - (kinds > 64)


@pytest.mark.parametrize(("options", "total"), [({"budget": 21}, 21), ({"budget": [9, 5]}, 14)])
def test_tied_units_shrink_to_the_same_outputs(digits, options, total):
    optimizer = js.optim.dilute(ADAM, steps=50, pattern=HIDDEN, **options)
    with pytest.raises(ValueError, match="not fixed yet"):
        js.optim.shrink(first(digits), optimizer.init(first(digits)), HIDDEN)
    params, state = digits.train(optimizer, first(digits), 50, KEY)
    small, (one, two) = js.optim.shrink(params, state, HIDDEN), js.optim.kept_units(state, HIDDEN)
    assert [small[name].shape for name in ("b0", "w1", "w2")] == [
        (len(one),),
        (len(one), len(two)),
        (len(two), 10),
    ]
    assert len(one) + len(two) == total
    assert np.flatnonzero(params["b1"]).tolist() == two.tolist()
    np.testing.assert_allclose(mlp(small, digits.X), mlp(params, digits.X), atol=1e-5)


@pytest.mark.parametrize(
    ("layers", "options", "cause"),
    [
        ([{"w0": 1, "bias": 0}], {}, r"names \['bias'\]"),
        ([{"w0": 0, "b0": 0}], {}, "differ in length"),
        ([{"b0": 1}], {}, "no axis 1"),
        ([{"w0": 1}, {"w0": -1}], {}, "tied in two layers"),
        ([{"w0": 1}], {"budget": 33}, "32, the number of selected units"),
        ([{"w0": 1}], {"where": True}, "leave `where` out"),
        ([["w0"]], {}, "a dict for each layer"),
    ],
)
def test_bad_ties_name_the_cause(digits, layers, options, cause):
    with pytest.raises(ValueError, match=cause):
        js.optim.dilute(ADAM, steps=9, pattern=js.optim.TiedUnits(*layers), **{"budget": 1} | options).init(
            first(digits)
        )


def test_a_pruned_perceptron_is_saved_and_exported(digits, tmp_path):
    params, _ = digits.train(js.optim.dilute(ADAM, 300, 50), first(digits), 50, KEY)
    # A unit with no input is still a constant for those after it.
    unit = np.abs(params["w1"]).sum(1).argmax()
    params |= {"w0": params["w0"].at[:, unit].set(0), "b0": params["b0"].at[unit].set(0.7)}
    rows = np.asarray(digits.X[:20])
    expected = mlp(params, rows)
    network = js.Network.from_layers([(params[f"w{i}"], params[f"b{i}"]) for i in range(3)])
    js.save(network, tmp_path / "net.safetensors")
    chex.assert_trees_all_equal(js.load(tmp_path / "net.safetensors"), network)
    np.testing.assert_allclose(network(rows), expected, atol=1e-5)
    assert network.connections < 300

    js.export_onnx(network, tmp_path / "net.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "net.onnx")
    np.testing.assert_allclose(
        session.run(None, {session.get_inputs()[0].name: rows})[0], expected, atol=1e-4
    )
    js.export_c(network, tmp_path / "net.h", name="net")
    (tmp_path / "main.c").write_text(
        '#include <stdio.h>\n#include "net.h"\nint main(void) { float x[64], y[10];\n'
        "while (fread(x, 4, 64, stdin)) { net_predict(x, y); fwrite(y, 4, 10, stdout); } }"
    )
    subprocess.run(["cc", "main.c", "-lm"], cwd=tmp_path, check=True)
    printed = subprocess.run(tmp_path / "a.out", input=rows.tobytes(), capture_output=True, check=True).stdout
    np.testing.assert_allclose(np.frombuffer(printed, "f4").reshape(20, 10), expected, atol=1e-4)


@pytest.mark.parametrize("activation", ["sigmoid", "tanh"])
def test_from_layers_has_the_plain_activations(activation):
    (W, V), rows = np.random.default_rng(0).normal(size=(2, 3, 3)), np.eye(3)
    W[:, 0] = 0
    found = js.Network.from_layers([(W, V[0]), (V, None)], activation)(rows)
    np.testing.assert_allclose(found, getattr(jax.nn, activation)(W + V[0]) @ V, atol=1e-6)
    with pytest.raises(ValueError, match=r"layer 1 .* transpose"):
        js.Network.from_layers([(W, None), (V[:2], None)])
