"""Random keys."""

import functools

import jax
from jax import Array


@functools.lru_cache
def key_from(seed: int) -> Array:
    """`jax.random.key(seed)`, which takes a tenth of a small fit to make."""
    # Under a transformation the cache would otherwise keep a tracer.
    with jax.core.eval_context():
        return jax.random.key(seed)


def nth_key(key: Array, index: int) -> Array:
    """A key for each repeat of a job. The first repeat is the job done once."""
    return jax.random.fold_in(key, index) if index else key
