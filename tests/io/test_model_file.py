import dataclasses
import json
import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import safetensors
import safetensors.numpy
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import RepeatedKFold, TimeSeriesSplit

import jaxsparse as js
from tests import handmade


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


def reloaded(fitted, path):
    js.save(fitted, path)
    return js.load(path)


def assert_same_model(loaded, model):
    assert jax.tree.structure(loaded) == jax.tree.structure(model)
    for found, expected in zip(jax.tree.leaves(loaded), jax.tree.leaves(model), strict=True):
        assert isinstance(found, jax.Array) == isinstance(expected, jax.Array)
        np.testing.assert_array_equal(found, expected, strict=found.dtype.kind != "i")


MODELS = [
    handmade.linear(),
    handmade.linear(5, 0),
    handmade.linear(9, 4, (3,)),
    handmade.network(),
    handmade.network(5, (7, 4), 2, 45, activation="relu", span=False, inhibition=False),
    handmade.narx([[1, 2], [5]], [[0], [], [3, 40]], 2, 3),
    handmade.narx(4, 0, inputs=0, hidden=()),
]


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("array", [np.asarray, jnp.asarray, lambda leaf: leaf.T.copy().T])
def test_a_model_comes_back_as_it_went_in(path, model, array):
    model = jax.tree.map(array, model)
    assert_same_model(reloaded(model, path), model)


def test_float64_is_not_lost_where_jax_has_it_off(path):
    with jax.enable_x64(True):
        js.save(jax.tree.map(jnp.asarray, MODELS[0]), path)
    assert_same_model(js.load(path), MODELS[0])


@pytest.mark.parametrize(
    "classes",
    [
        np.array(handmade.ODD_NAMES[:3]),
        np.array(["1", "b", "c"], object),
        np.array([-1, 0, 2**62]),
        np.array([1, 2, 3], np.uint8),
        np.array([1.0, 2.0, 3.0]),
        np.array([False, True]),
        np.array(["2020-01-01", "2021-01-01"], "datetime64[ns]"),
    ],
)
def test_labels_keep_their_type(path, classes):
    fitted = handmade.estimator(handmade.linear(outputs=(3,) if len(classes) == 3 else ()), classes)
    X = handmade.rows(fitted.model_)
    np.testing.assert_array_equal(reloaded(fitted, path).predict(X), fitted.predict(X), strict=True)


def test_names_coding_and_results_come_back(path):
    frame, coding = handmade.table()
    fitted = handmade.on_table(handmade.linear(7, 7), frame, coding)
    fitted.cv_results_ = {"budget": np.arange(6)[::2], "validation_loss": np.array([np.nan, 2, np.inf])}
    fitted.target_name_, fitted.file_columns_ = "a\nb", list(handmade.ODD_NAMES)
    loaded = reloaded(fitted, path)
    np.testing.assert_equal(vars(loaded) | {"model_": None}, vars(fitted) | {"model_": None})
    np.testing.assert_array_equal(loaded.predict(frame), fitted.predict(frame))


@pytest.mark.parametrize(
    "settings",
    [
        {"budget": range(1, 9, 2), "keep": ("a", 2), "ridge": np.inf, "class_weight": {0: 2.0, "b": 1}},
        {"budget": [1, 2], "groups": np.array([0, 0, 1]), "cv": TimeSeriesSplit(3, gap=2)},
        {"cv": RepeatedKFold(n_splits=3, n_repeats=2, random_state=4), "groups": np.array(["a", "b"])},
        {"cv": [(np.arange(3), np.arange(3, 5))], "random_state": None},
    ],
)
def test_settings_come_back(path, settings):
    fitted = handmade.estimator(handmade.linear(), [0, 1]).set_params(**settings)
    assert repr(clone(reloaded(fitted, path)).get_params()) == repr(fitted.get_params())


def test_a_setting_that_needs_a_pickle_is_left_out_with_a_warning(path):
    fitted = handmade.estimator(handmade.linear()).set_params(random_state=np.random.RandomState(1))
    with pytest.warns(UserWarning, match="random_state= is not saved"):
        assert reloaded(fitted, path).random_state == js.SparseLinearRegressor().random_state


def test_saving_again_gives_the_same_bytes(path):
    loaded = reloaded(handmade.on_table(handmade.linear(7, 7), *handmade.table(), ["a", "b"]), path)
    first = path.read_bytes()
    js.save(loaded, path)
    assert path.read_bytes() == first


@pytest.mark.parametrize(
    ("thing", "error", "cause"),
    [
        (js.SparseLinearRegressor(), NotFittedError, "not fitted"),
        (dataclasses.replace(MODELS[0], bias=np.array(np.nan)), ValueError, "NaN"),
        (dataclasses.replace(MODELS[0], weights=np.ones(6)), ValueError, "mask leaves out"),
        (jax.tree.map(lambda leaf: leaf[None], MODELS[0]), ValueError, "stack"),
        (jax.tree.map(lambda leaf: leaf[None], MODELS[5]), ValueError, "stack"),
        (js.Run(MODELS[0], None, None, 0, 0), TypeError, r"pass its \.model"),
        ({"w": np.ones(3)}, TypeError, "not a dict"),
    ],
)
def test_what_cannot_be_saved_leaves_the_old_file(path, thing, error, cause):
    path.write_bytes(b"old")
    with pytest.raises(error, match=cause):
        js.save(thing, path)
    assert [file.read_bytes() for file in path.parent.iterdir()] == [b"old"]


def test_a_file_cut_anywhere_is_refused(path):
    js.save(MODELS[0], path)
    whole = path.read_bytes()
    for length in range(0, len(whole), 7):
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match="truncated"):
            js.load(path)


@pytest.mark.parametrize(
    "content", [b"a,b\n1,2\n", pickle.dumps([1] * 9), safetensors.numpy.save({"w": np.ones(2)})]
)
def test_a_foreign_file_is_refused(path, content):
    path.write_bytes(content)
    with pytest.raises(ValueError, match="not a jaxsparse model"):
        js.load(path)


def test_a_missing_file_and_a_folder_are_named(path):
    with pytest.raises(FileNotFoundError, match=path.name):
        js.load(path)
    with pytest.raises(OSError, match=path.parent.name):
        js.load(path.parent)


def parts_of(fitted, path):
    js.save(fitted, path)
    with safetensors.safe_open(path, "numpy") as file:
        record = json.loads(file.metadata()["jaxsparse"])
    del record["checksum"]
    return record, safetensors.numpy.load(path.read_bytes())


def load_parts(record, tensors, path):
    path.write_bytes(safetensors.numpy.save(tensors, {"jaxsparse": json.dumps(record)}))
    return js.load(path)


def test_no_flipped_bit_changes_a_prediction_in_silence(path):
    frame, coding = handmade.table()
    fitted = handmade.on_table(handmade.linear(7, 7), frame, coding)
    js.save(fitted, path)
    whole, expected, refused = path.read_bytes(), fitted.predict(frame), 0
    for place in range(len(whole)):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 1 << place % 8]) + whole[place + 1 :])
        try:
            loaded = js.load(path)
        except ValueError:
            refused += 1
        else:
            np.testing.assert_array_equal(loaded.predict(frame), expected)
    assert refused > 0.95 * len(whole)


def test_a_newer_format_says_to_upgrade(path):
    with pytest.raises(ValueError, match=r"version 3.*newer.*upgrade"):
        load_parts({"format_version": 3}, {}, path)


@pytest.mark.parametrize("model", [MODELS[0], MODELS[2], MODELS[4], MODELS[5]])
def test_any_tensor_that_does_not_fit_is_noticed(path, model):
    record, tensors = parts_of(model, path)
    for name, tensor in tensors.items():
        longer = np.concatenate([np.atleast_1d(tensor)] * 2)
        if tensor.dtype.kind == "i":
            changes = [tensor + 1000, tensor - 1000, tensor * 1.0, 0 * tensor]
        else:
            changes = [np.array(tensor * np.nan), tensor.astype(int)]
        others = {key: value for key, value in tensors.items() if key != name}
        for changed in [others, *({**others, name: change} for change in [longer, tensor[None], *changes])]:
            with pytest.raises(ValueError, match="is damaged"):
                load_parts(record, changed, path)


@pytest.mark.parametrize(
    ("part", "change"),
    [
        ("model", {"kind": "forest"}),
        ("model", {"connections": 99}),
        ("estimator", {"task": "identification"}),
        ("estimator", {"column_count": 4}),
        ("estimator", {"columns": ["a"]}),
        ("estimator", {"classes": {"array": ["str", ["a", "b", "c"]]}}),
        ("estimator", {"coding": None}),
        ("estimator", {"budget": None}),
        ("estimator", {"settings": {"cv": {"splitter": ["train_test_split", {"dict": []}]}}}),
    ],
)
def test_a_record_that_does_not_fit_is_noticed(path, part, change):
    record, tensors = parts_of(handmade.on_table(handmade.linear(7, 7), *handmade.table(), ["a", "b"]), path)
    record[part] |= change
    with pytest.raises(ValueError, match="is damaged"):
        load_parts(record, tensors, path)


@pytest.mark.parametrize(
    "change",
    [
        {"layers": [6, 7, 2]},
        {"layers": []},
        {"activation": "step"},
        {"span": False},
        {"flat": True},
        {"output_lags": [[0, 2], [5]]},
        {"output_lags": [[2, 1], [5]]},
        {"output_lags": [[1, 2, 5]]},
        {"input_lags": [[0], [], [3]]},
        {"input_lags": [[0], [], [-3, 40]]},
    ],
)
def test_layers_and_lags_that_do_not_fit_are_noticed(path, change):
    record, tensors = parts_of(MODELS[5], path)
    record["model"] |= change
    with pytest.raises(ValueError, match="is damaged"):
        load_parts(record, tensors, path)


def test_a_trained_estimator_keeps_every_attribute(path):
    frame, _ = handmade.table()
    fitted = js.SparseLinearClassifier(2, missing="median").fit(frame, frame["n0"] > 50)
    loaded = reloaded(fitted, path)
    assert vars(loaded).keys() == vars(fitted).keys()
    np.testing.assert_array_equal(loaded.predict_proba(frame), fitted.predict_proba(frame))
