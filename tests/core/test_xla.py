import jax.numpy as jnp
import numpy as np
import pytest

from jaxsparse.core import xla


@pytest.mark.parametrize("shape", [(), (5, 3), (131_075,), (403, 400), (3, 50_000)])
def test_every_entry_counts_once(shape):
    values = np.random.default_rng(0).integers(-3, 4, shape, np.int32)
    assert xla.sum_of(jnp.square, jnp.asarray(values)) == np.square(values).sum()
