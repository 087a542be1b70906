"""HTML rendering of the grid, for notebooks."""

from collections.abc import Iterable
from html import escape

from evenhand.results.views.grid import Cell, CellStyle, Grid, GridTable, ResultDict, build_grid

# Inline and translucent, so that they need no style sheet and suit light and dark themes.
_CSS_BY_STYLE: dict[CellStyle, str] = {
    "plain": "",
    "strong": "font-weight:bold",
    "favourite": "font-weight:bold;background:rgba(46,160,67,.25)",
    "faint": "opacity:.65",
    "warning": "font-weight:bold;background:rgba(248,81,73,.25)",
}


def _render_row(rank: object, label: str, cells: Iterable[Cell], reason: str = "") -> str:
    values = "".join(
        f'<td style="text-align:right;{_CSS_BY_STYLE[style]}">{escape(text.strip())}</td>'
        for text, style in cells
    )
    detail = f'<br/><small style="font-weight:normal;opacity:.65">{escape(reason)}</small>'
    header = (
        f'<th scope="row" style="text-align:left">{escape(label)}{detail if reason else ""}</th>'
    )
    return f"<tr><td>{rank}</td>{header}{values}</tr>"


def _render_table(grid: Grid, table: GridTable) -> str:
    """Render `table`, with the heading and the reasons if it is the first of `grid`."""
    is_first = table is grid.tables[0]
    labels = ["#", table.title_header, *grid.member_names, *table.item_columns]
    header = "".join(f'<th scope="col">{escape(label)}</th>' for label in labels)
    items = "".join(
        _render_row(
            index + 1,
            title,
            [*table.cells[index], *(cells[index] for cells in table.item_columns.values())],
            grid.reasons[index] if is_first else "",
        )
        for index, title in enumerate(grid.titles)
    )
    summaries = "".join(_render_row("", label, cells) for label, cells in table.summaries.items())
    caption = f"<caption>{escape(grid.heading)}</caption>" if is_first else ""
    return (
        f"<table>{caption}<thead><tr>{header}</tr></thead>"
        f"<tbody>{items}</tbody><tfoot>{summaries}</tfoot></table>"
    )


def render_html(result: ResultDict) -> str:
    """Render the tables, their legend and the notes as an HTML fragment."""
    grid = build_grid(result)
    tables = "".join(_render_table(grid, table) for table in grid.tables)
    legend = "<br/>".join(map(escape, grid.legend))
    notes = "".join(f"<p>Note: {escape(note)}</p>" for note in grid.notes)
    # The classes keep MathJax from typesetting text between dollar signs.
    return (
        '<div class="tex2jax_ignore mathjax_ignore" style="overflow-x:auto">'
        f'{tables}<p style="white-space:pre-wrap">{legend}</p>{notes}</div>'
    )
