"""The adjustment of member weights for past sessions, and the notes that report it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from evenhand.data.groups import Groups, make_weighted_groups
from evenhand.data.ids import Id, IdMap
from evenhand.rules import RULES, Fai, Ltp, Rule
from evenhand.rules.history import LedgerHistory, compute_session_weights, supports_history
from evenhand.utils import errors
from evenhand.utils.arrays import Floats

if TYPE_CHECKING:
    from evenhand.ledger.schema import ChosenItem, Session

_TOLERANCE = 0.005  # A smaller balance or weight difference prints as zero.
_MAX_LISTED_NAMES = 3
_MAX_SUGGESTION_CANDIDATES = 200


def build_history(sessions: Sequence[Session], member_ids: Sequence[Id]) -> LedgerHistory:
    """Convert `sessions` to arrays, indexing `member_ids` first. Weight 0 counts as absence."""
    rows = {str(member_id): row for row, member_id in enumerate(member_ids)}
    entries = [
        (index, rows.setdefault(str(member.id), len(rows)), member.weight, member.got, member.score)
        for index, session in enumerate(sessions)
        for member in session.members
        if member.weight
    ]
    columns = np.array(entries).reshape(-1, 5).T
    session_indices, member_indices = (column.astype(np.int64) for column in columns[:2])
    weights, satisfactions, scores = columns[2:]
    shares = weights / np.bincount(session_indices, weights)[session_indices]
    item_counts = np.array([len(session.chosen) for session in sessions], np.int64)
    return LedgerHistory(
        len(member_ids), item_counts, session_indices, member_indices, shares, satisfactions, scores
    )


class WeightAdjustment(NamedTuple):
    """The group with adjusted weights, and its members' history."""

    group: Groups
    history: LedgerHistory | None = None  # None if all members are new
    chosen_items: Sequence[ChosenItem] = ()  # of sessions that any member attended, latest first
    notes: Sequence[str] = ()


def check_ledger_support(rule: Rule) -> None:
    """Raise EvenhandError if `rule` would ignore a ledger."""
    if not supports_history(rule):
        names = ", ".join(sorted(other.name for other in RULES if supports_history(other())))
        raise errors.EvenhandError(
            f"The rule {rule.name} does not support a ledger. "
            f"Omit the rule or the ledger, or use one of: {names}."
        )


def _describe_new_members(sessions: Sequence[Session], members: IdMap, new_ids: list[Id]) -> str:
    names = {str(member.id) for session in sessions for member in session.members}
    absent = sorted(name for name in names if name not in members)[:_MAX_SUGGESTION_CANDIDATES]
    hint = "" if str(new_ids[0]).isdecimal() else errors.format_suggestion(new_ids[0], absent)
    return f"New to the ledger, so neither behind nor ahead: {errors.format_list(new_ids)}.{hint}"


def _describe_deficits(history: LedgerHistory, weights: Floats, members: IdMap) -> str:
    returning = np.flatnonzero(history.get_active_returning_mask(weights))
    balances = history.compute_balances()[returning]
    balances -= balances.mean()  # This session cannot compensate absent members.
    order = np.argsort(balances, kind="stable")
    if not (ids := members.get_ids(returning[order[balances[order] <= -_TOLERANCE]])):
        return "nobody here is behind"
    names = errors.format_list(ids, _MAX_LISTED_NAMES)
    return f"{names} is behind" if len(ids) == 1 else f"these are behind, most first: {names}"


def _describe_adjustment(rule: Rule, weights: Floats, adjusted: Floats, members: IdMap) -> str:
    if isinstance(rule, Fai):
        return "The turns go on from where they stopped."
    if isinstance(rule, Ltp):
        return "Each member starts with what they had on a mean evening."
    row = int(np.argmax(adjusted - weights))
    if adjusted[row] - weights[row] < _TOLERANCE:
        return "The list leans toward nobody."
    return (
        f"The list leans toward {errors.format_value(members.ids[row])}, who has "
        f"{adjusted[row]:.0%} of the say in place of {weights[row]:.0%}."
    )


def compute_adjustment(
    sessions: Sequence[Session], rule: Rule, members: IdMap, group: Groups
) -> WeightAdjustment:
    """Compute how `rule` compensates `members` for `sessions`, which must not be empty."""
    history, member_count = build_history(sessions, members.ids), len(members)
    weights = np.bincount(group.members, group.weights, member_count).astype(np.float64)
    new_ids = members.get_ids(np.flatnonzero(~history.get_returning_mask() & (weights > 0)))
    notes = [_describe_new_members(sessions, members, new_ids)] if new_ids else []
    if not history.get_active_returning_mask(weights).any():
        return WeightAdjustment(group, notes=notes)
    adjusted = compute_session_weights(rule, history, weights)
    notes.append(
        f"After {errors.format_count(len(sessions), 'evening')}, "
        f"{_describe_deficits(history, weights, members)}. "
        f"{_describe_adjustment(rule, weights, adjusted, members)}"
    )
    attended = np.unique(history.sessions[np.isin(history.members, group.members)])[::-1].tolist()
    chosen_items = [item for index in attended for item in sessions[index].chosen]
    group = make_weighted_groups(np.arange(member_count), np.array([member_count]), adjusted)
    return WeightAdjustment(group, history, chosen_items, notes)
