import jax
import jax.numpy as jnp
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from jaxsparse.core.selection import top_masks

top = jax.jit(lambda a, b, room: top_masks([a, b], jnp.full(2, room), [1, 1], lambda n: jnp.full(2, n.sum())))


@given(
    arrays(np.float32, 12, elements=st.sampled_from([0, 2.0**-100, 1, 1 + 2.0**-23, 7, np.inf])),
    st.integers(0, 12),
)
def test_top_masks_match_a_stable_sort(scores, room):
    ranked = np.minimum(scores, 1e38)
    if room >= 2:
        ranked[[scores[:8].argmax(), 8 + scores[8:].argmax()]] = np.inf
    found = np.concatenate(top(scores[:8].reshape(2, 4), scores[8:], room), None)
    assert set(np.flatnonzero(found)) == set(np.argsort(-ranked, kind="stable")[:room])
