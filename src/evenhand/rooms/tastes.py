"""A member's private ratings, seen items, watchlist, and the unmatched entries of exports."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from evenhand.catalog.lookup import build_rows
from evenhand.data.interaction_matrix import RatingScale
from evenhand.guests import Guest
from evenhand.guests.predictions import MAX_QUESTION_COUNT
from evenhand.guests.values import build_range_error, find_out_of_range
from evenhand.rooms import limits, tables
from evenhand.rooms.catalog import Catalog, StoredItem, describe_stored_items
from evenhand.rooms.requests import RatingsUpdate
from evenhand.rooms.text import normalize_text
from evenhand.rooms.transactions import RoomTransaction, Row
from evenhand.rooms.views import Item, Items, RatedItem, Tastes, UnmatchedEntry
from evenhand.utils.errors import EvenhandError

type TasteChanges = dict[StoredItem, dict[str, Any]]  # each item's columns to set

_DEFAULT_SCALE = RatingScale("ratings", 1, 5, 4, 2)
_YEAR = re.compile(r"\((\d{4})\)$")
_MAX_YEAR_DELTA = 1  # Sites date a work by its premiere or by its release.
_NO_TASTE = {"rating": None, "is_seen": False, "is_wanted": False, "is_skipped": False}


def get_ratings(
    transaction: RoomTransaction, item_ids: Sequence[str]
) -> dict[tuple[str, str], float]:
    """Return all members' ratings of `item_ids`, by member id and item id."""
    rows = transaction.select_rows(tables.tastes, item_id=tuple(item_ids)) if item_ids else ()
    return {(row.member_id, row.item_id): row.rating for row in rows if row.rating is not None}


def _check_counts(transaction: RoomTransaction, member_id: str) -> None:
    for table, noun in ((tables.tastes, "ratings"), (tables.unmatched_entries, "unmatched titles")):
        counts = transaction.count_by_member(table)
        limits.check_count(counts.get(member_id, 0), limits.MAX_RATING_COUNT, f"{noun} a member")
        limits.check_count(sum(counts.values()), limits.MAX_ROOM_RATING_COUNT, f"{noun} a room")


def merge_tastes(
    transaction: RoomTransaction, catalog: Catalog | None, member_id: str, changes: TasteChanges
) -> None:
    """Apply `changes` to a member's rows. A row that then says nothing is deleted."""
    existing = transaction.select_rows(tables.tastes, member_id=member_id)
    items = describe_stored_items(catalog, [(row.item_id, row.title) for row in existing])
    current = {str(item["id"]): row for item, row in zip(items, existing, strict=True)}
    rows: dict[str, dict[str, Any] | None] = {}
    # Rows that were stored under another model's ids move to the current ids.
    for item_id, row in current.items():
        if item_id != row.item_id:
            rows.setdefault(row.item_id, None)
            rows[item_id] = row._asdict()
    for (item_id, title), change in changes.items():
        old = rows.get(item_id) or (current[item_id]._asdict() if item_id in current else _NO_TASTE)
        values = {column: old[column] for column in _NO_TASTE} | change
        metadata = {"title": title, "version": transaction.room.version}
        rows[item_id] = None if values == _NO_TASTE else values | metadata
    transaction.replace_rows(tables.tastes, "item_id", rows, member_id=member_id)
    _check_counts(transaction, member_id)


def build_changes(
    body: RatingsUpdate, items: Mapping[str, StoredItem], catalog: Catalog | None
) -> TasteChanges:
    """Validate the ratings in `body`. `items` resolves each of its item references."""
    scale = catalog.recommender.scale if catalog else _DEFAULT_SCALE
    ratings = [(key, rating) for key, rating in body.ratings.items() if rating is not None]
    for row in np.flatnonzero(find_out_of_range(np.array([pair[1] for pair in ratings]), scale)):
        raise build_range_error("The member", *ratings[row], scale)
    columns: dict[str, Mapping[str, Any]] = {
        "rating": body.ratings,
        "is_seen": body.seen,
        "is_wanted": body.wanted,
        "is_skipped": dict.fromkeys(body.skipped, True),
    }
    changes: TasteChanges = {}
    for column, values in columns.items():
        for reference, value in values.items():
            changes.setdefault(items[reference], {})[column] = value
    return changes


def convert_guest(guest: Guest, catalog: Catalog) -> TasteChanges:
    """Return the changes that store an export's matched entries."""
    body = RatingsUpdate.model_construct(
        ratings={str(item): float(rating) for item, rating in guest.ratings.items()},
        seen=dict.fromkeys(map(str, guest.seen), True),
        wanted=dict.fromkeys(map(str, guest.wanted), True),
    )
    find_index, ids = catalog.lookup.items.find_index, [*body.ratings, *body.seen, *body.wanted]
    items = {item_id: catalog.get_stored_item(find_index(item_id)) for item_id in ids}
    return build_changes(body, items, catalog)


def _has_other_year(entry: str, title: str) -> bool:
    """Return whether the years of both show that `title` is another work, such as the original."""
    years = [int(match[1]) for text in (entry, title) if (match := _YEAR.search(text))]
    return len(years) == 2 and abs(years[0] - years[1]) > _MAX_YEAR_DELTA


def _describe_suggestions(catalog: Catalog | None, stored: Sequence[StoredItem]) -> list[Item]:
    """Describe the items, with the genres, or else an ordinal, after each repeated title."""
    items = describe_stored_items(catalog, stored)
    counts = Counter(item["title"] for item in items)
    repeated = [item for item in items if counts[item["title"]] > 1]
    genres = [
        ", ".join(catalog.describe_attributes(index)["genres"])
        if catalog and (index := catalog.lookup.items.find_index(item["id"])) >= 0
        else ""
        for item in repeated
    ]
    for ordinal, (item, text) in enumerate(zip(repeated, genres, strict=True), 1):
        item["title"] += f" ({text if text and genres.count(text) == 1 else f'version {ordinal}'})"
    return items


def build_unmatched_rows(
    entries: Sequence[Mapping[str, Any]], catalog: Catalog | None
) -> dict[str, dict[str, Any]]:
    """Convert entries in the form of `Match.unmatched` to rows, with their likely matches."""
    names = [normalize_text(entry["entry"])[: limits.MAX_TITLE_LENGTH] or "?" for entry in entries]
    likely = catalog.lookup.find_likely_items(build_rows(names)) if catalog and names else {}
    return {
        name: {
            "rating": entry["rating"],
            "genres": normalize_text(entry["genres"] or "")[: limits.MAX_TITLE_LENGTH] or None,
            "is_seen": bool(entry["seen"]),
            "is_wanted": bool(entry["wanted"]),
            "suggestions": [
                [str(item["id"]), item["title"]]
                for item in entry["suggestions"]
                if not _has_other_year(name, item["title"] or "")
            ],
            "likely_items": [*map(catalog.get_stored_item, likely.get(row, ()))] if catalog else [],
        }
        for row, (name, entry) in enumerate(zip(names, entries, strict=True))
    }


def store_unmatched_rows(
    transaction: RoomTransaction, member_id: str, rows: Mapping[str, Mapping[str, Any] | None]
) -> None:
    """Write the result of `build_unmatched_rows`. None deletes an entry."""
    transaction.replace_rows(tables.unmatched_entries, "entry", rows, member_id=member_id)
    _check_counts(transaction, member_id)


def resolve_matches(
    transaction: RoomTransaction, catalog: Catalog | None, matches: Mapping[str, StoredItem | None]
) -> None:
    """Move each entry's values to its item, which keeps a rating of its own."""
    member_id = transaction.require_member_id()
    rated_ids = {str(item["id"]) for item in get_tastes(transaction, catalog, member_id)["ratings"]}
    changes: TasteChanges = {}
    for row in transaction.select_rows(tables.unmatched_entries, member_id=member_id):
        if (item := matches.get(row.entry)) is not None:
            change = changes.setdefault(item, {})
            if row.rating is not None and item[0] not in rated_ids:
                change["rating"] = row.rating
            elif row.is_seen:
                change["is_seen"] = True
            if row.is_wanted:
                change["is_wanted"] = True
    merge_tastes(transaction, catalog, member_id, changes)
    store_unmatched_rows(transaction, member_id, dict.fromkeys(matches))


def get_tastes(transaction: RoomTransaction, catalog: Catalog | None, member_id: str) -> Tastes:
    """Return a member's tastes, newest first."""
    rows = transaction.select_rows(tables.tastes, member_id=member_id)
    rows = sorted(rows, key=lambda row: (-row.version, row.item_id))
    items = describe_stored_items(catalog, [(row.item_id, row.title) for row in rows])
    pairs = list(zip(items, rows, strict=True))
    entries = transaction.select_rows(tables.unmatched_entries, member_id=member_id)
    return {
        "ratings": [
            RatedItem(**item, rating=row.rating) for item, row in pairs if row.rating is not None
        ],
        "seen": [item for item, row in pairs if row.is_seen],
        "wanted": [item for item, row in pairs if row.is_wanted],
        "unmatched": [
            UnmatchedEntry(
                entry=row.entry,
                rating=row.rating,
                seen=row.is_seen,
                wanted=row.is_wanted,
                suggestions=_describe_suggestions(catalog, row.suggestions),
            )
            for row in sorted(entries, key=lambda row: (not row.suggestions, row.entry))
        ],
    }


def index_tastes(rows: Sequence[Row], catalog: Catalog) -> dict[int, Row]:
    """Map item indices to one member's `rows`, without the items that the model does not know."""
    indices = catalog.find_stored_items([(row.item_id, row.title) for row in rows])
    return {index: row for index, row in zip(indices, rows, strict=True) if index >= 0}


def build_guest(
    tastes: Mapping[int, Row], catalog: Catalog, likely_seen: Iterable[int] = ()
) -> Guest:
    """Convert `index_tastes`'s result."""
    ids = catalog.lookup.items.ids
    return Guest(
        {
            ids[index]: catalog.clip_rating(row.rating)
            for index, row in tastes.items()
            if row.rating is not None
        },
        [ids[index] for index in {*likely_seen, *(i for i, row in tastes.items() if row.is_seen)}],
        [ids[index] for index, row in tastes.items() if row.is_wanted],
    )


def _choose_questions(tastes: Mapping[int, Row], catalog: Catalog, count: int) -> list[int]:
    """Return the indices of the items to ask about next. Without predictions, the most popular."""
    if not 1 <= count <= MAX_QUESTION_COUNT:
        raise EvenhandError(f"count must be from 1 to {MAX_QUESTION_COUNT}, got {count}.")
    recommender, items = catalog.recommender, catalog.lookup.items
    answered = [index for index, row in tastes.items() if row.rating is not None or row.is_skipped]
    if recommender.enjoyment is None:
        order = np.argsort(-recommender.source.item_popularity, kind="stable")
        return [int(index) for index in order[~np.isin(order, answered)][:count]]
    skipped = [items.ids[index] for index in answered]
    frame = recommender.choose_questions(build_guest(tastes, catalog), count, skipped=skipped)
    return [items.find_index(item) for item in frame["item"]]


def get_questions(transaction: RoomTransaction, catalog: Catalog, count: int) -> Items:
    """Return the items that the caller should rate next."""
    rows = transaction.select_rows(tables.tastes, member_id=transaction.require_member_id())
    indices = _choose_questions(index_tastes(rows, catalog), catalog, count)
    return {"items": [RatedItem(**catalog.describe_item(index), rating=None) for index in indices]}


def search_items(transaction: RoomTransaction, catalog: Catalog, query: str, limit: int) -> Items:
    """Return the best matches for `query`, with the caller's ratings."""
    rows = transaction.select_rows(tables.tastes, member_id=transaction.member_id)
    ratings = {index: row.rating for index, row in index_tastes(rows, catalog).items()}
    indices = catalog.lookup.search_titles(query, limit).tolist()
    return {
        "items": [
            RatedItem(**catalog.describe_item(index), rating=ratings.get(index))
            for index in indices
        ]
    }
