"""Convert an export's table to rows of a fixed schema, without its private columns."""

import re
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import Literal

import numpy as np
import polars as pl

from evenhand.catalog.external_ids import EXTERNAL_ID_FORMATS
from evenhand.catalog.titles import extract_title_year, parse_year
from evenhand.data.interaction_matrix import RatingScale
from evenhand.data.scales import infer_kind_from_name, infer_scale
from evenhand.data.tables import column_names
from evenhand.data.tables.cells import (
    find_first_true,
    is_scalar_column,
    parse_numbers,
    parse_strings,
    parse_timestamps,
)
from evenhand.data.tables.summary_rows import drop_wide_summary
from evenhand.data.tables.table import Table
from evenhand.readers.exports.formats import (
    GENERIC_FORMAT,
    ITEM_ATTRIBUTES,
    NUMERIC_ATTRIBUTES,
    ExportFormat,
    detect_format,
)
from evenhand.utils.errors import EvenhandError, format_count, format_value

_ITEM_COLUMNS = ("id", "title", "other_title", "creator", "published", "uri")
# A `tentative` row has a title that does not identify an item with a year: such a match is only
# suggested.
_FLAG_COLUMNS = ("seen", "wanted", "minor", "owned", "tentative")
_MAX_PREAMBLE_ROWS = 10
_WATCHLIST_NAME = r"(watch|wish).?list|(\b|_)(un|not.?)(watched|seen)"
_RATING_KEYS = (*column_names.RATINGS, *column_names.VALUES)
_ORDINAL_COLUMNS = (*column_names.ROW_NUMBERS, "position", "rank")
_LABEL_WITH_SCALE = re.compile(
    r"(?i)(?P<label>\D{1,40}?)[\s_(\[]{0,3}(?:/|out[ _]of|(?P<low>-?\d{1,3}(?:\.5)?) ?(?:-|–|to))"
    r"[ _]?(?P<high>[1-9]\d{0,3})[)\]]?"
)
EXPORT_SCHEMA = pl.Schema(
    dict.fromkeys((*_ITEM_COLUMNS, *EXTERNAL_ID_FORMATS, *ITEM_ATTRIBUTES), pl.String)
    | {"year": pl.Int64, "value": pl.Float64, "time": pl.Float64}
    | dict.fromkeys(_FLAG_COLUMNS, pl.Boolean)
)


@dataclass(frozen=True, eq=False)
class Export:
    """The items that one user rated, saw or watchlisted. `rows` conforms to `EXPORT_SCHEMA`."""

    name: str  # the file name, for messages
    rows: pl.DataFrame
    site: str = ""
    scale: RatingScale | None = None
    kind: Literal["ratings", "plays", "likes"] | None = None
    """The kind of a generic file's values: "likes" if it has none."""
    notes: tuple[str, ...] = ()
    has_id_column: bool = False  # If not, a number that names an item may be a title.
    time_error: str = ""  # Times matter only where a rating is repeated.
    value_error: str = ""  # Values do not matter in a pool.

    def __repr__(self) -> str:
        return f"<Export: {self.site or 'plain'}, {format_count(len(self.rows), 'row')}>"


def conform_to_schema(frame: pl.DataFrame) -> pl.DataFrame:
    """Cast `frame` to `EXPORT_SCHEMA`. Missing columns are null. A title may supply the year."""
    rows = frame.with_columns(**dict.fromkeys(EXPORT_SCHEMA.keys() - frame.columns, pl.lit(None)))
    rows = rows.select(EXPORT_SCHEMA.names()).cast(EXPORT_SCHEMA).head(frame.height)
    year = pl.coalesce("year", extract_title_year(pl.col("title")))
    return rows.with_columns(year, pl.col(_FLAG_COLUMNS).fill_null(False))


def mark_homonyms(rows: pl.DataFrame) -> pl.DataFrame:
    """Set `tentative` on rows that share a title and a year, but have different ids on the site."""
    site_id = pl.when(~pl.col("minor")).then(pl.coalesce("uri", "imdbid", "bggid"))
    if not rows.select(site_id.count()).item():
        return rows
    is_homonym = site_id.min().over("title", "year") != site_id.max().over("title", "year")
    return rows.with_columns(pl.col("tentative") | is_homonym.fill_null(False))


def create_rating_scale(minimum: float, high: float) -> RatingScale:
    """Return the scale up to `high` of a file whose lowest rating is `minimum`."""
    low = -high if minimum < 0 else min(minimum, high / 10)
    return infer_scale(np.array([low, high], np.float64), "ratings")


def _skip_preamble(table: Table) -> Table:
    """Skip to a site's header row. A Letterboxd list has a metadata table above it."""
    if detect_format(table.header or ()) is GENERIC_FORMAT:
        for index, row in enumerate(table.frame.head(_MAX_PREAMBLE_ROWS).iter_rows()):
            if detect_format(cell or "" for cell in row) is not GENERIC_FORMAT:
                return table.promote_header(index)
    return table


def _extract_scale(table: Table) -> tuple[Table, re.Match[str] | None]:
    """Remove the scale from a label such as `rating/10` or `Score (1-7)`, and return it."""
    header = list(table.header or ())
    for index, label in enumerate(header):
        match = _LABEL_WITH_SCALE.fullmatch(str(label))
        if match and column_names.normalize_name(match["label"]) in _RATING_KEYS:
            header[index] = "rating"
            return replace(table, header=tuple(header)), match
    return table, None


def _add_default_header(table: Table) -> Table:
    """Without a header, the columns are (item, value) or (title, year, optional rating)."""
    if table.header is not None and table.header != tuple(range(table.frame.width)):
        return table
    second = table.get_column(min(1, table.frame.width - 1)).cast(pl.String)
    has_years = table.frame.width > 1 and second.str.contains(r"^(18|19|20)\d\d$").all()
    header = ("title", "year", "rating") if has_years else ("item", "value")
    if table.frame.width > len(header):
        raise EvenhandError(
            f"The first row of {table.name} is not an export's header. Remove any row above the "
            "header, or add one such as title,year,rating."
        )
    return replace(table, header=header[: table.frame.width])


def _find_columns(table: Table, spec: ExportFormat) -> dict[str, int]:
    columns: dict[str, int] = {}
    for role, keys in spec.columns.items():
        index = column_names.find_column(table, keys, exclude=list(columns.values()))
        if index is not None:
            columns[role] = index
    if "creator" in columns and columns.keys().isdisjoint(("id", "title")):
        columns["id"] = columns.pop("creator")
    if columns.keys().isdisjoint(("id", "title", *EXTERNAL_ID_FORMATS)):
        raise EvenhandError(
            f"{table.name} is not an export from Letterboxd, IMDb, Goodreads, BoardGameGeek or "
            "Spotify, and has no column of items. Give it a header such as title,year,rating."
        )
    user = columns.get("user")
    if user is not None and (count := table.get_column(user).drop_nulls().n_unique()) > 1:
        raise EvenhandError(
            f"{table.name}, {table.format_column(user)} names {count:,} people. "
            "Give each person a file of their own."
        )
    return columns


def _parse_text_column(table: Table, index: int) -> pl.Series:
    text = parse_strings(table, index)
    # A column that has been through a data frame holds 1.0 for 1.
    return text.str.strip_suffix(".0") if text.str.contains(r"^\d+(\.0)?$").all() else text


def _normalize_attribute(attribute: str) -> pl.Expr:
    """Remove digit grouping from a numeric attribute. Sites write 0 for an unknown value."""
    text = pl.col(attribute)
    if attribute == "weight":  # The only attribute with decimals, of which it has up to four.
        text = text.str.replace(",", ".")
    else:
        text = text.str.replace(r"^(\d+)[,.\s'’](\d{3})\b", "$1$2")
    return text.str.replace(r"^[0.,]+$", "").replace("", None)


def _get_value_error(table: Table, export: Export, columns: dict[str, int]) -> str:
    """Explain why a file with no rating column is not a list of likes, or return ""."""
    if export.scale is not None:
        return (
            f"{table.name} has no ratings, and could be watched items or a watchlist. "
            "Give the whole zip, or call the file watched.csv or watchlist.csv."
        )
    for index, column in enumerate(table.frame):
        if index in columns.values() or not is_scalar_column(column):
            continue
        cells = column.cast(pl.String).drop_nulls()
        is_rating = cells.str.contains(r"^(\d|10)([.,]\d+)?( ?/ ?\d+)?$|^[★☆½*⭐]+$")
        key = column_names.normalize_name((table.header or ())[index])
        if 2 * is_rating.sum() > len(cells) and key not in _ORDINAL_COLUMNS:
            return (
                f"{table.name}, {table.format_column(index)} may hold ratings. "
                "Rename it to 'rating' if it does, and remove it otherwise."
            )
    return ""


def parse_export(table: Table, name: str) -> Export:
    """Parse `table` in any format. The file `name` may mark it as watched items or a watchlist."""
    table, stated_scale = _extract_scale(_add_default_header(_skip_preamble(table)))
    spec = detect_format(table.header or ())
    columns = _find_columns(table, spec)
    export = Export(table.name, pl.DataFrame(), spec.site, spec.scale)
    if spec.scale is None and "value" in columns:
        export = replace(export, kind=infer_kind_from_name((table.header or ())[columns["value"]]))
    if "id" in columns:
        label = column_names.normalize_name((table.header or ())[columns["id"]])
        is_id = label.endswith("id") or table.get_column(columns["id"]).dtype.is_integer()
        export = replace(export, has_id_column=is_id)
    nulls = dict.fromkeys([*spec.columns, *EXPORT_SCHEMA, "other_isbn"], pl.lit(None, pl.String))
    nulls |= dict.fromkeys(("value", "time", *spec.numeric_roles), pl.lit(None, pl.Float64))
    parsed = {}
    for role, index in columns.items():
        if role == "time":
            try:
                parsed[role] = pl.Series(parse_timestamps(table, index), nan_to_null=True)
            except EvenhandError:
                export = replace(export, time_error=f"{table.name}, {table.format_column(index)}")
        elif role in ("value", *spec.numeric_roles):
            is_count = role != "value" or export.kind == "plays"
            numbers = parse_numbers(table, [index], is_count=is_count)[0]
            parsed[role] = pl.Series(numbers, nan_to_null=True)
        elif role != "user":
            parsed[role] = _parse_text_column(table, index)
    frame = pl.DataFrame(parsed).with_columns(**{key: nulls[key] for key in nulls.keys() - parsed})
    is_watchlisted, value = spec.is_watchlisted, spec.value
    if is_watchlisted is None:
        stem = PurePosixPath(name.lower().replace("\\", "/").rpartition(" ('")[2]).name
        is_watchlisted = pl.lit(bool(re.search(_WATCHLIST_NAME, stem))) & value.is_null()
        if "value" not in columns and not re.search(f"{_WATCHLIST_NAME}|watched|seen", stem):
            error = _get_value_error(table, export, columns)
            export = replace(export, kind="likes", value_error=error)
    if stated_scale and spec.scale is None:
        low = stated_scale["low"] or np.fmin.reduce(frame["value"].to_numpy(), initial=np.inf)
        scale = create_rating_scale(float(low), float(stated_scale["high"]))
        export = replace(export, scale=scale)
    frame = frame.with_columns(
        *(
            link.normalize_id(pl.col(role)).alias(role)
            for role, link in EXTERNAL_ID_FORMATS.items()
            if role != "isbn"
        ),
        *map(_normalize_attribute, NUMERIC_ATTRIBUTES),
        isbn=pl.coalesce(
            EXTERNAL_ID_FORMATS["isbn"].normalize_id(pl.col(key)) for key in ("isbn", "other_isbn")
        ),
        title=pl.coalesce("title", "other_title", "id"),
        uri=pl.col("uri").str.extract(r"boxd\.it/(\w+)"),
        year=parse_year(pl.col("year")),
        tentative=parse_year(pl.col("year")).is_null()
        & (spec.blank_year_is_unreleased and "year" in columns),
        value=value,
        wanted=is_watchlisted,
        seen=value.is_not_null() | (spec.is_seen & ~is_watchlisted.fill_null(False)),
        minor=spec.is_minor,
        owned=spec.is_owned,
        skipped=spec.is_skipped.fill_null(False),
    )
    return _finalize_export(export, frame, table, spec)


def _finalize_export(
    export: Export, frame: pl.DataFrame, table: Table, spec: ExportFormat
) -> Export:
    """Validate the ratings, and drop summary, skipped and unidentified rows with a note."""
    notes = list(table.notes)
    # Spotify's JSON has no totals, and a track may be called "Mean".
    if spec.site != "Spotify" and frame["value"][-1:].count():
        titles, values = frame["title"].to_list(), frame.select("value").to_numpy()
        titles, _, summary_notes = drop_wide_summary(titles, values, "row")
        frame, notes = frame.head(len(titles)), notes + summary_notes
    if export.scale and export.scale.kind == "ratings":
        low, high = export.scale.low, export.scale.high
        if (row := find_first_true(~frame["value"].is_between(low, high))) is not None:
            raise EvenhandError(
                f"{table.format_location(row)}: the rating {format_value(frame['value'][row])} is "
                f"not on {spec.site or 'the header'}'s scale. Give {low:g} to {high:g}."
            )
    is_skipped = frame["skipped"]
    has_no_id = pl.all_horizontal(pl.col("title", *EXTERNAL_ID_FORMATS).is_null())
    is_unnamed = frame.select(has_no_id).to_series() & ~is_skipped
    notes.extend(
        f"Skipped {format_count(int(mask.sum()), 'row')} of {table.name}: {reason}."
        for mask, reason in ((is_skipped, spec.skip_reason), (is_unnamed, "no title or id"))
        if mask.any()
    )
    rows = mark_homonyms(conform_to_schema(frame.filter(~is_skipped & ~is_unnamed)))
    return replace(export, rows=rows, notes=tuple(notes))
