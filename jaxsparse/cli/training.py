"""The options of `fit` and `sweep`: which table, which columns, and which model."""

import enum
import inspect
from typing import Annotated, Any, NamedTuple

from typer import Argument, Option

import jaxsparse as js
from jaxsparse.cli.options import DATA_HELP, Hidden, Seed, parse_hidden, spread


class Task(enum.StrEnum):
    CLASSES = "classes"
    REGRESSION = "regression"


class Loss(enum.StrEnum):
    AUTO = "auto"
    LOGISTIC = "logistic"
    MARGIN = "margin"
    SQUARED = "squared"
    HUBER = "huber"
    POISSON = "poisson"
    GAMMA = "gamma"
    COX = "cox"


class Example(enum.StrEnum):
    """The real tables that scikit-learn ships."""

    BREAST_CANCER = "breast-cancer"
    DIABETES = "diabetes"
    DIGITS = "digits"
    IRIS = "iris"
    WINE = "wine"


def _column(meaning: str) -> Any:
    return Option(metavar="COL", help=meaning)


def _columns(meaning: str) -> Any:
    return Option(metavar="COLS", help=meaning)


_LOSS_HELP = (
    "auto allows for wrong labels and gross errors. huber is for heavy-tailed noise, poisson for counts, "
    "gamma for positive amounts and cox for survival times."
)


class Training(NamedTuple):
    data: Annotated[str | None, Argument(metavar="DATA", help=DATA_HELP)] = None
    target: Annotated[str | None, _column("The column to predict: its name, or its position from 1.")] = None
    hidden: Hidden = None
    max_inputs: Annotated[
        int | None, Option(min=1, metavar="N", help="A network that reads at most N columns.")
    ] = None
    curves: Annotated[bool, Option("--curves", help="A curve for each kept number of a linear model.")] = (
        False
    )
    rising: Annotated[list[str] | None, _columns("A linear model may only rise with these.")] = None
    falling: Annotated[list[str] | None, _columns("A linear model may only fall with these.")] = None
    example: Annotated[Example | None, Option(help="A built-in table, in the place of DATA.")] = None
    task: Annotated[Task | None, Option(help="By default the loss decides, or else the target's values.")] = (
        None
    )
    inputs: Annotated[list[str] | None, _columns("Offer these columns only, as in a,b,c.")] = None
    drop: Annotated[list[str] | None, _columns("Leave these columns out.")] = None
    text: Annotated[list[str] | None, _columns("Take these columns as categories.")] = None
    keep: Annotated[list[str] | None, _columns("A linear model must keep these; they count.")] = None
    loss: Annotated[Loss, Option(help=_LOSS_HELP)] = Loss.AUTO
    exposure: Annotated[str | None, _column("For poisson: the time or size that each count is over.")] = None
    event: Annotated[str | None, _column("For cox: 1 or yes for an event, and 0 or no if censored.")] = None
    balanced: Annotated[bool, Option("--balanced", help="Give each class the same weight.")] = False
    group: Annotated[str | None, _column("Rows that share this column's value stay in one fold.")] = None
    time: Annotated[str | None, _column("Each fold is scored on rows later than it trains on.")] = None
    shuffle: Annotated[
        bool,
        Option(
            "--shuffle", help="Deal the rows into folds one by one, whatever identifier or date they have."
        ),
    ] = False
    seed: Seed = 0

    @property
    def is_network(self) -> bool:
        return self.hidden is not None or self.max_inputs is not None

    @property
    def wants_classes(self) -> bool | None:
        """What the task or the loss says of the target, if either does."""
        by_loss = None if self.loss == Loss.AUTO else self.loss in (Loss.LOGISTIC, Loss.MARGIN)
        return by_loss if self.task is None else self.task == Task.CLASSES

    def check(self) -> None:
        """Refuse options that do not go together."""
        loss, is_cox = f"--loss {self.loss.value}", self.loss == Loss.COX
        if self.task and self._replace(task=None).wants_classes not in (None, self.wants_classes):
            raise ValueError(f"{loss} does not suit a target taken as {self.task.value}; see --task")
        if is_cox != (self.event is not None):
            raise ValueError("survival takes --loss cox, --target for the duration, and --event, all three")
        if self.exposure is not None and self.loss != Loss.POISSON:
            raise ValueError("--exposure is for counts, and needs --loss poisson")
        linear = {
            "--keep": self.keep,
            "--curves": self.curves,
            "--rising": self.rising,
            "--falling": self.falling,
        }
        for option, is_given in (linear | {loss: is_cox or self.loss == Loss.MARGIN}).items():
            if is_given and self.is_network:
                raise ValueError(
                    f"{option} is for linear models, and does not go with --hidden or --max-inputs"
                )

    def estimator(self, budget: Any, is_classes: bool, folds: int = 5, **linear: Any) -> Any:
        """`linear` holds the settings of a linear model that name columns."""
        settings: dict[str, Any] = {"missing": "median", "random_state": self.seed, "cv": folds}
        if self.balanced:
            if not is_classes:
                raise ValueError("--balanced weighs classes, but this is a regression; see --task")
            settings["class_weight"] = "balanced"
        if self.is_network:
            network = js.SparseNetClassifier if is_classes else js.SparseNetRegressor
            return network(
                budget,
                loss=self.loss.value,
                hidden=parse_hidden(self.hidden),
                max_inputs=self.max_inputs,
                **settings,
            )
        settings |= {"curves": self.curves, **linear}
        if self.loss == Loss.COX:
            return js.SparseCox(budget, **settings)
        kind = js.SparseLinearClassifier if is_classes else js.SparseLinearRegressor
        return kind(budget, loss=self.loss.value, **settings)


trains = spread("given", Training, inspect.signature(Training).parameters.values())
