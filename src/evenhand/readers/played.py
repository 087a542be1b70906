"""Read a playlist's history: each played item, who was present, and who skipped it."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from evenhand.data.tables import column_names
from evenhand.data.tables.cells import parse_keys, parse_strings
from evenhand.data.tables.table import FileSource, Table, read_table
from evenhand.utils.errors import EvenhandError, format_value
from evenhand.utils.validation import to_id_list

MAX_PLAYED_COUNT = 10_000


class PlayedEntry(NamedTuple):
    """One played item."""

    item: object
    present: list[object] | None  # None for the whole group
    skipped_by: list[object]


def read_played(source: object) -> list[PlayedEntry]:
    """Read a file, a table, or a sequence of items and of mappings with `PlayedEntry`'s keys."""
    if isinstance(source, FileSource) or hasattr(source, "columns"):
        entries = _parse_table(read_table(source))
    elif isinstance(source, Iterable) and not isinstance(source, Mapping):
        entries = [_parse_entry(entry, index) for index, entry in enumerate(source)]
    else:
        raise EvenhandError(
            f"played must be a list, a table or a file, got {format_value(source)}."
        )
    if len(entries) > MAX_PLAYED_COUNT:
        raise EvenhandError(
            f"played has {len(entries):,} items. Give at most the latest {MAX_PLAYED_COUNT:,}."
        )
    return entries


def _parse_entry(entry: object, index: int) -> PlayedEntry:
    if isinstance(entry, str) or not isinstance(entry, Iterable):
        return PlayedEntry(entry, None, [])
    if not isinstance(entry, Mapping) or "item" not in entry or entry.keys() - PlayedEntry._fields:
        raise EvenhandError(
            f"played[{index}] must be an item, or a mapping with the key item and optionally "
            f"present and skipped_by, got {format_value(entry)}."
        )
    present, skipped_by = entry.get("present"), entry.get("skipped_by")
    return PlayedEntry(
        entry["item"],
        None if present is None else to_id_list(present),
        [] if skipped_by is None else to_id_list(skipped_by),
    )


def _parse_table(table: Table) -> list[PlayedEntry]:
    item, present, skipped_by = (
        column_names.find_column(table, names)
        for names in (column_names.ITEMS, ["present"], ["skippedby"])
    )
    # Any other column could be a misspelled one, whose skips would be lost silently.
    if item is None or len({item, present, skipped_by} - {None}) < table.frame.width:
        raise EvenhandError(
            f"{table.name} must have the column item, optionally present and skipped_by, and no "
            f"other. Its columns are {column_names.format_columns(table)}."
        )
    rows = zip(
        parse_keys(table, item),
        _parse_member_lists(table, present),
        _parse_member_lists(table, skipped_by),
        strict=True,
    )
    return [PlayedEntry(item, present or None, skipped_by) for item, present, skipped_by in rows]


def _parse_member_lists(table: Table, index: int | None) -> list[list[object]]:
    """Parse a column of lists, of numbers, or of ids separated by `|`, `;` or `,`."""
    if index is None:
        return [[]] * table.frame.height
    if (column := table.get_column(index)).dtype.is_nested() or column.dtype.is_numeric():
        cells = column.to_list()
        return [[] if cell is None or cell != cell else to_id_list(cell) for cell in cells]
    return [
        [name.strip() for name in re.split("[|;,]", cell or "") if name.strip()]
        for cell in parse_strings(table, index)
    ]
