"""Read ratings or plays (implicit feedback) into id maps and an interaction matrix."""

import os
import re
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from evenhand.data.ids import IdMap
from evenhand.data.interaction_matrix import InteractionMatrix, RatingScale
from evenhand.data.scales import (
    FeedbackKind,
    apply_thresholds,
    find_outliers,
    infer_kind_from_name,
    infer_kind_from_values,
    infer_scale,
    resembles_star_ratings,
)
from evenhand.data.tables import column_names
from evenhand.data.tables.cells import parse_numbers, parse_timestamps
from evenhand.data.tables.delimited import is_number
from evenhand.data.tables.id_encoding import encode_ids
from evenhand.data.tables.summary_rows import drop_long_summary
from evenhand.data.tables.table import Table, read_table
from evenhand.readers.downloads import resolve_data_set_paths
from evenhand.readers.duplicates import merge_sorted_pairs, sort_pairs
from evenhand.utils.arrays import Floats
from evenhand.utils.errors import EvenhandError, format_count, format_value
from evenhand.utils.jit import run_in_threads

type ColumnSelector = str | int | None

_ARCHIVE_PATTERNS = ("ratings.*", "u.data", "*.inter", "user_artists.dat", "interactions.*")
_COLUMN_NAMES = {
    "user": (*column_names.USERS, "name"),
    "item": column_names.ITEMS,
    "value": column_names.RATINGS + column_names.PLAYS + column_names.VALUES,
    "time": column_names.TIMES,
}
_KIND_OPTION = "--kind ratings|plays (kind=)"
_MAX_VALUE = 1e15  # Squares of values must fit 32-bit floats.
MIN_TIMESTAMP = 1e8  # 1973, and more than any count of plays
_SCALE_SUFFIX = re.compile(r"\s*(/\s*\d+|stars?|out of .*|%)$", re.IGNORECASE)
_NEGATIVE_LABELS = {"false", "no", "dislike", "disliked", "down", "thumbsdown", "bad", "negative"}


@dataclass(frozen=True)
class Interactions:
    """Ratings or plays, with one entry for each pair of user and item."""

    users: IdMap
    items: IdMap
    matrix: InteractionMatrix
    scale: RatingScale
    times: Floats | None  # Unix seconds, aligned with the entries of `matrix`
    notes: tuple[str, ...]
    catalog_path: Path | None = None  # the catalog of a MovieLens directory

    def __repr__(self) -> str:
        return (
            f"<Interactions: {len(self.matrix.indices):,} {self.scale.kind}, "
            f"{format_count(len(self.users), 'user')}, {format_count(len(self.items), 'item')}>"
        )


def read_interactions(
    source: object,
    *,
    user: ColumnSelector = None,
    item: ColumnSelector = None,
    value: ColumnSelector = None,
    time: ColumnSelector = None,
    kind: FeedbackKind | None = None,
    liked: float | None = None,
    disliked: float | None = None,
) -> Interactions:
    """Read ratings (explicit feedback) or plays (implicit feedback).

    Of duplicate ratings the latest is kept. Duplicate plays are summed.

    Args:
        source: A path, a data set name, an `Upload`, a data frame or `Interactions`.
        user: The user column's name or 1-based number. Detected by default.
        item: The item column, likewise.
        value: The column of ratings or play counts, likewise.
        time: The timestamp column, likewise.
        kind: "ratings" or "plays". Inferred by default.
        liked: The lowest value that counts as a like.
        disliked: The highest value that counts as a dislike.

    Returns:
        The interactions, with any warnings in `notes`.

    Raises:
        EvenhandError: If `source` is unreadable or ambiguous, or an argument is invalid.
    """
    if kind not in (None, "ratings", "plays"):
        raise EvenhandError(f"Unknown kind {format_value(kind)}. Set {_KIND_OPTION}.")
    arguments = {"user": user, "item": item, "value": value, "time": time}
    selectors = {role: selector for role, selector in arguments.items() if selector is not None}
    if not isinstance(source, Interactions):
        catalog_path = None
        if isinstance(source, str | os.PathLike):
            source, catalog_path = resolve_data_set_paths(source)
        allow_outliers = kind == "ratings" and liked is not None
        source = _parse_interactions(source, selectors, kind, allow_outliers=allow_outliers)
        source = replace(source, catalog_path=catalog_path)
    elif selectors or kind not in (None, source.scale.kind):
        raise EvenhandError(
            "source is already an Interactions, so only liked= and disliked= can change. "
            "Pass the columns and kind= to the call that reads the file or table."
        )
    scale = apply_thresholds(source.scale, source.matrix.values, liked, disliked)
    return source if scale is source.scale else replace(source, scale=scale)


def read_role_columns(
    source: object, selectors: dict[str, str | int], kind: FeedbackKind | None
) -> tuple[Table, dict[str, int]]:
    """Read the table, and find the column index of each role: user, item, value and time."""
    known_names = [name for names in _COLUMN_NAMES.values() for name in names]
    labels = (selector for selector in selectors.values() if not str(selector).isdecimal())
    known_names += map(column_names.normalize_name, labels)
    table = read_table(
        source,
        has_header=lambda cells: column_names.starts_with_header(cells, known_names),
        prefer=_ARCHIVE_PATTERNS,
    )
    if table.header == tuple(range(table.frame.width)):  # pandas, with header=None
        table = replace(table, header=None)
    columns = _find_columns(table, selectors, kind)
    if "value" in columns:
        table = drop_long_summary(table, columns["user"], columns["item"], columns["value"])
    return table, columns


def _parse_interactions(
    source: object,
    selectors: dict[str, str | int],
    kind: FeedbackKind | None,
    *,
    allow_outliers: bool,
) -> Interactions:
    table, columns = read_role_columns(source, selectors, kind)
    table, values, kind = parse_values(
        table, columns.get("value"), kind, allow_outliers=allow_outliers
    )
    notes = [*table.notes, *describe_ambiguous_header(table)]
    (users, user_indices, user_notes), (items, item_indices, item_notes) = run_in_threads(
        partial(encode_ids, table, columns["user"], "user"),
        partial(encode_ids, table, columns["item"], "item"),
    )
    item_bits = len(items).bit_length()
    pairs = np.left_shift(user_indices, item_bits, dtype=np.int64)
    pairs |= item_indices
    del user_indices, item_indices
    (pairs, order), (times, time_notes, time_error) = run_in_threads(
        partial(sort_pairs, pairs), partial(_parse_times, table, columns.get("time"))
    )
    notes += [*user_notes, *item_notes, *time_notes]
    del table  # Frees the text, which dominates peak memory.

    pairs, values, times, duplicate_count = merge_sorted_pairs(pairs, order, values, times, kind)
    if time_error and ("time" in selectors or (duplicate_count and kind == "ratings")):
        raise time_error
    if duplicate_count and kind == "plays":
        notes.append(f"Added up {format_count(duplicate_count, 'repeated row')} of plays.")
    elif duplicate_count:
        kept_label = "last in the table" if times is None else "latest"
        notes.append(
            f"Replaced {format_count(duplicate_count, 'repeated rating')} with the {kept_label}."
        )
    indptr = np.searchsorted(pairs, np.arange(len(users) + 1) << item_bits)
    indices = pairs.astype(np.int32)
    indices &= (1 << item_bits) - 1
    matrix = InteractionMatrix(indptr, indices, values, len(items))
    return Interactions(users, items, matrix, infer_scale(values, kind), times, tuple(notes))


def _format_option(role: str) -> str:
    return f"--{role}-column ({role}=)"


def _find_columns(
    table: Table, selectors: dict[str, str | int], kind: FeedbackKind | None
) -> dict[str, int]:
    """Map each role to its column index."""
    columns = {
        role: column_names.resolve_column(table, selector, _format_option(role))
        for role, selector in selectors.items()
    }
    if len(set(columns.values())) < len(columns):
        raise EvenhandError("Two column options refer to one column. Each must be distinct.")
    for role, names in _COLUMN_NAMES.items():
        if role in columns:
            continue
        if table.header is None:
            index = _find_positional_column(table, role, list(columns.values()))
        else:
            index = column_names.find_column(table, names, exclude=list(columns.values()))
        if index is not None:
            columns[role] = index
        elif role in ("user", "item"):
            raise EvenhandError(
                f"{table.name} has no column of {role}s. Name it with {_format_option(role)}. "
                f"The columns are {column_names.format_columns(table)}."
            )
    if "value" not in columns:
        # Ratings in an unrecognized column must not be read as plays, which are all likes.
        candidates = _find_value_candidates(table).difference(columns.values())
        if kind == "ratings" or (candidates and kind is None):
            raise EvenhandError(
                f"{table.name} has no column with a usual name for ratings or plays. Name one with "
                f"{_format_option('value')}, or count each row as a play with --kind plays "
                f"(kind=). The columns are {column_names.format_columns(table)}."
            )
    return columns


def describe_ambiguous_header(table: Table) -> list[str]:
    """Warn if the first row of an all-text table may be a header with unknown names."""
    first = table.frame.row(0)
    if table.header or any(is_number(str(cell)) for cell in first):
        return []
    if any(column[1:].eq_missing(column[0]).any() for column in table.frame):
        return []
    return [
        f"Took {table.format_location(0)} as data. If it is a header, "
        f"name the columns with {_format_option('user')} and {_format_option('item')}."
    ]


def _resembles_ratings(column: pl.Series) -> bool:
    """Return whether cells are mostly numbers (4, 4/5, 4 stars) or include a negative label."""
    cells = [str(cell) for cell in column.head(1000).drop_nulls()]
    number_count = sum(is_number(_SCALE_SUFFIX.sub("", cell)) for cell in cells)
    keys = map(column_names.normalize_name, cells)
    return 2 * number_count > len(cells) or not _NEGATIVE_LABELS.isdisjoint(keys)


def _find_value_candidates(table: Table) -> set[int]:
    """Return the columns that could hold ratings, and are not named as ids or row numbers."""
    keys = map(column_names.normalize_name, table.header or ["?x"] * table.frame.width)
    return {
        index
        for index, key in enumerate(keys)
        if key not in column_names.ROW_NUMBERS and not key.endswith("id")
        if _resembles_ratings(table.get_column(index))
    }


def _find_positional_column(table: Table, role: str, used_columns: list[int]) -> int | None:
    """Without a header, the column order is user, item, value (optional), time."""
    unused = [index for index in range(table.frame.width) if index not in used_columns]
    if role == "value":
        unused = [index for index in unused[:2] if not _contains_timestamps(table, index)]
    return unused[0] if unused else None


def _contains_timestamps(table: Table, index: int) -> bool:
    try:
        seconds = parse_timestamps(replace(table, frame=table.frame.head(1000)), index)
    except EvenhandError:
        return False
    return bool(np.fmin.reduce(seconds) > MIN_TIMESTAMP)


def parse_values(
    table: Table, index: int | None, kind: FeedbackKind | None, *, allow_outliers: bool
) -> tuple[Table, Floats, FeedbackKind]:
    """Return the rows that have a rating or a play, their values and the values' kind."""
    if index is None:
        return table, np.ones(table.frame.height, np.float32), "plays"
    kind = kind or infer_kind_from_name(table.header[index] if table.header else "")
    values = parse_numbers(table, [index], is_count=kind == "plays")[0]
    is_kept = ~np.isnan(values)
    notes = list(table.notes)
    is_kind_guessed = kind is None
    if kind is None and is_kept.any():
        kind = infer_kind_from_values(values[is_kept])
        if kind == "plays" or np.nanmax(values) > 10:
            notes.append(
                f"Took {table.format_column(index)} as {kind}. To settle it, use {_KIND_OPTION}."
            )
    is_too_large = (values > _MAX_VALUE) | (values < -_MAX_VALUE)
    problems = {"is too large. Scale the values down.": is_too_large}
    if kind == "plays":
        problems["is a negative play count. For ratings, set --kind ratings (kind=)."] = values < 0
        is_kept &= values != 0
    for problem, mask in problems.items():
        if mask.any():
            row = int(mask.argmax())
            raise EvenhandError(f"{table.format_location(row, index)}: {values[row]:g} {problem}")
    if kind is None or not is_kept.any():
        raise EvenhandError(
            f"{table.name}, {table.format_column(index)} holds no {kind or 'values'}. "
            f"Name another with {_format_option('value')}."
        )
    rows, values = table.filter_rows(is_kept), values.astype(np.float32)[is_kept]
    if not allow_outliers and (kind == "ratings" or is_kind_guessed):
        _reject_outliers(rows, index, values, kind)
    if not is_kept.all():
        notes.append(
            f"Skipped {format_count(int((~is_kept).sum()), 'row')} with no "
            f"{'plays' if kind == 'plays' else 'rating'}, from "
            f"{table.format_location(int(is_kept.argmin()))}."
        )
    return replace(rows, notes=tuple(notes)), values, kind


def _reject_outliers(table: Table, column: int, values: Floats, kind: FeedbackKind) -> None:
    """Reject a mistyped rating, which would move the thresholds or change the inferred kind."""
    is_outlier = find_outliers(values)
    if not is_outlier.any():
        return
    others, row = values[~is_outlier], int(is_outlier.argmax())
    if kind == "ratings" or resembles_star_ratings(others):
        raise EvenhandError(
            f"{table.format_location(row, column)}: {values[row]:g} is far outside the scale of "
            f"the other ratings, {others.min():g} to {others.max():g} "
            f"({format_count(int(is_outlier.sum()), 'such row')}). Correct or remove it. If it is "
            "intended, set both --kind ratings (kind=) and --liked (liked=), or --kind plays."
        )


def _parse_times(
    table: Table, index: int | None
) -> tuple[Floats | None, list[str], EvenhandError | None]:
    """Return the timestamps, warnings and any parse error, which is fatal only if times matter."""
    try:
        seconds = np.zeros(1) if index is None else parse_timestamps(table, index)
    except EvenhandError as error:
        return None, [f"The times are not used. {error}"], error
    earliest = np.fmin.reduce(seconds)
    if not earliest < np.fmax.reduce(seconds):
        return None, [], None
    if missing_count := int(np.isnan(seconds).sum()):
        note = f"Took {format_count(missing_count, 'row')} with no time as the oldest."
        return np.nan_to_num(seconds, nan=earliest - 1), [note], None
    return seconds, [], None
