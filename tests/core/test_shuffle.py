import jax
import numpy as np
import pytest
from scipy import stats

from jaxsparse.core import xla
from jaxsparse.core.shuffle import shuffled

KEYS = jax.random.split(jax.random.key(0), 4000)
orders = xla.jit(jax.vmap(shuffled, (0, None, None)), static_argnums=2)


@pytest.mark.parametrize("count", [0, 1, 2, 7, 50])
def test_it_permutes_the_first_rows_and_leaves_the_rest(count):
    drawn = np.asarray(orders(KEYS, count, 50))
    assert (np.sort(drawn[:, :count]) == np.arange(count)).all()
    assert (drawn[:, count:] == np.arange(count, 50)).all()


def test_padding_does_not_change_the_order():
    np.testing.assert_array_equal(orders(KEYS, 7, 50)[:, :7], orders(KEYS, 7, 7))


def test_every_order_of_four_is_as_likely():
    _, counts = np.unique(np.asarray(orders(KEYS, 4, 50)), axis=0, return_counts=True)
    assert len(counts) == 24
    assert stats.chisquare(counts).pvalue > 0.001


def test_places_and_neighbours_are_uniform():
    drawn = np.asarray(orders(KEYS, 50, 50))
    assert stats.chisquare(np.bincount(drawn[:, 0])).pvalue > 0.001
    assert stats.chisquare(np.bincount((np.diff(drawn) % 50).ravel())[1:]).pvalue > 0.001
