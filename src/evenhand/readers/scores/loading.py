"""Read existing scores: a long or wide table, a poll, or `{member: {item: score}}`."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from evenhand.data.ids import IdMap, get_near_duplicate_notes
from evenhand.data.tables import column_names
from evenhand.data.tables.archives import convert_to_utf8, get_max_cell_count
from evenhand.data.tables.cells import find_first_true, parse_ids
from evenhand.data.tables.summary_rows import drop_long_summary
from evenhand.data.tables.table import FileSource, Table, Upload, is_pandas, load_file, read_table
from evenhand.readers.exports.formats import detect_format
from evenhand.readers.polls.answers import contains_scores, is_score_cell, parse_score_columns
from evenhand.readers.polls.direction import states_direction
from evenhand.readers.polls.forms import has_questions, parse_form
from evenhand.readers.polls.labels import AnswerKind, Answers
from evenhand.readers.polls.preflib import is_preflib, parse_preflib
from evenhand.readers.polls.respondents import has_timestamp_column
from evenhand.readers.scores.mappings import parse_json_scores, parse_score_mapping
from evenhand.readers.scores.table import (
    ID_COLUMNS,
    MAX_CELL_COUNT,
    MEMBER_COLUMNS,
    ReadOptions,
    ScoreTable,
    allocate_scores,
    get_header_keys,
)
from evenhand.readers.scores.values import build_score_table
from evenhand.readers.scores.wide import parse_wide_table
from evenhand.utils.errors import EvenhandError, format_suggestion, format_value
from evenhand.utils.validation import check_choice

_RANK_COLUMNS = ("rank", "ranking", "position")
_SCORE_COLUMNS = column_names.VALUES + column_names.RATINGS + column_names.PLAYS + _RANK_COLUMNS
_NESTED_JSON = re.compile(rb'(?:(?:```|//).*\n)?\s*\{\s*"(?:[^"\\]|\\.)*+"\s*:\s*\{')
_HEAD_BYTES = 8000


def read_scores(source: object, **keywords: Any) -> ScoreTable:
    """Read a path, an `Upload`, `{member: {item: score}}`, or a pandas, polars or Arrow table.

    A long table has columns for the member, the item and the score. In a wide one, the name of the
    first column tells whether the members are the rows or the columns, unless `members_in` does.
    A form's responses and PrefLib's files are recognised by their content. `keywords` are the
    attributes of `ReadOptions`.
    """
    options = ReadOptions(**keywords)
    if options.members_in is not None:
        check_choice("members_in", options.members_in, ("rows", "columns"))
    if options.best is not None:
        check_choice("best", options.best, ("low", "high"))
    if isinstance(source, Mapping):
        _check_labels((), options, "The mapping")
        raw = parse_score_mapping(source, MAX_CELL_COUNT)
        return raw if options.best is None else _convert_mapping(raw, options, "The table")
    if isinstance(source, FileSource):
        return _parse_file(load_file(source).unpack_archive(), options)
    if is_pandas(source):
        source = _set_index_name(source)
    return parse_score_table(read_table(source), options, MAX_CELL_COUNT)


def _check_labels(labels: Iterable[object], options: ReadOptions, name: str) -> None:
    """Reject a label in `ignore` or `keep` that is not in `labels`."""
    if requested := {*options.ignore, *options.keep}:
        known = {" ".join(str(label).split()) for label in labels}
        for label in sorted(requested - known)[:1]:
            raise EvenhandError(
                f"--ignore and --keep name a row or column of a wide table or a form, and {name} "
                f"has none called {format_value(label)}.{format_suggestion(label, known)}"
            )


def _convert_mapping(raw: ScoreTable, options: ReadOptions, name: str) -> ScoreTable:
    return build_score_table(raw, Answers(raw.scores.T, AnswerKind.NUMBER), options, name)


def _parse_file(file: Upload, options: ReadOptions) -> ScoreTable:
    max_cells = min(MAX_CELL_COUNT, get_max_cell_count(file.limit))
    # Detect the format from a prefix in any encoding, so that a large table is decoded only once.
    head = file.data[:_HEAD_BYTES].replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe")
    if _NESTED_JSON.match(head):
        _check_labels((), options, file.name)
        raw = parse_json_scores(convert_to_utf8(file.data, file.name), file.name, max_cells)
        return _convert_mapping(raw, options, file.name)
    if is_preflib(head, file.name):
        _check_labels((), options, file.name)
        text = convert_to_utf8(file.data, file.name).decode()
        return parse_preflib(text, file.name, options, max_cells)
    return parse_score_table(read_table(file, has_header=_has_header), options, max_cells)


def parse_score_table(table: Table, options: ReadOptions, max_cells: int) -> ScoreTable:
    """Detect the layout of `table` and parse it, if it spans at most `max_cells` scores."""
    if table.header is None:
        return _parse_long_table(table, 0, 1, 2, options, max_cells)
    if site := detect_format(table.header).site:  # A parse error could quote private cells.
        raise EvenhandError(
            f"{table.name} is one person's export from {site}, not a table of scores. Give it to "
            "a model as a guest, or name it: pick NAME=FILE (read_exports)."
        )
    table = _skip_group_header(table)
    may_be_form = options.members_in != "columns"
    is_form = may_be_form and has_questions(table)
    if not is_form and (columns := _find_long_columns(table)):
        member, item, score = columns
        return _parse_long_table(table, member, item, score, options, max_cells)
    if is_form or (may_be_form and has_timestamp_column(table)):
        _check_labels(table.header or (), options, table.name)
        return parse_form(table, options, max_cells)
    _check_labels(chain(table.header or (), table.get_column(0)), options, table.name)
    return parse_wide_table(table, options)


def _skip_group_header(table: Table) -> Table:
    """Skip a header row that only labels groups of columns, above the actual header."""
    header, known = table.header or (), (*ID_COLUMNS, *column_names.FORM_TIMESTAMPS, "id")
    if "" not in header[1:] or get_header_keys(table)[0] in known or table.frame.height < 2:
        return table
    next_row = table.frame.row(0)
    if column_names.normalize_name(next_row[0]) not in known or not all(
        isinstance(cell, str) and not is_score_cell(cell) for cell in next_row
    ):
        return table
    return replace(table.promote_header(0), preamble=(*table.preamble, *map(str, header)))


def _find_long_columns(table: Table) -> list[int] | None:
    """Return a long table's member, item and score columns, or None. Two imply the third."""
    indices = [
        column_names.find_column(table, names)
        for names in (MEMBER_COLUMNS, column_names.ITEMS, _SCORE_COLUMNS)
    ]
    if indices[2] is None and None not in indices[:2]:
        ranked = [
            index for index, label in enumerate(table.header or ()) if states_direction(str(label))
        ]
        indices[2] = ranked[0] if len(ranked) == 1 else None
    missing_count = indices.count(None)
    if missing_count > 1:
        return None
    keys, skipped = get_header_keys(table), column_names.ROW_NUMBERS + column_names.TIMES
    unused = [index for index, key in enumerate(keys) if not (index in indices or key in skipped)]
    if missing_count and not unused:
        missing_role = ("member", "item", "score")[indices.index(None)]
        raise EvenhandError(
            f"{table.name} has no column of {missing_role}s. Add one, called '{missing_role}'."
        )
    if missing_count and len(unused) != 1:
        return None
    columns = [unused[0] if index is None else index for index in indices]
    member, item, score = columns
    has_item_name = column_names.find_column(table, column_names.ITEMS, exclude=[item]) == score
    if has_item_name and contains_scores(table, item) and not contains_scores(table, score):
        columns = [member, score, item]  # In `name,option,place`, both are names for items.
    # A wide table may have a member called Guest, or an item called Movie.
    first, *rest = sorted({*columns, *unused})
    is_valid_wide_table = not table.get_column(first).is_duplicated().any() and all(
        contains_scores(table, index) for index in rest
    )
    return None if unused and is_valid_wide_table else columns


def _has_header(cells: pl.DataFrame) -> bool:
    """Only a long table may lack a header: member, item, number, with a repeated id."""
    if cells.width != 3:
        return True
    member, item, score = cells.row(0)
    if not (member and item and score and is_score_cell(score)):
        return True
    if column_names.normalize_name(member) in ID_COLUMNS + column_names.TIMES:
        return True
    has_text_items = not any(map(is_score_cell, cells[:, 1].drop_nulls()))
    return not (has_text_items or cells[:, 0].is_duplicated().any())


def _set_index_name(frame: Any) -> Any:
    """Name a pandas index that holds ids. An unlabelled frame is members × items."""
    if frame.index.nlevels > 1 or frame.index.name is not None or frame.empty:
        return frame
    keys = [column_names.normalize_name(label) for label in frame.columns]
    is_label = [key in (*ID_COLUMNS, "id") for key in keys]
    has_text = any(dtype.kind not in "biuf" for dtype in frame.dtypes)
    if frame.index.dtype.kind in "iu":
        has_labels = has_text or is_label[0] or sum(is_label) > 1
    else:
        has_labels = has_text and any(is_label)
    if has_labels or keys[0] in column_names.FORM_TIMESTAMPS:
        return frame
    is_positional = all(axis.tolist() == list(range(len(axis))) for axis in frame.axes)
    return frame.rename_axis("member id" if is_positional else "-")


def _parse_long_table(
    table: Table, member: int, item: int, score: int, options: ReadOptions, max_cells: int
) -> ScoreTable:
    _check_labels((), options, table.name)
    table = drop_long_summary(table, member, item, score)
    member_ids, item_ids = parse_ids(table, member), parse_ids(table, item)
    members = IdMap(member_ids.unique(maintain_order=True))
    items = IdMap(item_ids.unique(maintain_order=True))
    cells = members.find_series_indices(member_ids) * len(items)
    cells += items.find_series_indices(item_ids)
    if (row := find_first_true(~pl.Series(cells).is_first_distinct())) is not None:
        raise EvenhandError(
            f"{table.format_location(row)}: the member {format_value(member_ids[row])} has scored "
            f"the item {format_value(item_ids[row])} before, on {table.row_noun} "
            f"{table.line_numbers[int(np.argmax(cells == cells[row]))]}. Keep one of the two."
        )
    scores = allocate_scores(len(members), len(items), max_cells)
    answers = parse_score_columns(table, [score])
    scores.flat[cells] = answers.scores[0]
    notes = get_near_duplicate_notes(members, "member") + get_near_duplicate_notes(items, "item")
    headers = [str(table.header[score])] if table.header else []
    raw = ScoreTable(members, items, scores, (*table.notes, *notes))
    return build_score_table(raw, answers, options, table.name, headers, table.preamble)
