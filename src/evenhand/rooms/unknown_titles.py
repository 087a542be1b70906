"""Titles that only one room knows, scored from their year and genres."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import polars as pl

from evenhand.api.recommender import Recommender
from evenhand.catalog.titles import extract_title_year
from evenhand.guests import Guest
from evenhand.rooms.catalog import Catalog
from evenhand.rooms.text import make_name_key
from evenhand.rooms.views import Item


class UnknownEntry(NamedTuple):
    """A title that is not in the catalogue, with one member's rating if there is one."""

    title: str
    genres: str | None = None
    rating: float | None = None
    is_seen: bool = False


class ExtendedModel:
    """The catalogue's recommender, with those `entries` that have a year or genres appended."""

    def __init__(self, catalog: Catalog, entries: Iterable[UnknownEntry]) -> None:
        self.catalog = catalog
        self.recommender: Recommender = catalog.recommender
        self._indices: dict[str, int] = {}  # by title key
        self._titles: dict[int, str] = {}
        unique: dict[str, UnknownEntry] = {}
        for entry in entries if catalog.can_score_titles else ():
            if (key := make_name_key(entry.title)) not in unique or entry.genres:
                unique[key] = entry
        if not unique:
            return
        rows = pl.DataFrame(
            [(key, entry.title, entry.genres) for key, entry in sorted(unique.items())],
            dict.fromkeys(("key", "title", "genres"), pl.String),
            orient="row",
        ).filter(extract_title_year(pl.col("title")).is_not_null() | pl.col("genres").is_not_null())
        if len(rows):
            self.recommender, ids = catalog.add_titles(tuple(rows.drop("key").iter_rows()))
            indices = self.recommender.items.find_indices(ids).tolist()
            self._indices = dict(zip(rows["key"], indices, strict=True))
            self._titles = dict(zip(indices, rows["title"], strict=True))

    def find_index(self, title: str) -> int:
        """Return the index of an appended title, or -1."""
        return self._indices.get(make_name_key(title), -1)

    def describe_item(self, index: int) -> Item:
        """As `Catalog.describe_item`, for appended titles too."""
        if index in self._titles:
            return {"id": self.recommender.items.ids[index], "title": self._titles[index]}
        return self.catalog.describe_item(index)

    def describe_attributes(self, index: int) -> dict[str, Any]:
        """As `Catalog.describe_attributes`. An appended title's come from a private export."""
        return {} if index in self._titles else self.catalog.describe_attributes(index)

    def extend_guest(self, guest: Guest, entries: Sequence[UnknownEntry]) -> Guest:
        """Return `guest` with the ratings and the seen flags of the appended `entries`."""
        if not self._indices:
            return guest
        ratings, seen, ids = dict(guest.ratings), [*guest.seen], self.recommender.items.ids
        for entry in entries:
            if (index := self.find_index(entry.title)) < 0:
                continue
            if entry.rating is not None:
                ratings[ids[index]] = self.catalog.clip_rating(entry.rating)
            elif entry.is_seen:
                seen.append(ids[index])
        return Guest(ratings, seen, guest.wanted)
