"""Conditions on catalog columns, such as `genre!=Horror` and `year>=1990`."""

import operator
import re
from typing import NamedTuple

import numpy as np
import polars as pl

from evenhand.catalog.imdb_labels import translate_label
from evenhand.catalog.lookup import ItemLookup
from evenhand.catalog.titles import get_column
from evenhand.data.interaction_matrix import make_indptr
from evenhand.data.tables.column_names import normalize_name
from evenhand.readers.exports.formats import NUMERIC_ATTRIBUTES
from evenhand.utils.arrays import Bools, Floats, Ints
from evenhand.utils.errors import EvenhandError, format_list, format_suggestion, format_value

_CONDITION = re.compile(r"([^<>=!]+?)\s*(<=|>=|!=|==?|<|>)\s*([^<>=\s].*)", re.DOTALL)
_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_SYNONYMS = (
    ("genre", "genres", "category", "categories", "class"),
    ("length", "runtime", "runtimemins", "runtimeminutes", "minutes", "duration", "playingtime"),
    ("artist", "artists", "artistname"),
    ("author", "authors"),
    ("director", "directors"),
    ("tag", "tags"),
    ("type", "titletype", "itemtype"),
)
# In these columns a comma separates labels. Elsewhere it may be part of a name.
_MULTI_LABEL_COLUMNS = (*_SYNONYMS[0], "tag", "tags", "directors")
_POSITIVE_COLUMNS = (*_SYNONYMS[1], *NUMERIC_ATTRIBUTES)  # Sites write 0 for an unknown value.


class ItemLabels(NamedTuple):
    """Item i has the labels `codes[indptr[i]:indptr[i + 1]]`, which index `names`."""

    indptr: Ints
    codes: Ints
    names: list[str]  # in lower case
    column: str

    def resolve_label(self, text: str) -> str:
        """Return the label that `text` means. A genre or type may be in any IMDb language."""
        label = text.strip().lower()
        if label in self.names:
            return label
        translation = translate_label(label, self.column)
        matches = (name for name in self.names if translate_label(name, self.column) == translation)
        return next(matches, label) if translation else label

    @property
    def has_label(self) -> Bools:
        """A mask of the items that have at least one label."""
        return np.diff(self.indptr) > 0

    def find_items(self, labels: list[str]) -> Bools:
        """Return a mask of the items that have one of `labels`."""
        codes = [code for code, name in enumerate(self.names) if name in labels]
        return np.diff(make_indptr(np.isin(self.codes, codes))[self.indptr]) > 0


def find_column(lookup: ItemLookup, name: str) -> pl.Series | None:
    """Return the catalog column with this name or a synonym. Years may come from titles."""
    key = normalize_name(name)
    if key == "year":
        years = pl.Series("year", lookup.get_years()).fill_nan(None).cast(pl.Int64).cast(pl.String)
        return years if years.count() else None
    synonyms = next((group for group in _SYNONYMS if key in group), ())
    return get_column(lookup.catalog, key, *synonyms)


def _require_column(lookup: ItemLookup, name: str) -> pl.Series:
    column = find_column(lookup, name)
    if column is not None:
        return column
    available = [] if lookup.catalog is None else lookup.catalog.columns
    if not available:
        raise EvenhandError(
            f"The items have no column {format_value(name)}. Add a catalogue: --items (items=)."
        )
    raise EvenhandError(
        f"The catalogue has no column {format_value(name)}.{format_suggestion(name, available)} "
        f"Its columns are {format_list(available, 12)}."
    )


def parse_labels(lookup: ItemLookup, name: str) -> ItemLabels:
    """Parse a catalog column as labels. A cell may hold several, as in `Action|Comedy`."""
    column = _require_column(lookup, name)
    cells = column.cast(pl.String).fill_null("").str.to_lowercase()
    if normalize_name(column.name) in _MULTI_LABEL_COLUMNS:
        cells = cells.str.replace_all("[,;]", "|").replace("(no genres listed)", "")
    label = pl.col("label")
    pairs = (
        pl.DataFrame({"label": cells.str.split("|")})
        .with_row_index("item")
        .explode("label")
        .with_columns(label.str.strip_chars())
        .filter(label != "")
        .unique(maintain_order=True)
    )
    codes = (pairs["label"].rank("dense").cast(pl.Int64) - 1).to_numpy(writable=True)
    indptr = make_indptr(np.bincount(pairs["item"].to_numpy(), minlength=len(column)))
    return ItemLabels(
        indptr, codes, pairs["label"].unique().sort().to_list(), normalize_name(column.name)
    )


def parse_number_column(column: pl.Series) -> Floats:
    """Parse each cell's number, ignoring a trailing unit. NaN if it has none."""
    text = column.cast(pl.String).str.extract(r"^\s*(-?\d+(?:[.,]\d+)?)\s*[^\d]*$")
    has_thousands_separator = text.str.contains(r"^-?[1-9]\d{0,2},\d{3}$")
    text = text.str.replace(",", "").zip_with(has_thousands_separator, text.str.replace(",", "."))
    numbers = text.cast(pl.Float64)
    if normalize_name(column.name) in _POSITIVE_COLUMNS:
        numbers = numbers.replace(0, None)
    return numbers.fill_null(np.nan).to_numpy()


def _parse_operand(text: str, condition: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise EvenhandError(
            f"In {format_value(condition)}, {format_value(text)} is not a number. Use = or != for "
            "text."
        ) from None


def is_condition(text: object) -> bool:
    """Return whether `text` has the syntax of a condition."""
    return isinstance(text, str) and _CONDITION.fullmatch(text.strip()) is not None


def _evaluate_equality(
    lookup: ItemLookup, name: str, value: str, condition: str
) -> tuple[Bools, Bools]:
    if normalize_name(name) == "players" and find_column(lookup, "minplayers") is not None:
        low, high = (
            parse_number_column(_require_column(lookup, bound))
            for bound in ("minplayers", "maxplayers")
        )
        count = _parse_operand(value, condition)
        return (low <= count) & (count <= high), ~np.isnan(low + high)
    if re.fullmatch(r"\d+\s*[-–]\s*\d+", value):
        minimum, maximum = map(float, re.split("[-–]", value))
        numbers = parse_number_column(_require_column(lookup, name))
        if not np.isnan(numbers).all():
            return (minimum <= numbers) & (numbers <= maximum), ~np.isnan(numbers)
    labels = parse_labels(lookup, name)
    requested = [labels.resolve_label(text) for text in value.split("|")]
    for label in set(requested).difference(labels.names):
        # A typo such as genre!=Horor would otherwise exclude nothing.
        if not label.isdecimal() and (hint := format_suggestion(label, labels.names[:10_000])):
            raise EvenhandError(f"No item has the {name} {format_value(label)}.{hint}")
    return labels.find_items(requested), labels.has_label


def evaluate_condition(lookup: ItemLookup, condition: object) -> tuple[Bools, Bools]:
    """Return masks of the items that satisfy `condition`, and of those with a known value.

    An item whose value is unknown satisfies only `!=`.
    """
    parts = _CONDITION.fullmatch(condition.strip()) if isinstance(condition, str) else None
    if parts is None:
        raise EvenhandError(
            f"Cannot parse the condition {format_value(condition)}. Write one such as "
            "genre=Comedy, genre!=Horror, year>=1990 or players=4."
        )
    name, comparison, value = parts.groups()
    if comparison in _COMPARISONS:
        numbers = parse_number_column(_require_column(lookup, name))
        operand = _parse_operand(value, parts[0])
        return _COMPARISONS[comparison](numbers, operand), ~np.isnan(numbers)
    is_equal, has_value = _evaluate_equality(lookup, name, value, parts[0])
    return ~is_equal if comparison == "!=" else is_equal, has_value
