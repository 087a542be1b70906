"""The name under which a model stores a room as a group. It reveals neither its id nor its name."""

import hashlib

import sqlalchemy as sa

from evenhand.api.recommender import Recommender
from evenhand.rooms import tables
from evenhand.rooms.transactions import RoomTransaction


def _hash_id(text: str, length: int) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:length]


def read_group_prefix(connection: sa.Connection) -> str:
    """Return the prefix of the group names of all rooms in this database."""
    database_id = connection.execute(sa.select(tables.feedback_head.c.database_id)).scalar_one()
    return f"room:{_hash_id(database_id, 8)}:"


def format_group_name(prefix: str, room_id: str) -> str:
    """Return a room's group name. `prefix` is from `read_group_prefix`."""
    return prefix + _hash_id(room_id, 16)


def find_group_index(transaction: RoomTransaction, recommender: Recommender) -> int:
    """Return the room's index among the groups of `recommender`, or -1."""
    if (stored := recommender.group_choices) is None:
        return -1
    prefix = read_group_prefix(transaction.connection)
    return stored.groups.find_index(format_group_name(prefix, transaction.room.id))
