"""`evenhand batch`."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from evenhand.cli.options import Integer, SeenOption, UnknownOption, parse_column_counts, parse_ids
from evenhand.cli.output import print_notes, print_stderr, show_progress
from evenhand.cli.user_functions import load_rule
from evenhand.utils.errors import format_count
from evenhand.utils.user_text import mark_user_text


def run_batch(
    model: Path,
    groups: Path | None = None,
    /,
    *,
    output: Annotated[Path, Parameter(alias="-o")],
    k: Annotated[Integer, Parameter(name="-k")] = 20,
    rule: Annotated[str | None, Parameter(metavar="SPEC")] = None,
    rejects: Annotated[Path | None, Parameter(metavar="FILE")] = None,
    unknown: UnknownOption = "error",
    seen: SeenOption = None,
    scale: Literal["minmax", "rank"] | None = None,
    exclude: Annotated[list[str] | None, Parameter(metavar="A,B")] = None,
    pool: Annotated[Path | None, Parameter(metavar="FILE")] = None,
    where: Annotated[list[str] | None, Parameter(metavar="CONDITION")] = None,
    cap: Annotated[list[str] | None, Parameter(metavar="COLUMN=N")] = None,
    spacing: Annotated[list[str] | None, Parameter(metavar="COLUMN=N")] = None,
    variety: float | None = None,
    seed: Integer = 0,
) -> None:
    """Make a list for each of many groups. A rerun resumes from the last checkpoint.

    Parameters
    ----------
    model
        A file that `evenhand fit` wrote.
    groups
        CSV or Parquet with the columns group, member and optionally weight, in any row order; or
        one column of stored groups' names. By default, every group that the model stores.
    output
        The .csv or .parquet file of group, rank and item to write.
    k
        The list length.
    rule
        The aggregation rule and its options, as in gfar:depth=20, or a function of your own, as in
        my_rules.py:function. See `evenhand rules`. By default
        consensus for -k 1 on a model that predicts enjoyment, cover on probabilities, and
        otherwise gfar.
    rejects
        A .csv or .parquet file for the groups with unknown members, which otherwise are an error.
    unknown
        What a member whom the model does not know is: an error, or a guest with no history.
    seen
        Keep a seen item unless a member disliked it or all have seen it (the default), keep it
        unless all have seen it, drop it if anyone has, or allow repeats. By default, consensus
        drops seen items, unless that leaves none.
    scale
        Rescale each member's scores before aggregation.
    exclude
        Items to exclude, by id or title.
    pool
        A file of the only items that may be chosen.
    where
        A condition on the catalogue, such as genre=Comedy or year>=1990. Quote < and >.
    cap
        At most N items for each value of a column, as in artist=2.
    spacing
        At least N other items between two with the same value of a column, as in artist=3.
    variety
        The fraction of the candidates to leave out at random, from 0 to 1.
    seed
        The seed of --variety.
    """
    from evenhand.batch import write_lists

    with show_progress("Making lists") as progress:
        summary = write_lists(
            model,
            groups,
            output,
            k,
            load_rule(rule),
            rejects=rejects,
            unknown=unknown,
            exclude=mark_user_text(parse_ids(exclude, "--exclude")),
            seen=seen,
            scale=scale,
            progress=progress,
            pool=pool,
            where=where,
            caps=parse_column_counts(cap, "--cap"),
            spacing=parse_column_counts(spacing, "--spacing"),
            variety=variety,
            seed=seed,
        )
    if summary.resumed:
        print_stderr(f"Resumed: an earlier run had made {format_count(summary.resumed, 'list')}.")
    print_notes(summary.notes)
    if rejects is not None:
        rejected = format_count(summary.rejected, "group")
        print_stderr(f"Saved {rejected} with unknown members in {rejects}.")
    saved = format_count(summary.groups, "group")
    print_stderr(f"Saved lists for {saved} in {output}, by {summary.rule}.")
