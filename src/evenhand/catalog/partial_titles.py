"""Shortened titles, such as `Star Wars` for `Star Wars: Episode IV - A New Hope`."""

import polars as pl

from evenhand.catalog.titles import extract_main_title

# The forms of a title, by what is omitted.
FULL = 0
UNNUMBERED = 1  # `Episode IV`, `Part 1`, or a sequel's number before its subtitle
PREFIX = 2  # the subtitle
SUFFIX = 3  # the name of the series or of the author
WEAK = 4  # text that may distinguish two films, such as `Part 2`

_SEPARATOR = r"(?:,? or:|:|, or,?| -) "
_PART = r"(?:part|vol\.?|volume|chapter) "
_EPISODE = rf"^(.+?){_SEPARATOR}episode [ivx]+{_SEPARATOR}(.+)$"
_FIRST_SPLIT = rf"^(.+?){_SEPARATOR}(.+)$"
_LAST_SPLIT = rf"^(.+){_SEPARATOR}(.+)$"
_DISTINCT_WORK = rf"{_SEPARATOR}(?:{_PART}|.*\b(?:making of|behind the scenes)\b)"
_EPITHET = r"(?i)^(\S+) the \w.*$"  # E.T. the Extra-Terrestrial
# Each rule is a form, a pattern for the whole title, and the pattern's replacement.
_RULES = (
    (UNNUMBERED, _EPISODE, "$1 $2"),
    (UNNUMBERED, _EPISODE, "$1"),
    (UNNUMBERED, _EPISODE, "$2"),
    (UNNUMBERED, rf"^(.+?)(?::|,| -)? {_PART}(?:1|i|one)$", "$1"),
    (UNNUMBERED, rf"^(.+?),? (?:{_PART})?(?:[1-9]|[ivx]+){_SEPARATOR}(\S+ .+)$", "$1 $2"),
    (PREFIX, _FIRST_SPLIT, "$1"),
    (PREFIX, _LAST_SPLIT, "$1"),
    (SUFFIX, rf"^.+?{_SEPARATOR}((?:\S+ ){{2,}}\S+)$", "$1"),
    (SUFFIX, rf"^.+ presents{_SEPARATOR}(.+)$", "$1"),
    (SUFFIX, r"^\S{3,} \S+(?:['’]s|s['’]) (.+)$", "$1"),  # Monty Python's Life of Brian
    (WEAK, rf"^.+{_SEPARATOR}(\D+)$", "$1"),
    (WEAK, rf"^(.+?),? {_PART}\w+$", "$1"),
    (WEAK, r"^\S+(?:['’]s|s['’]) (the .+)$", "$1"),  # Marvel's The Avengers
    (WEAK, _EPITHET, "$1"),
)
_MARKERS = [":", " - ", ", or", " part ", " vol", " chapter ", "'", "’"]


def shorten_titles(titles: pl.DataFrame) -> pl.DataFrame:
    """Map rows of `row` and `title` to rows of `row`, a shortened `title` and its `form`."""
    title = pl.col("title")
    titles = titles.select("row", title.str.replace_many({"\xa0": " ", "–": "-", "—": "-"}))
    has_marker = title.str.contains_any(_MARKERS, ascii_case_insensitive=True)
    titles = titles.filter(has_marker | title.str.contains(_EPITHET))
    titles = titles.with_columns(extract_main_title(title))
    prefix_form = pl.when(title.str.contains(_DISTINCT_WORK)).then(WEAK).otherwise(PREFIX)
    return pl.concat(
        titles.filter(title.str.contains(pattern)).select(
            "row",
            title.str.replace(pattern, replacement),
            form=prefix_form if form == PREFIX else pl.lit(form),
        )
        for form, pattern, replacement in _RULES
    ).filter(~title.str.contains(rf"^{_PART}\w+$"))
