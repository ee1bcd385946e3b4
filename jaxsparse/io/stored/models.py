"""Models as tensors. Only the kept links are stored."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxsparse.core.scaling import Scaling
from jaxsparse.io.stored.values import Tensors
from jaxsparse.models.architecture import Architecture
from jaxsparse.models.lags import Lags
from jaxsparse.models.linear import Linear
from jaxsparse.models.narx import NARX, Noise
from jaxsparse.models.network import Network

Model = Linear | Network | NARX


def require(holds: Any, fault: str) -> None:
    if not holds:
        raise ValueError(fault)


def store_model(model: Model, tensors: Tensors) -> dict[str, Any]:
    """The model's JSON record. Its arrays are added to `tensors`."""
    if isinstance(model, NARX):
        lags = {"output_lags": model.lags.outputs, "input_lags": model.lags.inputs}
        record = store_model(model.network, tensors) | {"kind": "narx", **lags}
        if model.noise is not None:
            tensors["noise"], tensors["memory"] = (
                np.asarray(part, tensors["weights"].dtype) for part in model.noise
            )
        return record
    mask, weights = np.asarray(model.mask, bool), np.asarray(model.weights)
    require(
        mask.ndim == (1 if isinstance(model, Linear) else 2),
        "this is a stack of models; pick one, as with runs[0].model",
    )
    tensors["weights"], tensors["bias"] = weights[mask], np.asarray(model.bias)
    tensors["mean"], tensors["scale"] = np.asarray(model.scaling.mean), np.asarray(model.scaling.scale)
    arrays = "jax" if isinstance(model.weights, jax.Array) else "numpy"
    if isinstance(model, Linear):
        require(not weights[~mask].any(), "the model has weights on inputs that its mask leaves out")
        tensors["kept"] = np.flatnonzero(mask).astype(np.int32)
        return {"kind": "linear", "arrays": arrays, "connections": int(model.connections)}
    tensors["sources"], tensors["targets"] = np.array(np.nonzero(mask), np.int32)
    layout = model.architecture
    return {
        "kind": "network",
        "arrays": arrays,
        "layers": [int(width) for width in layout.sizes],
        "activation": layout.activation,
        "span": bool(layout.span),
        "inhibition": bool(layout.inhibition),
        "flat": bool(model.flat),
    }


def restore_model(record: dict[str, Any], tensors: Tensors) -> Model:
    """The model, once its shapes and indices are found to agree."""
    model = {"linear": _linear, "network": _network, "narx": _narx}[record["kind"]](record, tensors)
    # JAX would round float64 to float32 unless x64 is on, so such a model stays with NumPy.
    dtype = tensors["weights"].dtype
    if record["arrays"] == "jax" and jax.dtypes.canonicalize_dtype(dtype) == dtype:
        model = jax.tree.map(jnp.asarray, model)
    return model  # type: ignore[return-value]


def _numbers(tensors: Tensors, name: str, *shape: int) -> np.ndarray:
    array = tensors[name]
    require(array.shape == shape, f"{name!r} has the shape {array.shape}, where {shape} is needed")
    require(array.dtype.kind == "f", f"{name!r} holds {array.dtype}, not floats")
    require(np.isfinite(array).all(), f"{name!r} holds NaN or infinity")
    return array


def _indices(tensors: Tensors, name: str, count: int, limit: int) -> np.ndarray:
    array = tensors[name]
    require(array.shape == (count,), f"{name!r} has the shape {array.shape}, where {(count,)} is needed")
    require(array.dtype.kind == "i", f"{name!r} holds {array.dtype}, not indices")
    require(((array >= 0) & (array < limit)).all(), f"{name!r} holds an index outside 0 to {limit - 1}")
    return array


def _scaling(tensors: Tensors, inputs: int) -> Scaling:
    scaling = Scaling(_numbers(tensors, "mean", inputs), _numbers(tensors, "scale", inputs))
    require(scaling.scale.all(), "'scale' holds a zero")
    return scaling


def _linear(record: dict[str, Any], tensors: Tensors) -> Linear:
    inputs, count, outputs = tensors["mean"].size, tensors["kept"].size, tensors["bias"].shape[:1]
    kept, values = _indices(tensors, "kept", count, inputs), _numbers(tensors, "weights", count, *outputs)
    weights, mask = np.zeros((inputs, *outputs), values.dtype), np.zeros(inputs, bool)
    weights[kept], mask[kept] = values, True
    require(mask.sum() == count, "'kept' names an input twice")
    # The perceptron paper counts the threshold too.
    connections = record["connections"]
    require(connections in range(count + 2), f"it counts {connections!r} connections on {count} inputs")
    bias = _numbers(tensors, "bias", *outputs)
    return Linear(weights, bias, mask, np.array(connections, np.int32), _scaling(tensors, inputs))


def _network(record: dict[str, Any], tensors: Tensors) -> Network:
    layers, switches = record["layers"], [record[name] for name in ("span", "inhibition", "flat")]
    require(all(type(width) is int and width > 0 for width in layers), f"its layers are {layers}")
    require(all(type(switch) is bool for switch in switches), "span, inhibition or flat is not true or false")
    (inputs, *hidden, outputs), (span, inhibition, flat) = layers, switches
    require(outputs == 1 or not flat, f"it is flat but has {outputs} outputs")
    layout = Architecture(inputs, tuple(hidden), outputs, span, inhibition, record["activation"])
    scaling, bias = _scaling(tensors, inputs), _numbers(tensors, "bias", layout.shape[1])
    count = tensors["sources"].size
    sources = _indices(tensors, "sources", count, layout.shape[0])
    targets = _indices(tensors, "targets", count, layout.shape[1])
    values = _numbers(tensors, "weights", count)
    require(layout.allowed[sources, targets].all(), "a link joins layers that cannot be joined")
    weights, mask = np.zeros(layout.shape, values.dtype), np.zeros(layout.shape, bool)
    weights[sources, targets], mask[sources, targets] = values, True
    require(mask.sum() == count, "a link is listed twice")
    return Network(weights, bias, mask, scaling, layout, flat)


def _narx(record: dict[str, Any], tensors: Tensors) -> NARX:
    network = _network(record, tensors)
    outputs, inputs = (tuple(map(tuple, record[name])) for name in ("output_lags", "input_lags"))
    lags, layout = Lags.of(outputs, inputs, len(outputs), len(inputs)), network.architecture
    require(lags == Lags(outputs, inputs), "its lags are not in rising order")
    require(
        (len(lags.terms), len(outputs)) == (layout.inputs, layout.outputs),
        f"its {len(lags.terms)} lags and {len(outputs)} outputs do not fit the layers {layout.sizes}",
    )
    if "noise" not in tensors:
        return NARX(network, lags)
    order = tensors["noise"].size // len(outputs)
    noise = Noise(_numbers(tensors, "noise", len(outputs), order), _numbers(tensors, "memory"))
    require(0 <= noise.memory <= 1, "the memory of its noise model is not from 0 to 1")
    return NARX(network, lags, noise)
