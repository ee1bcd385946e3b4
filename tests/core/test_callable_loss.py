"""A plain function as a loss, beside scikit-learn's fits of the same objectives."""

import jax.numpy as jnp
import numpy as np
import optax
import pytest
from sklearn import linear_model

import jaxsparse as js

pytestmark = pytest.mark.usefixtures("x64")
RNG = np.random.default_rng(0)
X, KEPT = RNG.normal(size=(400, 30)), [2, 11, 17]
SIGNAL = X[:, KEPT] @ [1, -0.7, 0.5]
NOISY = SIGNAL + 0.5 * RNG.standard_t(2, 400)


def pinball(scores, y):
    return jnp.maximum(0.8 * (y - scores), 0.2 * (scores - y))


def poisson(scores, y):
    return jnp.exp(scores) - y * scores


def fitted(loss, y, **options):
    run = js.fit(js.AnnealedDilution(3, loss, **options), (X, y))
    assert run.status == js.Status.CONVERGED
    assert np.flatnonzero(run.model.mask).tolist() == KEPT
    return run.model


@pytest.mark.parametrize(("unit", "offset"), [(1, 0), (1e-6, 0), (1e6, 0), (1, 1e5)])
def test_a_quantile_in_any_unit_is_near_the_linear_programs(unit, offset):
    exact = linear_model.QuantileRegressor(quantile=0.8, alpha=0).fit(X[:, KEPT], NOISY).predict(X[:, KEPT])
    found = (fitted(pinball, unit * NOISY + offset)(X) - offset) / unit
    assert pinball(found, NOISY).mean() < 1.002 * pinball(exact, NOISY).mean()


@pytest.mark.parametrize("level", [-1, 8])
def test_poisson_with_few_counts_and_with_many(level):
    counts = np.random.default_rng(1).poisson(np.exp(level + SIGNAL))
    exact = linear_model.PoissonRegressor(alpha=0, solver="newton-cholesky", tol=1e-10).fit(
        X[:, KEPT], counts
    )
    np.testing.assert_allclose(np.asarray(fitted(poisson, counts).coef)[KEPT], exact.coef_, atol=1e-5)


def test_a_ridge_is_in_the_functions_own_units():
    inputs = X[:, KEPT] / X[:, KEPT].std(0)
    model = fitted(optax.sigmoid_binary_cross_entropy, NOISY > 0, ridge=5.0)
    exact = linear_model.LogisticRegression(C=1 / 5, tol=1e-10).fit(inputs, NOISY > 0)
    np.testing.assert_allclose(model(X), exact.decision_function(inputs), atol=1e-5)


def test_several_outputs_may_share_a_rows_loss():
    labels = np.digitize(NOISY, [-0.5, 0.5])
    model = fitted(optax.softmax_cross_entropy, np.eye(3)[labels])
    exact = linear_model.LogisticRegression(C=1e9, tol=1e-10).fit(X[:, KEPT], labels)
    scores = np.exp(model(X))
    np.testing.assert_allclose(
        scores / scores.sum(1, keepdims=True), exact.predict_proba(X[:, KEPT]), atol=1e-3
    )


def test_a_bounded_loss_ignores_gross_errors():
    spoilt = np.where(np.arange(400) % 5, SIGNAL + 0.1 * RNG.normal(size=400), 1e4)
    model = fitted(lambda scores, y: -jnp.exp(-((scores - y) ** 2) / 2), spoilt)
    np.testing.assert_allclose(model(X), SIGNAL, atol=0.05)


def test_a_mean_is_refused():
    with pytest.raises(ValueError, match="each of the 400 rows"):
        fitted(lambda scores, y: pinball(scores, y).mean(), NOISY)
