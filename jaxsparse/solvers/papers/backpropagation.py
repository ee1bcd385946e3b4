"""Back-propagation, one sample at a time, as one kernel. Arrays may carry runs on further, trailing axes."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax

from jaxsparse.core import xla
from jaxsparse.core.pytree import select
from jaxsparse.solvers.papers.links import BIAS, Links


class Samples(NamedTuple):
    """`x` is (rows, inputs), `y` is (rows, outputs), and `weight` is (rows,)."""

    x: Array
    y: Array
    weight: Array


class Wiring(NamedTuple):
    """What stays fixed through an epoch.

    Attributes:
        mask: 1 for each link and bias that exists, else 0.
        lateral: by inhibited layer, (offsets, units): the strength between a unit and each of its nearest
            neighbours, from the farthest before it to the farthest after it.
        rate: what the optimiser's updates are multiplied by.
    """

    mask: Links
    lateral: dict[int, Array | None]
    rate: Array


class Learner(NamedTuple):
    weights: Links
    optimiser_state: Any


def _inhibition(strengths: Array | None, activity: Array) -> Any:
    """V·activity. V is symmetric, so errors pass back through it in the same way."""
    if strengths is None:
        return 0
    reach, width = len(strengths) // 2, len(activity)
    padded = jnp.pad(activity, [(reach, reach)] + [(0, 0)] * (activity.ndim - 1))
    starts = (*range(reach), *range(reach + 1, 2 * reach + 1))
    return sum(strengths[n] * padded[start : start + width] for n, start in enumerate(starts))


def _drive(weights: Links, outputs: dict[int, Array], layer: int) -> Array:
    sums = (
        (block * outputs[source][:, None]).sum(0)
        for (source, target), block in weights.blocks.items()
        if target == layer and source != BIAS
    )
    return sum(sums, weights.blocks[BIAS, layer][0])


def gradient(weights: Links, lateral: dict[int, Array | None], x: Array, y: Array) -> tuple[Links, Array]:
    """The gradient of e²/2 for one sample, and e. It is written by hand to choose what stays in memory."""
    last = max(target for _, target in weights.blocks)
    outputs, unsettled, settled = {0: x}, {}, {}
    for layer in range(1, last):
        # σ(z) is (1 + tanh(z/2)) / 2.
        z = _drive(weights, outputs, layer)
        unsettled[layer] = jnp.tanh(z / 2)
        settled[layer] = jnp.tanh(z / 2 - _inhibition(lateral.get(layer), unsettled[layer]) / 4)
        outputs[layer] = settled[layer] / 2 + 0.5

    def through_output(onward: list[tuple[Array, Array]], tanh: Array) -> Array:
        return sum((block * delta).sum(1) for block, delta in onward) * (1 - tanh**2) / 4

    def through_inhibition(strengths: Array | None, delta: Array, tanh: Array) -> Array:
        return delta - _inhibition(strengths, delta) * (1 - tanh**2) / 4  # type: ignore[no-any-return]

    deltas = {last: xla.computed_once(lambda w, o, y: _drive(w, o, last) - y)(weights, outputs, y)}
    for layer in reversed(range(1, last)):
        onward = [(block, deltas[to]) for (source, to), block in weights.blocks.items() if source == layer]
        delta = xla.computed_once(through_output)(onward, settled[layer])
        deltas[layer] = xla.computed_once(through_inhibition)(lateral.get(layer), delta, unsettled[layer])
    blocks = {
        (source, target): deltas[target][None]
        if source == BIAS
        else outputs[source][:, None] * deltas[target]
        for source, target in weights.blocks
    }
    return Links(blocks), deltas[last]


def _learn(
    optimiser: optax.GradientTransformation, fixed: tuple[Samples, Wiring], learner: Learner
) -> tuple[Learner, Array]:
    samples, (mask, lateral, rate) = fixed
    runs = learner.weights.blocks[BIAS, 1].shape[2:]
    update = optimiser.update
    for _ in runs:
        update = jax.vmap(update, in_axes=-1, out_axes=-1)

    def present(carry: tuple[Learner, Array], sample: Samples) -> tuple[tuple[Learner, Array], None]:
        (weights, state), total = carry
        x, y, weight = xla.computed_once(lambda row: jax.tree.map(lambda part: part * 1, row))(sample)
        slopes, error = gradient(weights, lateral, x, y)
        steps, new_state = update(jax.tree.map(jnp.multiply, slopes, mask), state, weights)
        weights = jax.tree.map(lambda w, step, kept: w + rate * weight * kept * step, weights, steps, mask)
        learner = Learner(weights, select(weight > 0, new_state, state))
        return (learner, total + weight * jnp.square(error).sum(0)), None

    return lax.scan(present, (learner, jnp.zeros(runs, rate.dtype)), samples)[0]


def learn(
    optimiser: optax.GradientTransformation, samples: Samples, wiring: Wiring, learner: Learner
) -> tuple[Learner, Array]:
    """Take a step for each sample in turn. Also gives the weighted sum of the squared errors met."""
    return xla.batch_last(xla.one_kernel(functools.partial(_learn, optimiser)))((samples, wiring), learner)
