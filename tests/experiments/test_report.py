import numpy as np
import pytest

from experiments.papers.report import Report, number, spread


@pytest.mark.parametrize(("value", "text"), [(2.01e-5, "2.01e-5"), (0.57, "0.570"), (1234.0, "1.23e3")])
def test_numbers_have_three_digits(value, text):
    assert number(value) == text


def test_a_failed_run_counts():
    assert spread([1.0, 3.0, np.inf]) == ["∞", "3.00", "1.00 to ∞", "1 failed"]


def test_a_page_gets_new_tables_and_keeps_its_prose(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("<!-- one -->\n\n| old |\n| --- |\n\nProse.\n\n| other |\n")
    report = Report()
    report.table("one", ["a", "b"], [[1]])
    report.update(page)
    assert page.read_text() == "<!-- one -->\n\n| a | b |\n| --- | --- |\n| 1 |  |\n\nProse.\n\n| other |\n"
    report.table("two", ["a"], [])
    with pytest.raises(ValueError, match="no place for the table 'two'"):
        report.update(page)
