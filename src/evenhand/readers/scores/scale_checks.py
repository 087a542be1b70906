"""Detect rows and columns that are not scores, and members who use different rating scales."""

import re
from collections.abc import Sequence
from itertools import compress

import numpy as np

from evenhand.data.ids import Id
from evenhand.data.tables.summary_rows import SUMMARY_LABELS, is_aggregate
from evenhand.readers.scores.table import ReadOptions
from evenhand.utils.arrays import Bools, Floats
from evenhand.utils.errors import EvenhandError, format_list, format_value

# The maxima of the usual rating scales. People use at most 20 steps of one: 4.25, 7.5 or 85.
_SCALE_MAXIMA = np.array([1, 5, 10, 100, np.inf])
_STEP_COUNT = 20
_MIN_CONCLUSIVE_COUNT = 6  # Fewer values may equal the total or mean of the others by chance.
# Beyond these sizes a table is a program's output, whose values have no usual scale.
_MAX_CELL_COUNT, _MAX_OUTLIER_COUNT, _MAX_MEMBER_COUNT = 100_000, 12, 200
_SUMMARY_LABEL = re.compile(
    rf"(group )?({'|'.join(SUMMARY_LABELS)}|overall)[ _]?(score|rating)?", re.I
)
_AGGREGATE_LABEL = re.compile(rf"\b({'|'.join(SUMMARY_LABELS)}|overall|score)\b", re.I)
_SCORE_LABEL = re.compile(rf"{_AGGREGATE_LABEL.pattern}|[it]mdb|rating", re.I)


def _get_scale_maxima(highs: Floats) -> Floats:
    return _SCALE_MAXIMA[np.searchsorted(_SCALE_MAXIMA[:-1], np.nan_to_num(highs))]


def _is_off_step(values: Floats, step: Floats | float) -> Bools:
    steps = values / step
    return np.asarray(np.abs(steps - steps.round()) > 1e-6)


def select_score_rows(
    labels: Sequence[Id], scores: Floats, noun: str, options: ReadOptions
) -> tuple[Bools, list[str]]:
    """Mask the rows of `scores` that are a `noun` ("member" or "item"), and return any warning.

    Raises:
        EvenhandError: If a row could be an attribute, and `options` neither keeps nor ignores it.
    """
    texts = list(map(str, labels))
    is_selected = np.array([text not in options.ignore for text in texts])
    if scores.size > _MAX_CELL_COUNT or is_selected.sum() < 2:
        return is_selected, []
    indices = np.flatnonzero(is_selected)
    texts, scores = list(compress(texts, is_selected)), scores[indices]
    is_inferred = np.array([text not in options.keep for text in texts])
    is_suspect, is_certain = _find_outliers(texts, scores, noun)
    is_summary, is_certain_summary = _find_aggregates(texts, scores, is_suspect & is_inferred)
    if noun == "member":  # A song may be called "Mean", but no member is, even if it is outdated.
        is_certain_summary |= [bool(_SUMMARY_LABEL.fullmatch(text)) for text in texts]
    is_dropped = (is_certain | is_certain_summary) & is_inferred
    for index in np.flatnonzero((is_suspect | is_summary) & is_inferred & ~is_dropped)[:1]:
        label, row = format_value(texts[index]), scores[index]
        reason = "equal the total or mean of" if is_summary[index] else "may be unrelated to"
        raise EvenhandError(
            f"{label} could be one more {noun} or an attribute, such as a price or a total: its "
            f"values, from {np.nanmin(row):g} to {np.nanmax(row):g}, {reason} the other scores. "
            f"Delete it, or pass --ignore {label} (ignore=) or --keep {label} (keep=)."
        )
    is_selected[indices[is_dropped]] = False
    note = (
        f"Left out {format_list(compress(texts, is_dropped), _MAX_OUTLIER_COUNT)}: the values are "
        "off the scores' scale, or are their total or mean. --keep NAME (keep=) keeps one."
    )
    return is_selected, [note] if is_dropped.any() else []


def _find_outliers(labels: Sequence[str], scores: Floats, noun: str) -> tuple[Bools, Bools]:
    """Mask the rows that may not be ratings, and those among them that certainly are not."""
    lows, highs = np.fmin.reduce(scores, axis=1), np.fmax.reduce(scores, axis=1)
    maxima = _get_scale_maxima(highs)
    is_fine = _is_off_step(scores, np.minimum(maxima, 100)[:, None] / _STEP_COUNT).any(axis=1)
    has_fractions = _is_off_step(scores, 1).any(axis=1)
    is_reference = (highs <= 10) & ~is_fine & ~(has_fractions & (lows > 5))
    # If most rows have fine steps, as a model's predictions do, steps tell nothing.
    has_coarse_steps = is_reference.sum() >= max(1, ((highs <= 10) & ~is_reference).sum())
    if not has_coarse_steps:
        is_reference = highs <= (10 if (highs <= 10).any() else 100)
    scale_maximum = maxima[is_reference].max(initial=0)
    is_above, is_disjoint = highs > scale_maximum, lows > scale_maximum
    # Rows that reach 100 may be counts or points, which have no maximum: only years are certain.
    is_year = (lows >= 1800) & (highs <= 2100)
    is_certain = is_disjoint & (highs > 100) & (is_year | (scale_maximum <= 10))
    if noun == "item":  # One item may well get far higher scores than the others.
        is_suspect = (lows > 10) & is_fine & (scale_maximum <= 10)
        has_quorum = is_reference.sum() > (~is_reference).sum()
        is_certain &= has_quorum
    else:
        is_unlike_name = _find_unusual_labels(labels, is_reference)
        is_named_score = np.array([bool(_SCORE_LABEL.search(label)) for label in labels])
        is_named_score &= 2 * is_named_score.sum() < len(labels)  # Unlike `Ann's rating`.
        is_percentage = ~is_fine & (highs >= 50) & (highs <= 100)
        is_plausible = (lows <= 50) & (is_percentage | (scale_maximum > 10)) & ~is_unlike_name
        is_suspect = (is_above & (highs > 10) & ~is_plausible) | is_named_score
        if has_coarse_steps and scale_maximum > 1:  # A site's mean, such as 7.8, is finer.
            is_certain |= is_above & (highs <= 10) & is_fine & (is_disjoint | is_named_score)
            is_suspect |= is_fine & (is_above | is_unlike_name)
        has_quorum = is_reference.sum() >= min(2, (is_suspect & ~is_certain).sum())
    is_suspect = (is_suspect & has_quorum) | is_certain
    is_suspect &= is_reference.any() and is_suspect.sum() <= _MAX_OUTLIER_COUNT
    return is_suspect, is_certain & is_suspect


def _find_unusual_labels(labels: Sequence[str], is_reference: Bools) -> Bools:
    """Mask the labels unlike the members' names: `IMDb` or `Cost pp` beside `Ann` and `Ben`."""
    shapes = [(label.istitle(), "(" in label, " " in label) for label in labels]
    usual_shapes = set(compress(shapes, is_reference))
    return np.array([shape not in usual_shapes for shape in shapes])


def _find_aggregates(
    labels: Sequence[str], scores: Floats, is_outlier: Bools
) -> tuple[Bools, Bools]:
    """Mask the rows that total or average the others, and those that cannot do so by chance."""
    is_found = np.zeros(len(labels), bool)
    indices, counts = np.arange(len(labels)), (~np.isnan(scores)).sum(axis=1)
    has_label = np.array([bool(_AGGREGATE_LABEL.search(label)) for label in labels])
    for index in sorted({*indices[:3].tolist(), *indices[-_MAX_OUTLIER_COUNT:].tolist()}):
        row = scores[index]
        is_other = ~(is_outlier | is_found | has_label) & (indices != index)
        if counts[index] < (1 if has_label[index] else 3):
            continue
        is_earlier = is_other & (indices < index)  # An unlabelled summary follows its terms.
        for terms in (scores[is_earlier], scores[is_other if has_label[index] else is_earlier]):
            if len(terms) < 2 or not is_aggregate(row, terms):
                continue
            is_above = np.nanmax(row) > _get_scale_maxima(np.fmax.reduce(terms, axis=None))
            step = 1 if counts[index] > 3 else 0.5
            is_finer = _is_off_step(row, step).any() and not _is_off_step(terms, step).any()
            is_found[index] |= has_label[index] or is_above or (is_finer and np.nanmax(row) > 1)
    return is_found, is_found & (has_label | (counts >= _MIN_CONCLUSIVE_COUNT))


def describe_mixed_scales(members: Sequence[Id], scores: Floats) -> list[str]:
    """Return a warning if the rows of members × items `scores` seem to use different scales."""
    if len(scores) > _MAX_MEMBER_COUNT:
        return []
    highs = np.fmax.reduce(scores, axis=1)
    if _is_off_step(highs, 0.01).any() or (scores < 0).any():
        return []
    maxima = _get_scale_maxima(highs)
    # A member with only 0 and 1 may dislike every item, on any scale.
    has_scale = highs > 1
    has_scale[highs <= 1] = _is_off_step(scores[highs <= 1], 0.5).any(axis=1)
    if len(distinct := np.unique(maxima[has_scale])) < 2:
        return []
    groups = "; ".join(
        f"{f'out of {maximum:g}' if maximum < np.inf else 'above 100'} for "
        f"{format_list(compress(members, has_scale & (maxima == maximum)))}"
        for maximum in distinct[::-1]
    )
    return [
        f"The members may use different scales: {groups}. Scores are used as given, so a larger "
        "scale can outweigh the others. Put all on one scale, or pass --scale minmax (scale=)."
    ]
