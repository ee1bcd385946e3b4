"""Train models with exactly the number of connections you ask for."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Names load on first use: `jaxsparse --help` then needs no JAX, and `js.fit` no scikit-learn.
_HOMES = {
    "Status": "core.status",
    "Linear": "models.linear",
    "Network": "models.network",
    "Architecture": "models.architecture",
    "NARX": "models.narx",
    "Solver": "solvers.base",
    "AnnealedDilution": "solvers.annealed_dilution",
    "DynamicDilution": "solvers.dynamic_dilution",
    "HoKashyap": "solvers.ho_kashyap",
    "StaticDilution": "solvers.ho_kashyap",
    "DirectHoKashyap": "solvers.direct_ho_kashyap",
    "Development": "solvers.development",
    "Course": "solvers.course",
    "MinibatchDilution": "solvers.minibatch",
    "SelfOrganisingDevelopment": "solvers.self_organising",
    "Run": "run.loop",
    "fit": "run.loop",
    "Sweep": "run.results",
    "sweep": "run.sweeps",
    "SparseLinearClassifier": "estimators.linear",
    "SparseLinearRegressor": "estimators.linear",
    "SparseNetClassifier": "estimators.network",
    "SparseNetRegressor": "estimators.network",
    "SparseNARX": "estimators.narx",
    "save": "io.model_file",
    "load": "io.model_file",
    "export_c": "io.c_header",
    "export_onnx": "io.onnx_graph",
}
_MODULES = ("datasets", "optim", "plots")

__all__ = [*_HOMES, *_MODULES]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted(__all__)
