"""Creating, configuring, reopening and expiring rooms."""

import time
from typing import Any

import sqlalchemy as sa

from evenhand.rooms import limits, tables
from evenhand.rooms.catalog import Catalog
from evenhand.rooms.requests import RoomCreation, Settings, SettingsUpdate
from evenhand.rooms.transactions import RoomTransaction, compute_expiry, generate_id, hash_secret
from evenhand.rooms.views import CreatedRoom
from evenhand.utils.errors import EvenhandError

_DEFAULT_NAME = "Our room"
_CREATION_LOCK_ID = int.from_bytes(b"rooms")


def delete_expired_rooms(connection: sa.Connection) -> int:
    """Delete the expired rooms with all their rows, and return their number."""
    rooms = tables.rooms
    return connection.execute(rooms.delete().where(rooms.c.expires_at <= int(time.time()))).rowcount


def reopen_room(
    connection: sa.Connection, condition: sa.ColumnElement[bool]
) -> RoomTransaction | None:
    """Lock the unexpired room that satisfies `condition` as its host, and postpone its expiry."""
    rooms = tables.rooms
    update = rooms.update().where(condition, rooms.c.expires_at > int(time.time()))
    update = update.values(version=rooms.c.version + 1, expires_at=compute_expiry())
    room = connection.execute(update.returning(rooms)).first()
    return None if room is None else RoomTransaction(connection, room, "host")


def create_room(
    connection: sa.Connection, body: RoomCreation, settings: Settings, has_model: bool
) -> RoomTransaction:
    """Insert a room, or reopen the one that was created with the same key."""
    if connection.dialect.name == "postgresql":  # There is no row to lock yet.
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_CREATION_LOCK_ID)))
    delete_expired_rooms(connection)
    rooms, key_hash = tables.rooms, body.key and hash_secret(body.key)
    if key_hash and (transaction := reopen_room(connection, rooms.c.key_hash == key_hash)):
        return transaction
    count = connection.execute(sa.select(sa.func.count()).select_from(rooms)).scalar_one()
    limits.check_count(count + 1, limits.MAX_ROOM_COUNT, "rooms a server")
    insert = rooms.insert().values(
        id=generate_id(),
        version=1,
        state_version=1,
        round=1,
        name=body.name or _DEFAULT_NAME,
        mode=body.mode or ("ratings" if has_model else "poll"),
        settings=settings.model_dump(),
        expires_at=compute_expiry(),
        key_hash=key_hash,
    )
    return RoomTransaction(connection, connection.execute(insert.returning(rooms)).one(), "host")


def issue_first_tokens(transaction: RoomTransaction) -> CreatedRoom:
    """Issue a host token and an invitation."""
    host_token, invite_token = transaction.issue_token("host"), transaction.issue_token("invite")
    return {"id": transaction.room.id, "host_token": host_token, "invite_token": invite_token}


def update_settings(
    transaction: RoomTransaction, catalog: Catalog | None, body: SettingsUpdate
) -> None:
    """Apply the given fields of `body`. Only the host changes the name and the mode."""
    values: dict[str, Any] = body.model_dump(include={"name", "mode"}, exclude_none=True)
    if values:
        transaction.require_role("host")
    changes = body.model_dump(exclude={"name", "mode"}, exclude_unset=True)
    if catalog is not None and body.genres:
        changes["genres"] = list(dict.fromkeys(map(catalog.resolve_genre, body.genres)))
    if catalog is not None and body.max_minutes and not catalog.view["has_minutes"]:
        raise EvenhandError("max_minutes needs lengths, and this model's catalogue has none.")
    if catalog is not None and (body.min_year or body.max_year) and not catalog.view["has_years"]:
        raise EvenhandError("min_year and max_year need years, and this catalogue has none.")
    transaction.update_rows(
        tables.rooms, values | {"settings": transaction.room.settings | changes}
    )
