"""Random keys."""

import functools

import jax
import numpy as np
from jax import Array

from jaxsparse.core.programs import Program


@Program
def folded(key: Array, index: int) -> Array:
    """`jax.random.fold_in`, without compiling it in every process."""
    return jax.random.fold_in(key, index)


@functools.lru_cache
def key_from(seed: int) -> Array:
    """`jax.random.key(seed)`, which would be the only thing that a first small fit compiles."""
    # The cache must keep no tracer, and no array that is bound to a mesh.
    with jax.core.eval_context(), jax.set_mesh(None):
        if jax.config.jax_default_prng_impl == "threefry2x32" and 0 <= seed < 2**31:  # type: ignore[attr-defined]
            key: Array = jax.random.wrap_key_data(jax.device_put(np.array([0, seed], np.uint32)))
            return key
        return jax.random.key(seed)


def nth_key(key: Array, index: int) -> Array:
    """A key for each repeat of a job. The first repeat is the job done once."""
    return folded(key, index) if index else key
