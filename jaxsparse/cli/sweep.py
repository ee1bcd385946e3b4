"""`jaxsparse sweep`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from jaxsparse.cli import options
from jaxsparse.cli.files import check_outputs, write_columns
from jaxsparse.cli.terminal import print_json, print_table, say
from jaxsparse.cli.training import Loss, Training, trains

if TYPE_CHECKING:
    from jaxsparse.run.results import Sweep

_MOST_INPUTS_SHOWN = 30


@options.reads_tables
@trains
def sweep(
    read: options.Reader,
    given: Training,
    budget: Annotated[
        str, Option(metavar="RANGE", help="The budgets to try, as in 1:20 or 10,30,100.")
    ] = "auto",
    folds: Annotated[int, Option(min=2, metavar="N", help="Folds of cross-validation.")] = 5,
    seeds: Annotated[int, Option(min=1, metavar="N", help="Repeats, each with new folds.")] = 1,
    plot: options.Plot = None,
    checkpoint: Annotated[
        Path | None, Option(metavar="DIR", help="Keep finished runs here, and resume.")
    ] = None,
    out: Annotated[Path | None, Option(metavar="CSV", help="Write a row for each run.")] = None,
    as_json: options.Json = False,
) -> None:
    """Show the error against the budget, and the inputs chosen.

    Every budget is cross-validated. The one suggested is the smallest within one standard error of the best.
    """
    budgets = options.parse_budget(budget)
    check_outputs([out, plot], [given.data])
    from jaxsparse.cli.problem import load_problem

    problem = load_problem(read, given)
    from jaxsparse.cli.summary import note_filled, note_gross_errors
    from jaxsparse.run.validation import best_and_chosen

    estimator = problem.estimator(budgets, folds)
    runs = estimator.sweep(problem.inputs, problem.y, seeds=seeds, checkpoint=checkpoint, **problem.by_row)
    note_filled(estimator, problem.inputs, problem.table)
    note_gross_errors(estimator, problem.inputs, problem.y)
    _, chosen = best_and_chosen(runs.summary())
    metric, scores = _scores(runs.table(), given.loss)
    curve = _curve(runs, scores)
    shares = _shares(runs, chosen, estimator.coding_)
    if as_json:
        best = next(point for point in curve if point["budget"] == chosen)
        inputs = list(shares)[: None if given.is_network else chosen]
        facts = {
            "connections": chosen,
            "inputs": inputs,
            "rows": len(problem.inputs),
            "metric": metric.lower(),
            "group": problem.group,
            "time": problem.time,
        }
        print_json({**facts, **best, "curve": curve, "selection_frequency": shares})
    else:
        _print(curve, chosen, shares, metric)
    if out is not None:
        table = runs.table()
        write_columns(out, list(table.columns), [table[name].to_numpy() for name in table.columns])
    if plot is not None:
        _draw(runs, chosen, estimator.coding_.names, plot)


def _scores(table: Any, loss: Loss) -> tuple[str, Any]:
    """The name of the held-out score, and each run's."""
    if "validation_error" in table:
        return "accuracy", 1 - table["validation_error"]
    if loss == Loss.COX:
        return "gain per event", -table["validation_loss"]
    if loss in (Loss.POISSON, Loss.GAMMA):
        return "deviance", table["validation_loss"]
    return "robust RMSE" if loss == Loss.HUBER else "RMSE", table["validation_loss"] ** 0.5


def _curve(runs: Sweep, scores: Any) -> list[dict[str, Any]]:
    """For each budget: the held-out score with its spread, and the loss that ranks it."""
    summary = runs.summary().assign(**runs.means(score=scores))
    columns = [
        "budget",
        "score",
        "score_std",
        "score_sem",
        "validation_loss",
        "validation_loss_sem",
        "failed",
    ]
    points: list[dict[str, Any]] = summary[columns].to_dict("records")
    return points


def _shares(runs: Sweep, budget: int, coding: Any) -> dict[str, float]:
    """The share of this budget's runs that use each column, the most often used first."""
    import numpy as np

    table = runs.table()
    sound = table.index[(table["budget"] == budget) & ~table["failed"]]
    shares = np.mean(
        [np.bincount(coding.groups, runs[index].model.used_inputs) > 0 for index in sound], axis=0
    )
    return {coding.columns[i]: float(shares[i]) for i in np.argsort(-shares, kind="stable") if shares[i]}


def _print(curve: list[dict[str, Any]], chosen: int, shares: dict[str, float], metric: str) -> None:
    def remark(point: dict[str, Any]) -> str:
        remarks = [
            "suggested" * (point["budget"] == chosen),
            f"{point['failed']} failed" * (point["failed"] > 0),
        ]
        return ", ".join(filter(None, remarks))

    figures = ("score", "score_sem", "validation_loss", "validation_loss_sem")
    rows = [(point["budget"], *(f"{point[name]:#.4g}" for name in figures), remark(point)) for point in curve]
    print_table(["budget", metric, "std. error", "loss", "std. error", ""], rows, left=(5,))
    say()
    say(f"Budget {chosen} is the smallest whose held-out loss is within one standard error of the best.")
    if len(curve) > 1 and chosen == curve[-1]["budget"]:
        say("It is also the largest tried, so a larger one may do better.")
    say()
    shown = [(name, f"{share:.0%}") for name, share in shares.items()][:_MOST_INPUTS_SHOWN]
    print_table(["input", f"runs that keep it at budget {chosen}"], shown)
    if len(shares) > len(shown):
        say(f"and {len(shares) - len(shown)} more")


def _draw(runs: Sweep, chosen: int, names: Sequence[str], path: Path) -> None:
    from jaxsparse import plots
    from jaxsparse.plots.canvas import new_figure

    figure = new_figure(12, 5)
    left, right = figure.subplots(1, 2)
    plots.error_against_budget(runs, ax=left)
    left.axvline(chosen, ymax=0.8, color="black", linestyle=":", label=f"suggested: {chosen}")
    left.legend(frameon=False)
    plots.selection_frequency(runs, names, ax=right)
    plots.save(figure, path)
