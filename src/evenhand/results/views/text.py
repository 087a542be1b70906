"""The grid for a terminal: members as columns if they fit, and otherwise as rows."""

from evenhand.results.views import layout
from evenhand.results.views.grid import Cell, Grid, GridTable, ResultDict, build_grid
from evenhand.results.views.layout import Column, Line, make_header, measure_width, wrap_text

_MIN_TITLE_WIDTH = 26
_MAX_NAME_WIDTH = 24


def build_name_column(labels: list[Cell], width: int) -> Column:
    """Build the column of member names for a table of total `width`."""
    return Column(labels, is_left_aligned=True).truncate_cells(min(_MAX_NAME_WIDTH, width // 4))


def _build_item_columns(grid: Grid, table: GridTable) -> tuple[Column, Column, list[Column]]:
    """Build the rank column, the title column, and the columns of `table.item_columns`."""
    ranks = [Cell(f"{rank} ") for rank in range(1, len(grid.titles) + 1)]
    return (
        Column([make_header("# "), *ranks]),
        Column([make_header(table.title_header), *map(Cell, grid.titles)], is_left_aligned=True),
        [
            Column([Cell(f" {header}", cells[0].style), *cells])
            for header, cells in table.item_columns.items()
        ],
    )


def _layout_members_as_columns(grid: Grid, table: GridTable, width: int) -> list[Line] | None:
    ranks, titles, item_columns = _build_item_columns(grid, table)
    spacer = [Cell("")] if table.summaries else []
    titles = Column([*titles.cells, *spacer, *map(Cell, table.summaries)], is_left_aligned=True)
    members = [
        Column(
            [
                make_header(f" {layout.truncate_middle(name, _MAX_NAME_WIDTH)} "),
                *(row[member] for row in table.cells),
                *spacer,
                *(cells[member] for cells in table.summaries.values()),
            ]
        )
        for member, name in enumerate(grid.member_names)
    ]
    free_width = width - measure_width([ranks, *members, *item_columns])
    if free_width < min(titles.width, _MIN_TITLE_WIDTH):
        return None
    return layout.layout_table([ranks, titles.truncate_cells(free_width), *members, *item_columns])


def _layout_members_as_rows(grid: Grid, table: GridTable, width: int) -> list[Line]:
    ranks, titles, item_columns = _build_item_columns(grid, table)
    item_columns[:0] = (
        Column([make_header(f" {header}"), *(Cell(str(count)) for count in counts)])
        for header, counts in table.member_counts.items()
    )
    titles = titles.truncate_cells(width - measure_width([ranks, *item_columns]))
    lines = layout.layout_table([ranks, titles, *item_columns])

    names = build_name_column([make_header("member"), *map(Cell, grid.member_names)], width)
    summaries = [
        Column([make_header(f"{label} "), *cells]) for label, cells in table.summaries.items()
    ]
    scores = [Column([make_header(f"#{rank} "), *row]) for rank, row in enumerate(table.cells, 1)]
    free_width = width - names.width
    if measure_width([*scores, *summaries]) <= free_width:
        tables = [[*scores, *summaries]]
    elif measure_width(summaries) <= free_width:
        tables = [*layout.split_columns(scores, free_width), summaries]
    else:
        tables = [
            *layout.split_columns(scores, free_width),
            *layout.split_columns(summaries, free_width),
        ]
    for columns in filter(None, tables):
        lines += [[], *layout.layout_table([names, *columns])]
    return lines


def _layout_table(grid: Grid, table: GridTable, width: int) -> list[Line]:
    lines = _layout_members_as_columns(grid, table, width)
    return [[], *(lines or _layout_members_as_rows(grid, table, width))]


def _layout_reasons(grid: Grid, width: int) -> list[Line]:
    indent = len(str(len(grid.reasons))) + 2
    paragraphs = (wrap_text(reason, "plain", width - indent) for reason in grid.reasons)
    lines = layout.number_paragraphs(paragraphs, indent)
    return [[], [make_header("#  ".rjust(indent) + "because")], *lines] if lines else []


def layout_grid(result: ResultDict, width: int) -> list[Line]:
    """Lay out one list and each member's scores within `width` cells."""
    grid = build_grid(result)
    return [
        *wrap_text(grid.heading, "strong", width),
        *(line for table in grid.tables for line in _layout_table(grid, table, width)),
        *_layout_reasons(grid, width),
        [],
        *(line for part in grid.legend for line in wrap_text(part, "faint", width)),
        *(line for note in grid.notes for line in wrap_text(f"Note: {note}", "plain", width)),
    ]


def render_text(result: ResultDict, width: int | None = None) -> str:
    """Render the grid as plain text within `width` cells."""
    width = max(width or layout.DEFAULT_WIDTH, layout.MIN_WIDTH)
    return layout.render_lines(layout_grid(result, width))
