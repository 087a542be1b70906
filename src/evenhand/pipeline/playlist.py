"""Continuation of a playlist: the effect of the played items on scores and weights."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from evenhand.catalog.similarity import compute_label_similarities
from evenhand.data.groups import Groups, make_weighted_groups
from evenhand.pipeline.sources import GroupScores
from evenhand.readers.played import read_played
from evenhand.rules import Rule
from evenhand.rules.engine.ranks import rank_rows
from evenhand.rules.history import LedgerHistory, supports_history
from evenhand.utils.arrays import Bools, Floats, Ints
from evenhand.utils.errors import format_count, format_list

_SKIP_PENALTY = 0.8  # The fraction of its score that an item of similarity 1 loses.
_FULL_SIMILARITY_RANK = 10
_BALANCE_STRENGTH, _MAX_LOG_WEIGHT_RATIO = 3.0, 3.0


class PlayedItems(NamedTuple):
    """The items played so far, oldest first."""

    items: Ints  # -1 for an unknown item
    has_listened: Bools  # members × played items: present, and did not skip
    is_skipped: Bools  # members × played items
    notes: list[str]


def resolve_played(played: object, source: GroupScores) -> PlayedItems:
    """Resolve the items and members of `played`. Members who have left the group are ignored."""
    entries, notes = read_played(played), []
    found = source.lookup.resolve_items([entry.item for entry in entries])
    if found.errors:
        notes.append(
            f"played has {format_count(len(found.errors), 'item')} with no match, which "
            f"count only toward spacing distances. {found.errors[0]}"
        )
    is_present, is_skipped = np.zeros((2, len(source.users), len(entries)), np.bool_)
    former_members: dict[str, None] = {}
    for index, (_, present, skipped_by) in enumerate(entries):
        is_present[:, index] = present is None
        for mask, members in ((is_present, present or ()), (is_skipped, skipped_by)):
            for member in members:
                if (row := source.users.find_index(member)) >= 0:
                    mask[row, index] = True
                else:
                    former_members[str(member)] = None
    if former_members:
        notes.append(f"In played but not in the group, so ignored: {format_list(former_members)}.")
    is_known = found.indices >= 0
    return PlayedItems(
        found.indices, is_present & ~is_skipped & is_known, is_skipped & is_known, notes
    )


def _compute_similarities(source: GroupScores, items: Ints) -> Floats:
    """Return `items` × all items, from 0 to 1: the higher of the model's and the catalogue's."""
    similarities = compute_label_similarities(source.lookup, items)
    item_count, explainer = similarities.shape[1], source.explainer
    affinities = explainer and explainer.scorer.compute_affinities(items, np.arange(item_count))
    if isinstance(affinities, np.ndarray):
        # An affinity has no unit, so it is measured against that of a near neighbor.
        rank = min(_FULL_SIMILARITY_RANK, max(1, item_count // _FULL_SIMILARITY_RANK))
        positive = affinities.clip(0)
        positive[np.arange(len(items)), items] = 0
        units = np.partition(positive, -rank)[:, -rank, None]
        ratios = np.divide(positive, units, out=np.sign(positive), where=units > 0)
        np.maximum(similarities, ratios.clip(max=1), out=similarities)
    return similarities


def apply_skips(source: GroupScores, played: PlayedItems) -> GroupScores:
    """Move each member's scores of items similar to those they skipped toward their minimum."""
    if not played.is_skipped.any():
        return source
    factors = np.ones(source.scores.shape)
    indices = np.flatnonzero(played.is_skipped.any(axis=0))
    similarities = _compute_similarities(source, played.items[indices])
    if not similarities.any():
        note = "Skips lower no other item, since no model or catalogue column relates the items."
        return replace(source, notes=[*source.notes, note])
    for index, similarity in zip(indices, similarities, strict=True):
        factors[played.is_skipped[:, index]] *= 1 - _SKIP_PENALTY * similarity
    excess = source.scores - np.fmin.reduce(source.scores, axis=1, keepdims=True)
    scores = np.where(factors < 1, source.scores - excess + excess * factors, source.scores)
    return replace(source, scores=scores)


def _build_history(source: GroupScores, played: PlayedItems, weights: Floats) -> LedgerHistory:
    """Make each played item a session of the members who listened to it.

    Satisfaction falls with the logarithm of the item's rank in the member's scores, from 1 to 0,
    which makes it independent of their scale. It is 0 for a disliked item. A skip counts as an
    absence: a gain in weight would bring back the kind of item that was skipped.
    """
    ranks = rank_rows(source.scores)[0][:, played.items].astype(np.float64)
    values = np.nan_to_num(1 - np.log(ranks) / math.log(max(2, source.scores.shape[1])))
    if source.disliked is not None:
        values[source.disliked.to_mask()[:, played.items]] = 0
    indices, members = (played.has_listened.T & (weights > 0)).nonzero()
    attended, sessions = np.unique(indices, return_inverse=True)
    shares = weights[members] / np.bincount(sessions, weights[members])[sessions]
    satisfactions, pick_counts = values[members, indices], np.ones(len(attended), np.int64)
    return LedgerHistory(
        len(weights), pick_counts, sessions, members, shares, satisfactions, satisfactions
    )


def carry_fairness(
    source: GroupScores, played: PlayedItems, rule: Rule, group: Groups, k: int
) -> tuple[Groups, LedgerHistory | None, list[str]]:
    """Return the group weighted toward who is behind, the history if `rule` needs it, and notes."""
    member_count = len(source.users)
    weights = np.bincount(group.members, group.weights, member_count).astype(np.float64)
    if not played.has_listened[group.members].any():
        return group, None, []
    if not supports_history(rule):
        note = f"The rule {rule.name} has no weights, so it cannot favour members who are behind."
        return group, None, [note]
    history = _build_history(source, played, weights)
    if not rule.weighted:
        return group, history, []
    # A longer list has more slots in which to settle a balance, so its weights move less.
    exponents = -_BALANCE_STRENGTH * history.compute_balances() / math.sqrt(k)
    exponents -= exponents[history.get_active_returning_mask(weights)].max()
    priorities = weights * np.exp(exponents.clip(-_MAX_LOG_WEIGHT_RATIO, 0))
    adjusted = history.redistribute_weights(weights, priorities)
    members, sizes = np.arange(member_count), np.array([member_count])
    return make_weighted_groups(members, sizes, adjusted), None, []
