"""The links and units that a model's outputs depend on. C, ONNX, `show` and the drawing all read this."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from jaxsparse.core.losses import Gamma, Poisson
from jaxsparse.core.pytree import on_host
from jaxsparse.io.fitted import model_of
from jaxsparse.io.stored.estimators import task_of
from jaxsparse.io.stored.models import Model, restore_model, store_model
from jaxsparse.io.stored.values import Tensors
from jaxsparse.models.architecture import Activation, Architecture
from jaxsparse.models.compact import Compact
from jaxsparse.models.inhibition import lateral_band, lateral_weights
from jaxsparse.models.lags import channel_names
from jaxsparse.models.linear import Linear
from jaxsparse.models.narx import NARX, Noise
from jaxsparse.models.network import Network


class Column(NamedTuple):
    """A column of the user's table, or a channel of a recording.

    A text column has its sorted `texts`. `fill` is what a missing cell becomes: a number, or a text's index.
    `new` is the share of each text in one that is none of them; NaN where that is an error.
    """

    name: str
    texts: Sequence[str] | None = None
    fill: float | None = None
    new: Sequence[float] = ()


class Input(NamedTuple):
    """A value that links start from: a column, perhaps clipped to a `piece` or from `lag` steps ago; or
    whether it holds one `text`, or a gap.
    """

    name: str
    column: int
    text: int | None = None
    lag: int = 0
    mean: float = 0.0
    scale: float = 1.0
    piece: tuple[float, float] | None = None
    is_gap: bool = False

    @property
    def is_number(self) -> bool:
        return self.text is None and not self.is_gap


class Layer(NamedTuple):
    """The live units of a hidden layer, or the outputs.

    Attributes:
        weights: (sources, units). The sources are the graph's inputs, standardised, and then the live units
            of each earlier layer. It is 0 where there is no link.
        places: where each unit stands in the whole layer.
        band: how strongly a unit inhibits those 1, 2, … places away.
        shift: in integers, the bits that a sum loses to become a value.
    """

    names: list[str]
    weights: np.ndarray
    bias: np.ndarray
    places: np.ndarray
    band: np.ndarray
    shift: int = 0

    @property
    def felt(self) -> list[int]:
        """The distances at which a live unit inhibits another, furthest first."""
        return [
            int(d) for d in np.unique(np.abs(self.places - self.places[:, None])[self.lateral != 0])[::-1]
        ]

    @property
    def lateral(self) -> np.ndarray:
        """(units, units): the inhibition between the live units."""
        return np.asarray(lateral_weights(self.band, self.places, self.places[:, None]))


@dataclass(frozen=True)
class ExportGraph:
    """A model without the inputs, links and units that have no effect, in float64.

    Attributes:
        columns: all that the user supplies. For NARX: the output channels, then the input channels.
        inputs: those that are read; `places` says where each stands among the model's.
        layers: the hidden layers that have a live unit, and last the outputs.
        connections: the model's own count, which may include links that have no effect.
        classes: a classifier's labels; else empty.
        label_noise: a classifier's chance of a wrong label.
        ratio: what the exponential of a score's change is called, if it means anything.
        exponentiated: whether the outputs are the exponentials of the last layer's sums.
        flat: whether Python gives the single output as (rows,).
        max_lag: the number of samples that start a NARX simulation.
        noise: a NARX model's noise model, if it has one.
    """

    kind: Literal["linear", "network", "narx"]
    columns: list[Column]
    inputs: list[Input]
    places: np.ndarray
    layers: list[Layer]
    activation: Activation
    connections: int
    classes: list[Any]
    label_noise: float
    ratio: str | None
    exponentiated: bool
    flat: bool
    max_lag: int
    noise: Noise | None

    @property
    def outputs(self) -> list[str]:
        return self.layers[-1].names

    @property
    def units(self) -> list[str]:
        return [name for layer in self.layers[:-1] for name in layer.names]

    @property
    def sources(self) -> list[str]:
        """The name of each row of the last layer's weights."""
        return [read.name for read in self.inputs] + self.units

    @cached_property
    def kept(self) -> list[int]:
        """The columns that are read."""
        return sorted({read.column for read in self.inputs})

    @property
    def links(self) -> int:
        return sum(int(np.count_nonzero(layer.weights)) for layer in self.layers)

    @property
    def fed_back(self) -> int:
        """How many of `columns` are the model's own outputs."""
        return len(self.outputs) if self.kind == "narx" else 0


def graph_of(fitted: Any, names: Sequence[str] | None = None) -> ExportGraph:
    """The graph of an estimator or a model. `names` replaces the names of the columns."""
    model = _checked(model_of(fitted))
    core = model.network if isinstance(model, NARX) else model
    network = _as_network(core) if isinstance(core, Linear) else core
    classes = np.asarray(getattr(fitted, "classes_", [])).tolist()
    if isinstance(model, NARX):
        columns, inputs = _channels(fitted, model, names)
        outputs = [column.name for column in columns[: len(model.lags.outputs)]]
    else:
        columns, inputs = _table(fitted, network.architecture.inputs, names)
        outputs = _output_names(fitted, classes, network.architecture.outputs)
    read, layers = _live_part(network, outputs)
    loss = fitted._loss() if hasattr(fitted, "_loss") else None
    mean, scale = network.scaling.mean, network.scaling.scale
    return ExportGraph(
        kind="narx" if isinstance(model, NARX) else "linear" if isinstance(model, Linear) else "network",
        columns=columns,
        inputs=[inputs[index]._replace(mean=mean[index], scale=scale[index]) for index in read],
        places=read,
        layers=layers,
        activation=network.architecture.activation,
        connections=int(model.connections),
        classes=classes,
        label_noise=getattr(fitted, "label_noise_", 0.0),
        ratio=loss.ratio if loss else None,
        exponentiated=isinstance(loss, Poisson | Gamma),
        flat=len(classes) == 2 or getattr(fitted, "target_shape_", () if network.flat else None) == (),
        max_lag=model.max_lag if isinstance(model, NARX) else 0,
        noise=model.noise if isinstance(model, NARX) else None,
    )


def _checked(model: Model) -> Model:
    """The model in NumPy float64, having met the checks that a file's would."""
    tensors: Tensors = {}
    model = restore_model(store_model(model, tensors) | {"arrays": "numpy"}, tensors)
    return on_host(model)


def _as_network(model: Linear) -> Network:
    weights = model.weights.reshape(len(model.mask), -1)
    layout = Architecture(len(weights), (), weights.shape[1])
    return Network(weights, model.bias.ravel(), weights != 0, model.scaling, layout, model.bias.ndim == 0)


def _named(given: Sequence[str] | None, own: Sequence[str]) -> list[str]:
    if given is not None and len(given) != len(own):
        raise ValueError(f"{len(own)} names are needed, but {len(given)} were given")
    return [str(name) for name in (own if given is None else given)]


def _table(fitted: Any, width: int, names: Sequence[str] | None) -> tuple[list[Column], list[Input]]:
    width, coding = getattr(fitted, "n_features_in_", width), getattr(fitted, "coding_", None)
    names = _named(names, getattr(fitted, "columns_", None) or [f"x{index}" for index in range(width)])
    if coding is None:
        return [Column(name) for name in names], [Input(name, index) for index, name in enumerate(names)]
    columns = [
        Column(name, None, fill)
        if texts is None
        else Column(name, texts, None if fill is None else texts.index(fill), coding.new_text(index).tolist())
        for index, (name, texts, fill) in enumerate(zip(names, coding.levels, coding.fills, strict=True))
    ]
    return columns, [
        Input(coding.name_of(term, names[term.column]), **term._asdict()) for term in coding.terms
    ]


def _channels(fitted: Any, model: NARX, names: Sequence[str] | None) -> tuple[list[Column], list[Input]]:
    lags, count = model.lags, len(model.lags.outputs)
    outputs = getattr(fitted, "output_names_", channel_names("y", count))
    names = _named(names, [*outputs, *getattr(fitted, "input_names_", channel_names("u", len(lags.inputs)))])
    terms = zip(lags.names(names[:count], names[count:]), lags.terms, strict=True)
    return [Column(name) for name in names], [Input(name, channel, lag=lag) for name, (channel, lag) in terms]


def _output_names(fitted: Any, classes: list[Any], count: int) -> list[str]:
    if classes:
        return [f"score({label})" for label in classes[-count:]]
    if task_of(fitted) == "survival":
        return ["log hazard ratio"]
    target = getattr(fitted, "target_name_", None)
    return [target] if count == 1 and isinstance(target, str) else channel_names("y", count)


def _live_part(network: Network, outputs: list[str]) -> tuple[np.ndarray, list[Layer]]:
    """The indices of the inputs that are read, and the layers."""
    compact, whole = Compact.of(network), network.architecture
    weights, bias, layers, done = compact.network.weights, compact.network.bias, [], 0
    for depth, places in enumerate([*compact.places, np.arange(whole.outputs)]):
        is_hidden, stem = depth < len(whole.hidden), "h" if len(whole.hidden) == 1 else f"h{depth + 1}."
        names = [f"{stem}{place}" for place in places] if is_hidden else outputs
        band = lateral_band(whole.hidden[depth] if is_hidden and whole.inhibition else 0)
        own = slice(done, done + len(places))
        if names:
            layers.append(Layer(names, weights[: len(compact.inputs) + done, own], bias[own], places, band))
        done = own.stop
    return compact.inputs, layers
