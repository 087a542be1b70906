"""Dropping the total and average rows at the end of a spreadsheet."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from evenhand.data.ids import Id
from evenhand.data.tables import column_names
from evenhand.data.tables.cells import parse_numbers
from evenhand.data.tables.delimited import is_number
from evenhand.data.tables.table import Table
from evenhand.utils.arrays import Floats
from evenhand.utils.errors import EvenhandError, format_value

SUMMARY_LABELS = ("total", "totals", "grandtotal", "sum", "average", "avg", "mean")
_ROUNDING_TOLERANCE = 0.051
_TAIL_ROW_COUNT = 7


def _count_data_rows(labels: Sequence[object]) -> int:
    data_count = len(labels)
    while data_count > 1 and column_names.normalize_name(labels[data_count - 1]) in SUMMARY_LABELS:
        data_count -= 1
    return data_count


def is_aggregate(row: Floats, terms: Floats) -> bool:
    """Return whether `row` holds the column totals of `terms`, or the column means."""
    total = np.nansum(terms, axis=0)
    mean = total / np.maximum(1, (~np.isnan(terms)).sum(axis=0))
    return any(
        (np.abs(row - value) <= _ROUNDING_TOLERANCE)[~np.isnan(row)].all()
        for value in (total, mean)
    )


def _has_aggregate_tail(scores: Floats, data_count: int) -> bool:
    """Return whether each row after the first `data_count` is their total or their mean."""
    return all(is_aggregate(row, scores[:data_count]) for row in scores[data_count:])


def _format_notes(noun: str, labels: Sequence[object]) -> list[str]:
    return [
        f"Left out the {noun} {format_value(value)}, which sums up the rest." for value in labels
    ]


def drop_wide_summary(
    ids: list[Id], scores: Floats, noun: str
) -> tuple[list[Id], Floats, list[str]]:
    """Leave out a wide table's last rows if they are called a total or an average, and are one."""
    data_count = _count_data_rows(ids)
    if data_count == len(ids) or not _has_aggregate_tail(scores, data_count):
        return ids, scores, []
    return ids[:data_count], scores[:data_count], _format_notes(noun, ids[data_count:])


def _get_summary_label(user: object, item: object) -> str:
    """Return a row's label. One with both a user and a title is data: a song may be "Mean"."""
    if item is None or is_number(str(item)):
        return str(user)
    return str(item) if user is None else ""


def drop_long_summary(table: Table, user: int, item: int, value: int) -> Table:
    """Drop a long table's summary rows. `user`, `item` and `value` are column indices."""
    tail_labels = [
        _get_summary_label(*cells) for cells in table.frame[-_TAIL_ROW_COUNT:, [user, item]].rows()
    ]
    if not (labels := tail_labels[_count_data_rows(tail_labels) :]):
        return table
    data_count = table.frame.height - len(labels)
    try:
        if not _has_aggregate_tail(parse_numbers(table, [value]).T, data_count):
            return table
    except EvenhandError:  # The caller reports invalid cells.
        return table
    kept = table.filter_rows(np.arange(table.frame.height) < data_count)
    return replace(kept, notes=(*table.notes, *_format_notes("row", labels)))
