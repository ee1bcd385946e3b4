import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads

from jaxsparse.core.scaling import Scaling
from jaxsparse.models.architecture import Architecture
from jaxsparse.models.network import Network

DEEP = Architecture(4, (7, 70, 3), 2)
X = np.random.default_rng(1).normal(size=(9, 4))


def random_network(architecture, density=0.3):
    rng = np.random.default_rng(0)
    mask = architecture.allowed & (rng.random(architecture.shape) < density)
    scaling = Scaling(rng.normal(size=architecture.inputs), rng.uniform(1, 2, architecture.inputs))
    return Network(rng.normal(size=mask.shape), rng.normal(size=mask.shape[1]), mask, scaling, architecture)


def transcription(network, x):
    """Eqs. 1 and 2 for one row, unit by unit."""
    architecture = network.architecture
    f = {"sigmoid": lambda z: 1 / (1 + np.exp(-z)), "tanh": np.tanh, "relu": lambda z: max(z, 0)}[
        architecture.activation
    ]
    o = list((x - network.scaling.mean) / network.scaling.scale)

    def drive(target, is_output):
        sources = np.flatnonzero(network.mask[:, target])
        bias = network.bias[target] if len(sources) or is_output else 0
        return sum(network.weights[i, target] * o[i] for i in sources) + bias

    for n in architecture.hidden:
        z = [drive(len(o) - architecture.inputs + r, False) for r in range(n)]
        for r in range(n):
            near = [j for j in range(n) if architecture.inhibition and 0 < abs(r - j) <= 2 * n / 3]
            o.append(f(z[r] - sum(np.exp(-((r - j) ** 2) / 2) * (f(z[j]) - f(0)) for j in near)))
    return [drive(architecture.units + k, True) for k in range(architecture.outputs)]


@pytest.mark.parametrize(
    "change",
    [
        {},
        {"span": False},
        {"inhibition": False},
        {"activation": "tanh"},
        {"activation": "relu"},
        {"hidden": ()},
    ],
)
@pytest.mark.parametrize("density", [0.05, 0.3])
def test_forward_pass_is_the_papers(change, density):
    network = random_network(dataclasses.replace(DEEP, **change), density)
    assert isinstance(network(X), np.ndarray)
    np.testing.assert_allclose(network(X), [transcription(network, x) for x in X], rtol=1e-11, atol=1e-12)


def test_jax_agrees_with_numpy_and_gradients_with_differences(x64):
    network = random_network(DEEP)

    @jax.jit
    def outputs(weights, bias):
        return dataclasses.replace(network, weights=weights, bias=bias)(jnp.asarray(X))

    np.testing.assert_allclose(outputs(network.weights, network.bias), network(X), atol=1e-12)
    check_grads(outputs, (network.weights, network.bias), order=1, modes=["rev"], eps=1e-6, rtol=1e-6)


def test_a_masked_weight_has_no_effect_and_no_gradient():
    network = random_network(Architecture(4, (5,), 1))
    other = dataclasses.replace(network, weights=np.where(network.mask, network.weights, np.nan))
    np.testing.assert_array_equal(other(X), network(X))
    slope = jax.jit(jax.grad(lambda w: dataclasses.replace(network, weights=w)(X).sum()))(network.weights)
    assert slope[network.mask].any()
    assert not slope[~network.mask].any()


@pytest.mark.parametrize(
    ("architecture", "links"),
    [
        (Architecture(3, (50,), 1), 203),
        (Architecture(1, (30,), 1), 61),
        (Architecture(2, (3, 4), 1, span=False), 22),
    ],
)
def test_possible_links(architecture, links):
    assert architecture.max_links == architecture.allowed.sum() == links
    assert random_network(architecture, 1.0).density == 1


def test_rescaled_takes_raw_data():
    network = random_network(DEEP)
    inputs, outputs = (
        Scaling(np.arange(4.0), np.full(4, 3.0)),
        Scaling(np.array([5.0, 6]), np.array([2.0, 7])),
    )
    np.testing.assert_allclose(network.rescaled(inputs, outputs)(inputs.undo(X)), outputs.undo(network(X)))


def test_shapes_of_rows():
    network = dataclasses.replace(random_network(Architecture(4, (5,), 1)), flat=True)
    assert [network(rows).shape for rows in (X, X[0], X[:0], X.reshape(3, 3, 4))] == [(9,), (), (0,), (3, 3)]
    with pytest.raises(ValueError, match="takes 4 inputs"):
        network(X[:, :3])


@pytest.mark.parametrize("hidden", [0, (3, -1), 2.5, "30", True])
def test_bad_widths_are_named(hidden):
    with pytest.raises(ValueError, match="hidden must be"):
        Architecture(2, hidden, 1)
