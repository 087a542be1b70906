"""Parse wide tables of scores: members × items, or items × members."""

import re
from dataclasses import replace
from itertools import compress

import numpy as np

from evenhand.data.ids import IdMap
from evenhand.data.tables import column_names
from evenhand.data.tables.cells import find_first_true, parse_ids
from evenhand.data.tables.delimited import is_number
from evenhand.data.tables.summary_rows import drop_wide_summary
from evenhand.data.tables.table import Table
from evenhand.readers.polls.answers import contains_scores, matches_majority, parse_score_columns
from evenhand.readers.polls.direction import get_shared_wording
from evenhand.readers.scores.scale_checks import select_score_rows
from evenhand.readers.scores.table import (
    ID_COLUMNS,
    MEMBER_COLUMNS,
    MEMBERS_IN_OPTION,
    MemberAxis,
    ReadOptions,
    ScoreTable,
)
from evenhand.readers.scores.values import build_score_table
from evenhand.utils.arrays import Floats
from evenhand.utils.errors import EvenhandError, format_list, format_value

_COMMENT_KEY = re.compile("(note|remark|comment)s?|email(address)?")
_INDEX_COLUMNS = (*column_names.ROW_NUMBERS, *column_names.TIMES, "id", "no", "nr")
_ATTRIBUTE_COLUMNS = (
    *("year", "runtime", "length", "duration", "minutes", "price", "cost", "genre", "genres"),
    *("director", "author", "artist", "link", "url", "description"),
)


def parse_wide_table(table: Table, options: ReadOptions) -> ScoreTable:
    """Parse a table with an id column, and one column of scores for each member or item."""
    table, axis = _move_id_column_first(table)
    axis = options.members_in or axis
    table = _drop_metadata_columns(table, axis, options)
    header = table.header or ()
    if len(header) < 2:
        raise EvenhandError(
            f"{table.name} has no column of scores. Give a column of names, then one of scores "
            "for each member or item, with commas, semicolons or tabs between them."
        )
    if axis is None:
        raise EvenhandError(
            f"{table.name} does not show whether its rows or its columns are the members. "
            f"Say which with {MEMBERS_IN_OPTION}, or call the first column 'member' or 'item'."
        )
    row_noun, column_noun = ("member", "item") if axis == "rows" else ("item", "member")
    row_ids = parse_ids(table, 0)
    if (row := find_first_true(~row_ids.is_first_distinct())) is not None:
        raise EvenhandError(
            f"{table.format_location(row)}: the {row_noun} {format_value(row_ids[row])} is given "
            f"more than once. Give each {row_noun} one row, or call the columns 'member', 'item' "
            "and 'score'."
        )
    seen: set[str] = set()
    for index, label in enumerate(header[1:], 1):
        if label == "" or str(label) in seen:
            problem = f"repeats the {column_noun} {format_value(label)}"
            raise EvenhandError(
                f"{table.name}, column {index + 1} {'has no name' if label == '' else problem}. "
                f"Give each {column_noun} one named column."
            )
        seen.add(str(label))
    answers = parse_score_columns(table, range(1, len(header)))
    _check_labels_are_not_scores(table, answers.scores)
    column_ids, by_column, notes = drop_wide_summary(list(header[1:]), answers.scores, "column")
    rows, by_row, row_notes = drop_wide_summary(row_ids.to_list(), by_column.T, "row")
    members, items, scores = (
        (rows, column_ids, by_row) if axis == "rows" else (column_ids, rows, by_row.T)
    )
    is_item, item_notes = select_score_rows(items, scores.T, "item", options)
    if not is_item.all():
        items, scores = list(compress(items, is_item)), scores[:, is_item]
    is_member, member_notes = select_score_rows(members, scores, "member", options)
    if not is_member.all():
        members, scores = list(compress(members, is_member)), scores[is_member]
    if not scores.size:
        raise EvenhandError(f"{table.name} has no scores outside --ignore (ignore=). Ignore less.")
    notes = [*table.notes, *notes, *row_notes, *item_notes, *member_notes]
    if options.members_in is None and _get_label_key(header[0]) in ("name", "names"):
        notes.append(
            f"Read the rows as the members ({format_list(members, 3)}) and the columns as the "
            f"items ({format_list(items, 3)}). To swap them, pass --members-in columns "
            "(members_in=)."
        )
    raw = ScoreTable(IdMap(members), IdMap(items), scores, tuple(notes))
    headers = (get_shared_wording(items if axis == "rows" else members), str(header[0]))
    return build_score_table(raw, answers, options, table.name, headers, table.preamble)


def _get_label_key(label: object) -> str:
    """Return the key of `label` without a suffix in parentheses, as in `Runtime (min)`."""
    return column_names.normalize_name(re.sub(r"(?<=\w) ?\([^()]*\)$", "", str(label)))


def _check_labels_are_not_scores(table: Table, scores: Floats) -> None:
    """Reject a table with no id column, whose first scores would be read as ids."""
    key = _get_label_key((table.header or ())[0])
    if key in (*ID_COLUMNS, *column_names.ROW_NUMBERS) or key.endswith("id"):
        return
    low, high = np.fmin.reduce(scores, axis=None), np.fmax.reduce(scores, axis=None)
    score_range = high - low
    cells = (str(cell).replace(",", ".") for cell in table.get_column(0))
    if all(
        is_number(cell) and low - 2 * score_range <= float(cell) <= high + 2 * score_range
        for cell in cells
    ):
        raise EvenhandError(
            f"{table.name}, {table.format_column(0)} looks like scores, where names belong. "
            "Start the table with a column of names, called 'member' or 'item'."
        )


def _move_id_column_first(table: Table) -> tuple[Table, MemberAxis | None]:
    """Move the id column first, and return the member axis that its header implies."""
    header = table.header or ()
    keys = {
        index: _get_label_key(label)
        for index, label in enumerate(header)
        if label != "" or table.get_column(index).is_not_null().any()
    }
    first, *rest = keys
    if keys[first] not in ID_COLUMNS:
        named = (index for index in rest if keys[index] in ID_COLUMNS)
        if keys[first] in column_names.TIMES:
            id_index = next((index for index in named if keys[index] in MEMBER_COLUMNS), None)
        elif keys[first] in column_names.ROW_NUMBERS and contains_scores(table, first):
            id_index = next(named, None)
        else:
            id_index = next((index for index in named if not contains_scores(table, index)), None)
        if id_index is not None:
            kept = rest if keys[first] in _INDEX_COLUMNS else keys
            first, rest = id_index, [index for index in kept if index != id_index]
    if first or len(rest) + 1 < len(header):
        table = table.select_columns([first, *rest])
    if keys[first] in (*MEMBER_COLUMNS, "timestamp"):
        return table, "rows"
    return table, "columns" if keys[first] in column_names.ITEMS else None


def _drop_metadata_columns(table: Table, axis: MemberAxis | None, options: ReadOptions) -> Table:
    """Drop the columns that are named as comments, item attributes or an overall rank."""
    header = table.header or ()
    labels = list(map(str, header))
    attributes = _ATTRIBUTE_COLUMNS if axis == "columns" else ()
    ranks = () if get_shared_wording(labels[1:] or [""]) else ("rank", "ranking")
    dropped = [
        index
        for index, key in enumerate(map(_get_label_key, header))
        if index
        and labels[index] not in options.keep
        and (
            labels[index] in ("#", *options.ignore)
            or key in (*attributes, *ranks)
            or (_COMMENT_KEY.fullmatch(key) and not _contains_numbers(table, index))
        )
    ]
    if not dropped:
        return table
    note = f"Left out {format_list(header[index] for index in dropped)}, as not being scores."
    kept = table.select_columns([index for index in range(len(header)) if index not in dropped])
    return replace(kept, notes=(*table.notes, note))


def _contains_numbers(table: Table, index: int) -> bool:
    return table.get_column(index).is_not_null().any() and matches_majority(table, index, is_number)
