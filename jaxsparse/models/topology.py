"""Small-world rings, and the two numbers that describe them. A graph is a symmetric (nodes, nodes) mask.

The layered form, which networks start from, is in `lattice`.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxsparse.core.pytree import is_traced


def ring(nodes: int, degree: int) -> Array:
    """The regular ring: each node is joined to the `degree / 2` nearest on either side."""
    if degree % 2 or not 0 < degree < nodes:
        raise ValueError(f"degree must be even, positive and less than the {nodes} nodes, not {degree}")
    gap = np.abs(np.arange(nodes) - np.arange(nodes)[:, None])
    return jnp.asarray((gap > 0) & (np.minimum(gap, nodes - gap) <= degree // 2))


def watts_strogatz(key: Array, nodes: int, degree: int, rewiring: ArrayLike) -> Array:
    """The ring, with the far end of each edge moved to a random node with chance `rewiring`."""
    return _with_random_edges(key, nodes, degree, rewiring, keep=False)


def newman_watts(key: Array, nodes: int, degree: int, rewiring: ArrayLike) -> Array:
    """The ring, with a random edge added beside each of its own with chance `rewiring`."""
    return _with_random_edges(key, nodes, degree, rewiring, keep=True)


def _with_random_edges(key: Array, nodes: int, degree: int, rewiring: ArrayLike, *, keep: bool) -> Array:
    regular = ring(nodes, degree)
    if not is_traced(rewiring) and not 0 <= float(np.asarray(rewiring)) <= 1:
        raise ValueError(f"rewiring is a chance, between 0 and 1, not {rewiring}")

    def visit(graph: Array, edge: tuple[Array, Array, Array]) -> tuple[Array, None]:
        near, far, (chance, choice) = edge
        free = ~graph[near] & (jnp.arange(nodes) != near)
        moves = (chance < rewiring) & free.any()
        new = jnp.where(moves, jnp.argmax(jnp.cumsum(free) > choice * free.sum()), far)
        graph = graph if keep else graph.at[near, far].set(False).at[far, near].set(False)
        return graph.at[near, new].set(True).at[new, near].set(True), None

    # Nearest neighbours all round the ring first, then second nearest, and so on.
    lap, near = jnp.divmod(jnp.arange(nodes * degree // 2), nodes)
    return lax.scan(
        visit, regular, (near, (near + lap + 1) % nodes, jax.random.uniform(key, (len(near), 2)))
    )[0]


def clustering(graph: Array) -> Array:
    """C: the share of a node's pairs of neighbours that are joined, averaged over the nodes."""
    edges = jnp.asarray(graph, float)
    degrees = edges.sum(1)
    joined = (jnp.matmul(edges, edges, precision="highest") * edges).sum(1)
    return jnp.mean(joined / jnp.maximum(degrees * (degrees - 1), 1))


def path_length(graph: Array) -> Array:
    """L: the mean number of edges on the shortest path between two nodes; infinite if some pair has none."""
    edges, nodes = jnp.asarray(graph, float), len(graph)

    def spread(search: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        reached, front, total = search
        front = (front.astype(edges.dtype) @ edges > 0) & ~reached
        # A pair adds 1 in each round that it is still apart.
        return reached | front, front, total + jnp.sum(~reached)

    itself = jnp.eye(nodes, dtype=bool)
    start = itself, itself, jnp.zeros((), edges.dtype)
    reached, _, total = lax.while_loop(lambda search: search[1].any(), spread, start)
    return jnp.where(reached.all(), total / max(nodes * (nodes - 1), 1), jnp.inf)
