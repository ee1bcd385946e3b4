"""`jaxsparse fit`."""

import math
from typing import Annotated, Any

from typer import Option

import jaxsparse as js
from jaxsparse.cli import options
from jaxsparse.cli.files import check_outputs
from jaxsparse.cli.terminal import note, print_json, say
from jaxsparse.cli.training import Training, trains

# Held-out rows to score on, where each further fit is cheap and where it is dear.
_ENOUGH_IF_CHEAP, _ENOUGH_IF_DEAR = 1000, 100


@options.reads_tables
@trains
def fit(
    read: options.Reader,
    given: Training,
    budget: Annotated[
        str,
        Option(metavar="K", help="Inputs to keep, or a network's links. Validation picks from 1:20 or auto."),
    ] = "auto",
    out: options.ModelOut = None,
    as_json: options.Json = False,
    folds: Annotated[int | None, Option(min=2, metavar="N", help="Score by full cross-validation.")] = None,
    refits: Annotated[
        int | None,
        Option(min=0, metavar="N", help="Bootstrap refits, for intervals: by default 100 if they are quick."),
    ] = None,
) -> None:
    """Fit a model with exactly K connections to a table.

    The model that is shown and saved is fitted on all rows. Its score comes from refits that had not seen the
    rows which they predict.
    """
    budgets = options.parse_budget(budget)
    check_outputs([out], [given.data])
    from jaxsparse.cli.problem import load_problem

    problem = load_problem(read, given)
    from jaxsparse.cli import holdout, summary
    from jaxsparse.run.progress import progress_bar

    is_cheap = not given.is_network and isinstance(budgets, int)
    held = holdout.scoring_folds(
        problem, given.seed, folds, _ENOUGH_IF_CHEAP if is_cheap else _ENOUGH_IF_DEAR
    )
    labels = (f"Fit {number + 1} of {len(held) + 1}" for number in range(len(held) + 1))

    def train(estimator: Any, rows: Any = slice(None)) -> Any:
        with progress_bar(next(labels)) as progress:
            more = {name: part if part is None else part[rows] for name, part in problem.by_row.items()}
            more |= {"progress": progress, "file_columns": problem.table.names}
            return estimator.fit(problem.inputs[rows], problem.y[rows], pad_to=len(problem.y), **more)

    fitted = train(problem.estimator(budgets))
    filled = summary.note_filled(fitted, problem.inputs, problem.table)
    errors = summary.note_gross_errors(fitted, problem.inputs, problem.y)
    if not isinstance(budgets, int):
        note(f"Validation chose budget {fitted.budget_}: the smallest within one standard error of the best.")
    scores = holdout.held_out_scores(fitted, problem, held, train)
    fitted.target_name_, fitted.file_reading_ = problem.target.name, read.remembered(problem.table)
    if refits is not None or not as_json:
        fitted._review.refit_if_brief(refits)
    if out is not None:
        js.save(fitted, out, refits=refits)
        note(f"Saved the model as {out}.")
    if as_json:
        table = {"target": problem.target.name, "task": problem.task, "rows": len(problem.inputs)}
        table |= {"group": problem.group, "time": problem.time}
        gaps = {"dropped_rows": (~problem.target.present).sum(), "filled": filled, "gross_errors": errors}
        if refits:
            table["terms"] = fitted.summary(0).reset_index().to_dict("records")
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
        if "deviance" in scores:
            result += f", deviance {figure('deviance', '.4g', '.3g')} ({scores['baseline_deviance']:.4g})"
    elif scores["metric"] == "concordance":
        result = f"concordance {figure('score', '.3f', '.3f')} (chance: 0.5)"
    else:
        auc = "" if scores.get("auc") is None else f", AUC {figure('auc', '.3f', '.3f')}"
        result = f"accuracy {figure('score', '.3f', '.3f')}{auc}"
        result += f" (the largest class alone: {scores['baseline']:.3f})"
    which = f", new in {group!r}" * (group is not None) + f", later in {time!r}" * (time is not None)
    return f"Held-out {result}, on {scores['held_out_rows']:,} of {rows:,} rows{which}."
