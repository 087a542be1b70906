"""Builds one caller's view of a snapshot. Every decision on what is private is made here."""

import datetime
import math

from evenhand.catalog.titles import format_display_title
from evenhand.rooms.catalog import Catalog
from evenhand.rooms.inputs import NEUTRAL_UTILITY
from evenhand.rooms.requests import Vote
from evenhand.rooms.shortlist import Entry
from evenhand.rooms.snapshots import Snapshot
from evenhand.rooms.state import MAX_LISTED_SESSION_COUNT, RoomState
from evenhand.rooms.text import join_names
from evenhand.rooms.transactions import RoomTransaction, Row
from evenhand.rooms.views import ListedItem, MemberView, OptionView, RoomView, SessionView

_MAX_SHARED_ALTERNATIVE_COUNT = 4


def _select_public_votes(votes: dict[str, Vote]) -> dict[str, Vote]:
    return {member_id: vote for member_id, vote in votes.items() if vote != "seen"}


def _describe_entry(
    rank: int, entry: Entry, me: str | None, scores: dict[str, dict[str, float]], members: list[str]
) -> ListedItem:
    candidate, attributes = entry.candidate, entry.candidate.attributes
    votes = _select_public_votes(entry.votes)
    predictions = candidate.enjoyment.get("predictions")
    at_risk = {*candidate.enjoyment.get("at_risk", ())} - votes.keys()
    utilities = dict(zip(members, entry.utilities.tolist(), strict=True))
    return {
        "rank": rank,
        "id": candidate.item["id"],
        "title": candidate.item["title"],
        "year": attributes.get("year"),
        "genres": attributes.get("genres", []),
        "minutes": attributes.get("minutes"),
        "is_known": candidate.is_known,
        "is_added": candidate.is_added,
        "widely_liked": candidate.enjoyment.get("widely_liked", False),
        "predictions": predictions,
        "p_all_like": math.prod(utilities.values()) if predictions else None,
        "at_risk": [key for key in members if key in at_risk or votes.get(key) == "no"],
        "serves": [key for key in members if utilities[key] > NEUTRAL_UTILITY],
        "votes": votes,
        "my_vote": None,
        "scores": {key: row[candidate.key] for key, row in scores.items() if candidate.key in row},
        "because": {key: items for key, items in candidate.because.items() if key == me},
        "seen_by": [key for key in candidate.seen_by if key == me],
    }


def _describe_member(member: Row, snapshot: Snapshot) -> MemberView:
    state, shortlist = snapshot.state, snapshot.shortlist
    standing, is_linked = state.standings.get(member.name), member.user_id is not None
    has_ratings = is_linked or member.id in state.rating_counts
    is_asked = bool(shortlist.entries) and member.id in snapshot.ranking.member_ids
    return {
        "id": member.id,
        "name": member.name,
        "weight": member.weight,
        "is_away": member.is_away,
        "is_managed": member.is_managed,
        "is_linked": is_linked,
        "has_tastes": member.id in state.scores if state.is_poll else has_ratings,
        "has_voted": is_asked and member.id not in shortlist.waiting_for,
        "balance": standing.balance if standing else 0.0,
        "evening_count": standing.evenings if standing else 0,
    }


def _describe_sessions(state: RoomState, me: str | None) -> list[SessionView]:
    return [
        {
            "id": session.id,
            "date": session.date,
            "chosen": [
                {
                    "id": item.id,
                    "title": format_display_title(item.title) if item.title else str(item.id),
                    "my_rating": state.chosen_ratings.get((me or "", str(item.id))),
                }
                for item in session.chosen
            ],
            "attendees": [str(member.id) for member in session.members],
        }
        for session in reversed(state.ledger.evenings[-MAX_LISTED_SESSION_COUNT:])
    ]


def _format_share_text(name: str, snapshot: Snapshot) -> str:
    shortlist, state = snapshot.shortlist, snapshot.state
    lines = []
    if (winner := shortlist.winner) is not None:
        status = "is the winner" if winner["is_final"] else "is in the lead"
        lines += [f"{name}: {winner['title']} {status}.", winner["reason"]]
    if others := shortlist.entries[1 : 1 + _MAX_SHARED_ALTERNATIVE_COUNT]:
        lines.append(f"Next: {'; '.join(entry.candidate.item['title'] for entry in others)}.")
    if shortlist.waiting_for:
        lines.append(
            f"Yet to vote: {join_names([state.names[key] for key in shortlist.waiting_for])}."
        )
    lines = lines or [f"{name}: nothing to choose from yet."]
    for session in _describe_sessions(state, None)[:1]:
        titles = join_names([item["title"] for item in session["chosen"]])
        lines.append(f"Last chosen: {titles}, on {session['date']}.")
    return "\n".join(lines)


def build_view(
    transaction: RoomTransaction, snapshot: Snapshot, catalog: Catalog | None
) -> RoomView:
    """Return what the caller may see of `snapshot`."""
    room, me = transaction.room, transaction.member_id
    state, ranking, shortlist = snapshot.state, snapshot.ranking, snapshot.shortlist
    my_votes = {item: votes[me] for item, votes in snapshot.votes.items() if me in votes}
    scores = {
        member.id: state.scores[member.id]
        for member in state.members
        if member.id in state.scores and transaction.can_act_for(member)
    }
    items = [
        _describe_entry(rank, entry, me, scores, ranking.member_ids)
        for rank, entry in enumerate(shortlist.entries, 1)
    ]
    for item in items:
        item["my_vote"] = my_votes.get(str(item["id"]))
    return {
        "id": room.id,
        "version": room.version,
        "round": room.round,
        "name": room.name,
        "mode": room.mode,
        "role": transaction.role,
        "me": me,
        "expires": str(datetime.datetime.fromtimestamp(room.expires_at, datetime.UTC).date()),
        "catalogue": catalog.view if catalog else None,
        "members": [_describe_member(member, snapshot) for member in state.members],
        "rating_count": state.rating_counts.get(me or "", 0),
        "unmatched_count": state.unmatched_counts.get(me or "", 0),
        "settings": state.settings.model_dump(),
        "pool": state.pool,
        "vetoes": state.vetoes,
        "options": [
            OptionView(
                **option.item,
                added_by=option.added_by,
                is_known=option.index >= 0,
                votes=_select_public_votes(snapshot.votes.get(str(option.item["id"]), {})),
                my_vote=my_votes.get(str(option.item["id"])),
            )
            for option in state.options
        ],
        "scores": scores,
        "list": {
            "rule": ranking.rule,
            "notes": ranking.notes,
            "members": shortlist.members,
            "items": items,
        },
        "waiting_for": shortlist.waiting_for,
        "winner": shortlist.winner,
        "comparison": shortlist.comparison,
        "evenings": _describe_sessions(state, me),
        "share_text": _format_share_text(room.name, snapshot),
    }
