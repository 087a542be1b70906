"""`evenhand recommend`."""

from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

import evenhand as eh
from evenhand.cli.lists import print_lists
from evenhand.cli.named_files import parse_group
from evenhand.cli.options import DEFAULT_LIST_OPTIONS, ListOptions, SeenOption, UnknownOption
from evenhand.cli.output import print_stderr
from evenhand.utils.user_text import mark_user_text


def run_recommend(
    model: Path,
    /,
    *,
    group: Annotated[str | None, Parameter(metavar="NAME")] = None,
    members: Annotated[list[str] | None, Parameter(metavar="A,B")] = None,
    guest: Annotated[list[str] | None, Parameter(metavar="[NAME=]FILE")] = None,
    corrections: Annotated[Path | None, Parameter(metavar="FILE")] = None,
    choice: Annotated[list[str] | None, Parameter(metavar="ITEM")] = None,
    influence: Literal["predict", "compensate"] | None = None,
    options: ListOptions = DEFAULT_LIST_OPTIONS,
    seen: SeenOption = None,
    unknown: UnknownOption = "error",
) -> None:
    """Make a list for one group from a saved model.

    Parameters
    ----------
    model
        A file that `evenhand fit` wrote.
    group
        A group that the model stores, with its roster and its choices.
    members
        Members whom the model knows, by id. With --group, those who are present.
    guest
        A guest and their export or item,rating file; or one of --members and their fresh ratings.
        A bare file is named for its owner. Repeat for more guests.
    corrections
        What the unmatched entries of the guests' exports are. See `evenhand match`.
    choice
        An earlier choice of the group that the model does not store. Repeat for more.
    influence
        Weight the members by whose taste the choices followed: to predict the next choice, or to
        compensate those who were overruled.
    seen
        Keep a seen item unless a member disliked it or all have seen it (the default), keep it
        unless all have seen it, drop it if anyone has, or allow repeats. By default, consensus
        drops seen items, unless that leaves none.
    unknown
        What a member whom the model does not know is: an error, or a guest with no history.
    """
    from evenhand.api.group_scoring import create_list_builder
    from evenhand.api.unknown_titles import add_export_titles

    ids, files = parse_group(members, guest, allow_empty=group is not None)
    recommender = eh.load(model)
    guests = {name: recommender.match(file, corrections) for name, file in files.items()}
    can_name_titles = options.watchlist or options.pool or options.pin
    extended = add_export_titles(recommender, guests) if can_name_titles else (recommender, guests)
    create_builder = partial(
        create_list_builder,
        extended[0].source,
        ids,
        group,
        choices=mark_user_text(choice) if choice else None,
        guests=extended[1],
        unknown=unknown,
        influence=influence,
    )
    print_lists(
        lambda weights, ledger: create_builder(weights=weights, ledger=ledger), options, seen=seen
    )
    if any(match.unmatched_count for match in guests.values()):
        print_stderr("To see and correct what did not match: evenhand match MODEL FILE")
