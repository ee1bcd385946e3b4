import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxsparse.io.tables import Reading, read_table

RANDOM = np.random.default_rng(0)
SHOPS = pd.DataFrame(
    {
        "kind": np.resize(["mall", "street", "sum"], 60),
        "area": RANDOM.uniform(20, 400, 60),
        "staff": RANDOM.integers(1, 9, 60),
        "change": RANDOM.normal(size=60),
    }
)
SUMS, MEANS = SHOPS.sum(numeric_only=True), SHOPS.mean(numeric_only=True)


def rows_read(*parts, form="%.1f", **reading):
    """`parts` are frames, and (label, numbers) for single rows."""
    frames = [
        part if isinstance(part, pd.DataFrame) else pd.DataFrame([{"kind": part[0], **part[1]}])
        for part in parts
    ]
    return read_table(
        pd.concat(frames).to_csv(index=False, float_format=form).encode(), Reading(**reading)
    ).rows.tolist()


@pytest.mark.parametrize("form", ["%.0f", "%.1f", "%.6g", "%.17g"])
@pytest.mark.parametrize("label", ["", "All", "Total (60)", "Gesamtergebnis", "Yhteensä"])
def test_totals_and_means_are_no_records_whatever_they_are_called(label, form):
    total, mean = (label, SUMS), ("Keskiarvo", MEANS)
    for below in ([total], [total, mean], [mean, total]):
        assert rows_read(SHOPS, *below, form=form) == list(range(2, 62))
    assert rows_read(total, SHOPS, form=form) == list(range(3, 63))
    assert len(rows_read(SHOPS, total, form=form, totals=False)) == 61


def test_a_row_of_totals_may_hold_a_mean_a_count_or_nothing():
    assert len(rows_read(SHOPS, ("", {"area": SUMS["area"], "staff": 60, "change": MEANS["change"]}))) == 60
    assert len(rows_read(SHOPS, ("", {"area": SUMS["area"]}))) == 60
    assert len(rows_read(SHOPS, ("Average", MEANS))) == 60


def test_a_name_a_centre_point_or_a_row_of_zeros_drops_nothing():
    design = pd.DataFrame([*itertools.product([-1.0, 1.0], repeat=3), (0, 0, 0)], columns=list("abc"))
    for frame in (SHOPS, design, 10 * design + 150, design * 1.414, pd.concat([SHOPS, SHOPS[:1] * 0])):
        assert len(rows_read(frame)) == len(rows_read(frame[::-1])) == len(frame)


@pytest.mark.parametrize(
    "last",
    [[("Total", 3 * SUMS)], [("", SUMS), ("Max", SHOPS.max(numeric_only=True))]],
    ids=["filtered", "maxima"],
)
def test_in_doubt_it_asks(last):
    with pytest.raises(ValueError, match=r"row 62 may hold the totals.*--totals.*--no-totals"):
        rows_read(SHOPS, *last)
    assert len(rows_read(SHOPS, *last, totals=True)) == 60


@given(
    st.integers(0, 999),
    st.integers(3, 40),
    st.integers(1, 30),
    st.sampled_from(["counts", "centred", "skewed"]),
)
def test_random_records_are_all_kept(seed, rows, columns, kind):
    random = np.random.default_rng(seed)
    normal = random.normal(size=(rows, columns))
    cells = {"counts": random.poisson(0.3, normal.shape), "centred": normal, "skewed": np.exp(2 * normal)}[
        kind
    ]
    assert len(rows_read(pd.DataFrame(cells).add_prefix("x"))) == rows


@pytest.mark.parametrize("last", [4558, 4560])
def test_a_record_like_the_only_other_large_one_is_no_total(last):
    claims = [0, 0, 0, 0, 4560, last]
    text = "claim,rate\n" + "".join(f"{claim},0.5\n" for claim in claims)
    assert read_table(text.encode()).numbers(["claim"]).ravel().tolist() == claims
