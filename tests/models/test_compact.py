import dataclasses

import numpy as np
import pytest

from jaxsparse.models.architecture import Architecture
from jaxsparse.models.compact import predict
from tests.models.test_network import DEEP, X, random_network


@pytest.mark.parametrize("density", [0, 0.01, 0.05, 0.5])
@pytest.mark.parametrize("change", [{}, {"inhibition": False}, {"span": False}, {"hidden": ()}])
def test_agrees_with_the_whole_network(change, density):
    network = random_network(dataclasses.replace(DEEP, **change), density)
    np.testing.assert_allclose(predict(network, X), network(X), atol=1e-12)


def test_many_rows_keep_float64():
    network = random_network(Architecture(4, (20,), 2), 0.1)
    rows = np.random.default_rng(0).normal(size=(70_001, 4))
    np.testing.assert_allclose(predict(network, rows), network(rows), atol=1e-12)
