"""Reading any file or frame as a polars table that tracks each row's source location."""

import io
import os
import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from evenhand.data.ids import Id, coerce_id, format_id
from evenhand.data.tables.archives import (
    MAX_UNPACKED_BYTES,
    ZIP_SIGNATURE,
    decode_text,
    get_max_cell_count,
    read_bytes,
    unpack_archive,
)
from evenhand.data.tables.delimited import Grid, build_grid, parse_delimited
from evenhand.utils.arrays import Bools, Ints
from evenhand.utils.errors import EvenhandError, format_list, format_value

type HeaderPredicate = Callable[[pl.DataFrame], bool]

MAX_JSON_DEPTH = 32
XLS_SIGNATURE = b"\xd0\xcf\x11\xe0"
JSON_START = re.compile(rb'\s*(\[\s*)?\{\s*"')
_JSON_KEY = re.compile(rb'"((?:[^"\\]|\\.)*+)"?(\s*:)?')


@dataclass(frozen=True)
class Upload:
    """An in-memory file, which every reader accepts instead of a path. It never touches disk.

    Args:
        data: The file's contents, from which its format is detected.
        name: The name that messages use for the file.
        limit: Maximum bytes of the file, of its extracted contents, and of its cells at 8 each.
    """

    data: bytes = field(repr=False)
    name: str = "The upload"  # for messages only
    limit: int = MAX_UNPACKED_BYTES

    def unpack_archive(self, prefer: Sequence[str] = ()) -> Upload:
        """Extract the table from a gzip or zip archive.

        Args:
            prefer: Patterns of the file names to select from a zip archive, in order of precedence.

        Returns:
            The extracted file, or this file's contents if it is not an archive.

        Raises:
            EvenhandError: If the archive is corrupt, exceeds `limit` or has no single table.
        """
        return Upload(
            *unpack_archive(self.data, self.name, prefer=prefer, limit=self.limit), self.limit
        )


FileSource = str | os.PathLike | Upload  # type: ignore[type-arg]  # for isinstance


def load_file(source: str | os.PathLike[str] | Upload) -> Upload:
    """Read a path into an `Upload`, or check an `Upload` against its size limit."""
    if not isinstance(source, Upload):
        return Upload(read_bytes(source), os.fspath(source))
    if len(source.data) > source.limit:
        raise EvenhandError(
            f"{source.name} is larger than the limit of {source.limit / 2**20:,g} MiB. "
            "Give a smaller file."
        )
    return source


@dataclass(frozen=True)
class Table:
    """Rows of data. Cells of text files and sheets are text, and null where blank.

    Columns are addressed by index, since a header may repeat a name or leave one blank.
    """

    name: str  # for messages
    frame: pl.DataFrame
    header: tuple[Id, ...] | None
    line_numbers: Ints | range  # each row's number in its source
    row_noun: str = "row"
    separator: str = ""
    notes: tuple[str, ...] = ()
    preamble: tuple[str, ...] = ()  # the rows above the header

    def get_column(self, index: int) -> pl.Series:
        """Return the column at `index`."""
        return self.frame.to_series(index)

    def format_column(self, index: int) -> str:
        """Format a column's name or 1-based number for a message."""
        label = self.header[index] if self.header else ""
        return f"column {index + 1 if label == '' else format_value(label)}"

    def format_location(self, row: int, column: int | None = None) -> str:
        """Format the source location of a row or cell for a message."""
        location = f"{self.name}, {self.row_noun} {self.line_numbers[row]}"
        return location if column is None else f"{location}, {self.format_column(column)}"

    def filter_rows(self, mask: Bools) -> Table:
        """Return the rows that `mask` selects."""
        if mask.all():
            return self
        return replace(
            self, frame=self.frame.filter(mask), line_numbers=self.get_line_array()[mask]
        )

    def get_line_array(self) -> Ints:
        """Return `line_numbers` as an array."""
        lines = self.line_numbers
        return np.arange(lines.start, lines.stop) if isinstance(lines, range) else lines

    def drop_blank_rows(self) -> Table:
        """Return the rows that have a non-null cell."""
        if not self.frame.width or not all(column.has_nulls() for column in self.frame):
            return self
        return self.filter_rows(
            self.frame.select(pl.any_horizontal(pl.all().is_not_null()))[:, 0].to_numpy()
        )

    def select_columns(self, columns: Sequence[int]) -> Table:
        """Return the columns at the indices `columns`."""
        header = self.header and tuple(self.header[index] for index in columns)
        return replace(self, frame=self.frame[:, list(columns)], header=header)

    def promote_header(self, row: int) -> Table:
        """Return the rows below `row`, with that row as their header."""
        header, rest = tuple(str(cell or "") for cell in self.frame.row(row)), slice(row + 1, None)
        return replace(
            self, frame=self.frame[rest], header=header, line_numbers=self.line_numbers[rest]
        )

    def to_named_frame(self) -> pl.DataFrame:
        """Return the frame under the header's names, numbering blank and duplicate ones."""
        names: dict[str, None] = {}
        for index, label in enumerate(self.header or [""] * self.frame.width):
            name = str(label)
            while not name or name in names:
                name = f"{name or 'column'}_{index + 1}"
            names[name] = None
        return self.frame.rename(dict(zip(self.frame.columns, names, strict=True)))


def read_table(
    source: object, *, has_header: HeaderPredicate | None = None, prefer: Sequence[str] = ()
) -> Table:
    """Read a path, an upload, or a pandas, polars or Arrow table. See `parse_table`."""
    if isinstance(source, FileSource):
        file = load_file(source)
        return parse_table(
            file.data, file.name, has_header=has_header, prefer=prefer, limit=file.limit
        )
    if is_pandas(source):
        return _convert_pandas_frame(source)
    if isinstance(source, pl.LazyFrame):
        source = source.collect()
    if not hasattr(source, "__arrow_c_stream__"):
        raise EvenhandError(
            f"Cannot read a {type(source).__name__} as a table. "
            "Give a path, or a pandas, polars or Arrow table."
        )
    return _load_frame(lambda: pl.DataFrame(source), "The table", "Arrow", row_base=0)


def parse_table(
    data: bytes,
    name: str,
    *,
    has_header: HeaderPredicate | None = None,
    prefer: Sequence[str] = (),
    limit: int = MAX_UNPACKED_BYTES,
) -> Table:
    """Parse a file's bytes, detecting the format from the content. `name` is for messages.

    `has_header` inspects the cells of a text file or sheet; by default the first row is the header.
    `prefer` and `limit` are passed to `unpack_archive`.
    """
    data, name = unpack_archive(data, name, prefer=prefer, limit=limit)
    if data.startswith(b"PAR1"):
        return _load_frame(lambda: _read_parquet(data, name, limit), name, "Parquet")
    if data.startswith((ZIP_SIGNATURE, XLS_SIGNATURE)):
        return _parse_workbook(data, name, has_header)
    data, notes = decode_text(data, name)
    table = parse_utf8_table(data, name, has_header, limit)
    return replace(table, notes=(*notes, *table.notes))


def parse_utf8_table(
    data: bytes, name: str, has_header: HeaderPredicate | None, limit: int = MAX_UNPACKED_BYTES
) -> Table:
    """Parse JSON or delimited text that is already UTF-8."""
    if start := JSON_START.match(data):
        check_nesting(data, name)
        if limit < MAX_UNPACKED_BYTES:  # Each new key is a column as long as the file.
            keys = {key for key, colon in _JSON_KEY.findall(data) if colon}
            _check_cells(data.count(b"{") * len(keys), name, limit)
        read = pl.read_json if start[1] else pl.read_ndjson
        return _load_frame(
            lambda: read(io.BytesIO(data), infer_schema_length=None), name, "JSON Lines"
        )
    return _convert_grid(parse_delimited(data, name), name, "line", has_header)


def is_pandas(source: object) -> bool:
    """Return whether `source` is a pandas frame, without importing pandas."""
    return "pandas" in sys.modules and isinstance(source, sys.modules["pandas"].DataFrame)


def _check_cells(cell_count: int, name: str, limit: int) -> None:
    if cell_count > get_max_cell_count(limit):
        raise EvenhandError(
            f"{name} has more than the limit of {get_max_cell_count(limit):,} cells. Give a "
            "smaller table."
        )


def _read_parquet(data: bytes, name: str, limit: int) -> pl.DataFrame:
    if limit < MAX_UNPACKED_BYTES:  # A few bytes can encode any number of equal rows.
        table = pl.scan_parquet(data)
        height = table.select(pl.len()).collect().item()
        _check_cells(height * len(table.collect_schema()), name, limit)
    return pl.read_parquet(data)


def check_nesting(json: bytes, name: str) -> None:
    """Reject JSON deeper than `MAX_JSON_DEPTH`: polars overflows its stack on deep nesting."""
    ignored = bytes(set(range(256)) - set(b'"[]{}'))
    unescaped = json.replace(b"\\\\", b"").replace(b'\\"', b"")
    tokens = np.frombuffer(unescaped.translate(bytes.maketrans(b"[]", b"{}"), ignored), np.uint8)
    is_quote = tokens == ord('"')
    is_opening = tokens[~(np.logical_xor.accumulate(is_quote) | is_quote)] == ord("{")
    if np.cumsum(2 * is_opening.astype(np.int8) - 1, dtype=np.int32).max() > MAX_JSON_DEPTH:
        raise EvenhandError(
            f"{name} nests more than {MAX_JSON_DEPTH} levels deep. Give one flat object a line."
        )


def _build_read_error(name: str, format_name: str, error: BaseException) -> EvenhandError:
    cause = format_value(str(error).partition("\n")[0], 120)
    return EvenhandError(f"Cannot read {name} as {format_name}: {cause}. Save or fetch it again.")


def _load_frame(
    read: Callable[[], pl.DataFrame], name: str, format_name: str, row_base: int = 1
) -> Table:
    try:
        frame = read()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise _build_read_error(name, format_name, error) from error
    return _wrap_frame(frame, name, row_base)


class EmptyTableError(EvenhandError):
    """A table has no rows of data."""


def _require_rows(table: Table) -> Table:
    if table.frame.is_empty():
        raise EmptyTableError(f"{table.name} has no rows of data. Give a table with at least one.")
    return table


def _wrap_frame(frame: pl.DataFrame, name: str, row_base: int, header: Sequence[Id] = ()) -> Table:
    line_numbers = range(row_base, row_base + frame.height)
    return _require_rows(
        Table(name, frame, tuple(header or frame.columns), line_numbers).drop_blank_rows()
    )


def _convert_pandas_frame(frame: Any) -> Table:
    """Convert a pandas frame. A named or non-integer index becomes the first columns."""
    index = frame.index
    columns = [(label, frame.iloc[:, column]) for column, label in enumerate(frame.columns)]
    if any(index.names) or index.dtype.kind not in "iu":
        levels = [index.get_level_values(depth) for depth in range(index.nlevels)]
        columns[:0] = [(level.name or "", level) for level in levels if level.name not in frame]
    series = [
        _convert_pandas_column(column).alias(str(key)) for key, (_, column) in enumerate(columns)
    ]
    return _wrap_frame(
        pl.DataFrame(series), "The table", 0, [coerce_id(label) for label, _ in columns]
    )


def _convert_pandas_column(column: Any) -> pl.Series:
    """polars's own conversion needs pyarrow, and fails on a column that mixes 7 and "x"."""
    if column.dtype.kind == "M":
        return pl.Series(column.to_numpy("datetime64[us]"))
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return pl.Series(column.to_numpy(), nan_to_null=True)
    try:
        codes, unique_values = column.factorize()
    except TypeError:  # Lists, such as genres, cannot be hashed.
        return pl.Series(column.to_numpy(object, na_value=None).tolist(), dtype=pl.Object)
    values = unique_values.tolist()
    if all(type(value) is int and abs(value) < 2**63 for value in values):
        return pl.Series([*values, None], dtype=pl.Int64).gather(codes)
    return pl.Series([*map(format_id, values), None], dtype=pl.String).gather(codes)


def _parse_workbook(data: bytes, name: str, has_header: HeaderPredicate | None) -> Table:
    import fastexcel

    try:
        workbook = fastexcel.read_excel(data)
        sheets = (
            workbook.load_sheet(sheet_name, header_row=None, skip_rows=0, dtypes="string")
            for sheet_name in workbook.sheet_names
        )
        filled = [sheet for sheet in sheets if sheet.height and sheet.visible == "visible"]
        filled.sort(key=lambda sheet: min(sheet.width, sheet.height) < 2)  # Covers and notes last.
        cells = filled[0].to_polars() if filled else pl.DataFrame()
    except fastexcel.FastExcelError as error:
        raise _build_read_error(name, "a workbook", error) from error
    rows = ([(cell or "").strip() for cell in row] for row in cells.iter_rows())
    table = _convert_grid(build_grid(enumerate(rows, 1), name), name, "row", has_header)
    if len(filled) == 1:
        return table
    ignored = format_list(sheet.name for sheet in filled[1:])
    note = f"Read the sheet {format_value(filled[0].name)} of {name}, and not {ignored}."
    return replace(table, notes=(*table.notes, note))


def _convert_grid(
    grid: Grid, name: str, row_noun: str, has_header: HeaderPredicate | None
) -> Table:
    cells = grid.cells
    filled = [index for index, column in enumerate(cells) if column.null_count() < cells.height]
    cells = cells[:, filled[0] : filled[-1] + 1]
    if has_header and not has_header(cells):
        notes = (
            (f"Skipped {format_list(grid.preamble)} at the top of {name}.",)
            if grid.preamble
            else ()
        )
        return Table(name, cells, None, grid.line_numbers, row_noun, grid.separator, notes)
    first_row = cells.row(0)
    header = tuple(label or "" for label in first_row)
    table = Table(
        name, cells[1:], header, grid.line_numbers[1:], row_noun, grid.separator, (), grid.preamble
    )
    # Files that were concatenated repeat their header.
    if first_row[0] is None or (table.get_column(0) == first_row[0]).any():
        is_header = (pl.nth(index).eq_missing(label) for index, label in enumerate(first_row))
        table = table.filter_rows(
            ~table.frame.select(pl.all_horizontal(is_header))[:, 0].to_numpy()
        )
    return _require_rows(table)
