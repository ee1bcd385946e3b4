"""A loss written outside the package serves every solver that takes one."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import minimize, minimize_scalar
from scipy.special import expit, logsumexp
from sklearn.linear_model import PoissonRegressor

import jaxsparse as js
from jaxsparse.core.losses import Logistic, Margin, NoisyLogistic, Squared, Terms
from jaxsparse.core.scaling import Scaling

pytestmark = pytest.mark.usefixtures("x64")
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(300, 8))


class Poisson(js.Loss):
    def value(self, scores, targets):
        return jnp.exp(scores) - targets * (scores + 1) + jax.scipy.special.xlogy(targets, targets)

    def link(self, mean):
        return jnp.log(mean)

    def mean(self, scores):
        return jnp.exp(scores)


class PartialLikelihood(js.Loss):
    """Cox's, for rows from the longest survivor to the shortest. A target says whether the row died."""

    separable = False

    def value(self, scores, targets, weight=1.0):
        return targets * (jnp.log(jnp.cumsum(weight * jnp.exp(scores), 1)) - scores)

    def terms(self, scores, targets, weight):
        slope = jax.grad(lambda scores: (weight * self.value(scores, targets, weight)).sum())(scores)
        return Terms(weight * self.value(scores, targets, weight), slope, slope + weight * targets)

    def scaling(self, targets, weight):
        return Scaling.identity(1, targets.dtype)


@pytest.mark.parametrize("loss", [Squared(), Logistic(), Logistic(3), Margin(), Poisson()], ids=repr)
def test_slopes_and_hessian_roots_are_those_of_the_value(loss):
    targets = loss.targets(jnp.array([0.0, 1.0, loss.n_classes == 3 and 2.0]))
    scores = jnp.asarray(X[: len(targets), :3])
    slope = jax.grad(lambda scores: loss.value(scores, targets).sum())
    np.testing.assert_allclose(loss.slopes(scores, targets)[0], slope(scores), atol=1e-12)
    roots = [loss.hessian_root(scores, targets, k) for k in range(len(targets))]
    np.testing.assert_allclose(sum(root * residual for root, residual in roots), slope(scores), atol=1e-9)
    if not isinstance(loss, Margin):  # Its curvature is a bound, since the true one may be negative.
        hessian = jnp.einsum("arbr->abr", jax.jacfwd(slope)(scores))
        np.testing.assert_allclose(sum(root[:, None] * root for root, _ in roots), hessian, atol=1e-9)


@pytest.mark.parametrize("flips", [0, 3, 40])
def test_the_noisy_logistic_loss_is_the_likelihood_at_the_best_chance_of_a_wrong_label(flips):
    scores, weight = 6 * X[None, :, 0], np.ones(300)
    targets = 1.0 * ((scores > 0) ^ (np.arange(300) < flips))
    right = expit((2 * targets - 1) * scores)
    best = minimize_scalar(
        lambda noise: -np.log(noise + (1 - 2 * noise) * right).sum(),
        bounds=(0, 0.25),
        options={"xatol": 1e-9},
    )
    terms = NoisyLogistic().terms(jnp.asarray(scores), targets, weight)
    assert terms.value.sum() == pytest.approx(best.fun, rel=1e-6)
    slope = jax.grad(lambda scores: NoisyLogistic().value(scores, targets).sum())(scores)
    np.testing.assert_allclose(terms.slope, slope, atol=1e-5)


def test_a_linear_model_of_counts_is_scikit_learns():
    y = RANDOM.poisson(np.exp(1 + 0.6 * X[:, 2] - 0.4 * X[:, 5]))
    model = js.fit(js.AnnealedDilution(2, loss=Poisson()), (X, y)).model
    peer = PoissonRegressor(alpha=0, tol=1e-9).fit(X[:, [2, 5]], y)
    np.testing.assert_allclose(
        [*model.coef[model.mask], model.intercept], [*peer.coef_, peer.intercept_], 1e-4
    )


def test_a_network_of_counts_finds_their_rate():
    log_rate = 2 + np.tanh(2 * X[:, 1] - 2 * X[:, 4])
    run = js.fit(js.Development(5, loss=Poisson()), (X, RANDOM.poisson(np.exp(log_rate))))
    assert np.std(run.model(X) - log_rate) < 0.1


@pytest.mark.parametrize("kind", [js.SparseLinearRegressor, js.SparseNetRegressor])
def test_an_estimator_need_only_name_its_loss(kind):
    class Counts(kind):
        def _loss(self):
            return Poisson()

    rate = np.exp(3 + 0.6 * X[:, 2] - 0.4 * X[:, 5])
    fitted = Counts([1, 2, 3], cv=3).fit(X, RANDOM.poisson(rate))
    assert fitted.budget_ == 2
    np.testing.assert_allclose(fitted.predict(X), rate, rtol=0.12)


def test_a_loss_that_is_no_sum_over_rows():
    ordered = X[np.argsort(-RANDOM.exponential(np.exp(0.7 * X[:, 6] - X[:, 0])))]
    died = RANDOM.random(300) < 0.8

    def plain(weights):
        scores = ordered[:, [0, 6]] @ weights
        return sum(logsumexp(scores[: row + 1]) - scores[row] for row in np.flatnonzero(died))

    model = js.fit(js.AnnealedDilution(2, loss=PartialLikelihood()), (ordered, died)).model
    np.testing.assert_allclose(model.coef[np.array([0, 6])], minimize(plain, [0, 0]).x, rtol=5e-3)
    with pytest.raises(ValueError, match="not a sum over rows"):
        js.Development(5, loss=PartialLikelihood())
