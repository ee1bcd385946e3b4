import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import GroupKFold, TimeSeriesSplit

from jaxsparse.run.folds import Splitting

KEY = jax.random.key(3)
LABELS = st.lists(st.integers(0, 11), min_size=20, max_size=60).filter(lambda cells: len(set(cells)) > 5)


def test_counted_folds_are_stratified_shuffled_and_skip_weightless_rows():
    y, weight = np.repeat([0, 1, 0], [40, 10, 5]), np.repeat([1, 0], [50, 5])
    held_out = Splitting(5, labels=y).folds(weight, KEY)[:, 1]
    assert (held_out.sum(0) == weight).all()
    assert (held_out @ y == 2).all()
    assert (held_out != Splitting(5, labels=y).folds(weight, jax.random.key(0))[:, 1]).any()


@pytest.mark.parametrize(
    ("splitter", "groups"), [(TimeSeriesSplit(3), None), (GroupKFold(3), np.arange(20) // 4)]
)
def test_splitters_decide_both_parts(splitter, groups):
    counts = Splitting(splitter, np.zeros(20), groups=groups).folds(np.ones(20), KEY)
    found = [[np.flatnonzero(part).tolist() for part in fold] for fold in counts]
    assert found == [[part.tolist() for part in fold] for fold in splitter.split(np.zeros(20), groups=groups)]


@given(LABELS, st.sampled_from([3, GroupKFold(3)]))
def test_no_group_is_on_both_sides_of_a_fold_or_of_one_within_it(groups, cv):
    groups = np.array(groups)
    splitting = Splitting(cv, groups, groups=groups)
    outer = splitting.folds(np.ones(len(groups)), KEY) > 0
    assert (outer[:, 1].sum(0) == 1).all()
    inner = (splitting.inner(outer[0, 0], KEY) > 0) & outer[0, 0]
    assert len(inner) >= 2
    for training, held in (*outer, *inner):
        assert held.any()
        assert not set(groups[training]) & set(groups[held])


@given(LABELS)
def test_time_folds_train_on_all_that_is_earlier_and_nothing_else(times):
    times = np.array(times)
    folds = Splitting(4, times=times).folds(np.ones(len(times)), KEY) > 0
    assert folds[0, 1][times.argmax()]
    for training, held in folds:
        assert (training == (times < times[held].min())).all()


def test_with_groups_and_times_a_fold_is_later_and_of_new_groups():
    times, groups = np.arange(60), np.arange(60) // 7
    for training, held in Splitting(3, groups=groups, times=times).folds(np.ones(60), KEY) > 0:
        assert times[training].max() < times[held].min()
        assert not set(groups[training]) & set(groups[held])
    with pytest.raises(ValueError, match="both later and of new groups"):
        Splitting(3, groups=times % 4, times=times).folds(np.ones(60), KEY)


@pytest.mark.parametrize(
    ("splitting", "cause"),
    [
        (Splitting(3, groups=[1, 2]), "one value for each of the 4 rows"),
        (Splitting(3, groups=[1, 1, 2, 2]), "there are 2 groups"),
        (Splitting(2, times=[1, 2, np.nan, 4]), "times holds missing values"),
        (Splitting(2, groups=np.array(["a", None, "b", "c"], object)), "groups holds missing values"),
        (Splitting(TimeSeriesSplit(2), times=[1, 2, 3, 4]), "times need a count"),
    ],
)
def test_what_cannot_be_split_is_named(splitting, cause):
    with pytest.raises(ValueError, match=cause):
        splitting.folds(np.ones(4), KEY)


def test_a_fold_without_rows_is_refused_and_one_without_weight_is_dropped():
    weight, full = np.array([1.0, 1, 1, 0]), ([0, 1], [2])
    with pytest.raises(ValueError, match="every fold needs rows"):
        Splitting([full, ([0, 1], np.zeros(0, int))]).folds(weight, None)
    assert Splitting([full, ([0, 1], [3])]).folds(weight, None).tolist() == [[[1, 1, 0, 0], [0, 0, 1, 0]]]
