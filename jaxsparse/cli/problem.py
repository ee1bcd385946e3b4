"""What `fit` and `sweep` share: from the options to a table's inputs, its target and an estimator."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxsparse.cli.options import Reader
from jaxsparse.cli.terminal import note
from jaxsparse.cli.training import Example, Loss, Training
from jaxsparse.io.tables import Reading, Table, read_table
from jaxsparse.io.tables.dates import is_in_order, read_times
from jaxsparse.io.tables.dependence import read_groups, repeating_identifier, rising_date
from jaxsparse.io.tables.inputs import input_frame
from jaxsparse.io.tables.names import counted, listed
from jaxsparse.io.tables.target import Target, read_amounts, read_events, read_target


class Problem(NamedTuple):
    """`inputs` holds the rows that have a target.

    `group` and `time` name the columns that shape the folds, and `groups` and `times` hold their values.
    `linear` holds the settings of a linear model that name columns.
    """

    given: Training
    inputs: pd.DataFrame
    target: Target
    exposure: pd.Series | None
    event: pd.Series | None
    table: Table
    linear: dict[str, Any]
    group: str | None
    time: str | None
    groups: np.ndarray | None
    times: np.ndarray | None

    @property
    def y(self) -> Any:
        y = pd.Series(self.target.values, name=self.target.name, dtype=self.target.values.dtype)
        return y if self.event is None else pd.DataFrame({"time": y, "event": self.event})

    @property
    def dependence(self) -> dict[str, Any]:
        """The keywords that keep folds honest."""
        return {"groups": self.groups, "times": self.times}

    @property
    def by_row(self) -> dict[str, Any]:
        """The keywords of `fit` and `sweep` that have a value for each row."""
        return {**self.dependence, "exposure": self.exposure}

    @property
    def task(self) -> str:
        return "classes" if self.target.is_classes else "regression" if self.event is None else "survival"

    def estimator(self, budget: Any, folds: int = 5) -> Any:
        return self.given.estimator(budget, self.target.is_classes, folds, **self.linear)


def load_problem(read: Reader, given: Training) -> Problem:
    """Read the table, and say what was made of it."""
    given.check()
    table, name = _table_and_target(read, given)
    lists = given.inputs, given.drop, given.text, given.keep, given.rising, given.falling
    chosen, dropped, texts, kept, rising, falling = (find_columns(table, names) for names in lists)
    # At most one of the two is given.
    partner = next((table.find(one) for one in (given.exposure, given.event) if one is not None), None)
    if name in (*chosen, *kept, partner):
        raise ValueError(f"{name!r} is the target, so it cannot be an input, an exposure or an event too")
    if given.event is not None and partner in chosen + kept:
        raise ValueError(f"{partner!r} is the event, so it cannot be an input too")
    for names, others, both in ((kept, dropped, "kept and dropped"), (rising, falling, "rising and falling")):
        if clash := [column for column in names if column in others]:
            raise ValueError(f"{listed(clash)} cannot be both {both}")
    classes = (name in texts or None) if given.wants_classes is None else given.wants_classes
    wanted = {*chosen, *kept}
    found, exposure, event = _outcome(table, name, classes, partner, given.loss, name in texts)
    group, time = _dependence(table, name, {*wanted, *texts}, given.group, given.time, given.shuffle)
    offered = (wanted if chosen else set(table.names) - ({group, partner} - wanted)) - {name, *dropped}
    frame = input_frame(table, [one for one in table.names if one in offered], text=texts, wanted=wanted)
    signs = dict.fromkeys(rising, 1) | dict.fromkeys(falling, -1)
    problem = Problem(
        given,
        frame if found.present.all() else frame[found.present],
        found,
        exposure,
        event,
        table,
        {"keep": kept or None, "monotone": signs or None},
        group,
        time,
        None if group is None else read_groups(table, group)[found.present],
        None if time is None else _times(table, time, found.present),
    )
    _note_task(problem, given.wants_classes is None)
    return problem


def _table_and_target(read: Reader, given: Training) -> tuple[Table, str]:
    target = given.target
    if given.example is not None and given.data is None:
        table, target = _example_table(given.example), target or "target"
    elif given.data is not None and given.example is None:
        table = read(given.data, [target] if target else [])
    else:
        raise ValueError("give either a DATA file or --example, such as --example breast-cancer")
    if target is None:
        raise ValueError(
            f"--target must name the column to predict; {table.source} has {listed(table.names, 20)}"
        )
    return table, table.find(target)


def _outcome(
    table: Table, name: str, classes: bool | None, partner: str | None, loss: Loss, is_text: bool
) -> tuple[Target, Any, Any]:
    """The target, and its exposure or its event, which `partner` names."""
    if loss in (Loss.POISSON, Loss.GAMMA, Loss.COX):
        read_amounts(table, name, f"--loss {loss.value}", zero=loss != Loss.GAMMA)
    if partner is None:
        return read_target(table, name, classes, as_written=is_text), None, None
    values = read_events(table, partner) if loss == Loss.COX else read_amounts(table, partner, "an exposure")
    found = read_target(table, name, classes, ~np.isnan(values))
    series = pd.Series(values[found.present], name=partner)
    return (found, None, series) if loss == Loss.COX else (found, series, None)


def find_columns(table: Table, given: Iterable[str] | None) -> list[str]:
    """The columns of an option that may be repeated, and may list names between commas."""
    names = [name for one in given or () for name in ([one] if table.match(one) else one.split(","))]
    return [table.find(name) for name in names]


def _dependence(
    table: Table, target: str, inputs: set[str], group: str | None, time: str | None, shuffle: bool
) -> tuple[str | None, str | None]:
    """The columns of groups and of times: those named, or else one that the table suggests."""
    if group is not None or time is not None:
        if shuffle:
            raise ValueError("--shuffle deals the rows one by one, so it does not go with --group or --time")
        group, time = (None if given is None else table.find(given) for given in (group, time))
        if target in (group, time):
            raise ValueError(f"{target!r} is the target, so it cannot shape the folds too")
        return group, time
    if shuffle:
        return None, None
    others = [name for name in table.names if name != target]
    group = repeating_identifier(table, [name for name in others if name not in inputs])
    time, advice = rising_date(table, others), "--group, --time or --shuffle overrides"
    if group:
        note(f"{group!r} is an identifier that repeats, so rows that share it stay in one fold ({advice}).")
    if group and time:
        note(f"The rows are also in the order of {time!r}; to score on later rows, give that to --time.")
    elif time:
        note(f"The rows are in the order of {time!r}, so each fold is scored on later rows ({advice}).")
    return group, None if group else time


def _times(table: Table, name: str, present: np.ndarray) -> np.ndarray:
    times = read_times(table, name)
    if is_in_order(times):
        # In a sorted file, a row with no date has that of the row above.
        times = pd.Series(times).ffill().bfill().to_numpy()
    if (missing := np.isnan(times) & present).any():
        raise ValueError(f"{table.source}, row {table.rows[missing.argmax()]}: the time {name!r} is missing")
    return np.asarray(times[present])


def _example_table(example: Example) -> Table:
    from sklearn import datasets

    options = {"scaled": False} if example == Example.DIABETES else {}
    bunch = getattr(datasets, f"load_{example.name.lower()}")(as_frame=True, **options)
    labels = bunch.target_names[bunch.target] if "target_names" in bunch else bunch.target
    text = bunch.data.assign(target=labels).to_csv(index=False)
    return read_table(
        text.encode(), Reading(encoding="utf-8", delimiter=",", header=True), source=example.value
    )


def _note_task(problem: Problem, guessed: bool) -> None:
    rows, columns = problem.inputs.shape
    name, values = problem.target.name, problem.target.values
    size = f"{counted(rows, 'row')}, {counted(columns, 'input')}"
    could_be_either = guessed and values.dtype != object and not (values % 1).any()
    if problem.event is not None:
        note(f"{size}: survival over {name!r}, with {counted(int(problem.event.sum()), 'event')}.")
        return
    if not problem.target.is_classes:
        note(f"{size}: regression on {name!r}{' (--task classes overrides)' * could_be_either}.")
        return
    labels, counts = np.unique(values, return_counts=True)
    texts = labels.astype(str)
    classes = f"{len(labels)} classes, {listed(texts.tolist(), 5)}"
    override = " (--task regression overrides)" * could_be_either
    note(f"{size}: classification of {name!r} into {classes}{override}.")
    if (counts == 1).any():
        note(f"Classes of a single row, which may be typing errors: {listed(texts[counts == 1].tolist())}.")
