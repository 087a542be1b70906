"""Read the negatives among which each held-out choice of a group is ranked."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import polars as pl

from evenhand.data.ids import format_id
from evenhand.data.tables import column_names
from evenhand.data.tables.archives import ZIP_SIGNATURE, convert_to_utf8
from evenhand.data.tables.cells import parse_keys
from evenhand.data.tables.table import FileSource, Table, load_file, read_table
from evenhand.readers.groups import GROUP_COLUMNS
from evenhand.utils.errors import EvenhandError, format_value
from evenhand.utils.validation import to_id_list

_NEGATIVE_COLUMNS = ("negative", "negativeid", "negativeitem", "negatives", "candidate")
_AGREE_LINE = re.compile(r"\(\s*([^\s,()]+)\s*,\s*([^\s,()]+)\s*\)\s+(\S.*)")
_BINARY_SIGNATURES = (b"PAR1", ZIP_SIGNATURE, b"\xd0\xcf\x11\xe0")


class NegativeList(NamedTuple):
    """The negatives of one test choice, or of all the group's if `item` is None. Ids are text."""

    group: str
    item: str | None
    negatives: list[str]


def read_negatives(source: object) -> list[NegativeList]:
    """Read AGREE's `(group,item) negative ...` lines, a table, or a mapping.

    A table has a row for each negative: group, negative, and optionally the test item. A mapping
    is `{group: negatives}` or `{(group, item): negatives}`.
    """
    if isinstance(source, Mapping):
        return [_convert_entry(key, negatives) for key, negatives in source.items()]
    if isinstance(source, FileSource):
        source = file = load_file(source).unpack_archive()
        if not file.data.startswith(_BINARY_SIGNATURES):
            text = convert_to_utf8(file.data, file.name).decode()
            if text.lstrip().startswith("("):
                return _parse_agree_lines(text, file.name)
    table = read_table(source, has_header=_has_header)
    columns = {name: parse_keys(table, index) for name, index in _find_columns(table).items()}
    rows = pl.DataFrame({"item": None, **columns}).cast(pl.String)
    lists = rows.group_by("group", "item", maintain_order=True).agg("negative")
    return list(map(NegativeList._make, lists.iter_rows()))


def _convert_entry(key: Any, negatives: object) -> NegativeList:
    group, item = key if isinstance(key, tuple) and len(key) == 2 else (key, None)
    ids = list(map(format_id, to_id_list(negatives)))
    return NegativeList(format_id(group), None if item is None else format_id(item), ids)


def _parse_agree_lines(text: str, name: str) -> list[NegativeList]:
    lists = []
    for number, line in enumerate(map(str.strip, text.splitlines()), 1):
        if match := _AGREE_LINE.fullmatch(line):
            lists.append(NegativeList(match[1], match[2], match[3].replace(",", " ").split()))
        elif line:
            raise EvenhandError(
                f"{name}, line {number}: expected (group,item) and then the negatives, as in "
                f"(0,2) 230 6 435, got {format_value(line)}."
            )
    return lists


def _has_header(cells: pl.DataFrame) -> bool:
    names = (*GROUP_COLUMNS, *_NEGATIVE_COLUMNS, *column_names.ITEMS)
    return column_names.starts_with_header(cells, names)


def _find_columns(table: Table) -> dict[str, int]:
    # Without a header, a third column could be either the test item or a second negative.
    if table.header in (None, (0, 1)) and table.frame.width == 2:
        return {"group": 0, "negative": 1}
    group = column_names.find_column(table, GROUP_COLUMNS)
    negative = column_names.find_column(table, _NEGATIVE_COLUMNS)
    item = column_names.find_column(table, column_names.ITEMS, exclude=[negative])
    if negative is None:
        negative, item = item, None
    if group is None or negative is None:
        raise EvenhandError(
            f"{table.name} needs columns named group and negative, and optionally item for the "
            "test choice, with a row for each negative. "
            f"Its columns are {column_names.format_columns(table)}."
        )
    return {"group": group, "negative": negative} | ({} if item is None else {"item": item})
