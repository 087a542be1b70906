"""Numbers that may be an id or a title: `300` is a film, and the id of another."""

import polars as pl

NUMBER_PATTERN = r"[-+]?[\d.]+"
IS_NUMBER = (
    pl.col("id").str.contains(f"^{NUMBER_PATTERN}$") & (pl.col("id") == pl.col("title"))
).fill_null(False)


def index_numeric_titles(items: pl.DataFrame) -> dict[str, list[int]]:
    """Map each numeric title to its item indices, from rows of `id` and `title`."""
    number = pl.col("title").str.extract(rf"^({NUMBER_PATTERN})(?:\s+\(.*)?$")
    rows = items.with_row_index().filter(pl.col("id") != pl.col("title"))
    return dict(rows.select("index", number).drop_nulls().group_by("title").agg("index").rows())


def apply_prefixes(rows: pl.DataFrame) -> pl.DataFrame:
    """Make `id:300` an id only, and `title:300` a title only."""
    as_id = pl.col("id").str.extract(r"^id:(\S.*)$")
    as_title = pl.col("id").str.extract(rf"^title:({NUMBER_PATTERN})$")
    return rows.with_columns(
        id=pl.when(as_title.is_null()).then(pl.coalesce(as_id, "id")),
        title=pl.when(as_id.is_null()).then(pl.coalesce(as_title, "title")),
    )
