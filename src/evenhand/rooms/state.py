"""A snapshot of everything in a room but its votes and its members' tastes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from evenhand.ledger import Ledger
from evenhand.ledger.ledger import Standing
from evenhand.ledger.schema import Session
from evenhand.rooms import tables
from evenhand.rooms.catalog import Catalog, StoredItem, describe_stored_items
from evenhand.rooms.requests import Settings, Vote
from evenhand.rooms.tastes import get_ratings
from evenhand.rooms.transactions import RoomTransaction, Row
from evenhand.rooms.views import Item, PoolView, VetoView

type Votes = dict[str, dict[str, Vote]]  # by item id, and then by member id

MAX_LISTED_SESSION_COUNT = 50


@dataclass(frozen=True)
class Option:
    """A poll's option or an added title. `index` is in the catalogue, or -1."""

    item: Item
    index: int
    added_by: str | None


@dataclass(frozen=True)
class RoomState:
    """Valid for one `state_version` and one model. Options and vetoes are the current mode's."""

    is_poll: bool
    settings: Settings
    members: Sequence[Row]
    names: dict[str, str]  # by member id, former members included
    options: list[Option]
    scores: dict[str, dict[str, float]]  # by member id, and then by option id
    vetoes: list[VetoView]
    pool: PoolView | None
    ledger: Ledger  # Its members are names, since the library's notes print them.
    standings: dict[str, Standing]  # by name
    rating_counts: dict[str, int]
    unmatched_counts: dict[str, int]
    chosen_ratings: dict[tuple[str, str], float]  # by member id and item id

    @property
    def present_members(self) -> list[Row]:
        """The members who count in this session."""
        return [member for member in self.members if member.weight and not member.is_away]


def rename_participants(document: Mapping[str, Any], names: Mapping[str, str]) -> dict[str, Any]:
    """Return a session's JSON with each participant's id replaced by its value in `names`."""
    members = [member | {"id": names[str(member["id"])]} for member in document["members"]]
    return {**document, "members": members}


def load_ledger(transaction: RoomTransaction, names: Mapping[str, str]) -> Ledger:
    """Return the room's ledger, with `names` in place of member ids."""
    rows = transaction.select_rows(tables.sessions)
    documents = (rename_participants(row.document, names) for row in rows if not row.is_undone)
    return Ledger(
        evenings=tuple(map(Session.model_validate, documents)),
        _undone_ids=tuple(row.id for row in rows if row.is_undone),
    )


def load_options(transaction: RoomTransaction, catalog: Catalog | None) -> list[Option]:
    """Return the options of the room's mode, in the order in which they were added."""
    mode = transaction.room.mode
    rows = transaction.select_rows(tables.options, mode=mode, is_removed=False)
    catalog = catalog if mode == "ratings" else None
    stored: list[StoredItem] = [(row.item_id, row.title) for row in rows]
    indices = catalog.find_stored_items(stored) if catalog else [-1] * len(rows)
    items = describe_stored_items(catalog, stored)
    return [*map(Option, items, indices, (row.added_by for row in rows), strict=True)]


def load_votes(transaction: RoomTransaction) -> Votes:
    """Return the votes of the current round."""
    votes: Votes = {}
    for row in transaction.select_rows(tables.votes, round=transaction.room.round):
        votes.setdefault(row.item_id, {})[row.member_id] = row.vote
    return votes


def _load_vetoes(transaction: RoomTransaction, catalog: Catalog | None) -> list[VetoView]:
    mode = transaction.room.mode
    rows = sorted(transaction.select_rows(tables.vetoes), key=lambda row: row[:4])
    item_rows = [row for row in rows if row.kind == mode]
    items = describe_stored_items(
        catalog if mode == "ratings" else None, [(row.target, row.title) for row in item_rows]
    )
    return [
        VetoView(item=item, genre=None, owner=row.owner_id or None)
        for row, item in zip(item_rows, items, strict=True)
    ] + [
        VetoView(item=None, genre=row.target, owner=row.owner_id or None)
        for row in rows
        if row.kind == "genre" and mode == "ratings"
    ]


def load_state(transaction: RoomTransaction, catalog: Catalog | None) -> RoomState:
    """Read the room's state."""
    is_poll, members = transaction.room.mode == "poll", transaction.select_rows(tables.members)
    names = {member.id: member.name for member in members}
    options, ledger = load_options(transaction, catalog), load_ledger(transaction, names)
    option_ids = {option.item["id"] for option in options}
    scores: dict[str, dict[str, float]] = {}
    for row in transaction.select_rows(tables.scores) if is_poll else ():
        if row.item_id in option_ids:
            scores.setdefault(row.member_id, {})[row.item_id] = row.score
    pools = transaction.select_rows(tables.pools)
    recent_sessions = ledger.evenings[-MAX_LISTED_SESSION_COUNT:]
    chosen_ids = [str(item.id) for session in recent_sessions for item in session.chosen]
    return RoomState(
        is_poll=is_poll,
        settings=Settings.model_validate(transaction.room.settings),
        members=[member for member in members if not member.is_removed],
        names=names,
        options=options,
        scores=scores,
        vetoes=_load_vetoes(transaction, catalog),
        pool={"name": pools[0].name, "item_count": pools[0].item_count} if pools else None,
        ledger=ledger,
        standings={str(row.id): row for row in ledger.standings} if ledger.evenings else {},
        rating_counts=transaction.count_by_member(
            tables.tastes, tables.tastes.c.rating.is_not(None)
        ),
        unmatched_counts=transaction.count_by_member(tables.unmatched_entries),
        chosen_ratings=get_ratings(transaction, chosen_ids),
    )
