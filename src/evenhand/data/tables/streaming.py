"""Streaming a table as consecutive blocks, each parsed as `read_table` would parse it."""

import codecs
import contextvars
import gzip
import io
import itertools
import os
import re
import zlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import numpy as np
import polars as pl

from evenhand.data.tables.decoding import choose_encoding, transcode_to_utf8
from evenhand.data.tables.table import HeaderPredicate, Table, parse_utf8_table, read_table
from evenhand.utils.errors import EvenhandError, format_value
from evenhand.utils.files import parse_path

type Blocks = Iterator[tuple[Table, float]]
"""Each block, and the fraction of the source read so far."""

BLOCK_ROWS = 250_000
BLOCK_BYTES = 3_000_000
_HEAD_LINES = 200  # More than the parser inspects for the separator, preamble and header.
_MAX_CELL_LENGTH = 200_000
_MAX_LINE_LENGTH = 1_000_000
_UTF_16_BOMS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_NON_DELIMITED_START = re.compile(
    rb'PAR1|PK\x03\x04|\x1f\x8b|(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"|[^\0]*\0'
)


def iter_table_blocks(source: object, has_header: HeaderPredicate) -> Blocks:
    """Stream delimited text, Parquet files or a lazy frame. Other sources load whole."""
    if isinstance(source, pl.LazyFrame):
        return _iter_frame_blocks(source, "The table", first_row=0)
    if isinstance(source, str | os.PathLike):
        path, name = parse_path(source), os.fspath(source)
        if path.is_dir() and (files := _list_parquet_files(path)):
            return _iter_frame_blocks(pl.scan_parquet(files, glob=False), name, first_row=1)
        if path.is_file() and os.access(path, os.R_OK):
            # The consumer may iterate in another thread, outside the caller's `use_encoding`.
            context, blocks = contextvars.copy_context(), _iter_file_blocks(path, name, has_header)
            return iter(lambda: context.run(next, blocks, None), None)
    return _iter_slices(read_table(source, has_header=has_header))


def _list_parquet_files(directory: Path) -> list[Path]:
    """List Parquet files, skipping names that start with _ or . as Spark and Arrow do."""

    def raise_unreadable(error: OSError) -> None:  # `rglob` would skip the directory's rows.
        raise EvenhandError(
            f"Cannot read {error.filename}: {error.strerror}. Check its permissions."
        ) from error

    files: list[Path] = []
    for parent, subdirectories, file_names in directory.walk(on_error=raise_unreadable):
        subdirectories[:] = [name for name in subdirectories if name[0] not in "_."]
        files += (parent / name for name in file_names if name[0] not in "_.")
    return sorted(file for file in files if file.suffix == ".parquet")


def _iter_slices(table: Table) -> Blocks:
    for start in range(0, table.frame.height, BLOCK_ROWS):
        rows = slice(start, start + BLOCK_ROWS)
        block = replace(table, frame=table.frame[rows], line_numbers=table.line_numbers[rows])
        yield block, min(1, rows.stop / table.frame.height)


def _iter_frame_blocks(frame: pl.LazyFrame, name: str, first_row: int) -> Blocks:
    try:
        row_count, read_count = frame.select(pl.len()).collect().item(), 0
        for rows in frame.collect_batches(chunk_size=BLOCK_ROWS):
            lines = range(first_row + read_count, first_row + read_count + len(rows))
            table = Table(name, rows, tuple(rows.columns), lines).drop_blank_rows()
            read_count += len(rows)
            if table.frame.height:
                yield table, read_count / row_count
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        cause = format_value(str(error).partition("\n")[0], 120)
        raise EvenhandError(f"Cannot read {name}: {cause}. Save or fetch it again.") from error


def _iter_file_blocks(path: Path, name: str, has_header: HeaderPredicate) -> Blocks:
    with path.open("rb") as file:
        signature = file.peek(4)[:4]
        if signature == b"PAR1":
            yield from _iter_frame_blocks(pl.scan_parquet(path, glob=False), name, first_row=1)
            return
        stream = gzip.GzipFile(fileobj=file) if signature.startswith(b"\x1f\x8b") else file
        try:
            start = stream.read(4096)
            stream.seek(0)
            is_utf16 = start.startswith(_UTF_16_BOMS)
            if not is_utf16 and _NON_DELIMITED_START.match(start):
                yield from _iter_slices(read_table(name, has_header=has_header))
                return
            chunks = _iter_chunks(stream, is_utf16, name)  # type: ignore[arg-type]
            for table in _parse_chunks(chunks, name, has_header):
                yield table, 1 if file.closed else file.tell() / path.stat().st_size
        except (gzip.BadGzipFile, EOFError, zlib.error, UnicodeError) as error:
            raise EvenhandError(
                f"Cannot read {name}: it is truncated or corrupt. Save or fetch it again."
            ) from error


def _iter_chunks(stream: BinaryIO, is_utf16: bool, name: str) -> Iterator[bytes]:
    """Yield complete rows as UTF-8: the head, then blocks. One encoding applies to all."""
    # Latin-1 round-trips any bytes, so their encoding can be detected later.
    with io.TextIOWrapper(stream, "utf-16" if is_utf16 else "latin-1") as text:

        def read_line() -> str:
            if len(line := text.readline(_MAX_LINE_LENGTH + 1)) > _MAX_LINE_LENGTH:
                raise EvenhandError(
                    f"{name} has a line longer than the limit of {_MAX_LINE_LENGTH:,} characters. "
                    "Give each row a line of its own."
                )
            return line

        encoding = None
        chunk = "".join(itertools.islice(iter(read_line, ""), _HEAD_LINES))
        while True:
            continuation, length, quote_count = [], 0, chunk.count('"')
            while quote_count % 2 and length < _MAX_CELL_LENGTH and (line := read_line()):
                continuation.append(line)
                length, quote_count = length + len(line), quote_count + line.count('"')
            data = "".join([chunk, *continuation]).encode("utf-8" if is_utf16 else "latin-1")
            if not is_utf16 and not data.isascii():
                encoding = encoding or choose_encoding(data, name)[0]
                data = transcode_to_utf8(data, encoding, name)
            yield data
            if not (chunk := text.read(BLOCK_BYTES) + read_line()):
                return


def _parse_chunks(
    chunks: Iterator[bytes], name: str, has_header: HeaderPredicate
) -> Iterator[Table]:
    """Parse each chunk appended to the file's head, so all share a separator and header."""
    head = next(chunks)
    table = parse_utf8_table(head + (chunk := next(chunks, b"")), name, has_header)
    yield table
    head_line_count, line_offset = head.count(b"\n"), chunk.count(b"\n")
    is_header_present = table.header is not None
    for chunk in chunks:
        try:
            table = parse_utf8_table(head + chunk, name, lambda cells: is_header_present)
        except EvenhandError as error:
            raise _shift_error_line(error, name, line_offset) from error
        lines = table.get_line_array()
        start = int(np.searchsorted(lines, head_line_count, side="right"))
        if start < len(lines):
            yield replace(
                table, frame=table.frame[start:], line_numbers=lines[start:] + line_offset
            )
        line_offset += chunk.count(b"\n")


def _shift_error_line(error: EvenhandError, name: str, line_offset: int) -> EvenhandError:
    """Return `error` with `line_offset` added to its line number."""
    pattern = rf"(?<=^{re.escape(name)}, line )\d+"
    return EvenhandError(re.sub(pattern, lambda line: str(int(line[0]) + line_offset), str(error)))
