"""What an estimator holds beside its model: settings, names, labels and coding."""

import dataclasses
import math
import warnings
from typing import Any

import numpy as np

import jaxsparse
from jaxsparse.core.scaling import Scaling
from jaxsparse.io.stored.models import Model, require
from jaxsparse.io.stored.reviews import restore_review, store_review
from jaxsparse.io.stored.values import Tensors, pack, unpack
from jaxsparse.models.lags import Lags
from jaxsparse.models.linear import Linear
from jaxsparse.models.narx import NARX
from jaxsparse.models.network import Network

_CLASSES = {
    ("linear", "classification"): "SparseLinearClassifier",
    ("linear", "regression"): "SparseLinearRegressor",
    ("linear", "survival"): "SparseCox",
    ("network", "classification"): "SparseNetClassifier",
    ("network", "regression"): "SparseNetRegressor",
    ("narx", "identification"): "SparseNARX",
}
# The file's keys, with the attribute that each is kept in. An estimator has some of them.
_ATTRIBUTES = {
    "budget": "budget_",
    "column_count": "n_features_in_",
    "columns": "columns_",
    "feature_names": "feature_names_in_",
    "classes": "classes_",
    "label_noise": "label_noise_",
    "outliers": "outliers_",
    "far_cells": "far_cells_",
    "target_shape": "target_shape_",
    "exposure": "exposure_name_",
    "baseline_hazard": "baseline_hazard_",
    "input_names": "input_names_",
    "output_names": "output_names_",
    "sample_time": "_sample_time",
    "covariance": "covariance_",
    "ranges": "ranges_",
    "feedback": "feedback_",
    "verdict": "verdict_",
    "validation_error": "validation_error_",
    "validation_curve": "cv_results_",
}


def task_of(estimator: Any) -> str | None:
    """Classification, regression, survival or identification; None for anything but one of our estimators."""
    names = {kind.__name__ for kind in type(estimator).__mro__ if kind.__module__.startswith("jaxsparse.")}
    return next((task for (_, task), name in _CLASSES.items() if name in names), None)


def store_estimator(estimator: Any, tensors: Tensors) -> dict[str, Any]:
    """The estimator's JSON record. Its arrays are added to `tensors`."""
    held, settings = vars(estimator), {}
    for name, value in estimator.get_params(deep=False).items():
        try:
            settings[name] = pack(value, f"settings.{name}", tensors)
        except TypeError as error:
            warnings.warn(f"{name}= is not saved, and loads as its default: {error}", stacklevel=3)
    record = {"task": task_of(estimator), "settings": settings}
    record |= {key: pack(held[name], key, tensors) for key, name in _ATTRIBUTES.items() if name in held}
    arx, long = held.get("arx_"), held.get("long_arx_")
    table = {
        "target": held.get("target_name_"),
        "columns": held.get("file_columns_"),
        "reading": held.get("file_reading_"),
        "arx": arx and _arx_rows(arx),
        "long_arx": long and {"lags": [long.lags.outputs, long.lags.inputs], "rows": _arx_rows(long)},
    }
    if table := {key: value for key, value in table.items() if value is not None}:
        record["table"] = pack(table, "table", tensors)
    if (coding := held.get("coding_")) is not None:
        record["coding"] = dataclasses.asdict(coding)
    if (review := held.get("_review")) is not None:
        record["review"] = store_review(review, tensors)
    return record


def restore_estimator(record: dict[str, Any], tensors: Tensors, kind: str, model: Model) -> Any:
    """The fitted estimator, once its names and labels are found to fit its model."""
    from jaxsparse.estimators.coding import Coding

    estimator = getattr(jaxsparse, _CLASSES[kind, record["task"]])()
    known = estimator.get_params(deep=False).keys() & record["settings"].keys()
    estimator.set_params(**{name: unpack(record["settings"][name], tensors) for name in known})
    fitted = {key: unpack(record[key], tensors) for key in _ATTRIBUTES if key in record}
    vars(estimator).update({_ATTRIBUTES[key]: value for key, value in fitted.items()}, model_=model)
    require(type(fitted["budget"]) is int, "its budget is not a whole number")
    table = unpack(record.get("table", {"dict": []}), tensors)
    estimator.file_columns_ = table.get("columns")
    if "reading" in table:
        require(set(table["reading"]) <= {"usual", "na"}, "it holds an unknown way to read a file")
        estimator.file_reading_ = table["reading"]
    if isinstance(model, NARX):
        estimator.arx_ = _arx(table["arx"], model.lags, model) if "arx" in table else None
        if long := table.get("long_arx"):
            lags = Lags.of(long["lags"][0], long["lags"][1], len(model.lags.outputs), len(model.lags.inputs))
            estimator.long_arx_ = _arx(long["rows"], lags, model)
        if (covariance := estimator.covariance_) is not None:
            require(
                np.shape(covariance) == 2 * np.shape(model.parameters),
                "its covariance does not fit its weights",
            )
        channels = len(model.lags.outputs) + len(model.lags.inputs)
        require(
            np.shape(fitted.get("ranges", np.empty((4, channels)))) == (4, channels),
            "its ranges do not fit its channels",
        )
        require(0 < estimator.sample_time_ < math.inf, "its sample time is not a positive number")
        _check_names(fitted["input_names"], len(model.lags.inputs), "input")
        _check_names(fitted["output_names"], len(model.lags.outputs), "output")
        return estimator
    coding, estimator.target_name_ = record.get("coding"), table.get("target")
    names = (field.name for field in dataclasses.fields(Coding))
    estimator.coding_ = coding and Coding(**{name: coding[name] for name in names if name in coding})
    _check_columns(fitted, estimator.coding_, len(model.scaling.mean))
    _check_targets(fitted, record["task"], model)
    if "review" in record:
        estimator._review = restore_review(record["review"], tensors, estimator)
    return estimator


def _arx_rows(linear: NARX) -> list[list[float]]:
    """Each regressor's weights, mean and scale, and then the intercepts."""
    network = linear.network
    terms = np.column_stack([network.weights, network.scaling.mean, network.scaling.scale])
    return [*terms.tolist(), [*network.bias.tolist(), 0.0, 1.0]]


def _arx(rows: Any, lags: Lags, model: NARX) -> NARX:
    from jaxsparse.estimators.dynamic.arx import linear_narx

    table = np.array(rows, float)
    require(
        table.shape == (len(lags.terms) + 1, len(lags.outputs) + 2), "its linear model does not fit its lags"
    )
    return linear_narx(lags, table[:, :-2], Scaling(table[:-1, -2], table[:-1, -1]), model.network.flat)


def _check_names(names: Any, count: int, kind: str) -> None:
    listed = not isinstance(names, str) and all(isinstance(name, str) for name in names)
    require(listed and len(names) == count, f"it does not give one name for each of its {count} {kind}s")


def _check_columns(fitted: dict[str, Any], coding: Any, inputs: int) -> None:
    count = fitted["column_count"]
    coded = count if coding is None else len(coding.names)
    require(coded == inputs, f"its columns make {coded} inputs, but its model takes {inputs}")
    for names in (fitted["columns"], fitted.get("feature_names"), coding and coding.columns):
        if names is not None:
            _check_names(names, count, "column")
    for texts in filter(None, coding.levels if coding else ()):
        _check_names(texts, len(set(texts)), "text")


def _check_targets(fitted: dict[str, Any], task: str, model: Linear | Network) -> None:
    outputs = model.bias.size if isinstance(model, Linear) else model.architecture.outputs
    if task == "regression":
        shape = fitted["target_shape"]
        require(math.prod(shape) == outputs, f"its target has the shape {shape}, its model {outputs} outputs")
    elif task == "survival":
        times, hazard = fitted["baseline_hazard"]
        rises = len(times) and (np.diff([times, hazard]) >= 0).all() and hazard[0] >= 0
        require(rises and outputs == 1, "its baseline hazard does not rise with time")
    else:
        classes = fitted["classes"]
        fits = isinstance(classes, np.ndarray) and classes.shape == (max(outputs, 2),) and outputs != 2
        require(fits, f"it has {np.size(classes)} labels for {outputs} scores")
        require(0 <= fitted.get("label_noise", 0) < 0.5, "its chance of a wrong label is not from 0 to 0.5")
