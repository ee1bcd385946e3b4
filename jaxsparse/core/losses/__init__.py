"""The losses, and their names."""

from jaxsparse.core.losses.base import Loss, Standardised, Terms
from jaxsparse.core.losses.classes import (
    SIGNIFICANT_GAIN,
    ClassLoss,
    Logistic,
    Margin,
    NoisyLogistic,
    winners,
)
from jaxsparse.core.losses.cox import Cox
from jaxsparse.core.losses.numbers import Gamma, Huber, Poisson, Squared

__all__ = [
    "SIGNIFICANT_GAIN",
    "ClassLoss",
    "Cox",
    "Gamma",
    "Huber",
    "Logistic",
    "Loss",
    "Margin",
    "NoisyLogistic",
    "Poisson",
    "Squared",
    "Standardised",
    "Terms",
    "as_loss",
    "winners",
]

_NAMED: dict[str, type[Loss]] = {
    kind.__name__.lower(): kind for kind in (Margin, Logistic, Squared, Huber, Poisson, Gamma, Cox)
}


def as_loss(loss: str | Loss, classes: int = 2) -> Loss:
    """The loss of this name, or the object itself."""
    if isinstance(loss, Loss):
        return loss
    if (kind := _NAMED.get(loss)) is None:
        raise ValueError(f"loss must be one of {', '.join(map(repr, _NAMED))} or a Loss, not {loss!r}")
    return kind(classes) if issubclass(kind, ClassLoss) else kind()
