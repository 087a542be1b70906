"""Escaping of user text against terminal control sequences and spreadsheet formula injection."""

import re

# Control characters, line separators, bidirectional overrides and lone surrogates.
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_FORMULA = re.compile(r"\s*[=+\-@]")
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?")


def escape_control_characters(value: object) -> str:
    """Return `value` as one line, with control characters as escape sequences such as `\\x1b`."""
    return _CONTROL_CHARACTERS.sub(lambda match: ascii(match[0])[1:-1], str(value))


def escape_spreadsheet_cell(value: object) -> str:
    """Escape control characters, and prefix an apostrophe to text that would parse as a formula."""
    text = escape_control_characters(value)
    is_formula = _FORMULA.match(text) and not _NEGATIVE_NUMBER.fullmatch(text)
    return f"'{text}" if is_formula else text
