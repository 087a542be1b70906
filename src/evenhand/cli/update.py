"""`evenhand update`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import evenhand as eh
from evenhand.cli.options import DEFAULT_COLUMN_OPTIONS, ColumnOptions
from evenhand.cli.output import print_group_counts, print_notes, print_stderr
from evenhand.cli.serve import check_serve_extra
from evenhand.utils.errors import EvenhandError, format_count
from evenhand.utils.outputs import check_output


def run_update(
    model: Path,
    ratings: Path | None = None,
    /,
    *,
    items: Path | None = None,
    groups: Annotated[Path | None, Parameter(metavar="FILE")] = None,
    choices: Annotated[Path | None, Parameter(metavar="FILE")] = None,
    remove_user: Annotated[list[str] | None, Parameter(metavar="ID")] = None,
    database: Annotated[str | None, Parameter(metavar="URL")] = None,
    evenings: bool = False,
    since: Annotated[str | None, Parameter(metavar="TIME")] = None,
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
    allow_repeat: bool = False,
    columns: ColumnOptions = DEFAULT_COLUMN_OPTIONS,
) -> None:
    """Add ratings, plays, items, groups and choices to a model, or remove users, with no refit.

    Parameters
    ----------
    model
        A file from `evenhand fit`.
    ratings
        New ratings or plays. A rating replaces the old one, and plays add up.
    items
        Catalogue rows for new or changed items.
    groups
        Rosters, as group and member. Each replaces that group's old roster.
    choices
        New choices, as group and item. They add up.
    remove_user
        A user to delete, after the new rows are applied. Repeat the option for more.
    database
        The SQLAlchemy URL of a service's database, whose unread feedback is applied.
    evenings
        With --database, also store the rooms' evenings as choices. A model that already has some
        is always synchronized.
    since
        With --database, skip the interactions stored before this ISO time, which a refit holds.
    output
        The model file to write. By default, MODEL is replaced.
    allow_repeat
        Count plays or choices even if the same rows were applied before.
    """
    from evenhand.api.updating import update_recommender
    from evenhand.data.model_file import MODEL_OUTPUT
    from evenhand.ledger.storage import lock_file

    if database is None and (evenings or since is not None):
        flag = "--evenings applies to rooms" if evenings else "--since applies to feedback"
        raise EvenhandError(f"{flag}. Give --database too.")
    files = ratings, items, groups, choices
    if not any(files) and database is None and not remove_user:
        raise EvenhandError(
            "There is nothing to update. Give RATINGS, --items, --groups, --choices, "
            "--remove-user or --database."
        )
    output = output or model
    check_output(output, MODEL_OUTPUT, *files)
    with lock_file(output):  # Otherwise, one of two concurrent updates would be lost.
        original = eh.load(model)
        updated = update_recommender(
            original,
            ratings,
            items,
            groups=groups,
            choices=choices,
            allow_repeat=allow_repeat,
            selectors=columns.get_selectors(),
        )
        current, feedback_notes = updated, list[str]()
        if database is not None:
            check_serve_extra()
            from evenhand.feedback.replay import apply_database

            current, feedback_notes = apply_database(updated, database, since, evenings)
        result = current.remove_users(remove_user or ())
        result.save(output)
    if ratings is not None or items is not None:
        changed_count = updated.revision.changed_count - original.revision.changed_count
        print_stderr(
            f"Applied {format_count(changed_count, 'new or changed interaction')}, "
            f"{format_count(len(updated.users) - len(original.users), 'new user')} and "
            f"{format_count(len(updated.items) - len(original.items), 'new item')}."
        )
    if remove_user:
        print_stderr(f"Removed {format_count(len(current.users) - len(result.users), 'user')}.")
    if groups or choices or database:
        print_group_counts(result)
    update_notes = updated.revision.notes[: -1 if updated.revision.is_refit_due else None]
    print_notes(tuple(dict.fromkeys((*update_notes, *feedback_notes, *result.revision.notes))))
    print_stderr(f"Saved {output}.")
