"""Rows of totals and of means, at either end of a table. Their values show them, and a label confirms."""

import dataclasses
import logging
import math
import re
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc

from jaxsparse.io.tables.table import Table

log = logging.getLogger(__name__)

_TOTAL = re.compile(r"(?i)\b(total|totaal|sum|som|gesamt|insgesamt|итог|всего|合計|合计|总计|all$)")
_MEAN = re.compile(r"(?i)(mean|average|avg|mittel|durchschnitt|moyenne|media|promedio)")
_EDGE_ROWS, _SAMPLED_ROWS, _FEWEST_UNLABELLED = 3, 64, 5
# The chance that a record would match as well: under the first it is none, and under the second in doubt.
_CERTAIN, _SUSPECT = 1e-4, 1e-2


class _Match(NamedTuple):
    """The columns in which a row's cell is the others' sum or mean, and those in which it is neither."""

    hits: int
    misses: int
    chance: float


def without_totals(table: Table, totals: bool | None) -> Table:
    """`totals` says what a row in doubt is; None stops there. With False, every row is a record."""
    if totals is False or len(table) < 3:
        return table
    sums, counts, ends = map(
        np.array, zip(*(_summed(table, place) for place in range(len(table.names))), strict=True)
    )
    rows = np.arange(len(table.bulk.rows))[table.records]
    for at_top in (False, True):
        order = rows if at_top else rows[::-1]
        if count := _edge(table, order, ends[:, int(not at_top)].T, sums, counts, totals):
            shown = ", ".join(map(str, sorted(table.bulk.rows[order[:count]])))
            log.info(f"Skipped as the totals or means of the others: row {shown} (--no-totals keeps it).")
            kept = slice(count, None) if at_top else slice(-count)
            return dataclasses.replace(
                table, records=kept if isinstance(table.records, slice) else rows[kept]
            )
    return table


def _summed(table: Table, place: int) -> tuple[float, int, np.ndarray]:
    """A column's sum and count, and its (2, rows) first and last values, from the edges inwards."""
    column = table.bulk.columns[place]
    if (
        table.is_typed(place)
        and isinstance(table.records, slice)
        and math.isfinite(total := pc.sum(column).as_py() or 0)
    ):
        top, bottom = column[:_SAMPLED_ROWS].to_numpy(), column[-_SAMPLED_ROWS:].to_numpy()
        return total, len(column) - column.null_count, np.array([top, bottom[::-1]], float)
    values = np.where(np.isfinite(values := table.floats_at(place)), values, np.nan)
    return (
        np.nansum(values),
        np.sum(~np.isnan(values)),
        np.array([values[:_SAMPLED_ROWS], values[::-1][:_SAMPLED_ROWS]]),
    )


def _edge(
    table: Table, order: np.ndarray, cells: np.ndarray, sums: Any, counts: Any, totals: bool | None
) -> int:
    """How many of the rows at this end are no records. `order` and `cells` go from the edge inwards."""
    count, doubted, texts = 0, 0, [table.bulk.columns[index] for index in table.parsed]

    def is_labelled(row: int, label: re.Pattern[str]) -> bool:
        return any(label.search(column[order[row]].as_py() or "") for column in texts)

    for size in range(1, min(_EDGE_ROWS, len(order) - 2) + 1):
        edge, is_long = cells[:size], len(order) - size >= _FEWEST_UNLABELLED
        others = cells[size:], sums - np.nansum(edge, 0), counts - (~np.isnan(edge)).sum(0)
        found = [_matches(row, *others) for row in edge]
        # Where fewer rows have already matched, a further one must be the means beyond chance.
        are_means = [mean.hits > mean.misses and (not count or mean.chance < _SUSPECT) for _, mean in found]
        for row, (total, mean) in enumerate(found):
            is_total = total.hits >= max(total.misses, 1) and (
                (is_long and total.chance < _CERTAIN) or is_labelled(row, _TOTAL)
            )
            is_mean = size == 1 and mean.chance < _SUSPECT and not mean.misses and is_labelled(row, _MEAN)
            if is_mean or (is_total and all(are_means[:row] + are_means[row + 1 :])):
                count = size
            elif is_total or (is_long and total.chance < (_CERTAIN if total.misses else _SUSPECT)):
                doubted = doubted or size
    if not (count or doubted) and is_labelled(0, _TOTAL):
        # Such as the total of a table that has since been filtered.
        is_far = abs(cells[0]) > 2 * np.fmax.reduce(abs(cells[1:]))
        doubted = int(2 * is_far.sum() > np.sum(~np.isnan(cells[0])))
    if doubted and not count and totals is None:
        raise ValueError(
            f"row {table.bulk.rows[order[doubted - 1]]} may hold the totals of the other rows; say so with "
            "--totals, or keep every row with --no-totals"
        )
    return count or doubted


@np.errstate(all="ignore")
def _matches(
    row: np.ndarray, rest: np.ndarray, sums: np.ndarray, counts: np.ndarray
) -> tuple[_Match, _Match]:
    """How a row matches the sums, and the means, of the others, of which `rest` is a sample."""
    means, own, step = sums / counts, _step(row[None]), _step(rest)
    present = ~np.isnan(rest)
    spread = np.sqrt(np.sum((rest - means) ** 2, 0, where=present) / present.sum(0)) + step / 2
    # The others' rounding adds up as a random walk does. Six digits of a long number may be all there are.
    slacks = own / 2 + np.minimum(counts / 2, counts**0.5) * step, own / 2 + step / counts**0.5
    near = [
        abs(row - wanted) <= slack + 1e-5 * abs(wanted)
        for wanted, slack in zip((sums, means), slacks, strict=True)
    ]
    neither = ~np.isnan(row + means) & ~near[0] & ~near[1] & (row != counts)
    found = []
    for wanted, slack, is_near in zip((sums, means), slacks, near, strict=True):
        # A cell that is 0 within rounding shows nothing, as at the centre point of a design.
        hits, distance = is_near & (abs(row) > slack), abs(wanted - means)
        chances = slack / (slack + distance + spread) / (1 + (distance / spread) ** 2)
        if wanted is sums:
            # In a column that is mostly 0, a record can be as large as the sum.
            chances = np.fmax(chances, (abs(rest - sums) <= slack).sum(0) / present.sum(0))
        count, misses = int(hits.sum()), int(neither.sum())
        ways = math.lgamma(count + misses + 1) - math.lgamma(count + 1) - math.lgamma(misses + 1)
        found.append(_Match(count, misses, math.exp(min(np.log(chances[hits]).sum() + ways, 0))))
    return found[0], found[1]


def _step(cells: np.ndarray) -> np.ndarray:
    """For each column, the largest power of ten, up to 1, of which all its cells are multiples."""
    step = np.full(cells.shape[1], 1e-300)
    for power in 10.0 ** np.arange(-9, 1):
        multiples = cells / power
        step[~(abs(multiples - np.rint(multiples)) > 1e-4).any(0)] = power
    return step
