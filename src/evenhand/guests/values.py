"""Converting a guest's ratings or play counts between scales, with one value per item."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from evenhand.catalog.external_ids import EXTERNAL_ID_FORMATS
from evenhand.catalog.lookup import TITLE_COLUMNS
from evenhand.catalog.titles import format_labels
from evenhand.data.interaction_matrix import RatingScale
from evenhand.data.scales import (
    STANDARD_MAXIMA,
    get_default_disliked,
    infer_kind_from_values,
    infer_scale,
)
from evenhand.readers.exports.rows import EXPORT_SCHEMA, Export, create_rating_scale
from evenhand.utils.arrays import Bools, Floats
from evenhand.utils.errors import EvenhandError, format_value

IDENTITY_COLUMNS = ("id", *TITLE_COLUMNS, "minor", "uri", *EXTERNAL_ID_FORMATS)
_MAX_PLAY_COUNT = 1e15
_IMPLICIT_SCALE = RatingScale("plays", 1, 1, 1)
_THRESHOLD_MARGIN = 0.01
_SCALE_REMEDY = "state the scale in the file's header, as in title,rating/5 or title,rating/10"


def get_standard_maximum(high: float) -> float:
    """Return the maximum of the smallest standard scale that includes `high`."""
    return next((maximum for maximum in (1, *STANDARD_MAXIMA) if high <= maximum), high)


def find_out_of_range(values: Floats, scale: RatingScale) -> Bools:
    """Mask the values outside `scale`, widened from its observed range to a standard one."""
    if scale.kind == "plays":
        return (values < 0) | (values > _MAX_PLAY_COUNT)
    maximum = get_standard_maximum(max(scale.high, -scale.low))
    minimum = min(scale.low, maximum / 10, get_default_disliked(scale.low, scale.high))
    return (values < (-maximum if scale.low < 0 else minimum)) | (values > maximum)


def build_range_error(
    source_name: str, item: object, value: object, scale: RatingScale, alternative: str = ""
) -> EvenhandError:
    """Build the error for a value that `find_out_of_range` selects."""
    expected = f"{scale.low:g} to {scale.high:g}"
    return EvenhandError(
        f"{source_name} gives {format_value(item)} the value {format_value(value)}, which is not "
        "on the model's scale. Give "
        f"{'a count of 0 or more' if scale.kind == 'plays' else expected + alternative}."
    )


def infer_export_scale(export: Export, model_scale: RatingScale | None) -> RatingScale:
    """Infer an export's scale. A plain file that states none is on `model_scale`."""
    if export.value_error:
        raise EvenhandError(export.value_error)
    if export.scale is not None:
        return export.scale
    values = export.rows["value"].drop_nulls().to_numpy()
    if export.kind == "likes" or not len(values):
        return _IMPLICIT_SCALE
    # On a model of plays, a column called rating may well hold counts.
    if model_scale is None or (export.kind == "ratings" and model_scale.kind == "plays"):
        kind = export.kind if model_scale is None else "ratings" if values.max() <= 10 else "plays"
        if (kind or infer_kind_from_values(values)) == "ratings":
            maximum = get_standard_maximum(max(np.abs(values).max(), 2 * (values.min() > 0)))
            return create_rating_scale(values.min(), maximum)
        model_scale = _IMPLICIT_SCALE
    scale = _IMPLICIT_SCALE if export.kind == "plays" else model_scale
    all_values = export.rows["value"].to_numpy()
    for row in np.flatnonzero(find_out_of_range(all_values, scale))[:1].tolist():
        item, value = format_labels(export.rows[row])[0], f"{all_values[row]:g}"
        raise build_range_error(export.name, item, value, scale, f", or {_SCALE_REMEDY}")
    return scale


def get_scale_warnings(
    export: Export, scale: RatingScale, reference_high: float, member: object = None
) -> list[str]:
    """Warn if `scale` was assumed for `export`, and its rows could mean something else.

    `reference_high` is the maximum of the scale of the group's other ratings.
    """
    if export.kind == "likes":
        return [f"{export.name} has no ratings, so each of its items counts as liked."]
    if export.scale is not None or scale.kind == "plays":
        return []
    rated = export.rows.drop_nulls("value")
    highest = rated[int(rated["value"].arg_max() or 0)]
    maximum, high = highest["value"].item(), get_standard_maximum(scale.high)
    if high != get_standard_maximum(reference_high):
        other_high = get_standard_maximum(reference_high)
    elif (smaller := get_standard_maximum(maximum)) < high:
        other_high = smaller
    elif high > 5 and maximum < scale.liked and len(rated.filter(pl.col("value") > high / 2)) == 1:
        other_high = high / 2  # One mistyped rating would cause this.
    else:
        return []
    owner = export.name if member is None else f"{format_value(member)} ({export.name})"
    return [
        f"The ratings of {owner} are read as out of {high:g}, not out of {other_high:g}; the "
        f"highest is {maximum:g}, for {format_value(format_labels(highest)[0])}. If that is wrong, "
        f"correct the rating, or {_SCALE_REMEDY}."
    ]


def get_unique_entries(export: Export, scale: RatingScale) -> pl.DataFrame:
    """Return one row for each distinct entry of `export`."""
    rows, value = export.rows, pl.col("value")
    if export.kind == "likes":
        rows = rows.with_columns(value=1.0)
    if scale.kind == "plays":
        rows = rows.with_columns(value.replace(0, None), seen=pl.col("seen") & value.ne_missing(0))
    elif (
        export.time_error
        and not rows.drop_nulls("value").select(IDENTITY_COLUMNS).is_unique().all()
    ):
        raise EvenhandError(
            f"{export.time_error} must tell which of two ratings of one item is later, but its "
            "dates are unclear. Write them as 2024-01-31."
        )
    return merge_duplicates(rows, IDENTITY_COLUMNS, scale)


def merge_duplicates(rows: pl.DataFrame, keys: Sequence[str], scale: RatingScale) -> pl.DataFrame:
    """Merge rows with equal `keys`: plays are summed, and the latest rating is kept."""
    value = pl.col("value")
    latest = value.sort_by(value.is_not_null(), "time", maintain_order=True).last()
    total = pl.when(value.count() > 0).then(value.sum())
    aggregations = {
        "value": total if scale.kind == "plays" else latest,
        "time": pl.col("time").filter(value.is_not_null()).max(),
    } | {flag: pl.col(flag).any() for flag in ("seen", "wanted", "tentative")}
    first = [
        pl.col(column).first() for column in EXPORT_SCHEMA if column not in (*keys, *aggregations)
    ]
    return rows.group_by(keys, maintain_order=True).agg(*first, **aggregations)


def convert_values(values: Floats, source: RatingScale, target: RatingScale) -> Floats:
    """Convert `values` to `target`, preserving likes and dislikes. NaN is a missing value."""
    if source is target or source.kind == target.kind == "plays":
        return values
    if target.kind == "plays":
        return np.where(values >= source.liked, max(target.liked, 1), np.nan)
    if source.kind == "plays":
        log_counts = np.log2(1 + values)
        fraction = log_counts / np.fmax.reduce(log_counts, initial=1)
        return np.asarray(target.liked + fraction * (target.high - target.liked)).round(2)
    # The default thresholds, since liked= and disliked= apply to a guest's ratings as to any.
    default_scale = infer_scale(np.array([target.low, target.high], np.float64), "ratings")
    if min(source.low, target.low) >= 0 and target.high in STANDARD_MAXIMA:
        mapped = np.clip(values * target.high / source.high, target.low, target.high)
    else:
        source_points, target_points = (
            (scale.low, scale.liked, scale.high) for scale in (source, default_scale)
        )
        mapped = np.round(np.interp(values, source_points, target_points), 2)
    liked, disliked = default_scale.liked, get_default_disliked(target.low, target.high)
    return np.select(
        [source.find_likes(values), source.find_dislikes(values)],
        [np.maximum(mapped, liked), np.minimum(mapped, disliked)],
        np.clip(mapped, *np.round([disliked + _THRESHOLD_MARGIN, liked - _THRESHOLD_MARGIN], 4)),
    )
