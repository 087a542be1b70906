"""The user-facing exception, and formatting helpers for messages."""

import difflib
from collections.abc import Iterable, Sequence


class EvenhandError(ValueError):
    """Invalid input. The message names the cause and the remedy."""


def format_value(value: object, max_length: int = 60) -> str:
    """Quote and escape `value` for a message, truncated to `max_length` characters."""
    text = str(value)
    return repr(text if len(text) <= max_length else text[: max_length - 1] + "…")


def format_list(values: Iterable[object], max_count: int = 5) -> str:
    """Format the first `max_count` values, followed by a count of the remainder."""
    values = list(values)
    text = ", ".join(format_value(value) for value in values[:max_count])
    return text if len(values) <= max_count else f"{text} and {len(values) - max_count:,} more"


def format_problems(problems: Sequence[str], max_count: int = 3) -> str:
    """Join the first `max_count` error messages, followed by a count of the remainder."""
    text, omitted_count = " ".join(problems[:max_count]), len(problems) - max_count
    return f"{text} And {omitted_count:,} more." if omitted_count > 0 else text


def format_count(count: int, noun: str, plural: str = "") -> str:
    """Format `count` with the singular or plural of `noun`: '1 item', '3 items'."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def format_suggestion(query: object, known_names: Iterable[str]) -> str:
    """Return ' Did you mean ...?' with the closest of `known_names`, or '' if none is close."""
    by_lowercase = {name.lower(): name for name in known_names}
    matches = difflib.get_close_matches(str(query).lower()[:100], by_lowercase, n=1)
    return f" Did you mean {format_value(by_lowercase[matches[0]])}?" if matches else ""
