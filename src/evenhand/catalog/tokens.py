"""Tokenizing catalog columns into the item features of the cold-start model."""

import hashlib

import numpy as np
import polars as pl

from evenhand.catalog.conditions import find_column
from evenhand.catalog.external_ids import EXTERNAL_ID_FORMATS
from evenhand.catalog.lookup import ItemLookup
from evenhand.catalog.titles import normalize_words, strip_year
from evenhand.data.ids import IdMap
from evenhand.data.item_tokens import ItemTokens
from evenhand.data.tables.column_names import normalize_name

# Model files store hashes of these tokens, so a change of their text needs a new format version.
_IGNORED_COLUMNS = {"id", "title", "year"}.union(
    *(id_format.columns for id_format in EXTERNAL_ID_FORMATS.values())
)
_MAX_LABEL_LENGTH, _MAX_TOKENS_PER_CELL, _MAX_CROSSED_GENRES = 48, 100, 6
_YEAR_BINS = ((1, 0), (3, 0), (6, 0), (6, 3), (10, 0), (10, 5), (24, 0), (24, 12))  # width, shift
_BINS_PER_OCTAVE = (0.5, 2, 8)
_YEAR_WEIGHT, _BIN_WEIGHT, _CROSS_WEIGHT, _WORD_WEIGHT = 0.5, 0.5, 0.4, 0.2
_RANK_DECAY, _COUNT_WEIGHT = 0.15, 1.0
_TOKEN = pl.col("token")


def _split_labels(cells: pl.Series) -> pl.DataFrame:
    """Return rows of item and token: each label of a cell, or each word of free text."""
    text = pl.col("cell").str.to_lowercase().replace("(no genres listed)", "")
    labels = text.str.replace_all("[,;]", "|").str.split("|")
    is_prose = labels.list.eval(pl.element().str.len_chars()).list.max() > _MAX_LABEL_LENGTH
    tokens = pl.when(is_prose).then(text.str.extract_all(r"\w{3,}")).otherwise(labels)
    return (
        cells.to_frame("cell")
        .select(token=tokens.list.head(_MAX_TOKENS_PER_CELL))
        .with_row_index("item")
        .explode("token")
        .with_columns(_TOKEN.str.strip_chars())
        .filter(_TOKEN != "", ~_TOKEN.str.contains("^https?:"))
        .unique(maintain_order=True)
    )


def _name_tokens(
    rows: pl.DataFrame, prefix: str, token: pl.Expr, weight: pl.Expr | float
) -> pl.DataFrame:
    named = pl.lit(f"{prefix}=") + token.cast(pl.String)
    return rows.select("item", token=named, weight=weight).cast({"weight": pl.Float32}).drop_nulls()


def _tokenize_column(name: str, cells: pl.Series) -> list[pl.DataFrame]:
    """Return a column's labels. A number also gets bins, so that near values share tokens."""
    labels = _split_labels(cells)
    # Lists of tags, genres or actors tend to start with the most important.
    rank = pl.int_range(pl.len()).over("item")
    parts = [_name_tokens(labels, name, _TOKEN, 1 / (1 + _RANK_DECAY * rank))]
    # A well-known item tends to have more labels.
    counts = labels.group_by("item").len().filter(pl.col("len") > 1)
    parts.append(_name_tokens(counts, f"{name}/count", pl.col("len"), _COUNT_WEIGHT))
    numbers = cells.cast(pl.Float64, strict=False).to_frame("value").with_row_index("item")
    if len(numbers := numbers.filter(pl.col("value").is_finite())):
        octaves = (pl.col("value").abs() + 0.1).log(2)
        for count in _BINS_PER_OCTAVE:
            bins = (octaves * count).floor().cast(pl.Int64) * 2 + (pl.col("value") < 0)
            parts.append(_name_tokens(numbers, f"{name}/{count}", bins, _BIN_WEIGHT))
    return parts


def _cross_genres(cells: pl.Series, years: pl.DataFrame) -> list[pl.DataFrame]:
    """Return each pair of an item's genres, and each genre with its decade."""
    genres = _split_labels(cells).filter(pl.int_range(pl.len()).over("item") < _MAX_CROSSED_GENRES)
    pairs = genres.join(genres, "item").filter(pl.col("token_right") > _TOKEN)
    by_decade = pl.format("{}*{}", _TOKEN, pl.col("year") // 10)
    return [
        _name_tokens(pairs, "genres", pl.format("{}*{}", _TOKEN, "token_right"), _CROSS_WEIGHT),
        _name_tokens(genres.join(years, "item"), "genres", by_decade, _CROSS_WEIGHT),
    ]


def _hash_tokens(tokens: pl.Series) -> pl.Series:
    """Hash each token to 64 bits. Polars' own hash changes between its versions."""
    unique = tokens.unique()
    digests = b"".join(hashlib.blake2b(token.encode(), digest_size=8).digest() for token in unique)
    return tokens.replace_strict(unique, np.frombuffer(digests, "<i8"), return_dtype=pl.Int64)


def tokenize_catalog(catalog: pl.DataFrame) -> ItemTokens:
    """Return the tokens of each row of `catalog`. They do not depend on the other rows."""
    lookup = ItemLookup(IdMap(catalog["id"]), catalog)
    years = pl.Series("year", lookup.get_years(), nan_to_null=True).cast(pl.Int64).to_frame()
    years = years.with_row_index("item").drop_nulls()
    parts = [
        _name_tokens(
            years, f"year/{width}+{shift}", (pl.col("year") + shift) // width, _YEAR_WEIGHT
        )
        for width, shift in _YEAR_BINS
    ]
    genres = find_column(lookup, "genres")
    for column in catalog:
        if genres is not None and column.name == genres.name:
            parts += [*_tokenize_column("genres", column), *_cross_genres(column, years)]
        elif (name := normalize_name(column.name)) not in _IGNORED_COLUMNS:
            parts += _tokenize_column(name, column)
    attribute_count = sum(map(len, parts))
    if "title" in catalog.columns:
        words = normalize_words(strip_year(pl.col("title"))).str.replace_all(" ", "|")
        title_words = _split_labels(catalog.select(words).to_series())
        parts.append(_name_tokens(title_words, "title", _TOKEN, _WORD_WEIGHT))
    rows = pl.concat(parts).with_columns(is_attribute=pl.int_range(pl.len()) < attribute_count)
    rows = rows.with_columns(_hash_tokens(rows["token"])).unique(["item", "token"], keep="first")
    items, keys, weights, is_attribute = (c.to_numpy() for c in rows.sort("item", "token"))
    return ItemTokens(items.astype(np.int64), keys, weights, is_attribute, len(catalog))
