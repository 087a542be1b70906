"""Transcoding text files to UTF-8, and the `use_encoding` scope that overrides the guess."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar

from evenhand.utils.errors import EvenhandError, format_value

# In order of preference. cp1250 and cp1254 are absent: short cp1252 files would pass for them.
_UNICODE_ENCODINGS = ("utf_8", "utf_16")
_CODE_PAGES = ("cp1252", "cp1251", "mac_roman", "cp1253", "cp932", "gb18030", "cp949", "koi8_r")
# Another code page wins only if its chaos is below both cp1252's, less the margin, and the maximum.
_CP1252_CHAOS_MARGIN = 0.05
_MAX_CHAOS = 0.2  # The library's default threshold.
_OPTION = "--encoding (use_encoding)"

_requested_encoding = ContextVar[str | None]("requested_encoding", default=None)
_unreported_notes = ContextVar[list[str] | None]("unreported_notes", default=None)


@contextlib.contextmanager
def use_encoding(encoding: str | None) -> Iterator[list[str]]:
    """Within this block, decode every text file that is not UTF-8 or UTF-16 as `encoding`.

    Args:
        encoding: A Python codec name, or `None` to guess each file's encoding.

    Yields:
        A list that collects a note for each guess.

    Raises:
        EvenhandError: If `encoding` is not a text codec.
    """
    try:
        if encoding is not None:
            "a".encode(encoding)
    except LookupError, TypeError, ValueError:
        raise EvenhandError(
            f"Unknown encoding {format_value(encoding)}. Set {_OPTION} to a Python codec name, "
            "such as cp1252, cp1250 or mac_roman."
        ) from None
    notes: list[str] = []
    with _requested_encoding.set(encoding), _unreported_notes.set(notes):
        yield notes


def mark_reported(note: str) -> None:
    """Remove `note` from the list that the enclosing `use_encoding` block yields."""
    if note in (notes := _unreported_notes.get() or []):
        notes.remove(note)


def choose_encoding(data: bytes, name: str) -> tuple[str | None, tuple[str, ...]]:
    """Return the encoding of `data`, or None for ASCII, and a note if it is a guess."""
    requested = _requested_encoding.get()
    if data.isascii():
        return requested, ()
    from charset_normalizer import from_bytes

    encodings = [*_UNICODE_ENCODINGS, *(() if requested else _CODE_PAGES)]
    # A table is not prose, so both thresholds are disabled. `best()` would decode "€5,Şule" in
    # UTF-8 as cp1252, and resolve ties alphabetically, in favour of cp1251.
    matches = from_bytes(
        data,
        cp_isolation=encodings,
        threshold=100,
        language_threshold=2,
        preemptive_behaviour=False,
    )
    ranking = sorted(
        (
            encoding in _CODE_PAGES,
            min(match.chaos - _CP1252_CHAOS_MARGIN, _MAX_CHAOS)
            if encoding == "cp1252"
            else match.chaos,
            encodings.index(encoding),
        )
        for match in matches
        for encoding in match.could_be_from_charset
    )
    if not ranking:
        if requested:
            return requested, ()
        raise EvenhandError(
            f"Cannot read {name} as text. Save it as CSV in UTF-8, or set {_OPTION}."
        )
    is_guess, _, index = ranking[0]
    if not is_guess:
        return encodings[index], ()
    note = (
        f"{name} is not UTF-8, so its encoding was guessed: {encodings[index]}. "
        f"If any characters are wrong, set {_OPTION}."
    )
    if (notes := _unreported_notes.get()) is not None and note not in notes:
        notes.append(note)
    return encodings[index], (note,)


def transcode_to_utf8(data: bytes, encoding: str | None, name: str) -> bytes:
    """Return `data` as UTF-8 with no byte-order mark. An `encoding` of None means ASCII."""
    if encoding is None:
        return data
    try:
        return data.decode(encoding).removeprefix("\ufeff").encode()
    except UnicodeError as error:
        raise EvenhandError(
            f"Cannot read {name} as text in the encoding {format_value(encoding)}. "
            f"Save it as CSV in UTF-8, or set {_OPTION} to its encoding."
        ) from error
