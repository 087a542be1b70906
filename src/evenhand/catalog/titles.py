"""Title normalization: keys that are equal across different sites' spellings."""

import re

import polars as pl

from evenhand.data.tables.column_names import normalize_name

_YEAR = r"\s*\((\d{4})(?:\s*[-–]\s*(?:\d{4})?)?\)\s*$"
_BRACKET = r"\((?:[^()]|\([^()]*\))*\)"
_TRAILING_BRACKETS = rf"^(.*?\S)((?:\s+{_BRACKET})+)$"
_NON_TITLE_BRACKET = r"#|\b(live|tv|cut|feat|remix|mix|remaster(ed)?|edit(ion)?|version|part|vol)\b"
_ARTICLES = "the|an?|l[aeo]s?|l['’]|il|el|gli|i|un[ae]?|de[rnt]?|die|das|eine?|en|het|os?|as"
_TRAILING_ARTICLE = rf"^(.+), ({_ARTICLES})(\s*(?::.*| - .*| \(.*)?)$"
_TO_ASCII = {"ø": "o", "æ": "ae", "œ": "oe", "ß": "ss", "ł": "l", "đ": "d", "ı": "i", "&": " and "}
_CARDINALS = (
    "one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen "
    "sixteen seventeen eighteen nineteen twenty"
)
_NUMERALS = "i ii iii iv v vi vii viii ix x"
# "Part II", "Vol. 2" and "Two" are all 2. Without such a prefix, I, V and X are words.
_NUMBERS = {
    f" {prefix}{numeral} ": f" {number} "
    for prefix in ("", "part ", "vol ", "volume ", "chapter ")
    for words in (_CARDINALS, _NUMERALS)
    for number, word in enumerate(words.split(), 1)
    for numeral in (word, str(number))
    if prefix or len(numeral) > 1
}
_BRITISH_STEMS = "arm behavi col fav flav glam harb hon hum lab neighb parl rum savi splend val"
_AMERICAN_SPELLINGS = {f"{stem}our": f"{stem}or" for stem in _BRITISH_STEMS.split()} | {
    "centre": "center",
    "defence": "defense",
    "grey": "gray",
    "theatre": "theater",
    "travell": "travel",
    " versus ": " vs ",
}

# A key's distance from its title. Of two items, the one with the smaller distance matches.
WHOLE, MAIN, ALTERNATIVE, NO_ARTICLE, SUBTITLE = 0, 1, 2, 4, 8


def get_column(frame: pl.DataFrame | None, *keys: str) -> pl.Series | None:
    """Return the column for the first of `keys` that is a normalized name in `frame`."""
    by_key = {} if frame is None else {normalize_name(column.name): column for column in frame}
    return next((by_key[key] for key in keys if key in by_key), None)


def extract_title_year(title: pl.Expr) -> pl.Expr:
    """Extract 1995 from `Heat (1995)`."""
    return title.str.extract(_YEAR).cast(pl.Int64, strict=False)


def parse_year(cell: pl.Expr) -> pl.Expr:
    """Parse 1995 from `1995`, `1,995`, `1995.0` or a date, and -2200 as 2200 BC."""
    digits = cell.cast(pl.String).str.replace(r"^([-−]?\d)[,.\s'’](\d{3})\b", "$1$2")
    short_year = digits.str.replace("^−", "-").str.extract(r"^(-[1-9]\d{0,3}|[1-9]\d\d)(?:\.0)?$")
    year = pl.coalesce(short_year, digits.str.extract(r"\b([12]\d{3})\b"))
    return year.cast(pl.Int64, strict=False)


def strip_year(title: pl.Expr) -> pl.Expr:
    """Reduce `Heat (1995)` to `Heat`."""
    return title.str.replace(_YEAR, "").str.strip_chars()


def extract_main_title(title: pl.Expr) -> pl.Expr:
    """Extract `the matrix` from `Matrix, The (a.k.a. ...) (1999)`."""
    main = strip_year(title).str.to_lowercase().str.replace(_TRAILING_BRACKETS, "$1")
    return main.str.replace(_TRAILING_ARTICLE, "$2 $1$3")


def normalize_words(text: pl.Expr) -> pl.Expr:
    """Convert to lower-case words without accents or punctuation."""
    normalized = text.str.normalize("NFKD").str.to_lowercase().str.replace_many(_TO_ASCII)
    normalized = normalized.str.replace_all("[\u0300-\u036f'’]", "")
    return normalized.str.replace_all(r"[^\p{L}\p{N}\p{M}]+", " ").str.strip_chars()


def make_title_keys(titles: pl.DataFrame, *, include_alternatives: bool = False) -> pl.DataFrame:
    """Map rows of `row` and `title` to rows of `row`, `key`, `distance` and `is_long`.

    `include_alternatives` adds keys for bracketed alternative titles and for long subtitles.
    """
    text = pl.col("text")
    title = strip_year(pl.col("title")).str.replace_all("\xa0", " ", literal=True)
    full_titles = titles.select("row", text=title.str.to_lowercase()).drop_nulls()
    bracketed = full_titles.filter(text.str.ends_with(")"))
    parts = {
        WHOLE: full_titles,
        MAIN: bracketed.with_columns(text.str.extract(_TRAILING_BRACKETS, 1)),
    }
    if include_alternatives:
        parts[ALTERNATIVE] = (
            bracketed.with_columns(
                text.str.extract(_TRAILING_BRACKETS, 2).str.extract_all(_BRACKET)
            )
            .explode("text")
            .with_columns(text.str.replace_all(r"^\((a\.?k\.?a\.? )?|\)$", ""))
            .filter(~text.str.contains(_NON_TITLE_BRACKET))
        )
        parts[SUBTITLE] = full_titles.filter(text.str.contains_any([": ", " - "])).with_columns(
            text.str.extract(r"^.*(?::| -) ((?:[^\s()]+ ){2,}[^\s()]+)$")
        )
    variants = pl.concat(
        part.with_columns(distance=distance) for distance, part in parts.items()
    ).drop_nulls()
    trailing_article = variants.filter(text.str.contains(", ", literal=True))
    trailing_article = trailing_article.filter(text.str.contains(_TRAILING_ARTICLE))
    leading_article = variants.filter(text.str.contains("^(the|an?) "))
    no_article_distance = pl.col("distance") + NO_ARTICLE
    all_variants = pl.concat(
        [
            variants,
            trailing_article.with_columns(text.str.replace(_TRAILING_ARTICLE, "$2 $1$3")),
            trailing_article.with_columns(
                text.str.replace(_TRAILING_ARTICLE, "$1$3"), no_article_distance
            ),
            leading_article.with_columns(text.str.replace(r"^\w+ ", ""), no_article_distance),
        ]
    ).with_columns(words=normalize_words(text))
    key = (" " + pl.col("words") + " ").str.replace_many(_AMERICAN_SPELLINGS)
    # A whole title keeps its number as written: Nine and 9 are two films of 2009.
    has_space = pl.col("words").str.contains(" ", literal=True)
    key = pl.when(has_space).then(key.str.replace_many(_NUMBERS, leftmost=True)).otherwise(key)
    key = key.str.replace_all(" ", "", literal=True)
    return all_variants.select(
        "row",
        "distance",
        key=pl.when(pl.col("words") == "").then(text).otherwise(key),
        is_long=pl.col("words").str.replace("^(the|an?) ", "").str.contains(" ", literal=True),
    )


def format_labels(rows: pl.DataFrame) -> pl.Series:
    """Format `Heat (1995)` or `Björk - Jóga` from the columns title, year and creator."""
    title = pl.col("title")
    dated = pl.when(extract_title_year(title).is_null()).then(pl.format("{} ({})", title, "year"))
    label = pl.coalesce(pl.format("{} - {}", "creator", title), dated, title)
    return rows.select(label.alias("label")).to_series()


def format_display_title(label: str) -> str:
    """Format `The Matrix (1999)` from `Matrix, The (a.k.a. ...) (1999)`. Keep an undated label."""
    if (year := re.search(_YEAR, label)) is None:
        return label
    title = label[: year.start()]
    parts = re.match(_TRAILING_BRACKETS, title)
    if parts and not re.search(_NON_TITLE_BRACKET, parts[2], re.IGNORECASE):
        title = parts[1]
    if (parts := re.match(_TRAILING_ARTICLE, title, re.IGNORECASE)) and parts[2][0].isupper():
        title = f"{parts[2]}{' ' * parts[2][-1].isalpha()}{parts[1]}{parts[3]}"
    return title + year[0]
