import numpy as np
import pandas as pd
import pytest

from jaxsparse.io.tables import read_table
from jaxsparse.io.tables.inputs import input_frame
from jaxsparse.io.tables.matching import model_frame
from jaxsparse.io.tables.target import read_target

ROWS = 60
RANDOM = np.random.default_rng(0)
NOISE = RANDOM.normal(size=ROWS).round(4)
SERIALS = RANDOM.permutation(ROWS) * 37 + 100_000
DAYS = pd.date_range("2024-01-01", periods=ROWS)


def table_of(header=True, **columns):
    frame = pd.DataFrame({**{name: np.resize(cells, ROWS) for name, cells in columns.items()}, "x": NOISE})
    return read_table(frame.to_csv(index=False, header=header).encode(), source="t.csv")


@pytest.mark.parametrize(
    ("name", "cells", "reason"),
    [
        ("who", [f"P{row}" for row in range(ROWS)], "identifiers"),
        ("PassengerId", SERIALS, "identifiers"),
        ("patient_id", SERIALS[:25], "identifiers"),
        ("", range(ROWS), "identifiers"),
        ("ticket", [f"A/{n}" if n % 4 == 0 else n for n in SERIALS], "identifiers"),
        *(
            ("when", DAYS[:5].strftime(form), "dates")
            for form in ("%F", "%d.%m.%Y", "%d %b %Y", "%F %T", "%T")
        ),
        ("Date", range(45292, 45292 + ROWS), "dates"),
        ("unused", ["", "?"], "empty"),
    ],
)
def test_columns_that_are_no_inputs_are_left_out_with_a_note(name, cells, reason, caplog):
    table = table_of(**{name: cells})
    with caplog.at_level("INFO", "jaxsparse"):
        assert list(input_frame(table, table.names)) == ["x"]
    assert f"Left out as {reason}" in caplog.text
    assert list(input_frame(table, table.names, wanted=table.names[:1])) == table.names


@pytest.mark.parametrize("name", ["price", "acid", "valid", "update", "timestamp"])
def test_distinct_whole_numbers_under_another_name_are_an_input(name):
    table = table_of(**{name: SERIALS})
    assert input_frame(table, table.names)[name].tolist() == SERIALS.tolist()


@pytest.mark.parametrize("name", ["NO", "key", "ID", "spent_to_date"])
def test_a_name_alone_drops_no_readings(name):
    table = table_of(**{name: RANDOM.choice(900, ROWS - 9 * (name == "ID"), replace=False) + 20})
    assert name in input_frame(table, table.names)


def test_unnamed_serial_numbers_are_left_out():
    table = table_of(header=False, a=SERIALS, b=SERIALS % 100)
    assert list(input_frame(table, table.names)) == ["column2", "column3"]


@pytest.mark.parametrize(
    ("cells", "categories"),
    [
        (["0", "1", "2", "3+"], ["0", "1", "2", "3+"]),
        (["None", "Mild", "NA"], ["Mild", "None"]),
        (["+", "-"], ["+", "-"]),
        (["yes", "yes", "Yes", "no", "no", "NO", "no."], ["no", "yes"]),
        (["AA", "Aa", "aa"], ["AA", "Aa", "aa"]),
    ],
)
def test_categories(cells, categories):
    table = table_of(a=cells)
    assert input_frame(table, table.names)["a"].cat.categories.tolist() == categories


@pytest.mark.parametrize(
    "cells",
    [
        [*NOISE[:9], "oops", *NOISE[10:]],
        [*[1, 2, 3] * 3, "oops", *[1, 2] * 25],
        [*NOISE[:9], *["oops"] * 35, *NOISE],
    ],
)
def test_stray_words_among_numbers_are_an_error_and_not_a_retyped_column(cells):
    table = table_of(a=cells)
    with pytest.raises(ValueError, match=r"row 11, column 'a': 'oops' is not a number.*--text or --drop"):
        input_frame(table, table.names)
    assert input_frame(table, table.names, text=["a"])["a"].dtype == "category"


@pytest.mark.parametrize(
    ("name", "cells", "is_classes"),
    [
        ("y", ["a", "b", "c"], True),
        ("y", [0.5, 1.5], True),
        ("y", [3, 5, 6, 8], True),
        ("label", range(15), True),
        ("hospital", [0] * 20 + [1] * 5 + [2, 2, 3, 4, 8], False),
        ("label", [0] * 20 + [1] * 5 + [2, 2, 3, 4, 8], True),
        ("y", range(9), True),
        ("y", [0] * 20 + [1] * 5 + [2], True),
        ("y", range(15), False),
        ("y", [0.5, 1.0, 1.5], False),
    ],
)
def test_the_task_follows_the_target(name, cells, is_classes):
    assert read_target(table_of(**{name: cells}), name).is_classes == is_classes


def test_the_task_can_be_overridden():
    assert not read_target(table_of(y=[1, 2, 3]), "y", classes=False).is_classes
    assert read_target(table_of(y=[0.5, 1.0, 1.5]), "y", classes=True).values[:3].tolist() == [
        "0.5",
        "1.0",
        "1.5",
    ]


@pytest.mark.parametrize(
    "labels", [["1", "2"], ["1.0", "0.0"], ["01", "02"], ["+1", "-1"], ["TRUE", "FALSE"]]
)
def test_labels_print_as_the_file_spells_them(labels):
    target = read_target(table_of(y=[*labels, "?"]), "y")
    assert [str(label) for label in target.values[:2].tolist()] == labels
    assert target.present[:3].tolist() == [True, True, False]


@pytest.mark.parametrize(
    ("cells", "cause"), [(["a"], "one class"), ([""], "is empty"), ([f"P{n}" for n in SERIALS], "too many")]
)
def test_a_target_that_cannot_be_learnt_is_named(cells, cause):
    with pytest.raises(ValueError, match=cause):
        read_target(table_of(y=cells), "y")


def test_a_new_table_takes_the_models_names():
    table = table_of(CODE=["2.0", "1"], Lit=["TRUE", "false"], Colour=["RED", "teal"], junk=["oops", 1])
    columns, levels = ["colour", "code", "lit", "junk"], [("blue", "red"), ("1", "2"), None, None]
    frame = model_frame(table, columns, [True, True, True, False], levels, gaps=True)
    assert frame[:2].to_dict("list") == {"lit": [1, 0], "colour": ["RED", "teal"], "code": ["2.0", "1"]}


def test_one_column_does_not_stand_in_for_its_namesake_in_another_case():
    with pytest.raises(ValueError, match="lacks columns that the model needs: 'X'"):
        model_frame(table_of(), ["x", "X"], [True, True], [None, None], gaps=True)
