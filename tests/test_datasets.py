import jax
import numpy as np
import pytest

from jaxsparse import datasets

KEY = jax.random.key(3)


def test_plant_follows_equation_5(x64):
    y = [0.0, 0.0]
    u = np.sin(2 * np.pi * np.arange(1001) / 25)
    for t in range(1, 1001):
        y.append(y[t] * y[t - 1] * (y[t] + 2.5) / (1 + y[t] ** 2 + y[t - 1] ** 2) + u[t])
    rows = np.array([(y[t], y[t - 1], u[t], y[t + 1]) for t in range(1, 1001)])
    np.testing.assert_allclose(np.column_stack(datasets.plant()), rows[:800], atol=1e-9)
    np.testing.assert_allclose(np.column_stack(datasets.plant(test=True)), rows[800:], atol=1e-9)
    np.testing.assert_allclose(datasets.plant_recording(), (u[1:], y[1:-1]), atol=1e-9)


def test_random_input_fills_its_range_and_drives_the_same_plant():
    X, y = map(np.asarray, datasets.plant(KEY, random_input=True))
    now, before, u = X.T
    assert -2 <= u.min() < -1.9
    assert 1.9 < u.max() <= 2
    np.testing.assert_allclose(y, now * before * (now + 2.5) / (1 + now**2 + before**2) + u, atol=1e-5)


def test_sinc_is_noisy_in_training_only():
    X, y = map(np.asarray, datasets.sinc(KEY))
    X_test, y_test = map(np.asarray, datasets.sinc(KEY, test=True))
    noise = y - np.sinc(X[:, 0] / np.pi)
    assert 0.039 < np.abs(noise).max() < 0.0401
    np.testing.assert_allclose(y_test, np.sinc(X_test[:, 0] / np.pi), atol=1e-6)
    assert abs(np.corrcoef(X[:, 0], X_test[:, 0])[0, 1]) < 0.1


@pytest.mark.parametrize("test", [False, True])
def test_planes_label_by_their_coefficients(test):
    X, y = map(np.asarray, datasets.plane(KEY, test=test))
    np.testing.assert_array_equal(y, np.sign(X[:, 0] + X[:, 2] + 0.25))
    X, y = map(np.asarray, datasets.random_plane(KEY, test=test))
    a = np.asarray(datasets.random_coefficients(KEY))
    np.testing.assert_array_equal(y, np.sign(a[0] + X @ a[1:]))


def test_any_one_coefficient_is_zero():
    zero = jax.jit(jax.vmap(datasets.random_coefficients))(jax.random.split(KEY, 100)) == 0
    assert (zero.sum(1) == 1).all()
    assert zero.any(0).all()
