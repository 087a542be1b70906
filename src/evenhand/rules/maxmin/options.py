"""Parsing and formatting of the options `satisfaction` and `floors`, and the OWA weights."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from evenhand.data.ids import format_id
from evenhand.rules.engine.score_matrix import MAX_ABS_SCORE
from evenhand.utils.arrays import Floats

Satisfaction = str | tuple[float, ...]
Floors = float | tuple[tuple[str, float], ...]

SATISFACTION_NAMES = ("least-misery", "most-pleasure", "average", "median")


def _parse_score(value: Any) -> float:
    """Return `value` as a float, or NaN if it is not a valid score."""
    try:
        number = float(value)
    except TypeError, ValueError, OverflowError:
        return math.nan
    return number if abs(number) <= MAX_ABS_SCORE else math.nan


def _format_number(number: float) -> str:
    return repr(number).removesuffix(".0")


def parse_satisfaction(value: Any) -> Satisfaction:
    """Parse a satisfaction name, or OWA weights from a string or a sequence."""
    if isinstance(value, str):
        if value.lower() in SATISFACTION_NAMES:
            return value.lower()
        value = value.replace("/", ",").split(",")
    weights = tuple(map(_parse_score, value)) if isinstance(value, Iterable) else ()
    if not any(weights) or not all(weight >= 0 for weight in weights):
        raise ValueError(
            f"one of {', '.join(SATISFACTION_NAMES)}, or a weight for each rank in the list, "
            "such as 0.5/0.3/0.2, with none negative and not all 0"
        )
    return weights


def format_satisfaction(value: Satisfaction) -> str:
    """Format `value` as `parse_satisfaction` reads it."""
    return value if isinstance(value, str) else "/".join(map(_format_number, value))


def parse_floors(value: Any) -> Floors:
    """Parse one number, or (member, number) pairs from a string or a mapping."""
    if hasattr(value, "items"):
        value = tuple(value.items())
    elif isinstance(value, str) and ":" in value:
        value = tuple(tuple(map(str.strip, part.rsplit(":", 1))) for part in value.split("/"))
    if isinstance(value, tuple) and all(
        isinstance(pair, tuple) and len(pair) == 2 for pair in value
    ):
        floors = {format_id(member): _parse_score(floor) for member, floor in value}
        if 0 < len(floors) == len(value) and not any(map(math.isnan, floors.values())):
            return tuple(sorted(floors.items()))
    elif not math.isnan(floor := _parse_score(value)):
        return floor
    raise ValueError("one number for all, or one for each member named, such as ann:3/ben:2.5")


def format_floors(value: Floors) -> str:
    """Format `value` as `parse_floors` reads it."""
    if isinstance(value, tuple):
        return "/".join(f"{member}:{_format_number(floor)}" for member, floor in value)
    return _format_number(value)


def build_owa_weights(satisfaction: Satisfaction, length: int) -> Floats:
    """Return `length` weights that sum to 1, for a member's scores in descending order.

    Explicit weights are truncated to `length`. If only zeros remain, the last rank has weight 1.
    """
    if satisfaction == "average":
        return np.full(length, 1 / length)
    weights = np.zeros(length)
    if isinstance(satisfaction, tuple):
        weights[:] = satisfaction[:length]
    elif satisfaction != "least-misery":
        weights[(length - 1) // 2 if satisfaction == "median" else 0] = 1
    if not weights.any():
        weights[-1] = 1
    weights /= weights.sum()
    return weights
