"""A transaction on one room: authentication, permissions, and queries scoped to the room."""

import hashlib
import re
import secrets
import time
from collections.abc import Iterable, Mapping, Sequence
from itertools import batched
from typing import Any, NamedTuple

import sqlalchemy as sa

from evenhand.rooms import limits, tables
from evenhand.rooms.errors import AuthenticationError, NotFoundError, PermissionDeniedError
from evenhand.rooms.requests import Role
from evenhand.utils.errors import format_value

type Row = sa.Row[*tuple[Any, ...]]

_ID = re.compile(r"[0-9a-f]{16}")
_HANDOVER_ROLE = "handover"  # of a member's token that was issued to the host
_BATCH_SIZE = 5_000  # below the limits on bound parameters
_ROLE_NAMES = {"host": "the host", "member": "a member", "invite": "an invitation"}
_ROOM_BY_TOKEN = (
    sa.select(tables.rooms, tables.tokens.c.role, tables.tokens.c.member_id)
    .join_from(tables.rooms, tables.tokens)
    .where(
        tables.tokens.c.room_id == sa.bindparam("room_id"),
        tables.tokens.c.hash == sa.bindparam("hash"),
        tables.rooms.c.expires_at > sa.bindparam("now"),
    )
)


class Credentials(NamedTuple):
    """Who calls an operation."""

    room_id: str
    token: str
    member_id: str | None = None
    """The managed member for whom the host acts."""
    is_operator: bool = False

    def __repr__(self) -> str:
        return f"<Credentials for room {self.room_id!r}>"


def generate_id() -> str:
    """Return a random id for a room, a member or a session."""
    return secrets.token_hex(8)


def is_valid_id(text: str) -> bool:
    """Return whether `generate_id` could have returned `text`."""
    return _ID.fullmatch(text) is not None


def hash_secret(secret: str) -> str:
    """Hash a token or an idempotency key. Both are random, so a fast hash suffices."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def compute_expiry() -> int:
    """Return the Unix time at which a room that is written now expires."""
    return int(time.time()) + limits.EXPIRY_DAYS * 86_400


def authenticate_token(connection: sa.Connection, credentials: Credentials) -> Row:
    """Return the room's row, with the token's `role` and `member_id`."""
    room_id, token_hash = credentials.room_id, hash_secret(credentials.token)
    parameters = {"room_id": room_id, "hash": token_hash, "now": int(time.time())}
    room = connection.execute(_ROOM_BY_TOKEN, parameters).first() if is_valid_id(room_id) else None
    if room is None:
        raise AuthenticationError(
            "This link does not open a room. It may have been renewed, or the room may have "
            "expired or been deleted. Ask the host for a new link."
        )
    return room


class RoomTransaction:
    """The rows of one room, and the caller's identity.

    A write holds the lock on the room's row, so a read-modify-write needs no other protection.

    Attributes:
        room: The room's row.
        role: The role of the caller's token.
        member_id: The member for whom the caller acts, if any.
    """

    def __init__(
        self, connection: sa.Connection, room: Row, role: Role, member_id: str | None = None
    ) -> None:
        self.connection, self.room, self.role, self.member_id = connection, room, role, member_id

    def require_role(self, *roles: Role) -> None:
        """Raise PermissionDeniedError unless the caller's role is one of `roles`."""
        if self.role not in roles:
            allowed = " or ".join(_ROLE_NAMES[role] for role in roles if role in _ROLE_NAMES)
            raise PermissionDeniedError(f"Only {allowed} can do this.")

    def require_member_id(self) -> str:
        """Return `member_id`, or raise PermissionDeniedError if the caller acts for no member."""
        if self.member_id is None:
            raise PermissionDeniedError(
                "This needs a member's token, or the host's with ?member=ID. Join the room first."
            )
        return self.member_id

    def get_member(self, member_id: str) -> Row:
        """Return a current member's row, or raise NotFoundError."""
        is_valid = is_valid_id(member_id)
        rows = self.select_rows(tables.members, id=member_id, is_removed=False) if is_valid else ()
        if not rows:
            raise NotFoundError(f"The room has no member {format_value(member_id)}.")
        return rows[0]

    def can_act_for(self, member: Row) -> bool:
        """Return whether the caller may read and write the private data of `member`."""
        return member.id == self.member_id or (self.role == "host" and bool(member.is_managed))

    def require_access(self, member_id: str) -> None:
        """Raise an error unless `member_id` is a member for whom the caller can act."""
        if not self.can_act_for(member := self.get_member(member_id)):
            raise PermissionDeniedError(f"Only {member.name} can do this, on their own device.")

    def _build_conditions(
        self, table: sa.Table, filters: Mapping[str, Any]
    ) -> list[sa.ColumnElement[bool]]:
        return [
            table.c["id" if table is tables.rooms else "room_id"] == self.room.id,
            *(
                table.c[name].in_(value) if isinstance(value, tuple) else table.c[name] == value
                for name, value in filters.items()
            ),
        ]

    def select_rows(self, table: sa.Table, **filters: Any) -> Sequence[Row]:
        """Return the room's rows whose columns equal `filters`, by `position` if there is one."""
        query = sa.select(table).where(*self._build_conditions(table, filters))
        if "position" in table.c:
            query = query.order_by(table.c.position)
        return self.connection.execute(query).all()

    def count_rows(self, table: sa.Table, **filters: Any) -> int:
        """Count the room's rows whose columns equal `filters`."""
        query = sa.select(sa.func.count()).where(*self._build_conditions(table, filters))
        return self.connection.execute(query).scalar_one()

    def count_by_member(self, table: sa.Table, *conditions: Any) -> dict[str, int]:
        """Count each member's rows that satisfy `conditions`."""
        query = sa.select(table.c.member_id, sa.func.count()).group_by(table.c.member_id)
        query = query.where(table.c.room_id == self.room.id, *conditions)
        return {member_id: count for member_id, count in self.connection.execute(query)}  # noqa: C416

    def get_next_position(self, table: sa.Table) -> int:
        """Return a `position` after that of all the room's rows."""
        query = sa.select(sa.func.max(table.c.position)).where(table.c.room_id == self.room.id)
        return int(self.connection.execute(query).scalar() or 0) + 1

    def insert_rows(self, table: sa.Table, rows: Iterable[Mapping[str, Any]]) -> None:
        """Insert `rows`, which must all have the same keys."""
        if values := [{**row, "room_id": self.room.id} for row in rows]:
            self.connection.execute(table.insert(), values)

    def update_rows(self, table: sa.Table, values: Mapping[str, Any], **filters: Any) -> None:
        """Set `values` in the room's rows whose columns equal `filters`."""
        if values:
            conditions = self._build_conditions(table, filters)
            self.connection.execute(table.update().where(*conditions).values(dict(values)))

    def delete_rows(self, table: sa.Table, **filters: Any) -> None:
        """Delete the room's rows whose columns equal `filters`. A tuple matches any element."""
        self.connection.execute(table.delete().where(*self._build_conditions(table, filters)))

    def replace_rows(
        self,
        table: sa.Table,
        key: str,
        rows: Mapping[str, Mapping[str, Any] | None],
        **scope: Any,
    ) -> None:
        """Among the rows that equal `scope`, write each of `rows` by `key`. None deletes one."""
        for keys in batched(rows, _BATCH_SIZE, strict=False):
            self.delete_rows(table, **scope, **{key: keys})
        self.insert_rows(
            table, ({**row, **scope, key: name} for name, row in rows.items() if row is not None)
        )

    def revoke_tokens(self, role: Role, member_id: str | None) -> None:
        """Delete the tokens of `role`, and the hand-over tokens of `member_id`."""
        self.delete_rows(tables.tokens, role=(role, _HANDOVER_ROLE), member_id=member_id)

    def issue_token(self, role: Role, member_id: str | None = None) -> str:
        """Store the hash of a new token, and return the token."""
        stored_role = _HANDOVER_ROLE if (role, self.role) == ("member", "host") else role
        existing = self.select_rows(tables.tokens, role=stored_role, member_id=member_id)
        if len(existing) >= limits.MAX_TOKEN_COUNT:
            # The first token stays: it is the one that was printed or bookmarked.
            evicted = sorted(existing, key=lambda row: row.version)[1]
            self.delete_rows(tables.tokens, hash=evicted.hash)
        token = secrets.token_urlsafe(24)
        row = {"hash": hash_secret(token), "role": stored_role, "member_id": member_id}
        self.insert_rows(tables.tokens, [row | {"version": self.room.version}])
        return token


def open_room(
    connection: sa.Connection, credentials: Credentials, roles: Sequence[Role]
) -> RoomTransaction:
    """Authenticate the caller, and check that their role is one of `roles`."""
    room = authenticate_token(connection, credentials)
    role: Role = "member" if room.role == _HANDOVER_ROLE else room.role
    transaction = RoomTransaction(connection, room, role, room.member_id)
    transaction.require_role(*roles)
    if credentials.member_id not in (None, room.member_id):
        transaction.require_role("host")
        transaction.require_access(str(credentials.member_id))
        transaction.member_id = credentials.member_id
    return transaction


def lock_room(
    connection: sa.Connection,
    credentials: Credentials,
    roles: Sequence[Role],
    changes_state: bool,
    *,
    allows_handover: bool = False,
) -> RoomTransaction:
    """As `open_room`, but first lock the room, increment its version and postpone its expiry.

    A hand-over token is refused unless `allows_handover`, since the host may have a copy.
    """
    rooms = tables.rooms
    if is_valid_id(credentials.room_id):
        connection.execute(
            rooms.update()
            .where(rooms.c.id == credentials.room_id, rooms.c.expires_at > int(time.time()))
            .values(
                version=rooms.c.version + 1,
                state_version=rooms.c.state_version + int(changes_state),
                expires_at=compute_expiry(),
            )
        )
    transaction = open_room(connection, credentials, roles)
    member_id = transaction.member_id
    if transaction.room.role == _HANDOVER_ROLE:
        if not allows_handover:
            raise PermissionDeniedError(
                "This token was issued to the host, so it cannot write. Exchange it for a private "
                'one: send {"role": "member"} to POST /v1/rooms/{id}/tokens.'
            )
    elif transaction.role == "member" and transaction.get_member(str(member_id)).is_managed:
        # The member takes over. Every other token, and the idempotency key, may be the host's.
        transaction.revoke_tokens("member", member_id)
        token = {"hash": hash_secret(credentials.token), "role": "member", "member_id": member_id}
        transaction.insert_rows(tables.tokens, [token | {"version": transaction.room.version}])
        values = {"is_managed": False, "key_hash": None}
        transaction.update_rows(tables.members, values, id=member_id)
        transaction.update_rows(rooms, {"state_version": rooms.c.state_version + 1})
    return transaction
