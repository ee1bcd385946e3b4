"""Saving and loading: safetensors with one JSON record, and no pickle."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

import jaxsparse
from jaxsparse.core.files import atomic_write
from jaxsparse.io.fitted import model_of
from jaxsparse.io.stored.estimators import restore_estimator, store_estimator
from jaxsparse.io.stored.models import require, restore_model, store_model
from jaxsparse.io.stored.sweeps import restore_sweep, store_sweep
from jaxsparse.io.stored.trees import restore_tree, store_tree
from jaxsparse.io.stored.values import Tensors
from jaxsparse.models.pruned import Pruned
from jaxsparse.run.results import Sweep

FORMAT_VERSION = 2
# safetensors writes several keys in a random order. With one, the same model gives the same bytes.
_KEY = "jaxsparse"
_DAMAGE = (ValueError, KeyError, TypeError, AttributeError, OverflowError, ZeroDivisionError, RecursionError)


def save(fitted: Any, path: str | os.PathLike[str], *, refits: int | None = None) -> None:
    """Write a fitted estimator, a model or a `Sweep` to a file that every later version can load.

    The file appears whole or not at all. It holds the kept links, the scaling, the lags, and an estimator's
    settings, names, labels and coding. A sweep keeps all but its runs' states.

    No training row is saved, so an estimator first makes the bootstrap `refits` of its `summary`: by default
    only where they take seconds at most, and with 0 none.

    Raises:
        ValueError: if the estimator is not fitted, or the model is not finite or is a stack of models.
    """
    if review := getattr(fitted, "_review", None):
        review.refit_if_brief(refits)
    tensors: Tensors = {}
    record = {
        "format_version": FORMAT_VERSION,
        "written_by": jaxsparse.__version__,
        **_store(fitted, tensors),
    }
    # safetensors writes an array's memory as it lies, whatever its strides.
    tensors = {name: np.array(array, order="C") for name, array in tensors.items()}
    text = json.dumps(record | {"checksum": _checksum(record, tensors)}, allow_nan=False)
    try:
        _restore(json.loads(text), tensors)
    except ValueError as error:
        raise ValueError(f"this model cannot be saved: {error}") from error
    with atomic_write(path) as file:
        file.write(safetensors.numpy.save(tensors, {_KEY: text}))


def load(path: str | os.PathLike[str]) -> Any:
    """The estimator, model or sweep that `save` wrote. Nothing in the file is run as code.

    Raises:
        ValueError: if the file is cut short, changed, foreign, of a newer format, or at odds with itself.
    """
    # Python names the cause and the file where there is none to read; safetensors does not.
    Path(path).open("rb").close()
    try:
        file = safetensors.safe_open(path, framework="numpy")
    except safetensors.SafetensorError as error:
        raise ValueError(f"{path} is not a jaxsparse model file, or is truncated ({error})") from error
    with file:
        text = (file.metadata() or {}).get(_KEY)
        require(text, f"{path} is a safetensors file of another program, not a jaxsparse model")
        try:
            record = json.loads(text or "")
            version = record["format_version"]
            require(type(version) is int and version >= 1, f"its format version is {version!r}")
            if version <= FORMAT_VERSION:
                tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
                if "checksum" in record:
                    require(
                        record.pop("checksum") == _checksum(record, tensors), "its checksum does not match"
                    )
                return _restore(record, tensors)
        except _DAMAGE as error:
            cause = f"{error} is missing or unknown" if isinstance(error, KeyError) else error
            raise ValueError(f"{path} is damaged: {cause}") from error
    raise ValueError(
        f"{path} has the format version {version}, which is newer than the {FORMAT_VERSION} that "
        f"jaxsparse {jaxsparse.__version__} reads: upgrade jaxsparse"
    )


def _checksum(record: dict[str, Any], tensors: Tensors) -> str:
    digest = hashlib.sha256(json.dumps(record).encode())
    for name, array in sorted(tensors.items()):
        digest.update(json.dumps([name, array.dtype.name, array.shape]).encode() + array.tobytes())
    return digest.hexdigest()


def _store(fitted: Any, tensors: Tensors) -> dict[str, Any]:
    if isinstance(fitted, Sweep):
        return {"sweep": store_sweep(fitted, tensors)}
    if isinstance(fitted, Pruned):
        return {"pruned": store_tree(fitted, "model", tensors)}
    model = model_of(fitted)
    return {
        "model": store_model(model, tensors),
        "estimator": None if fitted is model else store_estimator(fitted, tensors),
    }


def _restore(record: dict[str, Any], tensors: Tensors) -> Any:
    if "sweep" in record:
        return restore_sweep(record["sweep"], tensors)
    if "pruned" in record:
        return restore_tree(record["pruned"], tensors)
    model = restore_model(record["model"], tensors)
    if record["estimator"] is None:
        return model
    return restore_estimator(record["estimator"], tensors, record["model"]["kind"], model)
