"""C in 16-bit integers: against Python, and on simulated chips against this machine."""

import dataclasses
import re
import shutil

import numpy as np
import pandas as pd
import pytest

import jaxsparse as js
from experiments.benchmarks import chips
from jaxsparse.export.evaluation import outputs_of
from jaxsparse.export.graph import graph_of
from jaxsparse.export.quantisation import quantise
from jaxsparse.models.narx import Noise
from tests import handmade
from tests.export.test_exports import DYNAMIC_MODELS, STRICT, TABLE_MODELS, C, compiler, recording, slow_lag

INT16 = {"precision": "int16"}
PREDICT = """
#include "pump.h"
static void run(void) {
    for (int at = 0; at < (int)(sizeof words / 2) - PUMP_KEPT; at += PUMP_KEPT + !PUMP_KEPT) {
        int16_t x[PUMP_KEPT + 1], out[PUMP_OUTPUTS];
        for (int i = 0; i < PUMP_KEPT; ++i) x[i] = WORD(at + i);
        pump_predict_q(x, out);
        for (int k = 0; k < PUMP_OUTPUTS; ++k) emit((uint16_t)out[k]);
    }
}
"""
SIMULATE = """
#include "pump.h"
static void run(void) {
    int16_t given[PUMP_MAX_LAG * 3 + 3], y[PUMP_OUTPUTS];
    pump_state_q state;
    for (int i = 0; i < PUMP_MAX_LAG * 3 + 3; ++i) given[i] = WORD(i);
    pump_init_q(&state, given, given);
    for (int t = 0; t < 300; ++t) {
        for (int i = 0; i < 3; ++i) given[i] = WORD(3 * t + i);
        pump_step_q(&state, given, y);
        if (t % 5 < 3) pump_observe_q(&state, given + 1);
        for (int k = 0; k < PUMP_OUTPUTS; ++k) emit((uint16_t)y[k]);
    }
}
"""
NOISY = dataclasses.replace(
    DYNAMIC_MODELS["several channels"], noise=Noise(np.array([[1.6, 0, -0.7], [0.4, 0, 0]]), np.array(0.9))
)


def words(count):
    """Ordinary codes, small ones that are texts, and then the extremes in every combination of signs."""
    random = np.random.default_rng(0)
    parts = random.integers(-9000, 9000, count // 3), random.integers(-1, 4, count // 3)
    return np.concatenate([*parts, random.choice([-32768, -32767, 32767], count - 2 * (count // 3))])


def on(chip, source, given, folder):
    for program in (chips.COMPILERS[chip], chips.RUNNERS[chip]):
        if not shutil.which(program.split()[0]):
            pytest.skip(f"{program.split()[0]} is not installed")
    return chips.run_on(chip, source, given, folder)


def rms(found, expected):
    return (np.sqrt(np.mean((found - expected) ** 2, 0)) / expected.std(0).clip(1e-3)).max()


def stated_error(folder):
    [path] = folder.rglob("pump.h")
    return float(re.search(r"RMS error against Python[a-z ]*: (\S+)", path.read_text())[1])


def signals(model, samples=600):
    u, y_init = recording(model, samples)
    return u, model.simulate(u, y_init)


@pytest.fixture(scope="module")
def curved():
    """Counts, with a curve, a level for gaps and a text column."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"idle": 0.0, "size": np.exp(random.normal(size=400)), "ward": np.resize(list("abc"), 400)}
    )
    frame["age"] = np.where(random.random(400) < 0.2, np.nan, random.normal(50, 9, 400))
    rate = frame["size"] ** 0.5 * (1 + (frame["ward"] == "b")) * (frame["age"].fillna(90) / 30) ** 2
    fitted = js.SparseLinearRegressor(3, loss="poisson", curves=True, missing="median")
    return fitted.fit(frame, random.poisson(rate)), frame


@pytest.mark.parametrize("kind", TABLE_MODELS)
def test_predictions_are_pythons_within_the_error_that_is_stated(tmp_path, kind):
    model = TABLE_MODELS[kind]
    X = handmade.rows(model)
    found = C(model, tmp_path, calibration=X, **INT16).predict(X, model(X))
    assert rms(found, model(X)) == pytest.approx(stated_error(tmp_path), rel=0.1, abs=2e-4)
    assert stated_error(tmp_path) <= 0.01


@pytest.mark.parametrize("kind", DYNAMIC_MODELS)
def test_a_free_run_is_pythons(tmp_path, kind):
    model = DYNAMIC_MODELS[kind]
    u, y = signals(model)
    found = C(model, tmp_path, calibration=(u, y), **INT16).simulate(
        u, y[: model.max_lag].reshape(-1, len(model.lags.outputs)), y
    )
    assert rms(found, y) <= min(1.1 * stated_error(tmp_path) + 2e-4, 0.01)


def test_observing_follows_the_noise_model(tmp_path):
    u, y = signals(NOISY)
    y += np.random.default_rng(1).normal(size=y.shape)
    found = C(NOISY, tmp_path, calibration=(u, y), **INT16).run(u, y, observe=True)
    assert rms(found, NOISY.predict(u, y)) < 0.01


def test_an_estimator_needs_no_calibration_even_from_its_file(tmp_path, curved):
    fitted, frame = curved
    js.save(fitted, tmp_path / "model", refits=0)
    exported, expected = C(js.load(tmp_path / "model"), tmp_path, **INT16), fitted.predict(frame)
    assert (
        rms(np.log(exported.predict(handmade.as_numbers(frame, fitted.coding_), expected)), np.log(expected))
        < 0.005
    )
    header = (tmp_path / "pump.h").read_text()
    assert "#define PUMP_KEPT 3" in header
    assert "#define PUMP_X1_IS_B 1" in header


def test_the_integer_scores_of_classes_compare_as_they_are(tmp_path):
    model = handmade.linear(5, 5, (3,))
    X = handmade.rows(model)
    js.export_c(handmade.estimator(model, list("abc")), tmp_path / "pump.h", calibration=X, **INT16)
    macros = dict(re.findall(r"#define PUMP_(\w+) \(?(-?[\d.e+-]+)f", (tmp_path / "pump.h").read_text()))
    offsets, scales = ([float(macros[f"X{i}_{part}"]) for i in range(5)] for part in ("OFFSET", "SCALE"))
    found = on("host", PREDICT, [*np.rint((X - offsets) / scales).astype(int).ravel(), 0], tmp_path)
    assert np.mean(found.reshape(-1, 3).argmax(1) == model(X).argmax(1)) > 0.99


@pytest.mark.parametrize("chip", ["avr", "m0"])
@pytest.mark.parametrize(
    "kind", ["linear, wide", "network", "network, three layers", "network, relu", "curved", "narx"]
)
def test_a_chip_agrees_bit_for_bit_and_extremes_are_defined(tmp_path, curved, kind, chip):
    if kind == "narx":
        fitted, rows = NOISY, signals(NOISY)
    else:
        fitted, rows = curved if kind == "curved" else (TABLE_MODELS[kind], handmade.rows(TABLE_MODELS[kind]))
    js.export_c(fitted, tmp_path / "pump.h", calibration=rows, **INT16)
    # The host's build stops at any undefined behaviour.
    here, there = (
        on(each, SIMULATE if kind == "narx" else PREDICT, words(901), tmp_path) for each in ("host", chip)
    )
    assert len(np.unique(here)) > 10
    np.testing.assert_array_equal(there, here)
    if kind in TABLE_MODELS:
        lowered = quantise(fitted, graph_of(fitted), rows, 0.01, False).lowered
        width = len(lowered.graph.kept)
        # NumPy sums in 64 bits, so an overflow in C would show.
        wide = outputs_of(lowered)(words(901)[: 900 // width * width].reshape(-1, width))
        np.testing.assert_array_equal(here, wide.ravel())


def test_far_inputs_saturate_and_nan_is_refused_as_in_python(tmp_path):
    model = handmade.linear(1, 1)
    X = handmade.rows(model)
    far = np.sign(model.coef) * np.array([[1e20], [np.inf], [-1e20], [np.nan]])
    found = C(model, tmp_path, calibration=X, **INT16).predict(far, np.zeros(4))
    assert found[2] < model(X).min() < model(X).max() < found[0] == found[1] < np.inf
    assert np.isnan(found[3])


def test_the_integer_functions_link_no_floating_point_and_keep_tables_out_of_ram(tmp_path):
    model = TABLE_MODELS["network, three layers"]
    js.export_c(model, tmp_path / "pump.h", calibration=handmade.rows(model), **INT16)
    (tmp_path / "a.c").write_text(
        '#include "pump.h"\nvoid a(const int16_t *x, int16_t *y) { pump_predict_q(x, y); }\n'
    )
    compiler("avr-gcc", "-mmcu=atmega328p", "-Os", "-std=c99", *STRICT, "-c", "a.c", folder=tmp_path)
    assert not re.search(r"sf|div|copy_data|clear_bss", chips.call("avr-nm -u a.o", tmp_path))


@pytest.mark.parametrize(
    "command", ["gcc -std=c99 -O1", "g++ -x c++ -std=c++11", "avr-g++ -x c++ -std=c++11 -mmcu=atmega328p -Os"]
)
def test_headers_compile_without_warnings_whatever_the_names(tmp_path, curved, command):
    odd = handmade.estimator(handmade.linear(8, 8, (8,)), handmade.ODD_NAMES, handmade.ODD_NAMES)
    frame, coding = handmade.table()
    cases = [
        *((model, handmade.rows(model)) for model in TABLE_MODELS.values()),
        *((model, signals(model, 99)) for model in (NOISY, *DYNAMIC_MODELS.values())),
        (odd, handmade.rows(odd.model_)),
        (handmade.on_table(handmade.linear(7, 7), frame, coding), frame),
        curved,
    ]
    for index, (fitted, rows) in enumerate(cases):
        js.export_c(fitted, tmp_path / f"m{index}.h", calibration=rows, double=index == 0, **INT16)
    (tmp_path / "all.c").write_text("".join(f'#include "m{index}.h"\n' for index in range(len(cases))))
    # On AVR, double is float.
    flags = [flag for flag in STRICT if not (command.startswith("avr") and flag == "-Wdouble-promotion")]
    compiler(*command.split(), *flags, "-c", "all.c", folder=tmp_path)


def test_a_model_that_drifts_in_16_bits_is_refused(tmp_path):
    model, u = slow_lag(0.998), 5 + 2 * np.sin(np.arange(4000) / 900)[:, None]
    rows = u, model.simulate(u, np.full((2, 1), 8.0))
    with pytest.raises(ValueError, match=r"16 bits are too few.*in free run.*tolerance of 0.01"):
        js.export_c(model, tmp_path / "pump.h", calibration=rows, **INT16)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("model", "settings", "cause"),
    [
        (handmade.linear(), {"precision": "int8"}, "must be 'float' or 'int16'"),
        (handmade.linear(), INT16, "calibration="),
        (handmade.linear(), {"calibration": np.ones((3, 6))}, "float needs none"),
        (handmade.linear(), {**INT16, "calibration": np.ones((3, 5))}, "has 5 columns"),
        (handmade.linear(), {**INT16, "calibration": np.full((3, 6), np.nan)}, "NaN"),
        (handmade.narx(), {**INT16, "calibration": np.ones((30, 1))}, r"is \(u, y\)"),
        (handmade.narx(), {**INT16, "calibration": (np.ones(3), np.ones(3))}, "without a gap"),
    ],
)
def test_bad_settings_are_named(tmp_path, model, settings, cause):
    with pytest.raises(ValueError, match=cause):
        js.export_c(model, tmp_path / "pump.h", **settings)
