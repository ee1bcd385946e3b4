import jax
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from jaxsparse.core.gates import find_shift, mass

shift_for = jax.jit(
    lambda v, target, start: find_shift(lambda t: mass(v - t), target, start, tolerance=1e-4)[0]
)


@given(arrays(np.float32, 30, elements=st.floats(-5, 5, width=32)), st.floats(0, 30), st.floats(-20, 20))
def test_the_shift_gives_the_sum_from_any_start(values, target, start):
    shift = float(shift_for(values, np.float32(target), np.float32(start)))
    assert abs(np.clip(values - shift, 0, 1).sum() - target) < 0.01
