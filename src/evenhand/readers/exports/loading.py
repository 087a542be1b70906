"""Load one user's export: a site's zip archive, a table, or a list of titles."""

import glob
import io
import os
import re
import zipfile
from dataclasses import replace

import polars as pl

from evenhand.data.tables import column_names
from evenhand.data.tables.archives import ZIP_SIGNATURE, convert_to_utf8, read_bytes, unpack_archive
from evenhand.data.tables.table import JSON_START, Table, Upload, parse_table, read_table
from evenhand.readers.exports.formats import FORMATS, GENERIC_FORMAT, detect_format
from evenhand.readers.exports.rows import Export, mark_homonyms, parse_export
from evenhand.utils.errors import EvenhandError
from evenhand.utils.files import PathLike, parse_path

MAX_EXPORT_BYTES = 2**30  # Fifteen years of Spotify take about 0.3 GB.
MAX_PART_COUNT = 500
_PART_NAME = re.compile(
    r"(?i)(?:^|/)((ratings|watched|watchlist)\.csv|(streaming_?history|endsong)[^/]*\.json)$"
)
# Spotify's file names include the medium: video, podcast, audiobook.
_EXCLUDED_PART_NAME = re.compile(
    r"(?i)(^|/)(deleted|orphaned|likes|lists)/|history_(?!music|audio(?!book))[a-z][^/]*$"
)
_JSON_FIELD = re.compile(r'(?m)(?:^|[{,])\s*"\w+"\s*:\s*(?:["\d\[{]|null|true|false)')
_KNOWN_COLUMNS = {
    key for spec in (*FORMATS, GENERIC_FORMAT) for keys in spec.columns.values() for key in keys
}


def read_export(source: object, name: str = "", *, limit: int = MAX_EXPORT_BYTES) -> Export:
    """Read one user's export from Letterboxd, IMDb, Goodreads, BoardGameGeek or Spotify.

    Args:
        source: A path, a table, an `Upload` or a file's bytes. A list of titles also works.
        name: The file name, used in messages and to recognize a watchlist.
        limit: The maximum size in bytes, before and after decompression.

    Returns:
        The parsed export, which can be passed wherever its path can.

    Raises:
        EvenhandError: If `source` is unreadable, exceeds `limit` or contains no items.
    """
    if isinstance(source, Export):
        return source
    if isinstance(source, Upload):
        return read_export(source.data, name or source.name, limit=min(limit, source.limit))
    if isinstance(source, str | os.PathLike):
        name = name or os.fspath(source)
        if (path := parse_path(source)).is_file():  # Otherwise `read_bytes` reports the cause.
            _check_size(path.stat().st_size, name, limit)
        source = read_bytes(source)
    if isinstance(source, bytes):
        export = _parse_file(source, name or "The export", limit)
    else:
        export = parse_export(read_table(source), name)
    if export.rows.is_empty():
        raise EvenhandError(
            f"{export.name} names no item. {' '.join(export.notes)} Give a file with titles or ids."
        )
    return export


def _parse_file(data: bytes, name: str, limit: int) -> Export:
    _check_size(len(data), name, limit)
    parts = _list_parts(data)
    if not parts:
        return _parse_part(*unpack_archive(data, name, limit=limit), limit)
    if len(parts) > MAX_PART_COUNT:
        raise EvenhandError(
            f"{name} has more than {MAX_PART_COUNT} parts. Give one person's export."
        )
    _check_size(sum(part.file_size for part in parts), name, limit)
    exports, size = [], 0
    for part in parts:
        content, part_name = unpack_archive(
            data, name, prefer=[glob.escape(part.filename.lower())], limit=limit
        )
        _check_size(size := size + len(content), name, limit)  # A part may be compressed.
        if b"{" in content[:100] or b"\n" in content.strip(b"[] \r\n"):  # It has at least one row.
            exports.append(_parse_part(content, part_name, limit))
    if len({export.site for export in exports}) != 1:
        raise EvenhandError(
            f"{name} holds no ratings, plays or watchlist of one site. Export again."
        )
    notes = tuple(note for export in exports for note in export.notes)
    rows = pl.concat(export.rows for export in exports)
    return replace(
        min(exports, key=lambda export: export.kind is None),
        name=name,
        # URIs are comparable between parts only if some occur in more than one.
        rows=mark_homonyms(rows) if rows["uri"].drop_nulls().is_duplicated().any() else rows,
        notes=notes if len(notes) < 3 else (*notes[:2], "Likewise in the other parts."),
        time_error=max(export.time_error for export in exports),
    )


def is_export(path: PathLike) -> bool:
    """Return whether the file at `path` starts like a supported site's export."""
    try:
        if not parse_path(path).is_file():  # A pipe can be read only once.
            return False
        with parse_path(path).open("rb") as file:
            start = file.read(4096)
    except OSError, ValueError:
        return False
    if start.startswith(ZIP_SIGNATURE):
        return any(
            not part.filename.endswith("ratings.csv") for part in _list_parts(read_bytes(path))
        )
    return (
        detect_format(re.split("[,;\t\r\n:]", start.decode("ascii", "ignore")))
        is not GENERIC_FORMAT
    )


def _check_size(size: int, name: str, limit: int) -> None:
    if size > limit:
        raise EvenhandError(
            f"{name} holds more than the limit of {limit / 2**20:,g} MiB. "
            "Give only the file of ratings, or the most recent part."
        )


def _list_parts(data: bytes) -> list[zipfile.ZipInfo]:
    """List the archive members that hold ratings, watched items, plays or a watchlist."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            parts = [part for part in archive.infolist() if _PART_NAME.search(part.filename)]
    except zipfile.BadZipFile, ValueError, NotImplementedError:
        return []  # Not a zip archive, or a corrupt one that `unpack_archive` reports.
    parts.sort(key=lambda part: part.filename)
    return [part for part in parts if not _EXCLUDED_PART_NAME.search(part.filename)]


def _has_header(cells: pl.DataFrame) -> bool:
    if cells.width == 1:
        return column_names.normalize_name(cells[0, 0]) in (
            *column_names.ITEMS,
            "id",
            "name",
            "imdbid",
        )
    return column_names.starts_with_header(cells, list(_KNOWN_COLUMNS))


def _parse_part(data: bytes, name: str, limit: int) -> Export:
    try:
        table = _parse_title_list(data, name) or parse_table(
            data, name, has_header=_has_header, limit=limit
        )
    except EvenhandError as error:
        if isinstance(error.__cause__, pl.exceptions.PolarsError):  # Its message quotes the file.
            raise EvenhandError(f"{name} is truncated or corrupt. Export it again.") from None
        raise
    return parse_export(table, name)


def _parse_title_list(data: bytes, name: str) -> Table | None:
    """Parse one title per line, with no delimiter. Return None for any other format."""
    if data.startswith((ZIP_SIGNATURE, b"PAR1", b"\xd0\xcf")) or JSON_START.match(data):
        return None
    data = convert_to_utf8(data, name)
    if JSON_START.match(data):  # It had a byte-order mark.
        return None
    text = data.decode()
    if text.strip() == "[]":
        raise EvenhandError(f"{name} is an empty list. Give a file with at least one entry.")
    if _JSON_FIELD.search(text[:20_000]):  # Its private fields must not be read as titles.
        raise EvenhandError(
            f"{name} holds JSON, but does not start as a list of plays or ratings. "
            "Give the file as it was exported."
        )
    head = [line for line in text[:20_000].splitlines() if line.strip()][:60]
    cells = [re.split(r"\t|;|::|\||,", line) for line in head]
    has_header = any(
        len(_KNOWN_COLUMNS.intersection(map(column_names.normalize_name, row))) > 1 for row in cells
    )
    # In a title a comma has a space after it, or digits on both sides.
    delimited_count = sum(
        bool(re.search(r"[\t;|]|::|,\S|, [\d.]+$|^\d+ [\d.]+$", line)) for line in head
    )
    if not head or has_header or "\0" in text or 2 * delimited_count > len(head):
        return None
    lines = pl.DataFrame({"0": text.splitlines()}).select(
        pl.nth(0).str.strip_chars().str.replace('^"(.*)"$', "$1").str.replace_all('""', '"')
    )
    table = Table(name, lines, ("item",), range(1, len(lines) + 1), "line")
    table = table.filter_rows((lines["0"] != "").to_numpy())
    return table.promote_header(0) if _has_header(table.frame) else table
