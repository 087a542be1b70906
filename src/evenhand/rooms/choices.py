"""What a room chooses among: options, a poll's scores, votes, vetoes and the pool."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from evenhand.catalog.lookup import build_rows
from evenhand.readers.polls.labels import AnswerKind, parse_label
from evenhand.readers.scores.table import ScoreTable
from evenhand.rooms import limits, tables
from evenhand.rooms.catalog import UNKNOWN_ID_PREFIX, Catalog, StoredItem, require_catalog
from evenhand.rooms.errors import ConflictError, PermissionDeniedError
from evenhand.rooms.members import find_member, insert_member
from evenhand.rooms.requests import (
    OptionsUpdate,
    RatingsUpdate,
    ScoresUpdate,
    VetoUpdate,
    VotesUpdate,
)
from evenhand.rooms.state import load_options
from evenhand.rooms.tastes import build_changes, merge_tastes
from evenhand.rooms.text import make_name_key, make_unique_name, make_unique_names
from evenhand.rooms.transactions import RoomTransaction
from evenhand.utils.errors import EvenhandError, format_list, format_value

_FRACTION_SCALE = 10  # `4/5` and `80%` are stored as 8.


def resolve_items(
    transaction: RoomTransaction,
    catalog: Catalog | None,
    references: Collection[str],
    other_items: Mapping[str, str | None] | None = None,
) -> dict[str, StoredItem]:
    """Resolve ids of the catalogue, of the room's options, or of `other_items` (id to title)."""
    items: dict[str, StoredItem] = {}
    for reference in references if catalog else ():
        if catalog and (index := catalog.lookup.items.find_index(reference)) >= 0:
            items[reference] = catalog.get_stored_item(index)
    if missing := [reference for reference in references if reference not in items]:
        options = transaction.select_rows(tables.options, mode=transaction.room.mode)
        titles = {**(other_items or {}), **{row.item_id: row.title for row in options}}
        if unknown := [reference for reference in missing if reference not in titles]:
            raise EvenhandError(
                f"No item or option has the id {format_list(unknown)}. Search for its title, "
                "or add it to the room first."
            )
        items |= {reference: (reference, titles[reference]) for reference in missing}
    return items


def resolve_choices(
    transaction: RoomTransaction, catalog: Catalog | None, references: Collection[str]
) -> dict[str, StoredItem]:
    """As `resolve_items`, but in a poll only the options are valid."""
    return resolve_items(
        transaction, None if transaction.room.mode == "poll" else catalog, references
    )


def update_ratings(
    transaction: RoomTransaction, catalog: Catalog | None, body: RatingsUpdate
) -> None:
    """Merge `body` into the caller's tastes. Whatever the room chose can be rated."""
    member_id = transaction.require_member_id()
    sessions = transaction.select_rows(tables.sessions, is_undone=False)
    titles = {str(item["id"]): item["title"] for row in sessions for item in row.document["chosen"]}
    titles |= {
        row.item_id: row.title
        for row in transaction.select_rows(tables.tastes, member_id=member_id)
    }
    references = {*body.ratings, *body.skipped, *body.seen, *body.wanted}
    items = resolve_items(transaction, catalog, references, titles)
    merge_tastes(transaction, catalog, member_id, build_changes(body, items, catalog))


def _match_titles(catalog: Catalog | None, titles: Sequence[str]) -> list[StoredItem]:
    indices = [-1] * len(titles)
    if catalog and titles:
        rows = build_rows([f"title:{title}" if title.isdecimal() else title for title in titles])
        indices = catalog.lookup.match_rows(rows).indices.tolist()
    return [
        catalog.get_stored_item(index)
        if catalog and index >= 0
        else (UNKNOWN_ID_PREFIX + make_name_key(title)[: limits.MAX_TITLE_LENGTH], title)
        for title, index in zip(titles, indices, strict=True)
    ]


def _match_poll_options(transaction: RoomTransaction, titles: Sequence[str]) -> list[StoredItem]:
    """An option's id is its first spelling."""
    rows = transaction.select_rows(tables.options, mode="poll")
    items: dict[str, StoredItem] = {
        make_name_key(row.title): (row.item_id, row.title) for row in rows
    }
    return [items.setdefault(make_name_key(title), (title, title)) for title in titles]


def store_options(transaction: RoomTransaction, mode: str, items: Sequence[StoredItem]) -> None:
    """Add or restore `items`, which the caller then owns."""
    existing = {row.item_id: row for row in transaction.select_rows(tables.options, mode=mode)}
    position = transaction.get_next_position(tables.options)
    rows = {
        item_id: {
            "title": title,
            "position": existing[item_id].position if item_id in existing else position + offset,
            "is_removed": False,
            "added_by": transaction.member_id,
        }
        for offset, (item_id, title) in reversed([*enumerate(items)])  # The first spelling stays.
        if item_id not in existing or existing[item_id].is_removed
    }
    transaction.replace_rows(tables.options, "item_id", rows, mode=mode)
    if len(existing.keys() | rows.keys()) > limits.MAX_OPTION_COUNT:
        # Removed options are kept for undo only while there is space.
        transaction.delete_rows(tables.options, mode=mode, is_removed=True)
        count = transaction.count_rows(tables.options, mode=mode)
        limits.check_count(count, limits.MAX_OPTION_COUNT, "options a room")


def update_options(
    transaction: RoomTransaction, catalog: Catalog | None, body: OptionsUpdate
) -> None:
    """Remove and then add options."""
    mode, removed = transaction.room.mode, set(body.remove)
    rows = transaction.select_rows(tables.options, mode=mode, is_removed=False)
    for row, option in zip(rows, load_options(transaction, catalog), strict=True):
        if str(option.item["id"]) in removed:
            if transaction.role != "host" and row.added_by != transaction.member_id:
                raise PermissionDeniedError(
                    f"Only the host, or whoever added {format_value(row.title)}, can remove it."
                )
            transaction.update_rows(
                tables.options, {"is_removed": True}, mode=mode, item_id=row.item_id
            )
    items = list(resolve_choices(transaction, catalog, body.add_items).values())
    if mode == "poll":
        items += _match_poll_options(transaction, body.add)
    else:
        items += _match_titles(catalog, body.add)
    store_options(transaction, mode, items)


def _parse_score(cell: float | str | None, max_score: float) -> float | None:
    """Parse a grid cell. A tick or a yes is worth `max_score`."""
    if not isinstance(cell, str):
        return cell
    label = parse_label(cell)
    if not cell.strip() or (label and label.kind is AnswerKind.BLANK):
        return None
    if label is None or label.kind is AnswerKind.RANK or abs(label.value) > 1e100:
        raise EvenhandError(
            f"{format_value(cell)} is not a score. Give a number, such as 4, 8/10 or 80%, or yes, "
            "maybe or no. Higher is better."
        )
    if label.denominator:
        return label.value * _FRACTION_SCALE / label.denominator
    return label.value * max_score if label.kind is AnswerKind.VOTE else label.value


def store_scores(
    transaction: RoomTransaction, scores: Mapping[str, Mapping[str, float | None]]
) -> None:
    """Merge cells, by member id and option id. None clears one."""
    for member_id, cells in scores.items():
        rows = {item: None if score is None else {"score": score} for item, score in cells.items()}
        transaction.replace_rows(tables.scores, "item_id", rows, member_id=member_id)
    limits.check_count(
        transaction.count_rows(tables.scores), limits.MAX_SCORE_COUNT, "scores a room"
    )


def update_scores(transaction: RoomTransaction, body: ScoresUpdate) -> None:
    """Merge cells of the poll's grid, in the rows of members for whom the caller can act."""
    for member_id in body.scores:
        transaction.require_access(member_id)
    resolve_items(transaction, None, {item for cells in body.scores.values() for item in cells})
    values = [row.score for row in transaction.select_rows(tables.scores)]
    values += [_parse_score(cell, 0) for cells in body.scores.values() for cell in cells.values()]
    max_score = max([1.0, *filter(None, values)])
    store_scores(
        transaction,
        {
            member_id: {item: _parse_score(cell, max_score) for item, cell in cells.items()}
            for member_id, cells in body.scores.items()
        },
    )


def import_table(transaction: RoomTransaction, table: ScoreTable) -> list[str]:
    """Add a table's options, members and scores to the poll, and return notes."""
    titles = make_unique_names(table.items.ids, limits.MAX_TITLE_LENGTH)
    options = _match_poll_options(transaction, titles)
    store_options(transaction, "poll", options)
    members, scores, notes = transaction.select_rows(tables.members), {}, []
    names = make_unique_names(table.members.ids, limits.MAX_NAME_LENGTH)
    for name, row in zip(names, table.scores.tolist(), strict=True):
        cells = {
            item[0]: cell for item, cell in zip(options, row, strict=True) if np.isfinite(cell)
        }
        if (member := find_member(members, name)) is None or member.is_removed:
            scores[insert_member(transaction, name, member)] = cells
        elif transaction.can_act_for(member):
            scores[member.id] = cells
        else:
            own = {
                row.item_id for row in transaction.select_rows(tables.scores, member_id=member.id)
            }
            scores[member.id] = {item: cell for item, cell in cells.items() if item not in own}
            notes.append(f"{member.name} has joined, so the file fills only their blank scores.")
    store_scores(transaction, scores)
    transaction.update_rows(tables.rooms, {"mode": "poll"})
    return notes


def update_votes(transaction: RoomTransaction, catalog: Catalog | None, body: VotesUpdate) -> None:
    """Merge the caller's votes into the current round."""
    scope = {"member_id": transaction.require_member_id(), "round": transaction.room.round}
    if body.round not in (None, scope["round"]):
        raise ConflictError("That vote was for an earlier round. Vote again on the new list.")
    items = resolve_choices(transaction, catalog, body.votes)
    rows = {items[key][0]: {"vote": vote} if vote else None for key, vote in body.votes.items()}
    transaction.replace_rows(tables.votes, "item_id", rows, **scope)
    count = transaction.count_rows(tables.votes, **scope)
    limits.check_count(count, limits.MAX_VOTE_COUNT, "votes a member in one round")


def update_veto(transaction: RoomTransaction, catalog: Catalog | None, body: VetoUpdate) -> None:
    """Add the caller's veto, or lift it. The host lifts everyone's."""
    kind = transaction.room.mode if body.genre is None else "genre"
    rows, target = transaction.select_rows(tables.vetoes, kind=kind), body.item or body.genre
    if not body.is_active:
        targets = [row.target for row in rows]
        if catalog and kind == "ratings":  # The view shows the current model's ids.
            indices = catalog.find_stored_items([(row.target, row.title) for row in rows])
            targets = [
                stored if index < 0 else catalog.get_stored_item(index)[0]
                for stored, index in zip(targets, indices, strict=True)
            ]
        fold = str.lower if kind == "genre" else str
        matching = [
            row for row, key in zip(rows, targets, strict=True) if fold(key) == fold(str(target))
        ]
        own = [
            row
            for row in matching
            if transaction.role == "host" or row.owner_id == transaction.member_id
        ]
        if matching and not own:
            raise PermissionDeniedError("Only its owner or the host can lift a veto.")
        for row in own:
            transaction.delete_rows(
                tables.vetoes, kind=kind, target=row.target, owner_id=row.owner_id
            )
        return
    if body.genre is None:
        (item,) = resolve_choices(transaction, catalog, [str(target)]).values()
    else:
        item = require_catalog(catalog).resolve_genre(body.genre), None
    store_veto(transaction, kind, item, transaction.member_id)


def store_veto(
    transaction: RoomTransaction, kind: str, item: StoredItem, owner_id: str | None
) -> None:
    """Store one veto. `owner_id` is None for the host."""
    rows = {item[0]: {"title": item[1]}}
    transaction.replace_rows(tables.vetoes, "target", rows, kind=kind, owner_id=owner_id or "")
    limits.check_count(
        transaction.count_rows(tables.vetoes), limits.MAX_VETO_COUNT, "vetoes a room"
    )


def store_pool(transaction: RoomTransaction, name: str, items: Sequence[StoredItem]) -> None:
    """Replace the room's pool."""
    limits.check_count(len(items), limits.MAX_POOL_SIZE, "items a pool")
    row: dict[str, Any] = {"name": make_unique_name(name, ()), "item_count": len(items)}
    transaction.delete_rows(tables.pools)
    transaction.insert_rows(tables.pools, [row | {"entries": items}])
