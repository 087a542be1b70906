"""Inferring the feedback kind, the range and the like and dislike thresholds from values."""

import math
from dataclasses import replace
from typing import Literal

import numpy as np

from evenhand.data.interaction_matrix import RatingScale
from evenhand.data.tables import column_names
from evenhand.utils.arrays import Bools, Floats
from evenhand.utils.errors import EvenhandError, format_value

type FeedbackKind = Literal["ratings", "plays"]

STANDARD_MAXIMA = (5, 10, 100)
_MIN_COUNT_RATIO_AT_MAXIMUM = 20
_MIN_SCALE_WIDTH = 4.0
_MAX_OUTLIER_FRACTION = 0.25
_OUTLIER_FRACTION_PER_RATIO = 0.025


def infer_kind_from_name(label: object) -> FeedbackKind | None:
    """Return the feedback kind that a column name implies, or None."""
    key = column_names.normalize_name(label)
    return (
        "plays" if key in column_names.PLAYS else "ratings" if key in column_names.RATINGS else None
    )


def infer_kind_from_values(values: Floats) -> FeedbackKind:
    """Return plays for constant values or long-tailed integers, and ratings otherwise."""
    low, high = values.min(), values.max()
    if low == high and low > 0:
        return "plays"
    if low < 0 or (values % 1).any():
        return "ratings"
    if high <= 10:
        is_mostly_ones = high > 2 and len(values) >= 20 and (values == 1).mean() > 0.5
        return "plays" if is_mostly_ones else "ratings"
    return "plays" if high > 100 or np.median(values) < high / 5 else "ratings"


def find_outliers(values: Floats) -> Bools:
    """Return a mask of the few ratings that lie far outside the others' scale, at either end.

    An outlier is at least twice as far from the opposite end of the scale as any other rating.
    The higher that ratio, the larger the fraction of the ratings that may be outliers.
    A rating above a standard maximum is an outlier too, if the frequency collapses there.
    """
    distinct, counts = np.unique(values, return_counts=True)
    for sign in (1, -1):
        ascending, cumulative = (sign * distinct)[::sign], counts[::sign].cumsum() / len(values)
        origin = min(0.0, ascending[np.searchsorted(cumulative, _MAX_OUTLIER_FRACTION)])
        distances = ascending - origin
        ratios = distances[1:] / np.maximum(distances[:-1], max(_MIN_SCALE_WIDTH, -origin))
        max_fractions = np.minimum(_MAX_OUTLIER_FRACTION, ratios * _OUTLIER_FRACTION_PER_RATIO)
        is_boundary = (ratios >= 2) & (1 - cumulative[:-1] <= max_fractions)
        # Zero and one other value, as in 0/100, are a binary scale.
        is_boundary &= np.logical_or.accumulate(ascending[:-1] != 0)
        if is_boundary.any():
            return np.asarray(sign * values > ascending[is_boundary.argmax()])
    for maximum in STANDARD_MAXIMA:
        excess_count = counts[distinct > maximum].sum()
        if counts[distinct == maximum].sum() >= _MIN_COUNT_RATIO_AT_MAXIMUM * excess_count:
            return values > maximum
    return np.zeros(len(values), bool)


def resembles_star_ratings(values: Floats) -> bool:
    """Return whether `values` are at most 10 and skew high, unlike play counts."""
    return len(values) >= 10 and 2 < float(values.max()) <= min(10, 2 * float(np.median(values)))


def infer_scale(values: Floats, kind: FeedbackKind) -> RatingScale:
    """Return the observed range, with the default like and dislike thresholds."""
    low, high = (
        float(str(bound)) for bound in (values.min(), values.max())
    )  # 0.1, not 0.10000000149
    if kind == "plays":
        return RatingScale(kind, low, high, min(low, 1.0))
    liked, disliked = _get_default_liked(values, low, high), get_default_disliked(low, high)
    return apply_thresholds(RatingScale(kind, low, high, liked, disliked), values)


def _get_default_liked(values: Floats, low: float, high: float) -> float:
    """Return the threshold of the top quarter. A sample need not span its 5 or 10 points."""
    if low >= 0 and 4 <= high <= 5:
        return 4.0
    if low >= 0 and 8 <= high <= 10:
        return 8.0
    bottom = min(low, 1.0 if 1 < high <= 10 else 0.0)
    threshold = bottom + 0.75 * (high - bottom)
    for step in (1.0, 0.5):
        if not (values % step).any():
            return math.ceil(threshold / step) * step
    return min(float(f"{threshold:.4g}"), high)


def get_default_disliked(low: float, high: float) -> float:
    """Return the highest rating in the bottom third of a scale with this observed range."""
    if low >= 0 and 4 <= high <= 5:
        return 2.0
    if low >= 0 and 8 <= high <= 10:
        return 4.0 if low > 0 else 3.0
    bottom = min(low, 1.0 if 1 < high <= 10 else 0.0)
    return float(f"{bottom + (high - bottom) / 3:.4g}")


def apply_thresholds(
    scale: RatingScale, values: Floats, liked: float | None = None, disliked: float | None = None
) -> RatingScale:
    """Return `scale` with the given thresholds. An unset `disliked` stays below `liked`."""
    if liked is not None:
        if not isinstance(liked, int | float | np.number) or not -math.inf < liked <= scale.high:
            raise EvenhandError(
                f"--liked (liked=) must be a number <= {scale.high:g}, got {format_value(liked)}. "
                f"The {scale.kind} run from {scale.low:g} to {scale.high:g}."
            )
        scale = replace(scale, liked=float(liked))
    if disliked is not None:
        if scale.kind == "plays":
            raise EvenhandError("--disliked (disliked=) applies to ratings, but the data is plays.")
        if not isinstance(disliked, int | float | np.number) or not (
            -math.inf < disliked < scale.liked
        ):
            raise EvenhandError(
                f"--disliked (disliked=) must be a number below liked={scale.liked:g}, "
                f"got {format_value(disliked)}."
            )
        return replace(scale, disliked=float(disliked))
    if scale.disliked is not None and scale.disliked >= scale.liked:
        lower = values[~scale.find_likes(values)]
        return replace(scale, disliked=float(str(lower.max())) if len(lower) else None)
    return scale
