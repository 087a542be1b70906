"""The database schema. Every change needs a revision in `migrations/versions`."""

from typing import Any

import sqlalchemy as sa

metadata = sa.MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "ix": "ix_%(table_name)s_%(column_0_name)s",
    }
)


def _define_columns(**types: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, type_, nullable=False) for name, type_ in types.items()]


def _define_room_table(name: str, keys: dict[str, Any], *columns: sa.Column[Any]) -> sa.Table:
    """Define a table whose primary key is `room_id` and `keys`, and which the room owns."""
    return sa.Table(
        name,
        metadata,
        sa.Column("room_id", sa.Text, sa.ForeignKey("rooms.id", ondelete="CASCADE")),
        *_define_columns(**keys),
        *columns,
        sa.PrimaryKeyConstraint("room_id", *keys),
    )


rooms = sa.Table(
    "rooms",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    # Every write increments `version`. `state_version` skips those that change only the votes.
    *_define_columns(version=sa.BigInteger, state_version=sa.BigInteger, round=sa.Integer),
    *_define_columns(name=sa.Text, mode=sa.Text, settings=sa.JSON),
    sa.Column("expires_at", sa.BigInteger, nullable=False, index=True),  # Unix time
    sa.Column("key_hash", sa.Text, index=True, unique=True),
)
# `role` is a request's role, or "handover" for a member's token that the host has seen.
tokens = _define_room_table(
    "room_tokens",
    {"hash": sa.Text},
    *_define_columns(role=sa.Text, version=sa.BigInteger),
    sa.Column("member_id", sa.Text),
)
# A removed member's row stays while a session refers to it.
members = _define_room_table(
    "room_members",
    {"id": sa.Text},
    *_define_columns(position=sa.Integer, name=sa.Text, weight=sa.Double),
    *_define_columns(is_away=sa.Boolean, is_managed=sa.Boolean, is_removed=sa.Boolean),
    sa.Column("user_id", sa.Text),
    sa.Column("key_hash", sa.Text),
)
# Titles are stored with ids, so that a model with other ids can still identify the items.
tastes = _define_room_table(
    "room_tastes",
    {"member_id": sa.Text, "item_id": sa.Text},
    sa.Column("title", sa.Text),
    sa.Column("rating", sa.Double),
    *_define_columns(is_seen=sa.Boolean, is_wanted=sa.Boolean, is_skipped=sa.Boolean),
    *_define_columns(version=sa.BigInteger),
)
unmatched_entries = _define_room_table(
    "room_unmatched_entries",
    {"member_id": sa.Text, "entry": sa.Text},
    sa.Column("rating", sa.Double),
    *_define_columns(is_seen=sa.Boolean, is_wanted=sa.Boolean),
    *_define_columns(suggestions=sa.JSON, likely_items=sa.JSON),  # lists of [id, title]
    sa.Column("genres", sa.Text),
)
options = _define_room_table(
    "room_options",
    {"mode": sa.Text, "item_id": sa.Text},
    *_define_columns(position=sa.Integer, title=sa.Text, is_removed=sa.Boolean),
    sa.Column("added_by", sa.Text),
)
scores = _define_room_table(
    "room_scores", {"member_id": sa.Text, "item_id": sa.Text}, *_define_columns(score=sa.Double)
)
votes = _define_room_table(
    "room_votes",
    {"round": sa.Integer, "member_id": sa.Text, "item_id": sa.Text},
    *_define_columns(vote=sa.Text),
)
# `kind` is "genre", or the mode of a vetoed item. The host's `owner_id` is empty.
vetoes = _define_room_table(
    "room_vetoes",
    {"kind": sa.Text, "target": sa.Text, "owner_id": sa.Text},
    sa.Column("title", sa.Text),
)
pools = _define_room_table(
    "room_pools", {}, *_define_columns(name=sa.Text, item_count=sa.Integer, entries=sa.JSON)
)
# `document` is a ledger's session, with member ids. An undone session stays as a tombstone.
sessions = _define_room_table(
    "room_sessions",
    {"id": sa.Text},
    *_define_columns(position=sa.Integer, document=sa.JSON, is_undone=sa.Boolean),
    sa.Column("round", sa.Integer),
)

# One row. Every write of feedback locks it, so sequence numbers are in commit order.
feedback_head = sa.Table(
    "feedback_head",
    metadata,
    sa.Column("database_id", sa.Text, primary_key=True),
    *_define_columns(sequence=sa.BigInteger),
)
# Describes the data of a model that accepted feedback. `items` is a list of [id, title].
feedback_datasets = sa.Table(
    "feedback_datasets",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    *_define_columns(kind=sa.Text, items=sa.JSON),
)


def _define_feedback_table(name: str, *columns: sa.Column[Any]) -> sa.Table:
    """Define a table whose primary key is a request's `sequence` and a row's `position` in it."""
    return sa.Table(
        name,
        metadata,
        *_define_columns(sequence=sa.BigInteger, position=sa.Integer, dataset_id=sa.Text),
        *columns,
        sa.PrimaryKeyConstraint("sequence", "position"),
    )


feedback_interactions = _define_feedback_table(
    "feedback_interactions",
    sa.Column("user_hash", sa.Text, nullable=False, index=True),
    *_define_columns(user_id=sa.Text, item_id=sa.Text, value=sa.Double),
    sa.Column("list_id", sa.Text),
)
feedback_items = _define_feedback_table("feedback_items", *_define_columns(cells=sa.JSON))
feedback_deletions = _define_feedback_table(
    "feedback_deletions", *_define_columns(user_hash=sa.Text)
)
