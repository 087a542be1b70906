"""Normalisation of names and titles, and their joining into sentences."""

import re
import unicodedata
from collections.abc import Container, Sequence
from itertools import count

from evenhand.rooms.limits import MAX_NAME_LENGTH

# Control characters, lone surrogates and bidirectional overrides.
_UNSAFE_CHARACTERS = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\u202a-\u202e\u2066-\u2069]")
_MAX_JOINED_COUNT = 5


def normalize_text(text: str) -> str:
    """Return `text` as one line in NFC, with single spaces and no control characters."""
    return " ".join(unicodedata.normalize("NFC", _UNSAFE_CHARACTERS.sub(" ", text)).split())


def make_name_key(name: str) -> str:
    """Return the key under which names are equal: case and invisible characters are ignored."""
    folded = unicodedata.normalize("NFKC", name).casefold()
    return " ".join("".join(char for char in folded if unicodedata.category(char) != "Cf").split())


def make_unique_name(name: str, taken_keys: Container[str], limit: int = MAX_NAME_LENGTH) -> str:
    """Normalise and truncate a name from a file, and number it if its key is in `taken_keys`."""
    name = normalize_text(name) if make_name_key(normalize_text(name)) else "Unnamed"
    suffixes = (f" ({number})" if number > 1 else "" for number in count(1))
    names = (name[: limit - len(suffix)].strip() + suffix for suffix in suffixes)
    return next(name for name in names if make_name_key(name) not in taken_keys)


def make_unique_names(labels: Sequence[object], limit: int) -> list[str]:
    """Convert a file's labels to names that differ in more than case."""
    names: dict[str, str] = {}
    for label in labels:
        name = make_unique_name(str(label), names, limit)
        names[make_name_key(name)] = name
    return list(names.values())


def join_names(names: Sequence[str]) -> str:
    """Format `Ann, Ben and Cy`. `names` must not be empty."""
    if len(names) > _MAX_JOINED_COUNT:
        kept_count = _MAX_JOINED_COUNT - 1
        names = [*names[:kept_count], f"{len(names) - kept_count:,} others"]
    return " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))
