"""What `save`, the exporters and the drawings accept."""

from typing import Any

from jaxsparse.io.stored.estimators import task_of
from jaxsparse.io.stored.models import Model
from jaxsparse.models.pruned import Pruned


def model_of(fitted: Any) -> Model:
    """A model itself, or the model of a fitted estimator."""
    if isinstance(fitted, Model):
        return fitted
    if task_of(fitted) is None:
        hint = "; pass its .model" if isinstance(getattr(fitted, "model", None), Model) else ""
        hint = "; make one of its layers with Network.from_layers" if isinstance(fitted, Pruned) else hint
        raise TypeError(f"a jaxsparse estimator or model is needed, not a {type(fitted).__name__}{hint}")
    from sklearn.utils.validation import check_is_fitted

    check_is_fitted(fitted, "model_")
    return fitted.model_  # type: ignore[no-any-return]
