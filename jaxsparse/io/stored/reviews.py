"""What `summary` needs of a fit: counts of the training rows, and the bounds that refits gave. No rows."""

from typing import Any

import numpy as np

from jaxsparse.io.stored.models import require
from jaxsparse.io.stored.values import Tensors


def store_review(review: Any, tensors: Tensors) -> dict[str, Any]:
    """Its JSON record. All its arrays are joined in one tensor, since each is a few numbers."""
    arrays: list[np.ndarray] = []

    def placed(part: Any) -> Any:
        if not isinstance(part, np.ndarray | float):
            return part
        arrays.append(np.ravel(part))
        return list(np.shape(part))

    profiles, bands = (
        [list(map(placed, each)) for each in own] for own in (review.profiles, review.bands or ())
    )
    scores = placed(review.scores)
    tensors["review"] = np.concatenate([np.zeros(0), *arrays])
    return {"refits": review.refits, "profiles": profiles, "bands": bands, "scores": scores}


def restore_review(record: dict[str, Any], tensors: Tensors, estimator: Any) -> Any:
    from jaxsparse.estimators.profiles import Profile
    from jaxsparse.estimators.review import Bands, Review

    left = tensors["review"]

    def taken(part: Any) -> Any:
        nonlocal left
        if not isinstance(part, list):
            return part
        array, left = np.split(left, [int(np.prod(part))])
        return array.reshape(part) if part else array.item()

    profiles = [Profile(*map(taken, each)) for each in record["profiles"]]
    bands = [Bands(*map(taken, each)) for each in record["bands"]]
    scores = taken(record["scores"])
    columns = [profile.column for profile in profiles]
    require(columns == np.flatnonzero(estimator.used_columns_).tolist(), "its counts are of other columns")
    require(len(bands) in (0, len(profiles)) and not len(left), "its intervals do not fit its columns")
    return Review(scores, profiles, bands or None, record["refits"])
