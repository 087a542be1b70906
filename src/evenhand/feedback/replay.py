"""Applies stored feedback to a recommender."""

from collections.abc import Sequence
from contextlib import closing
from datetime import datetime
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import sqlalchemy as sa

from evenhand.api.recommender import Recommender
from evenhand.data.interaction_matrix import RatingScale
from evenhand.feedback.datasets import matches_dataset
from evenhand.feedback.evenings import apply_evenings, has_evenings, read_evenings
from evenhand.feedback.store import CatalogRow, Feedback, Interaction, hash_user_id, read_feedback
from evenhand.guests.values import find_out_of_range
from evenhand.rooms import Database
from evenhand.utils.arrays import Bools
from evenhand.utils.errors import EvenhandError, format_count, format_value


def find_off_scale(interactions: Sequence[Interaction], scale: RatingScale) -> Bools:
    """Mask the `interactions` whose value is outside `scale`."""
    return find_out_of_range(np.array([row.value for row in interactions], np.float64), scale)


def build_interaction_frame(interactions: Sequence[Interaction]) -> pl.DataFrame | None:
    """Return the `interactions` argument of `Recommender.update`."""
    if not interactions:
        return None
    users, items, values, _ = zip(*interactions, strict=True)
    return pl.DataFrame({"user": users, "item": items, "rating": values})


def build_catalog_frame(rows: Sequence[CatalogRow]) -> pl.DataFrame | None:
    """Return one row for each id, with the last non-null cell of each column."""
    merged: dict[str | None, dict[str, str | None]] = {}
    for row in rows:
        cells = merged.setdefault(row["id"], {})
        cells |= {name: cells.get(name) if cell is None else cell for name, cell in row.items()}
    return pl.DataFrame(list(merged.values()), infer_schema_length=None) if merged else None


def apply_feedback(recommender: Recommender, feedback: Feedback) -> tuple[Recommender, list[str]]:
    """Return `recommender` with `feedback` and its cursor, and notes on the skipped rows."""
    notes = []
    if feedback.foreign_count:
        notes.append(
            f"Skipped {format_count(feedback.foreign_count, 'feedback row')} that a model of "
            "other data accepted. Give each data set its own --database."
        )
    # A deletion erases the user's earlier rows, so every remaining row of theirs follows it.
    if hashes := feedback.deleted_hashes:
        deleted_ids = [user for user in recommender.users.ids if hash_user_id(user) in hashes]
        recommender = recommender.remove_users(deleted_ids)
    is_off_scale = find_off_scale(feedback.interactions, recommender.scale)
    if off_scale_count := int(is_off_scale.sum()):
        notes.append(
            f"Skipped {format_count(off_scale_count, 'feedback row')} outside the model's scale, "
            f"{recommender.scale.low:g} to {recommender.scale.high:g}."
        )
    interactions = [feedback.interactions[index] for index in np.flatnonzero(~is_off_scale)]
    updated = recommender.update(
        build_interaction_frame(interactions),
        build_catalog_frame(feedback.items),
        allow_repeat=True,
        feedback_cursor=feedback.head,
    )
    return updated, notes


def _parse_time(text: str) -> int:
    try:
        return int(datetime.fromisoformat(text).timestamp() * 1_000_000)
    except ValueError, OverflowError, OSError:
        raise EvenhandError(
            f"--since must be an ISO 8601 time, like 2026-05-01T04:00Z, got {format_value(text)}."
        ) from None


def open_database(url: str) -> closing[Database]:
    """Return a context manager for the database at `url`, which must exist."""
    try:
        parsed_url = sa.make_url(url)
    except sa.exc.ArgumentError, ValueError:
        raise EvenhandError(
            "--database must be sqlite:///FILE or postgresql://USER@HOST/NAME."
        ) from None
    if parsed_url.get_backend_name() == "sqlite" and not Path(parsed_url.database or "").is_file():
        raise EvenhandError(
            f"The database {format_value(parsed_url.database or '')} does not exist. "
            "Give --database the URL that evenhand serve uses."
        )
    return closing(Database(url))


def apply_database(
    recommender: Recommender, url: str, since: str | None = None, adds_evenings: bool = False
) -> tuple[Recommender, list[str]]:
    """Apply the unread feedback at `url`, except interactions stored before the time `since`.

    Rooms' sessions are synchronized with `adds_evenings`, or if `recommender` already has some.
    """
    since_sequence = 0 if since is None else _parse_time(since)
    cursors, is_included = (
        recommender.revision.feedback_cursors,
        partial(matches_dataset, recommender),
    )
    with open_database(url) as database:
        feedback = read_feedback(database, cursors, is_included, since_sequence)
        updated, notes = apply_feedback(recommender, feedback)
        if adds_evenings or has_evenings(recommender, database):
            updated, note = apply_evenings(updated, read_evenings(database))
            notes.append(note)
    summary = (
        f"Read {format_count(len(feedback.interactions), 'interaction')}, "
        f"{format_count(len(feedback.items), 'catalogue row')} and "
        f"{format_count(len(feedback.deleted_hashes), 'user deletion')} from the database."
    )
    return updated, [summary, *notes]
