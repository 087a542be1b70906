"""The renderer of every terminal table: columns of styled cells within a maximum width."""

import textwrap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from rich.cells import cell_len, chop_cells, set_cell_size

from evenhand.results.views.grid import Cell, CellStyle
from evenhand.utils.escaping import escape_control_characters

DEFAULT_WIDTH = 100
MIN_WIDTH = 40
_ANSI_CODES = {"strong": "1", "favourite": "1;32", "faint": "2", "warning": "1;31"}

type Line = list[Cell]


def truncate_middle(text: str, width: int) -> str:
    """Truncate `text` to `width` cells, keeping its end, which often holds a year or number."""
    if cell_len(text) <= width:
        return text
    tail = text[len(text) - width // 3 :]
    while cell_len(tail) > width // 3:
        tail = tail[1:]
    return f"{set_cell_size(text, width - 1 - cell_len(tail)).rstrip()}…{tail}"


@dataclass
class Column:
    """A column of cells, right-aligned unless `is_left_aligned`."""

    cells: list[Cell]
    is_left_aligned: bool = False

    def __post_init__(self) -> None:
        self.width = max(cell_len(cell.text) for cell in self.cells)

    def truncate_cells(self, width: int) -> Column:
        """Return a copy whose cells are at most `width` wide."""
        cells = [Cell(truncate_middle(text, width), style) for text, style in self.cells]
        return Column(cells, self.is_left_aligned)

    def pad_cell(self, row: int) -> Line:
        """Pad the cell in `row` to the column's width, and append a separator."""
        cell = self.cells[row] if row < len(self.cells) else Cell("")
        padding = Cell(" " * (self.width - cell_len(cell.text)))
        return [cell, padding, Cell(" ")] if self.is_left_aligned else [padding, cell, Cell(" ")]


def make_header(text: str) -> Cell:
    """Make a header cell."""
    return Cell(text, "strong")


def build_text_column(header: str | None, values: Iterable[object], is_left: bool = True) -> Column:
    """Build a column of escaped `values`, with two spaces before the next column."""
    cells = [Cell(f"{escape_control_characters(value)} ") for value in values]
    return Column([make_header(f"{header} "), *cells] if header else cells, is_left)


def measure_width(columns: list[Column]) -> int:
    """Sum the widths of `columns`, including separators."""
    return sum(column.width + 1 for column in columns)


def layout_table(columns: list[Column]) -> list[Line]:
    """Join `columns` into lines, padding shorter columns with empty cells."""
    rows = range(max(len(column.cells) for column in columns))
    return [[cell for column in columns for cell in column.pad_cell(row)] for row in rows]


def split_columns(
    columns: list[Column], width: int, column_width: int = 0
) -> Iterator[list[Column]]:
    """Split `columns` evenly into the fewest blocks that fit `width`.

    `column_width` is the width allotted to each column, by default that of the widest.
    """
    column_width = column_width or max((column.width + 1 for column in columns), default=1)
    block_count = -(-len(columns) // max(1, width // column_width))
    for index in range(block_count):
        start, stop = (bound * len(columns) // block_count for bound in (index, index + 1))
        yield columns[start:stop]


def wrap_text(text: str, style: CellStyle, width: int, break_on_hyphens: bool = True) -> list[Line]:
    """Wrap `text` into lines of at most `width` terminal cells."""
    lines = textwrap.wrap(text, width, break_on_hyphens=break_on_hyphens)
    return [[Cell(part, style)] for line in lines for part in chop_cells(line, width)]


def indent_lines(label: str, lines: list[Line], indent: int) -> list[Line]:
    """Indent `lines`, with `label` in the first line's margin, or above it if it is too long."""
    if len(label) > indent:
        return [[Cell(label)], *indent_lines("", lines, indent)]
    return [[Cell(("" if row else label).ljust(indent)), *line] for row, line in enumerate(lines)]


def number_paragraphs(paragraphs: Iterable[list[Line]], indent: int) -> list[Line]:
    """Prefix each paragraph with its number, from 1, using a hanging indent."""
    return [
        line
        for number, lines in enumerate(paragraphs, 1)
        for line in indent_lines(f"{number}  ".rjust(indent), lines, indent)
    ]


def _apply_ansi_style(cell: Cell) -> str:
    text = cell.text.rstrip()
    if not text or cell.style not in _ANSI_CODES:
        return cell.text
    return f"\x1b[{_ANSI_CODES[cell.style]}m{text}\x1b[0m{cell.text[len(text) :]}"


def render_lines(lines: Sequence[Line], use_color: bool = False) -> str:
    """Join `lines` into text, with ANSI styles if `use_color`."""
    return "\n".join(
        "".join(_apply_ansi_style(cell) if use_color else cell.text for cell in line).rstrip()
        for line in lines
    )
