"""The operations on rooms. Each is one transaction, and checks the caller's role."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sa

from evenhand.api.recommender import Recommender
from evenhand.data.tables.table import Upload
from evenhand.ledger import Ledger
from evenhand.rooms import (
    choices,
    lifecycle,
    members,
    requests,
    sessions,
    tables,
    tastes,
    transfer,
    uploads,
    views,
)
from evenhand.rooms.catalog import Catalog, require_catalog
from evenhand.rooms.database import Database
from evenhand.rooms.documents import parse_document
from evenhand.rooms.influence import describe_influence
from evenhand.rooms.presentation import build_view
from evenhand.rooms.requests import Role
from evenhand.rooms.snapshots import SnapshotCache
from evenhand.rooms.transactions import Credentials, RoomTransaction, lock_room, open_room
from evenhand.rooms.views import Acknowledgement

_HOST: Sequence[Role] = ("host",)
_PARTICIPANTS: Sequence[Role] = ("host", "member")
_READERS: Sequence[Role] = ("host", "member", "viewer")
_DELETED_VERSION = -1


class RoomService:
    """Rooms in one database. Methods block, and are thread-safe.

    Args:
        database: Where the rooms are stored. Several processes may share it.
        get_recommender: Returns the current model, or None.
        on_change: Called with a room's id and version after each commit, or -1 for a deletion.
    """

    def __init__(
        self,
        database: Database,
        get_recommender: Callable[[], Recommender | None],
        on_change: Callable[[str, int], None] | None = None,
    ) -> None:
        self._database, self._get_recommender = database, get_recommender
        self._on_change = on_change or (lambda _room_id, _version: None)
        self._cache = SnapshotCache(None)

    def _get_cache(self) -> SnapshotCache:
        recommender, cache = self._get_recommender(), self._cache
        if recommender is not (cache.catalog and cache.catalog.recommender):
            cache = self._cache = SnapshotCache(Catalog(recommender) if recommender else None)
        return cache

    @property
    def _catalog(self) -> Catalog | None:
        return self._get_cache().catalog

    @contextmanager
    def _read_room(
        self, credentials: Credentials, roles: Sequence[Role] = _PARTICIPANTS
    ) -> Iterator[RoomTransaction]:
        with self._database.begin_transaction(is_write=False) as connection:
            yield open_room(connection, credentials, roles)

    @contextmanager
    def _write_room(
        self,
        credentials: Credentials,
        roles: Sequence[Role] = _PARTICIPANTS,
        *,
        changes_state: bool = True,
        allows_handover: bool = False,
    ) -> Iterator[RoomTransaction]:
        with self._database.begin_transaction(is_write=True) as connection:
            transaction = lock_room(
                connection, credentials, roles, changes_state, allows_handover=allows_handover
            )
            yield transaction
        self._on_change(transaction.room.id, transaction.room.version)

    def _apply_write[*Arguments](
        self,
        credentials: Credentials,
        write: Callable[[RoomTransaction, *Arguments], object],
        *arguments: *Arguments,
    ) -> Acknowledgement:
        with self._write_room(credentials) as transaction:
            write(transaction, *arguments)
        return {"version": transaction.room.version}

    def create_room(self, body: requests.RoomCreation) -> views.CreatedRoom:
        """Create a room. The caller must have checked the operator's token."""
        has_model = self._catalog is not None
        with self._database.begin_transaction(is_write=True) as connection:
            transaction = lifecycle.create_room(connection, body, requests.Settings(), has_model)
            return lifecycle.issue_first_tokens(transaction)

    def import_room(self, document: object, *, is_operator: bool) -> views.CreatedRoom:
        """Create a room from an export or a group file, whole or not at all."""
        parsed, catalog = parse_document(document), self._catalog
        if any(member.user for member in parsed.members):
            members.require_operator(is_operator)
        body = requests.RoomCreation(name=parsed.name, mode=parsed.mode)
        with self._database.begin_transaction(is_write=True) as connection:
            transaction = lifecycle.create_room(connection, body, parsed.settings, bool(catalog))
            transfer.import_document(transaction, catalog, parsed)
            return lifecycle.issue_first_tokens(transaction)

    def reopen_room(self, room_id: str) -> views.CreatedRoom | None:
        """Issue new tokens to the database's owner, without authentication. None if it is gone."""
        with self._database.begin_transaction(is_write=True) as connection:
            transaction = lifecycle.reopen_room(connection, tables.rooms.c.id == room_id)
            return lifecycle.issue_first_tokens(transaction) if transaction else None

    def delete_room(self, credentials: Credentials) -> Acknowledgement:
        """Delete the room and everything in it."""
        with self._database.begin_transaction(is_write=True) as connection:
            lock_room(connection, credentials, _HOST, True).delete_rows(tables.rooms)
        self._cache.discard_snapshot(credentials.room_id)
        self._on_change(credentials.room_id, _DELETED_VERSION)
        return {"version": _DELETED_VERSION}

    def delete_expired_rooms(self) -> int:
        """Delete the expired rooms, and return their number."""
        with self._database.begin_transaction(is_write=True) as connection:
            return lifecycle.delete_expired_rooms(connection)

    def get_versions(self, room_ids: Iterable[str]) -> dict[str, int]:
        """Return the version of each of `room_ids` that exists and has not expired."""
        columns = tables.rooms.c
        query = sa.select(columns.id, columns.version).where(
            columns.id.in_(list(room_ids)), columns.expires_at > int(time.time())
        )
        with self._database.begin_transaction(is_write=False) as connection:
            return {row.id: row.version for row in connection.execute(query)}

    def authorize_reader(self, credentials: Credentials) -> int:
        """Check that the caller may read the room, and return its version."""
        with self._read_room(credentials, _READERS) as transaction:
            return int(transaction.room.version)

    def get_view(self, credentials: Credentials) -> views.RoomView:
        """Return what the caller may see of the room."""
        cache = self._get_cache()
        with self._read_room(credentials, _READERS) as transaction:
            return build_view(transaction, cache.get_snapshot(transaction), cache.catalog)

    def get_influence(self, credentials: Credentials) -> views.InfluenceView:
        """Return whose taste the sessions followed. It is too expensive to be in every view."""
        with self._read_room(credentials, _READERS) as transaction:
            return describe_influence(transaction, self._catalog)

    def get_invitation(self, credentials: Credentials) -> views.Invitation:
        """Return the room's name and size, and the role of the caller's token."""
        with self._read_room(credentials, (*_READERS, "invite")) as transaction:
            room, count = transaction.room, transaction.count_rows(tables.members, is_removed=False)
        return views.Invitation(
            id=room.id, name=room.name, mode=room.mode, member_count=count, role=transaction.role
        )

    def export_room(self, credentials: Credentials) -> dict[str, Any]:
        """Return the room as a document, with only the tastes that the caller may read."""
        with self._read_room(credentials) as transaction:
            return transfer.export_room(transaction)

    def update_settings(
        self, credentials: Credentials, body: requests.SettingsUpdate
    ) -> Acknowledgement:
        """Change the room's name, mode, filters or options."""
        return self._apply_write(credentials, lifecycle.update_settings, self._catalog, body)

    def create_token(
        self, credentials: Credentials, body: requests.TokenRequest
    ) -> views.IssuedToken:
        """Issue an invitation, a read-only link, or a token for another device."""
        with self._write_room(
            credentials, changes_state=False, allows_handover=True
        ) as transaction:
            return {"token": members.create_token(transaction, body)}

    def add_member(
        self, credentials: Credentials, body: requests.MemberCreation
    ) -> views.CreatedMember:
        """Join by invitation or, as the host, add a managed member."""
        with self._write_room(credentials, ("host", "invite")) as transaction:
            return members.add_member(transaction, body)

    def update_member(
        self, credentials: Credentials, member_id: str, body: requests.MemberUpdate
    ) -> Acknowledgement:
        """Change a member's name, presence, weight or linked user."""
        arguments = self._catalog, member_id, body, credentials.is_operator
        return self._apply_write(credentials, members.update_member, *arguments)

    def remove_member(self, credentials: Credentials, member_id: str) -> Acknowledgement:
        """Remove a member, with their tokens and private data."""
        return self._apply_write(credentials, members.remove_member, member_id)

    def get_tastes(self, credentials: Credentials) -> views.Tastes:
        """Return the caller's ratings, seen items, watchlist and unmatched entries."""
        with self._read_room(credentials) as transaction:
            return tastes.get_tastes(transaction, self._catalog, transaction.require_member_id())

    def update_ratings(
        self, credentials: Credentials, body: requests.RatingsUpdate
    ) -> Acknowledgement:
        """Merge changes into the caller's tastes."""
        return self._apply_write(credentials, choices.update_ratings, self._catalog, body)

    def get_questions(self, credentials: Credentials, count: int = 12) -> views.Items:
        """Return the items that the caller should rate next."""
        with self._read_room(credentials) as transaction:
            return tastes.get_questions(transaction, require_catalog(self._catalog), count)

    def search_items(self, credentials: Credentials, query: str, limit: int = 10) -> views.Items:
        """Search the catalogue. Each item has the caller's rating."""
        with self._read_room(credentials) as transaction:
            return tastes.search_items(transaction, require_catalog(self._catalog), query, limit)

    def import_ratings(
        self, credentials: Credentials, file: Upload, encoding: str | None = None
    ) -> views.ImportSummary:
        """Merge an export into the caller's tastes, and keep its unmatched entries."""
        with self._read_room(credentials) as transaction:
            member_id, catalog = transaction.require_member_id(), require_catalog(self._catalog)
        changes, unmatched_rows, summary = uploads.read_ratings(catalog, file, encoding)
        with self._write_room(credentials) as transaction:
            tastes.merge_tastes(transaction, catalog, member_id, changes)
            tastes.store_unmatched_rows(transaction, member_id, unmatched_rows)
        return {**summary, "version": transaction.room.version}

    def resolve_matches(
        self, credentials: Credentials, body: requests.MatchesUpdate
    ) -> Acknowledgement:
        """Match or dismiss the caller's unmatched entries."""
        catalog = self._catalog
        with self._write_room(credentials) as transaction:
            items = choices.resolve_items(
                transaction, catalog, set(filter(None, body.matches.values()))
            )
            matches = {entry: items[item] if item else None for entry, item in body.matches.items()}
            tastes.resolve_matches(transaction, catalog, matches)
        return {"version": transaction.room.version}

    def update_votes(self, credentials: Credentials, body: requests.VotesUpdate) -> Acknowledgement:
        """Merge the caller's votes. The cached ranking stays valid."""
        with self._write_room(credentials, changes_state=False) as transaction:
            choices.update_votes(transaction, self._catalog, body)
        return {"version": transaction.room.version}

    def update_options(
        self, credentials: Credentials, body: requests.OptionsUpdate
    ) -> Acknowledgement:
        """Add or remove a poll's options, or titles of the shortlist."""
        return self._apply_write(credentials, choices.update_options, self._catalog, body)

    def update_scores(
        self, credentials: Credentials, body: requests.ScoresUpdate
    ) -> Acknowledgement:
        """Merge cells of the poll's grid."""
        return self._apply_write(credentials, choices.update_scores, body)

    def import_table(
        self,
        credentials: Credentials,
        file: Upload,
        encoding: str | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> views.ImportSummary:
        """Make the room a poll, and add a table. `options` are those of `read_scores`."""
        with self._read_room(credentials, _HOST):
            pass  # Authenticate before parsing.
        table, summary = uploads.read_table(file, encoding, options or {})
        with self._write_room(credentials, _HOST) as transaction:
            summary["notes"] += choices.import_table(transaction, table)
        return {**summary, "version": transaction.room.version}

    def update_veto(self, credentials: Credentials, body: requests.VetoUpdate) -> Acknowledgement:
        """Add or lift a veto."""
        return self._apply_write(credentials, choices.update_veto, self._catalog, body)

    def import_pool(
        self, credentials: Credentials, file: Upload, encoding: str | None = None
    ) -> views.ImportSummary:
        """Restrict the candidates to the items in a file."""
        with self._read_room(credentials):
            catalog = require_catalog(self._catalog)
        items, summary = uploads.read_pool(catalog, file, encoding)
        version = self._apply_write(credentials, choices.store_pool, file.name, items)["version"]
        return summary | {"version": version}

    def delete_pool(self, credentials: Credentials) -> Acknowledgement:
        """Remove the pool."""
        return self._apply_write(credentials, RoomTransaction.delete_rows, tables.pools)

    def record_session(
        self, credentials: Credentials, body: requests.SessionCreation
    ) -> Acknowledgement:
        """Record the round's choice in the ledger, and start a new round."""
        catalog = self._catalog
        with self._read_room(credentials) as transaction:
            outcome = sessions.predict_outcome(transaction, catalog, body.item)
        return self._apply_write(credentials, sessions.record_session, catalog, body, outcome)

    def undo_session(self, credentials: Credentials, session_id: str) -> Acknowledgement:
        """Remove a session from the ledger."""
        return self._apply_write(credentials, sessions.undo_session, session_id)

    def import_ledger(self, credentials: Credentials, document: object) -> Acknowledgement:
        """Merge a ledger file's sessions into the room's."""
        with self._write_room(credentials, _HOST) as transaction:
            sessions.import_ledger(transaction, Ledger.from_dict(document))
        return {"version": transaction.room.version}
