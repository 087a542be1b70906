"""`evenhand predict`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

import evenhand as eh
from evenhand.cli.named_files import parse_group
from evenhand.cli.options import UnknownOption
from evenhand.cli.output import OutputFormat, print_frame, print_notes, print_stdout
from evenhand.results.views import grid
from evenhand.results.views.layout import build_text_column, layout_table, render_lines
from evenhand.utils.user_text import UserText

if TYPE_CHECKING:
    import polars as pl


def _render_predictions(frame: pl.DataFrame, recommender: eh.Recommender) -> str:
    indices = map(recommender.items.find_index, frame["item"])
    titles = (grid.format_title(recommender.lookup.describe_item(index)) for index in indices)
    ratings = map(grid.make_rating_formatter(frame["rating"]), frame["rating"])
    columns = [
        build_text_column("member", frame["member"]),
        build_text_column("item", titles),
        build_text_column(grid.PREDICTION_LABELS[recommender.scale.kind], ratings, is_left=False),
        *(
            build_text_column(header, map(grid.format_probability, frame[name]), is_left=False)
            for header, name in (("like", "p_like"), ("dislike", "p_dislike"))
            if not frame[name].has_nulls()
        ),
    ]
    return render_lines(layout_table(columns))


def run_predict(
    model: Path,
    /,
    *items: str,
    members: Annotated[list[str] | None, Parameter(metavar="A,B")] = None,
    guest: Annotated[list[str] | None, Parameter(metavar="[NAME=]FILE")] = None,
    corrections: Annotated[Path | None, Parameter(metavar="FILE")] = None,
    unknown: UnknownOption = "error",
    format: OutputFormat = "table",
) -> None:
    """Predict each member's rating of some items, and the chances of a like and a dislike.

    Parameters
    ----------
    model
        A file that `evenhand fit` wrote.
    items
        The items, by id or title.
    members
        Members whom the model knows, by id.
    guest
        A guest and their export or item,rating file. Repeat for more guests.
    corrections
        What the unmatched entries of the guests' exports are. See `evenhand match`.
    unknown
        What a member whom the model does not know is: an error, or a guest with no history.
    format
        The output format.
    """
    from evenhand.api.unknown_titles import add_export_titles
    from evenhand.guests.predictions import predict_pairs

    group, files = parse_group(members, guest)
    recommender = eh.load(model)
    matches = {name: recommender.match(file, corrections) for name, file in files.items()}
    recommender, guests = add_export_titles(recommender, matches)
    frame, notes = predict_pairs(
        recommender.source, group, [*map(UserText, items)], guests, unknown
    )
    if format == "table":
        print_stdout(_render_predictions(frame, recommender))
    else:
        print_frame(frame, format)
    print_notes(notes)
