import numpy as np
import pytest

from jaxsparse.core import xla
from jaxsparse.models.architecture import Architecture
from jaxsparse.solvers.papers import contribution

# Rows: inputs a, b and units p, q, r. Columns: p, q, r and the output.
ARCHITECTURE = Architecture(2, (3,), 1)
WEIGHTS = np.array([[1, 0, 0, 2], [0, -1, 0, 0], [0, 0, 0, -4], [0, 0, 0, 1], [0, 0, 0, 0]], np.float32)
ACTIVITY = np.array([1, 1, 0.5, 0.5, 0.5], np.float32)
RATES = np.array([0.75, 0.25, 0.8, 0.2, 0], np.float32) + 1e-6
rates_of, grow, prune = (
    xla.jit(function, static_argnums=0)
    for function in (contribution.contribution_rates, contribution.link_to_grow, contribution.link_to_prune)
)


def places(mask):
    return np.argwhere(mask).tolist()


def test_rates_are_shares_of_a_layer():
    np.testing.assert_allclose(rates_of(ARCHITECTURE, WEIGHTS, ACTIVITY), RATES, rtol=1e-6)
    np.testing.assert_allclose(rates_of(ARCHITECTURE, 0 * WEIGHTS, ACTIVITY), 1e-6)


@pytest.mark.parametrize(("threshold", "link"), [(0.0, [[1, 0]]), (0.24, [[1, 0]]), (0.3, [])])
def test_growth_joins_the_strongest_units_above_the_threshold(threshold, link):
    mask = WEIGHTS != 0
    mask[1, 3] = True
    assert places(grow(ARCHITECTURE, mask, RATES, threshold)) == link


@pytest.mark.parametrize(("threshold", "link"), [(np.inf, [[1, 1]]), (0.22, [[3, 3]]), (0.1, [])])
def test_pruning_parts_the_weakest_units_below_the_threshold(threshold, link):
    assert places(prune(ARCHITECTURE, WEIGHTS != 0, RATES, threshold)) == link


def test_on_a_tie_output_links_come_first_and_go_last():
    # With one input, both links of a unit have the same score.
    single, rates = Architecture(1, (2,), 1), np.array([1, 1, 1e-6], np.float32)
    mask = np.array([[1, 0, 1], [0, 0, 1], [0, 0, 0]], bool)
    assert places(grow(single, mask, rates, 0.0)) == [[2, 2]]
    assert places(prune(single, single.allowed, rates, np.inf)) == [[0, 1]]
