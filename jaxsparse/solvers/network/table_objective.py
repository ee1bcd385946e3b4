"""The deviance of a network on weighted rows, worked out in blocks of rows."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable
from typing import Any, TypeVar

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsparse.core.batching import any_run
from jaxsparse.core.losses import Loss
from jaxsparse.core.outliers import gross_residuals, is_central
from jaxsparse.core.pytree import pytree, static
from jaxsparse.models.network import Network, propagate
from jaxsparse.solvers.network.levenberg_marquardt import Linearisation
from jaxsparse.solvers.network.objective import Objective, Pass, Slots

T = TypeVar("T")
BLOCK = 256
_BAND, _MOST_BANDS = 60, 4
_Sums = tuple[Array, Array, list[Array]]


@pytree
class TableObjective(Objective):
    """Scaled rows in blocks: `inputs` is (blocks, inputs, rows), `targets` (blocks, outputs, rows).

    Only the first `blocks` blocks count, and the others cost nothing. No network may use more than
    `most_inputs` of the inputs.
    """

    inputs: Array
    targets: Array
    weight: Array
    blocks: Array
    row_loss: Loss = static()
    most_inputs: int = static()
    fixed_loss: Loss | None = None

    @classmethod
    def of(cls, X: Array, targets: Array, weight: Array, loss: Loss, most_inputs: int) -> TableObjective:
        rows, block = len(X), BLOCK
        count = -(-rows // block)

        def in_blocks(part: Array) -> Array:
            padded = jnp.pad(part, ((0, count * block - rows), (0, 0)))
            return padded.reshape(count, block, -1).swapaxes(1, 2)

        blocks = jnp.max(jnp.where(weight > 0, jnp.arange(rows, dtype=jnp.int32), 0)) // block + 1
        return cls(
            in_blocks(X), in_blocks(targets), in_blocks(weight[:, None])[:, 0], blocks, loss, most_inputs
        )

    @property
    def _counted_weight(self) -> Array:
        return self.weight * (jnp.arange(len(self.weight)) < self.blocks)[:, None]

    @property
    def rows(self) -> Array:
        """The rows that count, by weight."""
        return jnp.sum(self._counted_weight)

    @property
    def observations(self) -> Array:
        return self.rows * (1 if self.row_loss.n_classes else self.targets.shape[1])

    def noise(self, loss: Array, parameters: Array) -> Array:
        if self.row_loss.known_dispersion:
            return super().noise(self.observations, parameters)
        return super().noise(loss * self.row_loss.noise_ratio(self.targets, self.weight[:, None]), parameters)

    @property
    def _loss(self) -> Loss:
        return self.fixed_loss or self.row_loss

    def _deviance(self, outputs: Array, targets: Array, weight: Array) -> Array:
        return weight @ (2 * self._loss.value(outputs, targets)).sum(0)

    def _accumulate(self, add: Callable[[T, Array, Array, Array], T], total: T) -> T:
        def add_block(carry: tuple[Array, T]) -> tuple[Array, T]:
            i, total = carry
            return i + 1, add(total, self.inputs[i], self.targets[i], self.weight[i] * (i < self.blocks))

        return lax.while_loop(
            lambda carry: any_run(carry[0] < self.blocks), add_block, (jnp.int32(0), total)
        )[1]

    def _narrowed(self, network: Network) -> tuple[Any, Network]:
        """The inputs to read, and a network of them alone, so that the cost follows the links."""
        if network.architecture.inputs <= self.most_inputs:
            return slice(None), network
        (columns,) = jnp.nonzero(network.used_inputs, size=self.most_inputs, fill_value=-1)
        return columns, network.take(columns)

    def loss(self, network: Network) -> Array:
        columns, narrow = self._narrowed(network)

        def add(total: Array, inputs: Array, targets: Array, weight: Array) -> Array:
            _, outputs = propagate(narrow.architecture, narrow.weights, narrow.bias[:, None], inputs[columns])
            return total + self._deviance(outputs, targets, weight)

        return self._accumulate(add, jnp.zeros((), self.weight.dtype))

    def _predicted(self, network: Network) -> tuple[Array, Array, Array]:
        """Its outputs and the targets, each (outputs, rows), and whether each row counts and is central."""
        columns, narrow = self._narrowed(network)
        used = narrow.used_inputs

        def add(total: tuple[Array, ...], inputs: Array, targets: Array, weight: Array) -> tuple[Array, ...]:
            (block, predicted, judged), read = total, inputs[columns]
            _, outputs = propagate(narrow.architecture, narrow.weights, narrow.bias[:, None], read)
            central = (weight > 0) & is_central(read.T, used)
            return block + 1, predicted.at[block].set(outputs), judged.at[block].set(central)

        blank: tuple[Array, ...] = jnp.int32(0), jnp.zeros_like(self.targets), self.weight < 0
        _, outputs, judged = self._accumulate(add, blank)
        outputs, targets = (
            part.swapaxes(0, 1).reshape(part.shape[1], -1) for part in (outputs, self.targets)
        )
        return outputs, targets, judged.ravel()

    def trimmed(self, network: Network, suspected: Array) -> TableObjective:
        """Without the rows whose residual, under this network, is a gross error, or `suspected` of it."""
        gross = gross_residuals(*self._predicted(network), suspected)
        return dataclasses.replace(self, weight=self.weight * ~gross.reshape(self.weight.shape))

    def adapted(self, network: Network) -> TableObjective:
        """With the scale of this network's residuals, if the loss has one."""
        if not self.row_loss.adapts:
            return self
        outputs, targets, _ = self._predicted(network)
        fixed = self.row_loss.on(outputs, targets, self._counted_weight.ravel())
        return dataclasses.replace(self, fixed_loss=fixed)

    def thinned(self) -> TableObjective:
        """One block, of rows at even steps of the summed weight: so a weight still counts as repeats."""
        summed = jnp.cumsum(self._counted_weight)
        share = jnp.full(BLOCK, summed[-1] / BLOCK)
        marks = share * (jnp.arange(BLOCK, dtype=share.dtype) + 0.5)
        block, row = jnp.divmod(jnp.searchsorted(summed, marks, side="right"), BLOCK)
        inputs, targets = (part[block, :, row].T[None] for part in (self.inputs, self.targets))
        return dataclasses.replace(
            self, inputs=inputs, targets=targets, weight=share[None], blocks=jnp.int32(1)
        )

    def linearise(self, network: Network, slots: Slots) -> Linearisation:
        size, dtype = len(slots.active), self.weight.dtype
        # JᵀJ is symmetric, so each band of its rows is worked out only as far as the diagonal.
        edges = np.linspace(0, size, min(max(size // _BAND, 1), _MOST_BANDS) + 1)
        bands = list(itertools.pairwise([*(8 * round(edge / 8) for edge in edges[:-1]), size]))
        columns, narrow = self._narrowed(network)
        if narrow is not network:
            used, first = network.used_inputs, network.architecture.inputs
            places = jnp.cumsum(used, dtype=jnp.int32)[jnp.minimum(slots.source, first - 1)] - 1
            source = jnp.where(slots.source < first, places.clip(0), slots.source - first + self.most_inputs)
            slots = slots._replace(source=source)

        def add(total: _Sums, inputs: Array, targets: Array, weight: Array) -> _Sums:
            forward, root = Pass.of(narrow, inputs[columns]), jnp.sqrt(weight)

            def add_output(k: Array | int, total: _Sums) -> _Sums:
                direction, residual = self._loss.hessian_root(forward.outputs, targets, k)
                jacobian = forward.jacobian(slots, root * direction)
                products = [jacobian[start:stop] @ jacobian[:stop].T for start, stop in bands]
                return (
                    total[0],
                    total[1] + jacobian @ (root * residual),
                    list(map(jnp.add, total[2], products)),
                )

            total = total[0] + self._deviance(forward.outputs, targets, weight), *total[1:]
            if len(targets) == 1:
                return add_output(0, total)
            total = lax.fori_loop(0, len(targets), add_output, total)
            return total

        blank = [jnp.zeros((stop - start, stop), dtype) for start, stop in bands]
        loss, gradient, parts = self._accumulate(add, (jnp.zeros((), dtype), jnp.zeros(size, dtype), blank))
        lower = jnp.concatenate([jnp.pad(part, ((0, 0), (0, size - part.shape[1]))) for part in parts])
        return Linearisation(loss, gradient, lower)

    def link_scores(self, network: Network) -> Array:
        """Each link's gradient, over its standard error."""

        def add(total: Array, inputs: Array, targets: Array, weight: Array) -> Array:
            forward = Pass.of(network, inputs)
            slope, _ = self._loss.slopes(forward.outputs, targets)
            source, drive = forward.activity[:-1], forward.back(slope)
            return total + jnp.stack([source @ (weight * drive).T, source**2 @ (weight * drive**2).T])

        gradient, variance = self._accumulate(add, jnp.zeros((2, *network.weights.shape), self.weight.dtype))
        return jnp.where(variance > 0, jnp.abs(gradient) * lax.rsqrt(variance), 0)
