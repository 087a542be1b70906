"""`evenhand questions`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import evenhand as eh
from evenhand.cli.options import Integer
from evenhand.cli.output import OutputFormat, print_frame, print_notes, print_stdout
from evenhand.results.views.layout import build_text_column, layout_table, render_lines
from evenhand.utils.user_text import UserText


def run_questions(
    model: Path,
    export: Path | None = None,
    /,
    *,
    count: Annotated[Integer, Parameter(alias="-n")] = 10,
    skip: Annotated[list[str] | None, Parameter(metavar="ITEM")] = None,
    format: OutputFormat = "table",
) -> None:
    """Choose the items that a newcomer should rate next.

    Parameters
    ----------
    model
        A file that `evenhand fit` wrote.
    export
        Their ratings so far: an export, or an item,rating file.
    count
        The number of items.
    skip
        An item that they do not know, by id or title. Repeat for more.
    format
        The output format.
    """
    recommender = eh.load(model)
    match = None if export is None else recommender.match(export)
    frame = recommender.choose_questions(match, count, skipped=[*map(UserText, skip or ())])
    if format == "table":
        columns = (column for column in frame if column.name == "item" or column.count())
        table = [build_text_column(c.name, c.cast(str).fill_null("")) for c in columns]
        print_stdout(render_lines(layout_table(table)))
    else:
        print_frame(frame, format)
    print_notes(() if match is None else match.notes)
