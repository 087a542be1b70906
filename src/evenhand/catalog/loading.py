"""Loading the catalog: item titles and other metadata, as string columns."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import polars as pl

from evenhand.catalog.external_ids import EXTERNAL_ID_FORMATS
from evenhand.data.ids import IdMap, format_id, normalize_spaces
from evenhand.data.tables import column_names
from evenhand.data.tables.cells import (
    compose_accents,
    find_first_true,
    is_scalar_column,
    parse_keys,
)
from evenhand.data.tables.column_names import normalize_name
from evenhand.data.tables.table import Table, read_table
from evenhand.utils.errors import EvenhandError, format_list, format_value
from evenhand.utils.files import parse_path

_ARCHIVE_PATTERNS = ("movies.*", "u.item", "*.item", "artists.dat", "items.*")
_ID_COLUMNS = ("itemid", "id", *column_names.ITEMS, "name")
_HEADER_NAMES = _ID_COLUMNS + column_names.TITLES
_TITLE_PATTERN = re.compile(
    r"(?<!sub)tit(le|el|re|ulo)(?!type|id)|^(label|displayname|originalname)$"
)
_U_ITEM_COLUMNS = ("id", "title", "release_date", "video_release_date", "imdb_url")
_U_ITEM_GENRES = (
    *("unknown", "Action", "Adventure", "Animation", "Children's", "Comedy", "Crime"),
    *("Documentary", "Drama", "Fantasy", "Film-Noir", "Horror", "Musical", "Mystery"),
    *("Romance", "Sci-Fi", "Thriller", "War", "Western"),
)


def read_catalog(source: object) -> pl.DataFrame:
    """Read a path, a table or `{id: title}` as string columns: `id`, `title` if any, others."""
    if isinstance(source, Mapping):
        ids = IdMap.from_unique_ids(source, "item").series.cast(pl.String)
        titles = [None if title is None else format_id(title) for title in source.values()]
        return pl.DataFrame({"id": ids, "title": pl.Series(titles, dtype=pl.String)})
    table = read_table(
        source,
        has_header=lambda cells: column_names.starts_with_header(cells, _HEADER_NAMES),
        prefer=_ARCHIVE_PATTERNS,
    )
    if table.header is None:
        table = _promote_second_row(table) or _add_movielens_header(table)
    id_index = column_names.find_column(table, _ID_COLUMNS)
    if id_index is None:
        raise EvenhandError(
            f"{table.name} has no column of item ids. Rename that column to 'id'. "
            f"The columns are {column_names.format_columns(table)}."
        )
    labels = [column_names.strip_type_suffix(label).lower() for label in table.header or ()]
    title_index = column_names.find_column(table, column_names.TITLES, exclude=[id_index])
    if title_index is None and labels[id_index] == "title":
        title_index = id_index
    if title_index is None:
        keys = map(normalize_name, labels)
        title_indices = (
            index
            for index, key in enumerate(keys)
            if index != id_index and _TITLE_PATTERN.search(key)
        )
        title_index = next(title_indices, None)
    columns = [("id", parse_keys(table, id_index).cast(pl.String))]
    if title_index is not None:
        columns.append(("title", _cast_to_text(table.get_column(title_index))))
    columns += [
        (_escape_selector(label), _normalize_numbers(_cast_to_text(table.get_column(index))))
        for index, label in enumerate(labels)
        if label and index not in (id_index, title_index)
    ]
    frame = pl.DataFrame({str(index): column for index, (_, column) in enumerate(columns)})
    return _drop_duplicate_rows(
        replace(table, frame=frame, header=tuple(label for label, _ in columns))
    )


def load_catalog(items: IdMap, source: object, links: object = None) -> pl.DataFrame | None:
    """Load the catalog of `items`, with external ids from `links` or MovieLens's links.csv."""
    catalog = load_whole_catalog(items, source, links)
    return None if catalog is None else catalog.head(len(items))


def load_whole_catalog(items: IdMap, source: object, links: object = None) -> pl.DataFrame | None:
    """Load the rows of `load_catalog`, followed by those of the catalog's other items."""
    catalog = None
    if source is not None:
        rows = read_catalog(source)
        other_rows = rows.filter(items.find_series_indices(rows["id"]) < 0)
        catalog = pl.concat([align_catalog(rows, items), other_rows], rechunk=True)
        items = IdMap(catalog["id"])
    if links is None and isinstance(source, str | os.PathLike):
        path = parse_path(source)
        if path.name == "movies.csv" and path.with_name("links.csv").is_file():
            links = path.with_name("links.csv")
    if links is None:
        return catalog
    link_table = align_catalog(read_catalog(links), items)
    id_columns = [key for id_format in EXTERNAL_ID_FORMATS.values() for key in id_format.columns]
    ids = [column for column in link_table if normalize_name(column.name) in id_columns]
    if not ids:
        raise EvenhandError(
            "The links (links.csv, or --links) have no ids from another site. "
            f"Call that column one of: {', '.join(EXTERNAL_ID_FORMATS)}."
        )
    return (link_table.select("id") if catalog is None else catalog).with_columns(ids)


def align_catalog(catalog: pl.DataFrame, items: IdMap) -> pl.DataFrame:
    """Return one row per item, in index order. An item not in `catalog` has only its id."""
    ids = items.series.cast(pl.String)
    rows = pl.Series(IdMap(catalog["id"]).find_series_indices(ids)).replace(-1, None)
    if rows.is_null().all():
        raise EvenhandError(
            f"No id in the catalogue ({format_list(catalog['id'].head(3)) or 'it is empty'}) is "
            f"among the items ({format_list(ids.head(3))}). Give --items (items=) the catalogue "
            "that goes with these interactions, with the same ids in a column called 'id'."
        )
    return catalog.select(pl.all().gather(rows)).with_columns(id=ids)


def merge_catalog(catalog: pl.DataFrame | None, rows: pl.DataFrame, items: IdMap) -> pl.DataFrame:
    """Extend the aligned `catalog` to all `items`. The non-null cells of `rows` replace its own."""
    ids = items.series.cast(pl.String).alias("id")
    old = ids.to_frame() if catalog is None else catalog
    extended = pl.concat([old, ids[len(old) :].to_frame(), rows.clear()], how="diagonal")
    indices = np.full(len(items), -1)
    indices[items.find_series_indices(rows["id"])] = np.arange(len(rows))
    sources = pl.Series(indices).replace(-1, None)
    return extended.with_columns(
        column.gather(sources).fill_null(extended[column.name]) for column in rows.drop("id")
    )


def get_title_notes(catalog: pl.DataFrame | None) -> list[str]:
    """Return a warning if any titles are missing."""
    if catalog is None:
        return []
    if "title" not in catalog.columns:
        return ["The catalogue has no column called title, so items are shown by their ids."]
    null_count = catalog["title"].null_count()
    return [f"{null_count:,} of {len(catalog):,} items have no title."] if null_count else []


def _promote_second_row(table: Table) -> Table | None:
    """Return `table` with its second row as the header, if the first only groups the columns."""
    if table.frame.height < 3:
        return None
    header = tuple(cell or "" for cell in table.frame.row(1))
    if len(set(map(normalize_name, header)).intersection(_HEADER_NAMES)) < 2:
        return None
    return replace(table, frame=table.frame[2:], header=header, line_numbers=table.line_numbers[2:])


def _escape_selector(label: str) -> str:
    """Append `_` to a column name that polars would read as a wildcard or a regular expression."""
    return f"{label}_" if re.fullmatch(r"\*|\^.*\$", label, re.DOTALL) else label


def _normalize_numbers(column: pl.Series) -> pl.Series:
    """In a numeric column, rewrite `1995.0`, `1.995E+03` and full-width digits as `1995`."""
    first = column.drop_nulls().head(1).str.normalize("NFKC")
    if first.cast(pl.Float64, strict=False).has_nulls():
        return column
    text = column.str.normalize("NFKC")
    numbers = text.cast(pl.Float64, strict=False)
    if numbers.null_count() > column.null_count():
        return column
    integers = numbers.cast(pl.Int64, strict=False)
    # Only float notation is rewritten, so that an id such as 0114709 keeps its zero.
    is_float_notation = text.str.contains(r"^-?\d+\.(0+|\d+[eE]\+\d+)$") & (integers == numbers)
    return integers.cast(pl.String).zip_with(is_float_notation.fill_null(False), text)


def _add_movielens_header(table: Table) -> Table:
    width, named_count = table.frame.width, len(_U_ITEM_COLUMNS)
    if width != named_count + len(_U_ITEM_GENRES):
        header = ("id", "title", "genres", *(f"column_{index + 1}" for index in range(3, width)))
        return replace(table, header=header[:width])
    genre_flags = (
        pl.when(pl.nth(index) == "1").then(pl.lit(genre))
        for index, genre in enumerate(_U_ITEM_GENRES, named_count)
    )
    genres = pl.concat_str(genre_flags, separator="|", ignore_nulls=True).replace("", None)
    frame = table.frame.select(pl.nth(range(named_count)), genres=genres)
    return replace(table, frame=frame, header=(*_U_ITEM_COLUMNS, "genres"))


def _cast_to_text(column: pl.Series) -> pl.Series:
    """Cast to strings. Lists are joined with `|`, and 1995.0 becomes 1995."""
    if column.dtype.is_float():
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    if not is_scalar_column(column):
        cells = (
            "|".join(map(str, cell)) if isinstance(cell, list | tuple | np.ndarray) else cell
            for cell in column.to_list()
        )
        return pl.Series([None if cell is None else str(cell) for cell in cells], dtype=pl.String)
    return compose_accents(normalize_spaces(column.cast(pl.String)))


def _drop_duplicate_rows(table: Table) -> pl.DataFrame:
    """Drop identical rows, and reject an id that has two different rows."""
    if table.get_column(0).is_duplicated().any():
        table = table.filter_rows(
            table.frame.select(pl.struct(pl.all()).is_first_distinct())[:, 0].to_numpy()
        )
        ids = table.get_column(0)
        if (row := find_first_true(~ids.is_first_distinct())) is not None:
            raise EvenhandError(
                f"{table.format_location(row)}: the item {format_value(ids[row])} already has a "
                "different row. Keep one row for each item."
            )
    return table.to_named_frame()
