import dataclasses
import decimal
import json

import numpy as np
import pandas as pd
import pytest

from jaxsparse.estimators.coding import Coding


@pytest.fixture
def table():
    return pd.DataFrame(
        {
            "size": [1.0, np.nan, 4.0, 10.0],
            "colour": ["red", "blue", None, "red"],
            "shape": ["box", "ball", "cone", "cone"],
            "lit": [True, False, True, True],
        }
    )


def test_text_is_one_hot_and_gaps_take_the_training_median(table):
    coding = Coding.learn(table)
    assert coding.names == ("size", "colour=red", "shape=ball", "shape=box", "shape=cone", "lit")
    assert coding.groups.tolist() == [0, 1, 2, 2, 2, 3]
    expected = [[1, 1, 0, 1, 0, 1], [4, 0, 1, 0, 0, 0], [4, 1, 0, 0, 1, 1], [10, 1, 0, 0, 1, 1]]
    assert coding.encode(table).tolist() == expected
    assert coding.encode(table.iloc[[1], ::-1]).tolist() == [expected[1]]


def test_medians_equal_numpys():
    rng = np.random.default_rng(0)
    numbers = np.where(rng.random((9, 40)) < 0.3, np.nan, rng.normal(size=(9, 40)))
    np.testing.assert_allclose(Coding.learn(pd.DataFrame(numbers)).fills, np.nanmedian(numbers, axis=0))


def test_weighted_medians_equal_those_of_repeats():
    rng = np.random.default_rng(0)
    numbers, weight = (
        np.where(rng.random((9, 40)) < 0.2, np.nan, rng.normal(size=(9, 40))),
        rng.integers(1, 4, 9),
    )
    expected = np.nanmedian(np.repeat(numbers, weight, axis=0), axis=0)
    np.testing.assert_allclose(Coding.learn(pd.DataFrame(numbers), weight / 7).fills, expected)


def test_only_needed_columns_must_be_there(table):
    coding = Coding.learn(table)
    assert coding.encode(table[["shape"]], [False, False, True, False])[0].tolist() == [0, 0, 0, 1, 0, 0]
    with pytest.raises(ValueError, match="lacks columns that the model needs: 'size'"):
        coding.encode(table.drop(columns="size"))


def test_unseen_text_counts_as_the_average_with_a_warning_or_is_refused(table):
    with pytest.warns(UserWarning, match="'star'.*average"):
        coded = Coding.learn(table).encode(table.assign(shape="star"))
    assert (coded[:, 2:5] == 1 / 3).all()
    with pytest.raises(ValueError, match="never saw"):
        Coding.learn(table[["shape"]], fill=False).encode(table.assign(shape="star"))


def test_other_spellings_find_their_level():
    coding = Coding.learn(pd.DataFrame({"code": ["1", "2", "AA", "aa"]}, dtype="category"))
    assert coding.cells(pd.DataFrame({"code": ["2.0", " 1", "aa"]})).ravel().tolist() == [1, 0, 3]


def test_rare_texts_share_a_level_which_new_ones_join():
    frame = pd.DataFrame({"town": [*"aaaabbbbccde"]})
    every = Coding.learn(frame, fill=False)
    coding, cells = every.pooling(every.cells(frame), np.ones(12))
    assert coding.names == ("town=(other)", "town=a", "town=b")
    np.testing.assert_array_equal(coding.expand(cells), np.eye(3)[np.repeat([1, 2, 0], 4)])
    assert coding.encode(pd.DataFrame({"town": ["c", "new"]})).tolist() == [[1, 0, 0]] * 2


def test_measurements_that_came_as_decimals_or_strings_are_numbers():
    frame = pd.DataFrame(
        {"price": map(decimal.Decimal, range(12)), "size": map(str, range(12)), "code": ["7", "8"] * 6}
    )
    assert Coding.learn(frame).levels == (None, None, ("7", "8"))


def test_it_survives_json(table):
    coding = Coding.learn(table)
    assert Coding(**json.loads(json.dumps(dataclasses.asdict(coding)))) == coding


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ([1.0, np.nan, 2.0], "row 1 of column 'a' is missing"),
        (["x", "y", None], "row 2 of column 'a' is missing"),
        ([1.0, np.inf, 2.0], "row 1 of column 'a' is infinity"),
        (["1", "2", "oops"], "row 2 of column 'a' is 'oops', not a number"),
        (pd.date_range("2020-01-01", periods=3), "column 'a' holds datetime"),
    ],
)
def test_bad_cells_are_named(cells, cause):
    frame = pd.DataFrame({"a": cells})
    with pytest.raises(ValueError, match=cause):
        Coding.learn(frame, fill=False).encode(frame)


def test_a_coding_too_large_for_memory_is_refused_by_name():
    frame = pd.DataFrame({"x": 1.0, "serial": pd.Categorical(np.arange(50_000))})
    with pytest.raises(ValueError, match="drop or coarsen 'serial'"):
        Coding.learn(frame).encode(frame)
