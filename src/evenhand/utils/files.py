"""Path parsing and atomic file writes."""

import contextlib
import os
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path

from evenhand.utils.errors import EvenhandError, format_value
from evenhand.utils.temporary import create_temporary_directory

type PathLike = str | os.PathLike[str]


def _check_target(target: Path) -> None:
    try:
        mode = target.stat().st_mode  # Unlike `exists`, it raises for a name that is too long.
    except FileNotFoundError:
        return
    if stat.S_ISDIR(mode):
        raise EvenhandError(f"Cannot write {target}: it is a directory. Specify a file path.")
    if not (stat.S_ISREG(mode) and os.access(target, os.W_OK)):
        raise EvenhandError(f"Cannot write {target}: it is not a writable file. Use another path.")


@contextlib.contextmanager
def _create_temporary_file(target: Path) -> Iterator[Path]:
    """Create it in a private directory, since a writer may create sibling temporary files."""
    try:
        _check_target(target)
        with create_temporary_directory(target.parent) as directory:
            temporary_path = directory / "output"
            temporary_path.touch()
            yield temporary_path
    except OSError as error:
        raise EvenhandError(
            f"Cannot write {target}: {error.strerror or error}. "
            "Choose an existing, writable directory with enough free space."
        ) from error


def parse_path(path: PathLike) -> Path:
    """Convert `path` to a `Path`, expanding `~`. Raise EvenhandError for any other type."""
    if not isinstance(path, str | os.PathLike):
        raise EvenhandError(f"{format_value(path)} is not a path. Pass a str or os.PathLike.")
    return Path(os.path.expanduser(path))  # noqa: PTH111 - Path.expanduser raises on ~$a.xlsx.


def _resolve_path(path: PathLike) -> Path:
    """Follow symbolic links, as a non-atomic write would."""
    return Path(os.path.realpath(parse_path(path)))


def check_writable(path: PathLike) -> None:
    """Raise EvenhandError if `path` cannot be written. Call it before a long computation."""
    with _create_temporary_file(_resolve_path(path)):
        pass


@contextlib.contextmanager
def write_atomically(path: PathLike) -> Iterator[Path]:
    """Yield a temporary file, and rename it to `path` if the block raises no exception."""
    target = _resolve_path(path)
    with _create_temporary_file(target) as temporary_path:
        if target.exists():
            shutil.copymode(target, temporary_path)
        mode = temporary_path.stat().st_mode
        yield temporary_path
        temporary_path.chmod(mode)  # Some writers recreate the file with mode 0600.
        with temporary_path.open("rb+") as file:
            os.fsync(file.fileno())
        temporary_path.replace(target)
