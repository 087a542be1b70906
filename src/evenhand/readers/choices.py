"""Read the rosters of named groups, and the items that those groups chose."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from evenhand.data.ids import coerce_id, make_id_series
from evenhand.data.tables import column_names
from evenhand.data.tables.cells import parse_keys
from evenhand.data.tables.table import EmptyTableError, Table, read_table
from evenhand.readers.groups import GROUP_COLUMNS, find_columns, read_group_table
from evenhand.utils.errors import EvenhandError, format_value
from evenhand.utils.validation import to_id_list

_ITEM_COLUMNS = (*column_names.ITEMS, "chosen")


class GroupRows(NamedTuple):
    """A frame of `group` and one more id column, and the table that locates its rows."""

    frame: pl.DataFrame
    table: Table


def read_rosters(source: object) -> pl.DataFrame:
    """Read a path, a table or `{group: members}` as distinct rows of group and member."""
    return read_roster_rows(source).frame.unique(maintain_order=True)


def read_choices(source: object) -> pl.DataFrame:
    """Read a path, a table or `{group: items}` as rows of group and item, one for each choice."""
    return read_choice_rows(source).frame


def read_roster_rows(source: object) -> GroupRows:
    """Read the rows of `read_rosters`, duplicates included."""
    if isinstance(source, Mapping):
        table = _convert_mapping(source, "groups", "member", allow_empty=False)
    else:
        table = read_group_table(source)
    group, member, weight = find_columns(table)
    if weight is not None:
        note = (
            f"A roster stores no weights, so {table.format_column(weight)} of {table.name} is not "
            "used. Give weights with each request."
        )
        table = replace(table, notes=(*table.notes, note))
    return _parse_rows(table, {"group": group, "member": member})


def read_choice_rows(source: object) -> GroupRows:
    """Read the rows of `read_choices`. With no header, the first columns are group and item."""
    if isinstance(source, Mapping):
        table = _convert_mapping(source, "choices", "item", allow_empty=True)
    else:
        try:
            table = read_table(source, has_header=_has_header)
        except EmptyTableError:  # No group has chosen yet.
            return read_choice_rows({})
    if table.header in (None, tuple(range(table.frame.width))) and table.frame.width >= 2:
        return _parse_rows(table, {"group": 0, "item": 1})
    group = column_names.find_column(table, GROUP_COLUMNS)
    item = column_names.find_column(table, _ITEM_COLUMNS)
    if group is None or item is None:
        raise EvenhandError(
            f"{table.name} needs columns named group and item, with a row for each choice. "
            f"Its columns are {column_names.format_columns(table)}."
        )
    return _parse_rows(table, {"group": group, "item": item})


def _has_header(cells: pl.DataFrame) -> bool:
    return column_names.starts_with_header(cells, (*GROUP_COLUMNS, *_ITEM_COLUMNS))


def _parse_rows(table: Table, columns: Mapping[str, int]) -> GroupRows:
    if table.frame.is_empty():
        return GroupRows(pl.DataFrame(schema=dict.fromkeys(columns, pl.String)), table)
    ids = {name: parse_keys(table, index) for name, index in columns.items()}
    return GroupRows(pl.DataFrame(ids), table)


def _convert_mapping(
    source: Mapping[Any, Any], parameter: str, column: str, *, allow_empty: bool
) -> Table:
    rows = [[] if ids is None else to_id_list(ids) for ids in source.values()]
    for group, ids in zip(source, rows, strict=True):
        if not (ids or allow_empty) or any(value is None for value in ids):
            raise EvenhandError(
                f"{parameter} has a missing {column} for the group {format_value(group)}. "
                f"Give {{group: [{column}, ...]}}."
            )
    row_indices = np.repeat(np.arange(len(rows)), [len(ids) for ids in rows] or 0)
    groups = _make_series(list(source)).gather(row_indices)
    values = _make_series([value for ids in rows for value in ids])
    frame = pl.DataFrame({"group": groups, column: values})
    return Table(parameter, frame, ("group", column), row_indices + 1, "entry")


def _make_series(ids: Sequence[object]) -> pl.Series:
    return make_id_series([coerce_id(value) for value in ids])
