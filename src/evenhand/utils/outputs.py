"""Validation of output paths, to run before a long computation."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from evenhand.utils.errors import EvenhandError
from evenhand.utils.files import PathLike, check_writable, parse_path

_PREFIX_BYTES = 4096


class OutputKind(NamedTuple):
    """The file type that a command writes, which is the only type that it may overwrite."""

    description: str
    matches: Callable[[Path], bool]


def read_prefix(path: Path) -> bytes:
    """Read the first bytes of `path`, without a UTF-8 byte order mark."""
    with path.open("rb") as file:
        return file.read(_PREFIX_BYTES).removeprefix(b"\xef\xbb\xbf")


def define_text_kind(description: str, pattern: bytes) -> OutputKind:
    """Define a file type whose prefix matches the regular expression `pattern`."""
    return OutputKind(description, lambda path: bool(re.match(pattern, read_prefix(path))))


def check_replaceable(output: PathLike, kind: OutputKind, *inputs: PathLike | None) -> None:
    """Reject an `output` that is one of the `inputs`, or a non-empty file that is not of `kind`."""
    target, sources = parse_path(output), map(parse_path, filter(None, inputs))
    if target.exists() and any(path.exists() and path.samefile(target) for path in sources):
        raise EvenhandError(f"Cannot write {output}: it is also an input. Use another path.")
    try:
        if not target.is_file() or not target.stat().st_size or kind.matches(target):
            return
    except OSError as error:
        raise EvenhandError(
            f"Cannot write {output}: it exists and cannot be read ({error.strerror or error}). "
            "Use another output path."
        ) from error
    raise EvenhandError(
        f"Cannot write {output}: it exists and is not {kind.description}. "
        "Use another output path, or delete the file first."
    )


def check_output(output: Path, kind: OutputKind, *inputs: Path | None) -> None:
    """Apply `check_writable` and `check_replaceable` to `output`."""
    check_writable(output)
    check_replaceable(output, kind, *inputs)


def create_directory(path: Path) -> None:
    """Create the directory `path` and its parents, unless they exist."""
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        message = f"Cannot create the directory {path}: {error.strerror}. Use another path."
        raise EvenhandError(message) from error
