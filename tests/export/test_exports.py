"""C, compiled and run, and ONNX, run by onnxruntime, against Python."""

import ctypes
import dataclasses
import json
import shutil
import subprocess
import tempfile
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import jaxsparse as js
from jaxsparse.core.scaling import Scaling
from jaxsparse.models.narx import Noise
from tests import handmade

STRICT = ["-Wall", "-Wextra", "-Werror", "-pedantic", "-Wshadow", "-Wconversion", "-Wdouble-promotion"]
DRIVER = """
#include "pump.h"
#ifdef PUMP_MAX_LAG
void run(int rows, const REAL *u, REAL *y, int observe) {
    pump_state state;
    pump_init(&state, u, y);
    state.now -= 4096u; /* The clock overflows on the way. */
    for (int t = PUMP_MAX_LAG; t < rows; ++t) {
        REAL out[PUMP_OUTPUTS];
        pump_step(&state, u + t * PUMP_INPUTS, out);
        if (observe) pump_observe(&state, y + t * PUMP_OUTPUTS);
        for (int k = 0; k < PUMP_OUTPUTS; ++k) y[t * PUMP_OUTPUTS + k] = out[k];
    }
}
#else
void run(int rows, const REAL *x, REAL *out) {
    for (int t = 0; t < rows; ++t) pump_predict(x + t * PUMP_INPUTS, out + t * PUMP_OUTPUTS);
}
#endif
"""

TABLE_MODELS = {
    "linear": handmade.linear(),
    "linear, wide": handmade.linear(400, 50),
    "linear, all inputs, three outputs": handmade.linear(40, 40, (3,)),
    "linear, nothing kept": handmade.linear(4, 0),
    "network": handmade.network(),
    "network, no links": handmade.network(links=0),
    "network, far-flung units": handmade.network(3, (90,), 1, 40),
    "network, three layers": handmade.network(20, (12, 1, 6), 3, 150, activation="tanh"),
    "network, relu": handmade.network(5, (7, 4), 2, 45, activation="relu", span=False),
    "network, no inhibition": handmade.network(inhibition=False),
    "network, past 255 sources": handmade.network(300, (4,), 2, 900),
}
DYNAMIC_MODELS = {
    "one channel": handmade.narx(),
    "several channels": handmade.narx([[1, 2], [5]], [[0], [], [3, 40]], 2, 3, (8, 3), 90),
    "linear": handmade.narx(2, 2, hidden=(), links=3),
    "no input": handmade.narx(4, 0, inputs=0),
    "no feedback": handmade.narx(0, (0, 2, 8)),
    "no lag": handmade.narx(0, (0,)),
    "no links": handmade.narx(links=0),
}


def compiler(name, *arguments, folder):
    if not shutil.which(name):
        pytest.skip(f"{name} is not installed")
    done = subprocess.run([name, *arguments], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


class C:
    def __init__(self, fitted, folder, double=False, **settings):
        js.export_c(fitted, folder / "pump.h", name="pump", double=double, **settings)
        (folder / "driver.c").write_text(DRIVER)
        self.real = np.float64 if double else np.float32
        options = ["-std=c99", "-O2", "-shared", "-fPIC", f"-DREAL={'double' if double else 'float'}"]
        compiler("gcc", *options, *STRICT, "driver.c", "-o", "pump.so", "-lm", folder=folder)
        self.library = ctypes.CDLL(str(folder / "pump.so"))

    def run(self, given, result, observe=False):
        given, result = np.array(given, self.real, order="C"), np.array(result, self.real, order="C")
        self.library.run(len(given), given.ctypes, result.ctypes, int(observe))
        return result

    def predict(self, X, like):
        return self.run(X, np.full_like(like, -999))

    def simulate(self, u, y_init, like):
        y = np.zeros_like(like).reshape(len(like), -1)
        y[: len(y_init)] = y_init
        return self.run(u, y).reshape(like.shape)


class Onnx:
    def __init__(self, fitted, folder, double=False, **settings):
        onnx, runtime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
        js.export_onnx(fitted, folder / "pump.onnx", double=double, **settings)
        onnx.checker.check_model(folder / "pump.onnx", full_check=True)
        options = runtime.SessionOptions()
        options.intra_op_num_threads = 1
        self.session = runtime.InferenceSession(folder / "pump.onnx", options, ["CPUExecutionProvider"])
        self.real = np.float64 if double else np.float32

    def predict(self, X, like):
        return self.session.run(None, {"x": np.array(X, self.real)})[0]

    def simulate(self, u, y_init, like):
        return self.session.run(None, {"u": u.astype(self.real), "y_init": y_init.astype(self.real)})[0]


@pytest.fixture(params=[C, Onnx])
def exported(request, tmp_path):
    def export(fitted, **options):
        # A library is loaded once for each path.
        return request.param(fitted, Path(tempfile.mkdtemp(dir=tmp_path)), **options)

    return export


def assert_close(found, expected, share=1e-5):
    """Within a share of each output's standard deviation, beside the rounding of the output itself."""
    assert found.shape == expected.shape
    allowed = share * expected.std(0) + np.finfo(found.dtype).eps * np.abs(expected)
    assert (np.abs(found - expected) / allowed).max() <= 1


def recording(model, samples):
    rng, lags = np.random.default_rng(0), model.lags
    y_init = rng.normal(300, 10, (model.max_lag, len(lags.outputs)))
    return rng.normal(5, 2, (samples, len(lags.inputs))), y_init


@pytest.mark.parametrize("kind", TABLE_MODELS)
def test_predictions_are_pythons(exported, kind):
    model = TABLE_MODELS[kind]
    X = handmade.rows(model)
    expected = model(X)
    X[:, ~model.used_inputs] = np.nan
    assert_close(exported(model).predict(X, expected), expected)


def test_a_model_of_jax_arrays_is_exported(exported):
    model = jax.tree.map(jnp.asarray, TABLE_MODELS["network"])
    X = handmade.rows(TABLE_MODELS["network"])
    expected = TABLE_MODELS["network"](X)
    assert_close(exported(model).predict(X, expected), expected)


@pytest.mark.parametrize("kind", DYNAMIC_MODELS)
def test_a_simulation_stays_on_track(exported, kind):
    model = DYNAMIC_MODELS[kind]
    u, y_init = recording(model, 10_000)
    expected = model.simulate(u, y_init)
    assert_close(exported(model).simulate(u, y_init, expected), expected)


def slow_lag(pole):
    """Two equal poles, with a gain of 1 at rest."""
    model, weights = handmade.narx(2, (1,), hidden=(), links=3), [2 * pole, -(pole**2), (1 - pole) ** 2]
    plain = {"weights": np.c_[weights], "bias": np.zeros(1), "scaling": Scaling(np.zeros(3), np.ones(3))}
    model = dataclasses.replace(model, network=dataclasses.replace(model.network, **plain))
    return model.rescaled(
        Scaling(np.array([5.0]), np.array([2.0])), Scaling(np.array([8.0]), np.array([10.0]))
    )


def test_slow_feedback_stays_on_track_where_float_would_drift(exported):
    model, y_init = slow_lag(0.998), np.full((2, 1), 8.0)
    u = 5 + 2 * np.sin(np.arange(10_000) / 900)[:, None]
    expected = model.simulate(u, y_init)
    assert_close(exported(model).simulate(u, y_init, expected), expected)
    in_float = exported(model, tolerance=1e3).simulate(u, y_init, expected)
    assert np.abs(in_float - expected).max() > 1e-3 * expected.std()


def test_weights_that_cancel_are_computed_in_double(exported):
    model = handmade.network(1, (2,), 1, 4, activation="tanh", span=False, inhibition=False)
    weights = np.array([[1, 1.0001, 0], [0, 0, 1e4], [0, 0, -1e4]])
    model = dataclasses.replace(model, weights=weights, bias=np.zeros(3), scaling=Scaling(*np.c_[[0.0, 1]]))
    X = handmade.rows(model)
    assert_close(exported(model).predict(X, X[:, 0]), model(X))


@pytest.mark.parametrize("model", [slow_lag(0.5), DYNAMIC_MODELS["one channel"], *TABLE_MODELS.values()])
def test_an_ordinary_model_needs_no_double(tmp_path, model):
    js.export_c(model, tmp_path / "pump.h")
    assert "double" not in (tmp_path / "pump.h").read_text()


def test_onnx_simulates_no_step_at_all(tmp_path):
    model = DYNAMIC_MODELS["several channels"]
    u, y_init = recording(model, model.max_lag)
    np.testing.assert_allclose(Onnx(model, tmp_path).simulate(u, y_init, None), y_init, rtol=1e-7)


@pytest.mark.parametrize(
    "noise",
    [
        None,
        Noise(np.array([[0.7, 0, -0.2], [0.4, 0, 0]]), np.array(0.9)),
        Noise(np.zeros((2, 0)), np.array(0.5)),
    ],
)
def test_observing_gives_one_step_predictions(tmp_path, noise):
    js.save(dataclasses.replace(DYNAMIC_MODELS["several channels"], noise=noise), tmp_path / "model")
    model = js.load(tmp_path / "model")
    assert (model.noise is None) == (noise is None)
    u, _ = recording(model, 200)
    y = np.random.default_rng(1).normal(300, 10, (200, 2))
    exported = C(model, tmp_path)
    assert_close(exported.run(u, y, observe=True), model.predict(u, y))
    assert_close(exported.run(u, y), model.simulate(u, y))


@pytest.mark.parametrize(("numbers", "tolerance"), [(3, 1e-5), (36, 1e-5), (36, 1e-20)])
@pytest.mark.parametrize("fill", [True, False])
def test_texts_and_gaps_are_coded_as_in_python(exported, numbers, tolerance, fill):
    frame, coding = handmade.table(numbers, fill)
    model = handmade.linear(len(coding.names), len(coding.names), (3,))
    fitted = handmade.on_table(model, frame, coding, ["a", "b", "c"])
    expected, X = fitted.decision_function(frame), handmade.as_numbers(frame, coding)
    export = exported(fitted, tolerance=tolerance)
    assert_close(export.predict(X, expected), expected)
    X[:, 1] = np.resize([3, -1, 0.5, np.nan, 1e30], len(X))
    found = export.predict(X, expected)
    if fill:
        each = [fitted.decision_function(frame.assign(colour=text)) for text in coding.levels[1]]
        assert_close(found, np.where(np.isnan(X[:, [1]]), each[2], np.mean(each, axis=0)))
    else:
        assert np.isnan(found).all()


@pytest.mark.parametrize(
    ("change", "taken"),
    [
        ({"pooled": None}, "red"),
        ({"levels": [None, ["(other)", "green", "red"], None, ["open", "shut"], None]}, "(other)"),
    ],
    ids=["format 1", "rare texts"],
)
def test_a_new_text_follows_the_codings_own_rule(exported, change, taken):
    frame, coding = handmade.table()
    frame, coding = (
        frame.assign(colour=np.resize([taken, "green"], 120)),
        dataclasses.replace(coding, **change),
    )
    fitted = handmade.on_table(handmade.linear(7, 7), frame, coding)
    expected, X = fitted.predict(frame.assign(colour=taken)), handmade.as_numbers(frame, coding)
    X[:, 1] = -1
    with pytest.warns(UserWarning, match="never saw"):
        assert_close(fitted.predict(frame.assign(colour="pink")), expected)
    assert_close(exported(fitted).predict(X, expected), expected)


@pytest.mark.parametrize("numbers", [3, 8])
@pytest.mark.parametrize("kind", ["poisson", "cox"])
def test_curves_levels_for_gaps_and_links_are_pythons(exported, kind, numbers):
    random = np.random.default_rng(0)
    frame = (
        pd.DataFrame(random.normal(40, 3, (200, numbers)).astype(np.float32)).add_prefix("x").astype(float)
    )
    frame["ward"], rate = np.resize(list("abc"), 200), np.exp(abs(frame["x0"] - 40) / 3 + (frame["x1"] > 43))
    frame["x1"], settings = frame["x1"].mask(frame["x1"] > 43), {"curves": True, "missing": "median"}
    if kind == "poisson":
        fitted = js.SparseLinearRegressor(numbers + 1, loss=kind, **settings).fit(frame, random.poisson(rate))
    else:
        lives = pd.DataFrame({"time": random.exponential(1 / rate), "event": True})
        fitted = js.SparseCox(numbers + 1, **settings).fit(frame, lives)
    frame.loc[:1, "x0"], frame.loc[2, "x2"] = [-1e4, 1e4], np.nan
    expected = fitted.predict(frame)
    found = exported(fitted).predict(handmade.as_numbers(frame, fitted.coding_), expected)
    # The tolerance is the sum's, before any exponential.
    assert_close(*(np.log(part) if kind == "poisson" else part for part in (found, expected)))


def test_a_two_class_model_gives_its_score(exported):
    unscaled = Scaling(np.zeros(1), np.ones(1))
    model = js.Linear(np.array([2.0]), np.array(-1.0), np.array([True]), np.array(1), unscaled)
    fitted, X = handmade.estimator(model, ["no", "yes"]), np.array([[0.0], [500.5], [-499.5]])
    assert exported(fitted).predict(X, np.zeros(3)).tolist() == [-1, 1000, -1000]
    assert fitted.predict_proba(X)[1:].tolist() == [[0, 1], [1, 0]]


def with_column(mean, scale, kept=True):
    scaling = Scaling(np.array([0.0, mean]), np.array([1.0, scale]))
    model = js.Linear(np.array([1.0, kept]), np.array(0.0), np.array([True, kept]), np.array(1), scaling)
    return handmade.estimator(model, columns=["flow", "time"])


@pytest.mark.parametrize(("mean", "scale"), [(1.7e9, 1e3), (1.7e9, 1e6), (1e5, 1), (0, 1e-42), (0, 1e50)])
def test_an_input_that_float_cannot_hold_needs_double(exported, tmp_path, mean, scale):
    fitted = with_column(mean, scale)
    with pytest.raises(ValueError, match=r"column 'time'.*double"):
        exported(fitted)
    assert not list(tmp_path.glob("*/*"))
    X = handmade.rows(fitted.model_)
    assert_close(exported(fitted, double=True).predict(X, X[:, 0]), fitted.model_(X), 1e-8)


@pytest.mark.parametrize(
    ("mean", "scale", "kept"), [(1013, 6, True), (0.9967, 0.0019, True), (1.7e9, 1, False)]
)
def test_ordinary_offsets_cost_no_more_than_their_own_rounding(exported, mean, scale, kept):
    fitted = with_column(mean, scale, kept)
    X = handmade.rows(fitted.model_).astype(np.float32).astype(float)
    assert_close(exported(fitted).predict(X, X[:, 0]), fitted.model_(X), 1e-6)


def test_double_is_exact_for_networks(exported):
    model = DYNAMIC_MODELS["several channels"]
    u, y_init = recording(model, 10_000)
    expected = model.simulate(u, y_init)
    assert_close(exported(model, double=True).simulate(u, y_init, expected), expected, 1e-12)


def test_the_headers_tanh_is_as_close_as_it_says(tmp_path):
    model = handmade.network(1, (1,), 1, 2, activation="tanh", span=False)
    plain = {"weights": np.eye(2), "bias": np.zeros(2), "scaling": Scaling(np.zeros(1), np.ones(1))}
    z = np.append(np.linspace(-12, 12, 100_001), [np.inf, -1e30, np.nan]).astype(np.float32)
    found = C(dataclasses.replace(model, **plain), tmp_path).predict(z, z)
    np.testing.assert_allclose(found, np.tanh(z.astype(float)), rtol=0, atol=4e-7)


@pytest.fixture(scope="module")
def all_headers(tmp_path_factory):
    """A folder with a source file that calls every kind of model."""
    folder = tmp_path_factory.mktemp("headers")
    frame, coding = handmade.table(36)
    fitted = [
        *TABLE_MODELS.values(),
        *DYNAMIC_MODELS.values(),
        slow_lag(0.998),
        handmade.estimator(handmade.linear(8, 8, (8,)), handmade.ODD_NAMES, handmade.ODD_NAMES),
        handmade.on_table(handmade.linear(40, 40), frame, coding, handmade.ODD_NAMES[:2]),
    ]
    lines = []
    for index, each in enumerate(fitted):
        js.export_c(each, folder / f"m{index}.h")
        call = f"m{index}_predict(x, y);"
        if isinstance(each, js.NARX):
            call = "m_state s; m_init(&s, x, y); m_step(&s, x, y); m_observe(&s, x);".replace(
                "m_", f"m{index}_"
            )
        lines += [f'#include "m{index}.h"', f"void call{index}(const float *x, float *y) {{ {call} }}"]
    (folder / "all.c").write_text("\n".join(lines) + "\n")
    return folder


@pytest.mark.parametrize(
    "command",
    [
        "gcc -std=c99 -O1",
        "g++ -x c++ -std=c++11",
        "arm-none-eabi-gcc -std=c99 -Os -mthumb -mcpu=cortex-m0",
        "arm-none-eabi-gcc -std=c99 -Os -mthumb -mcpu=cortex-m4 -mfpu=fpv4-sp-d16 -mfloat-abi=hard",
    ],
)
def test_headers_compile_without_warnings_whatever_the_names(all_headers, command):
    compiler(*command.split(), *STRICT, "-c", "all.c", folder=all_headers)


def test_two_models_included_twice_in_two_files_link(tmp_path):
    js.export_c(TABLE_MODELS["network"], tmp_path / "fan.h")
    js.export_c(DYNAMIC_MODELS["one channel"], tmp_path / "pump.h")
    includes = '#include "fan.h"\n#include "pump.h"\n' * 2
    calls = "float x[FAN_INPUTS] = {0}, y[1]; pump_state s; pump_init(&s, x, x); pump_step(&s, x, y);"
    (tmp_path / "a.c").write_text(
        f"{includes}int a(void) {{ {calls} fan_predict(x, y); return y[0] > 0; }}\n"
    )
    (tmp_path / "b.c").write_text(f"{includes}int a(void);\nint main(void) {{ {calls} return a(); }}\n")
    compiler("gcc", "-std=c99", *STRICT, "a.c", "b.c", folder=tmp_path)


def test_two_different_models_of_one_name_do_not_pass_for_each_other(tmp_path):
    for seed in range(2):
        js.export_c(handmade.linear(seed=seed), tmp_path / f"{seed}.h", name="pump")
    (tmp_path / "a.c").write_text('#include "0.h"\n#include "1.h"\n')
    with pytest.raises(AssertionError, match="redefinition"):
        compiler("gcc", "-c", "a.c", folder=tmp_path)


def test_the_top_comment_says_what_goes_in_and_comes_out(tmp_path):
    frame, coding = handmade.table()
    js.export_c(
        handmade.on_table(handmade.linear(7, 7), frame, coding, ["no", "yes"]), tmp_path / "2 pumps.h"
    )
    comment = (tmp_path / "2 pumps.h").read_text().partition("*/")[0]
    assert "void model_2_pumps_predict(const float *x, float *out)" in comment
    assert f"x[2]  'n1'; NaN counts as {frame['n1'].median():.9g}" in comment
    assert (
        "x[1]  'colour', as its text's number; NaN counts as 2, and any other value takes the average"
        in comment
    )
    assert "1 = 'green'" in comment
    assert "log-odds of 'yes' against 'no'" in comment
    # Seven weights, one bias and three medians.
    assert "7 multiplications." in comment
    assert "60 bytes" in comment


def test_onnx_names_its_columns_texts_and_classes(tmp_path):
    frame, coding = handmade.table()
    fitted = handmade.on_table(handmade.linear(7, 7), frame, coding, ["no", "yes"])
    facts = Onnx(fitted, tmp_path).session.get_modelmeta().custom_metadata_map
    assert {key: json.loads(text) for key, text in facts.items()} == {
        "columns": list(frame.columns),
        "texts": {"colour": ["*/ blue", "green", "red"], "valve": ["open", "shut"]},
        "classes": ["no", "yes"],
    }


def test_a_header_grows_with_the_budget_and_not_with_the_table(tmp_path):
    js.export_c(handmade.network(5000, (50,), 1, 40), tmp_path / "wide.h")
    assert (tmp_path / "wide.h").stat().st_size < 4000


@pytest.mark.parametrize("name", ["", "2x", "a-b", "x; int y", "größe", "pump\n"])
def test_a_name_must_be_an_identifier(tmp_path, name):
    with pytest.raises(ValueError, match="C identifier"):
        js.export_c(handmade.linear(), tmp_path / "pump.h", name=name)


def test_a_diverged_model_is_not_exported(exported):
    with pytest.raises(ValueError, match="NaN"):
        exported(dataclasses.replace(handmade.linear(), bias=np.array(np.nan)))


def test_a_header_that_needs_double_does_not_compile_where_that_has_32_bits(tmp_path):
    js.export_c(slow_lag(0.998), tmp_path / "pump.h")
    with pytest.raises(AssertionError, match="needs a 64-bit double"):
        compiler("avr-gcc", "-mmcu=atmega328p", "-c", "-x", "c", "pump.h", folder=tmp_path)


def test_the_entry_on_the_kept_columns_takes_them_alone(tmp_path):
    model = TABLE_MODELS["linear, wide"]
    X = handmade.rows(model)
    js.export_c(model, tmp_path / "pump.h")
    (tmp_path / "a.c").write_text(
        '#include "pump.h"\nfloat a(const float *x) { float y; pump_predict_kept(x, &y); return y; }\n'
    )
    compiler("gcc", "-shared", "-fPIC", "a.c", "-o", "a.so", folder=tmp_path)
    function = ctypes.CDLL(str(tmp_path / "a.so")).a
    function.restype = ctypes.c_float
    assert_close(
        np.array([function(row[model.mask].astype(np.float32).ctypes) for row in X], np.float32), model(X)
    )


COUNTING = """
#include <math.h>
#include <stdio.h>
static int products, quotients;
struct Counted { Counted(double = 0) {} };
#define SIGN(sign, result, action) static result operator sign(Counted, Counted) { action; return result(); }
SIGN(*, Counted, ++products) SIGN(/, Counted, ++quotients) SIGN(+, Counted, ) SIGN(-, Counted, )
SIGN(<, bool, ) SIGN(>, bool, )
static Counted operator-(Counted) { return 0; }
#define float Counted
#include "pump.h"
int main() {
    float x[400], y[9];
#ifdef PUMP_MAX_LAG
    pump_state s;
    pump_step(&s, x, y);
#else
    pump_predict(x, y);
#endif
    printf("%d multiplications and %d divisions", products, quotients);
}
"""


@pytest.mark.parametrize(
    "model", [TABLE_MODELS["network"], TABLE_MODELS["network, three layers"], handmade.narx()]
)
def test_the_comment_counts_the_operations_that_are_made(tmp_path, model):
    if isinstance(model, js.NARX):
        model = dataclasses.replace(model, noise=Noise(np.array([[0.7, 0, -0.2]]), np.array(0.9)))
    js.export_c(model, tmp_path / "pump.h", tolerance=1)
    (tmp_path / "a.cc").write_text(COUNTING)
    compiler("g++", "-w", "a.cc", "-o", "a", folder=tmp_path)
    assert (
        f"prediction: {subprocess.check_output(tmp_path / 'a', text=True)}."
        in (tmp_path / "pump.h").read_text()
    )
