"""The corrections file, in which a user maps an export's unmatched entries to items."""

import unicodedata
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from evenhand.catalog.lookup import ItemLookup, build_rows
from evenhand.data.tables import column_names
from evenhand.data.tables.table import read_table
from evenhand.results.views.csv import format_csv
from evenhand.utils.arrays import Ints
from evenhand.utils.errors import EvenhandError, format_value
from evenhand.utils.escaping import escape_spreadsheet_cell
from evenhand.utils.files import PathLike, write_atomically
from evenhand.utils.outputs import OutputKind, read_prefix
from evenhand.utils.user_text import UserText

type Corrections = Mapping[str, object] | PathLike | None
NO_ITEM = "-"


def _normalize_entry(entry: object) -> str:
    """Return an entry as it is written to the file, with normalized spaces and accents."""
    return " ".join(unicodedata.normalize("NFC", escape_spreadsheet_cell(entry)).split())


def _is_corrections_csv(path: Path) -> bool:
    """Return whether rewriting the file is lossless: it is CSV with no other columns."""
    if read_prefix(path).startswith((b"PK", b"PAR1", b"\xd0\xcf")):
        return False
    try:
        columns = {column_names.normalize_name(label) for label in read_table(path).header or ()}
    except EvenhandError:
        return False
    return columns - {"suggestions", ""} == {"entry", "item"}


CORRECTIONS_OUTPUT = OutputKind(
    "a CSV file of corrections, with only the columns entry, item and suggestions",
    _is_corrections_csv,
)


def read_corrections(source: Corrections) -> dict[str, object]:
    """Return `{normalized entry: item}` for the rows that have an item."""
    if source is None or isinstance(source, Mapping):
        return {_normalize_entry(entry): item for entry, item in (source or {}).items()}
    table = read_table(source)
    entry, item = (column_names.find_column(table, [key]) for key in ("entry", "item"))
    if entry is None or item is None:
        raise EvenhandError(
            f"{table.name} is not a file of corrections, which has the columns entry and item. "
            "Write one with `evenhand match MODEL EXPORT -o FILE`."
        )
    corrections: dict[str, object] = {}
    completed_rows = table.frame[:, [entry, item]].cast(pl.String).drop_nulls()
    for text, reference in completed_rows.iter_rows():
        if escape_spreadsheet_cell(reference[1:]) == reference:
            reference = reference.removeprefix("'")
        if corrections.setdefault(_normalize_entry(text), UserText(reference)) != reference:
            raise EvenhandError(f"{table.name} corrects {format_value(text)} twice. Keep one row.")
    return corrections


def _disambiguate_number(reference: object, entry: str, lookup: ItemLookup) -> object:
    """Resolve a correction that may be an id or a title, independently of the other rows."""
    if not isinstance(reference, str) or reference not in lookup.numeric_titles:
        return reference
    rows, index = build_rows([entry]), lookup.items.find_index(reference)
    # A number that was copied from the entry's suggestions is an id.
    suggestions = lookup.suggest_items(rows, lookup.match_rows(rows, is_id=True))
    if not any(index in items for items in suggestions):
        index = int(lookup.find_indices([reference])[0])
    return reference if index < 0 else f"id:{lookup.items.ids[index]}"


def resolve_corrections(
    entries: list[str], source: Corrections, lookup: ItemLookup
) -> tuple[list[int], Ints]:
    """Return the corrected rows of `entries`, and each one's item index (-1 for no item)."""
    corrections = read_corrections(source)
    items = [corrections.get(_normalize_entry(entry)) for entry in entries] if corrections else []
    corrected = {row: item for row, item in enumerate(items) if item not in (None, NO_ITEM)}
    result = lookup.resolve_items(
        [_disambiguate_number(corrected[row], entries[row], lookup) for row in corrected]
    )
    if result.errors:
        raise EvenhandError(f"Cannot apply a correction. {result.errors[0]}")
    dropped = [row for row, item in enumerate(items) if item == NO_ITEM]
    return [*corrected, *dropped], np.append(result.indices, np.full(len(dropped), -1))


def write_corrections(
    path: PathLike, unmatched: Iterable[Mapping[str, Any]], existing: Mapping[str, object]
) -> None:
    """Write the `existing` corrections, then a blank row for each unmatched entry."""
    rows: dict[str, list[str]] = {entry: [str(item), ""] for entry, item in existing.items()}
    for row in unmatched:
        rows.setdefault(_normalize_entry(row["entry"]), ["", format_suggestions(row)])
    body = ([entry, *map(escape_spreadsheet_cell, cells)] for entry, cells in rows.items())
    with write_atomically(path) as temporary_path:
        # The byte-order mark tells a spreadsheet that the file is UTF-8.
        temporary_path.write_text(
            format_csv([("entry", "item", "suggestions"), *body]), "utf-8-sig"
        )


def format_suggestions(row: Mapping[str, Any]) -> str:
    """Format an unmatched row's suggestions, each with its id."""
    return " | ".join(
        str(item["id"]) if item["title"] is None else f"{item['id']}: {item['title']}"
        for item in row["suggestions"]
    )
