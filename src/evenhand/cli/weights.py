"""`evenhand weights`."""

from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

import evenhand as eh
from evenhand.cli.options import DEFAULT_RATINGS_OPTIONS, Integer, RatingsOptions, parse_sizes
from evenhand.cli.output import print_json, print_notes, print_stderr, print_stdout, show_progress
from evenhand.cli.user_functions import load_rule
from evenhand.results.views.csv import format_csv
from evenhand.utils.errors import EvenhandError
from evenhand.utils.escaping import escape_spreadsheet_cell
from evenhand.utils.files import write_atomically
from evenhand.utils.outputs import check_output, define_text_kind

# Six decimals distinguish this command's output from hand-written weights.
_WEIGHTS_OUTPUT = define_text_kind(
    "a file from `evenhand weights`", rb"(?:group,)?member,weight\r?\n.*,\d+\.\d{6}\r?\n"
)


def run_weights(
    ratings: Path,
    /,
    *,
    goal: Annotated[str, Parameter(metavar="METRIC")] = "zrecall",
    rule: Annotated[str | None, Parameter(metavar="SPEC")] = None,
    model: Annotated[str | None, Parameter(metavar="SPEC")] = None,
    k: Annotated[Integer, Parameter(name="-k")] = 20,
    sizes: Annotated[list[str] | None, Parameter(metavar="M,M")] = None,
    group_count: Integer = 1000,
    groups: Annotated[Path | None, Parameter(metavar="FILE")] = None,
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
    seed: Integer = 0,
    format: Literal["table", "json"] = "table",
    ratings_options: RatingsOptions = DEFAULT_RATINGS_OPTIONS,
) -> None:
    """Learn members' weights on validation data, and report their gain on test data.

    Parameters
    ----------
    ratings
        A file of ratings or plays, or the name of a downloaded data set.
    goal
        The ranking metric to optimize, such as zrecall or ndcg_min.
    rule
        A rule that takes weights. By default, as for `evenhand recommend`.
    model
        The model and its options, as in als:factors=30.
    k
        The list length.
    sizes
        The sizes of the random groups on which the goal is measured. By default 2,4,8.
    group_count
        The number of random groups of each size.
    groups
        A file of group and member. The output is then these groups with weights, for
        `evenhand batch`.
    output
        The CSV file of member and weight to write.
    seed
        The seed of the splits, the groups and the training.
    format
        The format of the report.
    """
    import numpy as np

    from evenhand.readers.groups import read_groups

    if output is not None:
        check_output(output, _WEIGHTS_OUTPUT, ratings, groups)
    elif groups is not None:
        raise EvenhandError("--groups requires --output, as in -o weighted.csv.")
    data = eh.read_interactions(ratings, **ratings_options.to_kwargs())
    rosters = None if groups is None else read_groups(groups, data.users)
    if rosters is not None and rosters[1].has_unequal_weights:
        raise EvenhandError(f"{groups} already has weights. Remove its weight column.")
    options: dict[str, Any] = {"k": k, "group_count": group_count, "seed": seed}
    if sizes is not None:
        options["sizes"] = parse_sizes(sizes)
    with show_progress("Learning weights") as progress:
        result = eh.learn_weights(data, goal, load_rule(rule), model, progress=progress, **options)
    if output is not None:
        frame = result.to_frame()
        if rosters is not None:
            labels, members = rosters
            group_column = labels.gather(np.repeat(np.arange(len(labels)), members.sizes))
            frame = frame[members.members].insert_column(0, group_column.alias("group"))
        rows = (
            [*map(escape_spreadsheet_cell, ids), f"{weight:.6f}"]
            for *ids, weight in frame.iter_rows()
        )
        with write_atomically(output) as temporary_path:
            temporary_path.write_text(format_csv([frame.columns, *rows]), encoding="utf-8")
        print_stderr(f"Saved the weights in {output}.")
    if format == "json":
        print_json(result.to_dict())
    else:
        print_stdout(str(result))
    print_notes(result.notes)
