"""Applies the votes to a cached ranking: the list, who has yet to vote, and the winner."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from evenhand.rooms.inputs import NEUTRAL_UTILITY
from evenhand.rooms.ranking import Candidate, Ranking
from evenhand.rooms.requests import Vote
from evenhand.rooms.state import RoomState, Votes
from evenhand.rooms.text import join_names
from evenhand.rooms.views import Comparison, ListedMember, Winner
from evenhand.utils.arrays import Floats

VOTE_UTILITIES = {"yes": 1.0, "fine": NEUTRAL_UTILITY, "no": 0.0}
# A prediction never equals a "yes", and one zero must not make all keys equal.
_UTILITY_RANGE = (0.02, 0.98)
# "Fine" rules out a dislike, so it ranks above an even chance of a like.
_RANKING_UTILITIES = {"yes": 1.0, "fine": 0.7, "no": _UTILITY_RANGE[0]}
_MIN_SATISFACTION_GAIN = 0.05
_MIN_DEFICIT = 0.05


@dataclass(frozen=True)
class Entry:
    """A candidate after the present members' votes."""

    candidate: Candidate
    votes: dict[str, Vote]
    utilities: Floats
    is_rejected: bool
    key: float  # the weighted mean of the log utilities


@dataclass(frozen=True)
class Shortlist:
    """The part of a view that is the same for every member."""

    entries: list[Entry]
    members: list[ListedMember]
    waiting_for: list[str]
    winner: Winner | None
    comparison: Comparison | None
    needs_more_items: bool  # whether the votes have exhausted a truncated ranking


def _compute_key(utilities: Floats, weights: Floats) -> float:
    return float(np.log(utilities.clip(*_UTILITY_RANGE)) @ weights)


def _apply_votes(
    candidate: Candidate, exponent: float, ranking: Ranking, state: RoomState, votes: Votes
) -> Entry:
    """Each predicted utility is raised to the power `exponent`, unless a vote replaces it."""
    item_votes = votes.get(candidate.key, {})
    logs = exponent * np.log(candidate.utilities.clip(*_UTILITY_RANGE))
    utilities, present_votes = candidate.utilities.copy(), {}
    for row, member_id in enumerate(ranking.member_ids if item_votes else ()):
        if (vote := item_votes.get(member_id)) is not None:
            present_votes[member_id] = vote
            if vote in VOTE_UTILITIES:
                utilities[row] = VOTE_UTILITIES[vote]
                logs[row] = np.log(_RANKING_UTILITIES[vote])
    rejections = {"no", "seen"} if state.settings.seen in (None, "drop") else {"no"}
    is_rejected = not rejections.isdisjoint(present_votes.values())
    return Entry(candidate, present_votes, utilities, is_rejected, float(logs @ ranking.weights))


def _sort_entries(entries: Sequence[Entry]) -> list[Entry]:
    """Sort stably. Rounding keeps floating-point noise from reordering equal keys."""
    return sorted(entries, key=lambda entry: (entry.is_rejected, -round(entry.key, 9)))


def _select_entries(ranked: list[Entry], added: list[Entry], state: RoomState) -> list[Entry]:
    k = state.settings.k
    if state.is_poll:
        return _sort_entries(ranked)[:k]
    # An item that has votes keeps its slot, so that the voting comes to an end.
    accepted = [entry for entry in ranked if not entry.is_rejected]
    voted = _sort_entries([entry for entry in accepted if entry.votes])
    kept = [*voted, *(entry for entry in accepted if not entry.votes)][:k]
    keys = {entry.candidate.key for entry in kept}
    listed = [entry for entry in accepted if entry.candidate.key in keys]
    listed += [entry for entry in added if not entry.is_rejected]
    return _sort_entries(listed) or _sort_entries([*ranked, *added])[:k]


def _compute_satisfaction(listed: Sequence[Entry], entries: Sequence[Entry]) -> Floats:
    """Return each member's utility of `listed`, over that of their best list from `entries`."""
    totals = np.sum([entry.utilities for entry in listed], axis=0)
    best = np.sort([entry.utilities for entry in entries], axis=0)[-len(listed) :].sum(axis=0)
    return np.asarray(np.divide(totals, best, np.ones(len(best)), where=best > 0).clip(0, 1))


def _compare_with_average(
    listed: list[Entry], average: list[Entry], entries: list[Entry], names: list[str]
) -> Comparison:
    def subtract_items(first: list[Entry], second: list[Entry]) -> list[Entry]:
        keys = {entry.candidate.key for entry in second}
        return [entry for entry in first if entry.candidate.key not in keys]

    only_here, only_average = subtract_items(listed, average), subtract_items(average, listed)
    ours, theirs = (_compute_satisfaction(chosen, entries) for chosen in (listed, average))
    row = int(np.argmax(ours - theirs))
    if not only_here and not only_average:
        summary = "Plain averaging gives the same list."
    elif ours[row] - theirs[row] < _MIN_SATISFACTION_GAIN:
        summary = "Plain averaging gives a different list, which leaves nobody much worse off."
    else:
        summary = (
            f"Plain averaging would short-change {names[row]}, who would get {theirs[row]:.0%} "
            f"of their own best list instead of {ours[row]:.0%}."
        )
    return {
        "summary": summary,
        "only_here": [entry.candidate.item for entry in only_here],
        "only_average": [entry.candidate.item for entry in only_average],
    }


def _explain_winner(entry: Entry, ranking: Ranking, state: RoomState) -> str:
    """Use only what all members may see: votes other than "seen", predictions and standings."""
    sentences, names = [], state.names
    for vote, phrase in (("yes", "yes"), ("fine", "it's fine"), ("no", "no")):
        if voters := [names[member] for member, value in entry.votes.items() if value == vote]:
            is_everyone = len(voters) == len(ranking.member_ids) > 1
            sentences.append(f"{'Everyone' if is_everyone else join_names(voters)} said {phrase}.")
    predictions = entry.candidate.enjoyment.get("predictions") or {}
    chances = {
        key: row["p_like"]
        for key, row in predictions.items()
        if entry.votes.get(key) not in VOTE_UTILITIES
    }
    if chances:
        lowest, subject = min(chances.values()), "Everyone else" if sentences else "Everyone"
        if len(chances) == 1:
            sentences.append(f"{names[next(iter(chances))]} is {lowest:.0%} likely to like it.")
        elif lowest < NEUTRAL_UTILITY < (highest := max(chances.values())):
            least, *_, most = (names[key] for key in sorted(chances, key=chances.__getitem__))
            sentences.append(
                f"{most} is the most likely to like it ({highest:.0%}), "
                f"and {least} the least ({lowest:.0%})."
            )
        else:
            sentences.append(f"{subject} is at least {lowest:.0%} likely to like it.")
    elif not sentences:
        has_evidence = bool(state.scores) or entry.candidate.is_known
        sentences.append(
            "It suits the group best." if has_evidence else "Nobody has voted for it yet."
        )
    if entry.is_rejected:
        sentences.append("Everything has an objection, and this one has the least against it.")
    favored = [
        member.name
        for member, utility in zip(state.present_members, entry.utilities, strict=True)
        if (standing := state.standings.get(member.name))
        and standing.balance < -_MIN_DEFICIT
        and utility >= entry.utilities.mean()
        and (entry.votes.get(member.id) == "yes" or predictions)
    ]
    if favored:
        sentences.append(f"It makes up for earlier evenings for {join_names(favored)}.")
    return " ".join(sentences)


def build_shortlist(ranking: Ranking, state: RoomState, votes: Votes) -> Shortlist:
    """Override the predictions with the votes, and refill the list from the ranking."""
    # The keys are reassigned by rank, so that without votes the order is exactly the rule's.
    keys = [_compute_key(candidate.utilities, ranking.weights) for candidate in ranking.ranked]
    exponents = np.sort(keys)[::-1] / keys
    ranked = [
        _apply_votes(candidate, exponent, ranking, state, votes)
        for candidate, exponent in zip(ranking.ranked, exponents.tolist(), strict=True)
    ]
    added, average = (
        [_apply_votes(candidate, 1.0, ranking, state, votes) for candidate in candidates]
        for candidates in (ranking.added, ranking.by_average)
    )
    listed = _select_entries(ranked, added, state)
    entries = list({entry.candidate.key: entry for entry in (*average, *ranked, *added)}.values())
    satisfaction = _compute_satisfaction(listed, entries) if listed else ranking.weights * 0
    columns = ranking.member_ids, satisfaction.tolist(), ranking.weights.tolist()
    waiting_for = [
        member_id
        for member_id in ranking.member_ids
        if not all(
            member_id in entry.votes or entry.candidate.key in state.scores.get(member_id, ())
            for entry in (ranked if state.is_poll else listed)
        )
    ]
    winner = comparison = None
    if listed:
        reason = _explain_winner(listed[0], ranking, state)
        winner = Winner(**listed[0].candidate.item, is_final=not waiting_for, reason=reason)
    selected = [entry for entry in listed if not entry.candidate.is_added]
    if selected and average and len(ranking.member_ids) > 1 and (state.scores or not state.is_poll):
        names = [state.names[member_id] for member_id in ranking.member_ids]
        comparison = _compare_with_average(selected, average, entries, names)
    accepted_count = sum(not entry.is_rejected for entry in ranked)
    return Shortlist(
        listed,
        [
            ListedMember(id=row[0], satisfaction=row[1], weight=row[2])
            for row in zip(*columns, strict=True)
        ],
        waiting_for,
        winner,
        comparison,
        ranking.is_truncated and accepted_count < state.settings.k,
    )
