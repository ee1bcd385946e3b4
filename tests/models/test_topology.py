import functools

import jax
import networkx as nx
import numpy as np
import pytest

from jaxsparse.core import xla
from jaxsparse.models.topology import clustering, newman_watts, path_length, ring, watts_strogatz

NODES, DEGREE, DRAWS = 20, 4, 200
PEERS = {watts_strogatz: nx.watts_strogatz_graph, newman_watts: nx.newman_watts_strogatz_graph}
measures = xla.jit(jax.vmap(lambda graph: (clustering(graph), path_length(graph))))


@functools.cache
def sampler(make):
    keys = jax.random.split(jax.random.key(0), DRAWS)
    return xla.jit(lambda p: jax.vmap(lambda key: make(key, NODES, DEGREE, p))(keys))


def as_masks(graphs):
    return np.array([nx.to_numpy_array(graph, range(NODES)) > 0 for graph in graphs])


def test_measures_agree_with_networkx():
    graphs = [nx.gnp_random_graph(NODES, 0.1 + seed / 400, seed=seed) for seed in range(DRAWS)]
    lengths = [nx.average_shortest_path_length(g) if nx.is_connected(g) else np.inf for g in graphs]
    assert 0 < np.isinf(lengths).sum() < DRAWS
    expected = [nx.average_clustering(graph) for graph in graphs], lengths
    np.testing.assert_allclose(measures(as_masks(graphs)), expected, rtol=1e-5)


@pytest.mark.parametrize("make", PEERS)
def test_without_rewiring_it_is_the_ring(make):
    assert (np.asarray(sampler(make)(0.0)) == as_masks([PEERS[make](NODES, DEGREE, 0)])).all()


@pytest.mark.parametrize("p", [0.1, 1.0])
@pytest.mark.parametrize("make", PEERS)
def test_graphs_are_simple_and_distributed_as_those_of_networkx(make, p):
    ours = np.asarray(sampler(make)(p))
    theirs = as_masks(PEERS[make](NODES, DEGREE, p, seed=seed) for seed in range(DRAWS))
    assert (ours == ours.transpose(0, 2, 1)).all()
    assert not ours.diagonal(axis1=1, axis2=2).any()
    for a, b in zip(
        (*measures(ours), ours.sum((1, 2))), (*measures(theirs), theirs.sum((1, 2))), strict=True
    ):
        assert abs(np.mean(a) - np.mean(b)) <= 4 * np.sqrt((np.var(a) + np.var(b)) / DRAWS)


def test_newman_watts_keeps_the_ring():
    assert (np.asarray(sampler(newman_watts)(1.0)) >= np.asarray(ring(NODES, DEGREE))).all()


@pytest.mark.parametrize(("degree", "p", "cause"), [(3, 0.1, "even"), (20, 0.1, "less"), (4, 1.5, "chance")])
def test_bad_arguments_are_named(degree, p, cause):
    with pytest.raises(ValueError, match=cause):
        watts_strogatz(jax.random.key(0), NODES, degree, p)
