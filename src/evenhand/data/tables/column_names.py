"""Conventional column names, and column lookup by name."""

import re
from collections.abc import Sequence

import polars as pl

from evenhand.data.tables.delimited import is_number
from evenhand.data.tables.table import Table
from evenhand.utils.errors import EvenhandError, format_list, format_suggestion


def _expand_names(
    nouns: str, suffixes: Sequence[str] = ("id", "", "s", "name", "title")
) -> list[str]:
    return [noun + suffix for suffix in suffixes for noun in nouns.split()]


# In each list an earlier name has priority: `movie_id` before `title`, and `track` before `artist`.
_USER_NOUNS = "user member person customer listener reviewer player voter viewer visitor reader"
_USER_NOUNS += " participant respondent guest friend account profile rater"
_ITEM_NOUNS = "item movie film book game product song track recipe anime show video restaurant"
_ITEM_NOUNS += (
    " business place option choice candidate alternative article dish activity joke object"
)
USERS = (*_expand_names(_USER_NOUNS), "uid", "people", "who")
ITEMS = (
    *_expand_names(_ITEM_NOUNS, ["id"]),
    *("iid", "isbn", "asin", "sku"),
    *_expand_names(_ITEM_NOUNS, ["", "s", "name", "title"]),
    *("title", "titles", "titel", "titre"),
    *_expand_names("album artist"),
)
TITLES = (
    *(
        "title",
        *_expand_names(_ITEM_NOUNS, ["title", "name"]),
        "name",
        *_expand_names(_ITEM_NOUNS, [""]),
    ),
    *_expand_names("album artist", ["title", "name"]),
)
RATINGS = (
    *_expand_names("rating star grade vote like", ["", "s"]),
    *("bookrating", "userrating", "myrating", "yourrating", "starrating", "overall", "liked"),
)
PLAYS = (
    *_expand_names("play listen click view purchase scrobble stream", ["count", "s"]),
    *("count", "counts", "numplays", "weight", "quantity", "frequency", "playtime", "hours"),
)
VALUES = ("score", "scores", "value", "label", "preference", "points", "utility", "prediction")
TIMES = (
    *("timestamp", "time", "datetime", "ts", "ratedat", "playedat", "createdat", "date"),
    *("daterated", "unixreviewtime", "unixtime", "tstamp", "eventtime"),
)
# What Google Forms and Microsoft Forms call the time of a response.
FORM_TIMESTAMPS = (
    *("timestamp", "zeitstempel", "horodateur", "marcatemporal", "tijdstempel"),
    *("carimbodedatahora", "informazionicronologiche", "completiontime"),
)
ROW_NUMBERS = ("", "index", "unnamed0")  # as pandas saves its index, and reads it back


def normalize_name(label: object) -> str:
    """Remove case, punctuation and RecBole's type suffix: `User_ID:token` becomes `userid`."""
    return re.sub(r"[\W_]+", "", strip_type_suffix(label).casefold())


def strip_type_suffix(label: object) -> str:
    """Remove RecBole's type suffix from a column name."""
    return re.sub(r":(token|float)(_seq)?$", "", str(label))


def find_column(
    table: Table, names: Sequence[str], *, exclude: Sequence[object] = ()
) -> int | None:
    """Return the column index of the first of `names` present outside `exclude`, or None."""
    labels = enumerate(table.header or ())
    keys = [None if index in exclude else normalize_name(label) for index, label in labels]
    present = set(keys)
    name = next((name for name in names if name in present), None)
    if name is None:
        return None
    if keys.count(name) > 1:
        raise EvenhandError(
            f"{table.name} has {table.format_column(keys.index(name))} more than once. "
            "Rename or remove all but one."
        )
    return keys.index(name)


def resolve_column(table: Table, choice: str | int, option: str) -> int:
    """Return the index of the column that `choice` gives by name or by 1-based number."""
    labels = [str(label) for label in table.header or ()]
    if labels.count(str(choice)) == 1:
        return labels.index(str(choice))
    if (key := normalize_name(choice)) and (index := find_column(table, [key])) is not None:
        return index
    if str(choice).isdecimal() and 1 <= int(choice) <= table.frame.width:
        return int(choice) - 1
    raise EvenhandError(
        f"{table.name} has no column {format_list([choice])}.{format_suggestion(choice, labels)} "
        f"Set {option} to one of its columns: {format_columns(table)}."
    )


def format_columns(table: Table) -> str:
    """Format the available columns for an error message."""
    return format_list(table.header, 12) if table.header else f"1 to {table.frame.width}"


def starts_with_header(cells: pl.DataFrame, names: Sequence[str]) -> bool:
    """Return whether the first row is a header: known `names`, or text above numeric columns."""
    first = [cell or "" for cell in cells.row(0)]
    known_count = len(set(map(normalize_name, first)).intersection(names))
    if known_count >= 2:
        return True
    if any(map(is_number, first)):
        return False
    columns = (column.drop_nulls().to_list() for column in cells[1:50])
    if any(values and all(map(is_number, values)) for values in columns):
        return True
    # A user called "guest", or a film called "Time", is likely to recur in its column.
    return known_count > 0 and not any(
        (column[1:] == column[0]).any() for column in cells if column[0]
    )
