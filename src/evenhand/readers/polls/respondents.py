"""Identify a form's respondents, and select the latest response of each."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from evenhand.data.tables import column_names
from evenhand.data.tables.cells import parse_strings, parse_timestamp_variants, parse_timestamps
from evenhand.data.tables.summary_rows import SUMMARY_LABELS
from evenhand.data.tables.table import Table
from evenhand.readers.polls.answers import contains_scores
from evenhand.readers.scores.table import MEMBER_COLUMNS, get_header_keys
from evenhand.utils.errors import EvenhandError, format_count, format_list, format_value

_TIMESTAMP = r"^\d{1,4}[-/.]\d\d?[-/.]\d{1,4}[ T].*\d:\d\d"
_EMAIL = r"(?i)^([^@\s]+@[^@\s]+\.[^@\s]+|anonym\w*|an[oóô]nim[oa])$"
_ANONYMOUS = r"(?i)^(anonym(ous|e)?|an[oóô]nim[oa])$"
_EMAIL_KEY = re.compile(r"(your)?e?mail(add?ress?e?)?\d*")
_NAME_KEY = re.compile(
    r"(first|full|given|nick|user|display|vor|dein|ihr)?name\d*(please|optional|required)?"
    r"|.*(your(first|full|nick)?name|whoareyou).*|whoisthis|wieheisstdu"
    r"|(votre|ton|tu|seu|je)?(pr[eé]nom|nom|nombre|nome|naam|navn|namn)\d*"
)
_SURNAME_KEY = re.compile(r"(whatis|whats)?(your)?(last|sur|family|nach)name")
_METADATA_KEY = re.compile(
    r"id|starttime|lastmodifiedtime|language|totalpoints|quizfeedback|gradepostedtime|(total)?score"
)


@dataclass(frozen=True)
class Respondents:
    """A form with one row for each respondent."""

    table: Table
    members: list[str]
    question_columns: set[int]  # all but the identity, time and metadata columns


def _matches_all_cells(table: Table, index: int, pattern: str) -> bool:
    cells = parse_strings(table, index).drop_nulls()
    return not cells.is_empty() and cells.str.contains(pattern).all()


def is_microsoft_form(table: Table) -> bool:
    """Return whether `table` starts with Microsoft Forms' start and end times, in any language."""
    keys = get_header_keys(table)
    has_times = (_matches_all_cells(table, index, _TIMESTAMP) for index in (1, 2))
    return "completiontime" in keys or (len(keys) > 5 and keys[0] == "id" and all(has_times))


def has_timestamp_column(table: Table) -> bool:
    """Return whether the first column is a form's response timestamp."""
    keys = (key for key in get_header_keys(table) if key not in column_names.ROW_NUMBERS)
    return next(keys, "") in column_names.FORM_TIMESTAMPS


def deduplicate_labels(labels: Sequence[str]) -> list[str]:
    """Append (2), (3)... to each label that repeats an earlier one."""
    used_labels, result = set(labels), []
    counts: Counter[str] = Counter()
    for label in labels:
        counts[label] += 1
        unique_label = label
        while counts[label] > 1 and (unique_label := f"{label} ({counts[label]})") in used_labels:
            counts[label] += 1
        used_labels.add(unique_label)
        result.append(unique_label)
    return result


def identify_respondents(table: Table, answer_columns: Iterable[int]) -> Respondents:
    """Keep each respondent's latest response. `answer_columns` cannot identify a respondent."""
    keys = get_header_keys(table)
    unused = sorted(set(range(len(keys))).difference(answer_columns))
    times = [index for index in unused if keys[index] in column_names.FORM_TIMESTAMPS]
    leading = [index for index in (2, 1, 0) if index in unused]
    times += [index for index in leading if _matches_all_cells(table, index, _TIMESTAMP)]
    addresses = [
        index
        for index in unused
        if _EMAIL_KEY.fullmatch(keys[index]) or _matches_all_cells(table, index, _EMAIL)
    ]
    name_columns = [
        index
        for index in unused
        if keys[index] in MEMBER_COLUMNS or _NAME_KEY.fullmatch(keys[index])
        if index not in addresses
    ]
    # A later column called Guest may be an item.
    name_columns[1:] = [index for index in name_columns[1:] if not contains_scores(table, index)]
    surnames = [index for index in unused if _SURNAME_KEY.fullmatch(keys[index])]
    metadata = {*times, *addresses, *name_columns, *surnames}
    metadata.update(index for index in unused if _METADATA_KEY.fullmatch(keys[index]))

    table = _drop_summary_rows(table, [0, *times[:1], *name_columns[:1]])
    full_names = _coalesce_columns(table, name_columns) + " " + _coalesce_columns(table, surnames)
    names = [" ".join(name.split()) for name in full_names]
    emails = [cell.lower() if "@" in cell else "" for cell in _coalesce_columns(table, addresses)]
    responses: dict[object, list[int]] = {}
    for row, (name, email) in enumerate(zip(names, emails, strict=True)):
        identity = email or unicodedata.normalize("NFKC", name).casefold().rstrip(".") or row
        responses.setdefault(identity, []).append(row)

    row_groups = list(responses.values())
    latest, notes = _select_latest_rows(table, times[0] if times else None, row_groups)
    labels = [
        next((names[other] for other in (row, *rows) if names[other]), emails[row])
        or f"Response {row + 1}"
        for row, rows in zip(latest, row_groups, strict=True)
    ]
    members = deduplicate_labels(labels)
    if repeated := [name for name, rows in zip(members, row_groups, strict=True) if len(rows) > 1]:
        notes.append(
            f"Only the latest response of {format_list(repeated)} counts. "
            f"It replaces {format_count(table.frame.height - len(row_groups), 'earlier one')}."
        )
    if renamed := [name for name, label in zip(members, labels, strict=True) if name != label]:
        notes.append(
            f"People who share a name but not an address are kept apart: {format_list(renamed)}."
        )
    if anonymous_count := sum(isinstance(identity, int) for identity in responses):
        count = format_count(anonymous_count, "response")
        notes.append(f"With no name or address, each of {count} is a member.")
    frame, lines = table.frame[latest], np.asarray(table.line_numbers)[latest]
    table = replace(table, frame=frame, line_numbers=lines, notes=(*table.notes, *notes))
    return Respondents(table, members, set(range(len(keys))) - metadata)


def _coalesce_columns(table: Table, columns: list[int]) -> pl.Series:
    """Return each row's first non-blank, non-anonymous cell in `columns`, or ''."""
    values = pl.repeat("", table.frame.height, eager=True)
    for index in columns:
        cells = parse_strings(table, index).str.replace(_ANONYMOUS, "").fill_null("")
        values = values.zip_with(values != "", cells)
    return values


def _drop_summary_rows(table: Table, label_columns: list[int]) -> Table:
    """Drop the totals below the responses."""
    count = table.frame.height
    while count > 1:
        row = table.frame.row(count - 1)
        keys = [column_names.normalize_name(row[index] or "") for index in label_columns]
        if not any(keys) or any(key and key not in SUMMARY_LABELS for key in keys):
            break
        count -= 1
    if count == table.frame.height:
        return table
    note = f"Left out the totals from {table.row_noun} {table.line_numbers[count]} on."
    responses = table.filter_rows(np.arange(table.frame.height) < count)
    return replace(responses, notes=(*table.notes, note))


def _select_latest_rows(
    table: Table, time_column: int | None, row_groups: list[list[int]]
) -> tuple[list[int], list[str]]:
    """Return each respondent's latest row (by default the last), and any warning."""
    last_rows = [rows[-1] for rows in row_groups]
    if time_column is None or len(row_groups) == table.frame.height:
        return last_rows, []
    try:
        candidates = parse_timestamp_variants(table, time_column)
    except EvenhandError:
        example = format_value(table.get_column(time_column)[0])
        note = f"Cannot read all of the times, which start {example}: a later row is newer."
        return last_rows, [note]
    # A form adds its rows in order, which may show whether the day or the month is first.
    candidates = [times for times in candidates if (np.diff(times) >= 0).all()] or candidates
    choices = [
        [
            rows[-1]
            if len(rows) == 1 or np.isnan(times[rows]).any()
            else max(rows[::-1], key=times.item)
            for rows in row_groups
        ]
        for times in candidates
    ]
    if choices[0] != choices[-1]:
        parse_timestamps(table, time_column)  # Raises an error that names the ambiguous date.
    return choices[0], []
