import dataclasses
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


def test_only_needed_columns_must_be_there(table):
    coding = Coding.learn(table)
    assert coding.encode(table[["shape"]], [False, False, True, False])[0].tolist() == [0, 0, 0, 1, 0, 0]
    with pytest.raises(ValueError, match="lacks columns that the model needs: 'size'"):
        coding.encode(table.drop(columns="size"))


def test_unseen_text_counts_as_the_most_common_with_a_warning(table):
    with pytest.warns(UserWarning, match="'star'.*'cone'"):
        coded = Coding.learn(table).encode(table.assign(shape="star"))
    assert (coded[:, 2:5] == [0, 0, 1]).all()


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


def test_the_rows_of_a_fold_give_the_width_of_the_whole_table(table):
    table = table.astype({"shape": "category"})
    assert Coding.learn(table[:2]).names == Coding.learn(table).names
