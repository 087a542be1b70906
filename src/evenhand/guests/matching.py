"""Matching an export's entries to a model's items."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from evenhand.catalog.lookup import ItemLookup, RowMatches
from evenhand.catalog.titles import format_labels
from evenhand.data.interaction_matrix import RatingScale
from evenhand.guests.corrections import Corrections, resolve_corrections
from evenhand.guests.guest import Guest
from evenhand.guests.values import (
    convert_values,
    get_scale_warnings,
    get_unique_entries,
    infer_export_scale,
    merge_duplicates,
)
from evenhand.readers.exports.rows import Export
from evenhand.utils.errors import format_count, format_list


@dataclass(frozen=True, eq=False, repr=False)
class Match:
    """The result of `Recommender.match`. It can replace the export in `guests=`."""

    guest: Guest
    """The matched entries, by item id and on the model's scale."""
    notes: tuple[str, ...]
    site: str
    entry_count: int
    _lookup: ItemLookup
    _unmatched_rows: pl.DataFrame
    _ambiguous: dict[int, list[int]]

    def __repr__(self) -> str:
        return f"<Match: {self.notes[0]}>"

    @property
    def unmatched_count(self) -> int:
        """The length of `unmatched`, without computing its suggestions."""
        return len(self._unmatched_rows)

    @cached_property
    def unmatched(self) -> list[dict[str, Any]]:
        """Each unmatched entry, with its rating on the model's scale and suggested items."""
        unmatched = self._unmatched_rows
        suggestions = self._lookup.suggest_items(
            unmatched, RowMatches(np.full(len(unmatched), -1), self._ambiguous)
        )
        rows = unmatched.select(
            "entry", pl.col("value").alias("rating"), "seen", "wanted"
        ).to_dicts()
        return [
            row
            | {
                "ambiguous": index in self._ambiguous,
                "suggestions": [*map(self._lookup.describe_item, items)],
            }
            for index, (row, items) in enumerate(zip(rows, suggestions, strict=True))
        ]

    @cached_property
    def likely_ratings(self) -> dict[int, float | None]:
        """The rating of each unmatched, seen entry, keyed by its likely matches' indices."""
        is_unreleased = pl.col("tentative") & pl.col("year").is_null()
        rows = self._unmatched_rows.filter("seen", ~is_unreleased)
        likely = self._lookup.find_likely_items(rows)
        return {item: rows["value"][row] for row in sorted(likely) for item in likely[row]}

    @cached_property
    def unknown_rows(self) -> pl.DataFrame:
        """The unmatched entries that resemble no item, and have a year, genres or a creator."""
        rows = self._unmatched_rows
        similar = [*self._ambiguous, *self._lookup.find_likely_items(rows)]
        is_described = pl.any_horizontal(pl.col("year", "genres", "creator").is_not_null())
        is_distinct = ~pl.int_range(pl.len()).is_in(similar)
        return rows.filter(is_distinct, is_described, ~pl.col("minor"), pl.col("title") != "")

    def to_dict(self) -> dict[str, Any]:
        """Convert the match report to JSON-compatible values.

        Returns:
            The keys `site`, `entries`, `matched`, `seen`, `wanted`, `unmatched` and `notes`.
        """
        guest, find_index = self.guest, self._lookup.items.find_index
        return {
            "site": self.site or None,
            "entries": self.entry_count,
            "matched": [
                self._lookup.describe_item(find_index(item)) | {"rating": rating}
                for item, rating in guest.ratings.items()
            ],
            "seen": [self._lookup.describe_item(find_index(item)) for item in guest.seen],
            "wanted": [self._lookup.describe_item(find_index(item)) for item in guest.wanted],
            "unmatched": self.unmatched,
            "notes": list(self.notes),
        }


def _match_best_variant(entries: pl.DataFrame, lookup: ItemLookup, export: Export) -> RowMatches:
    """Also try `Artist - Track` and `Artist` on a music catalog with no artist column."""
    variants = [entries]
    if export.site == "Spotify" and not lookup.item_rows["creator"].count():
        titles = (pl.format("{} - {}", "creator", "title"), pl.col("creator"))
        variants += [entries.with_columns(title=title) for title in titles]
    matches = (lookup.match_rows(rows, is_id=export.has_id_column) for rows in variants)
    return max(matches, key=lambda result: np.count_nonzero(result.indices >= 0))


def format_entry_names(entries: pl.DataFrame) -> pl.Series:
    """Return each entry's name in reports and corrections."""
    ids = entries.select(pl.coalesce("tt" + pl.col("imdbid").str.zfill(7), "bggid", pl.lit("?")))
    return format_labels(entries).fill_null(ids.to_series()).alias("entry")


def match_export(
    export: Export, lookup: ItemLookup, scale: RatingScale, corrections: Corrections = None
) -> Match:
    """Match an export's entries to items, and convert its values to the model's `scale`."""
    source_scale = infer_export_scale(export, scale)
    entries = get_unique_entries(export, source_scale)
    names = format_entry_names(entries)
    indices, ambiguous = _match_best_variant(entries, lookup, export)
    corrected_rows, corrected_indices = resolve_corrections(names.to_list(), corrections, lookup)
    indices[corrected_rows] = corrected_indices
    is_unmatched = indices < 0
    is_unmatched[corrected_rows] = False

    def convert_to_model_scale(rows: pl.DataFrame) -> pl.DataFrame:
        values = convert_values(rows["value"].to_numpy(), source_scale, scale)
        return rows.with_columns(value=pl.Series(values, nan_to_null=True))

    matched = entries.with_columns(item_index=indices).filter(indices >= 0)
    matched = convert_to_model_scale(merge_duplicates(matched, ["item_index"], source_scale))
    rated = matched.drop_nulls("value")
    rated_ids, seen, watchlist = (
        lookup.items.get_ids(rows["item_index"].to_numpy())
        for rows in (
            rated,
            matched.filter(pl.col("value").is_null(), "seen"),
            matched.filter("wanted"),
        )
    )
    guest = Guest(dict(zip(rated_ids, rated["value"], strict=True)), seen, watchlist)
    unmatched = convert_to_model_scale(entries.with_columns(names)).filter(is_unmatched)
    unmatched_rows = np.flatnonzero(is_unmatched).tolist()
    ambiguous = {
        index: ambiguous[row] for index, row in enumerate(unmatched_rows) if row in ambiguous
    }
    notes = [
        _format_summary(export, guest, int((indices >= 0).sum()), len(entries), unmatched["entry"])
    ]
    notes += get_scale_warnings(export, source_scale, source_scale.high)
    if len(unmatched) and export.site and not lookup.has_titles:
        notes.append("The model has no titles to match. Fit it with --items (items=).")
    return Match(
        guest, (*notes, *export.notes), export.site, len(entries), lookup, unmatched, ambiguous
    )


def _format_summary(
    export: Export, guest: Guest, matched_count: int, entry_count: int, unmatched: pl.Series
) -> str:
    verb = "played" if export.kind == "plays" or export.site == "Spotify" else "rated"
    parts = {verb: guest.ratings, "only seen": guest.seen, "wanted": guest.wanted}
    counts = ", ".join(f"{len([*ids]):,} {label}" for label, ids in parts.items() if ids)
    unmatched_text = f" No match for {format_list(unmatched, 3)}." if len(unmatched) else ""
    return (
        f"Matched {matched_count:,} of {format_count(entry_count, 'entry', 'entries')} in "
        f"{export.name}{counts and ': '}{counts}.{unmatched_text}"
    )
