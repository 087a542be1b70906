"""Normalization of items' ids on external sites, such as IMDb."""

from collections.abc import Callable
from typing import NamedTuple

import polars as pl


def _normalize_numeric_id(cell: pl.Expr) -> pl.Expr:
    """Remove a prefix, leading zeros and a spreadsheet's thousands separators."""
    cell = cell.str.replace_all(r"[,.\s](\d{3})", "$1")
    return cell.str.extract(r"(?i)(?:^|^tt|/tt)0*(\d+)(?:\.0)?(?:$|/)")


def _normalize_isbn(cell: pl.Expr) -> pl.Expr:
    """Return the ISBN-10 with 0 as its check digit. Spreadsheets drop leading zeros."""
    digits = cell.str.replace_all(r'\.0$|[="\s-]', "").str.extract(r"^\d{6,12}[\dxX]$", 0)
    return digits.str.pad_start(10, "0").str.extract(r"^(?:978)?(\d{9}|979\d{9}).$") + "0"


def _normalize_track_id(cell: pl.Expr) -> pl.Expr:
    return cell.str.extract(r"(?:^|track[:/])([0-9A-Za-z]+)(?:$|\?)")


class ExternalIdFormat(NamedTuple):
    """The format of one site's ids."""

    columns: tuple[str, ...]  # accepted catalog column names
    normalize_id: Callable[[pl.Expr], pl.Expr]
    pattern: str  # Item ids that match this regex are this site's.
    is_unique: bool  # Whether an item has only one. A book has an ISBN per edition.


EXTERNAL_ID_FORMATS = {
    "imdbid": ExternalIdFormat(
        ("imdbid", "imdb", "tconst", "const"), _normalize_numeric_id, r"^(tt\d+|0\d{6})$", True
    ),
    "bggid": ExternalIdFormat(("bggid", "objectid"), _normalize_numeric_id, "", True),
    "goodreadsid": ExternalIdFormat(
        ("goodreadsid", "goodreadsbookid"), _normalize_numeric_id, "", False
    ),
    "isbn": ExternalIdFormat(
        ("isbn", "isbn13", "isbn10"), _normalize_isbn, r"^(97[89]-?)?(\d-?){9}[\dxX]$", False
    ),
    "spotifyuri": ExternalIdFormat(
        ("spotifyuri", "spotifytrackuri", "trackuri", "uri", "spotifyid"),
        _normalize_track_id,
        r"^(spotify:track:\w+|[0-9A-Za-z]{22})$",
        False,
    ),
}
