"""Parses uploaded files. It is slow, so it happens before a room is locked."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from evenhand.data.tables.decoding import use_encoding
from evenhand.data.tables.table import Upload
from evenhand.guests.matching import format_entry_names
from evenhand.guests.values import IDENTITY_COLUMNS
from evenhand.readers.exports.loading import read_export
from evenhand.readers.scores.loading import read_scores
from evenhand.readers.scores.table import ScoreTable
from evenhand.rooms import limits
from evenhand.rooms.catalog import Catalog, StoredItem
from evenhand.rooms.tastes import TasteChanges, build_unmatched_rows, convert_guest
from evenhand.rooms.views import ImportSummary
from evenhand.utils.errors import EvenhandError, format_list


def _build_summary(entry_count: int, unmatched_count: int, notes: Sequence[str]) -> ImportSummary:
    return {
        "version": 0,  # The write replaces it.
        "entry_count": entry_count,
        "matched_count": entry_count - unmatched_count,
        "unmatched_count": unmatched_count,
        "notes": list(dict.fromkeys(notes)),
    }


def read_ratings(
    catalog: Catalog, file: Upload, encoding: str | None
) -> tuple[TasteChanges, dict[str, dict[str, Any]], ImportSummary]:
    """Return an export's matched entries, the rows of its unmatched ones, and a summary."""
    with use_encoding(encoding) as encoding_notes:
        export = read_export(file)
    limits.check_count(
        export.rows.n_unique(IDENTITY_COLUMNS), limits.MAX_RATING_COUNT, "ratings a member"
    )
    match = catalog.recommender.match(export)
    # The first note repeats the counts, and would not follow the member's later answers.
    summary = _build_summary(
        match.entry_count, match.unmatched_count, [*match.notes[1:], *encoding_notes]
    )
    genres = dict(match.unknown_rows.select("entry", "genres").iter_rows())
    entries = [entry | {"genres": genres.get(entry["entry"])} for entry in match.unmatched]
    return convert_guest(match.guest, catalog), build_unmatched_rows(entries, catalog), summary


def read_pool(
    catalog: Catalog, file: Upload, encoding: str | None
) -> tuple[list[StoredItem], ImportSummary]:
    """Return the items that a file of titles or an export names, and a summary."""
    with use_encoding(encoding) as encoding_notes:
        export = read_export(file)
    rows, notes = export.rows.filter("owned"), list(encoding_notes)
    limits.check_count(len(rows), limits.MAX_POOL_SIZE, "items a pool")
    indices = catalog.lookup.match_rows(rows, is_id=export.has_id_column).indices
    if not (indices >= 0).any():
        raise EvenhandError(f"{file.name} names no item of the catalogue. Give one title a line.")
    if len(unmatched := np.flatnonzero(indices < 0)):
        notes.append(f"No match for {format_list(format_entry_names(rows[unmatched]), 10)}.")
    items = [catalog.get_stored_item(index) for index in np.unique(indices[indices >= 0]).tolist()]
    return items, _build_summary(len(rows), len(unmatched), notes)


def read_table(
    file: Upload, encoding: str | None, options: Mapping[str, Any]
) -> tuple[ScoreTable, ImportSummary]:
    """Return a table of scores or a form's responses, and a summary that counts its members."""
    with use_encoding(encoding) as encoding_notes:
        table = read_scores(file, **options)
    limits.check_count(len(table.members), limits.MAX_MEMBER_COUNT, "members a room")
    limits.check_count(len(table.items), limits.MAX_OPTION_COUNT, "options a room")
    return table, _build_summary(len(table.members), 0, [*table.notes, *encoding_notes])
