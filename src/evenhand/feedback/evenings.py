"""Stores rooms' recorded sessions in a model, as the choices of groups.

A room's group replaces its previous one. So no session counts twice, and an undone session or a
deleted room leaves the model. Only users whom the operator linked to a member are on a roster.
"""

import time
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl
import sqlalchemy as sa

from evenhand.api.recommender import Recommender
from evenhand.api.stored_groups import add_choices, set_rosters
from evenhand.data.choices import GroupChoices, count_pairs
from evenhand.data.ids import IdMap
from evenhand.feedback.store import hash_user_id
from evenhand.guests.choices import resolve_group
from evenhand.ledger import Ledger
from evenhand.ledger.schema import Session
from evenhand.readers.choices import read_roster_rows
from evenhand.rooms import Database, tables
from evenhand.rooms.group_names import format_group_name, read_group_prefix
from evenhand.utils.errors import format_count


class RoomSession(NamedTuple):
    """A session, and the ids of the stored users who attended it."""

    group: str
    session: Session
    user_ids: list[str]


class Evenings(NamedTuple):
    """The sessions of one database that a linked user attended."""

    prefix: str
    sessions: list[RoomSession]


def _select_links(connection: sa.Connection) -> dict[tuple[str, str], str]:
    """Map room id and member id to the linked user's id, unless that user was ever deleted."""
    deleted_hashes = set(connection.scalars(sa.select(tables.feedback_deletions.c.user_hash)))
    query = tables.members.select().where(tables.members.c.user_id.is_not(None))
    return {
        (row.room_id, row.id): row.user_id
        for row in connection.execute(query)
        if hash_user_id(row.user_id) not in deleted_hashes
    }


def read_evenings(database: Database) -> Evenings:
    """Read one snapshot of the sessions in the unexpired rooms that use ratings."""
    rooms, sessions, members = tables.rooms.c, tables.sessions.c, tables.members.c
    query = (
        sa.select(sessions.room_id, sessions.document)
        .join_from(tables.sessions, tables.rooms)
        .where(~sessions.is_undone, rooms.mode == "ratings", rooms.expires_at > int(time.time()))
        .where(rooms.id.in_(sa.select(members.room_id).where(members.user_id.is_not(None))))
        .order_by(rooms.expires_at.desc(), rooms.id, sessions.position)
    )
    # An export keeps its sessions' ids. The copy in the most recently written room counts.
    unique: dict[object, RoomSession] = {}
    with database.begin_transaction(is_write=False) as connection:
        prefix, links = read_group_prefix(connection), _select_links(connection)
        for room_id, document in connection.execute(query):
            session = Session.model_validate(document)
            keys = ((room_id, str(member.id)) for member in session.members if member.weight)
            if user_ids := [links[key] for key in keys if key in links]:
                row = RoomSession(format_group_name(prefix, room_id), session, user_ids)
                unique.setdefault((session.id, session.date, session.chosen), row)
    return Evenings(prefix, list(unique.values()))


def _mask_room_groups(stored: GroupChoices, prefix: str) -> pl.Series:
    return stored.groups.series.cast(pl.String).str.starts_with(prefix)


def has_evenings(recommender: Recommender, database: Database) -> bool:
    """Return whether `recommender` stores any room of `database`."""
    if (stored := recommender.group_choices) is None:
        return False
    with database.begin_transaction(is_write=False) as connection:
        return _mask_room_groups(stored, read_group_prefix(connection)).any()


def _remove_room_groups(recommender: Recommender, prefix: str) -> Recommender:
    if (old := recommender.group_choices) is None:
        return recommender
    kept = np.flatnonzero(~_mask_room_groups(old, prefix).to_numpy())
    groups = IdMap(old.groups.get_id_series(kept))
    stored = GroupChoices(groups, old.rosters.select_rows(kept), old.choices.select_rows(kept))
    return replace(
        recommender,
        group_choices=stored if len(kept) else None,
        choice_weights=recommender.choice_weights if stored.choice_count else None,
    )


def apply_evenings(
    recommender: Recommender, evenings: Evenings, seed: int = 0
) -> tuple[Recommender, str]:
    """Return `recommender` with exactly these `evenings` of their database, and a summary."""
    rosters, sessions = dict[str, set[str]](), dict[str, list[Session]]()
    for group, session, user_ids in sorted(evenings.sessions, key=lambda row: row.group):
        if known_ids := [user for user in user_ids if user in recommender.users]:
            rosters.setdefault(group, set()).update(known_ids)
            sessions.setdefault(group, []).append(session)
    ledgers = {group: Ledger(evenings=tuple(rows)) for group, rows in sessions.items()}
    chosen = {
        group: items
        for group, ledger in ledgers.items()
        if len(items := resolve_group(recommender.source, (), None, ledger).chosen)
    }
    result = _remove_room_groups(recommender, evenings.prefix)
    if chosen:
        rows = read_roster_rows({group: sorted(rosters[group]) for group in chosen})
        result = set_rosters(result, rows, [])
        groups = result.source.require_groups().groups
        indices = np.repeat(groups.find_indices(chosen), [*map(len, chosen.values())])
        items, shape = np.concatenate([*chosen.values()]), (len(groups), len(result.items))
        result = add_choices(result, count_pairs(indices, items, shape), seed)
    if result is not recommender:  # The fingerprint is computed from the contents again.
        result = replace(result, origin=None, revision=replace(result.revision, checksum=0))
    summary = (
        f"Read {format_count(sum(map(len, chosen.values())), 'choice')} from "
        f"{format_count(len(chosen), 'room')}. An evening counts if the model knows its item, and "
        "a member who attended is linked to a user."
    )
    return result, summary
