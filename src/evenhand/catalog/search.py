"""Fuzzy title search, and suggestions for unmatched titles."""

import bisect
import itertools
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from evenhand.catalog.titles import make_title_keys, normalize_words
from evenhand.utils.arrays import Floats, Ints

_MAX_QUERY_WORDS, _MAX_QUERY_LENGTH = 12, 200
_NEIGHBOR_COUNT = 8
_MIN_SIMILARITY, _PREFIX_SIMILARITY, _SAME_YEAR_BONUS = 72, 70, 15  # out of 100
_MIN_PREFIX_LENGTH = 4
_MAX_YEAR_DELTA = 2


class SearchIndex:
    """An inverted index that matches each query word exactly, by prefix or by edit distance."""

    def __init__(self, texts: pl.Series, keys: pl.DataFrame, popularity: Floats) -> None:
        self._keys, self._popularity = keys, popularity
        normalized = texts.fill_null("").to_frame("word").select(normalize_words(pl.col("word")))
        self._lengths = normalized["word"].str.len_chars().to_numpy()
        pairs = normalized.with_row_index("item").with_columns(pl.col("word").str.split(" "))
        pairs = pairs.explode("word").drop_nulls().sort("word")
        runs = pairs["word"].rle().struct.unnest()
        self._items = pairs["item"].to_numpy()
        self._words: list[str] = runs["value"].to_list()
        self._indptr = np.append(0, np.cumsum(runs["len"].to_numpy(), dtype=np.int64))

    def _score_word(self, word: str) -> Floats:
        """Score each item: 1 if it has `word`, less for a prefix or a typo, and otherwise 0."""
        from rapidfuzz import process
        from rapidfuzz.distance import OSA

        scores = np.zeros(len(self._lengths))
        first, last = (bisect.bisect_left(self._words, word + end) for end in ("", "\U0010ffff"))
        is_known = self._words[first : first + 1] == [word]
        spans = [(first, last, 0.9), (first, first + is_known, 1.0)]
        if len(word) > 3 and not word.isdecimal():
            max_edits = 1 if len(word) < 8 else 2
            neighbors = process.extract(
                word, self._words, scorer=OSA.distance, score_cutoff=max_edits, limit=30
            )
            spans[:0] = [(index, index + 1, 0.6) for _, _, index in neighbors]
        for start, stop, score in spans:
            scores[self._items[self._indptr[start] : self._indptr[stop]]] = score
        return scores

    def search_titles(self, query: str, limit: int) -> Ints:
        """Return item indices: exact titles first, then by score, popularity and length."""
        queries = pl.DataFrame({"row": 0, "title": query[:_MAX_QUERY_LENGTH]})
        words = queries.select(normalize_words(pl.col("title"))).item().split()[:_MAX_QUERY_WORDS]
        word_scores = [self._score_word(word) for word in words] or [np.zeros(len(self._lengths))]
        required_scores = [
            scores
            for word, scores in zip(words, word_scores, strict=False)
            if word not in ("the", "a", "and")
        ]
        scores = np.sum(word_scores, axis=0) * np.all(required_scores or word_scores, axis=0)
        is_exact = pl.col("key").is_in(make_title_keys(queries)["key"].implode())
        scores[self._keys.filter(is_exact)["item"].to_numpy()] += _MAX_QUERY_WORDS
        hits = np.flatnonzero(scores) if query.strip() else np.arange(len(scores))
        order = np.lexsort((self._lengths[hits], -self._popularity[hits], -scores[hits]))
        return hits[order[:limit]]


class Suggester:
    """Compares a title with its neighbors in prefix and suffix order, a constant number."""

    def __init__(self, keys: pl.DataFrame) -> None:
        self._keys = keys.select("key", "item", "year")

    @cached_property
    def _sorted_keys(self) -> list[list[list[Any]]]:
        reversed_keys = self._keys.with_columns(pl.col("key").str.reverse())
        orders = (keys.sort("key", "item") for keys in (self._keys, reversed_keys))
        return [[column.to_list() for column in frame] for frame in orders]

    def _iter_neighbors(self, key: str) -> Iterator[tuple[str, str, int, int | None]]:
        """Yield (query key, neighbor key, item, year), for forward and for reversed keys."""
        for query, (keys, items, years) in zip((key, key[::-1]), self._sorted_keys, strict=True):
            center = bisect.bisect_left(keys, query)
            window = slice(max(0, center - _NEIGHBOR_COUNT), center + _NEIGHBOR_COUNT)
            yield from zip(itertools.repeat(query), keys[window], items[window], years[window])

    def suggest_items(self, rows: pl.DataFrame, limit: int) -> list[list[int]]:
        """Return up to `limit` similar items for each row of title and year."""
        from rapidfuzz.fuzz import ratio

        titles = rows.select(pl.col("title").str.head(_MAX_QUERY_LENGTH)).with_row_index("row")
        queries, years = make_title_keys(titles), rows["year"].to_list()
        similarities: list[dict[int, float]] = [{} for _ in years]
        for row, key in queries.select("row", "key").iter_rows():
            for query_key, item_key, item, year in self._iter_neighbors(key):
                year_delta = abs(years[row] - year) if years[row] and year else None
                # A difference in both the title and the year implies another item.
                if (
                    year_delta is not None
                    and year_delta > _MAX_YEAR_DELTA
                    and query_key != item_key
                ):
                    continue
                score = ratio(query_key, item_key)
                if len(query_key) >= _MIN_PREFIX_LENGTH and item_key.startswith(query_key):
                    score = max(score, _PREFIX_SIMILARITY + score / 5)
                if score >= _MIN_SIMILARITY:
                    score += 0 if year_delta is None else _SAME_YEAR_BONUS / (1 + year_delta)
                    similarities[row][item] = max(score, similarities[row].get(item, 0))
        return [sorted(row, key=row.__getitem__, reverse=True)[:limit] for row in similarities]
