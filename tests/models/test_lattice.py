import jax
import numpy as np
import pytest

from jaxsparse.models.architecture import Architecture
from jaxsparse.models.lattice import lattice_order, small_world_mask

PLANT = Architecture(3, (50,), 1)


def test_the_papers_lattice_is_span_links_and_ten_whole_units():
    expected = np.zeros(PLANT.shape, bool)
    expected[:3, :10] = expected[:13, 50] = True
    np.testing.assert_array_equal(lattice_order(PLANT) < 43, expected)


@pytest.mark.parametrize("span", [True, False])
def test_allowed_links_come_first(span):
    architecture = Architecture(5, (6, 4), 2, span=span)
    np.testing.assert_array_equal(lattice_order(architecture) < architecture.max_links, architecture.allowed)


@pytest.mark.parametrize("add", [False, True])
def test_a_tenth_of_the_links_move(add):
    keys = jax.random.split(jax.random.key(0), 200)
    masks = np.asarray(jax.jit(jax.vmap(lambda key: small_world_mask(key, PLANT, 43, add=add)))(keys))
    new = (masks & (lattice_order(PLANT) >= 43)).sum((1, 2))
    assert not (masks & ~PLANT.allowed).any()
    np.testing.assert_array_equal(masks.sum((1, 2)), 43 + add * new)
    assert new.mean() == pytest.approx(4.3, abs=0.5)
