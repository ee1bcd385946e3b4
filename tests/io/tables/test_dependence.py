import numpy as np
import pandas as pd
import pytest

from jaxsparse.io.tables import Reading, read_table
from jaxsparse.io.tables.dates import read_times
from jaxsparse.io.tables.dependence import read_groups, repeating_identifier, rising_date

ROWS = np.arange(120)
DAYS = pd.Series(pd.date_range("1998-03-01 09:30", periods=120, freq="41D"))


def table(**columns):
    text = pd.DataFrame(columns).assign(y=0.5).to_csv(index=False)
    return read_table(text.encode(), Reading(header=True, delimiter=","), source="table")


@pytest.mark.parametrize(
    "spelling",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%Y-%m", "%Y-%m-%dT%H:%M:%S+02:00", "%YM%m"),
        *("%d.%m.%Y", "%d/%m/%Y %H:%M", "%m/%d/%Y", "%m/%d/%y %I:%M %p", "%d.%m.%y"),
        *("%d-%b-%y", "%b-%y", "%B %Y", "%B %d, %Y", "%a, %d %b %Y"),
    ],
)
def test_dates_sort_however_they_are_written(spelling):
    order = np.random.default_rng(0).permutation(120)
    times = read_times(table(when=DAYS.dt.strftime(spelling).to_numpy()[order]), "when")
    np.testing.assert_array_equal(times.argsort().argsort(), order)


def test_a_sorted_file_settles_day_or_month_and_an_unsorted_one_is_refused():
    dates = np.array([f"{day}/{month}/2024" for month in range(1, 7) for day in (1, 5, 9)])
    assert (np.diff(read_times(table(when=dates), "when")) > 0).all()
    with pytest.raises(ValueError, match="day or the month first"):
        read_times(table(when=np.roll(dates, 4)), "when")


def test_a_cell_that_is_no_date_is_named():
    with pytest.raises(ValueError, match="row 4, column 'when': 'soon'"):
        read_times(table(when=["2024-01-01", "2024-01-02", "soon", "2024-01-04"]), "when")


@pytest.mark.parametrize(
    ("name", "cells", "is_found"),
    [
        ("id", ROWS // 4, True),
        ("Subject", ROWS % 8 + 300, True),
        ("PatientID", [f"P{row // 10}" for row in ROWS], True),
        ("store_id", ROWS % 30, True),
        ("id", ROWS, False),
        ("category_id", ROWS % 6, False),
        ("subject", np.resize(["art", "law", "maths", "music", "latin", "greek"], 120), False),
        ("age", ROWS // 4, False),
        ("id", ROWS * (ROWS > 60), False),
    ],
)
def test_a_repeating_identifier(name, cells, is_found):
    assert repeating_identifier(table(**{name: cells}), [name]) == (name if is_found else None)


@pytest.mark.parametrize(
    ("name", "cells", "is_found"),
    [
        ("seen", DAYS, True),
        ("seen", DAYS[::-1].to_numpy(), True),
        ("Year", 1950 + ROWS // 4, True),
        ("timestamp", 1_700_000_000 + 60 * ROWS, True),
        ("born", np.roll(DAYS, 9), False),
        ("time", ROWS, False),
        ("date", ["2024-01-01"] * 120, False),
    ],
)
def test_a_rising_date(name, cells, is_found):
    assert rising_date(table(**{name: cells}), [name]) == (name if is_found else None)


def test_long_identifiers_stay_apart_and_each_empty_one_is_alone():
    cells = ["90071992547409921", "90071992547409922", "", "90071992547409921", ""]
    assert read_groups(table(id=cells), "id").tolist() == [0, 1, 2, 0, 3]


def test_dates_that_cannot_be_read_are_not_passed_over_in_silence(caplog):
    with caplog.at_level("INFO"):
        assert rising_date(table(seen=[*DAYS[:50].astype(str), "soon"]), ["seen"]) is None
    assert "'seen' does not shape the folds. table, row 52" in caplog.text
