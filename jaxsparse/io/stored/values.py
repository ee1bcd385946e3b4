"""An estimator's settings, labels and results as JSON and tensors."""

import inspect
import math
from typing import Any

import numpy as np

Tensors = dict[str, np.ndarray]


def pack(value: Any, name: str, tensors: Tensors) -> Any:
    """`value` as JSON. Arrays of numbers are added to `tensors`, under names that start with `name`.

    What JSON lacks becomes an object with one key, which names the type.

    Raises:
        TypeError: where only a pickle could hold the value.

    >>> pack([range(3), {0: (1.5, None)}], "example", {})
    [{'range': [0, 3, 1]}, {'dict': [[0, {'tuple': [1.5, None]}]]}]
    """
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, range):
        return {"range": [value.start, value.stop, value.step]}
    if isinstance(value, dict):
        return {"dict": pack([list(pair) for pair in value.items()], name, tensors)}
    if isinstance(value, list | tuple):
        items = [pack(item, f"{name}.{place}", tensors) for place, item in enumerate(value)]
        return items if isinstance(value, list) else {"tuple": items}
    if hasattr(value, "__array__"):
        return _pack_array(np.asarray(value), name, tensors)
    return {"splitter": pack(_splitter_call(value), name, tensors)}


def unpack(packed: Any, tensors: Tensors) -> Any:
    """The value that `pack` was given."""
    match packed:
        case list():
            return [unpack(item, tensors) for item in packed]
        case {"float": str(text)}:
            return float(text)
        case {"range": [start, stop, step]}:
            return range(start, stop, step)
        case {"dict": list(pairs)}:
            return dict(unpack(pairs, tensors))
        case {"tuple": list(items)}:
            return tuple(unpack(items, tensors))
        case {"tensor": str(name)}:
            return tensors[name]
        case {"array": [str(dtype), list(items)]}:
            return np.fromiter(unpack(items, tensors), object).astype(dtype)
        case {"splitter": [str(name), arguments]}:
            return _splitter_class(name)(**unpack(arguments, tensors))
        case dict():
            raise ValueError(f"it holds a value of the unknown type {list(packed)}")
    return packed


def _pack_array(array: np.ndarray, name: str, tensors: Tensors) -> dict[str, Any]:
    if array.dtype.kind in "biuf":
        tensors[name] = array
        return {"tensor": name}
    if array.ndim != 1:
        raise TypeError(f"a table of {array.dtype} cannot be saved")
    # Without its width, a text type takes that of the longest text.
    dtype = "str" if array.dtype.kind == "U" else array.dtype.name
    items = array.astype(str) if array.dtype.kind == "M" else array
    return {"array": [dtype, pack(items.tolist(), name, tensors)]}


def _splitter_class(name: str) -> Any:
    from sklearn import model_selection

    found = vars(model_selection).get(name)
    if not (isinstance(found, type) and hasattr(found, "get_n_splits")):
        raise TypeError(f"{name} is not plain data or one of scikit-learn's splitters")
    return found


def _splitter_call(splitter: Any) -> list[Any]:
    kind = type(splitter)
    if _splitter_class(kind.__name__) is not kind:
        raise TypeError(f"{kind.__module__}.{kind.__name__} is not one of scikit-learn's splitters")
    held = vars(splitter) | getattr(splitter, "cvargs", {})
    return [kind.__name__, {name: held[name] for name in inspect.signature(kind).parameters if name in held}]
