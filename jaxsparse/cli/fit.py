"""`jaxsparse fit`."""

import math
from typing import Annotated, Any

from typer import Option

import jaxsparse as js
from jaxsparse.cli import options
from jaxsparse.cli.files import check_outputs
from jaxsparse.cli.terminal import note, print_json, say

# Held-out rows to score on, where each further fit is cheap and where it is dear.
_ENOUGH_IF_CHEAP, _ENOUGH_IF_DEAR = 1000, 100


@options.reads_tables
def fit(
    read: options.Reader,
    data: options.TrainingFile = None,
    target: options.TargetColumn = None,
    budget: Annotated[
        str,
        Option(metavar="K", help="Inputs to keep, or a network's links. Validation picks from 1:20 or auto."),
    ] = "auto",
    hidden: options.Hidden = None,
    out: options.ModelOut = None,
    as_json: options.Json = False,
    example: options.ExampleTable = None,
    task: options.TaskChoice = None,
    inputs: options.Inputs = None,
    drop: options.Drop = None,
    text: options.Text = None,
    keep: options.Keep = None,
    loss: options.LossChoice = options.Loss.AUTO,
    balanced: options.Balanced = False,
    group: options.Group = None,
    time: options.Time = None,
    shuffle: options.Shuffle = False,
    folds: Annotated[int | None, Option(min=2, metavar="N", help="Score by full cross-validation.")] = None,
    seed: options.Seed = 0,
) -> None:
    """Fit a model with exactly K connections to a table.

    The model that is shown and saved is fitted on all rows. Its score comes from refits that had not seen the
    rows which they predict.
    """
    budgets = options.parse_budget(budget)
    check_outputs([out], [data])
    from jaxsparse.cli.problem import load_problem

    columns = {"inputs": inputs, "drop": drop, "text": text, "keep": keep}
    problem = load_problem(
        read, data, example, target, task, **columns, group=group, time=time, shuffle=shuffle
    )
    from jaxsparse.cli import holdout, summary
    from jaxsparse.run.progress import progress_bar

    is_cheap = hidden is None and isinstance(budgets, int)
    held = holdout.scoring_folds(problem, seed, folds, _ENOUGH_IF_CHEAP if is_cheap else _ENOUGH_IF_DEAR)
    labels = (f"Fit {number + 1} of {len(held) + 1}" for number in range(len(held) + 1))

    def train(estimator: Any, rows: Any = slice(None)) -> Any:
        with progress_bar(next(labels)) as progress:
            given = {name: part if part is None else part[rows] for name, part in problem.dependence.items()}
            given |= {"progress": progress, "file_columns": problem.columns}
            return estimator.fit(problem.inputs[rows], problem.y[rows], pad_to=len(problem.y), **given)

    fitted = train(problem.estimator(budgets, hidden, loss, balanced, seed))
    filled = summary.note_filled(fitted, problem.inputs)
    errors = summary.note_gross_errors(fitted, problem.inputs, problem.y)
    if not isinstance(budgets, int):
        note(f"Validation chose budget {fitted.budget_}: the smallest within one standard error of the best.")
    scores = holdout.held_out_scores(fitted, problem, held, train)
    if out is not None:
        js.save(fitted, out)
        note(f"Saved the model as {out}.")
    if as_json:
        table = {"target": problem.target.name, "task": problem.task, "rows": len(problem.inputs)}
        table |= {"group": problem.group, "time": problem.time}
        gaps = {"dropped_rows": (~problem.target.present).sum(), "filled": filled, "gross_errors": errors}
        print_json({**summary.model_facts(fitted), **table, **scores, **gaps})
    else:
        summary.print_model(fitted)
        say()
        say(_score_line(scores, len(problem.inputs), problem.group, problem.time))


def _score_line(scores: dict[str, Any], rows: int, group: str | None, time: str | None) -> str:
    def figure(name: str, digits: str, error_digits: str) -> str:
        error = scores[f"{name}_sem"]
        return f"{scores[name]:{digits}}" + ("" if math.isnan(error) else f" ± {error:{error_digits}}")

    if scores["metric"] == "rmse":
        result = f"RMSE {figure('score', '.4g', '.3g')} (the mean alone: {scores['baseline']:.4g})"
    else:
        auc = "" if scores.get("auc") is None else f", AUC {figure('auc', '.3f', '.3f')}"
        result = f"accuracy {figure('score', '.3f', '.3f')}{auc}"
        result += f" (the largest class alone: {scores['baseline']:.3f})"
    which = f", new in {group!r}" * (group is not None) + f", later in {time!r}" * (time is not None)
    return f"Held-out {result}, on {scores['held_out_rows']:,} of {rows:,} rows{which}."
