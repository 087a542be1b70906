"""`evenhand groups`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

import evenhand as eh
from evenhand.cli.options import Integer, RatingsOptions
from evenhand.cli.output import print_csv, print_notes, print_stderr
from evenhand.results.views.csv import format_csv
from evenhand.utils.errors import EvenhandError, format_count
from evenhand.utils.escaping import escape_spreadsheet_cell
from evenhand.utils.files import write_atomically
from evenhand.utils.outputs import check_output, define_text_kind

_FEEDBACK_KINDS = ("ratings", "plays")
# Generated groups are numbered from 1, which distinguishes them from most hand-written ones.
_GROUPS_OUTPUT = define_text_kind("a file from `evenhand groups`", rb"group,member\r?\n1,")


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class _ColumnOptions(RatingsOptions):
    liked: Annotated[float | None, Parameter(parse=False)] = None
    disliked: Annotated[float | None, Parameter(parse=False)] = None
    kind: Annotated[Literal["ratings", "plays"] | None, Parameter(parse=False)] = None


_DEFAULT_COLUMN_OPTIONS = _ColumnOptions()


def run_groups(
    ratings: Path,
    /,
    *,
    kind: list[Literal["random", "similar", "divergent", "ratings", "plays"]] | None = None,
    size: Integer = 4,
    count: Annotated[Integer | None, Parameter(alias="-n")] = None,
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
    seed: Integer = 0,
    column_options: _ColumnOptions = _DEFAULT_COLUMN_OPTIONS,
) -> None:
    """Form random, similar or divergent groups of the users in some ratings.

    Parameters
    ----------
    ratings
        A file of ratings or plays, or the name of a downloaded data set.
    kind
        The kind of group; by default random. Repeat with ratings or plays to say what the values
        are, if their column's name does not.
    size
        The number of members in each group.
    count
        The number of distinct groups. By default 1,000, or as many as there are.
    output
        The CSV file of group and member to write, instead of standard output.
    seed
        The same seed gives the same groups, here and in `evenhand evaluate`.
    """
    from evenhand.evaluation.similarity import build_user_vectors
    from evenhand.evaluation.synthetic import generate_groups
    from evenhand.utils.validation import check_seed

    value_kinds = {name for name in kind or () if name in _FEEDBACK_KINDS}
    group_kinds = set(kind or ()) - value_kinds
    if len(value_kinds) > 1 or len(group_kinds) > 1:
        raise EvenhandError("--kind accepts at most one kind of group and one kind of value.")
    check_seed(seed)
    if output is not None:
        check_output(output, _GROUPS_OUTPUT, ratings)
    kwargs: dict[str, Any] = column_options.to_kwargs() | {"kind": min(value_kinds, default=None)}
    data = eh.read_interactions(ratings, **kwargs)
    notes, rows = list(data.notes), build_user_vectors(data.matrix, data.scale)
    groups, warnings = generate_groups(rows, min(group_kinds, default="random"), size, count, seed)
    notes += warnings
    members = map(escape_spreadsheet_cell, data.users.get_ids(groups.ravel()))
    records = ((index // size + 1, member) for index, member in enumerate(members))
    text = format_csv([("group", "member"), *records])
    if output is None:
        print_csv(text)
    else:
        with write_atomically(output) as temporary_path:
            temporary_path.write_text(text, encoding="utf-8")
        print_stderr(f"Saved {format_count(len(groups), 'group')} in {output}.")
    print_notes(notes)
