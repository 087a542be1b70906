"""A guest as a plain value."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Guest:
    """One cold-start member's preferences. Items are given by id or title; no file is read.

    Args:
        ratings: `{item: rating}` on the model's scale, or `{item: play count}`.
        seen: Items that the guest has seen but not rated.
        wanted: The guest's watchlist.
    """

    ratings: Mapping[Any, Any] = field(default_factory=dict)
    seen: Iterable[object] = ()
    wanted: Iterable[object] = ()
