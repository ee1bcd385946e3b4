"""A fitted table estimator as a table of its terms, and as the effect of each kept column."""

import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxsparse.estimators.profiles import Profile, contrasts_of, effects_of, term_weights
from jaxsparse.estimators.review import Bands
from jaxsparse.models.lags import channel_names
from jaxsparse.models.linear import Linear

INTERCEPT = "(intercept)"


class Effect(NamedTuple):
    """A kept column's name and profile, its (places, outputs) effect, and its bands if there were refits."""

    name: str
    profile: Profile
    effect: np.ndarray
    bands: Bands | None


def column_names(estimator: Any) -> list[str]:
    """The table's columns; those of an array are x0, x1…"""
    return list(estimator.columns_ or (f"x{index}" for index in range(estimator.n_features_in_)))


def input_names(estimator: Any) -> list[str]:
    """The model's inputs, where a text column or a curve has become several."""
    coding, columns = estimator.coding_, column_names(estimator)
    return [coding.name_of(term, columns[term.column]) for term in coding.terms] if coding else columns


def output_names(estimator: Any, count: int) -> list[Any]:
    """A label for each score."""
    return (
        estimator.classes_[-count:].tolist() if hasattr(estimator, "classes_") else channel_names("y", count)
    )


def effects_in(estimator: Any, refits: int | None) -> list[Effect]:
    """The kept columns, the one whose effect varies most over the training rows first."""
    if (review := estimator._review) is None:
        raise ValueError("this model's file holds no counts of its training rows; fit it again")
    review.refit(refits)
    if refits != 0 and not review.has_rows and review.refits != (refits or review.refits or None):
        warnings.warn(
            "refits need the training rows, which are not saved or pickled; call summary() before either",
            stacklevel=4,
        )
    names, profiles = column_names(estimator), review.profiles
    effects, bands = (
        effects_of(estimator.model_, profiles, estimator.coding_),
        review.bands or [None] * len(profiles),
    )
    found = [Effect(names[each[0].column], *each) for each in zip(profiles, effects, bands, strict=True)]
    return sorted(found, key=lambda each: -np.cov(each.effect.T, aweights=each.profile.counts, ddof=0).max())


def summary_of(estimator: Any, refits: int | None) -> pd.DataFrame:
    effects = effects_in(estimator, refits)
    table = (_weights if isinstance(estimator.model_, Linear) else _links)(estimator, effects)
    return table.set_index("term")


def _about(each: Effect, rows: slice) -> dict[str, Any]:
    events = each.profile.events
    return {
        "count": int(each.profile.counts[rows].sum()),
        **({} if events is None else {"events": int(events[rows].sum())}),
    }


def _links(estimator: Any, effects: list[Effect]) -> pd.DataFrame:
    coding, names, rows = estimator.coding_, input_names(estimator), []
    links = estimator.model_.mask.sum(1)
    for each in effects:
        for index in filter(links.__getitem__, each.profile.inputs(coding).tolist()):
            level = coding.terms[index].text if coding else None
            about = _about(each, slice(None) if level is None else slice(level, level + 1))
            kept = each.bands.kept if each.bands else np.nan
            rows.append(
                {"term": names[index], "column": each.name, **about, "links": links[index], "kept": kept}
            )
    return pd.DataFrame(rows, columns=None if rows else ["term", "column", "count", "links", "kept"])


def _weights(estimator: Any, effects: list[Effect]) -> pd.DataFrame:
    model, coding, loss = estimator.model_, estimator.coding_, estimator._loss()
    coef, intercept = model.coef.reshape(len(model.mask), -1), np.ravel(model.intercept)
    outputs, rows = output_names(estimator, len(intercept)), []
    for each in effects:
        profile, contrasts = each.profile, contrasts_of(each.profile, each.name, coding)
        weights = term_weights(each.effect, contrasts)
        bounds = each.bands.weights if each.bands else np.full((2, *weights.shape), np.nan)
        is_straight = len(contrasts) == 1 and not contrasts[0].reference
        if is_straight:
            weights = coef[profile.inputs(coding)]
        else:
            intercept = intercept + profile.coded(coding)[profile.reference] @ coef[profile.inputs(coding)]
        for (term, contrast), (output, label) in (
            (a, b) for a in enumerate(contrasts) for b in enumerate(outputs)
        ):
            is_reference = contrast.reference and contrast.start == contrast.end
            low, high = (np.nan, np.nan) if is_reference else bounds[:, term, output]
            reference = contrast.reference or (
                "" if is_straight else f"{profile.places[profile.reference]:.6g}"
            )
            rows.append(
                {
                    "term": contrast.name,
                    "column": each.name,
                    "output": label,
                    "reference": reference,
                    **_about(each, contrast.rows),
                    "weight": weights[term, output],
                    "low": low,
                    "high": high,
                    "per std. dev.": weights[term, output] * profile.spread if is_straight else np.nan,
                    "kept": each.bands.kept if each.bands else np.nan,
                }
            )
    rows += [
        {"term": INTERCEPT, "column": "", "output": label, "reference": "", "weight": value}
        for label, value in zip(outputs, intercept, strict=True)
    ]
    counts = ["count", *["events"] * ("events" in rows[0])]
    names = [
        "term",
        "column",
        *["output"] * (len(outputs) > 1),
        "reference",
        *counts,
        "weight",
        "low",
        "high",
    ]
    table = pd.DataFrame(rows, columns=[*names, "per std. dev.", "kept"]).astype(
        dict.fromkeys(counts, "Int64")
    )
    if loss.ratio:
        with np.errstate(over="ignore"):
            ratios = np.exp(
                table[["weight", "low", "high"]].astype(float).mask(table["column"] == "", axis=0)
            )
        for name, values in zip((loss.ratio, "ratio low", "ratio high"), ratios.T.to_numpy(), strict=True):
            table.insert(table.shape[1] - 2, name, values)
    return table
