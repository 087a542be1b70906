"""Merging several members' exports into one score matrix, with no model."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from evenhand.catalog.external_ids import EXTERNAL_ID_FORMATS
from evenhand.catalog.imdb_labels import translate_columns
from evenhand.catalog.lookup import TITLE_COLUMNS, ItemLookup
from evenhand.catalog.titles import get_column
from evenhand.data.ids import IdMap
from evenhand.data.interaction_matrix import InteractionMatrix
from evenhand.guests.matching import format_entry_names
from evenhand.guests.values import (
    convert_values,
    get_scale_warnings,
    get_unique_entries,
    infer_export_scale,
    merge_duplicates,
)
from evenhand.pipeline.sources import GroupScores
from evenhand.readers.exports.formats import FIVE_STAR_SCALE, ITEM_ATTRIBUTES
from evenhand.readers.exports.loading import read_export
from evenhand.readers.exports.rows import EXPORT_SCHEMA, Export
from evenhand.utils.arrays import Ints
from evenhand.utils.errors import EvenhandError, format_count, format_list, format_value

_MAX_CELL_COUNT = 100_000_000
_METADATA_COLUMNS = (*TITLE_COLUMNS, "published", *EXTERNAL_ID_FORMATS, *ITEM_ATTRIBUTES)
_SCORE_NOTE = (
    "Scores are ratings out of 5, and wanting an item counts as 4. A blank means that the member "
    "neither rated nor wants the item: nothing is predicted without a model."
)


def _list_named_exports(exports: Any) -> list[tuple[object, object]]:
    if isinstance(exports, Mapping):
        return list(exports.items())
    paths = [exports] if isinstance(exports, str | os.PathLike) else exports
    if isinstance(paths, list | tuple) and all(
        isinstance(path, str | os.PathLike) for path in paths
    ):
        return [(Path(path).stem, path) for path in paths]
    raise EvenhandError(
        f"exports must be {{name: file}} or a list of files, got {type(exports).__name__}."
    )


def _build_lookup(items: pl.DataFrame) -> ItemLookup:
    catalog = items.select(_METADATA_COLUMNS).rename({"other_title": "originaltitle"})
    ids = IdMap(pl.Series(values=[f"#{index}" for index in range(len(items))], dtype=pl.String))
    return ItemLookup(ids, catalog, matches_undated=True)


def _match_entries(items: pl.DataFrame, entries: pl.DataFrame) -> Ints:
    """Return the index in `items` of each entry, or -1."""
    if items.is_empty():
        return np.full(len(entries), -1)
    queries = entries.with_columns(id=pl.lit(None, pl.String))
    indices = _build_lookup(items).match_rows(queries).indices
    keys = ["uri", "title", "year"]
    known = items.with_row_index().drop_nulls("uri").unique(keys, keep="first")
    by_uri = entries.join(known, keys, "left", nulls_equal=True, maintain_order="left")["index"]
    # Letterboxd also gives URIs to diary entries, so a URI that differs means another film only
    # if some other URI agrees.
    if by_uri.count():
        indices[(items["uri"][indices] != entries["uri"]).fill_null(False).to_numpy()] = -1
    return by_uri.cast(pl.Int64).fill_null(pl.Series(indices)).to_numpy(writable=True)


def _add_items(items: pl.DataFrame, entries: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return `items` with the new ones appended, and `entries` with their `item_index`."""
    if entries.is_empty():
        return items, entries.with_columns(item_index=pl.lit(None, pl.Int64))
    indices = _match_entries(items, entries)
    # One track has a different URI on each album.
    identity = pl.struct(
        "title", "year", "creator", "imdbid", "bggid", "isbn", pl.when("tentative").then("uri")
    )
    new_items = entries.with_row_index().filter(indices < 0)
    new_items = new_items.select(pl.col("index").min().over(identity).rank("dense"))
    indices[indices < 0] = len(items) + new_items.to_series().to_numpy().astype(np.int64) - 1
    entries = entries.with_columns(item_index=indices)
    frames = [
        items.with_columns(item_index=np.arange(len(items))),
        entries.select(*EXPORT_SCHEMA, "item_index"),
    ]
    known = pl.concat(frames).group_by("item_index").agg(pl.all().first(ignore_nulls=True))
    return known.sort("item_index").select(EXPORT_SCHEMA.names()), entries


def _join_entries(tables: dict[int, pl.DataFrame]) -> tuple[pl.DataFrame, dict[int, pl.DataFrame]]:
    """Return the distinct items, and each table of entries with its items' `item_index`."""
    items, parts = pl.DataFrame(schema=EXPORT_SCHEMA), dict[int, list[pl.DataFrame]]()
    # Entries with a year go first: "Heat" matches "Heat (1995)", but the reverse is unconfirmed.
    for has_year in (True, False):
        for key, table in tables.items():
            entries = table.with_row_index("order").filter(pl.col("year").is_not_null() == has_year)
            items, entries = _add_items(items, entries)
            parts.setdefault(key, []).append(entries)
    return items, {key: pl.concat(frames).sort("order") for key, frames in parts.items()}


def _build_catalog(items: pl.DataFrame) -> pl.DataFrame:
    """Build a catalog whose ids are the titles, with duplicates numbered."""
    name, occurrence = pl.col("entry"), pl.col("entry").cum_count().over("entry")
    ids = (
        format_entry_names(items)
        .to_frame()
        .select(
            id=pl.when(occurrence > 1).then(pl.format("{} [{}]", name, occurrence)).otherwise(name)
        )
    )
    creator = "artist" if items["spotifyuri"].count() or not items["pages"].count() else "author"
    columns = items.select(_METADATA_COLUMNS).cast(pl.String)
    columns = columns.rename({"title": "name", "other_title": "originaltitle", "creator": creator})
    return ids.hstack([column for column in columns if column.count()])


def _select_candidates(export: Export) -> tuple[Export, bool]:
    """Drop minor rows, and put genres and types in English. Also return whether any is unknown."""
    rows, notes, unknown = export.rows.filter(~pl.col("minor")), list(export.notes), list[str]()
    if minor_count := len(export.rows) - len(rows):
        skipped = format_count(minor_count, "row")
        notes.append(f"Skipped {skipped} of {export.name}: episodes, games or expansions.")
    if export.site == "IMDb":
        rows, unknown = translate_columns(rows)
    elif export.site == "Letterboxd":
        rows = rows.with_columns(type=pl.lit("Movie"))
    if unknown:
        notes.append(
            f"{export.name} has genres or types in an unknown language: {format_list(unknown)}. "
            "A veto or a condition in English does not match them. Name them as they are spelled "
            "there, or set IMDb to English and export again."
        )
    return replace(export, rows=rows, notes=tuple(notes)), bool(unknown)


def read_exports(exports: Mapping[Any, object] | Iterable[str | os.PathLike[str]]) -> GroupScores:
    """Merge members' exports into scores for `select`, matching items across sites.

    Args:
        exports: `{member: export}`, or paths whose file stems are the members' names. An export
            is a path or the result of `read_export`.

    Returns:
        Scores out of 5 for every item that any member has rated or has on a watchlist.

    Raises:
        EvenhandError: If an export is invalid, a member is repeated, no item has a score, or
            members × items exceeds 100 million.
    """
    named_exports = _list_named_exports(exports)
    members = IdMap.from_unique_ids((name for name, _ in named_exports), "member")
    candidates = [_select_candidates(read_export(source)) for _, source in named_exports]
    parsed = [export for export, _ in candidates]
    scales = [infer_export_scale(export, None) for export in parsed]
    highs = [scale.high for scale in scales if scale.kind == "ratings"]
    notes = list[str]()
    for member, export, scale in zip(members.ids, parsed, scales, strict=True):
        other_high = next((high for high in highs if high != scale.high), scale.high)
        notes += [*export.notes, *get_scale_warnings(export, scale, other_high, member)]
    # The first export with an item describes it, so those with ids and known labels go first.
    priorities = [
        (not export.rows["imdbid"].count(), has_unknown) for export, has_unknown in candidates
    ]
    order = sorted(range(len(parsed)), key=priorities.__getitem__)
    items, by_member = _join_entries(
        {row: get_unique_entries(parsed[row], scales[row]) for row in order}
    )
    if len(parsed) * len(items) > _MAX_CELL_COUNT:
        raise EvenhandError(
            f"{len(parsed):,} exports with {len(items):,} items exceed the limit of "
            f"{_MAX_CELL_COUNT:,} scores. Fit a model on them."
        )
    scores = np.full((len(parsed), len(items)), np.nan)
    seen, watchlists = np.zeros((2, *scores.shape), np.bool_)
    for row, matched in by_member.items():
        entries = merge_duplicates(matched, ["item_index"], scales[row])
        values = convert_values(entries["value"].to_numpy(), scales[row], FIVE_STAR_SCALE)
        entries = entries.with_columns(value=values)
        for table, column in ((scores, "value"), (seen, "seen"), (watchlists, "wanted")):
            table[row, entries["item_index"].to_numpy()] = entries[column].to_numpy()
    shared_count = int(((~np.isnan(scores) | seen | watchlists).sum(axis=0) > 1).sum())
    scores[watchlists & np.isnan(scores)] = FIVE_STAR_SCALE.liked
    is_scored = ~np.isnan(scores)
    scored_items = np.flatnonzero(is_scored.any(axis=0))
    if not len(scored_items):
        raise EvenhandError("No export has a rating or a watchlist item. Give one that does.")
    notes += [
        f"{format_value(members.ids[row])} has not rated and does not want anything."
        for row in np.flatnonzero(~is_scored.any(axis=1)).tolist()
    ]
    summary = (
        f"Read {format_count(len(parsed), 'export')} with "
        f"{format_count(len(scored_items), 'item')} to choose from; {shared_count:,} matched "
        "across exports."
    )
    catalog = _build_catalog(items[scored_items])
    return GroupScores(
        members,
        ItemLookup(IdMap(catalog["id"]), catalog),
        scores.take(scored_items, axis=1),
        has_blanks=not is_scored[:, scored_items].all(),
        notes=(summary, _SCORE_NOTE, *notes),
        seen=InteractionMatrix.from_mask(seen.take(scored_items, axis=1)),
        disliked=InteractionMatrix.from_mask(
            FIVE_STAR_SCALE.find_dislikes(scores.take(scored_items, axis=1))
        ),
        watchlists=watchlists.take(scored_items, axis=1),
        default_seen="allow",  # The scores are the members' own ratings of what they have seen.
    )


def add_catalog_columns(group_scores: GroupScores, catalog: pl.DataFrame) -> GroupScores:
    """Add the columns of `catalog` to merged exports, matching rows by title and year."""
    catalog_lookup = ItemLookup(IdMap(catalog["id"]), catalog)
    indices = catalog_lookup.match_rows(group_scores.lookup.item_rows).indices
    if (indices < 0).all():
        raise EvenhandError("No title in the catalogue is in anyone's export. Leave out --items.")
    added = catalog.select(pl.all().gather(pl.Series(indices).replace(-1, None)))
    merged = pl.DataFrame(group_scores.lookup.catalog)
    for column in added.drop("id", "title", "name", *EXTERNAL_ID_FORMATS, strict=False):
        existing = get_column(merged, column.name)
        if existing is None:
            merged = merged.with_columns(column)
        else:  # An export's type may be a default, so the catalogue's has priority.
            first, second = (column, existing) if existing.name == "type" else (existing, column)
            merged = merged.with_columns(first.fill_null(second).alias(existing.name))
    note = f"The catalogue has {int((indices >= 0).sum()):,} of the {len(indices):,} items."
    lookup = ItemLookup(group_scores.lookup.items, merged)
    return replace(group_scores, lookup=lookup, notes=(*group_scores.notes, note))
