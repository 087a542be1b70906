"""Read interactions for a fitted model, whose kind and scale are already fixed."""

import os
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
import polars as pl

from evenhand.data.ids import Id, IdMap
from evenhand.data.interaction_matrix import RatingScale
from evenhand.data.scales import infer_kind_from_name
from evenhand.data.tables.cells import parse_keys, parse_timestamps
from evenhand.readers import ratings
from evenhand.readers.downloads import resolve_data_set_paths
from evenhand.utils.arrays import Bools, Floats, Ints
from evenhand.utils.errors import EvenhandError, format_value


class IdColumn(NamedTuple):
    """The distinct ids in order of first appearance, and each row's index into them."""

    ids: list[Id]
    codes: Ints


class NewInteractions(NamedTuple):
    """Rows in their source's order. A pair of user and item may repeat."""

    users: IdColumn
    items: IdColumn
    values: Floats
    times: Floats | None
    notes: list[str]


def _encode_column(ids: pl.Series) -> IdColumn:
    distinct = IdMap(ids.unique(maintain_order=True))
    return IdColumn(list(distinct.ids), distinct.find_series_indices(ids))


def read_new_interactions(
    source: object,
    scale: RatingScale,
    find_invalid: Callable[[Floats, RatingScale], Bools],
    selectors: Mapping[str, str | int],
) -> NewInteractions:
    """Read `source` as `scale.kind`, and reject the first value that `find_invalid` selects."""
    if isinstance(source, ratings.Interactions):
        if source.scale.kind != scale.kind:
            raise EvenhandError(
                f"The interactions are {source.scale.kind}, but the model is of {scale.kind}. "
                f"Read them with kind={scale.kind!r}, or fit a new model."
            )
        matrix = source.matrix
        users = IdColumn(list(source.users.ids), matrix.row_indices)
        items = IdColumn(list(source.items.ids), matrix.indices)
        rows = NewInteractions(users, items, matrix.values, source.times, [*source.notes])

        def format_row(row: int, /) -> str:
            user, item = (format_value(ids[codes[row]]) for ids, codes in (users, items))
            return f"The user {user}, item {item}"
    else:
        rows, format_row = _read_rows(source, scale, selectors)
    for row in np.flatnonzero(find_invalid(rows.values, scale))[:1].tolist():
        raise EvenhandError(
            f"{format_row(row)}: {rows.values[row]:g} is not on the model's scale, "
            f"{scale.low:g} to {scale.high:g}. Correct or remove the row."
        )
    return rows


def _read_rows(
    source: object, scale: RatingScale, selectors: Mapping[str, str | int]
) -> tuple[NewInteractions, Callable[[int], str]]:
    """Return the rows, and a function that formats the location of a row's value."""
    if isinstance(source, str | os.PathLike):
        source, _ = resolve_data_set_paths(source)
    table, columns = ratings.read_role_columns(source, dict(selectors), scale.kind)
    value_index = columns.get("value")
    is_detected = value_index is not None and "value" not in selectors
    label = table.header[columns["value"]] if table.header and is_detected else ""
    if scale.kind == "ratings" and infer_kind_from_name(label) == "plays":
        raise EvenhandError(
            f"{table.name}, {table.format_column(columns['value'])} holds plays, but the model is "
            "of ratings. If they are ratings, rename the column to 'rating'."
        )
    table, values, _ = ratings.parse_values(table, value_index, scale.kind, allow_outliers=True)
    users, items = (_encode_column(parse_keys(table, columns[role])) for role in ("user", "item"))
    times, notes = None, [*table.notes, *ratings.describe_ambiguous_header(table)]
    if "time" in columns:
        try:
            times = np.nan_to_num(parse_timestamps(table, columns["time"]), nan=-np.inf)
        except EvenhandError as error:  # As in `fit`, it is fatal only if the times matter.
            pair_count = len(np.unique(users.codes * len(items.ids) + items.codes))
            if "time" in selectors or (scale.kind == "ratings" and pair_count < len(values)):
                raise
            notes.append(f"The times are not used. {error}")
    rows = NewInteractions(users, items, values, times, notes)
    return rows, lambda row: table.format_location(row, value_index)
