"""The scores of a room's members, from its poll or from the model."""

import dataclasses
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa

from evenhand.catalog.lookup import ItemLookup
from evenhand.data.ids import IdMap
from evenhand.guests.choices import apply_choice_model, resolve_group
from evenhand.guests.scoring import score_group
from evenhand.ledger.identity import find_chosen_items
from evenhand.pipeline.sources import GroupScores
from evenhand.rooms import limits, tables
from evenhand.rooms.catalog import UNKNOWN_ID_PREFIX, Catalog
from evenhand.rooms.group_names import find_group_index
from evenhand.rooms.state import RoomState
from evenhand.rooms.tastes import build_guest, index_tastes
from evenhand.rooms.text import join_names
from evenhand.rooms.transactions import RoomTransaction, Row
from evenhand.rooms.unknown_titles import ExtendedModel, UnknownEntry
from evenhand.utils.arrays import Bools, Ints
from evenhand.utils.errors import EvenhandError

NEUTRAL_UTILITY = 0.5


class RankingInput(NamedTuple):
    """What the rules take."""

    source: GroupScores  # Its members are names, in the order of the room's members.
    is_allowed: Bools
    notes: list[str]
    chosen: Ints  # the item indices of the recorded sessions
    model: ExtendedModel | None = None


def build_poll_input(state: RoomState) -> RankingInput:
    """Rescale the present members' scores of the options to 0–1."""
    members, ids = state.present_members, [str(option.item["id"]) for option in state.options]
    rows = (state.scores.get(member.id, {}) for member in members)
    scores = np.array([[row.get(item, np.nan) for item in ids] for row in rows])
    is_blank = np.isnan(scores)
    low, high = (0.0, 0.0) if is_blank.all() else (np.nanmin(scores), np.nanmax(scores))
    # The range includes 0 where all scores are equal, so that a lone tick beats a blank.
    low = min(low, 0.0) if low == high else low
    scores = (scores - low) / (high - low) if high > low else np.where(is_blank, np.nan, 0.0)
    for row, blanks in zip(scores, is_blank, strict=True):
        uses_mean = state.settings.blanks == "mean"
        row[blanks] = NEUTRAL_UTILITY if blanks.all() else row[~blanks].mean() if uses_mean else 0
    users, lookup = IdMap([member.name for member in members]), ItemLookup(IdMap(ids), None)
    source = GroupScores(users, lookup, scores, has_blanks=False, missing_is_zero=True)
    choices = [item for session in state.ledger.evenings for item in session.chosen]
    is_needed = choices and state.settings.allows_repeats is False
    chosen = np.fromiter(find_chosen_items(choices, lookup) if is_needed else (), np.int64)
    return RankingInput(source, np.ones(len(ids), np.bool_), [], chosen)


def _select_by_member(
    transaction: RoomTransaction, table: sa.Table, members: Sequence[Row]
) -> dict[str, list[Row]]:
    rows: dict[str, list[Row]] = {member.id: [] for member in members}
    for row in transaction.select_rows(table, member_id=tuple(rows)):
        rows[row.member_id].append(row)
    return rows


def build_model_input(
    transaction: RoomTransaction,
    state: RoomState,
    catalog: Catalog,
    members: Sequence[Row],
    *,
    uses_choices: bool,
) -> RankingInput:
    """Score `members`. With `uses_choices`, the recorded sessions adjust their own scores."""
    recommender, settings = catalog.recommender, state.settings
    if len(members) * len(recommender.items) > limits.MAX_CELL_COUNT:
        max_count = limits.MAX_CELL_COUNT // len(recommender.items)
        raise EvenhandError(f"This model serves at most {max_count:,} people. Mark some as away.")
    is_allowed, guests, notes = catalog.apply_filters(settings), {}, []
    unknown_entries: dict[str, list[UnknownEntry]] = {}
    taste_rows_by_member = _select_by_member(transaction, tables.tastes, members)
    unmatched_rows = _select_by_member(transaction, tables.unmatched_entries, members)
    for member in members:
        taste_rows = taste_rows_by_member[member.id]
        tastes, likely_seen, entries = index_tastes(taste_rows, catalog), [], []
        # A likely match only filters the list. It never affects the model's scores.
        for row in unmatched_rows[member.id]:
            if not row.likely_items:
                entries.append(UnknownEntry(row.entry, row.genres, row.rating, row.is_seen))
            if not (row.is_seen and row.likely_items):
                continue
            indices = [
                i for i in catalog.find_stored_items(row.likely_items) if i >= 0 and i not in tastes
            ]
            likely_seen += indices
            is_dislike = recommender.scale.find_dislikes(np.array(row.rating, np.float32))
            if is_dislike and settings.seen in (None, "unless-disliked"):
                is_allowed[indices] = False
        is_linked = member.user_id is not None and member.user_id in recommender.users
        key = member.user_id if is_linked else member.id
        guests[key] = build_guest(tastes, catalog, likely_seen)
        unknown_entries[key] = entries + [
            UnknownEntry(row.title, None, row.rating, row.is_seen)
            for row in taste_rows
            if row.title and row.item_id.startswith(UNKNOWN_ID_PREFIX)
        ]
        if member.user_id is not None and not is_linked:
            notes.append(f"The model no longer has the user that {member.name} was linked to.")
    added = [UnknownEntry(option.item["title"]) for option in state.options if option.index < 0]
    model = ExtendedModel(catalog, chain(added, *unknown_entries.values()))
    guests = {key: model.extend_guest(guest, unknown_entries[key]) for key, guest in guests.items()}
    # An export's titles are private, so an appended title is listed only if a member adds it.
    is_allowed = np.pad(is_allowed, (0, len(model.recommender.items) - len(is_allowed)))
    model_source, users = (
        model.recommender.source,
        [key for key in guests if key in recommender.users],
    )
    request = resolve_group(model_source, users, None, state.ledger)
    source = score_group(model_source, users, guests)
    if uses_choices:
        # A model that was trained on this room must not also count it as a similar group.
        request = request._replace(group_index=find_group_index(transaction, recommender))
        source = apply_choice_model(model_source, source, request)
    source = _reorder_members(source, list(guests), [member.name for member in members])
    if source.unrated_rows:
        names = join_names([members[row].name for row in source.unrated_rows])
        notes.append(f"No ratings yet from {names}, so popular titles stand in for their taste.")
    for pool in transaction.select_rows(tables.pools):
        is_allowed &= np.isin(np.arange(len(is_allowed)), catalog.find_stored_items(pool.entries))
    if settings.watchlist and source.watchlists is not None:
        reduction = np.any if settings.watchlist == "anyone" else np.all
        if (is_listed := reduction(source.watchlists, axis=0)).any():
            is_allowed &= is_listed
        else:
            notes.append(f"Nothing is on {settings.watchlist}'s watchlist, so that filter is off.")
    return RankingInput(source, is_allowed, notes, request.chosen, model)


def _reorder_members(source: GroupScores, ids: list[str], names: list[str]) -> GroupScores:
    """Put the rows in the order of `ids`, since linked users come first, and label them `names`."""
    rows, explainer = source.users.find_indices(ids), source.explainer
    return dataclasses.replace(
        source,
        users=IdMap(names),
        notes=(),
        scores=source.scores[rows],
        own_scores=None if source.own_scores is None else source.own_scores[rows],
        seen=None if source.seen is None else source.seen.select_rows(rows),
        disliked=None if source.disliked is None else source.disliked.select_rows(rows),
        watchlists=None if source.watchlists is None else source.watchlists[rows],
        explainer=explainer and explainer.select_rows(rows),
        unrated_rows=np.flatnonzero(np.isin(rows, source.unrated_rows)).tolist(),
    )
