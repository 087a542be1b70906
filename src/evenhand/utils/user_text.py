"""A marker type for interactive input. The CLI imports it before any heavy library."""

from collections.abc import Iterable


class UserText(str):
    """An id or title that a person typed. A plain `str` may be an id that a program passed on."""

    __slots__ = ()


def mark_user_text(texts: Iterable[str] | None) -> list[str] | None:
    """Convert command-line values to `UserText`. An empty option becomes None."""
    return [UserText(text) for text in texts or ()] or None
