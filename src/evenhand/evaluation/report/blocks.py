"""The report's content blocks. All text is plain: the template escapes it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal


@dataclass(frozen=True)
class Cell:
    """A table value, with `details` in smaller lines below it."""

    text: str
    details: tuple[str, ...] = ()
    css_class: Literal["", "best", "mismatch"] = ""


@dataclass(frozen=True)
class Row:
    """A row header and its cells."""

    name: str
    cells: Sequence[Cell]


@dataclass(frozen=True)
class Table:
    """A table. A column is a (family, name) pair; adjacent columns share a family's header."""

    template: ClassVar[str] = "table"

    caption: str
    row_header: str
    columns: Sequence[tuple[str, str]]
    rows: Sequence[Row]


@dataclass(frozen=True)
class Plot:
    """An SVG document, which is None without the `plots` extra."""

    template: ClassVar[str] = "plot"

    caption: str
    svg: str | None


@dataclass(frozen=True)
class Paragraph:
    """A paragraph of text."""

    template: ClassVar[str] = "paragraph"

    text: str
    is_highlighted: bool = False


@dataclass(frozen=True)
class DefinitionList:
    """(term, definition) pairs."""

    template: ClassVar[str] = "definitions"

    pairs: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Collapsible:
    """Blocks in an HTML details element."""

    template: ClassVar[str] = "collapsible"

    summary: str
    blocks: Sequence[Block]


Block = Table | Plot | Paragraph | DefinitionList | Collapsible


@dataclass(frozen=True)
class Section:
    """A heading, listed in the table of contents, and its blocks."""

    title: str
    blocks: Sequence[Block]
