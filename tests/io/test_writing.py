import csv
import io

import numpy as np

from jaxsparse.io.writing import write_csv


def test_text_is_never_a_formula_and_numbers_stay_numbers():
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\t=1"]
    harmless = ["-1", "+1", "-", "-1.5e-3", "a=b", 'a,"b"\n', "a\r=1"]
    text = io.StringIO()
    write_csv(text, ["=name", "x"], [np.array(formulas + harmless, object), np.full(13, -0.1)])
    header, *rows = csv.reader(io.StringIO(text.getvalue(), newline=""))
    assert header == ["'=name", "x"]
    assert rows == [[cell, "-0.1"] for cell in [f"'{formula}" for formula in formulas] + harmless]
