"""What `fit` and `sweep` share: from the options to a table's inputs, its target and an estimator."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import jaxsparse as js
from jaxsparse.cli.options import Example, Loss, Reader, Task, parse_hidden
from jaxsparse.cli.terminal import note
from jaxsparse.io.tables import Reading, Table
from jaxsparse.io.tables.dates import is_in_order, read_times
from jaxsparse.io.tables.dependence import read_groups, repeating_identifier, rising_date
from jaxsparse.io.tables.inputs import input_frame
from jaxsparse.io.tables.names import counted, listed
from jaxsparse.io.tables.reader import parse_table
from jaxsparse.io.tables.target import Target, read_target


class Problem(NamedTuple):
    """`inputs` holds the rows that have a target; `columns` names all the columns of the file.

    `group` and `time` name the columns that shape the folds, and `groups` and `times` hold their values.
    """

    inputs: pd.DataFrame
    target: Target
    columns: list[str]
    keep: list[str]
    group: str | None
    time: str | None
    groups: np.ndarray | None
    times: np.ndarray | None

    @property
    def y(self) -> pd.Series:
        return pd.Series(self.target.values, name=self.target.name, dtype=self.target.values.dtype)

    @property
    def dependence(self) -> dict[str, Any]:
        """The keywords that keep folds honest, for `fit`, `sweep` and `Splitting`."""
        return {"groups": self.groups, "times": self.times}

    @property
    def task(self) -> Task:
        return Task.CLASSES if self.target.is_classes else Task.REGRESSION

    def estimator(
        self, budget: Any, hidden: str | None, loss: Loss, balanced: bool, seed: int, folds: int = 5
    ) -> Any:
        """An estimator for this table: a network if `hidden` is given."""
        settings: dict[str, Any] = {
            "loss": loss.value,
            "missing": "median",
            "random_state": seed,
            "cv": folds,
        }
        if loss != Loss.AUTO and (loss == Loss.SQUARED) == self.target.is_classes:
            raise ValueError(
                f"--loss {loss.value} does not suit a target taken as {self.task.value}; see --task"
            )
        if balanced:
            if not self.target.is_classes:
                raise ValueError("--balanced weighs classes, but this is a regression; see --task")
            settings["class_weight"] = "balanced"
        if hidden is None:
            linear = js.SparseLinearClassifier if self.target.is_classes else js.SparseLinearRegressor
            return linear(budget, keep=self.keep or None, **settings)
        if self.keep or loss == Loss.MARGIN:
            option = "--keep" if self.keep else "--loss margin"
            raise ValueError(f"{option} is for linear models, and does not go with --hidden")
        network = js.SparseNetClassifier if self.target.is_classes else js.SparseNetRegressor
        return network(budget, hidden=parse_hidden(hidden), **settings)


def load_problem(
    read: Reader,
    data: str | None,
    example: Example | None,
    target: str | None,
    task: Task | None,
    *,
    inputs: list[str] | None,
    drop: list[str] | None,
    text: list[str] | None,
    keep: list[str] | None,
    group: str | None,
    time: str | None,
    shuffle: bool,
) -> Problem:
    """Read the table, and say what was made of it."""
    if example is not None and data is None:
        table, target = _example_table(example), target or "target"
    elif data is not None and example is None:
        table = read(data, [target] if target else [])
    else:
        raise ValueError("give either a DATA file or --example, such as --example breast-cancer")
    if target is None:
        raise ValueError(
            f"--target must name the column to predict; {table.source} has {listed(table.names, 20)}"
        )
    name = table.find(target)
    chosen, dropped, texts, kept = (find_columns(table, given) for given in (inputs, drop, text, keep))
    if name in chosen + kept:
        raise ValueError(f"{name!r} is the target, so it cannot be an input too")
    if clash := [column for column in kept if column in dropped]:
        raise ValueError(f"{listed(clash)} cannot be both kept and dropped")
    classes = (name in texts or None) if task is None else task == Task.CLASSES
    wanted = {*chosen, *kept}
    found = read_target(table, name, classes)
    group, time = _dependence(table, name, {*wanted, *texts}, group, time, shuffle)
    offered = (wanted if chosen else set(table.names) - ({group} - wanted)) - {name, *dropped}
    frame = input_frame(table, [one for one in table.names if one in offered], text=texts, wanted=wanted)
    problem = Problem(
        frame if found.present.all() else frame[found.present],
        found,
        list(table.names),
        kept,
        group,
        time,
        None if group is None else read_groups(table, group)[found.present],
        None if time is None else _times(table, time, found.present),
    )
    _note_task(problem, task is None)
    return problem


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
    return parse_table(text.encode(), example.value, Reading(encoding="utf-8", delimiter=",", header=True))


def _note_task(problem: Problem, guessed: bool) -> None:
    rows, columns = problem.inputs.shape
    name, values = problem.target.name, problem.target.values
    size = f"{counted(rows, 'row')}, {counted(columns, 'input')}"
    could_be_either = guessed and values.dtype != object and not (values % 1).any()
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
