"""Scoring titles that the catalog lacks, from what an export or a room says of them."""

import hashlib
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import polars as pl

from evenhand.api.new_items import add_items
from evenhand.catalog.conditions import find_column
from evenhand.catalog.imdb_labels import translate_columns
from evenhand.catalog.titles import format_labels, get_column
from evenhand.data.ids import Id
from evenhand.guests.fold_in import resolve_guest
from evenhand.guests.guest import Guest
from evenhand.guests.matching import Match
from evenhand.models.content.scorer import ColdStartScorer
from evenhand.readers.exports.formats import CREATOR_COLUMNS, ITEM_ATTRIBUTES, YEAR_COLUMNS
from evenhand.readers.exports.rows import conform_to_schema

if TYPE_CHECKING:
    from evenhand.api.recommender import Recommender


def _make_item_id(label: str, is_numeric: bool) -> Id:
    """Return a stable id. Among integer ids it is negative, so that they all stay integers."""
    digest = hashlib.blake2b(label.encode(), digest_size=6).digest()
    return -1 - int.from_bytes(digest) if is_numeric else f"added:{label}"


def add_titles(recommender: Recommender, titles: pl.DataFrame) -> tuple[Recommender, list[Id]]:
    """Return a recommender that also scores `titles`, and each row's item id.

    `titles` has the column `title`, and any of `year`, `genres` (as `Comedy, Drama`), `creator`
    and the other columns of an export. Known items keep their indices and their scores.
    """
    rows, _ = translate_columns(conform_to_schema(titles))
    labels, lookup = format_labels(rows), recommender.lookup
    is_numeric = recommender.items.series.dtype == pl.Int64
    ids = [_make_item_id(label, is_numeric) for label in labels]
    targets = {name: find_column(lookup, name) for name in ITEM_ATTRIBUTES}
    targets["year"] = get_column(lookup.catalog, *YEAR_COLUMNS)
    targets["creator"] = get_column(lookup.catalog, *CREATOR_COLUMNS)
    columns = {column.name: rows[name] for name, column in targets.items() if column is not None}
    # A catalog with no column for the year or the creator has them in its titles.
    is_split = targets["year"] is not None or targets["creator"] is not None
    columns |= {"id": pl.Series(ids), "title": rows["title"] if is_split else labels}
    catalog = pl.DataFrame(columns).cast(pl.String)
    merged = catalog.group_by("id", maintain_order=True).agg(pl.all().drop_nulls().first())
    return add_items(recommender, merged), ids


def _extend_match(match: Match, rows: pl.DataFrame, ids: list[Id]) -> Match:
    """Return `match` in which its unmatched `rows` are the items `ids`."""
    guest, rows = match.guest, rows.with_columns(item=pl.Series(ids))
    extended = Guest(
        {**guest.ratings, **dict(rows.select("item", "value").drop_nulls().iter_rows())},
        [*guest.seen, *rows.filter(pl.col("value").is_null(), "seen")["item"]],
        [*guest.wanted, *rows.filter("wanted")["item"]],
    )
    note = f"{len(rows):,} of the unmatched entries were scored from what the export says of them."
    return replace(match, guest=extended, notes=(*match.notes, note))


def add_export_titles(
    recommender: Recommender, guests: Mapping[Any, Any] | None
) -> tuple[Recommender, Mapping[Any, Any] | None]:
    """Add the titles that only the exports of `guests` know. Return the guests that match them."""
    scorer = recommender.scorer
    has_features = isinstance(scorer, ColdStartScorer) and scorer.content is not None
    if not (isinstance(guests, Mapping) and has_features and recommender.lookup.has_titles):
        return recommender, guests
    resolved = {
        name: resolve_guest(source, recommender.lookup, recommender.scale)
        for name, source in guests.items()
    }
    unknown = {
        name: match
        for name, match in resolved.items()
        if isinstance(match, Match) and len(match.unknown_rows)
    }
    if not unknown:
        return recommender, resolved
    extended, ids = add_titles(recommender, pl.concat(m.unknown_rows for m in unknown.values()))
    for name, match in unknown.items():
        row_count = len(match.unknown_rows)
        resolved[name] = _extend_match(match, match.unknown_rows, ids[:row_count])
        ids = ids[row_count:]
    return extended, resolved
