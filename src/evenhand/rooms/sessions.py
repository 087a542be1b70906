"""Recording, undoing and importing sessions. A recorded session ends a round of votes."""

import datetime
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from evenhand.ledger import Ledger
from evenhand.ledger.schema import check_size, validate_session
from evenhand.rooms import limits, tables
from evenhand.rooms.catalog import Catalog
from evenhand.rooms.choices import resolve_choices
from evenhand.rooms.errors import ConflictError
from evenhand.rooms.inputs import NEUTRAL_UTILITY
from evenhand.rooms.members import insert_member
from evenhand.rooms.ranking import Ranker
from evenhand.rooms.requests import SessionCreation
from evenhand.rooms.shortlist import VOTE_UTILITIES
from evenhand.rooms.state import load_state, load_votes, rename_participants
from evenhand.rooms.tastes import TasteChanges, merge_tastes
from evenhand.rooms.text import make_name_key, make_unique_name, normalize_text
from evenhand.rooms.transactions import RoomTransaction, generate_id
from evenhand.utils.errors import EvenhandError


class Outcome(NamedTuple):
    """A chosen item, and what the predictions or scores say that members get from it."""

    chosen: dict[str, Any]
    participants: dict[str, dict[str, float]]  # `got` and `score` by member id, where known


def predict_outcome(
    transaction: RoomTransaction, catalog: Catalog | None, reference: str
) -> Outcome:
    """Evaluate a choice. This runs the model, so it belongs outside the write transaction."""
    ((item_id, title),) = resolve_choices(transaction, catalog, [reference]).values()
    state, result = load_state(transaction, catalog), None
    index = -1
    with suppress(EvenhandError):  # Without a list, the votes alone count.
        # Adjusted scores resemble the earlier choices, and would hide who is overruled.
        ranker = Ranker(transaction, state, catalog, uses_choices=False)
        result = ranker.run_rule(1)
        for option in state.options:
            if option.index < 0 and option.item["id"] == item_id:
                index = ranker.find_option_index(option)
    chosen: dict[str, Any] = {"id": item_id, "title": None if state.is_poll else title}
    if result is None or (index < 0 and item_id not in result.item_lookup.items):
        return Outcome(chosen, {})
    items, is_appended = result.item_lookup.items, index >= 0
    native_id = items.ids[index if is_appended else items.find_index(item_id)]
    session = state.ledger.record(result, [native_id]).evenings[-1]
    participants = {
        member.id: {"got": participant.got, "score": participant.score}
        for member, participant in zip(state.present_members, session.members, strict=True)
        if not state.is_poll or member.id in state.scores
    }
    return Outcome(chosen if is_appended else session.chosen[0].model_dump(), participants)


def _keep_seen_votes(transaction: RoomTransaction, catalog: Catalog) -> None:
    """Move the round's "seen" votes to the members' tastes, so that those items stay out."""
    changes: dict[str, TasteChanges] = {}
    for row in transaction.select_rows(tables.votes, round=transaction.room.round, vote="seen"):
        if (index := catalog.lookup.items.find_index(row.item_id)) >= 0:
            changes.setdefault(row.member_id, {})[catalog.get_stored_item(index)] = {
                "is_seen": True
            }
    for member_id, member_changes in changes.items():
        merge_tastes(transaction, catalog, member_id, member_changes)


def _set_added_titles(
    transaction: RoomTransaction, item_ids: list[str], *, is_removed: bool
) -> None:
    """An added title passes every filter, so it must be removed once it is chosen or seen."""
    transaction.update_rows(
        tables.options, {"is_removed": is_removed}, mode="ratings", item_id=tuple(set(item_ids))
    )


def _check_size(transaction: RoomTransaction) -> None:
    rows = transaction.select_rows(tables.sessions)
    limits.check_count(len(rows), 2 * limits.MAX_SESSION_COUNT, "evenings a room, undone or not")
    check_size([row.document for row in rows if not row.is_undone])


def record_session(
    transaction: RoomTransaction, catalog: Catalog | None, body: SessionCreation, outcome: Outcome
) -> None:
    """Record the choice of `body.round` once. A vote overrides a member's predicted outcome."""
    room, item_id = transaction.room, str(outcome.chosen["id"])
    if body.round != room.round:
        for row in transaction.select_rows(tables.sessions, round=body.round, is_undone=False):
            if str(row.document["chosen"][0]["id"]) == item_id:
                return
        raise ConflictError("Someone has just recorded or undone a choice. Check the evenings.")
    members = transaction.select_rows(tables.members, is_removed=False, is_away=False)
    if not (members := [member for member in members if member.weight]):
        raise EvenhandError("Nobody is here, so there is no evening to record.")
    votes, max_weight = load_votes(transaction).get(item_id, {}), max(row.weight for row in members)
    participants = []
    for member in members:
        values = {"got": NEUTRAL_UTILITY, "score": 0.0} | outcome.participants.get(member.id, {})
        values["got"] = VOTE_UTILITIES.get(votes.get(member.id, ""), values["got"])
        participants.append({"id": member.id, "weight": member.weight / max_weight, **values})
    session = validate_session(
        id=generate_id(),
        date=str(body.date or datetime.date.today()),
        chosen=[outcome.chosen],
        members=participants,
    )
    row_values = {
        "id": session.id,
        "document": session.model_dump(mode="json"),
        "round": room.round,
    }
    position = transaction.get_next_position(tables.sessions)
    transaction.insert_rows(
        tables.sessions, [row_values | {"position": position, "is_undone": False}]
    )
    _check_size(transaction)
    if catalog is not None and room.mode == "ratings":
        _keep_seen_votes(transaction, catalog)
    if room.mode == "ratings":
        seen_votes = transaction.select_rows(tables.votes, round=room.round, vote="seen")
        _set_added_titles(
            transaction, [item_id, *(row.item_id for row in seen_votes)], is_removed=True
        )
    # Only the last round's votes are kept, for an undo.
    transaction.delete_rows(tables.votes, round=room.round - 1)
    transaction.update_rows(tables.rooms, {"round": room.round + 1})


def undo_session(transaction: RoomTransaction, session_id: str) -> None:
    """Undo a session. If it ended the previous round, that round's votes return."""
    room = transaction.room
    for row in transaction.select_rows(
        tables.sessions, id=normalize_text(session_id), is_undone=False
    ):
        transaction.update_rows(tables.sessions, {"is_undone": True, "document": {}}, id=row.id)
        if row.round == room.round - 1:
            _set_added_titles(transaction, [str(row.document["chosen"][0]["id"])], is_removed=False)
            # A new round number, so that a delayed retry cannot record the session again.
            rounds = (row.round, room.round)
            votes = sorted(
                transaction.select_rows(tables.votes, round=rounds), key=lambda vote: vote.round
            )
            merged = {(vote.member_id, vote.item_id): vote._asdict() for vote in votes}
            transaction.delete_rows(tables.votes)
            transaction.insert_rows(
                tables.votes, (vote | {"round": room.round + 1} for vote in merged.values())
            )
            transaction.update_rows(tables.rooms, {"round": room.round + 1})


def import_ledger(
    transaction: RoomTransaction, ledger: Ledger, aliases: Mapping[str, str] | None = None
) -> None:
    """Merge `ledger` into the room's. A participant who is not a member becomes a former one.

    Participants are matched by `aliases` (to member ids), by linked user, and then by name.
    """
    document, members = ledger.to_dict(), transaction.select_rows(tables.members)
    ids_by_key = {make_name_key(member.name): member.id for member in members}
    member_ids = {member.user_id: member.id for member in members if member.user_id} | dict(
        aliases or {}
    )

    def resolve_participant(label: str, taken_ids: set[str]) -> str:
        member_id = member_ids.get(label) or ids_by_key.get(
            make_name_key(make_unique_name(label, ()))
        )
        if member_id is None or member_id in taken_ids:
            name = make_unique_name(label, ids_by_key)
            member_id = insert_member(transaction, name, None, is_removed=True)
            ids_by_key[make_name_key(name)] = member_ids[label] = member_id
        taken_ids.add(member_id)
        return member_id

    known_ids = {row.id for row in transaction.select_rows(tables.sessions)}
    position = transaction.get_next_position(tables.sessions)
    rows: dict[str, dict[str, Any]] = {}
    for session in document["evenings"]:
        if (session_id := make_unique_name(session["id"], ())) not in known_ids:
            labels, taken_ids = [str(member["id"]) for member in session["members"]], set[str]()
            ids = {label: resolve_participant(label, taken_ids) for label in labels}
            renamed = rename_participants(session, ids) | {"id": session_id}
            rows[session_id] = {
                "document": renamed,
                "is_undone": False,
                "position": position + len(rows),
            }
    for session_id in document["undone"]:
        rows[make_unique_name(session_id, ())] = {"document": {}, "is_undone": True, "position": 0}
    transaction.replace_rows(tables.sessions, "id", rows)
    _check_size(transaction)
