"""The problems of both papers, as pure functions of a key.

Each gives `(X, y)`, so it can be the data of `js.sweep`, which then makes new rows for each seed. The same
key with `test=True` gives that seed's test rows.

>>> X, y = sinc(jax.random.key(0))
>>> X.shape, y.shape
((2000, 1), (2000,))
"""

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

# A sweep hands one key to the data and to the solver, which folds small numbers into it.
_TRAINING, _TEST, _PLANE = (2**32 - n for n in (1, 2, 3))


def _stream(key: Array | None, purpose: int) -> Array:
    return jax.random.fold_in(jax.random.key(0) if key is None else key, jnp.uint32(purpose))


def plant_response(u: ArrayLike) -> Array:
    """The output of the plant y(t+1) = y(t)·y(t−1)·(y(t) + 2.5) / (1 + y(t)² + y(t−1)²) + u(t), from rest.

    It is aligned with `u`, as a recording is: the first output is 0, and the last input has no effect yet.

    >>> plant_response(jnp.array([1.0, 0.0, 0.0])).tolist()
    [0.0, 1.0, 0.0]
    """

    def advance(past: tuple[Array, Array], drive: Array) -> tuple[tuple[Array, Array], Array]:
        now, before = past
        return (now * before * (now + 2.5) / (1 + now**2 + before**2) + drive, now), now

    inputs = jnp.asarray(u) * 1.0
    rest = jnp.zeros(inputs.shape[1:], inputs.dtype)
    return lax.scan(advance, (rest, rest), inputs)[1]


def plant_recording(
    key: Array | None = None, *, steps: int = 1000, random_input: bool = False
) -> tuple[Array, Array]:
    """`(u, y)` of the plant at t = 1…steps, as `SparseNARX.fit` takes them.

    Args:
        random_input: draw u(t) uniformly from [−2, 2]. The paper has sin(2πt/25), which needs no key.
    """
    if random_input:
        u = jax.random.uniform(_stream(key, _TRAINING), (steps,), minval=-2, maxval=2)
    else:
        u = jnp.sin(2 * jnp.pi * (jnp.arange(1, steps + 1) % 25) / 25)
    return u, plant_response(u)


def plant(key: Array | None = None, *, test: bool = False, random_input: bool = False) -> tuple[Array, Array]:
    """Rows (y(t), y(t−1), u(t)) and targets y(t+1): t = 1…800 to train, and t = 801…1000 to test.

    Under the paper's periodic input the test rows repeat the training orbit, so they say little about the
    rest of the plant's range; those of `random_input=True` do.
    """
    u, y = plant_recording(key, steps=1001, random_input=random_input)
    X = jnp.stack([y[:-1], jnp.pad(y[:-2], (1, 0)), u[:-1]], axis=1)
    rows = slice(800, None) if test else slice(800)
    return X[rows], y[1:][rows]


def sinc(
    key: Array | None = None, *, test: bool = False, rows: int = 2000, noise: ArrayLike = 0.04
) -> tuple[Array, Array]:
    """sin(x)/x for x uniform in [−10, 10]. Training targets carry uniform noise within ±`noise`."""
    place, disturb = jax.random.split(_stream(key, _TEST if test else _TRAINING))
    X = jax.random.uniform(place, (rows, 1), minval=-10, maxval=10)
    y = jnp.sinc(X[:, 0] / jnp.pi)
    return X, y if test else y + noise * jax.random.uniform(disturb, (rows,), minval=-1, maxval=1)


def plane(
    key: Array | None = None,
    *,
    test: bool = False,
    rows: int = 50,
    coefficients: ArrayLike | tuple[float, ...] = (0.25, 1.0, 0.0, 1.0),
) -> tuple[Array, Array]:
    """Points uniform in [−1, 1], labelled ±1 by the sign of a₀ + a₁x₁ + … + a_N·x_N.

    The defaults are the perceptron paper's first experiment. Its second has `rows=100` and
    `coefficients=(0, 1, 0, 0)`.
    """
    a = jnp.asarray(coefficients)
    X = jax.random.uniform(
        _stream(key, _TEST if test else _TRAINING), (rows, len(a) - 1), minval=-1, maxval=1
    )
    return X, jnp.where(a[0] + jnp.sum(X * a[1:], axis=1) > 0, 1, -1).astype(X.dtype)


def random_coefficients(key: Array | None = None, *, inputs: int = 3) -> Array:
    """(inputs + 1,): those of `random_plane`. They are uniform in [−5, 5], and one, maybe a₀, is 0."""
    draw, choose = jax.random.split(_stream(key, _PLANE))
    a = jax.random.uniform(draw, (inputs + 1,), minval=-5, maxval=5)
    return a.at[jax.random.randint(choose, (), 0, inputs + 1)].set(0)


def random_plane(
    key: Array | None = None, *, test: bool = False, rows: int = 100, inputs: int = 3
) -> tuple[Array, Array]:
    """The perceptron paper's third experiment. A plane may miss the cube, leaving one class only."""
    return plane(key, test=test, rows=rows, coefficients=random_coefficients(key, inputs=inputs))
