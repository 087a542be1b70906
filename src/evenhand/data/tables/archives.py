"""Reading a file's bytes, extracting them from archives within a size limit, and decoding."""

import contextlib
import gzip
import io
import re
import shutil
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath
from typing import IO

from evenhand.data.model_file import is_model_file
from evenhand.data.tables.decoding import choose_encoding, transcode_to_utf8
from evenhand.utils.errors import EvenhandError, format_list
from evenhand.utils.files import PathLike, parse_path

MAX_UNPACKED_BYTES = 2 * 2**30  # The ratings of MovieLens 32M take 0.9 GB.
MAX_ARCHIVE_DEPTH = 2
MAX_SHEET_CELLS = 50_000_000
ZIP_SIGNATURE = b"PK\x03\x04"
_GZIP_SIGNATURE = b"\x1f\x8b"
_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
_FILLED_CELL = re.compile(rb'[<:]c r="([A-Z]{1,7})(\d{1,10})"[^<>/]*>')
_CHUNK_BYTES = 2**20
_MAX_UNMEASURED_BYTES = 2**27
_DOCUMENTATION_PREFIXES = ("readme", "license", "licence")


def get_max_cell_count(limit: int) -> int:
    """Return the number of 8-byte cells that fit in `limit` bytes."""
    return limit // 8


def read_bytes(path: PathLike) -> bytes:
    """Return a file's contents, or raise EvenhandError."""
    try:
        return parse_path(path).read_bytes()
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise EvenhandError(
            f"Cannot read {path}: {cause}. Name a file that exists and that you may read."
        ) from error


def decode_text(data: bytes, name: str) -> tuple[bytes, tuple[str, ...]]:
    """Return a text file as UTF-8, and a note if its encoding was guessed."""
    if is_model_file(data):
        raise EvenhandError(
            f"{name} is a model, not a table. For a list from it, use `evenhand recommend` (load)."
        )
    encoding, notes = choose_encoding(data, name)
    return transcode_to_utf8(data, encoding, name), notes


def convert_to_utf8(data: bytes, name: str) -> bytes:
    """Call `decode_text` and drop its note, which `use_encoding` still collects."""
    return decode_text(data, name)[0]


def unpack_archive(
    data: bytes, name: str, *, prefer: Sequence[str] = (), limit: int = MAX_UNPACKED_BYTES
) -> tuple[bytes, str]:
    """Return the file in a gzip or zip archive, and its name. Other files are unchanged.

    In a zip of several files, the first matching pattern selects its least nested match.
    """
    for _ in range(MAX_ARCHIVE_DEPTH + 1):
        if data.startswith(_GZIP_SIGNATURE):
            with _translate_archive_errors(name), gzip.open(io.BytesIO(data)) as stream:
                data = _read_bounded(stream, name, limit)
        elif data.startswith(ZIP_SIGNATURE):
            with _translate_archive_errors(name), zipfile.ZipFile(io.BytesIO(data)) as archive:
                if _WORKBOOK_PARTS.intersection(archive.namelist()):
                    _check_size(sum(part.file_size for part in archive.infolist()), name, limit)
                    _check_sheets(archive, name, min(MAX_SHEET_CELLS, get_max_cell_count(limit)))
                    return data, name
                member = _select_member(archive, name, prefer)
                _check_size(archive.getinfo(member).file_size, name, limit)
                with archive.open(member) as part:  # The declared size may be false.
                    data = _read_bounded(part, name, limit)
                name = f"{name} ({format_list([member])})"
        else:
            return data, name
    raise EvenhandError(
        f"{name} is nested in more than {MAX_ARCHIVE_DEPTH} archives. Unpack it first."
    )


@contextlib.contextmanager
def _translate_archive_errors(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, RuntimeError, zlib.error, zipfile.BadZipFile) as error:
        raise EvenhandError(
            f"Cannot unpack {name}: it is truncated, corrupt or encrypted. "
            "Fetch it again, or unpack it yourself."
        ) from error


def _check_size(size: int, name: str, limit: int) -> None:
    if size > limit:
        raise EvenhandError(
            f"{name} unpacks to more than the limit of {limit / 2**20:,g} MiB. "
            "Unpack it yourself, and give the table as CSV or Parquet."
        )


def _check_sheets(archive: zipfile.ZipFile, name: str, max_cell_count: int) -> None:
    """Bound each sheet's extent: it loads densely, so one distant cell can exhaust memory."""
    for part in archive.namelist():
        height, letters, overlap = 0, set(), b""
        # Every part is read: the workbook parser would not stop at a part's declared size.
        with archive.open(part) as stream:
            while chunk := stream.read(_CHUNK_BYTES):
                if part.startswith("xl/worksheets/"):
                    for cell in _FILLED_CELL.finditer(overlap + chunk):
                        letters.add(cell[1])
                        height = max(height, int(cell[2]))
                    overlap = chunk[-200:]  # A cell's tag may span two chunks.
        last_column = max(letters, key=lambda column: (len(column), column), default=b"")
        width = sum((letter - 64) * 26**power for power, letter in enumerate(last_column[::-1]))
        if height * width > max_cell_count:
            raise EvenhandError(
                f"A sheet of {name} spans more than {max_cell_count:,} cells. "
                "Clear any stray cell far from the table, or save it as CSV."
            )


def _read_bounded(stream: IO[bytes] | gzip.GzipFile, name: str, limit: int) -> bytes:
    """Past `_MAX_UNMEASURED_BYTES`, the size is checked in a first pass that stores nothing."""
    buffer, size = io.BytesIO(), 0
    while chunk := stream.read(_CHUNK_BYTES):
        size += len(chunk)
        _check_size(size, name, limit)
        if size <= _MAX_UNMEASURED_BYTES:
            buffer.write(chunk)
    if buffer.tell() < size:
        stream.seek(buffer.tell())
        shutil.copyfileobj(stream, buffer, _CHUNK_BYTES)
    return buffer.getvalue()


def _select_member(archive: zipfile.ZipFile, name: str, prefer: Sequence[str]) -> str:
    paths = {member: PurePosixPath(member.lower()) for member in archive.namelist()}
    files = [
        member
        for member, path in paths.items()
        if not member.endswith("/") and not path.name.startswith((".", *_DOCUMENTATION_PREFIXES))
    ]
    for pattern in prefer:
        if matches := [member for member in files if paths[member].match(pattern)]:
            depth = min(member.count("/") for member in matches)
            files = [member for member in matches if member.count("/") == depth]
            break
    if len(files) != 1:
        raise EvenhandError(
            f"{name} holds {format_list(files) or 'no table'}. Unpack it, and name one file."
        )
    return files[0]
