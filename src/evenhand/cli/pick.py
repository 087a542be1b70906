"""`evenhand pick`."""

from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from evenhand.cli.lists import print_lists
from evenhand.cli.named_files import has_name_prefix, parse_named_files
from evenhand.cli.options import DEFAULT_LIST_OPTIONS, ListOptions, SeenOption
from evenhand.utils.errors import EvenhandError


def run_pick(
    table: Annotated[list[str], Parameter(metavar="TABLE | [NAME=]EXPORT")],
    /,
    *,
    options: ListOptions = DEFAULT_LIST_OPTIONS,
    items: Annotated[Path | None, Parameter(metavar="FILE")] = None,
    seen: SeenOption = None,
    members_in: Literal["rows", "columns"] | None = None,
    best: Literal["low", "high"] | None = None,
    ignore: Annotated[list[str] | None, Parameter(metavar="NAME")] = None,
    keep: Annotated[list[str] | None, Parameter(metavar="NAME")] = None,
    blanks: Literal["lowest", "mean"] = "lowest",
) -> None:
    """Make a list from a table of scores, a poll, or people's exports.

    Parameters
    ----------
    table
        A table of scores, long (member,item,score) or wide, or a poll. Or each person's export, as
        in ann=letterboxd.zip ben=imdb.csv; a bare file is named for its owner.
    items
        A catalogue, for titles and for conditions.
    seen
        In exports: count a seen item by its rating (allow), count it as nothing to whoever has seen
        it (unless-all), also drop it if one disliked it (unless-disliked), or drop it if anyone
        has seen it. By default it counts by its rating, unless a member disliked it.
    members_in
        Where a wide table has its members, if its header does not say.
    best
        Whether low numbers are better, as in a ranking, or high ones. By default the header says.
    ignore
        A row or column of a wide table that is not scores, such as a price. Repeat it for more.
    keep
        A row or column that is scores, whatever its name and values suggest. Repeat it for more.
    blanks
        What a blank counts as: the lowest score, or that member's mean.
    """
    from evenhand.api.selection import read_group_scores
    from evenhand.guests import read_exports
    from evenhand.pipeline.single import recommend_group
    from evenhand.readers.exports.loading import is_export

    scores: object = Path(table[0])
    if len(table) > 1 or has_name_prefix(table[0]) or is_export(table[0]):
        table_flags = {
            "--members-in": members_in,
            "--best": best,
            "--ignore": ignore,
            "--keep": keep,
        }
        if flag := next(filter(table_flags.get, table_flags), None):
            raise EvenhandError(f"{flag} applies to a table, not to exports. Omit it.")
        scores = read_exports(parse_named_files(table, "pick"))
    group_scores = read_group_scores(
        scores,
        items,
        members_in=members_in,
        best=best,
        ignore=ignore or (),
        keep=keep or (),
        check_scales=options.scale is None,
    )
    print_lists(
        lambda weights, ledger: partial(
            recommend_group, group_scores, weights=weights, ledger=ledger
        ),
        options,
        blanks=blanks,
        seen=seen,
    )
