import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxsparse as js
from jaxsparse.core import xla
from jaxsparse.core.shuffle import shuffled

pytestmark = pytest.mark.optimised

SEEDS = 50
# These functions run for a few samples only, so optimising them would be most of the cost.
quick_jit = functools.partial(
    jax.jit, compiler_options={**xla.COMPILER_OPTIONS, "xla_backend_optimization_level": 0}
)


@pytest.fixture(scope="module")
def plant_runs():
    """Sweeps on the plant that share one compilation."""
    rows = js.datasets.plant()
    return lambda **settings: js.sweep(js.SelfOrganisingDevelopment(**settings), rows, seeds=SEEDS)


def test_the_plant_is_learnt_as_well_as_in_the_paper(plant_runs):
    runs = plant_runs()
    X, y = map(np.asarray, js.datasets.plant(test=True))
    assert np.median([np.mean((runs[seed].model(X) - y) ** 2) for seed in range(SEEDS)]) <= 2.01e-5
    model, counts = runs.stacked().model, runs.stacked().history.connections
    assert (counts[:, [0, 49, 119, -1]] == [43, 51, 39, 39]).all()
    assert np.abs(np.diff(counts)).max() == 1
    assert (model.connections == 39).all()
    assert not model.weights[~model.mask].any()


def test_it_stops_at_the_tolerance_but_not_before_pruning_is_over(plant_runs):
    runs = plant_runs(tolerance=1.0).stacked()
    assert (runs.status == js.Status.CONVERGED).all()
    assert (runs.iterations == 120).all()
    assert (runs.model.connections == 39).all()


def test_thresholds_that_no_unit_meets_stop_growth_and_pruning(plant_runs):
    runs = plant_runs(tolerance=1.0, growth_threshold=1.0, pruning_threshold=0.0)
    assert (runs.stacked().history.connections == 43).all()


def test_divergence_is_a_status(plant_runs):
    assert (plant_runs(rate=50.0).stacked().status == js.Status.DIVERGED).all()


def plain_epoch(model, optimiser, rate, X, y, weight):
    """Per-sample descent by autodiff of the model itself, over all its units."""

    def loss(parameters, x, target):
        return jnp.sum((dataclasses.replace(model, **parameters)(x) - target) ** 2) / 2

    def present(carry, row):
        parameters, state = carry
        error, slopes = jax.value_and_grad(loss)(parameters, *row[:2])
        steps, state = optimiser.update(slopes, state)
        return (jax.tree.map(lambda p, step: p + rate * row[2] * step, parameters, steps), state), 2 * error

    start = {"weights": model.weights, "bias": model.bias}
    (parameters, _), errors = jax.lax.scan(present, (start, optimiser.init(start)), (X, y, weight))
    return parameters, weight @ errors / y.size


@pytest.mark.usefixtures("x64")
def test_an_epoch_is_gradient_descent_on_the_model():
    """Two layers, two outputs, row weights, padding, an optimiser with a state and a norm, and odd lanes."""
    random = np.random.default_rng(0)
    X, y, weight = random.normal(size=(12, 2)), random.normal(size=(12, 2)), random.uniform(1, 2, 12)
    weight[[2, 7]] = 0
    kept = np.flatnonzero(weight)
    optimiser = optax.chain(optax.clip_by_global_norm(1.0), optax.sgd(1.0, momentum=0.5))

    @quick_jit
    @functools.partial(jax.vmap, in_axes=(None, 0))
    def both(solver, key):
        problem, state = solver.init((X, y, weight), key)
        after, record = solver.step(problem, state, key)
        rows = jnp.asarray(kept)[shuffled(key, 10, 10)]
        samples = (jnp.asarray(part)[rows] for part in (X, y, weight / weight[kept].mean()))
        expected = plain_epoch(solver.finish(problem, state).model, optimiser, solver.rate, *samples)
        model = solver.finish(problem, after).model
        return (
            ({"weights": model.weights, "bias": model.bias}, record.loss),
            expected,
            state.structure.crowded,
        )

    for density, crowded in ((0.016, False), (0.3, True)):
        solver = js.SelfOrganisingDevelopment((40, 30), density=density, peak=1.0, final=1.0, rewiring=0.05)
        solver = dataclasses.replace(solver, optimiser=optimiser)
        found, expected, all_units = both(solver, jax.random.split(jax.random.key(0), 9))
        assert all_units.any() == crowded
        jax.tree.map(functools.partial(np.testing.assert_allclose, atol=1e-12), found, expected)


@pytest.mark.parametrize(
    ("solver", "course"),
    [
        (js.SelfOrganisingDevelopment((30,)), (13, 15, 12)),
        (js.SelfOrganisingDevelopment((30,), epochs=12), (13, 15, 12)),
        (js.SelfOrganisingDevelopment.dense((30,)), (61, 61, 61)),
    ],
)
def test_the_course_of_the_link_count_on_sinc(solver, course):
    problem, _ = first_state(js.SelfOrganisingDevelopment((30,), density=solver.density))
    due, _ = jax.jit(type(solver)._schedule)(solver, problem, np.arange(solver.epochs + 1))
    assert (due[0], due.max(), due[-1]) == course


@quick_jit
def first_state(solver):
    return solver.init((np.eye(2, 1), np.ones(2)), jax.random.key(0))


@pytest.mark.parametrize(
    "settings",
    [{"epochs": 0}, {"density": 21}, {"rate": -1.0}, {"rate": np.nan}, {"final": 1.5}, {"hidden": (0,)}],
)
def test_bad_settings_are_named(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        js.fit(js.SelfOrganisingDevelopment(**settings), (np.eye(2), np.ones(2)))
