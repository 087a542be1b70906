"""Matching titles to items: a match is confirmed, likely, or absent."""

import numpy as np
import polars as pl

from evenhand.catalog.partial_titles import FULL, PREFIX, SUFFIX, UNNUMBERED, shorten_titles
from evenhand.catalog.titles import NO_ARTICLE, SUBTITLE, make_title_keys, normalize_words
from evenhand.utils.arrays import Ints

# The cost of a pair of query and item. A query's candidates are those of the least cost.
_YEAR_UNKNOWN, _YEAR_OFFSET, _SHORTENED, _UNCONFIRMED = 100, 200, 300, 400
_MAX_SERIES_SIZE = 5  # A prefix of more titles, such as Doctor Who, is likely a TV series' own.
_MIN_SIMILARITY = 88  # out of 100
_MIN_MISSPELLED_LENGTH = 6  # Amer is no misspelling of Gamer.
_MAX_BATCH_CELLS = 2**24


def _make_all_keys(rows: pl.DataFrame, *, include_alternatives: bool = False) -> pl.DataFrame:
    rows = rows.with_row_index("row")
    titles = pl.concat(rows.select("row", title=column) for column in ("title", "other_title"))
    full = make_title_keys(titles, include_alternatives=include_alternatives).with_columns(
        form=FULL
    )
    short = shorten_titles(titles)
    keys = make_title_keys(short.select("title").with_row_index("row"))
    keys = keys.with_columns(short[keys["row"]].select("row", "form"))
    # Initials are written in too many ways to compare.
    creator = normalize_words(pl.col("creator")).str.extract_all(r"\S{2,}|^\S$")
    return pl.concat([full, keys]).join(rows.select("row", "year", creator), on="row")


def _select_best_pairs(pairs: pl.DataFrame, *, is_dated: bool) -> pl.DataFrame:
    """Return each query's pairs of least cost. In `pairs`, item columns end in `_right`."""
    year_delta = (pl.col("year") - pl.col("year_right")).abs()
    distance = pl.col("distance") + pl.col("distance_right")
    query_form, item_form = pl.col("form"), pl.col("form_right")
    is_long, has_year = pl.col("is_long"), pl.col("year").is_not_null()
    is_full = (query_form == FULL) & (item_form == FULL)
    is_main = pl.col("distance_right") < SUBTITLE
    # Sites date a film by its first festival or by its release. One word is too weak a sign
    # that the film is the same, unless it is a number such as 300.
    is_distinctive = (is_long | pl.col("key").str.contains(r"\d{3}")) & (distance < NO_ARTICLE)
    cost = (
        pl.when(is_full & (year_delta == 0))
        .then(distance)
        .when(is_full & is_main & ~has_year)
        .then(distance)
        .when(is_full & is_main & year_delta.is_null() & pl.lit(not is_dated))
        .then(distance + _YEAR_UNKNOWN)
        .when(is_full & (year_delta == 1) & is_distinctive)
        .then(distance + _YEAR_OFFSET)
        .when(is_full & (year_delta.fill_null(0) <= 1))
        .then(_UNCONFIRMED)
        .when((query_form == FULL) & ((year_delta == 0) | ~has_year))
        .then(_SHORTENED)
        .when((item_form == FULL) & (year_delta == 0))
        .then(pl.when(query_form == UNNUMBERED).then(_SHORTENED).otherwise(_UNCONFIRMED))
    )
    # A query's own subtitle is never ignored: it may name a short or a making-of.
    # One word that is another item's full title, as Solo is, may name a remake of that item.
    max_item_count = pl.when(is_long | ~pl.col("is_full_title")).then(_MAX_SERIES_SIZE).otherwise(1)
    is_abbreviation = (distance < NO_ARTICLE) & (
        (query_form == UNNUMBERED)
        | ((item_form == UNNUMBERED) & (has_year | is_long))
        | ((item_form == PREFIX) & has_year & (pl.col("item_count") <= max_item_count))
        | ((item_form == SUFFIX) & has_year & is_long)
    )
    is_confirmed = (pl.col("cost") < _SHORTENED) | (pl.col("cost") == _SHORTENED) & is_abbreviation
    # Queries that differ only in the year or in a subtitle refer to different items.
    is_claimed = (pl.col("cost") >= _YEAR_OFFSET) & (
        pl.col("cost").min().over("item") < _YEAR_OFFSET
    )
    return (
        pairs.with_columns(cost=cost)
        .filter(pl.col("cost") == pl.col("cost").min().over("row"))
        .filter(~is_claimed | (query_form == UNNUMBERED) | (item_form == UNNUMBERED))
        .select("row", "item", is_confirmed=is_confirmed)
    )


class TitleIndex:
    """Index of title keys. Items and queries are rows of title, other_title, year and creator."""

    def __init__(self, items: pl.DataFrame, *, matches_undated: bool = False) -> None:
        self._all_keys = _make_all_keys(items, include_alternatives=True).rename({"row": "item"})
        self.full_keys = self._all_keys.filter(form=FULL)
        # Among dated items, one with no year is no evidence for a query's year.
        self._is_dated = not matches_undated and 2 * items["year"].count() >= len(items)

    def find_candidates(self, queries: pl.DataFrame) -> pl.DataFrame:
        """Return each query's best items, as rows of `row`, `item` and `is_confirmed`."""
        query_rows = _make_all_keys(queries)
        item_rows = self._all_keys.filter(pl.col("key").is_in(query_rows["key"].implode()))
        is_full_title = (pl.col("form") == FULL) & (pl.col("distance") < NO_ARTICLE)
        item_rows = item_rows.with_columns(
            item_count=pl.col("item").n_unique().over("key"),
            is_full_title=is_full_title.any().over("key"),
        )
        # Two shortened titles are never compared, and joining them is quadratic in a series.
        pairs = pl.concat(
            [
                query_rows.filter(form=FULL).join(item_rows, on="key"),
                query_rows.filter(pl.col("form") != FULL).join(
                    item_rows.filter(form=FULL), on="key"
                ),
            ]
        )
        query_creator, item_creator = pl.col("creator"), pl.col("creator_right")
        word_count = pl.min_horizontal(query_creator.list.len(), item_creator.list.len())
        same_creator = (
            query_creator.list.set_intersection(item_creator).list.len() >= word_count
        ).fill_null(True)
        return (
            _select_best_pairs(pairs.filter(same_creator), is_dated=self._is_dated)
            .group_by("row", "item")
            .agg(pl.col("is_confirmed").any())
            .sort("row", "item")
        )

    def find_misspellings(self, queries: pl.DataFrame) -> pl.DataFrame:
        """Return (`row`, `item`) pairs with equal year and digits, and similar letters."""
        from rapidfuzz import fuzz, process

        titles = queries.select("title").with_row_index("row")
        key_rows = make_title_keys(titles).filter(
            pl.col("key").str.len_chars() >= _MIN_MISSPELLED_LENGTH
        )
        key_rows = key_rows.with_columns(queries["year"].gather(key_rows["row"])).drop_nulls("year")
        item_rows = self.full_keys.filter(pl.col("year").is_in(key_rows["year"].implode()))
        group = ["year", pl.col("key").str.extract_all(r"\d").list.join("").alias("digits")]
        groups = (
            key_rows.group_by(group)
            .agg("row", "key")
            .join(item_rows.group_by(group).agg("item", "key"), on=["year", "digits"])
        )
        pairs: list[tuple[int, int]] = []
        for _, _, rows, query_keys, items, item_keys in groups.iter_rows():
            batch_size = max(1, _MAX_BATCH_CELLS // len(items))
            for start in range(0, len(rows), batch_size):
                keys = query_keys[start : start + batch_size], item_keys
                scores = process.cdist(*keys, scorer=fuzz.ratio, score_cutoff=_MIN_SIMILARITY)
                pairs += [(rows[start + row], items[column]) for row, column in np.argwhere(scores)]
        return pl.DataFrame(pairs, {"row": pl.UInt32, "item": pl.UInt32}, orient="row")


def resolve_matches(
    candidates: pl.DataFrame, query_count: int
) -> tuple[Ints, dict[int, list[int]]]:
    """Return each query's unique item index or -1, and the items of each ambiguous query."""
    candidates = candidates.filter(pl.col("is_confirmed").any().over("row"))
    indices = np.full(query_count, -1)
    is_unique = candidates["row"].is_unique()
    unique = candidates.filter(is_unique)
    indices[unique["row"].to_numpy()] = unique["item"].to_numpy()
    ambiguous = candidates.filter(~is_unique).group_by("row").agg(pl.col("item").head(10))
    return indices, dict(ambiguous.iter_rows())
