"""Flash size and time for each prediction of exported C, beside a dense model of the same accuracy.

    python -m experiments.benchmarks.export --data FOLDER [--work FOLDER] [--only energy,yacht] [--no-times]

A fifth of the rows is kept for the test. On the rest, the dense side enters its smallest model whose
validation error is within one standard error of its best. The sparse side enters the smallest budget whose
validation error is no higher than that model's. The dense models are scikit-learn's, exported by emlearn.
They are handed standardised rows, so their scaling costs them nothing.

FOLDER/classification (target `label`) and FOLDER/regression (target `target`) hold CSV tables: leukemia and
prostate from the scikit-feature collection, and the others from the UCI Machine Learning Repository. The
models stay in --work, where a second run finds them and trains nothing. It needs gcc and arm-none-eabi-gcc.
"""

import argparse
import contextlib
import ctypes
import itertools
import subprocess
import tempfile
import timeit
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import emlearn  # type: ignore[import-untyped]
import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, train_test_split
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.preprocessing import StandardScaler

import jaxsparse as js

CASES = {
    "leukemia": "linear",
    "prostate": "linear",
    "spambase": "linear",
    "concrete": "network",
    "energy": "network",
    "yacht": "network",
}
BUDGETS = {"linear": (1, 2, 4, 8, 16, 24, 32, 48, 57), "network": (8, 16, 24, 32, 48, 64, 96, 128, 192)}
SETTINGS: dict[str, dict[str, Any]] = {"default": {}, "inhibition-off": {"inhibition": False}}
WIDTHS = (2, 4, 8, 16, 32, 64)
CORTEX_M4 = (
    "arm-none-eabi-gcc -Os -mthumb -mcpu=cortex-m4 -mfpu=fpv4-sp-d16 -mfloat-abi=hard -ffunction-sections "
    "-fdata-sections -Wl,--gc-sections -Wl,-e,predict -nostartfiles --specs=nano.specs --specs=nosys.specs"
)
# In a file of its own, so that the compiler cannot work on several rows at once.
LOOP = """
float predict(const float *x);
void run(int passes, int rows, int width, const float *x, float *out) {
    while (passes--)
        for (int row = 0; row < rows; ++row) out[row] = predict(x + row * width);
}
"""


class Rows(NamedTuple):
    X: np.ndarray
    y: np.ndarray


def losses(predicted: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.asarray((predicted - y) ** 2 if y.dtype == float else predicted != y)


def split(data: Path, name: str) -> tuple[Rows, Rows]:
    """Training and test rows. Labels are 0 and 1."""
    table = pd.read_csv(next(data.glob(f"*/{name}.csv*")))
    labels = np.unique(table.pop("label"), return_inverse=True)[1] if "label" in table else None
    y = table.pop("target").to_numpy(float) if labels is None else labels
    X, test_X, y, test_y = train_test_split(
        table.to_numpy(float), y, test_size=0.2, random_state=0, stratify=labels
    )
    return Rows(X, y), Rows(test_X, test_y)


def validate(model: Any, rows: Rows, kind: str) -> np.ndarray:
    """The loss of each validated row: over four folds, or for a network over the first of them."""
    folds = list(KFold(4).split(rows.X))[: 4 if kind == "linear" else 1]
    lost = [
        losses(model.fit(rows.X[own], rows.y[own]).predict(rows.X[held]), rows.y[held]) for own, held in folds
    ]
    return np.concatenate(lost)


def dense_models(kind: str, classes: bool) -> Iterator[tuple[int, Any]]:
    """Each candidate, with a number that ranks it by cost: ReLU is cheaper than tanh."""
    if kind == "linear":
        yield from ((0, LogisticRegression(C=C, max_iter=1000)) for C in (0.01, 0.1, 1, 10, 100))
        return
    for width, activation, alpha in itertools.product(WIDTHS, ("relu", "tanh"), (0.01, 0.1, 1.0)):
        network = MLPClassifier if classes else MLPRegressor
        options = {"activation": activation, "alpha": alpha, "solver": "lbfgs", "max_iter": 1000}
        yield (
            2 * width + (activation == "tanh"),
            network(hidden_layer_sizes=(width,), random_state=0, **options),
        )


def dense_source(model: Any, inputs: int, classes: bool) -> tuple[str, str]:
    """A description, and C whose `predict` gives the class or a standardised prediction."""
    task = "classifier" if classes else "regressor"
    if isinstance(model, LogisticRegression):
        # As a network of one linear unit, which costs 4 bytes for each weight.
        weights, biases = [model.coef_.T, np.ones((1, 1))], [model.intercept_, np.zeros(1)]
        net = emlearn.net.Wrapper(["identity", "logistic"], weights, biases, "loadable", task)
        title = f"{inputs} inputs"
    else:
        net = emlearn.convert(model, method="loadable", return_type=task)
        title = f"{model.hidden_layer_sizes[0]} {model.activation} units"
    call = f"eml_net_{'predict' if classes else 'regress1'}(&dense, x, {inputs})"
    return (
        f"emlearn, {title}",
        f"{net.save(name='dense')}\nfloat predict(const float *x) {{ return {call}; }}\n",
    )


def enter_dense(kind: str, train: Rows, test: Rows, folder: Path) -> float:
    """Write the dense model, and give its validation error."""
    classes, scaler = train.y.dtype != float, StandardScaler().fit(train.X)
    mean, scale = (0, 1) if classes else (train.y.mean(), train.y.std())
    scaled, scored = Rows(scaler.transform(train.X), train.y if classes else (train.y - mean) / scale), []
    with warnings.catch_warnings(action="ignore"):
        for cost, model in dense_models(kind, classes):
            lost = validate(model, scaled, kind) * scale**2
            scored.append((cost, lost.mean(), lost.std() / np.sqrt(len(lost)), model))
        limit = sum(min(entry[1:3] for entry in scored))
        _, bar, _, chosen = min((entry for entry in scored if entry[1] <= limit), key=lambda entry: entry[:2])
        chosen.fit(*scaled)
    title, source = dense_source(chosen, train.X.shape[1], classes)
    (folder / "dense.c").write_text(source)
    np.savez(folder / "dense.npz", title=title, X=scaler.transform(test.X), y=test.y, mean=mean, scale=scale)
    return float(bar)


def enter_sparse(kind: str, train: Rows, test: Rows, folder: Path, side: str, bar: float) -> None:
    """Write the smallest sparse model whose validation error meets the bar, or else the best."""
    task = "Regressor" if train.y.dtype == float else "Classifier"
    estimator, errors = getattr(js, f"Sparse{'Linear' if kind == 'linear' else 'Net'}{task}"), {}
    for budget in BUDGETS[kind]:
        errors[budget] = validate(estimator(budget, **SETTINGS[side]), train, kind).mean()
        if errors[budget] <= bar:
            break
    model = estimator(min(errors, key=errors.__getitem__), **SETTINGS[side]).fit(*train)
    error = errors[model.budget_]
    js.save(model, folder / f"{side}.safetensors")
    call = "float predict(const float *x) { float out; sparse_predict(x, &out); return out; }"
    (folder / f"{side}.c").write_text(f'#include "{side}.h"\n{call}\n')
    title = f"{side}, budget {model.budget_}{'' if error <= bar else ' (misses the bar)'}"
    np.savez(folder / f"{side}.npz", title=title, X=test.X, y=test.y, mean=0, scale=1)


def measure(folder: Path, side: str, timed: bool) -> dict[str, Any]:
    """The compiled code's test error, its time here, and its flash on a Cortex-M4 with all it links in."""

    def build(command: str) -> str:
        return subprocess.run(
            command.split(), cwd=folder, check=True, stdout=subprocess.PIPE, text=True
        ).stdout

    (folder / "loop.c").write_text(LOOP)
    source = f"-w -I{emlearn.includedir} {side}.c"
    build(f"{CORTEX_M4} {source} -lm -o {side}.elf")
    text, data = map(int, build(f"arm-none-eabi-size {side}.elf").splitlines()[1].split()[:2])
    build(f"gcc -O2 -shared -fPIC -fno-semantic-interposition {source} loop.c -lm -o {side}.so")
    entry, library = np.load(folder / f"{side}.npz"), ctypes.CDLL(str(folder / f"{side}.so"))
    X, y = entry["X"].astype(np.float32, order="C"), entry["y"]
    out = np.zeros(len(X), np.float32)
    arguments = (*X.shape, X.ctypes, out.ctypes)
    library.run(1, *arguments)
    found = out * entry["scale"] + entry["mean"]
    error = np.sqrt(losses(found, y).mean()) if y.dtype == float else losses(found > 0, y).mean()
    row = {"model": str(entry["title"]), "test error": error, "flash, bytes": text + data}
    if timed:
        passes = 50_000 // len(X)
        seconds = min(timeit.repeat(lambda: library.run(passes, *arguments), number=1, repeat=7))
        row["ns"] = seconds / passes / len(X) * 1e9
    return row


def compare(name: str, data: Path, folder: Path, timed: bool) -> Iterator[dict[str, Any]]:
    kind = CASES[name]
    sides = ["default"] if kind == "linear" else list(SETTINGS)
    if not (folder / f"{sides[-1]}.npz").exists():
        folder.mkdir(parents=True, exist_ok=True)
        train, test = split(data, name)
        bar = enter_dense(kind, train, test, folder)
        for side in sides:
            enter_sparse(kind, train, test, folder, side, bar)
    dense, gains = measure(folder, "dense", timed), {"times smaller": "flash, bytes", "times faster": "ns"}
    yield {"data": name, **dense}
    for side in sides:
        js.export_c(js.load(folder / f"{side}.safetensors"), folder / f"{side}.h", "sparse")
        row = {"data": name, **measure(folder, side, timed)}
        yield row | {gain: dense[cost] / row[cost] for gain, cost in gains.items() if cost in dense}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--work", type=Path)
    parser.add_argument("--only", default=",".join(CASES))
    parser.add_argument("--no-times", action="store_true")
    options = parser.parse_args()
    data = options.data.resolve()
    rows: list[dict[str, Any]] = []
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.only.split(","):
            folder = Path(options.work or scratch, name).resolve()
            # emlearn builds in the current folder.
            with contextlib.chdir(scratch):
                rows += compare(name, data, folder, not options.no_times)
    print(pd.DataFrame(rows).to_string(index=False, na_rep="", float_format="{:.4g}".format))


if __name__ == "__main__":
    main()
