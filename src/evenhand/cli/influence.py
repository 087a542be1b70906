"""`evenhand influence`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import evenhand as eh
from evenhand.cli.named_files import parse_group
from evenhand.cli.options import UnknownOption
from evenhand.cli.output import OutputFormat, print_frame, print_json, print_notes, print_stdout
from evenhand.results.views import grid
from evenhand.results.views.layout import build_text_column, layout_table, render_lines
from evenhand.utils.escaping import escape_control_characters
from evenhand.utils.user_text import mark_user_text


def _render_influence(influence: grid.ResultDict) -> str:
    members = influence["members"]
    values = {
        label: [cell.text.strip() for cell in cells]
        for label, cells in grid.build_influence_rows(influence).items()
    }
    values["leads"] = [grid.format_probability(member["p_leader"]) for member in members]
    columns = [
        build_text_column("member", (member["member"] for member in members)),
        *(build_text_column(label, cells, is_left=False) for label, cells in values.items()),
    ]
    summary = escape_control_characters(influence["summary"])
    return f"{render_lines(layout_table(columns))}\n\n{summary}"


def run_influence(
    model: Path,
    /,
    *,
    group: Annotated[str | None, Parameter(metavar="NAME")] = None,
    members: Annotated[list[str] | None, Parameter(metavar="A,B")] = None,
    guest: Annotated[list[str] | None, Parameter(metavar="[NAME=]FILE")] = None,
    corrections: Annotated[Path | None, Parameter(metavar="FILE")] = None,
    choice: Annotated[list[str] | None, Parameter(metavar="ITEM")] = None,
    unknown: UnknownOption = "error",
    format: OutputFormat = "table",
) -> None:
    """Show whose taste a group's choices have followed, with credible intervals.

    Parameters
    ----------
    model
        A file that `evenhand fit` wrote.
    group
        A group that the model stores, with its roster and its choices.
    members
        Members whom the model knows, by id.
    guest
        A guest and their export or item,rating file. Repeat for more guests.
    corrections
        What the unmatched entries of the guests' exports are. See `evenhand match`.
    choice
        An earlier choice of the group that the model does not store. Repeat for more.
    unknown
        What a member whom the model does not know is: an error, or a guest with no history.
    format
        The output format.
    """
    from evenhand.api.influence import estimate_group_influence
    from evenhand.guests.choices import resolve_group
    from evenhand.guests.scoring import score_group

    ids, files = parse_group(members, guest, allow_empty=group is not None)
    recommender = eh.load(model)
    guests = {name: recommender.match(file, corrections) for name, file in files.items()}
    source = recommender.source
    request = resolve_group(source, ids, group, mark_user_text(choice) if choice else None)
    scores = score_group(source, request.members, guests, unknown)
    report = estimate_group_influence(source, scores, request.chosen)
    if format == "table":
        print_stdout(_render_influence(report.to_dict()))
    elif format == "json":
        print_json(report.to_dict())
    else:
        print_frame(report.to_frame(), format)
    print_notes([*scores.notes, *([report.format_summary()] if format == "csv" else [])])
