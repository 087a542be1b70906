"""The export formats of supported sites: how each is detected, and what its columns mean."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import polars as pl

from evenhand.catalog.external_ids import EXTERNAL_ID_FORMATS
from evenhand.data.interaction_matrix import RatingScale
from evenhand.data.tables import column_names

_MIN_PLAY_MS = 30_000
_NON_FILM_TYPE = (
    "(?i)[eé]pis[oó]d|folge|aflevering|avsnitt|エピソード|एपिसोड"
    r"|game|gioco|spiel\b|jeu|juego|jogo|गेम|podcast|balado|पॉडकास्ट"
)
_FALSE, _TRUE = pl.lit(False), pl.lit(True)
_TEN_POINT_SCALE = RatingScale("ratings", 1, 10, 8, 4)
FIVE_STAR_SCALE = RatingScale("ratings", 0.5, 5, 4, 2)

YEAR_COLUMNS = (
    "year",
    "releaseyear",
    "yearpublished",
    "startyear",
    "releasedate",
    "jahr",
    "année",
    "año",
)
CREATOR_COLUMNS = ("artist", "artists", "artistname", "author", "authors", "bookauthor")
NUMERIC_ATTRIBUTES = ("runtime", "minplayers", "maxplayers", "weight", "pages")
ITEM_ATTRIBUTES = ("genres", "type", "directors", *NUMERIC_ATTRIBUTES)
"""The columns that describe an item and not the user. Filter conditions may read these."""


@dataclass(frozen=True)
class ExportFormat:
    """The layout of one export file. Columns that it does not name are discarded."""

    site: str
    required_columns: tuple[str, ...]  # A header with all of these has this format.
    columns: Mapping[str, tuple[str, ...]]  # role -> column names, in order of precedence
    scale: RatingScale | None = None  # None if the format has no fixed scale
    numeric_roles: tuple[str, ...] = ()  # besides `value`
    value: pl.Expr = field(default_factory=lambda: pl.col("value"))
    is_watchlisted: pl.Expr | None = None  # If None, the file name decides.
    is_seen: pl.Expr = _TRUE  # applies to rows that are neither rated nor watchlisted
    is_minor: pl.Expr = _FALSE  # episodes and expansions, which may share another item's title
    blank_year_is_unreleased: bool = False
    is_owned: pl.Expr = _TRUE  # rows that count when the file is a pool
    is_skipped: pl.Expr = _FALSE
    skip_reason: str = ""


def _parse_roles(**roles: str) -> dict[str, tuple[str, ...]]:
    return {role: tuple(keys.split()) for role, keys in roles.items()}


def _define_letterboxd_format(
    required_columns: str, scale: RatingScale | None, **roles: str
) -> ExportFormat:
    return ExportFormat(
        "Letterboxd",
        ("name", *required_columns.split()),
        _parse_roles(title="name", year="year", value="rating", time="watcheddate date", **roles),
        scale,
        blank_year_is_unreleased=True,
    )


def _define_spotify_format(required_columns: str, **roles: str) -> ExportFormat:
    return ExportFormat(
        "Spotify",
        tuple(required_columns.split()),
        _parse_roles(ms="msplayed", **roles),
        RatingScale("plays", 1, 1, 1),
        numeric_roles=("ms",),
        value=pl.lit(1.0),
        is_watchlisted=_FALSE,
        is_skipped=pl.col("title").is_null() | (pl.col("ms") < _MIN_PLAY_MS),
        skip_reason="podcasts, audiobooks, or plays under 30 seconds",
    )


_ZERO_IS_UNRATED = pl.col("value").replace(0, None)
_BGG_WISH_COLUMNS = ("wanttoplay", "wanttobuy", "want")
_BGG_NUMERIC_COLUMNS = ("numplays", "own", "wishlist", "wishlistpriority", *_BGG_WISH_COLUMNS)
_BGG_DONT_BUY_PRIORITY = 5
_NEGATED_SHELF = r"(?i)\b(not|never|don.?t|won.?t)\b"

FORMATS = (
    # In the diary and the reviews, a URI identifies the entry and not the film.
    _define_letterboxd_format("letterboxduri watcheddate", FIVE_STAR_SCALE),
    _define_letterboxd_format("letterboxduri", FIVE_STAR_SCALE, uri="letterboxduri"),
    _define_letterboxd_format("position year url description", None, uri="url"),  # a list
    ExportFormat(
        "IMDb",
        ("const", "title"),
        _parse_roles(
            imdbid="const",
            title="title",
            other_title="originaltitle",
            year="year",
            value="yourrating yourated",
            time="daterated",
            type="titletype",
            genres="genres",
            runtime="runtimemins",
            directors="directors",
        ),
        _TEN_POINT_SCALE,
        is_watchlisted=pl.col("value").is_null(),
        blank_year_is_unreleased=True,
        is_minor=pl.col("type").str.contains(_NON_FILM_TYPE),
    ),
    ExportFormat(
        "Goodreads",
        ("bookid", "title", "myrating"),
        _parse_roles(
            goodreadsid="bookid",
            isbn="isbn13",
            other_isbn="isbn",
            title="title",
            creator="author",
            value="myrating",
            time="dateread",
            shelf="exclusiveshelf",
            published="originalpublicationyear yearpublished",
            pages="numberofpages",
        ),
        RatingScale("ratings", 1, 5, 4, 2),
        value=_ZERO_IS_UNRATED,
        is_watchlisted=pl.col("shelf").str.contains("(?i)to.?read|wish")
        & ~pl.col("shelf").str.contains(_NEGATED_SHELF),
    ),
    ExportFormat(
        "BoardGameGeek",
        ("objectname", "objectid"),
        _parse_roles(
            bggid="objectid",
            title="objectname",
            other_title="originalname",
            year="yearpublished",
            value="rating",
            type="itemtype",
            runtime="playingtime",
            weight="avgweight",
            **{key: key for key in ("minplayers", "maxplayers", *_BGG_NUMERIC_COLUMNS)},
        ),
        _TEN_POINT_SCALE,
        numeric_roles=_BGG_NUMERIC_COLUMNS,
        value=_ZERO_IS_UNRATED,
        # An owned game with no plays and no rating counts as watchlisted.
        is_watchlisted=(pl.sum_horizontal(_BGG_WISH_COLUMNS) > 0)
        | ((pl.col("wishlist") > 0) & pl.col("wishlistpriority").ne_missing(_BGG_DONT_BUY_PRIORITY))
        | ((pl.col("own") > 0) & (pl.sum_horizontal("numplays", "value") == 0)),
        is_seen=pl.col("numplays") > 0,
        is_minor=pl.col("type").str.contains("(?i)expansion"),
        is_owned=pl.col("own").fill_null(1) > 0,
    ),
    _define_spotify_format(
        "msplayed mastermetadatatrackname",
        title="mastermetadatatrackname",
        creator="mastermetadataalbumartistname",
        spotifyuri="spotifytrackuri",
    ),
    _define_spotify_format("msplayed trackname", title="trackname", creator="artistname"),
)

_TITLE_COLUMNS = tuple(key for key in column_names.TITLES if key.endswith(("title", "name")))
GENERIC_FORMAT = ExportFormat(
    "",
    (),
    {
        **{role: link.columns for role, link in EXTERNAL_ID_FORMATS.items() if role != "isbn"},
        "title": (
            *(key for key in _TITLE_COLUMNS if key not in CREATOR_COLUMNS),
            "titles",
            "titel",
            "titre",
        ),
        "id": (*(key for key in column_names.ITEMS if key not in CREATOR_COLUMNS), "id"),
        "isbn": EXTERNAL_ID_FORMATS["isbn"].columns,
        "year": YEAR_COLUMNS,
        "creator": CREATOR_COLUMNS,
        "value": (*column_names.RATINGS, *column_names.PLAYS, *column_names.VALUES),
        "time": column_names.TIMES,
        "user": tuple(key for key in column_names.USERS if not key.startswith("player")),
    },
)


def detect_format(header: Iterable[object]) -> ExportFormat:
    """Return the site format whose required columns are all in `header`, or `GENERIC_FORMAT`."""
    keys = set(map(column_names.normalize_name, header))
    return next(
        (candidate for candidate in FORMATS if keys.issuperset(candidate.required_columns)),
        GENERIC_FORMAT,
    )
