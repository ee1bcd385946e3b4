import bz2
import csv
import decimal
import gzip
import io
import lzma
import sys

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxsparse.io.tables import Reading, read_table

NAMES = ["Größe", "price", "city", "y"]
ROWS = [
    [1.5, 1234.5, "Köln", 3],
    [-0.25, 20.0, "Rome", 4],
    [2.125, None, "Köln", 1200],
    [7.0, 999.75, "Oslo", -6],
    [0.5, 1000000.5, "Rome", 7],
    [3.75, 3.0, "Oslo", 8],
]
NUMBERS = np.array([[row[0], row[1], row[3]] for row in ROWS], float)


def lines(delimiter=",", spell=str, gap="", quoting=csv.QUOTE_MINIMAL):
    text = io.StringIO()
    cells = [[gap if c is None else c if isinstance(c, str) else spell(c) for c in row] for row in ROWS]
    csv.writer(text, delimiter=delimiter, lineterminator="\n", quoting=quoting).writerows([NAMES, *cells])
    return text.getvalue().splitlines()


def joined(*parts, end="\n"):
    return "".join(line + end for part in parts for line in ([part] if isinstance(part, str) else part))


def german(number):
    return f"{number:,}".translate(str.maketrans(",.", ".,"))


def workbook(*sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    data = io.BytesIO()
    book.save(data)
    return data.getvalue()


HEADER, *BODY = lines()
CLEAN = joined(HEADER, BODY)
FORMS = {
    "clean": CLEAN,
    "crlf": joined(lines(), end="\r\n"),
    "cr": joined(lines(), end="\r"),
    "no last line end": CLEAN[:-1],
    "tabs": joined(lines("\t")),
    "bars": joined(lines("|")),
    "runs of spaces": joined([" " + line.replace(",", " \t  ") + " " for line in lines(gap="?")]),
    "spaces after commas": CLEAN.replace(",", ", "),
    "all quoted": joined(lines(quoting=csv.QUOTE_ALL)),
    "decimal commas": joined(lines(";", lambda n: str(n).replace(".", ","))),
    "quoted decimal commas": joined(lines(",", lambda n: f"{n:.4f}".replace(".", ","))),
    "thousands points": joined(lines(";", german)),
    "thousands commas": joined(lines(",", "{:,}".format)),
    "thousands spaces": joined(lines("\t", lambda n: german(n).replace(".", "\u00a0"))),
    "accounts": joined(lines(",", lambda n: f"${n:,.3f}" if n > 0 else f"(${-n:,.3f})")),
    "padded with NUL": CLEAN.replace("Oslo", "Oslo\0", 1),
    "typographic minus": CLEAN.replace("-", "−"),
    "fortran": joined(lines(" ", lambda n: f"{n:.9E}".replace("E", "D"), gap="NaN")),
    "title": joined("Prices, by city", "", HEADER, BODY),
    "padded title": joined("Prices,,,", ",,,", HEADER, BODY),
    "details": joined("# Exported: today", "Rate,100,,", "sep=,", HEADER, BODY),
    "group names": joined("Inputs,,Other,", HEADER, BODY),
    "units": joined(HEADER, "cm,EUR,,kg", BODY),
    "numpy header": joined(f"# {HEADER}", BODY),
    "numpy header with spaces": joined("# " + joined(lines(" ", gap="nan"))),
    "empty rows": joined("", HEADER, BODY[:2], "", "  ", ",,,", BODY[2:], "", ",,,"),
    "trailing separators": joined(lines(), end=",\n"),
    "trailing separators in the data": joined(HEADER, [f"{line}," for line in BODY]),
    "totals": joined(HEADER, BODY, "Total,1002257.75,,1216"),
    "footnote": joined(HEADER, BODY, "", "Source: a survey"),
    "names with spaces and capitals": joined(" GRÖSSE , Price,CITY ,Y", BODY),
    "decomposed accents": CLEAN.replace("ö", "o\u0308"),
    **{name: CLEAN.encode(name) for name in ("utf-8-sig", "cp1252", "utf-16", "utf-16-le", "utf-32")},
    **{packer.__name__: packer.compress(CLEAN.encode()) for packer in (gzip, bz2, lzma)},
    "xlsx": workbook([NAMES, *ROWS]),
    "xlsx with a title and a margin": workbook(
        [], [[], [None, "Prices"], *([None, *r] for r in [NAMES, *ROWS])]
    ),
    "parquet": pd.DataFrame(ROWS, index=list("abcdef"), columns=NAMES).to_parquet(),
}


def table_of(content, expected=(), **reading):
    data = content.encode() if isinstance(content, str) else content
    return read_table(data, Reading(**reading), expected, "t.csv")


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_table(form, tmp_path):
    path = tmp_path / "table"
    path.write_bytes(FORMS[form].encode() if isinstance(FORMS[form], str) else FORMS[form])
    table = read_table(path, expected=["y"])
    size, price, city, y = map(table.find, NAMES)
    np.testing.assert_array_equal(table.numbers([size, price, y]), NUMBERS)
    assert table.texts(city).tolist() == [row[2] for row in ROWS]
    assert len(table.names) == 4


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(FORMS["gzip"])))
    assert read_table("-").names == NAMES


@pytest.mark.parametrize("form", ["clean", "runs of spaces", "decimal commas"])
def test_with_no_header_columns_go_by_position_and_no_row_is_lost(form):
    table = table_of(FORMS[form].split("\n", 1)[1])
    assert (table.names, table.has_header) == (["column1", "column2", "column3", "column4"], False)
    np.testing.assert_array_equal(
        table.numbers([table.find(name) for name in ("1", "column2", "-1")]), NUMBERS
    )


def test_spaces_part_numbers_with_decimal_commas():
    table = table_of("1,5 2,25 7\n-0,5 3,75 8\n2,5 1,5 9\n")
    np.testing.assert_array_equal(
        table.numbers(table.names), [[1.5, 2.25, 7], [-0.5, 3.75, 8], [2.5, 1.5, 9]]
    )


@pytest.mark.parametrize(
    ("text", "names", "rows"),
    [
        ("a,b\nx,y\nx,z\nw,y\n", ["a", "b"], 3),
        ("x,y\nx,z\nw,y\n", ["column1", "column2"], 3),
        ("0,1,2\n5,3,8\n4,4,1\n", ["0", "1", "2"], 2),
        ("400,410,420,sugar\n0.3,0.1,0.2,5\n0.1,0.4,0.2,6\n", ["400", "410", "420", "sugar"], 2),
        ("name,2019,2020,2021\nx,3,1,2\ny,1,4,2\n", ["name", "2019", "2020", "2021"], 2),
        (",a\n0,1.5\n1,2.5\n", ["column1", "a"], 2),
        ('"a" "b"\n"1" 5 6\n"2" 7 8\n"3" 9 1\n', ["column1", "a", "b"], 3),
        ("a,a,b\n1,2,3\n", ["a", "a (2)", "b"], 1),
        ("mean radius\n1.5\n2\n", ["mean radius"], 2),
        ('"a\nb",c\n1,2\n', ["a\nb", "c"], 1),
        ("Run 3 of the pump\n1 2\n3 4\n", ["column1", "column2"], 2),
        ("size,grade\n1,Average\n2,Good\n3,Average\n", ["size", "grade"], 3),
        ("grade,size\nAverage,1\nGood,2\nAverage,3\n", ["grade", "size"], 3),
        ("grade,size\nPoor,1\nGood,2\nAverage,3\n", ["grade", "size"], 3),
        ("name,size\nAnn Lee,1\nBo Li,2\nCy Orr,\n", ["name", "size"], 3),
        ("id,a,b\nP1,?,?\nP2,1,2\nP3,3,4\n", ["id", "a", "b"], 3),
        ("P1,?,?\nP2,1,2\nP3,3,4\n", ["column1", "column2", "column3"], 3),
        ("1,,,\n2,1,2,3\n3,3,4,5\n", ["column1", "column2", "column3", "column4"], 3),
        ("colour,a\n#ff0000,1\n#00ff00,2\n", ["colour", "a"], 2),
        ("# of rooms,a\n3,1\n4,2\n", ["# of rooms", "a"], 2),
    ],
)
def test_the_header_is_told_from_the_data(text, names, rows):
    table = table_of(text)
    assert (table.names, len(table)) == (names, rows)


def test_an_expected_name_marks_a_header_of_numbers():
    assert table_of("kind,7,3\nx,1,2\nz,3,4\n", ["Kind"]).names == ["kind", "7", "3"]
    assert table_of("land,1999,2000\nx,1,2\nz,3,4\n", ["2000"]).names == ["land", "1999", "2000"]


def test_a_record_that_holds_an_expected_name_is_no_header():
    table = table_of("car,price,urban\nVan,1.5,urban\nBus,2.5,rural\nVan,3,urban\n", ["urban"])
    assert (table.names, len(table)) == (["car", "price", "urban"], 3)


def test_an_expected_name_tells_the_delimiter_from_commas_within_cells():
    table = table_of("who;T, °C\n" + "Lee, Ann;1,5\n" * 9, ["T, °C"])
    assert table.numbers(["T, °C"]).ravel().tolist() == [1.5] * 9


def test_options_override_what_the_file_suggests():
    table = table_of("junk\n7:3\n1:2\n", skip=1, header=True, delimiter=":")
    assert (table.names, table.rows.tolist()) == (["7", "3"], [3])
    assert table_of("Цена,y\n1,2\n".encode("cp1251"), encoding="cp1251").names == ["Цена", "y"]
    assert table_of(workbook([["a"], [1]], [["b"], [2]]), sheet="sheet1").names == ["b"]


@pytest.mark.parametrize(
    ("text", "decimal", "first"),
    [
        ("a,b\n1.234,5\n", None, 1.234),
        ("a;b\n1.234;0.5\n", None, 1.234),
        ("a;b\n1.234;0,5\n", None, 1234),
        ("a;b\n1,234;0,5\n", None, 1.234),
        ('a,b\n"1,234",0.5\n', None, 1234),
        ('a,b\n"1,234","1,000,000"\n', None, 1234),
        ('a,b\n1.234,"2,5"\n', None, 1.234),
        ("a;b\n1,234;5\n", ",", 1.234),
        ("a;b\n1,234;5\n", ".", 1234),
        ("a;b\n1.234;5\n", ",", 1234),
    ],
)
def test_an_unclear_mark_is_settled_by_the_other_cells_or_the_user(text, decimal, first):
    assert table_of(text, decimal=decimal).numbers(["a"]).item() == first


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("a;b\n1,234;5\n", "row 2, column 'a': '1,234' may be in thousands.*--decimal"),
        ("a;b\n1.234;5\n", "row 2, column 'a': '1.234' may be in thousands"),
        ("a,b\n1,2\n\noops,4\n5,6\n7,8\n", "row 4, column 'a': 'oops' is not a number"),
        ("a,b\noops,2\n3,4\n5,6\n", "row 2, column 'a': 'oops' is not a number"),
        ("a,b\n1,2\n3,4\noops,6\n", "row 4, column 'a': 'oops' is not a number"),
        ("a,b\n1,2\noops,4\n", "row 3, column 'a': 'oops' is not a number"),
        ("a\noops\n1\n2\n3\n", "row 2, column 'a': 'oops' is not a number"),
        ("oops,2\n3,4\n5,6\n", "row 1, column 'column1': 'oops' is not a number"),
        ("a,b\n1,2\n1e999,4\n", "row 3, column 'a': '1e999' is not a finite number"),
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n9,1,2\n", "row 3 has 2 cells, but the table has 3 columns"),
        ("a,b\n1,5,2\n7,5,3\n2,5,8\n", "row 2 has 3 cells, but the table has 2 columns"),
        ('a,b\n1,"x\n2,y\n3,z\n', "row 2 has a misplaced or unclosed quote"),
        (workbook([[], ["a", "b"], [1, 2], ["#DIV/0!", 3], [4, 5], [6, 7]]), "row 4, column 'a': '#DIV/0!'"),
        ("", "the file is empty"),
        ("\n \n", "the file is empty"),
        ("a,b\n", "no rows of data"),
        (bytes(range(256)) * 9, "not text"),
        (FORMS["xlsx"][:500], "not a workbook"),
        (FORMS["parquet"][:500], "Parquet"),
    ],
    ids=lambda value: "bytes" if isinstance(value, bytes) else value[:30],
)
def test_what_cannot_be_read_safely_is_named(content, cause):
    def read():
        table = table_of(content, ["a"])
        return table.numbers(table.names[:1])

    with pytest.raises(ValueError, match=f"^t.csv.*{cause}"):
        read()


def test_a_column_that_is_not_there_gets_advice():
    with pytest.raises(ValueError, match="no column 'prise'; did you mean 'price'"):
        table_of(CLEAN).find("prise")
    with pytest.raises(ValueError, match="could be any of the columns 'ab', 'AB'"):
        table_of("ab,AB\n1,2\n").find("Ab")


@pytest.mark.parametrize("form", ["clean", "runs of spaces", "xlsx", "parquet"])
def test_too_many_cells_are_refused(form):
    with pytest.raises(ValueError, match="more than 20 cells; --max-cells"):
        table_of(FORMS[form], max_cells=20)


def test_a_small_file_that_unpacks_to_too_much_is_refused(tmp_path):
    for data in (gzip.compress(b"0,0\n" * 10**5), workbook([[0, 0]] * 1000)):
        assert len(data) < 30_000
        (tmp_path / "t").write_bytes(data)
        with pytest.raises(ValueError, match="more than 30,000 bytes; --max-bytes"):
            read_table(tmp_path / "t", Reading(max_bytes=30_000))
    with pytest.raises(ValueError, match="--max-cells"):
        table_of(workbook([["a"], *[[]] * 10**5, {"XFD": 1}]))


def test_a_gzip_that_is_cut_short_is_refused(tmp_path):
    (tmp_path / "t").write_bytes(FORMS["gzip"][:-10])
    with pytest.raises(ValueError, match="damaged or cut short"):
        read_table(tmp_path / "t")


def test_a_table_of_several_blocks_keeps_its_cells_in_place():
    frame = pd.DataFrame(np.random.default_rng(0).integers(100, size=(40, 7000))).add_prefix("x")
    table = table_of(frame.assign(tag=[f"t{row}" for row in range(40)]).to_csv(index=False))
    np.testing.assert_array_equal(table.numbers(table.names[:-1]), frame)
    assert table.texts("tag").tolist() == [f"t{row}" for row in range(40)]


@given(
    st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1),
    st.sampled_from([",.", ";,", "\t."]),
)
def test_every_float_comes_back_exactly(numbers, marks):
    frame = pd.DataFrame({"a": numbers, "b": 0.5})
    table = table_of(frame.to_csv(index=False, sep=marks[0], decimal=marks[1]), totals=False)
    assert table.numbers(["a"]).ravel().tolist() == numbers


@pytest.mark.parametrize("delimiter", ["\t", "|"])
def test_a_list_in_one_column_does_not_multiply_another_by_a_thousand(delimiter):
    text = "dose;sites\n1.234;1,2\n2.125;3,4\n".replace(";", delimiter)
    with pytest.raises(ValueError, match=r"row 2, column 'dose'.*--decimal"):
        table_of(text).numbers(["dose"])
    assert table_of(text, decimal=".").numbers(["dose"]).ravel().tolist() == [1.234, 2.125]
    assert table_of(text.replace("3,4", "1.003,4")).numbers(["dose"]).ravel().tolist() == [1234, 2125]


@pytest.mark.parametrize(
    ("first", "late", "value"),
    [
        ("7;0,5", "1.234;0,5", 1234),
        ("0.5,1", '"1,234.5",1', 1234.5),
        ("0,5;1", "1.234;1", 1234),
        ("1,2", "(3),2", -3),
    ],
)
def test_a_cell_far_down_is_read_as_one_near_the_top_would_be(first, late, value):
    header = "a;b" if ";" in first else "a,b"
    table = table_of(joined(header, [first] * 500, late, [first] * 5))
    assert table.numbers(["a"])[500].item() == value


def test_row_numbers_survive_what_lies_far_down():
    table = table_of(joined("a,b", ["1,x"] * 300, "", '2,"y\nz"', "# a remark", ",", "oops,x", "3,x"))
    assert (len(table), table.texts("b").loc[303]) == (303, "y\nz")
    with pytest.raises(ValueError, match="row 307, column 'a': 'oops'"):
        table.numbers(["a"])


def test_an_accent_far_down_tells_the_encoding():
    table = table_of(joined("a,b", ["1,x"] * 300_000, "2,Köln").encode("cp1252"))
    assert table.texts("b").iloc[-1] == "Köln"


@pytest.mark.parametrize("shift", range(3))
def test_a_long_file_is_utf_8_wherever_its_sample_ends(shift):
    assert table_of(joined("x" * shift + "a,b", ["1," + "€" * 99] * 4000)).texts("b").iloc[-1] == "€" * 99


def test_typed_values_keep_their_types():
    columns = {
        "dose": [1.234, None],
        "price": [decimal.Decimal("2.125"), None],
        "region": ["NA", None],
        "zip": pa.array(["01", "02"]).dictionary_encode(),
        "day": pd.to_datetime(["2024-01-31", None]),
        "photo": [b"\xff\xd8", b""],
        "key": pa.array([b"\xff" * 16] * 2, pa.uuid()),
        "list": [[1], []],
    }
    pyarrow.parquet.write_table(pa.table(columns), file := io.BytesIO())
    table = table_of(file.getvalue(), decimal=",")
    assert table.names == list(columns)[:5]
    np.testing.assert_array_equal(table.numbers(["dose", "price"]), [[1.234, 2.125], [np.nan, np.nan]])
    assert [table.texts(name).dropna().tolist()[0][:10] for name in ("region", "zip", "day")] == [
        "NA",
        "01",
        "2024-01-31",
    ]
    assert table_of(workbook([["a"], [1.234]]), decimal=",").numbers(["a"]).item() == 1.234


def test_the_users_words_for_a_gap_replace_the_usual_ones():
    table = table_of("a,b\n-999,NA\n-999.0,none\n1,\n", na=["-999", "none"])
    np.testing.assert_array_equal(table.numbers(["a"]).ravel(), [np.nan, np.nan, 1])
    assert table.texts("b").isna().tolist() == [False, True, True]
