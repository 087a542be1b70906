"""Item lookup by id, by external id, or by title and year."""

import os
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
import polars as pl

from evenhand.catalog.external_ids import EXTERNAL_ID_FORMATS
from evenhand.catalog.numeric_titles import IS_NUMBER, apply_prefixes, index_numeric_titles
from evenhand.catalog.search import SearchIndex, Suggester
from evenhand.catalog.title_index import TitleIndex, resolve_matches
from evenhand.catalog.titles import format_labels, get_column, make_title_keys, parse_year
from evenhand.data.ids import IdMap, format_id
from evenhand.readers.exports.formats import CREATOR_COLUMNS, YEAR_COLUMNS
from evenhand.readers.exports.loading import read_export
from evenhand.readers.exports.rows import conform_to_schema
from evenhand.utils.arrays import Bools, Floats, Ints
from evenhand.utils.errors import EvenhandError, format_value
from evenhand.utils.user_text import UserText

type Origin = Literal["file", "argument", "program"]

MAX_SUGGESTION_COUNT = 3
_MAX_LIKELY_ITEMS = 3
_NO_ROWS = pl.DataFrame()
_BARE_YEAR = r",? ((?:18|19|20)\d\d)$"
TITLE_COLUMNS = ("title", "other_title", "year", "creator")


class LookupResult(NamedTuple):
    """Each reference's item index or -1, and an error message for each -1."""

    indices: Ints
    errors: list[str]


class RowMatches(NamedTuple):
    """Each row's item index or -1, and the tied items of each ambiguous row."""

    indices: Ints
    ambiguous: dict[int, list[int]]


class ItemLookup:
    """Resolves ids and titles to item indices. Thread-safe; each index is built lazily.

    `get_popularity` returns a value per item, which breaks ties in a search.
    `matches_undated` lets a title with a year match an item that has none.
    """

    def __init__(
        self,
        items: IdMap,
        catalog: pl.DataFrame | None,
        get_popularity: Callable[[], Floats] | None = None,
        *,
        matches_undated: bool = False,
    ) -> None:
        self._matches_undated = matches_undated
        self.items, self.catalog = items, catalog
        self._get_popularity = get_popularity or (lambda: np.zeros(len(items)))
        self.has_titles = catalog is not None and "title" in catalog.columns

    @cached_property
    def item_rows(self) -> pl.DataFrame:
        """The items as rows in the export schema. An untitled item has its id as its title."""
        ids = self.items.series.cast(pl.String)
        names = {"title": ("title", "name"), "other_title": ("originaltitle",)}
        roles = names | {"creator": CREATOR_COLUMNS, "year": YEAR_COLUMNS}
        parsers: dict[str, Callable[[pl.Expr], pl.Expr]] = {"year": parse_year}
        for role, id_format in EXTERNAL_ID_FORMATS.items():
            roles[role], parsers[role] = id_format.columns, id_format.normalize_id
        frame = ids.to_frame("id")
        for role, keys in roles.items():
            if (column := get_column(self.catalog, *keys)) is not None:
                frame = frame.with_columns(column.alias(role))
        frame = frame.with_columns(
            *(parsers[role](pl.col(role).cast(pl.String)) for role in parsers if role in frame),
            title=pl.coalesce("title", "id") if "title" in frame.columns else "id",
        )
        return conform_to_schema(frame)

    def describe_item(self, index: int) -> dict[str, Any]:
        """Return an item's id and title as a JSON-compatible dict."""
        title = self.labels[index] if self.has_titles else None
        return {"id": self.items.ids[index], "title": title}

    @cached_property
    def titles(self) -> list[str | None]:
        """Each item's title, exactly as in the catalog."""
        if self.catalog is None or not self.has_titles:
            return [None] * len(self.items)
        return self.catalog["title"].to_list()

    @cached_property
    def labels(self) -> list[str]:
        """Each item's title, with its year or its creator."""
        return format_labels(self.item_rows).to_list()

    @cached_property
    def _title_index(self) -> TitleIndex:
        titles = self.item_rows.select(TITLE_COLUMNS)
        return TitleIndex(titles, matches_undated=self._matches_undated)

    @cached_property
    def numeric_titles(self) -> dict[str, list[int]]:
        """The item indices for each title that is a number."""
        return index_numeric_titles(self.item_rows.select("id", "title"))

    @cached_property
    def _search_index(self) -> SearchIndex:
        text = pl.concat_str(TITLE_COLUMNS, separator=" ", ignore_nulls=True)
        texts = self.item_rows.select(text).to_series()
        return SearchIndex(texts, self._title_index.full_keys, self._get_popularity())

    @cached_property
    def _suggester(self) -> Suggester:
        return Suggester(self._title_index.full_keys)

    def get_years(self) -> Floats:
        """Return each item's year, from a column or from its title, or NaN."""
        published = get_column(self.catalog, "published", "originalpublicationyear")
        years = self.item_rows["year"].to_frame()
        if published is not None:
            years = years.select(pl.coalesce("year", parse_year(pl.lit(published))))
        return years["year"].cast(pl.Float64).fill_null(np.nan).to_numpy()

    def search_titles(self, query: str, limit: int = 10) -> Ints:
        """Return the indices of the best matches for a partial or misspelled title."""
        return self._search_index.search_titles(_replace_surrogates(query), max(0, limit))

    def find_indices(self, references: Iterable[object]) -> Ints:
        """Return the item index of each id or title, or -1."""
        return self._match_references(list(references))[0].indices

    def _match_references(self, references: list[object]) -> tuple[RowMatches, pl.DataFrame]:
        """Return the matches, and `references` as rows (empty if all are known ids)."""
        texts = [format_id(reference) for reference in references]
        indices = self.items.find_indices(texts)
        is_typed = any(type(text) is UserText and text[-1:].isdecimal() for text in references)
        if (indices >= 0).all() and not is_typed:
            return RowMatches(indices, {}), _NO_ROWS
        rows = build_rows(texts)
        is_id = np.array([not isinstance(reference, str) for reference in references])
        origin: Origin = "argument" if is_typed else "program"
        return self.match_rows(rows, is_id=is_id, origin=origin), rows

    def resolve_items(self, references: Iterable[object] | os.PathLike[str]) -> LookupResult:
        """Resolve ids and titles, or the entries of a pool file, explaining each failure."""
        if isinstance(references, os.PathLike):
            export = read_export(references)
            rows = export.rows.filter("owned")
            if rows.is_empty():
                raise EvenhandError(f"{references} names no item. Give one title or id per line.")
            matches = self.match_rows(rows, is_id=export.has_id_column)
        else:
            matches, rows = self._match_references(list(references))
        if not len(unmatched := np.flatnonzero(matches.indices < 0)):
            return LookupResult(matches.indices, [])
        names = format_labels(rows[unmatched]).fill_null("").to_list()
        errors, suggestions = [], self.suggest_items(rows, matches)
        for row, name, items in zip(unmatched, names, suggestions, strict=True):
            options, quoted = " or ".join(map(self._format_item, items)), format_value(name)
            if row in matches.ambiguous:
                errors.append(f"{quoted} could be {options}. Give its year or its id.")
            elif name in self.items:
                errors.append(f"No item is {quoted} by title. For {options}, write id:{name}.")
            else:
                errors.append(f"No item is {quoted}.{options and f' Did you mean {options}?'}")
        return LookupResult(matches.indices, errors)

    def _format_item(self, index: int) -> str:
        label, item_id = self.labels[index], str(self.items.ids[index])
        suffix = "" if label.startswith(item_id) else f" (id {format_value(item_id)})"
        return format_value(label) + suffix

    def suggest_items(self, rows: pl.DataFrame, matches: RowMatches) -> list[list[int]]:
        """Return the suggested item indices for each unmatched row, in order."""
        unmatched = np.flatnonzero(matches.indices < 0)
        # Numeric ids get no spelling suggestions: a similar number is an unrelated id.
        is_id = IS_NUMBER & ~pl.col("id").is_in([*self.numeric_titles])
        queries = rows[unmatched].with_columns(pl.when(~is_id & ~pl.col("minor")).then("title"))
        by_id = self.items.find_series_indices(queries["id"]).tolist()
        suggestions = [[index] if index >= 0 else [] for index in by_id]
        if queries["title"].count():
            likely = self.find_likely_items(queries, misspellings=False)  # `similar` has those.
            similar = self._suggester.suggest_items(queries, MAX_SUGGESTION_COUNT)
            for row, items in enumerate(similar):
                suggestions[row] += likely.get(row, []) + items
        return [
            matches.ambiguous.get(row, [*dict.fromkeys(items)][:MAX_SUGGESTION_COUNT])
            for row, items in zip(unmatched.tolist(), suggestions, strict=True)
        ]

    def find_likely_items(
        self, rows: pl.DataFrame, *, misspellings: bool = True
    ) -> dict[int, list[int]]:
        """Map the index of each row to the few items that are likely matches for it."""
        rows = rows.with_columns(title=pl.when(~IS_NUMBER & ~pl.col("minor")).then("title"))
        if not rows["title"].count():
            return {}
        pairs = self._find_candidates(rows).select("row", "item")
        if misspellings:
            misspelled = self._title_index.find_misspellings(rows)
            pairs = pairs.vstack(misspelled.join(pairs, "row", "anti"))
        pairs = self._drop_id_conflicts(pairs, rows, self._get_external_ids(rows))
        groups = pairs.group_by("row").agg(pl.col("item").unique().sort())
        return dict(groups.filter(pl.col("item").list.len() <= _MAX_LIKELY_ITEMS).iter_rows())

    def match_rows(
        self, rows: pl.DataFrame, *, is_id: Bools | bool = False, origin: Origin = "file"
    ) -> RowMatches:
        """Match rows in the export schema to items: by id, by external id, and then by title.

        Args:
            rows: The rows to match.
            is_id: The rows in which a number is never a title.
            origin: In a `"program"`'s strings, a number is an id unless the other rows are titles.
                In a `"file"` of titles, a number that is no item's title is unmatched.
        """
        is_typed = origin != "program"
        indices = self.items.find_series_indices(rows["id"])
        is_number = rows.select(IS_NUMBER).to_series().to_numpy()
        if rows["id"].str.contains("^(id|title):").any():
            rows = apply_prefixes(rows)
            indices = np.where(indices < 0, self.items.find_series_indices(rows["id"]), indices)
        is_text = (indices < 0) & ~is_number & rows["title"].is_not_null().to_numpy()
        external_ids = self._get_external_ids(rows)
        for role, ids in external_ids.items():
            indices = np.where(indices < 0, _find_id_indices(rows[role], ids), indices)
        may_be_title = is_number & ~np.asarray(is_id)
        if may_be_title.any():
            may_be_title &= rows["id"].is_in([*self.numeric_titles]).fill_null(False).to_numpy()
        is_query = (is_text & (indices < 0) | may_be_title) & ~rows["minor"].to_numpy()
        if not len(query_rows := np.flatnonzero(is_query)):
            return RowMatches(indices, {})
        queries = rows[query_rows]
        pairs = self._drop_id_conflicts(self._find_candidates(queries), queries, external_ids)
        pairs = pairs.with_columns(row=query_rows[pairs["row"].to_numpy()])
        is_dated = self.item_rows["year"].gather(pairs["item"]).is_not_null()
        is_tentative = rows["tentative"].gather(pairs["row"]) & is_dated & pairs["row"].is_unique()
        by_title, ambiguous = resolve_matches(pairs.filter(~is_tentative), len(rows))
        has_title = by_title >= 0
        has_title[[*ambiguous]] = True
        # The unambiguous rows decide whether the numbers that could be either are titles.
        is_numeric_title = is_number & has_title
        has_ids = (is_number & ~has_title & (indices >= 0)).any()
        if (is_text & has_title).any():
            are_titles = is_typed or not has_ids
        elif has_ids or not is_typed:
            are_titles = False
        elif not (are_titles := is_text.any() or (is_numeric_title & (indices < 0)).any()):
            for row in np.flatnonzero(is_numeric_title & (by_title != indices))[:1].tolist():
                raise self._build_ambiguity_error(rows["id"][row])
        uses_title = has_title & (~is_number | are_titles)
        if origin == "file" and are_titles:
            is_bare_id = is_number & ~np.asarray(is_id) & ~has_title & (indices >= 0)
            is_year = rows["id"].str.contains(r"^(19|20)\d\d$").fill_null(False).to_numpy()
            if (has_title | is_text).sum() > (is_bare_id & ~is_year).sum():
                # An item with no title is named by its id, even among titles.
                titles = self.item_rows["title"].gather(indices)
                uses_title |= is_bare_id & titles.ne_missing(rows["id"]).to_numpy()
        ambiguous = {row: items for row, items in ambiguous.items() if uses_title[row]}
        return RowMatches(np.where(uses_title, by_title, indices), ambiguous)

    def _build_ambiguity_error(self, number: str) -> EvenhandError:
        by_id = self.labels[self.items.find_index(number)]
        titles = [format_value(self.labels[index]) for index in self.numeric_titles[number][:3]]
        return EvenhandError(
            f"{format_value(number)} could be the title of {' or '.join(titles)}, or the id of "
            f"{format_value(by_id)}. Write title:{number} or id:{number}, or give the title with "
            "its year."
        )

    def _get_external_ids(self, rows: pl.DataFrame) -> dict[str, pl.Series]:
        """Return the items' ids on each site whose ids occur in `rows`."""
        roles = [role for role in EXTERNAL_ID_FORMATS if rows[role].count()]
        return {role: self._infer_external_ids(role, rows) for role in roles}

    def _find_candidates(self, rows: pl.DataFrame) -> pl.DataFrame:
        pairs = self._title_index.find_candidates(rows.select(TITLE_COLUMNS))
        # "Heat 1995" is Heat, unless the whole string is a title.
        year = pl.col("title").str.extract(_BARE_YEAR).cast(pl.Int64)
        is_matched = pl.int_range(pl.len()).is_in(pairs["row"].implode())
        is_retried = pl.col("year").is_null() & ~is_matched & year.is_not_null()
        title = pl.when(is_retried).then(pl.col("title").str.replace(_BARE_YEAR, ""))
        dated = rows.select("creator", title=title, other_title=pl.lit(None, pl.String), year=year)
        if dated["title"].count():
            pairs = pl.concat([pairs, self._title_index.find_candidates(dated)])
        return pairs

    @staticmethod
    def _drop_id_conflicts(
        pairs: pl.DataFrame, rows: pl.DataFrame, external_ids: dict[str, pl.Series]
    ) -> pl.DataFrame:
        """Remove the pairs in which the row and the item have different ids on one site."""
        for role, ids in external_ids.items():
            if EXTERNAL_ID_FORMATS[role].is_unique:
                row_values, item_values = rows[role].gather(pairs["row"]), ids.gather(pairs["item"])
                pairs = pairs.filter(row_values.is_null() | item_values.is_null())
        return pairs

    def _infer_external_ids(self, role: str, rows: pl.DataFrame) -> pl.Series:
        """Return each item's id on one site: from the catalog, or its own id if that is one."""
        items, id_format = self.item_rows, EXTERNAL_ID_FORMATS[role]
        if items[role].count():
            return items[role]
        normalized_ids = items.select(id_format.normalize_id(pl.col("id"))).to_series()
        if id_format.pattern and 3 * items["id"].str.contains(id_format.pattern).sum() > len(items):
            return normalized_ids
        if not self.has_titles:
            return normalized_ids if role == "bggid" else items[role]
        # Plain numbers could be any site's ids, so the titles must confirm them.
        indices = _find_id_indices(rows[role], normalized_ids)
        matched_rows = np.flatnonzero(indices >= 0)[:200]
        row_values, item_values = (
            make_title_keys(side.select("title").with_row_index("row"), include_alternatives=True)
            for side in (rows[matched_rows], items[indices[matched_rows]])
        )
        agreement_count = row_values.join(item_values, on=["row", "key"])["row"].n_unique()
        return normalized_ids if 4 * agreement_count >= len(matched_rows) > 0 else items[role]


def _replace_surrogates(text: str) -> str:
    return text.encode(errors="replace").decode()


def build_rows(references: list[str]) -> pl.DataFrame:
    """Convert ids or titles to rows in the export schema."""
    texts = pl.Series([*map(_replace_surrogates, references)], dtype=pl.String)
    imdb = pl.col("id").str.extract(r"^tt0*(\d+)$")
    return conform_to_schema(pl.DataFrame({"id": texts, "title": texts}).with_columns(imdbid=imdb))


def _find_id_indices(queries: pl.Series, known_ids: pl.Series) -> Ints:
    """Return the index of each query in `known_ids`, or -1."""
    table = known_ids.to_frame("id").with_row_index("row").drop_nulls().unique("id", keep="first")
    found = queries.to_frame("id").join(table, on="id", how="left", maintain_order="left")
    return found["row"].cast(pl.Int64).fill_null(-1).to_numpy(writable=True)
