"""The options of a recommendation, validated once for every interface."""

import functools
import itertools
import operator
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from dataclasses import dataclass, field
from typing import Any, Literal, TypedDict, get_args

from evenhand.data.groups import GUEST_REMEDY
from evenhand.pipeline.scaling import Scaling
from evenhand.rules import RULES, Rule
from evenhand.rules.custom import CustomRule
from evenhand.utils.errors import EvenhandError, format_suggestion, format_value
from evenhand.utils.validation import check_choice

type RuleLike = Rule | str | Callable[..., Any] | None
type SeenPolicy = Literal["unless-disliked", "unless-all", "drop", "allow"]
type BlankPolicy = Literal["lowest", "mean"]
type UnknownPolicy = Literal["error", "guest"]

MAX_LIST_LENGTH = 10_000
_MAX_BROAD_EXCLUDE_COUNT = 50
_SEEN_POLICIES = get_args(SeenPolicy.__value__)


class ItemFilters(TypedDict, total=False):
    """The filters that do not depend on the group. An item is named by its id or its title."""

    pool: Iterable[object] | str | os.PathLike[str] | None
    """Only these items, or those in this file."""
    where: Iterable[str] | str | None
    """Conditions on the catalogue, such as `"genre!=Horror"` or `"year>=1990"`."""
    caps: Mapping[str, int] | None
    """The maximum number of items for each value of a column, as in `{"artist": 2}`."""
    spacing: Mapping[str, int] | None
    """The minimum number of items between two with the same value, as in `{"artist": 3}`."""
    variety: float | None
    """The fraction of the candidates to leave out at random, from 0 (the default) to 1."""
    seed: int | None
    """The seed of `variety`. By default 0."""


class Filters(ItemFilters, total=False):
    """Every filter."""

    watchlist: Literal["anyone", "everyone"] | None
    """Only the items on anyone's watchlist, or on everyone's."""
    vetoes: Mapping[Any, Any] | None
    """`{member: items, genres or conditions}` that the member vetoes."""
    pins: Iterable[object] | None
    """Items that open the list, and count toward each member's utility."""
    played: Iterable[object] | str | os.PathLike[str] | None
    """The items played so far, oldest first, which the list continues. Each is an item or
    `{"item": item, "present": members, "skipped_by": members}`. Or a table with those columns."""


@dataclass(frozen=True, slots=True, eq=False)
class RecommendOptions:
    """What to recommend. `rule` and `seen` are None where the score source decides."""

    k: int
    rule: Rule | None = None
    seen: SeenPolicy | None = None
    scale: Scaling = None
    blanks: BlankPolicy = "lowest"
    filters: Mapping[str, Any] = field(default_factory=dict)  # `Filters` and `exclude`, if set
    prefers_unseen: bool = False  # the policy of `pipeline.least_seen`, which a rule sets
    has_narrow_filters: bool = False  # stays true if `filters` are replaced by their candidates

    def __post_init__(self) -> None:
        get_list_length(self.k, 1)
        check_choice("blanks", self.blanks, ("lowest", "mean"))
        if self.seen is not None:
            check_choice("seen", self.seen, _SEEN_POLICIES)
        if self.scale is not None:
            check_choice("scale", self.scale, ("minmax", "rank"))
        if any(itertools.starmap(_is_narrow_filter, self.filters.items())):
            object.__setattr__(self, "has_narrow_filters", True)


def _is_narrow_filter(name: str, value: object) -> bool:
    """Return whether a filter may rule out most of a member's top items."""
    if name == "variety":
        return value != 0
    count = len(value) if isinstance(value, Sized) else 1
    if name == "exclude":
        return not isinstance(value, str) and count > _MAX_BROAD_EXCLUDE_COUNT
    return name == "pool" or (name != "seed" and count > 0)


def build_options(
    k: int,
    rule: RuleLike = None,
    seen: SeenPolicy | None = None,
    scale: Scaling = None,
    exclude: Iterable[object] | None = None,
    filters: Mapping[str, Any] | None = None,
    allowed: type = ItemFilters,
    blanks: BlankPolicy = "lowest",
) -> RecommendOptions:
    """Build options from a public call's arguments. A filter not in `allowed` is a TypeError."""
    is_plain = exclude is None and not filters and (seen, scale, blanks) == (None, None, "lowest")
    if is_plain and type(k) is int and (rule is None or type(rule) is str):
        return _build_plain_options(k, rule)
    for name in (filters or {}).keys() - allowed.__annotations__.keys():
        hint = format_suggestion(name, allowed.__annotations__)
        raise TypeError(f"got an unexpected keyword argument {name!r}.{hint}")
    given = {
        "exclude": list(exclude) if isinstance(exclude, Iterator) else exclude,
        **(filters or {}),
    }
    given = {name: value for name, value in given.items() if value is not None}
    return RecommendOptions(
        k, None if rule is None else parse_rule(rule), seen, scale, blanks, given
    )


@functools.lru_cache(maxsize=256)
def _build_plain_options(k: int, rule: str | None) -> RecommendOptions:
    """Cached, since validation would be a fifth of the time of a small `select`."""
    return RecommendOptions(k, None if rule is None else parse_rule(rule))


def allows_unknown(unknown: UnknownPolicy) -> bool:
    """Validate `unknown`, and return whether unknown members are treated as guests."""
    check_choice("unknown", unknown, ("error", "guest"))
    return unknown == "guest"


def get_unknown_remedy(unknown: UnknownPolicy) -> str | None:
    """Return the end of the error for unknown members of groups, or None if they are guests."""
    return None if allows_unknown(unknown) else f"Correct or remove the ids. {GUEST_REMEDY}"


def parse_rule(rule: RuleLike) -> Rule:
    """Convert a spec string or a function to a rule."""
    if callable(rule) and not isinstance(rule, type):
        return CustomRule(function=rule)
    return RULES.get(rule)


def get_list_length(k: int, candidate_count: int) -> int:
    """Validate `k`, and return the length of a list from `candidate_count` items."""
    if type(k) is int and 1 <= k <= MAX_LIST_LENGTH:
        return min(k, candidate_count)
    if isinstance(k, bool) or not hasattr(type(k), "__index__") or operator.index(k) < 1:
        raise EvenhandError(f"k must be an integer >= 1, got {format_value(k)}.")
    length = min(operator.index(k), candidate_count)
    if length > MAX_LIST_LENGTH:
        raise EvenhandError(f"k must be at most {MAX_LIST_LENGTH:,}, got {k:,}.")
    return length
