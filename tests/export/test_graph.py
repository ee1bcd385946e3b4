import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxsparse.export.graph import graph_of
from tests import handmade


def evaluate(graph, X):
    """Eqs. 1 and 2 on the live part alone."""
    values = [(X[:, read.column] - read.mean) / read.scale for read in graph.inputs]
    values = np.reshape(values, (-1, len(X))).T
    for layer in graph.layers[:-1]:
        z = values @ layer.weights + layer.bias
        z = z - (1 / (1 + np.exp(-z)) - 0.5) @ layer.lateral
        values = np.hstack([values, 1 / (1 + np.exp(-z))])
    return values @ graph.layers[-1].weights + graph.layers[-1].bias


@given(st.lists(st.integers(1, 30), max_size=3), st.integers(0, 60), st.booleans(), st.integers(0, 1000))
def test_what_is_left_out_has_no_effect(hidden, links, inhibition, seed):
    model = handmade.network(4, tuple(hidden), 2, links, seed, inhibition=inhibition)
    X = handmade.rows(model, 10)
    np.testing.assert_allclose(evaluate(graph_of(model), X), model(X), atol=1e-12)


def wired(links, **options):
    model = handmade.network(3, (30,), 1, 0, **options)
    mask = model.mask.copy()
    mask[tuple(np.transpose(links))] = True
    return graph_of(dataclasses.replace(model, mask=mask, weights=1.0 * mask))


def test_a_unit_with_no_link_out_lives_only_by_inhibiting():
    # x0 feeds h0, which feeds the output. x1 feeds its neighbour h1, and x2 the far h20.
    links = [(0, 0), (3, 30), (1, 1), (2, 20)]
    assert wired(links).sources == ["x0", "x1", "h0", "h1"]
    assert wired(links, inhibition=False).sources == ["x0", "h0"]
    assert (wired(links).links, wired(links).connections) == (3, 4)


def test_inputs_are_named_by_text_and_by_lag():
    frame, coding = handmade.table()
    assert graph_of(handmade.on_table(handmade.linear(7, 7), frame, coding)).sources == list(coding.names)
    graph = graph_of(handmade.narx(1, (0, 2), hidden=(), links=3), ["level", "pump"])
    assert (graph.sources, graph.outputs) == (["level[t-1]", "pump[t]", "pump[t-2]"], ["level"])


def test_the_count_of_names_is_checked():
    with pytest.raises(ValueError, match="6 names are needed, but 1"):
        graph_of(handmade.linear(), ["a"])
