"""Read groups from a table with one row for each member: group, member and an optional weight.

The intermediate frame has the columns `group`, `member` (a user index, or -1) and optionally
`weight`. If any member is unknown, the column `unknown` holds their ids.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import polars as pl
from rapidfuzz.distance import OSA

from evenhand.data.groups import MAX_MEMBER_COUNT, Groups, make_validated_groups
from evenhand.data.ids import IdMap
from evenhand.data.tables import column_names
from evenhand.data.tables.archives import ZIP_SIGNATURE, decode_text
from evenhand.data.tables.cells import parse_ids, parse_keys, parse_numbers
from evenhand.data.tables.table import (
    XLS_SIGNATURE,
    FileSource,
    Table,
    load_file,
    parse_utf8_table,
    read_table,
)
from evenhand.utils.arrays import Floats, Ints
from evenhand.utils.errors import EvenhandError, format_list, format_value

GROUP_COLUMNS = tuple(
    noun + ending
    for ending in ("id", "", "s", "name")
    for noun in ("group", "household", "family", "team", "party", "room")
)
MEMBER_COLUMNS = ("member", "memberid", *column_names.USERS, "name")
WEIGHT_COLUMNS = ("weight", "weights")
_BINARY_SIGNATURES = (b"PAR1", ZIP_SIGNATURE, XLS_SIGNATURE)
_AGREE_ROSTERS = re.compile(rb"\s*+(?:\d++[ \t]++\d++(?:, ?\d++)*+,?[ \t]*+(?:[\r\n]\s*+|\Z))++")


def read_groups(
    source: object, users: IdMap, remedy: str | None = "Correct the ids, or remove those rows."
) -> tuple[pl.Series, Groups]:
    """Read the labels and groups in order of first appearance. Rows may be in any order.

    Unknown members raise an error that ends with `remedy`. If that is None, they are guests.
    """
    table = read_group_table(source)
    rows = parse_member_rows(table, users, remedy)
    rows = rows.with_columns(group=parse_keys(table, find_columns(table)[0]))
    return build_groups(sort_by_group(rows), users)


def read_group_table(source: object) -> Table:
    """Read a table with a row for each member, or AGREE's lines of `group member,member`."""
    if not isinstance(source, FileSource):
        return read_table(source, has_header=has_header)
    file = load_file(source).unpack_archive()
    if file.data.startswith(_BINARY_SIGNATURES):
        return read_table(file, has_header=has_header)
    text, notes = decode_text(file.data, file.name)
    if not _AGREE_ROSTERS.fullmatch(text):
        table = parse_utf8_table(text, file.name, has_header, file.limit)
        return replace(table, notes=(*notes, *table.notes))
    ids = pl.Series("ids", text.splitlines()).cast(pl.String).str.extract_all(r"\d+")
    rows = ids.to_frame().with_row_index("line", 1).filter(ids.list.len() > 0)
    rows = rows.select(
        "line", group=pl.col("ids").list.first(), member=pl.col("ids").list.slice(1)
    ).explode("member")
    return Table(file.name, rows.drop("line"), None, rows["line"].to_numpy(), "line")


def has_header(cells: pl.DataFrame) -> bool:
    """Return whether the first row of a groups file is a header."""
    return column_names.starts_with_header(
        cells, (*GROUP_COLUMNS, *column_names.USERS, *WEIGHT_COLUMNS)
    )


def parse_member_rows(table: Table, users: IdMap, remedy: str | None) -> pl.DataFrame:
    """Parse `table`. Unknown members raise an error that ends with `remedy`, unless it is None."""
    group, member, weight = find_columns(table)
    labels, ids = parse_ids(table, group), parse_keys(table, member, keep_spaces=True)
    indices = _find_member_indices(ids, users)
    rows = pl.DataFrame({"group": labels, "member": indices.astype(np.int32)})
    if weight is not None:
        rows = rows.with_columns(weight=_parse_weights(table, weight))
    if not (unknown := indices < 0).any():
        return rows
    if remedy is not None:
        members, groups = (
            keys.filter(unknown).unique(maintain_order=True) for keys in (ids, labels)
        )
        if {",", ";"} & set(str(members[0])):
            remedy = f"Give each member a row of their own. {remedy}"
        raise EvenhandError(
            f"Unknown members: {format_list(members)}, from "
            f"{table.format_location(int(unknown.argmax()))}, in the "
            f"group{'s' if len(groups) > 1 else ''} {format_list(groups)}. {remedy}"
        )
    return rows.with_columns(unknown=pl.when(pl.Series(unknown)).then(ids.cast(pl.String)))


def sort_by_group(rows: pl.DataFrame) -> pl.DataFrame:
    """Make each group's rows contiguous, in order of first appearance."""
    first_index = pl.col("_index").min().over("group")
    return rows.with_row_index("_index").sort(first_index, maintain_order=True).drop("_index")


def find_run_starts(labels: pl.Series) -> Ints:
    """Return the start index of each run of equal labels."""
    changes = (labels[1:] != labels[:-1]).arg_true().to_numpy().astype(np.int64)
    return np.concatenate([[0], changes + 1])[: len(labels)]


def rechunk_by_group(frames: Iterable[pl.DataFrame], min_row_count: int) -> Iterator[pl.DataFrame]:
    """Yield the same rows in frames of about `min_row_count` or more, never splitting a group."""
    buffer, row_count = list[pl.DataFrame](), 0
    for frame in frames:
        buffer.append(frame)
        row_count += len(frame)
        if row_count > min_row_count:
            rows = pl.concat(buffer, how="diagonal_relaxed")
            tail = rows["group"].tail(MAX_MEMBER_COUNT + 1)
            row_count = len(tail) - int(find_run_starts(tail)[-1])
            if row_count > MAX_MEMBER_COUNT:
                raise EvenhandError(
                    f"The group {format_value(tail[-1])} has too many members. "
                    f"A group takes 1 to {MAX_MEMBER_COUNT:,}."
                )
            if row_count < len(rows):
                yield rows[:-row_count]
            buffer = [rows[-row_count:]]
    if row_count:
        yield pl.concat(buffer, how="diagonal_relaxed")


def build_groups(rows: pl.DataFrame, users: IdMap) -> tuple[pl.Series, Groups]:
    """Build labels and groups from rows that are contiguous by group."""
    starts = find_run_starts(rows["group"])
    labels, sizes = rows["group"].gather(starts), np.diff(starts, append=len(rows))
    weights = rows["weight"].to_numpy() if "weight" in rows else None
    members = rows["member"].to_numpy().astype(np.int64)
    guest_ids = rows["unknown"].drop_nulls() if "unknown" in rows else None
    return labels, make_validated_groups(labels, members, sizes, weights, users, guest_ids)


def find_columns(table: Table) -> tuple[int, int, int | None]:
    """Return the column indices of the group, the member and the weight, if there is one."""
    # Without a header, a third column could be either a second member or a weight.
    if table.header in (None, (0, 1)) and table.frame.width == 2:
        return 0, 1, None
    group = column_names.find_column(table, GROUP_COLUMNS)
    member = column_names.find_column(table, MEMBER_COLUMNS)
    if group is None or member is None:
        raise EvenhandError(
            f"{table.name} needs columns named group and member, and optionally weight, with a row "
            f"for each member. Its columns are {column_names.format_columns(table)}."
        )
    if (weight := column_names.find_column(table, WEIGHT_COLUMNS)) is None:
        reject_misspelled_weight_column(table.header or (), table.name)
    return group, member, weight


def reject_misspelled_weight_column(columns: Iterable[object], table_name: str) -> None:
    """Reject a column named nearly `weight`, which would otherwise be silently ignored."""
    for column in columns:
        key = column_names.normalize_name(column)
        if "weight" in key or OSA.distance(key, "weight") == 1:
            raise EvenhandError(
                f"The column {format_value(column)} of {table_name} may be meant as the weights. "
                "Name it weight if so, and otherwise rename or remove it."
            )


def _find_member_indices(ids: pl.Series, users: IdMap) -> Ints:
    indices = users.find_series_indices(ids)
    if (is_unknown := indices < 0).any():
        # `evenhand groups` escapes ids that a spreadsheet would evaluate with an apostrophe.
        unescaped_ids = ids.filter(is_unknown).cast(pl.String).str.replace(r"^'(\s*[=+@-])", "$1")
        indices[is_unknown] = users.find_series_indices(unescaped_ids)
    return indices


def _parse_weights(table: Table, index: int) -> Floats:
    """Parse the weight column. A blank weight is 1."""
    weights: Floats = np.nan_to_num(parse_numbers(table, [index])[0], nan=1.0)
    if (is_negative := weights < 0).any():
        raise EvenhandError(
            f"{table.format_location(int(is_negative.argmax()), index)}: the weight is negative. "
            "It must be >= 0."
        )
    return weights
