"""A model's items as a room needs them: display titles, filters, and stored references."""

import dataclasses
import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np
import polars as pl

from evenhand.api.recommender import Recommender
from evenhand.api.unknown_titles import add_titles
from evenhand.catalog.conditions import ItemLabels, find_column, parse_labels, parse_number_column
from evenhand.catalog.titles import format_display_title
from evenhand.data.ids import Id
from evenhand.ledger.identity import find_chosen_items
from evenhand.ledger.schema import ChosenItem
from evenhand.models.content.scorer import ColdStartScorer
from evenhand.rooms.errors import NotFoundError
from evenhand.rooms.requests import Settings
from evenhand.rooms.views import CatalogView, Item
from evenhand.utils.arrays import Bools, Floats
from evenhand.utils.errors import EvenhandError, format_list, format_value

type StoredItem = tuple[str, str | None]  # an id, and its title when it was stored

UNKNOWN_ID_PREFIX = "added:"
_MAX_GENRE_COUNT = 200
_MAX_CACHED_MODEL_COUNT = 4
# A ranking describes every candidate's reasons, which are mostly the same items each time.
_format_title = lru_cache(16_384)(format_display_title)


def _add_titles(
    recommender: Recommender, rows: tuple[tuple[str, str | None], ...]
) -> tuple[Recommender, list[Id]]:
    schema = {"title": pl.String, "genres": pl.String}
    return add_titles(recommender, pl.DataFrame(rows, schema, orient="row"))


class Catalog:
    """The items of one model. Thread-safe."""

    def __init__(self, recommender: Recommender) -> None:
        self.recommender = recommender
        self.lookup = recommender.lookup
        scorer = recommender.scorer
        has_features = isinstance(scorer, ColdStartScorer) and scorer.content is not None
        self.can_score_titles = has_features and self.lookup.has_titles
        self.add_titles = lru_cache(_MAX_CACHED_MODEL_COUNT)(partial(_add_titles, recommender))

    def clip_rating(self, rating: float) -> float:
        """Clip a stored rating to the scale, since the model may have changed."""
        scale = self.recommender.scale
        low, high = (scale.low, scale.high) if scale.kind == "ratings" else (0, np.inf)
        return min(max(rating, low), high)

    @cached_property
    def _years(self) -> Floats:
        return self.lookup.get_years()

    @cached_property
    def _minutes(self) -> Floats:
        column = find_column(self.lookup, "length")
        return np.full(len(self._years), np.nan) if column is None else parse_number_column(column)

    @cached_property
    def _genres(self) -> ItemLabels | None:
        has_genres = find_column(self.lookup, "genre") is not None
        return parse_labels(self.lookup, "genre") if has_genres else None

    @cached_property
    def _genre_names(self) -> dict[str, str]:
        """The catalogue's spelling of each lower-case genre."""
        if self._genres is None or (column := find_column(self.lookup, "genre")) is None:
            return {}
        cells = map(str, column.drop_nulls().unique(maintain_order=True))
        names = (name.strip() for cell in cells for name in re.split("[|,;]", cell))
        spellings = {name.lower(): name for name in names}
        return {name: spellings.get(name, name) for name in self._genres.names}

    @cached_property
    def view(self) -> CatalogView:
        """What the catalogue covers."""
        has_years, genres = not np.isnan(self._years).all(), list(self._genre_names.values())
        return {
            "item_count": len(self.lookup.items),
            "last_year": int(np.nanmax(self._years)) if has_years else None,
            "genres": genres if len(genres) <= _MAX_GENRE_COUNT else [],
            "has_years": has_years,
            "has_minutes": not np.isnan(self._minutes).all(),
            "scale": dataclasses.asdict(self.recommender.scale),
        }

    def get_stored_item(self, index: int) -> StoredItem:
        """Return what a table stores to refer to the item at `index`."""
        return str(self.lookup.items.ids[index]), self.lookup.labels[index]

    def describe_item(self, index: int) -> Item:
        """Return the id and display title of the item at `index`."""
        title = _format_title(self.lookup.labels[index])
        return {"id": self.lookup.items.ids[index], "title": title}

    def describe_attributes(self, index: int) -> dict[str, Any]:
        """Return the `year`, `minutes` and `genres` of the item at `index`."""
        numbers = {"year": self._years[index], "minutes": self._minutes[index]}
        genres: list[str] = []
        if (labels := self._genres) is not None:
            codes = labels.codes[labels.indptr[index] : labels.indptr[index + 1]]
            genres = [self._genre_names[labels.names[code]] for code in codes]
        attributes = {
            key: None if np.isnan(value) else int(value) for key, value in numbers.items()
        }
        return {**attributes, "genres": genres}

    def find_stored_items(self, items: Sequence[StoredItem]) -> list[int]:
        """Return each item's index or -1. If its id now has another title, the title decides."""
        lookup, indices, moved = self.lookup, [], {}
        for row, (item_id, title) in enumerate(items):
            index = lookup.items.find_index(item_id)
            is_same = index >= 0 and title in (None, lookup.labels[index], lookup.titles[index])
            indices.append(index if is_same else -1)
            if not is_same and title and not item_id.startswith(UNKNOWN_ID_PREFIX):
                moved[row] = ChosenItem.model_construct(id=item_id, title=title, attributes={})
        if moved:
            matches = find_chosen_items(list(moved.values()), lookup)
            counts = Counter(matches.values())
            unique = {choice: index for index, choice in matches.items() if counts[choice] == 1}
            for row, choice in moved.items():
                indices[row] = unique.get(choice, -1)
        return indices

    def resolve_genre(self, genre: str) -> str:
        """Return the catalogue's spelling of `genre`, or raise EvenhandError."""
        label = genre if self._genres is None else self._genres.resolve_label(genre)
        if label not in self._genre_names:
            known = format_list(self._genre_names.values(), 25) or "none"
            raise EvenhandError(f"No item has the genre {format_value(genre)}. Genres: {known}.")
        return self._genre_names[label]

    def find_genre_items(self, genres: Sequence[str]) -> Bools:
        """Return a mask of the items that have one of `genres`."""
        if self._genres is None or not genres:
            return np.zeros(len(self._years), np.bool_)
        return self._genres.find_items([*map(self._genres.resolve_label, genres)])

    def apply_filters(self, settings: Settings) -> Bools:
        """Return a mask of the items that pass. A filter on a missing column is ignored."""
        mask = np.ones(len(self._years), np.bool_)
        if settings.min_year is not None and self.view["has_years"]:
            mask &= self._years >= settings.min_year
        if settings.max_year is not None and self.view["has_years"]:
            mask &= self._years <= settings.max_year
        if settings.max_minutes is not None and self.view["has_minutes"]:
            mask &= self._minutes <= settings.max_minutes
        if settings.genres and self._genres is not None:
            mask &= self.find_genre_items(settings.genres)
        return mask


def require_catalog(catalog: Catalog | None) -> Catalog:
    """Return `catalog`, or raise NotFoundError if the server has no model."""
    if catalog is None:
        raise NotFoundError("This server has no model. Start it with one: evenhand serve MODEL.")
    return catalog


def describe_stored_items(catalog: Catalog | None, items: Sequence[StoredItem]) -> list[Item]:
    """Describe each item as `catalog` does or, if it is not there, as it was stored."""
    indices = catalog.find_stored_items(items) if catalog else [-1] * len(items)
    return [
        catalog.describe_item(index)
        if catalog and index >= 0
        else {"id": item_id, "title": title or item_id}
        for index, (item_id, title) in zip(indices, items, strict=True)
    ]
