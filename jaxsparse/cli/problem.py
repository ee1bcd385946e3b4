"""What `fit` and `sweep` share: from the options to a table's inputs, its target and an estimator."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import jaxsparse as js
from jaxsparse.cli.options import Example, Reader, Task, parse_hidden
from jaxsparse.cli.terminal import note
from jaxsparse.io.tables import Reading, Table
from jaxsparse.io.tables.inputs import input_frame
from jaxsparse.io.tables.names import counted, listed
from jaxsparse.io.tables.reader import parse_table
from jaxsparse.io.tables.target import Target, read_target


class Problem(NamedTuple):
    """`inputs` holds the rows that have a target; `columns` names all the columns of the file."""

    inputs: pd.DataFrame
    target: Target
    columns: list[str]
    keep: list[str]

    @property
    def task(self) -> Task:
        return Task.CLASSES if self.target.is_classes else Task.REGRESSION

    def estimator(self, budget: Any, hidden: str | None, balanced: bool, seed: int, folds: int = 5) -> Any:
        """An estimator for this table: a network if `hidden` is given."""
        settings: dict[str, Any] = {"missing": "median", "random_state": seed, "cv": folds}
        if balanced:
            if not self.target.is_classes:
                raise ValueError("--balanced weighs classes, but this is a regression; see --task")
            settings["class_weight"] = "balanced"
        if hidden is None:
            linear = js.SparseLinearClassifier if self.target.is_classes else js.SparseLinearRegressor
            return linear(budget, keep=self.keep or None, **settings)
        if self.keep:
            raise ValueError("--keep is for linear models, and does not go with --hidden")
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
    offered = (wanted if chosen else set(table.names)) - {name, *dropped}
    found = read_target(table, name, classes)
    frame = input_frame(table, [one for one in table.names if one in offered], text=texts, wanted=wanted)
    problem = Problem(frame if found.present.all() else frame[found.present], found, list(table.names), kept)
    _note_task(problem, task is None)
    return problem


def find_columns(table: Table, given: Iterable[str] | None) -> list[str]:
    """The columns of an option that may be repeated, and may list names between commas."""
    names = [name for one in given or () for name in ([one] if table.match(one) else one.split(","))]
    return [table.find(name) for name in names]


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
