"""Parsing delimited text or sheet rows into a grid, without the preamble and empty rows."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from evenhand.utils.arrays import Ints
from evenhand.utils.errors import EvenhandError, format_count
from evenhand.utils.jit import make_slices, run_in_threads

type Row = tuple[int, list[str]]  # The starting line number, and the cells.

MAX_COLUMN_COUNT = 200_000
_DOUBLE_COLON = "\x1f"  # Replaces MovieLens's "::", as parsers take one character.
_SEPARATORS = (_DOUBLE_COLON, "\t", ";", "|", ",")  # Ties go to the rarer one in text.
_HEAD_ROWS = 60
_BATCH_CELLS = 500_000
_FAST_PATH_BYTES = 100_000
_CACHE_BLOCK_BYTES = 1 << 18
_PYTHON_ONLY_WHITESPACE = b"\x1c\x1d\x1e\x1f"  # `str.strip` removes these, and polars does not.
_CODE_FENCE = re.compile(rb"^```\w* *$", re.MULTILINE)
_NUMBER = re.compile(r"[-+]?(\d++[.,]?\d*+|[.,]\d+)([eE][-+]?\d+)?")


@dataclass(frozen=True)
class Grid:
    """Text cells, null where blank. The first row may be a header."""

    cells: pl.DataFrame
    line_numbers: Ints | range  # where each row starts in the file
    preamble: tuple[str, ...] = ()  # the rows above the table
    separator: str = ""


def is_number(text: str) -> bool:
    """Return whether `text` is a number, with a decimal point or comma."""
    return _NUMBER.fullmatch(text) is not None


def parse_delimited(data: bytes, name: str) -> Grid:
    """Parse UTF-8 text, detecting its separator. `name` identifies the file in errors."""
    if b"\0" in data:
        line = data.count(b"\n", 0, data.index(b"\0")) + 1
        raise EvenhandError(
            f"{name} is not a table: line {line} holds a NUL byte. "
            "Give CSV, xlsx, Parquet or JSON Lines."
        )
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if data.startswith(b"```"):  # A Markdown code fence, as pasted from a chat.
        data = _CODE_FENCE.sub(b"", data)
    separator = _detect_separator(data)
    if separator == _DOUBLE_COLON:
        data = data.replace(b"::", separator.encode())
    elif separator != " ":
        data = _strip_quote_padding(data, separator)
    if len(data) > _FAST_PATH_BYTES and (grid := _parse_regular_grid(data, name, separator)):
        return grid
    try:
        return build_grid(_iter_rows(data, separator, use_quoting=True), name, separator)
    except csv.Error as error:
        if separator in ",;":
            raise EvenhandError(
                f"{name}, {error}. Put the whole cell in quotes, and double any quote inside it."
            ) from error
    try:
        # Tabs and bars are often written with no quoting, as in: "Weird Al" Yankovic.
        return build_grid(_iter_rows(data, separator, use_quoting=False), name, separator)
    except csv.Error as error:
        raise EvenhandError(f"{name}, {error}. Shorten that cell.") from error


def build_grid(rows: Iterable[Row], name: str, separator: str = "") -> Grid:
    """Build a grid from rows of stripped cells, rejecting a row of the wrong width."""
    filled = (row for row in rows if any(row[1]))
    head = list(itertools.islice(filled, _HEAD_ROWS))
    if not head:
        raise EvenhandError(f"{name} is empty. Give a table with at least one row.")
    preamble_count = _count_preamble_rows(head)
    preamble = tuple(" ".join(cells).strip() for _, cells in head[:preamble_count])
    first_line, first = head[preamble_count]
    width, min_width = len(first), _get_filled_width(first)
    if width > MAX_COLUMN_COUNT:
        raise EvenhandError(
            f"{name} has more than {MAX_COLUMN_COUNT:,} columns. Give it with a row for each value."
        )
    body = itertools.chain(head[preamble_count:], filled)
    batches, line_numbers = [], []
    while batch := list(itertools.islice(body, _BATCH_CELLS // width)):
        for line, cells in batch:
            if len(cells) == width:
                continue
            if len(cells) < min_width or any(cells[width:]):
                raise EvenhandError(
                    f"{name}, line {line}: {format_count(len(cells), 'cell')}, where line "
                    f"{first_line} has {width}. Give every row the same cells, and quote any cell "
                    "that holds the separator."
                )
            cells[:] = cells[:width] + [""] * (width - len(cells))
        columns = zip(*(cells for _, cells in batch), strict=True)
        series = [
            pl.Series(str(index), [cell or None for cell in column], pl.String)
            for index, column in enumerate(columns)
        ]
        batches.append(pl.DataFrame(series))
        line_numbers.append(np.array([line for line, _ in batch]))
    return Grid(pl.concat(batches), np.concatenate(line_numbers), preamble, separator)


def _strip_quote_padding(data: bytes, separator: str) -> bytes:
    """Remove whitespace around quoted cells, which `csv` rejects or reads as part of the cell."""
    if b'"' not in data:
        return data
    spaces = [space.encode() for space in " \t\xa0" if space != separator]
    if not any(b'"' + space in data or space + b'"' in data for space in spaces):
        return data
    padding, boundary = b"(?:%b)*+" % b"|".join(spaces), rb"[^\n%b]" % separator.encode()
    cell = rb'(?<!%b)%b("(?:[^"]++|"")*+")%b(?!%b)' % (boundary, padding, padding, boundary)
    return re.sub(cell, rb"\1", data)


def _iter_rows(data: bytes, separator: str, *, use_quoting: bool) -> Iterator[Row]:
    reader = csv.reader(
        io.TextIOWrapper(io.BytesIO(data), "utf-8", newline=""),
        delimiter=separator,
        quoting=csv.QUOTE_MINIMAL if use_quoting and separator != _DOUBLE_COLON else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=True,
    )
    line = 1
    try:
        for cells in reader:
            yield line, [cell.strip() for cell in cells]
            line = reader.line_num + 1
    except csv.Error as error:
        cause = "a cell is too long" if "limit" in str(error) else "a quote does not end its cell"
        raise csv.Error(f"line {line}: {cause}") from error


def _detect_separator(data: bytes) -> str:
    """Return the separator that gives the most leading rows the same cell count."""
    stream = (line for line in io.BytesIO(data) if line.strip())
    head = [
        line[:_FAST_PATH_BYTES].decode(errors="ignore") for line in itertools.islice(stream, 60)
    ]
    text = re.sub(r'(?<![^\n,;\t| \xa0])"(?:[^"]|"")*+"', "q", "".join(head))
    lines = text.replace("::", _DOUBLE_COLON).strip("\n").split("\n")

    def count_consistent_lines(separator: str) -> int:
        counts = Counter(line.count(separator) for line in lines if separator in line)
        return max(counts.values(), default=0)

    best = max(_SEPARATORS, key=count_consistent_lines)
    if count_consistent_lines(best):
        return best
    words = [line.split() for line in lines]
    is_space_delimited = len(set(map(len, words))) == 1 and any(map(is_number, words[-1]))
    return " " if is_space_delimited else ","


def _get_filled_width(cells: list[str]) -> int:
    """Return a row's cell count, excluding trailing blanks."""
    return max(index for index, cell in enumerate(cells) if cell) + 1


def _count_preamble_rows(head: list[Row]) -> int:
    """Count the rows above the table: comments, single cells, and detached short rows."""
    widths = [_get_filled_width(cells) for _, cells in head]
    count = 0
    for index, (line, cells) in enumerate(head[:-1]):
        next_line, next_cells = head[index + 1]
        is_short = max(widths[count : index + 1]) < widths[index + 1]
        is_single_cell = sum(map(bool, cells)) == 1 and (bool(cells[0]) or next_cells[0] == "")
        is_comment = cells[0].startswith("# ")
        if index == count and (
            is_comment or (is_single_cell and max(widths[index:]) > widths[index])
        ):
            count += 1
        elif is_short and not any(map(is_number, next_cells)):
            # One row that is too long must not turn the rows above the table into a title.
            below = [len(row) for _, row in head[index + 2 :]]
            is_table = below.count(len(next_cells)) > max(index - count, len(below) / 2)
            if is_table and (next_line > line + 1 or len(cells) < len(next_cells)):
                return index + 1
        elif not is_short and widths[index] == max(widths):
            break
    return count


def _count_bytes(body: memoryview, separator: str) -> tuple[int, int, int]:
    """Count the newlines, the separators, and the other bytes that may be padding or quotes."""
    codes, counts = np.frombuffer(body, np.int8), np.zeros(3, np.int64)
    for block in make_slices(len(codes), _CACHE_BLOCK_BYTES):
        chunk = codes[block]
        # As int8, non-ASCII bytes are negative, so they precede the quote as whitespace does.
        masks = chunk == ord("\n"), chunk == ord(separator), chunk <= ord('"')
        counts += [np.count_nonzero(mask) for mask in masks]
    newline_count, separator_count, low_count = counts.tolist()
    padding_count = low_count - newline_count - (separator_count if separator <= '"' else 0)
    return newline_count, separator_count, padding_count


def _unquote_cells(cells: pl.DataFrame, quote_count: int) -> pl.DataFrame | None:
    """Return None if a cell opens a quote, but is not exactly one well-formed quoted text."""
    columns = pl.all()
    starts_quote = columns.str.starts_with('"')
    is_enclosed = starts_quote & columns.str.ends_with('"') & (columns != '"')
    if 2 * sum(cells.select(is_enclosed.sum()).row(0)) == quote_count:  # No inner quote: faster.
        return cells.select(columns.str.strip_chars('"'))
    is_valid = columns.str.contains(r'^(?:"(?:[^"]|"")*"$| *(?:[^ "]|$))')
    if not all(cells.select(is_valid.all()).row(0)):
        return None
    text = columns.str.strip_prefix('"').str.strip_suffix('"').str.replace_all('""', '"')
    return cells.select(pl.when(starts_quote).then(text).otherwise(columns))


def _parse_regular_grid(data: bytes, name: str, separator: str) -> Grid | None:
    """Parse with polars, the fast path. Return None where `_iter_rows` could give other cells."""
    try:
        rows = _iter_rows(data, separator, use_quoting=True)
        head = build_grid(itertools.islice(rows, _HEAD_ROWS), name, separator)
        first_line, width = int(head.line_numbers[0]), head.cells.width
        start = sum(map(len, itertools.islice(io.BytesIO(data), first_line - 1)))
        end = max(0, len(data) - 1000) + len(data[-1000:].rstrip(b"\n"))
        cells, byte_counts = run_in_threads(
            lambda: pl.read_csv(
                data[start:],
                has_header=False,
                separator=separator,
                quote_char=None,  # polars accepts malformed quotes, and drops them.
                schema=head.cells.schema,
            ),
            lambda: _count_bytes(memoryview(data)[start:end], separator),
        )
    except csv.Error, EvenhandError, pl.exceptions.PolarsError:
        return None
    newline_count, separator_count, padding_count = byte_counts
    count = newline_count + 1
    # polars pads a short row silently, so the separators are counted.
    if cells.height < count or separator_count != count * (width - 1):
        return None
    cells = cells.head(count)
    if separator == " " and any(column.has_nulls() for column in cells.get_columns()[:-1]):
        return None  # `csv` reads consecutive spaces as one separator.
    if padding_count:
        if any(code in data for code in _PYTHON_ONLY_WHITESPACE if code != ord(separator)):
            return None
        if separator != _DOUBLE_COLON and b'"' in data:
            if (unquoted := _unquote_cells(cells, data.count(b'"', start))) is None:
                return None
            cells = unquoted
        cells = cells.select(pl.all().str.strip_chars().replace("", None))
    is_blank_row = pl.all_horizontal(pl.all().is_null())
    if all(column.has_nulls() for column in cells) and cells.select(is_blank_row.any()).item():
        return None
    return Grid(cells, range(first_line, first_line + count), head.preamble, separator)
