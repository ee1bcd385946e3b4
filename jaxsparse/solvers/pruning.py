"""A user's own model as a solver: minibatch descent under `optim.dilute`."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax

from jaxsparse.core.budget import check_count
from jaxsparse.core.data import Data, as_rows, draw_rows, size_in_bytes
from jaxsparse.core.pytree import entry, pytree, static
from jaxsparse.core.status import Status
from jaxsparse.models.pruned import Pruned
from jaxsparse.optim import DiluteState, TiedUnits, dilute, masks
from jaxsparse.optim.leaves import path_name
from jaxsparse.optim.results import selected_masks
from jaxsparse.solvers.base import Result, Solver

_SCORED_AT_ONCE = 2048


class Problem(NamedTuple):
    """`ends` is the running sum of the row weights."""

    rows: Any
    weight: Array
    ends: Array


class PruningState(NamedTuple):
    params: Any
    diluting: DiluteState
    status: Array


class PruningRecord(NamedTuple):
    """The batch's mean loss before a step, and the connections after it."""

    loss: Array
    connections: Array


@pytree
class Pruning(Solver):
    """Train any model to exactly `budget` weights. The data is any pytree of arrays with rows first.

    An iteration of a run is one update. The run's model is a `Pruned`.

    Args:
        loss: `loss(params, batch)` gives a loss for each row of a batch, which is a tree like the data.
        init: `init(key)` gives the first parameters, a pytree of arrays. They may be trained already.
        optimizer: any optax optimiser that `optim.dilute` takes.
        budget: the weights to keep.
        steps: the number of updates.
        batch_size: the rows drawn for each update. With None, or as many as there are, all are used.
        **settings: `sparsity`, `where`, `per_leaf`, `pattern`, `gate_rate` and `boldness`, as in `dilute`.

    >>> import jaxsparse as js
    >>> X = np.random.default_rng(0).normal(size=(100, 20))
    >>> def loss(W, batch):
    ...     return jnp.abs(batch["x"] @ W[:, 0] - batch["y"])
    >>> solver = js.Pruning(loss, lambda key: jnp.zeros((20, 1)), optax.adam(0.05), budget=2, steps=200)
    >>> np.flatnonzero(js.fit(solver, {"x": X, "y": X[:, 3] - 2 * X[:, 7]}).model.mask).tolist()
    [3, 7]
    """

    loss: Callable[[Any, Any], Array] = static()
    # `init` is the name of a solver's method.
    make_params: Callable[[Array], Any] = static()
    optimizer: optax.GradientTransformation = static()
    budget: Any = None
    steps: int = static(default=1000)
    batch_size: int | None = static(default=64)
    sparsity: Any = None
    where: Any = static(default=None)
    per_leaf: bool = static(default=False)
    pattern: Any = static(default=None)
    gate_rate: Any = static(default=None)
    boldness: Any = 1.0

    runs_in_lanes = 1

    def __init__(
        self,
        loss: Callable[[Any, Any], Array],
        init: Callable[[Array], Any] | None = None,
        optimizer: optax.GradientTransformation | None = None,
        budget: Any = None,
        steps: int = 1000,
        batch_size: int | None = 64,
        **settings: Any,
    ) -> None:
        fields = {field.name: field.default for field in dataclasses.fields(self)}
        if unknown := sorted(set(settings) - set(fields)):
            raise TypeError(f"Pruning has no setting {unknown[0]!r}")
        vars(self).update(fields, loss=loss, make_params=init, optimizer=optimizer, budget=budget)
        vars(self).update(settings, steps=steps, batch_size=batch_size)
        if not (callable(loss) and callable(self.make_params) and hasattr(optimizer, "update")):
            raise TypeError(
                "Pruning needs loss(params, batch), init(key) and an optax optimiser, in that order"
            )
        check_count("steps", steps)
        check_count("batch_size", 1 if batch_size is None else batch_size)
        self._diluter()

    @property
    def max_iterations(self) -> int:
        return self.steps

    def read(self, data: Any) -> Data:
        """`X` holds the whole tree. `y` is for a splitter: the second of a pair of arrays, or else zeros."""
        if isinstance(data, Data):
            return data
        rows = as_rows(data)
        weight = np.ones(len(jax.tree.leaves(rows)[0]), np.float32)
        is_pair = isinstance(rows, tuple | list) and len(rows) == 2 and jax.tree_util.all_leaves(rows)
        return Data(rows, rows[1] if is_pair else 0 * weight, weight)  # type: ignore[arg-type]

    def is_sound(self, data: Data) -> Array:
        return jnp.stack([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(data.X)]).all()

    def check(self, data: Data) -> None:
        params = jax.eval_shape(lambda: self.init(data, jax.random.key(0))[1].params)
        losses = jax.eval_shape(self.loss, params, data.X)
        if (shape := getattr(losses, "shape", None)) != data.weight.shape:
            found = f"a {type(losses).__name__}" if shape is None else f"the shape {shape}"
            raise ValueError(f"loss must give one value for each of the {len(data.weight)} rows, not {found}")

    def given_code(self, data: Data, key: Array) -> Any:
        params = self.make_params(key)
        grads = jax.grad(lambda params: self.loss(params, data.X).sum(), allow_int=True)(params)
        own = self.optimizer.update(params, self.optimizer.init(params), params)
        chosen = self._diluter().init(params).weights
        return self.loss(params, data.X), grads, own, chosen

    def working_bytes(self, data: Data) -> int:
        params = jax.eval_shape(lambda: self.make_params(jax.random.key(0)))
        return 16 * size_in_bytes(params) + 4 * size_in_bytes(data.X)

    def init(self, data: Any, key: Array) -> tuple[Problem, PruningState]:
        rows, _, weight = jax.tree.map(jnp.asarray, self.read(data))
        # A weakly typed array would change its type in the first step.
        params = jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.result_type(leaf)), self.make_params(key))
        state = PruningState(params, self._diluter().init(params), jnp.int32(Status.RUNNING))
        return Problem(rows, weight, jnp.cumsum(weight)), state

    def step(self, problem: Problem, state: PruningState, key: Array) -> tuple[PruningState, PruningRecord]:
        def mean_loss(params: Any) -> Array:
            if self.batch_size is not None and self.batch_size < len(problem.weight):
                return self.loss(
                    params, entry(problem.rows, draw_rows(problem.ends, key, self.batch_size))
                ).mean()
            # A row that is held out must not be seen, even by a batch norm: one that counts stands in for it.
            rows = jnp.where(problem.weight > 0, jnp.arange(len(problem.weight)), jnp.argmax(problem.weight))
            return jnp.average(self.loss(params, entry(problem.rows, rows)), weights=problem.weight)

        loss, grads = jax.value_and_grad(mean_loss, allow_int=True)(state.params)
        updates, diluting = self._diluter().update(grads, state.diluting, state.params)
        status = jnp.where(diluting.step < self.steps, Status.RUNNING, diluting.status).astype(jnp.int32)
        state = PruningState(optax.apply_updates(state.params, updates), diluting, status)
        return state, PruningRecord(loss, self._connections(diluting))

    def finish(self, problem: Problem, state: PruningState) -> Result:
        paths = [path_name(path) for path, _ in jax.tree.leaves_with_path(state.params)]
        selected = tuple((path, paths.index(path)) for path in selected_masks(state.diluting))
        model = Pruned(state.params, masks(state.diluting), self._connections(state.diluting), selected)
        return Result(model, state, Status.ended(state.status))

    def row_losses(self, model: Pruned, data: Data) -> Array:
        loss, count = functools.partial(self.loss, model.params), len(data.weight)
        if count <= _SCORED_AT_ONCE:
            return loss(data.X)
        blocks = np.resize(np.arange(count), (-(-count // _SCORED_AT_ONCE), _SCORED_AT_ONCE))
        losses: Array = lax.map(lambda rows: loss(entry(jax.tree.map(jnp.asarray, data.X), rows)), blocks)
        return losses.ravel()[:count]

    def _diluter(self) -> optax.GradientTransformation:
        names = "sparsity", "where", "per_leaf", "pattern", "gate_rate", "boldness"
        return dilute(
            self.optimizer, self.budget, self.steps, **{name: getattr(self, name) for name in names}
        )

    def _connections(self, diluting: DiluteState) -> Array:
        by_path = selected_masks(diluting)
        kept = self.pattern.kept(by_path) if isinstance(self.pattern, TiedUnits) else by_path.values()
        return jnp.stack([mask.sum(dtype=jnp.int32) for mask in kept]).sum(dtype=jnp.int32)
