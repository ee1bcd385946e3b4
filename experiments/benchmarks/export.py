"""Integer C on simulated chips, beside emlearn's best model of no lower accuracy.

    python -m experiments.benchmarks.export --data FOLDER [--only energy,yacht]

A fifth of the rows is kept for the test, and a quarter of the rest validates. Of each of emlearn's families,
the smallest model whose validation error is no higher than ours is compiled; if there is none, the most
accurate. Its networks get standardised floats, and its trees 16-bit integers, so scaling costs neither side.
Flash counts all that a prediction links in. Cycles are the ATmega328P's, for a model that fits it.

FOLDER/classification (target `label`) and FOLDER/regression (target `target`) hold CSV tables: leukemia and
prostate from the scikit-feature collection, and the others from the UCI Machine Learning Repository. It needs
avr-gcc, simavr and arm-none-eabi-gcc.
"""

import argparse
import contextlib
import itertools
import re
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import emlearn  # type: ignore[import-untyped]
import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPRegressor
from sklearn.preprocessing import StandardScaler

import jaxsparse as js
from experiments.benchmarks import chips

BUDGETS = dict.fromkeys(("leukemia", "prostate", "spambase"), (6, 32)) | dict.fromkeys(
    ("concrete", "energy", "yacht"), (30, 100)
)
_INCLUDE, _TIMED_ROWS, _STEPS = f"-w -I{emlearn.includedir}", 6, 1000
_AVR_FLASH, _AVR_RAM = 30_000, 1800
_OURS = """
#include "ours.h"
__attribute__((noinline)) int predict(int16_t *x) { int16_t y; ours_predict_q(x, &y); return y; }
"""
_TIMED = """
static void run(void) {
    static $kind x[$width];
    for (int row = 0; row < $rows; ++row) {
        for (int i = 0; i < $width; ++i) x[i] = WORD(row * $width + i) * $unit;
        restart();
        volatile $result result = predict(x);
        const uint32_t spent = cycles();
        emit(spent >> 16), emit(spent);
    }
}
"""


class Peer(NamedTuple):
    """`size` ranks the models of one family by their cost."""

    family: str
    name: str
    size: int
    model: Any


def error(predicted: np.ndarray, y: np.ndarray) -> float:
    return float(np.sqrt(np.mean((predicted - y) ** 2)) if y.dtype == float else np.mean(predicted != y))


def peers(is_classes: bool) -> Iterator[Peer]:
    forest = RandomForestClassifier if is_classes else RandomForestRegressor
    for trees, leaves in itertools.product((1, 3, 10, 30), (4, 16, 64, 256)):
        model = forest(
            trees,
            max_leaf_nodes=leaves,
            bootstrap=trees > 1,
            max_features=0.5 if trees > 1 else 1.0,
            random_state=0,
        )
        yield Peer("trees", f"{trees} trees of {leaves} leaves", trees * leaves, model)
    # emlearn has fixed-point networks for classes alone, and in 0.23.2 their C does not compile.
    if is_classes:
        yield from (
            Peer("linear", "logistic", 0, LogisticRegression(C=C, max_iter=1000)) for C in (0.01, 0.1, 1, 10)
        )
        return
    for width, unit, alpha in itertools.product((2, 4, 8, 16, 32), ("relu", "tanh"), (0.01, 0.3)):
        model = MLPRegressor(
            hidden_layer_sizes=(width,),
            activation=unit,
            alpha=alpha,
            solver="lbfgs",
            max_iter=1000,
            random_state=0,
        )
        yield Peer(unit, f"{width} {unit} units", width, model)


def peer_source(peer: Peer, inputs: int) -> tuple[str, str, str, float]:
    """C that defines `predict`, the types of its inputs and its result, and what a standardised step is."""
    if peer.family == "trees":
        source = emlearn.convert(peer.model, method="inline", dtype="int16_t").save(
            name="peer", include_proba=False
        )
        kinds, call = (
            ("int16_t", "int" if hasattr(peer.model, "classes_") else "float", 1.0),
            f"peer_predict(x, {inputs})",
        )
    elif isinstance(peer.model, LogisticRegression):
        # As a network of one linear unit.
        layers = (
            ["identity", "logistic"],
            [peer.model.coef_.T, np.ones((1, 1))],
            [peer.model.intercept_, np.zeros(1)],
        )
        source = emlearn.net.Wrapper(*layers, "loadable").save(name="peer")
        kinds, call = ("float", "int", 1 / _STEPS), f"eml_net_predict(&peer, x, {inputs})"
    else:
        source = emlearn.convert(peer.model, method="loadable", return_type="regressor").save(name="peer")
        kinds, call = ("float", "float", 1 / _STEPS), f"eml_net_regress1(&peer, x, {inputs})"
    return (
        f"{source}\n__attribute__((noinline)) {kinds[1]} predict({kinds[0]} *x) {{ return {call}; }}\n",
        *kinds,
    )


def costs(source: str, kind: str, result: str, unit: float, rows: np.ndarray, folder: Path) -> dict[str, Any]:
    found: dict[str, Any] = {"M0 bytes": chips.sizes("m0", source, folder, _INCLUDE)[0]}
    with contextlib.suppress(RuntimeError):  # A large array does not compile for AVR.
        flash, memory = chips.sizes("avr", source, folder, _INCLUDE)
        if flash <= _AVR_FLASH and memory + 4 * rows.shape[1] <= _AVR_RAM:
            parts = {"kind": kind, "result": result, "unit": unit, "rows": len(rows), "width": rows.shape[1]}
            timed = re.sub(r"\$(\w+)", lambda name: str(parts[name[1]]), _TIMED)
            words = chips.run_on("avr", source + timed, rows, folder, _INCLUDE).view(np.uint16).reshape(-1, 2)
            found |= {"AVR bytes": flash, "cycles": (words @ [2**16, 1]).mean()}
    return found


def compare(name: str, data: Path, folder: Path) -> Iterator[dict[str, Any]]:
    table = pd.read_csv(next(data.glob(f"*/{name}.csv*")))
    labels = np.unique(table.pop("label"), return_inverse=True)[1] if "label" in table else None
    y = table.pop("target").to_numpy(float) if labels is None else labels
    rest, test = train_test_split(np.arange(len(y)), test_size=0.2, random_state=0, stratify=labels)
    train, held = train_test_split(rest, test_size=0.25, random_state=0)
    X, is_classes = table.to_numpy(float), labels is not None
    codes = np.rint(StandardScaler().fit(X[train]).transform(X) * _STEPS).clip(-32767, 32767).astype(np.int16)
    mean, scale = (0, 1) if is_classes else (y[train].mean(), y[train].std())
    fitted = []
    for peer in peers(is_classes):
        given = codes if peer.family == "trees" else codes / _STEPS
        predicted = (
            peer.model.fit(given[train], y[train] if is_classes else (y[train] - mean) / scale).predict(given)
            * scale
            + mean
        )
        fitted.append((peer, *(error(predicted[rows], y[rows]) for rows in (held, test))))
    for budget in BUDGETS[name]:
        ours = (js.SparseLinearClassifier if is_classes else js.SparseNetRegressor)(budget).fit(
            X[train], y[train]
        )
        js.export_c(ours, folder / "ours.h", precision="int16")
        bar, tested = (error(ours.predict(X[rows]), y[rows]) for rows in (held, test))
        own = costs(_OURS, "int16_t", "int", 1, codes[test[:_TIMED_ROWS]][:, ours.used_columns_], folder)
        rounding = float(re.findall(r"against Python: (\S+)", (folder / "ours.h").read_text())[0])
        yield {"data": name, "model": f"ours, {budget}", "test error": tested, **own, "rounding": rounding}
        rivals = [each for each in fitted if each[1] <= bar] or [min(fitted, key=lambda each: each[1])]
        for family in dict.fromkeys(peer.family for peer, *_ in rivals):
            peer, validated, tested = min(
                (each for each in rivals if each[0].family == family),
                key=lambda each: (each[0].size, each[1]),
            )
            spent = costs(*peer_source(peer, X.shape[1]), codes[test[:_TIMED_ROWS]], folder)
            yield {
                "data": name,
                "model": peer.name + " (less accurate)" * (validated > bar),
                "test error": tested,
                **spent,
            }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--only", default=",".join(BUDGETS))
    options = parser.parse_args()
    data = options.data.resolve()
    warnings.simplefilter("ignore")
    # emlearn builds in the current folder.
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name in options.only.split(","):
            found = pd.DataFrame(compare(name, data, Path(folder)))
            print(found.to_string(index=False, na_rep="", float_format="{:.6g}".format), flush=True)


if __name__ == "__main__":
    main()
