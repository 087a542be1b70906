"""Options that several commands share, and parsers for `A,B` and `NAME=VALUE`."""

import csv
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter, Token

from evenhand.cli.output import OutputFormat
from evenhand.utils.errors import EvenhandError, format_value
from evenhand.utils.user_text import UserText, mark_user_text


def _convert_integer(_: type, tokens: Sequence[Token]) -> int:
    try:
        return int(tokens[0].value)
    except ValueError:
        raise ValueError(f"expected an integer, got {format_value(tokens[0].value)}.") from None


SeenOption = Literal["unless-disliked", "unless-all", "drop", "allow"] | None
UnknownOption = Literal["error", "guest"]
# cyclopts would round 2.5 silently.
Integer = Annotated[int, Parameter(converter=_convert_integer)]


def parse_ids(arguments: Iterable[str] | None, flag: str) -> list[str]:
    """Parse and concatenate the values of `flag`, each like `A,B,"C, with a comma"`."""
    ids = []
    for text in arguments or ():
        try:
            row = next(csv.reader([text], skipinitialspace=True, strict=True))
        except csv.Error:
            raise EvenhandError(
                f'Cannot read {flag} {format_value(text)}. Write ids as in A,B,"C, with a comma".'
            ) from None
        ids += [token.strip() for token in row if token.strip()]
    return ids


def parse_sizes(arguments: list[str] | None, flag: str = "--sizes") -> list[int] | None:
    """Parse and concatenate the values of `flag`, each like `2,8`."""
    tokens = parse_ids(arguments, flag)
    for token in tokens:
        if not token.isdecimal() or len(token) > 9:
            raise EvenhandError(f"{flag} must be integers such as 2,8, got {format_value(token)}.")
    return None if arguments is None else list(map(int, tokens))


def parse_specs(arguments: Iterable[str]) -> list[str]:
    """Split values like `average,gfar:depth=5,relevance=score,fai` into spec strings."""
    # After a comma, a number continues a value, and `key=` continues the options.
    separator = r",(?=\s*[^\W\d][^=:,]*(?:[:,]|$)|[^=,]*\.py\b)"
    parts = (part.strip(", ") for text in arguments for part in re.split(separator, text))
    return [part for part in parts if part]


def parse_assignments(
    pairs: Iterable[str] | None, flag: str, syntax: str, *, last: bool
) -> dict[str, str]:
    """Parse `NAME=VALUE` pairs, split at the `last` or else the first equals sign."""
    values: dict[str, str] = {}
    for pair in pairs or ():
        name, _, value = map(str.strip, pair.rpartition("=") if last else pair.partition("="))
        if not name or not value:
            raise EvenhandError(f"{flag} must have the form {syntax}, got {format_value(pair)}.")
        if name in values:
            raise EvenhandError(f"{flag} names {format_value(name)} twice. Give each name once.")
        values[name] = value
    return values


def parse_column_counts(pairs: Iterable[str] | None, flag: str) -> dict[str, Any]:
    """Parse `COLUMN=N` pairs. A non-integer stays a string, which the library rejects."""
    counts = parse_assignments(pairs, flag, "COLUMN=N", last=True)
    return {column: int(text) if text.isdecimal() else text for column, text in counts.items()}


def _parse_weight(name: str, text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise EvenhandError(
            f"--weight of {format_value(name)} must be a number, got {format_value(text)}."
        ) from None


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class ListOptions:
    """Options for building and printing one group's list.

    Parameters
    ----------
    k
        The list length.
    rule
        The aggregation rule and its options, as in gfar:depth=20, or a function of your own, as in
        my_rules.py:function. See `evenhand rules`. By default
        catch-up with a ledger, consensus for -k 1 on a model that predicts enjoyment, cover on
        probabilities, and otherwise gfar.
    compare
        Show several rules' lists side by side. With no rules named, a few that differ.
    weight
        A member's weight; the others have 1. Repeat for more members.
    exclude
        Items to exclude, by id or title.
    pool
        A file of the only items that may be chosen, such as those that you own or can stream.
    watchlist
        Choose only from anyone's watchlist, or from what is on everyone's.
    veto
        An item, a genre or a condition that a member refuses, as in ann=Horror. Repeat for more.
    where
        A condition on the catalogue, such as genre=Comedy, year>=1990 or players=4. Quote < and >.
    cap
        At most N items for each value of a column, as in artist=2.
    spacing
        At least N other items between two with the same value of a column, as in artist=3.
    variety
        The fraction of the candidates to leave out at random, from 0 to 1.
    seed
        The seed of --variety.
    played
        A playlist to continue: a file with the column item, oldest first, and optionally present
        and skipped_by.
    pin
        An item that opens the list. Repeat for more.
    ledger
        A file of past evenings. Members who are behind get more weight, and items chosen before
        are excluded.
    chose
        What you actually chose, to write into the ledger. Repeat for more items.
    scale
        Rescale each member's scores before aggregation.
    format
        The output format.
    """

    k: Annotated[Integer, Parameter(name="-k")] = 10
    rule: Annotated[str | None, Parameter(metavar="SPEC")] = None
    compare: Annotated[
        list[str] | None, Parameter(metavar="[SPEC,SPEC]", consume_multiple=(0, 1))
    ] = None
    weight: Annotated[list[str] | None, Parameter(metavar="NAME=W")] = None
    exclude: Annotated[list[str] | None, Parameter(metavar="A,B")] = None
    pool: Annotated[Path | None, Parameter(metavar="FILE")] = None
    watchlist: Literal["anyone", "everyone"] | None = None
    veto: Annotated[list[str] | None, Parameter(metavar="NAME=WHAT")] = None
    where: Annotated[list[str] | None, Parameter(metavar="CONDITION")] = None
    cap: Annotated[list[str] | None, Parameter(metavar="COLUMN=N")] = None
    spacing: Annotated[list[str] | None, Parameter(metavar="COLUMN=N")] = None
    variety: float | None = None
    seed: Integer = 0
    played: Annotated[Path | None, Parameter(metavar="FILE")] = None
    pin: Annotated[list[str] | None, Parameter(metavar="ITEM")] = None
    ledger: Annotated[Path | None, Parameter(metavar="FILE")] = None
    chose: Annotated[list[str] | None, Parameter(metavar="ITEM")] = None
    scale: Literal["minmax", "rank"] | None = None
    format: OutputFormat = "table"

    def to_kwargs(self) -> dict[str, Any]:
        """Convert to the keyword arguments shared by `select` and `recommend`, except `rule`."""
        weights = parse_assignments(self.weight, "--weight", "NAME=W", last=True)
        vetoes: dict[str, list[str]] = {}
        for veto in self.veto or ():
            ((name, target),) = parse_assignments([veto], "--veto", "NAME=WHAT", last=False).items()
            vetoes.setdefault(name, []).append(UserText(target))
        return {
            "k": self.k,
            "weights": {name: _parse_weight(name, text) for name, text in weights.items()} or None,
            "exclude": mark_user_text(parse_ids(self.exclude, "--exclude")),
            "scale": self.scale,
            "pool": self.pool,
            "watchlist": self.watchlist,
            "vetoes": vetoes,
            "where": self.where,
            "caps": parse_column_counts(self.cap, "--cap"),
            "spacing": parse_column_counts(self.spacing, "--spacing"),
            "variety": self.variety,
            "seed": self.seed,
            "played": self.played,
            "pins": mark_user_text(self.pin),
        }


DEFAULT_LIST_OPTIONS = ListOptions()


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class ColumnOptions:
    """The columns of a file of ratings or plays.

    Parameters
    ----------
    user_column
        The column of users, if it has an unusual name.
    item_column
        The column of items.
    value_column
        The column of ratings or play counts.
    time_column
        The column of times, which decides between repeated ratings.
    """

    user_column: str | None = None
    item_column: str | None = None
    value_column: str | None = None
    time_column: str | None = None

    def get_selectors(self) -> dict[str, str]:
        """Map each role, such as user, to its column, if the option is set."""
        columns = {
            "user": self.user_column,
            "item": self.item_column,
            "value": self.value_column,
            "time": self.time_column,
        }
        return {role: column for role, column in columns.items() if column is not None}


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class RatingsOptions(ColumnOptions):
    """Options for reading a file of ratings or plays.

    Parameters
    ----------
    liked
        The lowest rating that counts as liking an item. By default, the top quarter of the scale.
    disliked
        The highest rating that counts as a dislike. By default, the bottom third of the scale.
    kind
        What the values are, if their column's name does not say. Clicks are plays.
    """

    liked: float | None = None
    disliked: float | None = None
    kind: Literal["ratings", "plays"] | None = None

    def to_kwargs(self) -> dict[str, Any]:
        """Convert to the keyword arguments of `read_interactions`."""
        scale = {"kind": self.kind, "liked": self.liked, "disliked": self.disliked}
        return {**self.get_selectors(), **scale}


DEFAULT_COLUMN_OPTIONS = ColumnOptions()
DEFAULT_RATINGS_OPTIONS = RatingsOptions()
