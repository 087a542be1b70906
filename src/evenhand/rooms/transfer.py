"""Export of a room, and import of a document into a new room."""

from typing import Any

from evenhand.ledger import Ledger
from evenhand.rooms import tables
from evenhand.rooms.catalog import Catalog, StoredItem
from evenhand.rooms.choices import store_options, store_pool, store_scores, store_veto
from evenhand.rooms.documents import (
    ROOM_FORMAT,
    ROOM_VERSION,
    ItemRecord,
    MemberRecord,
    RoomDocument,
)
from evenhand.rooms.members import insert_member
from evenhand.rooms.sessions import import_ledger
from evenhand.rooms.state import load_ledger
from evenhand.rooms.tastes import (
    TasteChanges,
    build_unmatched_rows,
    merge_tastes,
    store_unmatched_rows,
)
from evenhand.rooms.transactions import RoomTransaction, Row


def _export_private_data(transaction: RoomTransaction, member: Row) -> dict[str, Any]:
    tastes, entries, scores = (
        sorted(transaction.select_rows(table, member_id=member.id), key=lambda row: row[:3])
        for table in (tables.tastes, tables.unmatched_entries, tables.scores)
    )
    votes = transaction.select_rows(tables.votes, member_id=member.id, round=transaction.room.round)
    items = [({"id": row.item_id, "title": row.title}, row) for row in tastes]
    return {
        "user": member.user_id,
        "ratings": [item | {"rating": row.rating} for item, row in items if row.rating is not None],
        "seen": [item for item, row in items if row.is_seen],
        "wanted": [item for item, row in items if row.is_wanted],
        "unmatched": [
            {
                "entry": row.entry,
                "genres": row.genres,
                "rating": row.rating,
                "seen": row.is_seen,
                "wanted": row.is_wanted,
                "suggestions": [{"id": item, "title": title} for item, title in row.suggestions],
            }
            for row in entries
        ],
        "scores": {row.item_id: row.score for row in scores},
        "votes": {row.item_id: row.vote for row in votes},
    }


def export_room(transaction: RoomTransaction) -> dict[str, Any]:
    """Return a `RoomDocument` with the private data of the members for whom the caller can act."""
    room, members = transaction.room, transaction.select_rows(tables.members)
    names = {member.id: member.name for member in members}
    vetoes = sorted(transaction.select_rows(tables.vetoes), key=lambda row: row[:4])
    pools = [
        {"name": row.name, "items": [{"id": item, "title": title} for item, title in row.entries]}
        for row in transaction.select_rows(tables.pools)
    ]
    return {
        "format": ROOM_FORMAT,
        "version": ROOM_VERSION,
        "name": room.name,
        "mode": room.mode,
        "settings": room.settings,
        "members": [
            {"name": member.name, "weight": member.weight, "is_away": member.is_away}
            | (_export_private_data(transaction, member) if transaction.can_act_for(member) else {})
            for member in members
            if not member.is_removed
        ],
        "options": [
            {
                "id": row.item_id,
                "title": row.title,
                "mode": row.mode,
                "owner": names.get(row.added_by),
            }
            for row in transaction.select_rows(tables.options, is_removed=False)
        ],
        "vetoes": [
            {
                "id": row.target,
                "title": row.title,
                "mode": row.kind,
                "owner": names.get(row.owner_id),
            }
            for row in vetoes
            if row.kind != "genre"
        ],
        "genre_vetoes": [
            {"genre": row.target, "owner": names.get(row.owner_id)}
            for row in vetoes
            if row.kind == "genre"
        ],
        "pool": pools[0] if pools else None,
        "ledger": load_ledger(transaction, names).to_dict(),
    }


def _import_member(
    transaction: RoomTransaction, catalog: Catalog | None, record: MemberRecord
) -> str:
    values = {"weight": record.weight, "is_away": record.is_away, "user_id": record.user}
    member_id = insert_member(transaction, record.name, None, **values)
    # A group file has titles for rated items only, and an item must have one key.
    records: list[ItemRecord] = [*record.seen, *record.wanted, *record.ratings]
    titles = {item.id: item.title for item in records if item.title}
    changes: TasteChanges = {}
    for rated in record.ratings:
        changes[rated.id, titles.get(rated.id)] = {"rating": rated.rating}
    for column, items in (("is_seen", record.seen), ("is_wanted", record.wanted)):
        for item in items:
            changes.setdefault((item.id, titles.get(item.id)), {})[column] = True
    merge_tastes(transaction, catalog, member_id, changes)
    entries = [entry.model_dump() for entry in record.unmatched]
    store_unmatched_rows(transaction, member_id, build_unmatched_rows(entries, catalog))
    store_scores(transaction, {member_id: record.scores})
    votes = {item: {"vote": vote} for item, vote in record.votes.items()}
    transaction.replace_rows(
        tables.votes, "item_id", votes, member_id=member_id, round=transaction.room.round
    )
    return member_id


def import_document(
    transaction: RoomTransaction, catalog: Catalog | None, document: RoomDocument
) -> None:
    """Fill a new room. All of its members are managed."""
    ledger = Ledger.from_dict(document.ledger)
    ids = {record.name: _import_member(transaction, catalog, record) for record in document.members}
    for mode in ("ratings", "poll"):
        options = [option for option in document.options if option.mode == mode]
        items: list[StoredItem] = [(option.id, option.title or option.id) for option in options]
        store_options(transaction, mode, items)
        for option in options:
            owner = {"added_by": ids[option.owner]} if option.owner in ids else {}
            transaction.update_rows(tables.options, owner, mode=mode, item_id=option.id)
    for veto in document.vetoes:
        store_veto(transaction, veto.mode, (veto.id, veto.title), ids.get(veto.owner or ""))
    for genre in document.genre_vetoes:
        store_veto(transaction, "genre", (genre.genre, None), ids.get(genre.owner or ""))
    if (pool := document.pool) is not None:
        store_pool(transaction, pool.name, [(item.id, item.title) for item in pool.items])
    aliases = {alias: ids[record.name] for record in document.members for alias in record.aliases}
    import_ledger(transaction, ledger, ids | aliases)
