"""A model's scores for one group of known members and guests."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from evenhand.data.groups import GUEST_REMEDY
from evenhand.data.ids import IdMap
from evenhand.data.interaction_matrix import InteractionMatrix, make_indptr
from evenhand.guests.fold_in import fold_in_guests
from evenhand.models.retrieval.base import Estimator
from evenhand.pipeline.options import UnknownPolicy, allows_unknown
from evenhand.pipeline.sources import GroupScores, ModelSource
from evenhand.results.explainer import Explainer
from evenhand.utils.arrays import Bools, Floats, Ints
from evenhand.utils.errors import EvenhandError, format_value
from evenhand.utils.validation import to_id_list

_MAX_CELL_COUNT = 500_000_000
UNKNOWN_MEMBER_REMEDY = f"Check the id, or add them as a guest with a few ratings. {GUEST_REMEDY}"


def _build_member_ids(known: IdMap, guests: object, item_count: int) -> IdMap:
    if not isinstance(guests, Mapping | None):
        raise EvenhandError("guests must be {name: {item: rating}} or {name: file}.")
    new_names = [name for name in guests or () if name not in known]
    members = IdMap.from_unique_ids([*known.ids, *new_names], "member") if new_names else known
    if len(members) * item_count > _MAX_CELL_COUNT:
        raise EvenhandError(
            f"The group has {len(members):,} members. With {item_count:,} items, "
            f"give at most {_MAX_CELL_COUNT // item_count:,}."
        )
    return members


def _select_histories(histories: InteractionMatrix, user_indices: Ints) -> InteractionMatrix:
    """Return the rows at `user_indices`, with an empty row for each -1."""
    if -1 not in user_indices.tolist():
        return histories.select_rows(user_indices)
    is_known = user_indices >= 0
    rows = histories.select_rows(user_indices[is_known])
    return replace(rows, indptr=rows.indptr[make_indptr(is_known)])


class GroupHistory(NamedTuple):
    """A group's interactions, with a row for each member."""

    members: IdMap
    interactions: InteractionMatrix
    user_indices: Ints  # -1 for a row to fold in
    seen: InteractionMatrix
    disliked: InteractionMatrix
    watchlists: Bools | None
    notes: list[str]


def build_group_history(
    model: ModelSource,
    members: Iterable[object] | None,
    guests: Mapping[Any, Any] | None = None,
    include_summaries: bool = True,
    unknown: UnknownPolicy = "error",
) -> GroupHistory:
    """Collect the interactions of `members`, who are users of `model`, and of `guests`."""
    known = IdMap.from_unique_ids(() if members is None else to_id_list(members), "member")
    user_indices = (
        model.users.find_indices(known.ids)
        if allows_unknown(unknown)
        else model.users.require_indices(known.ids, "member", UNKNOWN_MEMBER_REMEDY)
    )
    group = _build_member_ids(known, guests, model.seen.item_count)
    seen = interactions = _select_histories(model.seen, user_indices)
    notes, watchlists = list[str](), None
    if guests:
        notes = [
            f"The guest {format_value(name)} is not taken for the model's user of that id. "
            "If they are one person, list them among the members too."
            for name in group.ids[len(known) :]
            if name in model.users
        ]
        interactions, changed_rows, is_seen, watchlists, is_disliked, guest_notes = fold_in_guests(
            guests, group, interactions, model.lookup, model.scale, include_summaries
        )
        notes += guest_notes
        user_indices = np.concatenate([user_indices, np.full(len(group) - len(known), -1)])
        user_indices[changed_rows] = -1
    disliked = interactions.filter_entries(model.scale.find_dislikes(interactions.values))
    if guests:
        seen = InteractionMatrix.from_mask(is_seen | interactions.to_mask())
        disliked = InteractionMatrix.from_mask(is_disliked | disliked.to_mask())
    return GroupHistory(group, interactions, user_indices, seen, disliked, watchlists, notes)


def score_group(
    model: ModelSource,
    members: Iterable[object] | None,
    guests: Mapping[Any, Any] | None = None,
    unknown: UnknownPolicy = "error",
) -> GroupScores:
    """Score every item for `members`, who are users of `model`, and for `guests`."""
    return score_history(model, build_group_history(model, members, guests, unknown=unknown))


def _estimate_all_items(estimator: Estimator, matrix: InteractionMatrix, users: Ints) -> Floats:
    """Return the estimates in float64, with 0 for the items that have no column."""
    estimates = estimator.estimate_scores(matrix, users, np.float64)
    if estimator.items is None:
        return estimates
    scores = np.zeros((len(matrix), matrix.item_count))
    scores[:, estimator.items] = estimates
    return scores


def score_history(
    model: ModelSource, history: GroupHistory, estimator: Estimator | None = None
) -> GroupScores:
    """Score every item for each row of `history`: exactly, unless `estimator` is given."""
    group, interactions, user_indices, seen, disliked, watchlists, _ = history
    notes = list(history.notes)
    if model.group_choices is not None:
        user_indices = np.where(model.find_roster_only_rows(interactions), -1, user_indices)
    if estimator is None:
        scores: Floats = model.scorer.score_items(interactions, user_indices).astype(np.float64)
    else:
        scores = _estimate_all_items(estimator, interactions, user_indices)
    bounds = enumerate(pairwise(interactions.indptr.tolist()))
    unrated_rows = [row for row, (start, stop) in bounds if start == stop]
    for row, user in enumerate(user_indices.tolist()):
        if user < 0 and (row in unrated_rows or not scores[row].any()):
            if model.probability is None:
                scores[row] = model.fallback_scores
            if history.user_indices[row] < 0:  # The fit has reported roster-only members.
                notes.append(
                    f"{format_value(group.ids[row])} has no ratings that the model can use, and "
                    "is taken to like what is popular."
                )
    return GroupScores(
        group,
        model.lookup,
        scores,
        has_blanks=False,
        notes=notes,
        missing_is_zero=model.missing_is_zero,
        seen=seen,
        disliked=disliked,
        watchlists=watchlists,
        probability=model.probability,
        model_name=model.model_name,
        explainer=Explainer(
            model.scorer,
            interactions,
            model.scale,
            model.enjoyment,
            model.is_widely_liked,
            model.get_known_users(user_indices),
        ),
        enjoyment=model.enjoyment,
        unrated_rows=unrated_rows,
        model_users=model.users,
        is_masked=estimator is not None and estimator.items is None and seen is interactions,
    )
